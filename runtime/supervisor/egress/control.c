/*
 * The control listener: HTTP on the gatekeeper's loopback, one request a connection. It has no
 * authentication, since no packet from the space can arrive there. The supervisor serves it, so
 * policy never passes through a process that parses the agent's bytes.
 */
#include <llhttp.h>

#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/supervisor/egress/state.h"

#define MAX_CLIENTS 8
#define MAX_HEAD_BYTES 16384
#define MAX_BODY_BYTES (1U << 20)
#define HEAD_TIMEOUT_MS 10000
#define REQUEST_TIMEOUT_MS 60000
#define LINGER_MS 2000
#define ACCEPT_PAUSE_MS 100

#define BAD_REQUEST "HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\n"
#define GO_ON "HTTP/1.1 100 Continue\r\n\r\n"

struct client {
    struct control *control;
    int fd;
    struct event ready, deadline;
    int64_t started;

    llhttp_t parser;
    char path[32]; /* longer than any route, so one that is cut matches none */
    char field[8];
    size_t head_bytes, body_bytes;
    bool has_head, expects, complete;
    char *body;

    char *answer;
    size_t answer_length, answer_sent;
    LIST_ENTRY(client) link;
};

struct control {
    struct egress *egress;
    struct event acceptable, pause;
    LIST_HEAD(, client) clients;
    size_t count;
};

static void drop_body(struct client *client)
{
    if (client->body)
        explicit_bzero(client->body, client->body_bytes);
    free(pointer_take(&client->body));
}

static void client_free(struct client *client)
{
    event_del(&client->ready);
    event_del(&client->deadline);
    close(client->fd);
    LIST_REMOVE(client, link);
    client->control->count--;
    drop_body(client);
    free(client->answer);
    free(client);
}

static void append(char *text, size_t size, const char *more, size_t length)
{
    size_t used = strlen(text);
    text_put(text + used, size - used, "%.*s", (int)length, more);
}

static int on_url(llhttp_t *parser, const char *at, size_t length)
{
    struct client *client = parser->data;
    append(client->path, sizeof client->path, at, length);
    return 0;
}

static int on_field(llhttp_t *parser, const char *at, size_t length)
{
    struct client *client = parser->data;
    append(client->field, sizeof client->field, at, length);
    return 0;
}

static int on_field_complete(llhttp_t *parser)
{
    struct client *client = parser->data;
    client->expects |= strcasecmp(client->field, "expect") == 0;
    client->field[0] = '\0';
    return 0;
}

static void set_deadline(struct client *client, int64_t from_now_ms)
{
    struct timeval delay = timeval_from_ms(from_now_ms);
    evtimer_add(&client->deadline, &delay);
}

static int on_head(llhttp_t *parser)
{
    struct client *client = parser->data;
    client->has_head = true;
    /* Untouched pages cost nothing, and a buffer that never moves leaves no copy of a secret. */
    client->body = allocate(MAX_BODY_BYTES, 1);
    set_deadline(client, client->started + REQUEST_TIMEOUT_MS - monotonic_ms());
    if (client->expects)
        send(client->fd, GO_ON, strlen(GO_ON), MSG_NOSIGNAL);
    return 0;
}

/* A body that is too long is still read to its end, so that the client gets to see the answer. */
static int on_body(llhttp_t *parser, const char *at, size_t length)
{
    struct client *client = parser->data;
    if (client->body_bytes + length > MAX_BODY_BYTES)
        drop_body(client);
    if (client->body) {
        memcpy(client->body + client->body_bytes, at, length);
        client->body_bytes += length;
    }
    return 0;
}

static int on_complete(llhttp_t *parser)
{
    ((struct client *)parser->data)->complete = true;
    return HPE_PAUSED;
}

static void on_ready(evutil_socket_t fd, short what, void *context);

static void wait_until(struct client *client, short what)
{
    event_del(&client->ready);
    event_assign(&client->ready, client->control->egress->setup.base, client->fd,
                 (short)(what | EV_PERSIST), on_ready, client);
    event_add(&client->ready, NULL);
}

static void answer_with(struct client *client, char *text)
{
    drop_body(client);
    client->answer = text;
    client->answer_length = strlen(text);
    wait_until(client, EV_WRITE);
}

static void refuse_unreadable(struct client *client)
{
    egress_record_rarely(client->control->egress, LISTENER_CONTROL, NOTE_UNREADABLE_REQUEST);
    set_deadline(client, LINGER_MS);
    answer_with(client, text_copy(BAD_REQUEST));
}

static void answer_request(struct client *client)
{
    json_auto_t *answer = NULL;
    *strchrnul(client->path, '?') = '\0';
    int status = route_request(client->control->egress, llhttp_method_name(client->parser.method),
                               client->path, client->body, client->body_bytes, &answer);
    scoped_free char *body = json_dumps(answer, JSON_COMPACT);
    const char *reason = status == 200   ? "OK"
                         : status == 400 ? "Bad Request"
                         : status == 404 ? "Not Found"
                                         : "Internal Server Error";
    answer_with(client, text_format("HTTP/1.1 %d %s\r\ncontent-type: application/json\r\n"
                                    "content-length: %zu\r\nConnection: close\r\n\r\n%s",
                                    status, reason, body ? strlen(body) : 0,
                                    body && client->parser.method != HTTP_HEAD ? body : ""));
}

static void read_request(struct client *client)
{
    char bytes[MAX_HEAD_BYTES];
    size_t room =
        client->has_head || client->answer ? sizeof bytes : MAX_HEAD_BYTES - client->head_bytes;
    ssize_t got = recv(client->fd, bytes, room, 0);
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR)) {
        client_free(client);
        return;
    }
    if (got < 0 || client->answer)
        return;
    client->head_bytes += (size_t)got;
    llhttp_errno_t state = llhttp_execute(&client->parser, bytes, (size_t)got);
    explicit_bzero(bytes, (size_t)got);
    if (client->complete)
        answer_request(client);
    else if (state != HPE_OK || (!client->has_head && client->head_bytes >= MAX_HEAD_BYTES))
        refuse_unreadable(client);
}

/* A close with unread input is a reset, which can destroy the answer. So the client closes first.
 */
static void write_answer(struct client *client)
{
    ssize_t sent = send(client->fd, client->answer + client->answer_sent,
                        client->answer_length - client->answer_sent, MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN && errno != EINTR) {
        client_free(client);
        return;
    }
    client->answer_sent += sent > 0 ? (size_t)sent : 0;
    if (client->answer_sent == client->answer_length) {
        shutdown(client->fd, SHUT_WR);
        set_deadline(client, LINGER_MS);
        wait_until(client, EV_READ);
    }
}

static void on_ready(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    struct client *client = context;
    if (what & EV_READ)
        read_request(client);
    else if (what & EV_WRITE)
        write_answer(client);
    else if (client->answer)
        client_free(client);
    else
        refuse_unreadable(client);
}

static void client_new(struct control *control, int fd)
{
    static const llhttp_settings_t settings = {.on_url = on_url,
                                               .on_header_field = on_field,
                                               .on_header_field_complete = on_field_complete,
                                               .on_headers_complete = on_head,
                                               .on_body = on_body,
                                               .on_message_complete = on_complete};
    struct event_base *base = control->egress->setup.base;
    struct client *client = allocate(1, sizeof *client);
    *client = (struct client){.control = control, .fd = fd, .started = monotonic_ms()};
    llhttp_init(&client->parser, HTTP_REQUEST, &settings);
    client->parser.data = client;
    LIST_INSERT_HEAD(&control->clients, client, link);
    control->count++;
    event_assign(&client->ready, base, fd, EV_READ | EV_PERSIST, on_ready, client);
    evtimer_assign(&client->deadline, base, on_ready, client);
    event_add(&client->ready, NULL);
    set_deadline(client, HEAD_TIMEOUT_MS);
}

static void on_acceptable(evutil_socket_t listener, short what, void *context)
{
    struct control *control = context;
    if (what & EV_TIMEOUT) {
        event_add(&control->acceptable, NULL);
        return;
    }
    scoped_fd fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd >= 0 && control->count < MAX_CLIENTS) {
        client_new(control, fd_take(&fd));
    } else if (fd >= 0) {
        egress_record_rarely(control->egress, LISTENER_CONTROL, NOTE_TOO_MANY_CONNECTIONS);
    } else if (errno != EAGAIN) {
        /* With no descriptor to accept into, the listener stays readable. */
        struct timeval pause = timeval_from_ms(ACCEPT_PAUSE_MS);
        event_del(&control->acceptable);
        evtimer_add(&control->pause, &pause);
    }
}

struct control *control_new(struct egress *egress)
{
    const struct egress_setup *setup = &egress->setup;
    struct control *control = allocate(1, sizeof *control);
    control->egress = egress;
    event_assign(&control->acceptable, setup->base, setup->listeners->control, EV_READ | EV_PERSIST,
                 on_acceptable, control);
    evtimer_assign(&control->pause, setup->base, on_acceptable, control);
    event_add(&control->acceptable, NULL);
    return control;
}

void control_free(struct control *control)
{
    for (struct client *each = LIST_FIRST(&control->clients), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        client_free(each);
    }
    event_del(&control->acceptable);
    event_del(&control->pause);
    free(control);
}
