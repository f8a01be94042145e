/*
 * The client's side of the relay: connections, their cap and deadlines, and local answers.
 *
 * Every event ends in connection_advance(), which runs the step of the present stage until nothing
 * changes. Only that function frees a connection, and only steps call hooks. So a hook may call any
 * http_* function: those just note the next stage.
 */
#include <strings.h>

#include "gatekeeper/http/connection.h"
#include "gatekeeper/http/http2.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define HEAD_MS 10000
#define KEEP_ALIVE_MS 60000
#define REST_MS 5000 /* a kept-alive connection gives way after this, if another waits */
#define FLUSH_MS 300000
#define HALF_CLOSED_MS 10000

static const struct {
    int status;
    const char *reason;
} reasons[] = {
    {200, "OK"},          {400, "Bad Request"},         {401, "Unauthorized"},
    {403, "Forbidden"},   {404, "Not Found"},           {421, "Misdirected Request"},
    {502, "Bad Gateway"}, {503, "Service Unavailable"}, {504, "Gateway Timeout"},
};

void server_report(const struct http_server *server, enum http_trouble trouble)
{
    if (server->setup.hooks->trouble)
        server->setup.hooks->trouble(server->setup.context, trouble);
}

void connection_enter(struct connection *connection, enum stage stage)
{
    connection->stage = stage;
    if (!connection->advancing)
        event_active(&connection->wake, EV_TIMEOUT, 0);
}

void connection_end_head(struct connection *connection)
{
    struct http_exchange *exchange = &connection->exchange;
    if (!exchange->request.keep_alive || connection->state.body_pending ||
        connection->server->waiter_count > 0)
        exchange->close = true;
    if (exchange->close)
        buffer_add_text(&connection->client.out, "Connection: close\r\n");
    else if (exchange->request.http_1_0)
        buffer_add_text(&connection->client.out, "Connection: keep-alive\r\n");
    buffer_add_text(&connection->client.out, "\r\n");
}

void connection_refuse_unreadable(struct connection *connection)
{
    upstream_close(&connection->upstream);
    server_report(connection->server, HTTP_UNREADABLE_REQUEST);
    buffer_add_text(&connection->client.out,
                    "HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\n");
    connection->exchange.close = true;
    connection_enter(connection, STAGE_FLUSHING);
}

void http_answer(struct http_exchange *exchange, int status, const char *headers, const char *json)
{
    struct connection *connection = connection_of(exchange);
    if (connection->stage > STAGE_REVIEWING)
        return;
    const char *reason = "Error";
    for (size_t i = 0; i < COUNT(reasons); i++)
        if (reasons[i].status == status)
            reason = reasons[i].reason;
    char framing[64] = "";
    if (json || !exchange->close)
        text_put(framing, sizeof framing, "%scontent-length: %zu\r\n",
                 json ? "content-type: application/json\r\n" : "", json ? strlen(json) : 0);
    scoped_free char *head =
        text_format("HTTP/1.1 %d %s\r\n%s%s", status, reason, headers, framing);
    upstream_close(&connection->upstream);
    buffer_add_text(&connection->client.out, head);
    connection_end_head(connection);
    if (json && !text_equal(exchange->request.method, "HEAD"))
        buffer_add_text(&connection->client.out, json);
    connection_enter(connection, STAGE_FLUSHING);
}

void http_cut(struct http_exchange *exchange)
{
    struct connection *connection = connection_of(exchange);
    upstream_close(&connection->upstream);
    connection->state.reset = true;
    connection_enter(connection, STAGE_CLOSED);
}

int http_take_client(struct http_exchange *exchange, struct buffer *unread)
{
    struct connection *connection = connection_of(exchange);
    *unread = buffer_take(&connection->client.in);
    connection->taken = true;
    connection_enter(connection, STAGE_CLOSED);
    return stream_detach(&connection->client);
}

static void await_request(struct connection *connection, int64_t deadline_ms)
{
    connection->stage = STAGE_REQUEST_HEAD;
    connection->state = (struct exchange_state){0};
    connection->exchange.data = NULL;
    http_reader_start(&connection->request_reader, HTTP_REQUEST, &connection->exchange.request,
                      HTTP_REQUEST_HEAD_LIMIT);
    timer_restart(&connection->deadline, deadline_ms);
}

static void begin_exchange(struct connection *connection)
{
    const struct http_head *request = &connection->exchange.request;
    const char *expect = request->has_body ? http_header(request, "expect") : NULL;
    connection->state.open = true;
    connection->state.body_pending = request->has_body;
    connection->state.awaits_continue =
        expect && !request->http_1_0 && strcasecmp(expect, "100-continue") == 0;
    connection->server->exchange_count++;
    connection->stage = STAGE_DECIDING;
    connection->server->setup.hooks->request(&connection->exchange);
}

static void end_exchange(struct connection *connection)
{
    if (!connection->state.open)
        return;
    connection->state.open = false;
    connection->server->exchange_count--;
    upstream_close(&connection->upstream);
    buffer_free(&connection->unedited);
    exchange_drop_body(connection);
    if (connection->server->setup.hooks->end)
        connection->server->setup.hooks->end(&connection->exchange);
}

static bool step_http2(struct connection *connection)
{
    struct stream *client = &connection->client;
    if (!connection->state.greeted) {
        connection->state.greeted = true;
        http2_greet(&client->out);
        server_report(connection->server, HTTP_VERSION_2);
    }
    if (!http2_refuse(&client->in, &client->out, connection->server->setup.http2_refusal) &&
        !client->ended)
        return false;
    connection->exchange.close = true;
    connection->stage = STAGE_FLUSHING;
    return true;
}

static bool step_request_head(struct connection *connection)
{
    if (connection->server->setup.http2_refusal && connection->request_reader.head_length == 0 &&
        http2_is_spoken(&connection->client.in))
        return step_http2(connection);
    struct stream *client = &connection->client;
    enum http_progress progress = HTTP_READ_MORE;
    if (buffer_length(&client->in) > 0)
        progress = http_read_head(&connection->request_reader, &client->in);
    bool begun = connection->request_reader.head_length > 0;

    if (progress == HTTP_READ_DONE && http_remove_hop_headers(&connection->exchange.request)) {
        begin_exchange(connection);
    } else if (progress != HTTP_READ_MORE || (client->ended && begun && !client->read_error)) {
        connection_refuse_unreadable(connection);
    } else if (client->ended) {
        connection->stage = STAGE_CLOSED;
    } else {
        if (begun && connection->between_requests) {
            connection->between_requests = false;
            timer_restart(&connection->deadline, HEAD_MS);
        }
        return false;
    }
    return true;
}

static bool step_flushing(struct connection *connection)
{
    stream_update(&connection->client);
    if (buffer_length(&connection->client.out) > 0)
        return false;
    end_exchange(connection);
    if (connection->exchange.close || connection->client.send_error) {
        connection->stage = STAGE_CLOSED;
    } else {
        connection->between_requests = true;
        await_request(connection, REST_MS);
    }
    return true;
}

/* NULL where the relay waits for a hook's call. */
static bool (*const steps[STAGE_CLOSED + 1])(struct connection *connection) = {
    [STAGE_REQUEST_HEAD] = step_request_head,
    [STAGE_FORWARDING] = exchange_step_forwarding,
    [STAGE_RESPONSE_HEAD] = exchange_step_response_head,
    [STAGE_RESPONSE_BODY] = exchange_step_response_body,
    [STAGE_WEBSOCKET] = exchange_step_websocket,
    [STAGE_FLUSHING] = step_flushing,
};

/* TCP cannot tell a half-close from a departure. As other servers do, take it for the latter. */
static bool client_has_left(const struct connection *connection)
{
    const struct stream *client = &connection->client;
    if (connection->stage == STAGE_REQUEST_HEAD || connection->stage >= STAGE_FLUSHING)
        return false;
    return client->send_error || client->read_error ||
           (client->ended && connection->stage != STAGE_WEBSOCKET);
}

/* True when it is worth going round again. */
static bool advance_once(struct connection *connection)
{
    if (client_has_left(connection))
        connection->stage = STAGE_CLOSED;
    if (connection->stage == STAGE_CLOSED)
        return false;
    if (steps[connection->stage] && steps[connection->stage](connection))
        return true;
    bool sent = connection->upstream && stream_update(&connection->upstream->stream);
    return stream_update(&connection->client) || sent;
}

static void close_connection(struct connection *connection)
{
    struct http_server *server = connection->server;
    end_exchange(connection);
    if (!connection->taken) {
        bool may_send_more = !connection->client.ended;
        scoped_fd socket = stream_detach(&connection->client);
        if (connection->state.reset)
            socket_reset(&socket);
        else if (may_send_more && connection->exchange.close)
            socket_linger(server->setup.base, &socket);
        http_server_release(server);
    }
    event_del(&connection->deadline);
    event_del(&connection->wake);
    http_head_free(&connection->exchange.request);
    http_head_free(&connection->exchange.response);
    free(connection);
}

static int64_t allowed_silence(const struct connection *connection)
{
    const struct http_setup *setup = &connection->server->setup;
    if (connection->stage == STAGE_FLUSHING)
        return FLUSH_MS;
    if (connection->stage == STAGE_WEBSOCKET && connection->client.ended)
        return HALF_CLOSED_MS;
    return connection->stage > STAGE_REVIEWING ? setup->silence_ms : setup->reply_ms;
}

void connection_advance(void *argument)
{
    struct connection *connection = argument;
    connection->advancing = true;
    while (advance_once(connection))
        continue;
    if (connection->stage == STAGE_CLOSED) {
        close_connection(connection);
        return;
    }
    connection->advancing = false;
    /* A head's deadline is fixed: one byte now and then does not extend it. */
    if (connection->stage != STAGE_REQUEST_HEAD)
        timer_restart(&connection->deadline, allowed_silence(connection));
}

static void on_wake(int unused, short what, void *connection)
{
    (void)unused, (void)what;
    connection_advance(connection);
}

static void rest_or_close(struct connection *connection)
{
    connection->state.rested_ms += REST_MS;
    if (connection->state.rested_ms < KEEP_ALIVE_MS && connection->server->waiter_count == 0)
        timer_restart(&connection->deadline, REST_MS);
    else
        connection->stage = STAGE_CLOSED;
}

static void on_deadline(int unused, short what, void *argument)
{
    (void)unused, (void)what;
    struct connection *connection = argument;
    if (connection->stage == STAGE_REQUEST_HEAD && connection->between_requests)
        rest_or_close(connection);
    else if (connection->stage == STAGE_REQUEST_HEAD)
        connection_refuse_unreadable(connection);
    else if (connection->stage >= STAGE_WEBSOCKET)
        http_cut(&connection->exchange);
    else
        exchange_fail(connection, ETIMEDOUT, "timeout");
    connection_advance(connection);
}

static void start_client(struct http_server *server, int socket, const struct buffer *unread)
{
    struct connection *connection = allocate(1, sizeof *connection);
    connection->server = server;
    connection->exchange.context = server->setup.context;
    stream_open(&connection->client, server->setup.base, socket, NULL);
    connection->client.changed = connection_advance;
    connection->client.owner = connection;
    evtimer_assign(&connection->deadline, server->setup.base, on_deadline, connection);
    evtimer_assign(&connection->wake, server->setup.base, on_wake, connection);
    await_request(connection, HEAD_MS);
    connection->exchange.adopted = unread != NULL;
    if (unread)
        connection->client.in = *unread;
    /* The request is usually here already, and a CONNECT then needs no turn of the loop. */
    stream_read(&connection->client);
    connection_advance(connection);
}

static void on_admitted(struct http_server *server, int socket)
{
    start_client(server, socket, NULL);
}

void http_server_serve(struct http_server *server, int socket)
{
    http_server_admit(server, socket, on_admitted);
}

void http_server_adopt(struct http_server *server, int socket, struct buffer unread)
{
    start_client(server, socket, &unread);
}

static void on_accepted(void *server, int socket)
{
    http_server_serve(server, socket);
}

void http_server_listen(struct http_server *server, int listener)
{
    socket_accept_all(server->setup.base, listener, on_accepted, server);
}

struct http_server *http_server_new(const struct http_setup *setup)
{
    struct http_server *server = allocate(1, sizeof *server);
    server->setup = *setup;
    TAILQ_INIT(&server->idle);
    TAILQ_INIT(&server->waiters);
    return server;
}
