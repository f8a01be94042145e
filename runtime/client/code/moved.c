#include "runtime/client/code/moved.h"

#include <sys/stat.h>

#include "runtime/client/code/disk.h"
#include "runtime/client/code/refs.h"

/* A new folder often gets the number of a deleted one, but not its time of birth. */
json_t *moved_identity(const char *folder)
{
    struct statx status;
    if (statx(AT_FDCWD, folder, 0, STATX_INO | STATX_BTIME, &status) < 0 ||
        !(status.stx_mask & STATX_BTIME))
        return NULL;
    return json_sprintf("%llu %lld.%09u", status.stx_ino, status.stx_btime.tv_sec,
                        status.stx_btime.tv_nsec);
}

static bool is_same_folder(const struct checkout *checkout, const char *folder)
{
    json_auto_t *identity = moved_identity(folder);
    return json_equal(identity, json_object_get(checkout->arrival, "identity"));
}

static bool is_anchor_of(const json_t *arrival, const char *anchor)
{
    return text_equal(anchor, json_string_value(json_object_get(arrival, "start"))) ||
           text_equal(anchor, json_string_value(json_object_get(arrival, "staged")));
}

static bool has_our_start(const struct checkout *checkout, const char *git_dir)
{
    object_id anchor;
    return git_dir && refs_anchor_in(checkout, git_dir, anchor) &&
           (!checkout->arrival || is_anchor_of(checkout->arrival, anchor) ||
            is_anchor_of(json_object_get(checkout->arrival, "next"), anchor));
}

static bool turn_to(struct checkout *checkout, const char *top, const char *repository)
{
    struct space *space = checkout->space;
    bool locks = space->lock < 0;
    if (space_lock(space) < 0)
        return false;
    space->spec.project.path = spec_text(&space->spec, top);
    if (repository)
        space->spec.project.repository = spec_text(&space->spec, repository);
    bool saved = space_save(space) == 0;
    if (locks)
        space_unlock(space);
    if (!text_equal(checkout->top, top))
        checkout_warn(checkout, "the project has moved from %s to %s", checkout->top, top);
    checkout_locate(checkout);
    return saved;
}

static bool find_plain_folder(struct checkout *checkout)
{
    bool present = access(checkout->top, F_OK) == 0;
    if (present && is_same_folder(checkout, checkout->top))
        return true;
    scoped_free char *folder = getcwd(NULL, 0);
    for (; folder && folder_length(folder) > 0; folder[folder_length(folder) - 1] = '\0')
        if (is_same_folder(checkout, folder))
            return turn_to(checkout, folder, NULL);
    return present;
}

static bool is_main_checkout(const char *top, const char *git_dir)
{
    return text_equal(text_after(git_dir, top), "/.git");
}

/* All work trees of a repository share its refs, so those alone do not say which one went in. */
static bool find_work_tree(struct checkout *checkout)
{
    scoped_free char *top = git_text(&(struct repo){0}, ARGS("rev-parse", "--show-toplevel"));
    scoped_free char *repository = top ? git_common_dir(top) : NULL;
    return has_our_start(checkout, repository) &&
           (text_equal(top, checkout->top) || is_same_folder(checkout, top) ||
            (is_main_checkout(checkout->top, checkout->git_dir) &&
             is_main_checkout(top, repository))) &&
           turn_to(checkout, top, repository);
}

bool moved_find_project(struct checkout *checkout)
{
    if (checkout->plain)
        return find_plain_folder(checkout);
    if (access(checkout->top, F_OK) == 0 &&
        (arrival_is(checkout, "readOnly") || has_our_start(checkout, checkout->git_dir)))
        return true;
    return checkout->arrival && find_work_tree(checkout);
}
