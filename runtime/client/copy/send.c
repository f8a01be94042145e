/*
 * The reading end of a copy. A running agent can swap any name for a link or a FIFO between two
 * calls, so each name is opened from its folder's descriptor, and judged by what was opened.
 */
#include <limits.h>
#include <strings.h>
#include <sys/stat.h>

#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/client/copy/stream.h"

#define READ_FLAGS (O_RDONLY | O_NONBLOCK | O_NOCTTY)

struct sender {
    const struct copy_side *side;
    char *buffer; /* COPY_CHUNK bytes */
    int depth;
};

static int send_opened(struct sender *sender, int fd, const char *name, const char *path);

static int put(const struct sender *sender, struct piece piece, const void *body, size_t length)
{
    FILE *stream = sender->side->stream;
    piece.length = (uint32_t)length;
    if (fwrite(&piece, sizeof piece, 1, stream) != 1 || fwrite(body, 1, length, stream) != length)
        return copy_fail_broken();
    return 0;
}

static int put_name(const struct sender *sender, enum piece_kind kind, const struct stat *status,
                    const char *name)
{
    struct piece piece = {
        .kind = kind,
        .mode = status->st_mode & ALLPERMS,
        .seconds = status->st_mtim.tv_sec,
        .nanoseconds = (uint32_t)status->st_mtim.tv_nsec,
        .offset = status->st_size,
    };
    return put(sender, piece, name, strlen(name));
}

/* Holes stay holes: a terabyte of them costs the agent nothing, and must not fill the host. */
static int send_contents(const struct sender *sender, int fd, off_t size, const char *path)
{
    for (off_t at = 0, hole = 0; at < size;) {
        if (at >= hole) {
            off_t data = lseek(fd, at, SEEK_DATA);
            if (data >= size || (data < 0 && errno == ENXIO))
                break;
            hole = data < 0 ? size : lseek(fd, at = data, SEEK_HOLE);
            hole = hole <= at || hole > size ? size : hole;
        }
        size_t wanted = hole - at < (off_t)COPY_CHUNK ? (size_t)(hole - at) : COPY_CHUNK;
        ssize_t got = pread(fd, sender->buffer, wanted, at);
        if (got < 0)
            return copy_fail("read", path);
        if (got == 0) {
            size = at;
            break;
        }
        if (put(sender, (struct piece){.kind = PIECE_DATA, .offset = at}, sender->buffer, got) < 0)
            return -1;
        at += got;
        copy_advance(sender->side, got);
    }
    return put(sender, (struct piece){.kind = PIECE_END, .offset = size}, "", 0);
}

static int send_link(const struct sender *sender, int dir, const char *name,
                     const struct stat *status, const char *path)
{
    ssize_t length = readlinkat(dir, name, sender->buffer, PATH_MAX);
    if (length < 0)
        return copy_fail("read", path);
    if (put_name(sender, PIECE_LINK, status, name) < 0)
        return -1;
    return put(sender, (struct piece){.kind = PIECE_DATA}, sender->buffer, length);
}

/* It would hand over every other space, and grow as it is read. */
static bool is_state_folder(int dir)
{
    return faccessat(dir, "format", F_OK, 0) == 0 && faccessat(dir, "spaces/", F_OK, 0) == 0 &&
           faccessat(dir, "trash/", F_OK, 0) == 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by COPY_MAX_DEPTH */
static int send_child(struct sender *sender, int dir, const char *name, const char *path)
{
    struct stat status;
    if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : copy_fail("read", path);
    /* G13: a prompt's `git status` would obey it, also where it merges into the user's own. */
    if (!side_is_host(sender->side) && strcasecmp(name, ".git") == 0) {
        copy_skip(sender->side, path,
                  "its config and hooks would run on this machine; name it to copy it anyway");
        return 0;
    }
    if (S_ISLNK(status.st_mode))
        return send_link(sender, dir, name, &status, path);
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) {
        copy_skip(sender->side, path, "it is a device, FIFO or socket");
        return 0;
    }
    scoped_fd fd = openat(dir, name, READ_FLAGS | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : copy_fail("read", path);
    if (S_ISDIR(status.st_mode) && side_is_host(sender->side) && is_state_folder(fd)) {
        copy_skip(sender->side, path, "it is spacerun's state folder");
        return 0;
    }
    return send_opened(sender, fd_take(&fd), name, path);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int send_children(struct sender *sender, DIR *dir, const char *path)
{
    if (++sender->depth > COPY_MAX_DEPTH)
        return fail(ERR_COPY_TOO_DEEP, "%s is nested more than %d folders deep",
                    sender->side->shown, COPY_MAX_DEPTH);
    for (const struct dirent *entry; errno = 0, (entry = readdir(dir));) {
        if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))
            continue;
        scoped_free char *child = text_format("%s/%s", path, entry->d_name);
        if (send_child(sender, dirfd(dir), entry->d_name, child) < 0)
            return -1;
    }
    if (errno != 0)
        return copy_fail("read", path);
    sender->depth--;
    return put(sender, (struct piece){.kind = PIECE_END}, "", 0);
}

/* Takes over the descriptor. NOLINTNEXTLINE(misc-no-recursion) */
static int send_opened(struct sender *sender, int fd, const char *name, const char *path)
{
    scoped_fd held = fd;
    struct stat status;
    if (fstat(held, &status) < 0)
        return copy_fail("read", path);
    if (S_ISREG(status.st_mode))
        return put_name(sender, PIECE_FILE, &status, name) < 0
                   ? -1
                   : send_contents(sender, held, status.st_size, path);
    if (!S_ISDIR(status.st_mode))
        return fail(ERR_COPY_FAILED, "%s is neither a file nor a folder", path);
    scoped(dir_close) DIR *dir = fdopendir(held);
    if (!dir)
        return copy_fail("read", path);
    fd_take(&held);
    return put_name(sender, PIECE_FOLDER, &status, name) < 0 ? -1
                                                             : send_children(sender, dir, path);
}

int copy_send(const struct copy_side *side)
{
    scoped_free char *buffer = allocate(COPY_CHUNK, 1);
    struct sender sender = {.side = side, .buffer = buffer};
    int fd = side_open(side, side->path, READ_FLAGS);
    if (fd < 0)
        return copy_fail("read", side->shown);
    if (send_opened(&sender, fd, "top", side->shown) < 0)
        return -1;
    return fflush(side->stream) == 0 ? 0 : copy_fail_broken();
}
