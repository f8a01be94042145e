#include "runtime/client/code/convert.h"

#include "runtime/base/io.h"

/*
 * G13. Where the disk has no .gitattributes, git reads the index's, and the agent's could then
 * select a filter. So they go by a name that the agent cannot know, and thus cannot clash with.
 */
static char *name_in_index(const struct work *work, const char *path)
{
    bool is_rules = text_equal(basename(path), ".gitattributes");
    return text_format("%s%s", path, is_rules ? work->refs.id[REF_RESULT] : "");
}

int convert_out(const struct checkout *checkout, const struct work *work,
                const struct writes *writes, const struct side *sides, const char *name)
{
    scoped_paths entries = {0};
    for_each_write (write, writes) {
        scoped_free char *path = name_in_index(work, write->path);
        if (is_blob(&sides[write->number]))
            side_entry(&entries, path, &sides[write->number]);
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
        if (!is_blob(&sides[write->number]))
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
