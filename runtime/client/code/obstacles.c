#include "runtime/client/code/obstacles.h"

#include <sys/param.h>

#include "policy/units.h"
#include "runtime/base/io.h"
#include "runtime/client/code/largest.h"

/* Git holds both sides of a file in memory, and an apply keeps both on disk. */
int changes_check_bytes(const struct checkout *checkout, const struct changes *changes)
{
    char size[SIZE_TEXT];
    if (changes->old_bytes + changes->new_bytes > checkout->caps.apply) {
        error_set(ERR_CHANGES_TOO_LARGE,
                  "the changed files take more than %s, old and new together",
                  format_size(checkout->caps.apply, size));
        error_set_hint("Raise --max-apply, or name fewer paths.");
        struct largest largest = {0};
        for_each_change (change, changes)
            largest_consider(&largest, change->path, MAX(change->old.size, change->new.size));
        return fail_naming_largest(&largest);
    }
    return 0;
}

/* Each path is walked from the top, once for every folder in it. */
int changes_check_depth(const struct checkout *checkout, const struct changes *changes)
{
    uint64_t folders = 0, depths = 0;
    const char *previous = "";
    for_each_change (change, changes) {
        uint64_t depth = 0;
        bool shared = true;
        for (size_t i = 0; change->path[i]; i++) {
            shared = shared && previous[i] == change->path[i];
            depth += change->path[i] == '/';
            if (change->path[i] == '/' && !shared) {
                folders++;
                depths += depth;
            }
        }
        depths += depth + 1;
        previous = change->path;
    }
    if (folders <= checkout->caps.changes && depths <= checkout->caps.depth)
        return 0;
    error_set(ERR_CHANGES_TOO_LARGE, "the changes lie in too many folders, or too deep in them");
    return fail_hint("Raise --max-changes.");
}

static int fail_path(enum error_code code, const char *path, const char *problem)
{
    scoped_free char *shown = path_shown(path);
    return fail(code, "%s %s", shown, problem);
}

static bool is_deleted(const struct writes *writes, const char *path)
{
    const struct write *write = writes_find(writes, path);
    return write && write->action == ACTION_WRITE && write->new.mode == 0;
}

/*
 * The number of entries in a folder, or -1 if the apply would leave one of them. A folder goes
 * with its last file. The depth is bounded by that of a path.
 */
// NOLINTNEXTLINE(misc-no-recursion)
static long count_deleted(int top, const struct writes *writes, const char *folder)
{
    scoped_fd opened = open_beneath(top, folder, O_RDONLY | O_DIRECTORY, 0);
    scoped(dir_close) DIR *dir = opened < 0 ? NULL : fdopendir(opened);
    if (!dir)
        return -1;
    fd_take(&opened);
    long count = 0;
    for (struct dirent *entry; (entry = readdir(dir));) {
        if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))
            continue;
        scoped_free char *path = text_format("%s/%s", folder, entry->d_name);
        if (!is_deleted(writes, path) && count_deleted(top, writes, path) <= 0)
            return -1;
        count++;
    }
    return count;
}

static int check_path(int top, const struct writes *writes, struct write *write)
{
    scoped_free char *parent = text_copy(write->path);
    scoped_free char *deepest = text_copy(".");
    struct stat status;
    char *slash = strchr(parent, '/');
    for (; slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (fstatat(top, parent, &status, AT_SYMLINK_NOFOLLOW) < 0 || is_deleted(writes, parent))
            break;
        /* G13: the user's link may lead anywhere, and the agent chooses what lies behind it. */
        if (S_ISLNK(status.st_mode))
            return fail_path(ERR_CHANGES_BLOCKED_BY_LINK, parent,
                             "is a link, and the changes would write through it");
        if (!S_ISDIR(status.st_mode))
            return write->new.mode
                       ? write_leave(write, "a file of yours is in the place of its folder")
                       : 0;
        free(deepest);
        deepest = text_copy(parent);
        *slash = '/';
    }
    if (write->action != ACTION_WRITE)
        return 0;
    if (faccessat(top, deepest, W_OK | X_OK, 0) < 0)
        return fail_path(ERR_PATCH_NOT_POSSIBLE, deepest, "is a folder that you cannot write in");
    if (!slash && fstatat(top, write->path, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISDIR(status.st_mode) && count_deleted(top, writes, write->path) < 0)
        return write_leave(write, "a folder of yours is in its place");
    return 0;
}

int writes_check_obstacles(int top, struct writes *writes)
{
    for_each_write (write, writes)
        if (check_path(top, writes, write) < 0)
            return -1;
    return 0;
}
