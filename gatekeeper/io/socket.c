#include "gatekeeper/io/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "runtime/base/clock.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define MAX_LINGERING 16
#define LINGER_MS 10000
#define ACCEPT_PAUSE_MS 100

void event_watch(struct event *event, bool wanted)
{
    if (wanted == !!event_pending(event, EV_READ | EV_WRITE, NULL))
        return;
    if (wanted)
        event_add(event, NULL);
    else
        event_del(event);
}

void timer_restart(struct event *timer, int64_t ms)
{
    struct timeval delay = timeval_from_ms(ms);
    if (ms > 0)
        event_add(timer, &delay);
    else
        event_del(timer);
}

struct acceptor {
    struct event readable, pause;
    void (*accepted)(void *context, int socket);
    void *context;
};

/* One connection a turn, so that a flood of them cannot starve those that are open. */
static void accept_one(int listener, short what, void *argument)
{
    (void)what;
    struct acceptor *acceptor = argument;
    int socket = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket >= 0) {
        acceptor->accepted(acceptor->context, socket);
    } else if (errno == EINVAL) {
        event_del(&acceptor->readable);
        close(listener);
        free(acceptor);
    } else if (errno != EAGAIN && errno != ECONNABORTED && errno != EINTR) {
        /* Out of descriptors, the listener stays readable and the loop would spin. */
        event_del(&acceptor->readable);
        timer_restart(&acceptor->pause, ACCEPT_PAUSE_MS);
    }
}

static void resume_accepting(int unused, short what, void *argument)
{
    (void)unused, (void)what;
    struct acceptor *acceptor = argument;
    event_add(&acceptor->readable, NULL);
}

void socket_accept_all(struct event_base *base, int listener,
                       void (*accepted)(void *context, int socket), void *context)
{
    /* Accepted sockets inherit this. A Unix listener refuses it, and does not need it. */
    setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    struct acceptor *acceptor = allocate(1, sizeof *acceptor);
    acceptor->accepted = accepted;
    acceptor->context = context;
    event_assign(&acceptor->readable, base, listener, EV_READ | EV_PERSIST, accept_one, acceptor);
    evtimer_assign(&acceptor->pause, base, resume_accepting, acceptor);
    event_add(&acceptor->readable, NULL);
}

void socket_reset(int *socket)
{
    struct linger at_once = {.l_onoff = 1};
    if (*socket >= 0)
        setsockopt(*socket, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    fd_close(socket);
}

struct lingerer {
    struct event readable, deadline;
    TAILQ_ENTRY(lingerer) link;
};

static TAILQ_HEAD(, lingerer) lingerers = TAILQ_HEAD_INITIALIZER(lingerers);
static size_t lingerer_count;

static void stop_lingering(struct lingerer *lingerer)
{
    event_del(&lingerer->readable);
    event_del(&lingerer->deadline);
    close(event_get_fd(&lingerer->readable));
    TAILQ_REMOVE(&lingerers, lingerer, link);
    lingerer_count--;
    free(lingerer);
}

static void drain(int socket, short what, void *lingerer)
{
    char ignored[16384];
    ssize_t got = what & EV_READ ? recv(socket, ignored, sizeof ignored, 0) : 0;
    if (got == 0 || (got < 0 && errno != EAGAIN))
        stop_lingering(lingerer);
}

void socket_linger(struct event_base *base, int *socket)
{
    if (shutdown(*socket, SHUT_WR) < 0) {
        fd_close(socket);
        return;
    }
    if (lingerer_count == MAX_LINGERING)
        stop_lingering(TAILQ_FIRST(&lingerers));
    struct lingerer *lingerer = allocate(1, sizeof *lingerer);
    event_assign(&lingerer->readable, base, fd_take(socket), EV_READ | EV_PERSIST, drain, lingerer);
    evtimer_assign(&lingerer->deadline, base, drain, lingerer);
    event_add(&lingerer->readable, NULL);
    timer_restart(&lingerer->deadline, LINGER_MS);
    TAILQ_INSERT_TAIL(&lingerers, lingerer, link);
    lingerer_count++;
}
