/*
 * Proxy requests for http:// and https:// URLs. Each one is put to the supervisor, as a tunnel
 * would be. For https:// the socket that comes back leads through the window, which adds TLS.
 */
#include <strings.h>

#include "gatekeeper/corridor/corridor.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

struct plain {
    struct claim claim; /* first, so that each converts to the other */
    struct http_exchange *exchange;
    struct target target;
    enum tunnel_kind kind;
};

static void answer(struct http_exchange *exchange, enum gate_verdict verdict)
{
    exchange->close = true;
    if (verdict == VERDICT_BUSY)
        http_answer(exchange, 503, "x-gatekeeper-reason: refused\r\n", NULL);
    else if (verdict == VERDICT_UNREACHABLE || verdict == VERDICT_HTTP_ONLY)
        http_answer(exchange, 502, "x-gatekeeper-reason: unreachable\r\n", NULL);
    else
        http_answer(exchange, 403, "", "{\"error\":\"the corridor takes CONNECT only\"}");
}

static void on_granted(struct claim *claim, int socket, const struct gate_socket *details)
{
    (void)details;
    http_connected(((struct plain *)claim)->exchange, socket, NULL, 0);
}

static void on_refused(struct claim *claim, enum gate_verdict verdict)
{
    answer(((struct plain *)claim)->exchange, verdict);
}

static void on_cut(struct claim *claim)
{
    http_cut(((struct plain *)claim)->exchange);
}

/* The destination of scheme://host[:port]..., and what follows it. NULL for any other form. */
static const char *split_url(const char *url, uint16_t usual_port, struct target *target)
{
    const char *authority = text_after(url + strspn(url, LETTERS), "://");
    if (!authority)
        return NULL;
    const char *rest = authority + strcspn(authority, "/?#");
    const char *userinfo_end = memrchr(authority, '@', (size_t)(rest - authority));
    if (userinfo_end)
        authority = userinfo_end + 1;
    int length = (int)(rest - authority);
    const char *colon = memrchr(authority, ':', (size_t)length);
    bool has_port = colon && rest[-1] != ']';
    scoped_free char *text =
        text_format(has_port ? "%.*s" : "%.*s:%u", length, authority, usual_port);
    return target_split(text, strlen(text), target) ? rest : NULL;
}

/* The upstream must be asked for the host that was judged, whatever the client's Host says. */
static bool aim_at(struct http_head *request, const struct target *target, uint16_t usual_port,
                   const char *rest)
{
    scoped_free char *path = text_format("%s%s", *rest == '/' ? "" : "/", rest);
    char host[AUTHORITY_SIZE];
    target_format(target, usual_port, host);
    return http_set_target(request, path) && http_set_header(request, "Host", host);
}

void plain_request(struct http_exchange *exchange)
{
    struct http_head *request = &exchange->request;
    struct target target;
    const char *host = exchange->adopted ? http_header(request, "host") : NULL;
    scoped_free char *url = host && request->target[0] == '/'
                                ? text_format("http://%s%s", host, request->target)
                                : text_copy(request->target);
    bool tls = strncasecmp(url, "https:", 6) == 0;
    uint16_t usual_port = tls ? HTTPS_PORT : HTTP_PORT;
    const char *rest = split_url(url, usual_port, &target);
    /* Port 443 is open to a bare name, which was allowed for TLS and not for this. */
    if (!rest || (!tls && (strncasecmp(url, "http:", 5) != 0 || target.port == HTTPS_PORT)) ||
        !aim_at(request, &target, usual_port, rest)) {
        struct gate_note note = {.kind = NOTE_NOT_CONNECT};
        text_put(note.text, sizeof note.text, "%s", rest ? target.host : "");
        gate_channel_note(note);
        answer(exchange, VERDICT_REFUSED);
        return;
    }
    struct plain *plain = allocate(1, sizeof *plain);
    plain->claim = (struct claim){.granted = on_granted, .refused = on_refused, .cut = on_cut};
    plain->exchange = exchange;
    plain->target = target;
    /* A parent proxy carries a WebSocket only in a tunnel. */
    plain->kind = tls ? TUNNEL_HTTPS : request->websocket ? TUNNEL_CONNECT : TUNNEL_HTTP;
    exchange->data = plain;
    http_forward(exchange, 0);
}

void plain_dial(struct http_exchange *exchange)
{
    struct plain *plain = exchange->data;
    corridor_ask(&plain->claim, plain->kind, &plain->target);
}

void plain_failure(struct http_exchange *exchange, const struct http_failure *failure)
{
    struct plain *plain = exchange->data;
    corridor_give_up(&plain->claim, ENDING_FAILED, failure->error);
    answer(exchange, VERDICT_UNREACHABLE);
}

void plain_end(struct http_exchange *exchange)
{
    scoped_free struct plain *plain = exchange->data;
    if (plain)
        corridor_give_up(&plain->claim, ENDING_CLOSED, 0);
}
