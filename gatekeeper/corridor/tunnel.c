/* One tunnel, from the question to the supervisor to its last byte. */
#include <sys/socket.h>

#include "gatekeeper/corridor/corridor.h"
#include "gatekeeper/corridor/hello.h"
#include "gatekeeper/io/socket.h"
#include "gatekeeper/io/splice.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define EARLY_LIMIT 16384 /* past this, a waiting client's bytes stay in the kernel */

/* A dead upstream is found by TCP's keep-alive. A client that has left looks like a half-close. */
#define SILENCE_MS (24 * 3600000LL)
#define HALF_CLOSED_MS 900000

#define ESTABLISHED "HTTP/1.1 200 Connection Established\r\n\r\n"
#define REFUSAL(status, reason) \
    "HTTP/1.1 " status "\r\nx-gatekeeper-reason: " reason "\r\nConnection: close\r\n\r\n"

/* Every 403 is the same, or the space could map private DNS and learn its mode. */
static const char *const refusals[VERDICT_COUNT] = {
    [VERDICT_REFUSED] = REFUSAL("403 Forbidden", "refused"),
    [VERDICT_UNRESOLVED] = REFUSAL("403 Forbidden", "refused"),
    [VERDICT_BUSY] = REFUSAL("503 Service Unavailable", "refused"),
    [VERDICT_UNREACHABLE] = REFUSAL("502 Bad Gateway", "unreachable"),
};

struct tunnel {
    struct claim claim; /* first, so that each converts to the other */
    const struct corridor *corridor;
    enum tunnel_kind kind;
    struct target target;
    int client; /* until the splice has it */
    struct event waiting;
    struct buffer early;
    struct hello_check hello;
    struct splice *splice;
};

static void tunnel_free(struct tunnel *tunnel)
{
    corridor_give_up(&tunnel->claim, ENDING_CLOSED, 0);
    event_del(&tunnel->waiting);
    socket_reset(&tunnel->client);
    buffer_free(&tunnel->early);
    hello_check_free(&tunnel->hello);
    http_server_release(tunnel->corridor->server);
    free(tunnel);
}

/*
 * Watches a waiting client, to free its slot as soon as it leaves. An end of file may also be a
 * half-close, but not from a client that has asked for a tunnel and sent nothing through it.
 */
static void on_early_bytes(int client, short what, void *argument)
{
    (void)what;
    struct tunnel *tunnel = argument;
    char bytes[4096];
    ssize_t got = recv(client, bytes, sizeof bytes, 0);
    if (got < 0 && errno == EAGAIN)
        return;
    if (got < 0 || (got == 0 && tunnel->kind == TUNNEL_CONNECT && !buffer_length(&tunnel->early))) {
        tunnel_free(tunnel);
        return;
    }
    buffer_add(&tunnel->early, bytes, (size_t)got);
    if (got == 0 || buffer_length(&tunnel->early) >= EARLY_LIMIT)
        event_del(&tunnel->waiting);
}

static enum inspection inspect_hello(void *argument, const char *bytes, size_t length)
{
    struct tunnel *tunnel = argument;
    return hello_inspect(&tunnel->hello, tunnel->target.host, bytes, length);
}

static void on_done(void *argument, struct splice_outcome outcome)
{
    struct tunnel *tunnel = argument;
    if (outcome.refused)
        corridor_give_up(&tunnel->claim, ENDING_SNI_MISMATCH, 0);
    else if (outcome.upstream_error)
        corridor_give_up(&tunnel->claim, ENDING_FAILED, outcome.upstream_error);
    tunnel_free(tunnel);
}

static void on_granted(struct claim *claim, int upstream, const struct gate_socket *details)
{
    struct tunnel *tunnel = (struct tunnel *)claim;
    struct splice_setup setup = {
        .client = fd_take(&tunnel->client),
        .upstream = upstream,
        .to_upstream = buffer_take(&tunnel->early),
        .silence_ms = tunnel->kind == TUNNEL_SERVICE ? 0 : SILENCE_MS,
        .half_closed_ms = HALF_CLOSED_MS,
        .inspect = details->check_server_name ? inspect_hello : NULL,
        .done = on_done,
        .context = tunnel,
    };
    if (tunnel->kind == TUNNEL_CONNECT)
        buffer_add_text(&setup.to_client, ESTABLISHED);
    tunnel->splice = splice_start(tunnel->corridor->base, &setup);
    /* After the splice has added its own event, this costs no system call. */
    event_del(&tunnel->waiting);
}

/* The client believes in its tunnel, and each request that it sends there is judged by itself. */
static void serve_requests(struct tunnel *tunnel)
{
    if (tunnel->kind == TUNNEL_CONNECT)
        send(tunnel->client, ESTABLISHED, strlen(ESTABLISHED), MSG_NOSIGNAL);
    http_server_adopt(tunnel->corridor->server, tunnel->client, tunnel->early);
    free(tunnel);
}

static void on_refused(struct claim *claim, enum gate_verdict verdict)
{
    struct tunnel *tunnel = (struct tunnel *)claim;
    event_del(&tunnel->waiting);
    if (verdict == VERDICT_HTTP_ONLY) {
        serve_requests(tunnel);
        return;
    }
    if (tunnel->kind == TUNNEL_CONNECT &&
        send(tunnel->client, refusals[verdict], strlen(refusals[verdict]), MSG_NOSIGNAL) > 0)
        socket_linger(tunnel->corridor->base, &tunnel->client);
    tunnel_free(tunnel);
}

static void on_cut(struct claim *claim)
{
    struct tunnel *tunnel = (struct tunnel *)claim;
    if (!tunnel->splice) {
        on_refused(claim, VERDICT_REFUSED);
        return;
    }
    splice_cut(tunnel->splice);
    tunnel_free(tunnel);
}

void tunnel_open(const struct corridor *corridor, enum tunnel_kind kind,
                 const struct target *target, int client, struct buffer early)
{
    struct tunnel *tunnel = allocate(1, sizeof *tunnel);
    tunnel->claim = (struct claim){.granted = on_granted, .refused = on_refused, .cut = on_cut};
    tunnel->corridor = corridor;
    tunnel->kind = kind;
    tunnel->target = *target;
    tunnel->client = client;
    tunnel->early = early;
    corridor_ask(&tunnel->claim, kind, target);
    event_assign(&tunnel->waiting, corridor->base, client, EV_READ | EV_PERSIST, on_early_bytes,
                 tunnel);
    event_add(&tunnel->waiting, NULL);
}
