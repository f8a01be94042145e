#include "runtime/client/code/endings.h"

#include <sys/stat.h>

#include "runtime/client/code/objects.h"
#include "runtime/client/code/rewrite.h"

/* For an entry of `git ls-files --eol`. */
static bool has_crlf(const char *entry)
{
    return text_after(entry, "i/crlf") || text_after(entry, "i/mixed");
}

/* Git keeps the line endings of a file that it has with CRLF, and the blob is in UTF-8 already. */
static int is_exempt(const struct checkout *checkout, const char *path)
{
    scoped_free char *relative = text_format("./%s", path);
    scoped_process git = {0};
    struct program ask = {
        .argv = ARGS("check-attr", "-z", "filter", "working-tree-encoding", "--", relative)};
    scoped_free char *staged =
        git_text(&checkout->repo, ARGS("--literal-pathspecs", "ls-files", "--eol", "--", relative));
    if (!staged || git_run(&checkout->repo, ask, &git) < 0)
        return -1;
    size_t number = 0;
    for_each_path (field, &LISTING(&git)) /* the path, the attribute, its value */
        if (number++ % 3 == 2 && !text_equal(field, "unspecified") && !text_equal(field, "unset"))
            return 1;
    return has_crlf(staged);
}

static int normalise(const struct checkout *checkout, const struct work *work,
                     const struct change *change, object_id blob)
{
    scoped_fd file = objects_open_blob(checkout, &work->objects, change->new.id);
    scoped_free char *option = text_format("--path=%s", change->path);
    struct program store = {
        .argv = ARGS("-c", "core.safecrlf=false", "hash-object", "-w", option, "--stdin"),
        .input_fd = file};
    return file < 0 ? -1 : git_id_of(&work->project, store, blob);
}

int endings_normalise(const struct checkout *checkout, const struct work *work,
                      const struct changes *changes, json_t *blobs, struct paths *changed)
{
    /* An index in which each version goes by its number, for git to say which have a CRLF. */
    scoped_paths entries = {0};
    for_each_change (change, changes) {
        scoped_free char *number = text_format("%td", change - changes->items);
        if (S_ISREG(change->new.mode))
            side_entry(&entries, number, &change->new);
    }
    scoped_free char *index = scratch_path(checkout, "endings-index");
    const struct repo repo = {.git_dir = work->objects.git_dir, .index = index};
    scoped_process git = {0};
    struct program list = {.argv = ARGS("ls-files", "-z", "--eol"),
                           .timeout_ms = checkout->caps.timeout_ms,
                           .output_limit = MEBIBYTES(1024)};
    if (git_feed(&repo, ARGS("update-index", "-z", "--index-info"), &entries) < 0 ||
        git_run(&repo, list, &git) < 0)
        return -1;
    for_each_path (entry, &LISTING(&git)) {
        const struct change *change = &changes->items[strtoul(strchrnul(entry, '\t'), NULL, 10)];
        if (!has_crlf(entry) || rewrite_noted(blobs, change))
            continue;
        object_id blob;
        object_id_copy(blob, change->new.id);
        int exempt = is_exempt(checkout, change->path);
        if (exempt < 0 || (!exempt && normalise(checkout, work, change, blob) < 0))
            return -1;
        rewrite_note(blobs, change, blob);
        if (!text_equal(blob, change->new.id))
            paths_add_once(changed, change->path);
    }
    return 0;
}
