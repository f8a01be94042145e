#include "runtime/supervisor/egress/background.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>

#include "runtime/base/io.h"
#include "runtime/base/scope.h"

/* These outlive egress, as its threads may. A finished thread writes its task's address. */
static int finished[2] = {-1, -1};
static struct event *on_finished;
static LIST_HEAD(, task) running;

static void *run(void *task)
{
    ((struct task *)task)->work(task);
    write_all(finished[1], &task, sizeof task);
    return NULL;
}

static void collect(evutil_socket_t fd, short what, void *unused)
{
    (void)what, (void)unused;
    void *addresses[16];
    ssize_t got = read(fd, addresses, sizeof addresses);
    for (ssize_t i = 0; i < got / (ssize_t)sizeof *addresses; i++) {
        struct task *task = addresses[i];
        LIST_REMOVE(task, link);
        task->done(task);
    }
}

static int watch(struct event_base *base)
{
    if (finished[0] < 0 && pipe2(finished, O_CLOEXEC | O_NONBLOCK) < 0)
        return -1;
    if (!on_finished)
        on_finished = event_new(base, finished[0], EV_READ | EV_PERSIST, collect, NULL);
    return on_finished ? event_add(on_finished, NULL) : -1;
}

int background_start(struct event_base *base, struct task *task)
{
    if (watch(base) < 0)
        return -1;
    /* The thread inherits the mask, and so takes none of the supervisor's signals. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    int error = pthread_create(&thread, NULL, run, task);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) {
        errno = error;
        return -1;
    }
    pthread_detach(thread);
    LIST_INSERT_HEAD(&running, task, link);
    return 0;
}

void background_abandon(void)
{
    if (on_finished)
        event_free(on_finished);
    on_finished = NULL;
}
