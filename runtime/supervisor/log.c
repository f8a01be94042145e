/* G11: the main command's output, in two files of at most 5 MB each. */
#include <stdio.h>

#include "runtime/base/clock.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/supervisor/supervisor.h"

#define HALF_LIMIT 5000000

struct log {
    int space_dir, pipe, file;
    off_t size;
    struct event *event, *at_end;
};

static int open_file(struct log *log)
{
    log->file = openat(log->space_dir, "log", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    log->size = log->file < 0 ? 0 : lseek(log->file, 0, SEEK_END);
    return log->file;
}

/* On a full disk the output is lost, and the command goes on. */
void log_append(struct log *log, const char *data, size_t length)
{
    if (log->size + (off_t)length > HALF_LIMIT) {
        fd_close(&log->file);
        if (renameat(log->space_dir, "log", log->space_dir, "log.1") < 0)
            unlinkat(log->space_dir, "log", 0);
        open_file(log);
    }
    write_all(log->file, data, length);
    log->size += (off_t)length;
}

static ssize_t copy_some(struct log *log)
{
    char data[65536];
    ssize_t got = read(log->pipe, data, sizeof data);
    if (got > 0)
        log_append(log, data, (size_t)got);
    return got;
}

static void on_output(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct log *log = context;
    if (copy_some(log) != 0)
        return;
    event_del(log->event);
    if (log->at_end)
        event_active(log->at_end, EV_TIMEOUT, 0);
}

bool log_await_end(struct log *log, int64_t limit_ms, event_callback_fn then, void *context)
{
    if (!log || !log->event || !event_pending(log->event, EV_READ, NULL))
        return false;
    struct timeval limit = timeval_from_ms(limit_ms);
    if (!log->at_end)
        log->at_end = evtimer_new(event_get_base(log->event), then, context);
    return log->at_end &&
           (evtimer_pending(log->at_end, NULL) || evtimer_add(log->at_end, &limit) == 0);
}

struct log *log_start(struct event_base *base, int space_dir, int pipe)
{
    struct log *log = allocate(1, sizeof *log);
    *log = (struct log){.space_dir = space_dir, .pipe = pipe};
    if (open_file(log) < 0 || (pipe >= 0 && set_nonblocking(pipe) < 0)) {
        error_set_errno(ERR_STORE_WRITE_FAILED, "cannot open the space's log");
        fd_close(&pipe);
        free(log);
        return NULL;
    }
    if (pipe < 0)
        return log;
    log->event = event_new(base, pipe, EV_READ | EV_PERSIST, on_output, log);
    event_add(log->event, NULL);
    return log;
}

void log_finish(struct log *log)
{
    while (log && copy_some(log) > 0)
        continue;
}
