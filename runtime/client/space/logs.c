/*
 * The supervisor appends to `log`, and renames it to `log.1` when it is full. It never waits for a
 * reader, so this side holds the file open across a rename, and says when it has missed one.
 */
#include "runtime/client/space/logs.h"

#include <poll.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "runtime/base/io.h"
#include "runtime/base/notice.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/host/rpc/request.h"

#define CHUNK ((size_t)64 * 1024)

struct log_reader {
    const struct log_options *options;
    int dir;
    int file;   /* the newest that was read, or -1 */
    char *text; /* read, and not yet taken */
    size_t length, capacity;
};

static void reader_close(struct log_reader *reader)
{
    fd_close(&reader->file);
    free(reader->text);
}

static int read_rest(struct log_reader *reader, int file)
{
    while (file >= 0) {
        if (reader->length + CHUNK > reader->capacity) {
            reader->capacity = 2 * reader->length + CHUNK;
            reader->text = reallocate(reader->text, reader->capacity, 1);
        }
        ssize_t got = read(file, reader->text + reader->length, CHUNK);
        if (got <= 0)
            return got < 0 ? fail_errno(ERR_LOG_UNREADABLE, "cannot read the log") : 0;
        reader->length += (size_t)got;
    }
    return 0;
}

static bool has_name(int dir, int file, const char *name)
{
    struct stat held, named;
    if (fstatat(dir, name, &named, 0) < 0)
        return file < 0;
    return file >= 0 && fstat(file, &held) == 0 && held.st_ino == named.st_ino;
}

/* Both files as of one moment. One that is not there is -1. */
static int open_pair(int dir, int *older, int *newer)
{
    do {
        fd_close(older);
        fd_close(newer);
        if (((*older = openat(dir, "log.1", O_RDONLY | O_CLOEXEC)) < 0 && errno != ENOENT) ||
            ((*newer = openat(dir, "log", O_RDONLY | O_CLOEXEC)) < 0 && errno != ENOENT))
            return fail_errno(ERR_LOG_UNREADABLE, "cannot open the log");
    } while (!has_name(dir, *older, "log.1"));
    return 0;
}

static bool same_file(int a, int b)
{
    struct stat first, second;
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_ino == second.st_ino;
}

static int read_news(struct log_reader *reader)
{
    scoped_fd older = -1, newer = -1;
    if (open_pair(reader->dir, &older, &newer) < 0 || read_rest(reader, reader->file) < 0)
        return -1;
    if (same_file(reader->file, newer))
        return 0;
    if (older >= 0 && !same_file(reader->file, older)) {
        if (reader->file >= 0)
            notice("the space writes faster than this reads; some output may be missing here");
        if (read_rest(reader, older) < 0)
            return -1;
        fd_close(&reader->file);
        reader->file = fd_take(&older);
    }
    if (newer < 0)
        return 0;
    fd_close(&reader->file);
    reader->file = fd_take(&newer);
    return read_rest(reader, reader->file);
}

static void drop_front(struct log_reader *reader, size_t length)
{
    reader->length -= length;
    if (reader->text)
        memmove(reader->text, reader->text + length, reader->length);
}

static void keep_last_lines(struct log_reader *reader, uint64_t lines)
{
    size_t start = reader->length;
    while (lines > 0 && start > 0)
        lines -= --start > 0 && reader->text[start - 1] == '\n';
    drop_front(reader, start);
}

static int pass_on(struct log_reader *reader, bool more_follows)
{
    size_t length = reader->length;
    int result = reader->options->take(reader->options, reader->text, &length, more_follows);
    drop_front(reader, length);
    return result;
}

/* `supervisor` is a connection that closes when the space stops. */
static int follow(struct log_reader *reader, int changes, int supervisor)
{
    struct pollfd watched[] = {
        {.fd = changes, .events = POLLIN},
        {.fd = supervisor, .events = POLLIN},
        {.fd = reader->options->until_hangup},
    };
    while (supervisor >= 0 && !watched[1].revents && !watched[2].revents) {
        char events[4096];
        if (pass_on(reader, true) < 0)
            return -1;
        if ((poll(watched, COUNT(watched), -1) < 0 && errno != EINTR) ||
            (read(changes, events, sizeof events) < 0 && errno != EAGAIN))
            return fail_errno(ERR_LOG_UNREADABLE, "cannot wait for more output");
        if (read_news(reader) < 0)
            return -1;
    }
    return pass_on(reader, false);
}

static int watch_folder(int dir)
{
    scoped_fd changes = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (changes >= 0 && inotify_add_watch(changes, FD_PATH(dir), IN_MODIFY | IN_MOVE) >= 0)
        return fd_take(&changes);
    error_set_errno(ERR_LOG_UNREADABLE, "cannot watch the log");
    return fail_hint("Raise fs.inotify.max_user_instances or max_user_watches, or leave out -f.");
}

int logs_read(const struct space *space, const struct log_options *options)
{
    scoped_fd changes = -1, supervisor = -1;
    if (options->follow && (supervisor = supervisor_connect(space)) < 0 &&
        !error_is(ERR_SPACE_NOT_RUNNING))
        return -1;
    if (supervisor >= 0 && (changes = watch_folder(space->dir)) < 0)
        return -1;
    scoped(reader_close) struct log_reader reader = {options, space->dir, .file = -1};
    if (read_news(&reader) < 0)
        return -1;
    if (options->last_lines != ALL_LINES)
        keep_last_lines(&reader, options->last_lines);
    return follow(&reader, changes, supervisor);
}
