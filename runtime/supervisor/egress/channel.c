#include "runtime/supervisor/egress/channel.h"

#include "runtime/base/confined.h"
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

static void stop(struct egress_channel *channel, bool misbehaved)
{
    if (channel->fd < 0 || channel->ended)
        return;
    channel->ended = true;
    channel->misbehaved = misbehaved;
    event_del(&channel->readable);
    event_del(&channel->writable);
    event_active(&channel->ending, EV_TIMEOUT, 0);
}

void egress_channel_break(struct egress_channel *channel)
{
    stop(channel, true);
}

static void on_ending(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct egress_channel *channel = context;
    channel->on_end(channel->context, channel->misbehaved);
}

static void receive(struct egress_channel *channel, unsigned most)
{
    for (; most > 0 && channel->fd >= 0 && !channel->ended; most--) {
        struct message message;
        union gate_request body = {0};
        int got = confined_receive(channel->fd, &message, &body, sizeof body, NULL);
        if (got < 0 && errno == EAGAIN)
            return;
        if (got <= 0 || !gate_request_valid(channel->role, &message, &body))
            stop(channel, got != 0);
        else
            channel->on_request(channel->context, message.type, &body);
    }
}

static void on_readable(evutil_socket_t fd, short what, void *channel)
{
    (void)fd, (void)what;
    receive(channel, REQUESTS_PER_TURN);
}

void egress_channel_drain(struct egress_channel *channel)
{
    receive(channel, REQUESTS_IN_A_FULL_CHANNEL);
}

static void parcel_free(struct egress_channel *channel, struct parcel *parcel)
{
    TAILQ_REMOVE(&channel->queue, parcel, link);
    channel->queued -= sizeof *parcel + parcel->message.length;
    message_close(&parcel->message);
    explicit_bzero(parcel->body, parcel->message.length);
    free(parcel);
}

/* False when the message must wait. A dead peer takes all: its last words are still to be read. */
static bool try_send(struct egress_channel *channel, uint32_t type, const void *body, size_t length,
                     const int *fds, size_t fd_count)
{
    if (message_send(channel->fd, type, body, length, fds, fd_count) == 0)
        return true;
    if (errno == EAGAIN)
        return false;
    if (errno == EPIPE || errno == ECONNRESET)
        return true;
    /* Too many descriptors in flight, or no memory. That costs one connection, where it can. */
    if (type != GATE_SOCKET) {
        stop(channel, false);
        return true;
    }
    struct gate_refused refused = {.verdict = VERDICT_BUSY};
    memcpy(&refused.id, body, sizeof refused.id);
    if (message_send(channel->fd, GATE_REFUSED, &refused, sizeof refused, NULL, 0) == 0)
        return true;
    return errno != EAGAIN;
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct egress_channel *channel = context;
    for (struct parcel *parcel = TAILQ_FIRST(&channel->queue), *next; parcel; parcel = next) {
        const struct message *message = &parcel->message;
        next = TAILQ_NEXT(parcel, link);
        if (!try_send(channel, message->type, parcel->body, message->length, message->fds,
                      message->fd_count))
            return;
        parcel_free(channel, parcel);
    }
    event_del(&channel->writable);
}

void egress_channel_send(struct egress_channel *channel, uint32_t type, const void *body,
                         size_t length, const int *fds, size_t fd_count)
{
    if (channel->fd < 0 || channel->ended ||
        (TAILQ_EMPTY(&channel->queue) && try_send(channel, type, body, length, fds, fd_count)))
        return;

    struct parcel *parcel = allocate(1, sizeof *parcel + length);
    parcel->message = (struct message){.type = type, .length = length, .fd_count = fd_count};
    memcpy(parcel->body, body, length);
    TAILQ_INSERT_TAIL(&channel->queue, parcel, link);
    channel->queued += sizeof *parcel + length;
    event_add(&channel->writable, NULL);
    for (size_t i = 0; i < fd_count; i++)
        if ((parcel->message.fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, 3)) < 0)
            stop(channel, false);
    if (channel->queued > MAX_QUEUED_BYTES)
        stop(channel, true);
}

void egress_channel_recall(struct egress_channel *channel, uint32_t type, uint32_t id)
{
    struct parcel *parcel = channel->fd < 0 ? NULL : TAILQ_FIRST(&channel->queue);
    while (parcel && (parcel->message.type != type || memcmp(parcel->body, &id, sizeof id) != 0))
        parcel = TAILQ_NEXT(parcel, link);
    if (parcel)
        parcel_free(channel, parcel);
}

void egress_channel_open(struct egress_channel *channel, struct event_base *base, int fd)
{
    channel->fd = fd;
    channel->ended = false;
    TAILQ_INIT(&channel->queue);
    event_assign(&channel->readable, base, fd, EV_READ | EV_PERSIST, on_readable, channel);
    event_assign(&channel->writable, base, fd, EV_WRITE | EV_PERSIST, on_writable, channel);
    evtimer_assign(&channel->ending, base, on_ending, channel);
    if (set_nonblocking(fd) < 0 || event_add(&channel->readable, NULL) < 0)
        stop(channel, false);
}

void egress_channel_close(struct egress_channel *channel)
{
    if (channel->fd < 0)
        return;
    event_del(&channel->readable);
    event_del(&channel->writable);
    event_del(&channel->ending);
    for (struct parcel *parcel = TAILQ_FIRST(&channel->queue), *next; parcel; parcel = next) {
        next = TAILQ_NEXT(parcel, link);
        parcel_free(channel, parcel);
    }
    confined_close(&channel->fd);
}
