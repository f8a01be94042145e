#include "runtime/client/code/baseline.h"

#include "policy/plan.h"
#include "runtime/client/code/discards.h"
#include "runtime/client/code/disk.h"
#include "runtime/client/code/objects.h"

/* A file that is the space's already, however it got here, is agreed on. */
static int add_present(const struct checkout *checkout, const struct work *work, const char *base,
                       struct paths *entries)
{
    scoped(changes_free) struct changes pending = {0};
    if (changes_list(checkout, &work->objects, base, work->refs.id[REF_RESULT], &pending) < 0)
        return -1;
    for_each_change (change, &pending) {
        if (!is_blob(&change->new))
            continue;
        struct file file = disk_look(checkout, work->top, change->path);
        if (text_equal(file.id, change->new.id) &&
            S_ISLNK(file.mode) == S_ISLNK(change->new.mode) &&
            is_executable(file.mode) == is_executable(change->new.mode))
            side_entry(entries, change->path, &change->new);
    }
    return 0;
}

int baseline_choose(struct checkout *checkout, const struct work *work, bool all, object_id base)
{
    const struct applies *applies = &work->applies;
    const char *start = work->refs.id[REF_START], *result = work->refs.id[REF_RESULT];
    const char *const *known =
        ARGS(start, applies->count ? applies->steps[applies->count - 1].base : "", result);
    scoped_paths discarded = {0};
    scoped_paths present = {0};
    if (discards_find(checkout, work, all, &discarded) < 0 ||
        objects_commit_with(checkout, applies_last(applies, &work->refs), &discarded, known, base) <
            0 ||
        (*result && add_present(checkout, work, base, &present) < 0))
        return -1;
    return objects_commit_with(checkout, base, &present, known, base);
}

/* As git has it, a path starts at the current folder; from outside the project, at its top. */
static char *in_project(const struct checkout *checkout, const char *word)
{
    scoped_free char *here = getcwd(NULL, 0);
    const char *from = here && lies_within(here, checkout->top) ? here : checkout->top;
    scoped_free char *joined = text_format("%s/%s", *word == '/' ? "" : from, word);
    scoped_free char *path = path_clean(joined);
    if (!*word || !lies_within(path, checkout->top))
        return NULL;
    const char *rest = path + strlen(checkout->top);
    return text_copy(rest + (*rest == '/'));
}

/* Adds the changes at or beneath a path. They are sorted, so those with its start lie together. */
static bool select_beneath(const struct changes *changes, const char *path, struct paths *entries)
{
    size_t low = 0, length = strlen(path), before = entries->count;
    for (size_t high = changes->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(changes->items[middle].path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < changes->count && text_after(changes->items[low].path, path); low++) {
        const struct change *change = &changes->items[low];
        if (length == 0 || !change->path[length] || change->path[length] == '/')
            side_entry(entries, change->path, &change->new);
    }
    return entries->count > before;
}

int baseline_select(const struct checkout *checkout, const struct work *work, const char *base,
                    char *const *words, object_id target)
{
    const char *result = work->refs.id[REF_RESULT];
    object_id_copy(target, result);
    if (!*words)
        return 0;
    scoped(changes_free) struct changes pending = {0};
    scoped_paths entries = {0};
    scoped_paths applied = {0};
    if (changes_list(checkout, &work->objects, base, result, &pending) < 0)
        return -1;
    for (; *words; words++) {
        scoped_free char *path = in_project(checkout, *words);
        if (path &&
            (select_beneath(&pending, path, &entries) ||
             select_beneath(&work->all, path, &applied) ||
             fstatat(work->top, path, &(struct stat){0}, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0))
            continue;
        scoped_free char *shown = path_shown(path ?: *words);
        error_set(ERR_INVALID_PATH, "'%s' is %s the project %s", shown,
                  path ? "neither in the work nor in" : "no path in", checkout->top);
        return fail_hint("Name files or folders, from the current folder. `%s diff --stat %s` "
                         "lists the changed ones.",
                         checkout->command, space_word(checkout->space));
    }
    return objects_commit_with(checkout, base, &entries, ARGS(result), target);
}
