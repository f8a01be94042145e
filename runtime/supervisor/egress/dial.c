/*
 * The families take turns, and the next address is tried 250 ms after the last, or at once when an
 * attempt fails (RFC 8305). Earlier attempts go on meanwhile, and the first to connect wins.
 */
#include "runtime/supervisor/egress/dial.h"

#include <event2/event_struct.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "runtime/base/clock.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define MAX_ADDRESSES 16
#define STAGGER_MS 250
#define KEEP_ALIVE_SECONDS 120

struct dial {
    struct event_base *base;
    struct address addresses[MAX_ADDRESSES];
    size_t count, next;
    uint16_t port;
    struct event *attempts[DIAL_MAX_ATTEMPTS];
    struct event timer;
    int64_t deadline;
    int error;
    connected_callback *done;
    void *context;
};

const char *errno_name(int error)
{
    const char *name = error > 0 ? strerrorname_np(error) : NULL;
    return name ? name : "EUNKNOWN";
}

static void interleave(struct dial *dial, const struct answer *answer, bool ipv4)
{
    size_t next[2] = {0, 0};
    for (; dial->count < answer->count && dial->count < MAX_ADDRESSES; ipv4 = !ipv4) {
        size_t *at = &next[ipv4];
        while (*at < answer->count && address_is_ipv4(&answer->addresses[*at]) != ipv4)
            ++*at;
        if (*at < answer->count)
            dial->addresses[dial->count++] = answer->addresses[(*at)++];
    }
}

/* Gives the attempt's socket, or -1. */
static int take_attempt(struct event **attempt)
{
    if (!*attempt)
        return -1;
    int fd = event_get_fd(*attempt);
    event_free(pointer_take(attempt));
    return fd;
}

static void drop_attempt(struct event **attempt)
{
    fd_close(&(int){take_attempt(attempt)});
}

/* A family with no route fails at once, and says less than any other failure. */
static void note_error(struct dial *dial, int error)
{
    if (!dial->error || (error != ENETUNREACH && error != EAFNOSUPPORT && error != EADDRNOTAVAIL))
        dial->error = error;
}

/* A quiet connection is kept for hours, so a NAT must not forget it, and a dead one must end. */
static void keep_alive(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEP_ALIVE_SECONDS}, sizeof(int));
}

static void on_attempt(evutil_socket_t fd, short what, void *context);

/* With every place taken, the latest attempt gives way: the first ones keep their whole time. */
static struct event **free_place(struct dial *dial)
{
    size_t at = 0;
    while (at < DIAL_MAX_ATTEMPTS - 1 && dial->attempts[at])
        at++;
    drop_attempt(&dial->attempts[at]);
    return &dial->attempts[at];
}

static bool attempt(struct dial *dial, const struct address *address)
{
    struct sockaddr_storage to;
    socklen_t length = address_to_socket(address, dial->port, &to);
    scoped_fd fd = socket(to.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        (connect(fd, (struct sockaddr *)&to, length) < 0 && errno != EINPROGRESS)) {
        note_error(dial, errno);
        return false;
    }
    struct event **place = free_place(dial);
    *place = event_new(dial->base, fd, EV_WRITE, on_attempt, dial);
    if (!*place)
        return false;
    event_add(*place, NULL);
    fd_take(&fd);
    return true;
}

static bool is_trying(const struct dial *dial)
{
    for (size_t i = 0; i < DIAL_MAX_ATTEMPTS; i++)
        if (dial->attempts[i])
            return true;
    return false;
}

/* Starts the next attempt, and sets the timer for whatever must happen after it. */
static void advance(struct dial *dial)
{
    while (dial->next < dial->count && !attempt(dial, &dial->addresses[dial->next++]))
        continue;
    int64_t wait = is_trying(dial) ? dial->deadline - monotonic_ms() : 0;
    if (dial->next < dial->count && wait > STAGGER_MS)
        wait = STAGGER_MS;
    struct timeval delay = timeval_from_ms(wait > 0 ? wait : 0);
    evtimer_add(&dial->timer, &delay);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct dial *dial = context;
    if (!is_trying(dial))
        dial->done(dial->context, -1, errno_name(dial->error));
    else if (monotonic_ms() >= dial->deadline)
        dial->done(dial->context, -1, "ETIMEDOUT");
    else
        advance(dial);
}

static void on_attempt(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct dial *dial = context;
    struct event **finished = dial->attempts;
    while (!*finished || event_get_fd(*finished) != fd)
        finished++;
    int error = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}) < 0)
        error = errno;
    if (error == 0) {
        keep_alive(fd);
        dial->done(dial->context, take_attempt(finished), NULL);
        return;
    }
    note_error(dial, error);
    drop_attempt(finished);
    advance(dial);
}

struct dial *dial_start(struct event_base *base, const struct answer *answer, uint16_t port,
                        bool ipv4_first, connected_callback *done, void *context)
{
    struct dial *dial = allocate(1, sizeof *dial);
    *dial = (struct dial){.base = base,
                          .port = port,
                          .deadline = monotonic_ms() + DIAL_TIMEOUT_MS,
                          .done = done,
                          .context = context};
    evtimer_assign(&dial->timer, base, on_timer, dial);
    interleave(dial, answer, ipv4_first || address_is_ipv4(&answer->addresses[0]));
    advance(dial);
    return dial;
}

void dial_free(struct dial *dial)
{
    if (!dial)
        return;
    for (size_t i = 0; i < DIAL_MAX_ATTEMPTS; i++)
        drop_attempt(&dial->attempts[i]);
    event_del(&dial->timer);
    free(dial);
}
