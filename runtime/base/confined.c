#include "runtime/base/confined.h"

#include <linux/close_range.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "runtime/base/scope.h"

/* A peek copies descriptors and leaves them in the queue, so no close in here is the last. */
int confined_receive(int channel, struct message *message, void *body, size_t capacity, int *fd)
{
    int got = message_peek(channel, message, body, capacity, fd != NULL);
    if (fd)
        *fd = got > 0 && message->fd_count ? message->fds[0] : -1;
    message->fd_count = 0;
    while (got > 0 && recv(channel, NULL, 0, MSG_DONTWAIT) < 0 && errno == ECONNRESET)
        continue;
    return got;
}

struct handover {
    unsigned fd;
    bool is_held;
    pthread_barrier_t step;
};

/*
 * Takes a descriptor table of its own, with only that descriptor, and ends once the caller has let
 * go. The kernel never lingers on a close that comes from an exit, so such threads do not pile up.
 */
static void *hold_until_exit(void *context)
{
    struct handover *handover = context;
    handover->is_held = syscall(SYS_close_range, handover->fd + 1, ~0U, CLOSE_RANGE_UNSHARE) == 0;
    if (handover->is_held && handover->fd > 0)
        syscall(SYS_close_range, 0, handover->fd - 1, 0);
    pthread_barrier_wait(&handover->step);
    pthread_barrier_wait(&handover->step);
    return NULL;
}

static bool close_on_thread(int fd)
{
    struct handover handover = {.fd = (unsigned)fd};
    pthread_barrier_init(&handover.step, NULL, 2);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    if (pthread_create(&thread, NULL, hold_until_exit, &handover) == 0) {
        pthread_detach(thread);
        pthread_barrier_wait(&handover.step);
        if (handover.is_held)
            close(fd);
        pthread_barrier_wait(&handover.step);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_barrier_destroy(&handover.step);
    return handover.is_held;
}

void confined_leave(int *fd)
{
    if (*fd >= 0)
        shutdown(fd_take(fd), SHUT_RDWR);
}

static bool leaves_all;

void confined_leave_all(void)
{
    leaves_all = true;
}

void confined_close(int *fd)
{
    if (leaves_all)
        confined_leave(fd);
    /* Else one thread's passing copy of the whole table could outlast another's hold. */
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    int saved = errno;
    pthread_mutex_lock(&one_at_a_time);
    if (*fd >= 0 && !close_on_thread(*fd))
        confined_leave(fd);
    pthread_mutex_unlock(&one_at_a_time);
    *fd = -1;
    errno = saved;
}
