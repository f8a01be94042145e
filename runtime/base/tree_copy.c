#include "runtime/base/tree_copy.h"

#include <jansson.h>
#include <limits.h>
#include <stdint.h>
#include <sys/stat.h>

#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

struct copying {
    int from, to;
    json_t *folders;     /* those met so far, each after the one that holds it */
    json_t *first_names; /* by inode, of the files that have several */
};

static int copy_file(const struct copying *copying, const char *path, const struct stat *found)
{
    char inode[24];
    text_put(inode, sizeof inode, "%ju", (uintmax_t)found->st_ino);
    const char *first = json_string_value(json_object_get(copying->first_names, inode));
    if (first)
        return linkat(copying->to, first, copying->to, path, 0);
    if (found->st_nlink > 1)
        json_object_set_new(copying->first_names, inode, json_string_nocheck(path));
    scoped_fd from = open_beneath(copying->from, path, O_RDONLY, 0);
    scoped_fd to =
        open_beneath(copying->to, path, O_WRONLY | O_CREAT | O_EXCL, found->st_mode & 0755);
    if (from < 0 || to < 0 || copy_all(from, to) < 0)
        return -1;
    return futimens(to, (struct timespec[]){found->st_atim, found->st_mtim});
}

static int copy_entry(const struct copying *copying, const char *path)
{
    struct stat found;
    if (fstatat(copying->from, path, &found, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    if (S_ISDIR(found.st_mode)) {
        json_array_append_new(copying->folders, json_string_nocheck(path));
        return mkdirat(copying->to, path, 0755);
    }
    if (!S_ISLNK(found.st_mode))
        return S_ISREG(found.st_mode) ? copy_file(copying, path, &found) : 0;
    char target[PATH_MAX] = "";
    return readlinkat(copying->from, path, target, sizeof target - 1) < 0
               ? -1
               : symlinkat(target, copying->to, path);
}

int tree_copy(int from, int to)
{
    json_auto_t *folders = json_pack("[s]", "."), *first_names = json_object();
    const struct copying copying = {from, to, folders, first_names};
    for (size_t i = 0; i < json_array_size(folders); i++) {
        const char *folder = json_string_value(json_array_get(folders, i));
        scoped(dir_close) DIR *list = list_dir_at(from, folder);
        if (!list)
            return -1;
        for (const struct dirent *entry; (entry = readdir(list));) {
            scoped_free char *path = text_format("%s/%s", folder, entry->d_name);
            if (!text_made_of(entry->d_name, ".", 1, 2) && copy_entry(&copying, path) < 0 &&
                errno != EEXIST)
                return -1;
        }
    }
    return 0;
}
