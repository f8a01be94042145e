#include "gatekeeper/channel.h"

#include <poll.h>
#include <string.h>

#include "gatekeeper/io/socket.h"
#include "runtime/base/clock.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"

static struct {
    int socket;
    enum gate_role role;
    order_handler *handler;
    struct event_base *base;
    struct event readable;
    uint32_t last_id;
    LIST_HEAD(, claim) claims[64]; /* by id */
} channel;

static struct claim *find_claim(uint32_t id)
{
    struct claim *claim;
    LIST_FOREACH (claim, &channel.claims[id % COUNT(channel.claims)], link)
        if (claim->id == id)
            return claim;
    return NULL;
}

uint32_t claim_open(struct claim *claim)
{
    do
        claim->id = ++channel.last_id;
    while (claim->id == 0 || find_claim(claim->id));
    LIST_INSERT_HEAD(&channel.claims[claim->id % COUNT(channel.claims)], claim, link);
    return claim->id;
}

uint32_t claim_close(struct claim *claim)
{
    uint32_t id = claim->id;
    if (id)
        LIST_REMOVE(claim, link);
    claim->id = 0;
    return id;
}

static void answer_claim(struct message *message, const union gate_order *body)
{
    struct claim *claim = find_claim(body->id.id);
    if (!claim)
        return;
    if (message->type == GATE_SOCKET && message->fd_count == 1) {
        claim->granted(claim, fd_take(&message->fds[0]), &body->socket);
        return;
    }
    claim_close(claim);
    if (message->type == CORRIDOR_CUT)
        claim->cut(claim);
    else if (message->type == GATE_REFUSED && body->refused.verdict < VERDICT_COUNT)
        claim->refused(claim, body->refused.verdict);
    else
        claim->refused(claim, VERDICT_UNREACHABLE);
}

static void receive(int socket, short what, void *unused)
{
    (void)what, (void)unused;
    static union gate_order body;
    scoped(message_close) struct message message;
    int got = message_receive(socket, &message, &body, sizeof body);
    if (got == 0)
        event_base_loopbreak(channel.base);
    /* Out of descriptors, the kernel drops the socket. Its claim must not wait for it. */
    if (got < 0 && errno == EBADMSG && message.type == GATE_SOCKET) {
        uint32_t id = body.id.id;
        if (channel.role == ROLE_CORRIDOR)
            gate_channel_send(CORRIDOR_END, &(struct corridor_end){.id = id},
                              sizeof(struct corridor_end));
        else
            gate_channel_send(WINDOW_END, &(struct gate_id){id}, sizeof(struct gate_id));
        answer_claim(&message, &body);
    }
    if (got <= 0)
        return;
    if (message.type == GATE_SOCKET || message.type == GATE_REFUSED || message.type == CORRIDOR_CUT)
        answer_claim(&message, &body);
    else
        channel.handler(&message, &body);
    /* It may have held a secret. This also ends the text of a message that is cut short. */
    explicit_bzero(&body, message.length);
}

struct event_base *gate_channel_open(int socket, enum gate_role role, order_handler *handler)
{
    channel.socket = socket;
    channel.role = role;
    channel.handler = handler;
    channel.base = event_base_new();
    /* Other events get priority 1. So a new grant or a cut holds for any request sent after it. */
    if (!channel.base || event_base_priority_init(channel.base, 2) < 0 ||
        set_nonblocking(socket) < 0)
        return NULL;
    event_assign(&channel.readable, channel.base, socket, EV_READ | EV_PERSIST, receive, NULL);
    event_priority_set(&channel.readable, 0);
    return event_add(&channel.readable, NULL) < 0 ? NULL : channel.base;
}

int gate_channel_serve(void)
{
    return event_base_dispatch(channel.base) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

void gate_channel_send(enum gate_type type, const void *body, size_t length)
{
    while (message_send(channel.socket, type, body, length, NULL, 0) < 0 && errno == EAGAIN)
        if (wait_for_fd(channel.socket, POLLOUT, -1) < 0)
            return;
}

void gate_channel_note(struct gate_note note)
{
    if (note.count == 0)
        note.count = 1;
    gate_channel_send(channel.role == ROLE_CORRIDOR ? CORRIDOR_NOTE : WINDOW_NOTE, &note,
                      sizeof note);
}

void gate_channel_note_trouble(void *context, enum http_trouble trouble)
{
    (void)context;
    static const enum note_kind kinds[] = {
        [HTTP_TOO_MANY_CONNECTIONS] = NOTE_TOO_MANY_CONNECTIONS,
        [HTTP_UNREADABLE_REQUEST] = NOTE_UNREADABLE_REQUEST,
        [HTTP_VERSION_2] = NOTE_HTTP2,
    };
    gate_channel_note((struct gate_note){.kind = kinds[trouble]});
}
