/*
 * The whole HTTP relay between a hostile client and a hostile upstream, on socket pairs. The input
 * is a script: pieces end at a byte from 0xf8 up, which says who sends the piece or who hangs up.
 * Whatever happens, the upstream gets well-formed requests that the hook has seen, and nothing
 * leaks.
 */
#include <sys/socket.h>

#include "gatekeeper/http/connection.h"
#include "gatekeeper/http/reader.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "tests/fuzz/fuzz.h"

enum action {
    CLIENT_SENDS = 0xf8,
    UPSTREAM_SENDS,
    CLIENT_FINISHES,
    UPSTREAM_CLOSES,
    CUT,
    RESEND_NEXT,
    DELIVER,
    ANSWER,
};

static struct event_base *base;
static struct http_server *server;
static struct {
    int client, upstream;
    struct http_exchange *exchange;
    bool resend;
    size_t upstream_count;
    struct buffer received;
} run;

static void check_received(void)
{
    scoped(http_head_free) struct http_head head = {0};
    scoped(buffer_free) struct buffer body = {0};
    struct http_reader reader;
    enum http_progress progress = HTTP_READ_DONE;
    while (progress == HTTP_READ_DONE && buffer_length(&run.received) > 0) {
        http_reader_start(&reader, HTTP_REQUEST, &head, SIZE_MAX);
        progress = http_read_head(&reader, &run.received);
        REQUIRE(progress != HTTP_READ_BROKEN);
        REQUIRE(progress == HTTP_READ_MORE || text_equal(http_header(&head, "x-seen"), "yes"));
        if (head.websocket)
            break;
        if (progress == HTTP_READ_DONE && head.has_body)
            progress = http_read_body(&reader, &run.received, &body, false);
        REQUIRE(progress != HTTP_READ_BROKEN);
    }
}

static void close_upstream(void)
{
    for (ssize_t got = 1; got > 0 && run.upstream >= 0;) {
        got = recv(run.upstream, buffer_reserve(&run.received, 4096), 4096, 0);
        run.received.end += got > 0 ? (size_t)got : 0;
    }
    check_received();
    buffer_free(&run.received);
    fd_close(&run.upstream);
}

static int connected_pair(int *ours)
{
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
    *ours = ends[0];
    return ends[1];
}

static void on_request(struct http_exchange *exchange)
{
    REQUIRE(!run.exchange);
    run.exchange = exchange;
    http_set_header(&exchange->request, "x-seen", "yes");
    if (exchange->request.target[0] == '/')
        http_forward(exchange, 1);
    else
        http_answer(exchange, 403, "", "{}");
}

static void on_dial(struct http_exchange *exchange)
{
    close_upstream();
    run.upstream_count++;
    http_connected(exchange, connected_pair(&run.upstream), NULL, 1);
}

static void on_response(struct http_exchange *exchange)
{
    bool resend = run.resend && http_can_resend(exchange);
    run.resend = false;
    if (resend)
        http_forward(exchange, 1);
    else if (exchange->response.status != 401)
        http_deliver(exchange);
}

static void on_end(struct http_exchange *exchange)
{
    REQUIRE(run.exchange == exchange);
    run.exchange = NULL;
}

static void on_closed(void *context, uint32_t tag)
{
    (void)context, (void)tag;
    run.upstream_count--;
}

static void act(enum action action, const uint8_t *piece, size_t length)
{
    char ignored[65536];
    if (action == CLIENT_SENDS || action == UPSTREAM_SENDS)
        send(action == CLIENT_SENDS ? run.client : run.upstream, piece, length, MSG_NOSIGNAL);
    else if (action == CLIENT_FINISHES)
        shutdown(run.client, SHUT_WR);
    else if (action == UPSTREAM_CLOSES)
        close_upstream();
    else if (action == RESEND_NEXT)
        run.resend = true;
    else if (action == CUT && run.exchange)
        http_cut(run.exchange);
    else if (action == DELIVER && run.exchange)
        http_deliver(run.exchange);
    else if (run.exchange)
        http_answer(run.exchange, 502, "", NULL);
    /* This runs until no event is ready, so a relay that spins shows as a time-out. */
    event_base_loop(base, EVLOOP_NONBLOCK);
    recv(run.client, ignored, sizeof ignored, 0);
}

static void start(void)
{
    static const struct http_hooks hooks = {.request = on_request,
                                            .dial = on_dial,
                                            .response = on_response,
                                            .end = on_end,
                                            .closed = on_closed};
    base = event_base_new();
    server = http_server_new(&(struct http_setup){.base = base,
                                                  .hooks = &hooks,
                                                  .max_connections = 1,
                                                  .http2_refusal = "no",
                                                  .max_idle = 1,
                                                  .idle_ms = 60000,
                                                  .response_head_limit = 1024});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!base)
        start();
    run.upstream = -1;
    run.resend = false;
    http_server_serve(server, connected_pair(&run.client));
    for (size_t from = 0, at = 0; at < size; at++) {
        if (data[at] < CLIENT_SENDS)
            continue;
        act(data[at], data + from, at - from);
        from = at + 1;
    }
    fd_close(&run.client);
    act(UPSTREAM_CLOSES, NULL, 0);
    act(UPSTREAM_CLOSES, NULL, 0);
    REQUIRE(!run.exchange && run.upstream_count == 0 && server->connection_count == 0 &&
            server->kept_bytes == 0);
    return 0;
}
