#include "runtime/client/code/convert.h"

#include "runtime/base/io.h"
#include "runtime/client/code/filters.h"

/*
 * G13. Where the disk has no .gitattributes, git reads the index's, and the agent's could then
 * select a filter. So they go by a name that the agent cannot know, and thus cannot clash with.
 */
static char *name_in_index(const struct work *work, const char *path)
{
    bool is_rules = text_equal(basename(path), ".gitattributes");
    return text_format("%s%s", path, is_rules ? work->refs.id[REF_RESULT] : "");
}

/*
 * The set of paths under a filter that the agent has made and filled itself. No clean filter has
 * seen such a file, so a smudge filter would garble it, and the next commit would be in clear text.
 */
static json_t *find_unfiltered(const struct checkout *checkout, const struct work *work,
                               const struct writes *writes, const struct side *sides)
{
    scoped_paths made = {0};
    for_each_write (write, writes) {
        const struct change *change = changes_find(&work->all, write->path);
        if (S_ISREG(sides[write->number].mode) && (!change || !change->old.mode))
            paths_add(&made, write->path);
    }
    json_auto_t *filters = filters_of(&checkout->repo, false, &made);
    if (json_object_size(filters) == 0)
        return json_incref(filters);
    json_auto_t *sent = filters_at_start(checkout);
    json_auto_t *stored = sent ? filters_stored_blobs(checkout) : NULL;
    json_t *found = stored ? json_object() : NULL;
    for_each_write (write, writes) {
        const char *filter = filter_named(filters, write->path);
        /* Git LFS tells a pointer from content by itself. */
        if (found && filter && !text_equal(filter, "lfs") && !json_object_get(sent, write->path) &&
            !json_object_get(stored, sides[write->number].id))
            json_object_set_new_nocheck(found, write->path, json_true());
    }
    return found;
}

static int store_unfiltered(const struct work *work, int folder, const char *name, const char *blob)
{
    scoped_fd file = openat(folder, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file < 0)
        return fail_errno(ERR_STORE_WRITE_FAILED, "cannot write beside %s", work->objects_path);
    return git_do(&work->objects,
                  (struct program){.argv = ARGS("cat-file", "blob", blob), .output_fd = file});
}

int convert_out(const struct checkout *checkout, const struct work *work,
                const struct writes *writes, const struct side *sides, const char *name)
{
    scoped_paths entries = {0};
    json_auto_t *unfiltered = find_unfiltered(checkout, work, writes, sides);
    if (!unfiltered)
        return fail_as(ERR_PATCH_NOT_POSSIBLE);
    for_each_write (write, writes) {
        const struct side *side = &sides[write->number];
        scoped_free char *path = name_in_index(work, write->path);
        if (json_object_get(unfiltered, write->path)) {
            if (store_unfiltered(work, writes->folder, STORED(write, name), side->id) < 0)
                return -1;
        } else if (is_blob(side)) {
            side_entry(&entries, path, side);
        }
    }
    if (entries.count == 0)
        return 0;
    scoped_free char *folder = scratch_path(checkout, name);
    scoped_free char *index = text_format("%s.index", folder);
    scoped_free char *prefix = text_format("--prefix=%s/", folder);
    struct repo repo = work->project;
    repo.index = index;
    struct program check_out = {
        .argv = ARGS("checkout-index", "--all", "--force", prefix),
        .timeout_ms = checkout->caps.timeout_ms,
        .progress = "preparing the files",
    };
    if (git_feed(&repo, ARGS("update-index", "-z", "--index-info"), &entries) < 0 ||
        git_do(&repo, check_out) < 0)
        return fail_as(ERR_PATCH_NOT_POSSIBLE);

    scoped_fd top = open_dir_at(AT_FDCWD, folder);
    for_each_write (write, writes) {
        if (!is_blob(&sides[write->number]) || json_object_get(unfiltered, write->path))
            continue;
        scoped_free char *path = name_in_index(work, write->path);
        scoped_fd parent = disk_open_folder(top, path, folder_length(path));
        if (parent < 0 ||
            renameat(parent, basename(path), writes->folder, STORED(write, name)) < 0) {
            scoped_free char *shown = path_shown(write->path);
            return fail_errno(ERR_PATCH_NOT_POSSIBLE, "git did not write %s", shown);
        }
    }
    return 0;
}

int convert_round_trip(const struct checkout *checkout, const struct work *work, const char *path,
                       int folder, const char *from, const char *to)
{
    int filtered = git_has_filter(&work->project, path);
    if (filtered != 0)
        return filtered < 0 ? -1 : 0;
    scoped_fd source = openat(folder, from, O_RDONLY | O_CLOEXEC);
    scoped_fd target = openat(folder, to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (source < 0 || target < 0)
        return fail_errno(ERR_STORE_WRITE_FAILED, "cannot write in %s", checkout->state_path);
    scoped_free char *option = text_format("--path=%s", path);
    object_id blob;
    struct program take_in = {
        .argv = ARGS("-c", "core.safecrlf=false", "hash-object", "-w", option, "--stdin"),
        .input_fd = source};
    if (git_id_of(&work->project, take_in, blob) < 0)
        return -1;
    struct program check_out = {.argv = ARGS("cat-file", "--filters", option, blob),
                                .output_fd = target};
    return git_do(&work->project, check_out) < 0 ? -1 : 1;
}
