#include "runtime/supervisor/egress/gate_channel.h"

#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define REQUESTS_PER_TURN 64 /* then the rest of the loop gets its turn */
#define REQUESTS_IN_A_FULL_CHANNEL 4096
/* More than an honest peer can have asked for. */
#define MAX_QUEUED_BYTES (4U << 20)

struct parcel {
    struct message message;
    TAILQ_ENTRY(parcel) link;
    char body[];
};

static void stop(struct peer *peer, bool misbehaved)
{
    if (peer->fd < 0 || peer->ended)
        return;
    peer->ended = true;
    peer->misbehaved = misbehaved;
    event_del(&peer->readable);
    event_del(&peer->writable);
    event_active(&peer->ending, EV_TIMEOUT, 0);
}

void peer_break(struct peer *peer)
{
    stop(peer, true);
}

static void on_ending(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct peer *peer = context;
    peer->on_end(peer->context, peer->misbehaved);
}

static void receive(struct peer *peer, unsigned most)
{
    for (; most > 0 && peer->fd >= 0 && !peer->ended; most--) {
        scoped(message_close) struct message message = {0};
        union gate_request body = {0};
        int got = message_receive(peer->fd, &message, &body, sizeof body);
        if (got < 0 && errno == EAGAIN)
            return;
        if (got <= 0 || !gate_request_valid(peer->role, &message, &body))
            stop(peer, got != 0);
        else
            peer->on_request(peer->context, message.type, &body);
    }
}

static void on_readable(evutil_socket_t fd, short what, void *peer)
{
    (void)fd, (void)what;
    receive(peer, REQUESTS_PER_TURN);
}

void peer_drain(struct peer *peer)
{
    receive(peer, REQUESTS_IN_A_FULL_CHANNEL);
}

static void parcel_free(struct peer *peer, struct parcel *parcel)
{
    TAILQ_REMOVE(&peer->queue, parcel, link);
    peer->queued -= sizeof *parcel + parcel->message.length;
    message_close(&parcel->message);
    explicit_bzero(parcel->body, parcel->message.length);
    free(parcel);
}

/* False when the message must wait. A dead peer takes all: its last words are still to be read. */
static bool try_send(struct peer *peer, uint32_t type, const void *body, size_t length,
                     const int *fds, size_t fd_count)
{
    if (message_send(peer->fd, type, body, length, fds, fd_count) == 0)
        return true;
    if (errno == EAGAIN)
        return false;
    if (errno == EPIPE || errno == ECONNRESET)
        return true;
    /* Too many descriptors in flight, or no memory. That costs one connection, where it can. */
    if (type != GATE_SOCKET) {
        stop(peer, false);
        return true;
    }
    struct gate_refused refused = {.verdict = VERDICT_BUSY};
    memcpy(&refused.id, body, sizeof refused.id);
    if (message_send(peer->fd, GATE_REFUSED, &refused, sizeof refused, NULL, 0) == 0)
        return true;
    return errno != EAGAIN;
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct peer *peer = context;
    for (struct parcel *parcel = TAILQ_FIRST(&peer->queue), *next; parcel; parcel = next) {
        const struct message *message = &parcel->message;
        next = TAILQ_NEXT(parcel, link);
        if (!try_send(peer, message->type, parcel->body, message->length, message->fds,
                      message->fd_count))
            return;
        parcel_free(peer, parcel);
    }
    event_del(&peer->writable);
}

void peer_send(struct peer *peer, uint32_t type, const void *body, size_t length, const int *fds,
               size_t fd_count)
{
    if (peer->fd < 0 || peer->ended ||
        (TAILQ_EMPTY(&peer->queue) && try_send(peer, type, body, length, fds, fd_count)))
        return;

    struct parcel *parcel = allocate(1, sizeof *parcel + length);
    parcel->message = (struct message){.type = type, .length = length, .fd_count = fd_count};
    memcpy(parcel->body, body, length);
    TAILQ_INSERT_TAIL(&peer->queue, parcel, link);
    peer->queued += sizeof *parcel + length;
    event_add(&peer->writable, NULL);
    for (size_t i = 0; i < fd_count; i++)
        if ((parcel->message.fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, 3)) < 0)
            stop(peer, false);
    if (peer->queued > MAX_QUEUED_BYTES)
        stop(peer, true);
}

void peer_recall_socket(struct peer *peer, uint32_t id)
{
    struct parcel *parcel = peer->fd < 0 ? NULL : TAILQ_FIRST(&peer->queue);
    while (parcel &&
           (parcel->message.type != GATE_SOCKET || memcmp(parcel->body, &id, sizeof id) != 0))
        parcel = TAILQ_NEXT(parcel, link);
    if (parcel)
        parcel_free(peer, parcel);
}

void peer_open(struct peer *peer, struct event_base *base, int fd)
{
    peer->fd = fd;
    peer->ended = false;
    TAILQ_INIT(&peer->queue);
    event_assign(&peer->readable, base, fd, EV_READ | EV_PERSIST, on_readable, peer);
    event_assign(&peer->writable, base, fd, EV_WRITE | EV_PERSIST, on_writable, peer);
    evtimer_assign(&peer->ending, base, on_ending, peer);
    if (set_nonblocking(fd) < 0 || event_add(&peer->readable, NULL) < 0)
        stop(peer, false);
}

void peer_close(struct peer *peer)
{
    if (peer->fd < 0)
        return;
    event_del(&peer->readable);
    event_del(&peer->writable);
    event_del(&peer->ending);
    for (struct parcel *parcel = TAILQ_FIRST(&peer->queue), *next; parcel; parcel = next) {
        next = TAILQ_NEXT(parcel, link);
        parcel_free(peer, parcel);
    }
    fd_close(&peer->fd);
}
