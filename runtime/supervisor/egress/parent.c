/*
 * The supervisor asks for the tunnel itself. A gate process that held a bare socket to the parent
 * could ask it for any host.
 */
#include "runtime/supervisor/egress/parent.h"

#include <event2/event_struct.h>
#include <llhttp.h>

#include "policy/encoding.h"
#include "policy/socks.h"
#include "runtime/base/clock.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define MAX_ANSWER_BYTES 16384

struct handshake {
    int socket;
    struct event readable, deadline;
    bool is_socks;
    struct socks socks;
    llhttp_t parser;
    size_t received;
    connected_callback *done;
    void *context;
};

struct parent *parent_new(const json_t *secrets)
{
    const char *text = json_string_value(json_object_get(secrets, "proxy"));
    const char *no_proxy = json_string_value(json_object_get(secrets, "noProxy"));
    if (!text)
        return NULL;
    struct parent *parent = allocate(1, sizeof *parent);
    char userinfo[URL_USERINFO_SIZE] = "";
    int kind = parent_proxy_parse(text, &parent->url, userinfo);
    parent->usable = kind >= 0;
    parent->kind = parent->usable ? (enum parent_kind)kind : PARENT_HTTP;
    parent->no_proxy = text_copy(no_proxy ? no_proxy : "");
    if (parent->usable && userinfo[0]) {
        parent->userinfo = text_format("%s%s", userinfo, strchr(userinfo, ':') ? "" : ":");
        parent->credential = basic_credential(parent->userinfo);
    }
    explicit_bzero(userinfo, sizeof userinfo);
    return parent;
}

void parent_free(struct parent *parent)
{
    if (!parent)
        return;
    secret_free(parent->userinfo);
    secret_free(parent->credential);
    free(parent->no_proxy);
    free(parent);
}

static int on_headers_complete(llhttp_t *parser)
{
    enum {
        NO_BODY = 1,
        STOP_HERE = 2
    };
    return parser->status_code < 200 ? NO_BODY : STOP_HERE;
}

/* NULL while the answer is incomplete; "" for a tunnel; else the failure's name. */
static const char *read_answer(struct handshake *handshake, char code[32])
{
    /* Only the head is taken off the socket: an ssh server's greeting may lie right behind it. */
    char bytes[2048];
    ssize_t got = recv(handshake->socket, bytes, sizeof bytes, MSG_PEEK);
    if (got < 0)
        return errno == EAGAIN || errno == EINTR ? NULL : errno_name(errno);
    llhttp_errno_t state = llhttp_execute(&handshake->parser, bytes, (size_t)got);
    if (state == HPE_PAUSED_UPGRADE)
        got = llhttp_get_error_pos(&handshake->parser) - bytes;
    handshake->received += (size_t)got;
    if (got == 0 || (state != HPE_OK && state != HPE_PAUSED_UPGRADE) ||
        handshake->received > MAX_ANSWER_BYTES ||
        recv(handshake->socket, bytes, (size_t)got, 0) != got)
        return "EPROXY_UNREADABLE";
    if (state == HPE_OK)
        return NULL;
    text_put(code, 32, "EPROXY_%u", handshake->parser.status_code);
    return handshake->parser.status_code < 300 ? "" : code;
}

/* A new socket has room for it. After a failure, the read reports the end. */
static void say(int socket, void *bytes, size_t length)
{
    if (length > 0 && send(socket, bytes, length, MSG_NOSIGNAL) != (ssize_t)length)
        shutdown(socket, SHUT_RDWR);
    explicit_bzero(bytes, length);
}

static const char *read_socks_answer(struct handshake *handshake)
{
    struct socks *socks = &handshake->socks;
    char bytes[SOCKS_MESSAGE_SIZE];
    ssize_t got = recv(handshake->socket, bytes, socks_wanted(socks), 0);
    if (got < 0)
        return errno == EAGAIN || errno == EINTR ? NULL : errno_name(errno);
    if (got == 0)
        return "EPROXY_UNREADABLE";
    const char *outcome = socks_take(socks, bytes, (size_t)got);
    say(handshake->socket, socks->out, socks->out_length);
    return outcome;
}

static void say_connect(int socket, const struct target *target, const char *credential)
{
    char authority[AUTHORITY_SIZE];
    target_format(target, 0, authority);
    scoped_free char *request =
        text_format("CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s%s%s\r\n", authority, authority,
                    credential ? "Proxy-Authorization: " : "", credential ? credential : "",
                    credential ? "\r\n" : "");
    say(socket, request, strlen(request));
}

static void on_event(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    struct handshake *handshake = context;
    char code[32];
    const char *outcome = what & EV_TIMEOUT     ? "ETIMEDOUT"
                          : handshake->is_socks ? read_socks_answer(handshake)
                                                : read_answer(handshake, code);
    if (!outcome)
        return;
    event_del(&handshake->readable);
    if (*outcome)
        handshake->done(handshake->context, -1, outcome);
    else
        handshake->done(handshake->context, fd_take(&handshake->socket), NULL);
}

struct handshake *handshake_start(struct event_base *base, const struct parent *parent, int socket,
                                  const struct target *target, connected_callback *done,
                                  void *context)
{
    static const llhttp_settings_t settings = {.on_headers_complete = on_headers_complete};
    struct handshake *handshake = allocate(1, sizeof *handshake);
    *handshake = (struct handshake){.socket = socket, .done = done, .context = context};
    llhttp_init(&handshake->parser, HTTP_RESPONSE, &settings);

    handshake->is_socks = parent->kind != PARENT_HTTP;
    if (handshake->is_socks) {
        socks_begin(&handshake->socks, target, parent->userinfo);
        say(socket, handshake->socks.out, handshake->socks.out_length);
    } else {
        say_connect(socket, target, parent->credential);
    }

    struct timeval limit = timeval_from_ms(DIAL_TIMEOUT_MS);
    event_assign(&handshake->readable, base, socket, EV_READ | EV_PERSIST, on_event, handshake);
    evtimer_assign(&handshake->deadline, base, on_event, handshake);
    event_add(&handshake->readable, NULL);
    event_add(&handshake->deadline, &limit);
    return handshake;
}

void handshake_free(struct handshake *handshake)
{
    if (!handshake)
        return;
    event_del(&handshake->readable);
    event_del(&handshake->deadline);
    fd_close(&handshake->socket);
    free(handshake);
}
