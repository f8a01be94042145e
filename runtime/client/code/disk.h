/* Files as they are on the user's disk. An earlier apply may have left links, so none is followed.
 */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "runtime/client/code/checkout.h"

struct file {
    mode_t mode;  /* as stat() has it; 0 for nothing, and for a folder */
    object_id id; /* of its bytes, unconverted; empty when it is special or cannot be read */
    uint64_t size;
};

static inline bool same_content(const struct file *a, const struct file *b)
{
    return (a->mode & S_IFMT) == (b->mode & S_IFMT) && text_equal(a->id, b->id);
}

static inline bool is_executable(mode_t mode)
{
    return S_ISREG(mode) && mode & S_IXUSR;
}

struct file disk_look(const struct checkout *checkout, int dir, const char *path);

/* Copies a file or a link to a new name, which gets `mode` less the umask. Sets errno. */
int disk_copy(int from_dir, const char *path, int to_dir, const char *name, mode_t mode);

/* Opens the folder that the first `length` bytes of a path name; 0 gives `top`. Sets errno. */
int disk_open_folder(int top, const char *path, size_t length);

/* The length of "a/b/" in "a/b/c". */
static inline size_t folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash + 1 - path) : 0;
}
