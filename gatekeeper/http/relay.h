/*
 * An HTTP/1.1 server that relays requests: bodies stream both ways with back-pressure, upstream
 * connections are pooled, and WebSockets are carried. It decides nothing, opens no socket and knows
 * no TLS. Its user does those, in hooks:
 *
 *   request   ->  http_answer(), or http_forward(), or http_take_client()
 *   dial      ->  http_connected(), or http_answer()          when the pool has no connection
 *   response  ->  http_deliver(), or http_answer(), or http_forward() to send the request again
 *
 * A hook may make its call at once or from a later event. If the client leaves first, `end` says
 * so, and the exchange must not be used after it. No http_* call on an exchange runs a hook itself,
 * except that dropping an upstream connection runs `closed`.
 */
#pragma once

#include <event2/event.h>

#include "gatekeeper/http/head.h"
#include "gatekeeper/io/transport.h"

#define HTTP_RESPONSE_HEAD_LIMIT 65536 /* what the gatekeeper allows an upstream */
#define HTTP_SILENCE_MS 3600000        /* likewise; the vendors' SDKs wait 600 s for a model */

/* Hooks may edit both heads. They arrive with their hop-by-hop headers removed. */
struct http_exchange {
    struct http_head request, response;
    void *context; /* the server's */
    void *data;    /* the hooks' own; NULL at first */
    bool close;    /* set it to end the client's connection after this answer */
    bool adopted;  /* the client came through http_server_adopt() */
};

struct http_failure {
    const char *code; /* "timeout", "ECONNRESET", "EPROTO" for bad HTTP, or the transport's */
    int error;        /* the nearest errno */
    bool timed_out;
    bool can_answer; /* else the response has begun, and the client is cut */
};

enum http_trouble {
    HTTP_TOO_MANY_CONNECTIONS, /* one was dropped unanswered */
    HTTP_UNREADABLE_REQUEST,   /* one got a bare 400 */
    HTTP_VERSION_2,            /* one was sent `http2_refusal` */
};

struct http_hooks {
    void (*request)(struct http_exchange *exchange);
    void (*dial)(struct http_exchange *exchange);

    /* The rest may be NULL. */
    void (*response)(struct http_exchange *exchange);
    /* A pooled connection is about to carry the request, so there was no `dial`. */
    void (*reused)(struct http_exchange *exchange);
    /* The upstream failed. Unless this hook calls http_answer() at once, a bare 502 is sent. */
    void (*failure)(struct http_exchange *exchange, const struct http_failure *failure);
    /* Once for each `request`, however it went. For a WebSocket, when that is over. */
    void (*end)(struct http_exchange *exchange);
    /* The connection that http_connected() gave this tag has been closed. */
    void (*closed)(void *context, uint32_t tag);
    void (*trouble)(void *context, enum http_trouble trouble);

    /* Sees a WebSocket's bytes on their way to the client. */
    void (*socket_bytes)(struct http_exchange *exchange, const char *bytes, size_t length);
    /* Its upstream has closed or died: the client stays until http_socket_finish(). */
    void (*socket_lost)(struct http_exchange *exchange);
};

struct http_setup {
    struct event_base *base;
    const struct http_hooks *hooks;
    void *context;
    size_t max_connections;     /* clients; pooled upstreams make way to stay within it too */
    size_t max_idle;            /* pooled upstreams for each key; 0 for no pool */
    int64_t idle_ms;            /* how long one stays in the pool */
    int64_t reply_ms;           /* silence allowed up to the response's head; 0 for no limit */
    int64_t silence_ms;         /* and after it */
    size_t response_head_limit; /* in bytes */
    int64_t turn_ms;            /* how long a client waits at the cap; 0 drops it at once */
    const char *http2_refusal;  /* under 127 bytes for an HTTP/2 client; NULL for a bare 400 */
};

/* A server lasts as long as its process. */
struct http_server *http_server_new(const struct http_setup *setup);
/* Takes over a non-blocking listener. */
void http_server_listen(struct http_server *server, int listener);
/* Takes over one non-blocking connection. */
void http_server_serve(struct http_server *server, int socket);

/*
 * Takes over a connection that is served elsewhere. Once the cap has room, now or later, `serve`
 * gets it, and it counts until http_server_release(). If its turn does not come, it is closed.
 */
typedef void admitted_callback(struct http_server *server, int socket);
void http_server_admit(struct http_server *server, int socket, admitted_callback *serve);
void http_server_release(struct http_server *server);
/* Serves an admitted connection after all, starting with the bytes that it has already sent. */
void http_server_adopt(struct http_server *server, int socket, struct buffer unread);

/* Closes the pooled connections of a key. */
void http_server_drain(struct http_server *server, uint64_t key);

/* `headers` is whole lines, each ending in CRLF, or "". `json` is the body, or NULL. */
void http_answer(struct http_exchange *exchange, int status, const char *headers, const char *json);

/* Sends the request, as its head now stands, over a connection that was made for the same key. */
void http_forward(struct http_exchange *exchange, uint64_t key);
/* In the response hook: true when all of the body that was sent is still at hand (256 KiB). */
bool http_can_resend(const struct http_exchange *exchange);

/* Takes over a connected, non-blocking socket, and its transport, which is NULL for plain TCP. */
void http_connected(struct http_exchange *exchange, int socket, struct transport *transport,
                    uint32_t tag);

/* Sends the response, as its head now stands. */
void http_deliver(struct http_exchange *exchange);
/* The same, with the body passed through `edit`, which takes from `pending` what it can. */
typedef void http_body_editor(struct http_exchange *exchange, struct buffer *pending,
                              struct buffer *out, bool last);
void http_deliver_edited(struct http_exchange *exchange, http_body_editor *edit);

/* Closes the upstream at once, and resets the client. */
void http_cut(struct http_exchange *exchange);

/* For a WebSocket: adds bytes of the hooks' own; flushes and closes the client. */
void http_send_raw(struct http_exchange *exchange, const void *bytes, size_t length);
void http_socket_finish(struct http_exchange *exchange);

/*
 * In the request hook: gives the client's socket, and the bytes behind the head. The connection
 * counts against the cap until http_server_release().
 */
int http_take_client(struct http_exchange *exchange, struct buffer *unread);
