/*
 * The bytes are not read as HTTP, and meet no grant and no grant's authority. There is no cap or
 * deadline here: each pair holds a slot of the corridor's, and the supervisor cuts it with that.
 */
#include "gatekeeper/window/encrypt.h"

#include <sys/socket.h>

#include "gatekeeper/channel.h"
#include "gatekeeper/io/stream.h"
#include "gatekeeper/window/tls.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

struct pair {
    uint32_t id;
    struct stream plain, upstream;
};

static struct trust hosts_trust = {.own_file = -1};

/* The supervisor has a copy, so a close alone would tell the peer nothing. */
static void hang_up(int socket)
{
    shutdown(socket, SHUT_RDWR);
    close(socket);
}

static void on_changed(void *argument)
{
    struct pair *pair = argument;
    struct stream *plain = &pair->plain, *upstream = &pair->upstream;
    stream_carry(plain, upstream);
    stream_carry(upstream, plain);
    if (!plain->ended && !plain->send_error && !stream_has_passed_on(upstream, plain))
        return;
    if (upstream->transport->error) {
        struct gate_note note = {.kind = NOTE_TLS_FAILED, .serial = pair->id};
        text_put(note.text, GATE_CODE_SIZE, "%s", upstream->transport->error);
        gate_channel_note(note);
    }
    hang_up(stream_detach(plain));
    close(stream_detach(upstream));
    free(pair);
}

void encrypt_start(struct event_base *base, const struct window_encrypt *order, int plain,
                   int upstream)
{
    struct transport *tls = tls_connect(upstream, order->host, &hosts_trust);
    if (!tls) {
        hang_up(plain);
        close(upstream);
        return;
    }
    struct pair *pair = allocate(1, sizeof *pair);
    pair->id = order->id;
    stream_open(&pair->plain, base, plain, NULL);
    stream_open(&pair->upstream, base, upstream, tls);
    pair->plain.changed = pair->upstream.changed = on_changed;
    pair->plain.owner = pair->upstream.owner = pair;
    on_changed(pair);
}
