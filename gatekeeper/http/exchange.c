/*
 * One request's way to the upstream, and its response's way back. Heads are rebuilt from their
 * parts and bodies are framed anew, so the two peers cannot disagree on where a message ends. A
 * body is read only while the other side's buffer has room.
 */
#include <sys/socket.h>

#include "gatekeeper/http/connection.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define RESEND_LIMIT ((size_t)256 * 1024)
#define ALL_RESENDS_LIMIT (64 * RESEND_LIMIT) /* the gatekeeper's memory is fixed */
#define LAST_CHUNK "0\r\n\r\n"
#define UPGRADE_HEADERS "Connection: Upgrade\r\nUpgrade: websocket\r\n"

static const struct http_hooks *hooks_of(const struct connection *connection)
{
    return connection->server->setup.hooks;
}

static void send_continue(struct connection *connection)
{
    if (connection->state.awaits_continue)
        buffer_add_text(&connection->client.out, "HTTP/1.1 100 Continue\r\n\r\n");
    connection->state.awaits_continue = false;
}

static void await_response(struct connection *connection)
{
    http_reader_start(&connection->response_reader, HTTP_RESPONSE, &connection->exchange.response,
                      connection->server->setup.response_head_limit);
}

static void send_request(struct connection *connection, struct upstream *upstream)
{
    const struct http_head *request = &connection->exchange.request;
    struct buffer *out = &upstream->stream.out;
    connection->upstream = upstream;
    upstream->stream.changed = connection_advance;
    upstream->stream.owner = connection;

    http_write_head(request, out);
    http_write_framing(request, request->chunked, out);
    buffer_add_text(out, request->websocket ? UPGRADE_HEADERS "\r\n" : "\r\n");
    buffer_add(out, buffer_bytes(&connection->sent_body), buffer_length(&connection->sent_body));
    /* If a hook has removed the expectation, no upstream will meet it. */
    if (connection->state.awaits_continue && !http_header(request, "expect"))
        send_continue(connection);
    await_response(connection);
    connection_enter(connection, STAGE_RESPONSE_HEAD);
}

void http_forward(struct http_exchange *exchange, uint64_t key)
{
    struct connection *connection = connection_of(exchange);
    if (connection->stage > STAGE_REVIEWING)
        return;
    if (!http_can_resend(exchange)) {
        http_answer(exchange, 502, "", NULL);
        return;
    }
    upstream_close(&connection->upstream);
    connection->state.key = key;
    connection_enter(connection, STAGE_FORWARDING);
}

bool http_can_resend(const struct http_exchange *exchange)
{
    return !connection_of(exchange)->state.body_forgotten;
}

bool exchange_step_forwarding(struct connection *connection)
{
    struct upstream *pooled =
        connection->state.retried ? NULL : pool_take(connection->server, connection->state.key);
    if (pooled) {
        send_request(connection, pooled);
        if (hooks_of(connection)->reused)
            hooks_of(connection)->reused(&connection->exchange);
    } else {
        pool_make_room(connection->server);
        connection->stage = STAGE_DIALLING;
        hooks_of(connection)->dial(&connection->exchange);
    }
    return true;
}

void http_connected(struct http_exchange *exchange, int socket, struct transport *transport,
                    uint32_t tag)
{
    struct connection *connection = connection_of(exchange);
    struct upstream *upstream = upstream_new(connection->server, socket, transport);
    upstream->key = connection->state.key;
    upstream->tag = tag;
    if (connection->stage == STAGE_DIALLING)
        send_request(connection, upstream);
    else
        upstream_close(&upstream);
}

/* A chunked or counted body that stops short is an error to any client. Another needs a reset. */
static void cut_short(struct connection *connection)
{
    upstream_close(&connection->upstream);
    connection->exchange.close = true;
    connection->state.reset = !connection->state.as_chunks &&
                              (connection->state.edit || !connection->exchange.response.has_length);
    connection_enter(connection, STAGE_FLUSHING);
}

void exchange_fail(struct connection *connection, int error, const char *code)
{
    const char *name = code ? code : strerrorname_np(error);
    struct http_failure failure = {.code = name ? name : "EIO",
                                   .error = error,
                                   .timed_out = text_equal(code, "timeout"),
                                   .can_answer = connection->stage <= STAGE_REVIEWING};
    if (hooks_of(connection)->failure)
        hooks_of(connection)->failure(&connection->exchange, &failure);
    if (connection->stage == STAGE_RESPONSE_BODY)
        cut_short(connection);
    else
        http_answer(&connection->exchange, 502, "", NULL);
}

static void fail_with_stream(struct connection *connection)
{
    const struct stream *stream = &connection->upstream->stream;
    int error = stream->read_error ? stream->read_error : stream->send_error;
    const char *code = stream->transport ? stream->transport->error : NULL;
    exchange_fail(connection, error ? error : ECONNRESET, code);
}

void exchange_drop_body(struct connection *connection)
{
    connection->server->kept_bytes -= buffer_length(&connection->sent_body);
    buffer_free(&connection->sent_body);
}

static void remember_body(struct connection *connection, const char *bytes, size_t length)
{
    if (connection->stage != STAGE_RESPONSE_HEAD ||
        buffer_length(&connection->sent_body) + length > RESEND_LIMIT ||
        connection->server->kept_bytes + length > ALL_RESENDS_LIMIT)
        connection->state.body_forgotten = true;
    if (connection->state.body_forgotten) {
        exchange_drop_body(connection);
        return;
    }
    buffer_add(&connection->sent_body, bytes, length);
    connection->server->kept_bytes += length;
}

/* False when the body's framing is broken. */
static bool upload(struct connection *connection)
{
    struct stream *upstream = &connection->upstream->stream;
    struct buffer *in = &connection->client.in, *out = &upstream->out;
    if (!connection->state.body_pending || buffer_length(in) == 0 || !stream_has_room(upstream))
        return true;
    bool chunked = connection->exchange.request.chunked;
    size_t before = buffer_length(out);
    enum http_progress progress = http_read_body(&connection->request_reader, in, out, chunked);
    if (progress == HTTP_READ_DONE) {
        connection->state.body_pending = false;
        buffer_add_text(out, chunked ? LAST_CHUNK : "");
    }
    remember_body(connection, buffer_bytes(out) + before, buffer_length(out) - before);
    return progress != HTTP_READ_BROKEN;
}

/* An upstream may close a pooled connection just as it is used. Only a safe request goes twice. */
static bool may_retry(const struct connection *connection)
{
    static const char *const idempotent[] = {"GET", "HEAD", "OPTIONS", "PUT", "DELETE"};
    if (!connection->upstream->reused || connection->response_reader.head_length > 0 ||
        connection->state.body_forgotten)
        return false;
    for (size_t i = 0; i < COUNT(idempotent); i++)
        if (text_equal(connection->exchange.request.method, idempotent[i]))
            return true;
    return false;
}

/*
 * Some servers leave a body unread where they expect none, or when they refuse or redirect. They
 * would take it for the start of the next request, which would lend it that request's credential.
 */
static bool body_was_taken(const struct http_exchange *exchange)
{
    const char *method = exchange->request.method;
    bool expected =
        text_equal(method, "POST") || text_equal(method, "PUT") || text_equal(method, "PATCH");
    return !exchange->request.has_body || (expected && exchange->response.status / 100 == 2);
}

/* To lose no race with the upstream's own time-out, stay a second short of the one it announces. */
static int64_t pool_time(const struct http_exchange *exchange, int64_t longest_ms)
{
    const struct http_head *response = &exchange->response;
    const char *hint = http_header(response, "keep-alive");
    const char *seconds = hint ? strstr(hint, "timeout=") : NULL;
    long announced = seconds ? strtol(seconds + strlen("timeout="), NULL, 10) : -1;
    if (!response->keep_alive || !body_was_taken(exchange))
        return 0;
    return announced >= 0 && announced <= longest_ms / 1000 ? (announced - 1) * 1000 : longest_ms;
}

static void review_response(struct connection *connection)
{
    struct http_exchange *exchange = &connection->exchange;
    struct http_head *response = &exchange->response;
    if (text_equal(exchange->request.method, "HEAD"))
        response->has_body = false;
    connection->state.pool_ms = pool_time(exchange, connection->server->setup.idle_ms);
    bool unasked = response->status == 101 && !(response->websocket && exchange->request.websocket);
    if (unasked || !http_remove_hop_headers(response)) {
        exchange_fail(connection, EPROTO, NULL);
        return;
    }
    connection->stage = STAGE_REVIEWING;
    if (hooks_of(connection)->response)
        hooks_of(connection)->response(exchange);
    else
        http_deliver(exchange);
}

bool exchange_step_response_head(struct connection *connection)
{
    if (!upload(connection)) {
        connection_refuse_unreadable(connection);
        return true;
    }
    struct stream *upstream = &connection->upstream->stream;
    enum http_progress progress = HTTP_READ_MORE;
    if (buffer_length(&upstream->in) > 0)
        progress = http_read_head(&connection->response_reader, &upstream->in);
    int status = connection->exchange.response.status;

    if (progress == HTTP_READ_BROKEN) {
        exchange_fail(connection, EPROTO, NULL);
    } else if (progress == HTTP_READ_DONE && (status >= 200 || status == 101)) {
        review_response(connection);
    } else if (progress == HTTP_READ_DONE) {
        /* No hook sees an interim response, so none of its text may pass. */
        if (status == 100)
            send_continue(connection);
        await_response(connection);
    } else if (!upstream->ended) {
        return false;
    } else if (may_retry(connection)) {
        connection->state.retried = true;
        http_forward(&connection->exchange, connection->state.key);
    } else {
        fail_with_stream(connection);
    }
    return true;
}

void http_deliver(struct http_exchange *exchange)
{
    struct connection *connection = connection_of(exchange);
    const struct http_head *response = &exchange->response;
    struct buffer *out = &connection->client.out;
    if (connection->stage != STAGE_REVIEWING)
        return;
    exchange_drop_body(connection);
    http_write_head(response, out);
    if (response->status == 101) {
        buffer_add_text(out, UPGRADE_HEADERS "\r\n");
        exchange->close = true;
        connection_enter(connection, STAGE_WEBSOCKET);
        return;
    }
    bool uncounted = response->has_body && (connection->state.edit || !response->has_length);
    connection->state.as_chunks = uncounted && !exchange->request.http_1_0;
    exchange->close |= uncounted && !connection->state.as_chunks;
    if (connection->state.as_chunks || !uncounted)
        http_write_framing(response, connection->state.as_chunks, out);
    connection_end_head(connection);
    connection_enter(connection, STAGE_RESPONSE_BODY);
}

void http_deliver_edited(struct http_exchange *exchange, http_body_editor *edit)
{
    struct connection *connection = connection_of(exchange);
    connection->state.edit = edit;
    buffer_free(&connection->unedited);
    http_deliver(exchange);
}

static void pass_edited(struct connection *connection, bool last)
{
    scoped(buffer_free) struct buffer edited = {0};
    struct buffer *out = &connection->client.out;
    connection->state.edit(&connection->exchange, &connection->unedited, &edited, last);
    bool framed = connection->state.as_chunks && buffer_length(&edited) > 0;
    char size[24];
    text_put(size, sizeof size, "%zx\r\n", buffer_length(&edited));
    buffer_add_text(out, framed ? size : "");
    buffer_add(out, buffer_bytes(&edited), buffer_length(&edited));
    buffer_add_text(out, framed ? "\r\n" : "");
}

static enum http_progress read_response_body(struct connection *connection, struct buffer *in)
{
    struct http_reader *reader = &connection->response_reader;
    if (!connection->state.edit)
        return http_read_body(reader, in, &connection->client.out, connection->state.as_chunks);
    enum http_progress progress = http_read_body(reader, in, &connection->unedited, false);
    pass_edited(connection, false);
    return progress;
}

static enum http_progress download(struct connection *connection)
{
    const struct http_head *response = &connection->exchange.response;
    struct stream *upstream = &connection->upstream->stream;
    if (!response->has_body)
        return HTTP_READ_DONE;
    if (!stream_has_room(&connection->client))
        return HTTP_READ_MORE;
    if (buffer_length(&upstream->in) > 0) {
        enum http_progress progress = read_response_body(connection, &upstream->in);
        if (progress != HTTP_READ_MORE)
            return progress;
    }
    if (!upstream->ended)
        return HTTP_READ_MORE;
    /* A failed send takes the socket's error, and the next read then looks like a clean end. */
    bool clean = !upstream->read_error && !upstream->send_error;
    return clean && !response->chunked && !response->has_length ? HTTP_READ_DONE : HTTP_READ_BROKEN;
}

bool exchange_step_response_body(struct connection *connection)
{
    if (!upload(connection)) {
        http_cut(&connection->exchange);
        return true;
    }
    enum http_progress progress = download(connection);
    if (progress == HTTP_READ_MORE)
        return false;
    if (progress == HTTP_READ_DONE) {
        if (connection->state.edit)
            pass_edited(connection, true);
        buffer_add_text(&connection->client.out, connection->state.as_chunks ? LAST_CHUNK : "");
        pool_put(&connection->upstream,
                 connection->state.body_pending ? 0 : connection->state.pool_ms);
        connection->stage = STAGE_FLUSHING;
    } else if (connection->upstream->stream.ended) {
        fail_with_stream(connection);
    } else {
        exchange_fail(connection, EPROTO, NULL);
    }
    return true;
}

static void pass_bytes(struct stream *from, struct stream *to)
{
    buffer_add(&to->out, buffer_bytes(&from->in), buffer_length(&from->in));
    buffer_clear(&from->in);
}

bool exchange_step_websocket(struct connection *connection)
{
    const struct http_hooks *hooks = hooks_of(connection);
    struct stream *client = &connection->client, *upstream = &connection->upstream->stream;
    if (stream_has_room(upstream))
        pass_bytes(client, upstream);
    if (client->ended && !connection->state.half_closed &&
        buffer_length(&client->in) + buffer_length(&upstream->out) == 0) {
        connection->state.half_closed = true;
        shutdown(upstream->socket, SHUT_WR);
    }
    if (!stream_has_room(client))
        return false;
    if (hooks->socket_bytes && buffer_length(&upstream->in) > 0)
        hooks->socket_bytes(&connection->exchange, buffer_bytes(&upstream->in),
                            buffer_length(&upstream->in));
    if (connection->stage != STAGE_WEBSOCKET)
        return true;
    pass_bytes(upstream, client);
    if (!upstream->ended)
        return false;
    upstream_close(&connection->upstream);
    connection->stage = hooks->socket_lost ? STAGE_SOCKET_LOST : STAGE_FLUSHING;
    if (hooks->socket_lost)
        hooks->socket_lost(&connection->exchange);
    return true;
}

void http_send_raw(struct http_exchange *exchange, const void *bytes, size_t length)
{
    struct connection *connection = connection_of(exchange);
    buffer_add(&connection->client.out, bytes, length);
    connection_enter(connection, connection->stage);
}

void http_socket_finish(struct http_exchange *exchange)
{
    struct connection *connection = connection_of(exchange);
    if (connection->stage != STAGE_WEBSOCKET && connection->stage != STAGE_SOCKET_LOST)
        return;
    upstream_close(&connection->upstream);
    connection_enter(connection, STAGE_FLUSHING);
}
