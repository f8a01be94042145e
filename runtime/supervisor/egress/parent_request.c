/*
 * A parent serves any host that a request names, and wants its password in each. So a gate process
 * never holds that socket. Its one request is read again here, aimed at the destination that was
 * judged, and framed anew; whatever follows it is left unread. The response is not parsed.
 */
#include "runtime/supervisor/egress/parent_request.h"

#include "gatekeeper/http/reader.h"
#include "gatekeeper/io/stream.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define QUOTE_CHARACTERS LETTERS DIGITS "+/=%&#;" /* base64, also escaped for a URL or HTML */
#define LONGEST_QUOTE (4L * URL_USERINFO_SIZE)
_Static_assert(LONGEST_QUOTE < STREAM_BUFFER_SIZE, "what is held must leave room to read on");

struct parent_request {
    struct transport transport; /* first, so that each converts to the other */
    const char *credential;
    char host[AUTHORITY_SIZE], asked[AUTHORITY_SIZE];
    struct stream gate, parent;
    struct http_head head;
    struct http_reader reader;
    enum {
        READING_HEAD,
        READING_BODY,
        SENT,
    } stage;
};

/*
 * A recv() that meets descriptors closes them, and a close can wait for as long as their sender
 * likes. So look first, and never take what has any.
 */
static ssize_t read_bytes_only(struct transport *transport, void *bytes, size_t length)
{
    int socket = ((struct parent_request *)transport)->gate.socket;
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, length}, .msg_iovlen = 1};
    ssize_t got = recvmsg(socket, &message, MSG_PEEK);
    transport->waits_for = EV_READ;
    if (got <= 0)
        return got;
    return message.msg_flags & MSG_CTRUNC ? 0 : recv(socket, bytes, (size_t)got, 0);
}

static ssize_t write_bytes(struct transport *transport, const void *bytes, size_t length)
{
    transport->waits_for = EV_WRITE;
    return send(((struct parent_request *)transport)->gate.socket, bytes, length, MSG_NOSIGNAL);
}

static bool never_pending(struct transport *transport)
{
    (void)transport;
    return false;
}

static void keep(struct transport *transport)
{
    (void)transport;
}

static bool write_head(struct parent_request *request)
{
    struct http_head *head = &request->head;
    struct buffer *out = &request->parent.out;
    /* A proxy may answer a TRACE itself, with the request as it came. */
    if (head->target[0] != '/' || text_equal(head->method, "CONNECT") ||
        text_equal(head->method, "TRACE") || !http_remove_hop_headers(head))
        return false;
    scoped_free char *url = text_format("http://%s%s", request->asked, head->target);
    if (!http_set_target(head, url) || !http_set_header(head, "Host", request->host))
        return false;
    if (request->credential)
        http_append_header(head, (struct http_header){"Proxy-Authorization", request->credential});
    http_write_head(head, out);
    http_write_framing(head, head->chunked, out);
    buffer_add_text(out, "Connection: close\r\n\r\n");
    request->stage = head->has_body ? READING_BODY : SENT;
    return true;
}

static bool pass_request(struct parent_request *request)
{
    struct buffer *in = &request->gate.in, *out = &request->parent.out;
    enum http_progress progress = HTTP_READ_MORE;
    if (request->stage == READING_HEAD && buffer_length(in) > 0 &&
        (progress = http_read_head(&request->reader, in)) == HTTP_READ_DONE && !write_head(request))
        return false;
    if (request->stage == READING_BODY && buffer_length(in) > 0 &&
        stream_has_room(&request->parent) &&
        (progress = http_read_body(&request->reader, in, out, request->head.chunked)) ==
            HTTP_READ_DONE) {
        buffer_add_text(out, request->head.chunked ? "0\r\n\r\n" : "");
        request->stage = SENT;
    }
    bool cut_short = request->gate.ended && request->stage != SENT && buffer_length(in) == 0;
    return progress != HTTP_READ_BROKEN && !cut_short;
}

/* An error page may quote the request, and escape the signs in it. So look between the signs. */
static const char *telltale(const char *credential, size_t *length)
{
    const char *longest = NULL;
    *length = 0;
    for (const char *at = strchr(credential, ' '); *at;) {
        size_t run = strspn(++at, LETTERS DIGITS);
        if (run > *length) {
            longest = at;
            *length = run;
        }
        at += run;
    }
    return longest;
}

static bool shows_password(const struct parent_request *request, const struct buffer *in)
{
    size_t length;
    const char *sought = request->credential ? telltale(request->credential, &length) : NULL;
    return sought && memmem(buffer_bytes(in), buffer_length(in), sought, length);
}

/*
 * Padding a request moves the end of a read to any place in a quoted password. So a last word waits
 * for its end. Any word does: waiting only for what matches would spell the password out.
 */
static size_t unfinished_word(const struct buffer *in)
{
    const char *end = buffer_bytes(in) + buffer_length(in), *at = end;
    while (at > buffer_bytes(in) && end - at < LONGEST_QUOTE && at[-1] &&
           strchr(QUOTE_CHARACTERS, at[-1]))
        at--;
    return (size_t)(end - at);
}

static bool pass_response(struct parent_request *request)
{
    struct buffer *in = &request->parent.in;
    if (buffer_length(in) == 0 || !stream_has_room(&request->gate))
        return true;
    if (shows_password(request, in))
        return false;
    size_t held = request->credential && !request->parent.ended ? unfinished_word(in) : 0;
    buffer_add(&request->gate.out, buffer_bytes(in), buffer_length(in) - held);
    buffer_drop(in, buffer_length(in) - held);
    return true;
}

static void stop(struct parent_request *request)
{
    if (request->gate.socket < 0)
        return;
    shutdown(stream_detach(&request->gate), SHUT_RDWR);
    stream_detach(&request->parent);
}

static void on_changed(void *argument)
{
    struct parent_request *request = argument;
    bool good, moved;
    do {
        good = pass_request(request) && pass_response(request);
        moved = stream_update(&request->parent);
        moved |= stream_update(&request->gate);
    } while (good && moved);
    if (!good || stream_has_passed_on(&request->parent, &request->gate))
        stop(request);
}

struct parent_request *parent_request_start(const struct parent_request_setup *setup)
{
    struct parent_request *request = allocate(1, sizeof *request);
    request->transport = (struct transport){
        .read = read_bytes_only, .write = write_bytes, .pending = never_pending, .free = keep};
    request->credential = setup->parent->credential;
    target_format(setup->target, HTTP_PORT, request->host);
    target_format(setup->asked, HTTP_PORT, request->asked);
    /* The gate process's own head can be a little longer than the one that it read. */
    http_reader_start(&request->reader, HTTP_REQUEST, &request->head,
                      2 * (size_t)HTTP_REQUEST_HEAD_LIMIT);
    /* Else a look passes over an urgent byte, and the recv() drops it with its descriptors. */
    setsockopt(setup->gate, SOL_SOCKET, SO_OOBINLINE, &(int){1}, sizeof(int));
    stream_open(&request->gate, setup->base, setup->gate, &request->transport);
    stream_open(&request->parent, setup->base, setup->socket, NULL);
    request->gate.changed = request->parent.changed = on_changed;
    request->gate.owner = request->parent.owner = request;
    on_changed(request);
    return request;
}

void parent_request_free(struct parent_request *request)
{
    if (!request)
        return;
    stop(request);
    http_head_free(&request->head);
    free(request);
}
