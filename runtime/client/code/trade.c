/*
 * An editor saves in one of two ways. If it renames a new file over the old, we find that file
 * among our own names after the exchange. If it writes in place, a read lease tells: the kernel
 * grants none on a file that is open to write, and holds back an open() until we let go of it. In
 * both cases the exchange is reversed.
 */
#include "runtime/client/code/trade.h"

#include <linux/magic.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/vfs.h>

#include "runtime/base/io.h"

#define REST_TRIES 50
#define REST_PAUSE_MS 10

/* The file, leased where that is possible: not on NFS, nor if it is somebody else's. */
static int hold(struct place place, bool *leased)
{
    scoped_fd handle = openat(place.dir, place.name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    *leased = false;
    if (handle < 0 || fstat(handle, &status) < 0 || !S_ISREG(status.st_mode))
        return fd_take(&handle);
    scoped_fd file = open(FD_PATH(handle), O_RDONLY | O_CLOEXEC);
    if (file < 0 || fcntl(file, F_SETSIG, SIGURG) < 0) /* SIGIO would end us */
        return -1;
    *leased = fcntl(file, F_SETLEASE, F_RDLCK) == 0;
    if (*leased || errno != EAGAIN)
        return fd_take(&file);
    /* NFS says EAGAIN for want of a delegation, whoever has the file open. */
    struct statfs system;
    if (fstatfs(file, &system) == 0 &&
        (system.f_type == NFS_SUPER_MAGIC || system.f_type == SMB2_SUPER_MAGIC ||
         system.f_type == CIFS_SUPER_MAGIC))
        return fd_take(&file);
    errno = EBUSY;
    return -1;
}

static int hold_patiently(struct place place, bool *leased)
{
    int file = hold(place, leased);
    for (int tries = 0; file < 0 && errno == EBUSY && tries < REST_TRIES; tries++) {
        poll(NULL, 0, REST_PAUSE_MS);
        file = hold(place, leased);
    }
    return file;
}

bool is_at_rest(struct place place)
{
    scoped_fd file = hold_patiently(place, &(bool){false});
    return file >= 0;
}

static int rename_with(struct place from, struct place to, unsigned flags)
{
    return renameat2(from.dir, from.name, to.dir, to.name, flags);
}

/* NFS knows no flags, but link() replaces nothing either. */
static int move_by_link(struct place from, struct place to)
{
    if (linkat(from.dir, from.name, to.dir, to.name, 0) < 0) {
        bool no_links = errno == EPERM || errno == EOPNOTSUPP || errno == ENOSYS;
        return no_links ? rename_with(from, to, 0) : -1;
    }
    /* The file has arrived. A name that stays goes with the other temporary ones. */
    unlinkat(from.dir, from.name, 0);
    return 0;
}

int move_to_free_name(struct place from, struct place to)
{
    if (rename_with(from, to, RENAME_NOREPLACE) == 0)
        return 0;
    return errno == EINVAL ? move_by_link(from, to) : -1;
}

/* Keeps errno, and gives -1. */
static int move_back(struct place from, struct place to)
{
    int reason = errno;
    move_to_free_name(from, to);
    errno = reason;
    return -1;
}

/*
 * Recovery takes a file that still has its incoming name for one that never went in. A kill can
 * leave both names of a link, so the file gives that name up first.
 */
static int move_in(struct place incoming, struct place target, struct place spare)
{
    if (rename_with(incoming, target, RENAME_NOREPLACE) == 0)
        return 0;
    if (errno != EINVAL)
        return -1;
    if (faccessat(spare.dir, spare.name, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return move_by_link(incoming, target); /* an old file on its way back */
    if (rename_with(incoming, spare, 0) < 0)
        return -1;
    return move_by_link(spare, target) == 0 ? 0 : move_back(spare, incoming);
}

/* A rename between two names of one file does nothing, and a kill can leave such a pair. */
static int move_aside(struct place target, struct place spare)
{
    struct stat one, other;
    if (fstatat(spare.dir, spare.name, &other, AT_SYMLINK_NOFOLLOW) == 0 &&
        fstatat(target.dir, target.name, &one, AT_SYMLINK_NOFOLLOW) == 0 &&
        one.st_ino == other.st_ino && one.st_dev == other.st_dev &&
        unlinkat(spare.dir, spare.name, 0) < 0)
        return -1;
    return rename_with(target, spare, 0);
}

static bool is_as_expected(const struct checkout *checkout, struct place place,
                           const struct file *expected)
{
    struct file found = disk_look(checkout, place.dir, place.name);
    return same_content(&found, expected);
}

static bool is_held_file(const struct checkout *checkout, struct place place, int held, bool leased,
                         const struct file *expected)
{
    struct stat was, is;
    if (!leased)
        return is_as_expected(checkout, place, expected);
    return fstat(held, &was) == 0 &&
           fstatat(place.dir, place.name, &is, AT_SYMLINK_NOFOLLOW) == 0 &&
           was.st_ino == is.st_ino && fcntl(held, F_GETLEASE) == F_RDLCK;
}

static int fail_busy(void)
{
    errno = EBUSY;
    return -1;
}

int trade(const struct checkout *checkout, struct place target, const struct file *expected,
          struct place incoming, struct place spare)
{
    if (!expected->mode)
        return move_in(incoming, target, spare) == 0 ? 0 : errno == EEXIST ? fail_busy() : -1;
    bool leased;
    scoped_fd held = hold_patiently(target, &leased);
    if (held < 0 && errno != ENOENT)
        return -1;
    if (held < 0 || !is_as_expected(checkout, target, expected) ||
        (leased && !is_held_file(checkout, target, held, leased, expected)))
        return fail_busy();

    if (incoming.name && rename_with(incoming, target, RENAME_EXCHANGE) == 0) {
        if (is_held_file(checkout, incoming, held, leased, expected))
            return 0;
        rename_with(incoming, target, RENAME_EXCHANGE);
        return fail_busy();
    }
    if ((incoming.name && errno != EINVAL) || move_aside(target, spare) < 0)
        return errno == ENOENT ? fail_busy() : -1;
    if (!is_held_file(checkout, spare, held, leased, expected))
        errno = EBUSY;
    else if (!incoming.name || move_to_free_name(incoming, target) == 0)
        return 0;
    move_back(spare, target);
    return errno == EEXIST ? fail_busy() : -1;
}
