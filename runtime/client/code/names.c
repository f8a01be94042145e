#include "runtime/client/code/names.h"

#include <limits.h>
#include <strings.h>
#include <sys/stat.h>

#include "runtime/base/io.h"
#include "runtime/client/code/disk.h"

#define LONGEST_PATH 1023 /* with the project's own; what every tool on the host can open */

/* Paths sorted without regard to case. */
struct names {
    const char **items;
    size_t count;
    struct process listing;
};

static void names_free(struct names *names)
{
    free(names->items);
    process_clear(&names->listing);
}

static int by_folded_name(const void *a, const void *b)
{
    return strcasecmp(*(const char *const *)a, *(const char *const *)b);
}

static int names_of_result(const struct checkout *checkout, const struct work *work,
                           struct names *names)
{
    struct program list = {
        .argv = ARGS("ls-tree", "-r", "-z", "--name-only", work->refs.id[REF_RESULT]),
        .output_limit = MEBIBYTES(1024), /* the user's own paths, and a capped number of changes */
    };
    if (git_run(&work->objects, list, &names->listing) < 0)
        return fail_context("cannot list the files of space %s", checkout->space->id);
    size_t count = 0;
    for_each_path (path, &LISTING(&names->listing))
        count++;
    names->items = allocate(count, sizeof *names->items);
    for_each_path (path, &LISTING(&names->listing))
        names->items[names->count++] = path;
    qsort(names->items, names->count, sizeof *names->items, by_folded_name);
    return 0;
}

static void names_of_changes(const struct changes *changes, bool deleted, struct names *names)
{
    names->items = allocate(changes->count, sizeof *names->items);
    for_each_change (change, changes)
        if ((change->new.mode == 0) == deleted)
            names->items[names->count++] = change->path;
    qsort(names->items, names->count, sizeof *names->items, by_folded_name);
}

static size_t first_from(const struct names *names, const char *key)
{
    size_t low = 0, high = names->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcasecmp(names->items[middle], key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Up to 2: the agent can spell one name in as many ways as there are paths. */
static size_t count_named(const struct names *names, const char *path)
{
    size_t first = first_from(names, path), end = first;
    while (end < names->count && end < first + 2 && strcasecmp(names->items[end], path) == 0)
        end++;
    return end - first;
}

static bool any_starts_with(const struct names *names, const char *prefix)
{
    size_t at = first_from(names, prefix);
    return at < names->count && strncasecmp(names->items[at], prefix, strlen(prefix)) == 0;
}

/* A folder is given as "a/b/", and the top as "". */
static bool would_hold(const struct names *result, int top, const char *folder, const char *name)
{
    scoped_free char *path = text_format("%s%s", folder, name);
    scoped_free char *prefix = text_format("%s/", path);
    struct stat status;
    return count_named(result, path) > 0 || any_starts_with(result, prefix) ||
           fstatat(top, path, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

/*
 * G13. Git takes a folder with these names for a repository, and obeys the config in it: a
 * `git status` there, or a prompt that runs one, would start the agent's program. The user's own
 * files count, or the agent could bring the parts in one apply after another.
 */
static int check_folder(const struct names *result, int top, const char *path, size_t length)
{
    scoped_free char *folder = text_format("%.*s", (int)length, path);
    if (!would_hold(result, top, folder, "HEAD") ||
        !(would_hold(result, top, folder, "commondir") ||
          (would_hold(result, top, folder, "objects") && would_hold(result, top, folder, "refs"))))
        return 0;
    scoped_free char *shown = path_shown(length ? folder : "./");
    error_set(ERR_EMBEDDED_REPOSITORY,
              "%s would be a git repository, whose config can run a program", shown);
    return fail_hint(
        "Read its files in the diff. If you trust them, pass --allow-embedded-repository.");
}

/* Folders with a HEAD in the result. */
static int check_result_folders(const struct names *result, const struct names *written, int top)
{
    for (size_t i = 0; i < result->count; i++) {
        const char *path = result->items[i];
        size_t length = folder_length(path);
        if (strcasecmp(path + length, "HEAD") != 0)
            continue;
        scoped_free char *folder = text_format("%.*s", (int)length, path);
        if (any_starts_with(written, folder) && check_folder(result, top, path, length) < 0)
            return -1;
    }
    return 0;
}

/* Folders on disk that a change lies in, each once. */
static int check_present_folders(const struct names *result, const struct names *written, int top)
{
    for (size_t i = 0; i < written->count; i++) {
        const char *path = written->items[i];
        for (size_t length = 0; length <= folder_length(path);
             length += strcspn(path + length, "/") + 1) {
            scoped_free char *folder = text_format("./%.*s", (int)length, path);
            if (faccessat(top, folder, F_OK, 0) < 0)
                break;
            bool seen = i > 0 && strncmp(written->items[i - 1], path, length) == 0;
            if (!seen && check_folder(result, top, path, length) < 0)
                return -1;
        }
    }
    return 0;
}

int changes_check_embedded(const struct checkout *checkout, const struct work *work,
                           const struct changes *changes)
{
    scoped(names_free) struct names result = {0};
    scoped(names_free) struct names written = {0};
    names_of_changes(changes, false, &written);
    if (names_of_result(checkout, work, &result) < 0 ||
        check_result_folders(&result, &written, work->top) < 0)
        return -1;
    return check_present_folders(&result, &written, work->top);
}

static int fail_name(enum error_code code, const char *path, const char *problem)
{
    scoped_free char *shown = path_shown(path);
    return fail(code, "%s %s", shown, problem);
}

static int check_name(const struct checkout *checkout, const struct change *change)
{
    const char *path = change->path;
    if (change->new.mode == MODE_LINK && (change->new.size == 0 || change->new.size >= PATH_MAX))
        return fail_name(ERR_NAME_NOT_ALLOWED_HERE, path, "is a link whose target cannot exist");
    if (checkout_in_store(checkout, checkout->top, path))
        return fail_name(ERR_NAME_NOT_ALLOWED_HERE, path, "lies in spacerun's state folder");
    if (change->old.mode != 0)
        return 0;
    if (strlen(checkout->top) + 1 + strlen(path) > LONGEST_PATH)
        return fail_name(ERR_NAME_NOT_ALLOWED_HERE, path,
                         "would have a path of 1024 bytes or more");
    for (const char *part = path; *part; part += strcspn(part, "/"), part += *part == '/')
        if (strcspn(part, "/") > NAME_MAX)
            return fail_name(ERR_NAME_NOT_ALLOWED_HERE, path, "has a name of more than 255 bytes");
    return 0;
}

static int check_case(const struct names *result, const struct names *deleted, const char *path)
{
    if (count_named(deleted, path) > 0)
        return fail_name(ERR_CASE_ONLY_RENAME, path,
                         "was renamed only in case, which is ignored here");
    scoped_free char *prefix = text_format("%s/", path);
    bool clashes = count_named(result, path) > 1 || any_starts_with(result, prefix);
    /* A folder of the new path may also clash with a file or a link. */
    for (char *slash; !clashes && (slash = strrchr(prefix, '/'));) {
        *slash = '\0';
        clashes = !text_equal(prefix, path) && count_named(result, prefix) > 0;
    }
    return clashes ? fail_name(ERR_NAME_NOT_ALLOWED_HERE, path,
                               "differs from another name only in case")
                   : 0;
}

int changes_check_names(const struct checkout *checkout, const struct work *work,
                        const struct changes *changes)
{
    for_each_change (change, changes)
        if (check_name(checkout, change) < 0)
            return -1;
    if (!git_setting(&checkout->repo, "core.ignorecase", false))
        return 0;
    scoped(names_free) struct names result = {0};
    scoped(names_free) struct names deleted = {0};
    names_of_changes(changes, true, &deleted);
    if (names_of_result(checkout, work, &result) < 0)
        return -1;
    for_each_change (change, changes)
        if (change->old.mode == 0 && check_case(&result, &deleted, change->path) < 0)
            return -1;
    return 0;
}
