#include "runtime/client/content/tools_seal.h"

#include <sys/stat.h>

#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/base/tree.h"
#include "runtime/client/content/tools.h"

#define MAX_DEPTH 256

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH */
static int seal_entry(int folder, const char *name, int depth)
{
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno(ERR_TOOLS_FILL_FAILED, "cannot read %s", name);
    if (S_ISLNK(status.st_mode))
        return 0;
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return tree_remove(folder, name);

    mode_t mode = S_ISDIR(status.st_mode) || status.st_mode & 0111 ? 0755 : 0644;
    if ((status.st_mode & ALLPERMS) != mode && fchmodat(folder, name, mode, 0) < 0)
        return fail_errno(ERR_TOOLS_FILL_FAILED, "cannot set the mode of %s", name);
    if (!S_ISDIR(status.st_mode))
        return 0;

    if (depth > MAX_DEPTH)
        return fail(ERR_TOOLS_FILL_FAILED, "the volume's folders lie over %d levels deep",
                    MAX_DEPTH);
    int fd = open_beneath(folder, name, O_RDONLY | O_DIRECTORY, 0);
    scoped(dir_close) DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir)
        return fail_errno(ERR_TOOLS_FILL_FAILED, "cannot list %s", name);
    for (const struct dirent *entry; (entry = readdir(dir));)
        if (!text_made_of(entry->d_name, ".", 1, 2) && seal_entry(fd, entry->d_name, depth + 1) < 0)
            return -1;
    return 0;
}

int tools_seal(int root, const char *key)
{
    if (fchmod(root, 0755) < 0)
        return fail_errno(ERR_TOOLS_FILL_FAILED, "cannot set the volume's mode");
    if (seal_entry(root, ".", 0) < 0 || tree_remove(root, TOOLS_MARKER) < 0)
        return -1;
    if (syncfs(root) < 0)
        return fail_errno(ERR_STORE_WRITE_FAILED, "cannot write the volume to disk");
    scoped_fd marker = open_beneath(root, TOOLS_MARKER, O_WRONLY | O_CREAT | O_EXCL, 0644);
    if (marker < 0 || write_all(marker, key, strlen(key)) < 0 || fchmod(marker, 0644) < 0 ||
        fsync(marker) < 0 || fsync(root) < 0)
        return fail_errno(ERR_STORE_WRITE_FAILED, "cannot write the volume's marker");
    return 0;
}
