#include "runtime/client/code/disk.h"

#include <limits.h>
#include <sha1.h>
#include <sha2.h>

#include "runtime/base/io.h"

struct hash {
    bool sha256;
    SHA1_CTX one;
    SHA2_CTX two;
};

static void hash_add(struct hash *hash, const void *bytes, size_t length)
{
    if (hash->sha256)
        SHA256Update(&hash->two, bytes, length);
    else
        SHA1Update(&hash->one, bytes, length);
}

static struct hash hash_begin(const struct checkout *checkout, uint64_t size)
{
    struct hash hash = {.sha256 = text_equal(checkout->format, "sha256")};
    SHA256Init(&hash.two);
    SHA1Init(&hash.one);
    char header[32];
    text_put(header, sizeof header, "blob %llu", (unsigned long long)size);
    hash_add(&hash, header, strlen(header) + 1);
    return hash;
}

static void hash_end(struct hash *hash, object_id id)
{
    if (hash->sha256)
        SHA256End(&hash->two, id);
    else
        SHA1End(&hash->one, id);
}

static void hash_file(const struct checkout *checkout, int handle, struct file *found)
{
    scoped_fd file = open(FD_PATH(handle), O_RDONLY | O_CLOEXEC);
    struct hash hash = hash_begin(checkout, found->size);
    char bytes[65536];
    ssize_t got = -1;
    while (file >= 0 && (got = read(file, bytes, sizeof bytes)) > 0)
        hash_add(&hash, bytes, (size_t)got);
    if (got == 0)
        hash_end(&hash, found->id);
}

struct file disk_look(const struct checkout *checkout, int dir, const char *path)
{
    struct stat status;
    scoped_fd handle = open_beneath(dir, path, O_PATH | O_NOFOLLOW, 0);
    if (handle < 0 || fstat(handle, &status) < 0) {
        bool absent =
            errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == ENAMETOOLONG;
        return (struct file){.mode = absent ? 0 : S_IFREG};
    }
    if (S_ISDIR(status.st_mode))
        return (struct file){0};
    struct file found = {.mode = status.st_mode, .size = (uint64_t)status.st_size};
    char target[PATH_MAX];
    ssize_t length = S_ISLNK(found.mode) ? readlinkat(handle, "", target, sizeof target) : -1;
    if (length >= 0) {
        struct hash hash = hash_begin(checkout, (uint64_t)length);
        hash_add(&hash, target, (size_t)length);
        hash_end(&hash, found.id);
    } else if (S_ISREG(found.mode)) {
        hash_file(checkout, handle, &found);
    }
    return found;
}

int disk_copy(int from_dir, const char *path, int to_dir, const char *name, mode_t mode)
{
    struct stat status;
    scoped_fd handle = open_beneath(from_dir, path, O_PATH | O_NOFOLLOW, 0);
    if (handle < 0 || fstat(handle, &status) < 0)
        return -1;
    if (!S_ISREG(status.st_mode)) {
        char target[PATH_MAX + 1] = "";
        return readlinkat(handle, "", target, PATH_MAX) < 0 ? -1 : symlinkat(target, to_dir, name);
    }
    scoped_fd from = open(FD_PATH(handle), O_RDONLY | O_CLOEXEC);
    scoped_fd to =
        from < 0 ? -1 : openat(to_dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (to < 0 || copy_all(from, to) < 0)
        return -1;
    return close(fd_take(&to)); /* NFS reports a full disk only now */
}

int disk_open_folder(int top, const char *path, size_t length)
{
    scoped_free char *folder = text_format("./%.*s", (int)length, path);
    return open_beneath(top, folder, O_PATH | O_DIRECTORY, 0);
}
