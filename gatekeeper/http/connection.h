/* What the relay's own files share. Its users need only relay.h. */
#pragma once

#include <sys/queue.h>

#include "gatekeeper/http/reader.h"
#include "gatekeeper/http/relay.h"
#include "gatekeeper/io/stream.h"

struct upstream {
    struct stream stream;
    struct http_server *server;
    uint64_t key;
    uint32_t tag;
    bool reused;
    struct event expiry;
    TAILQ_ENTRY(upstream) link;
};

struct http_server {
    struct http_setup setup;
    size_t connection_count, exchange_count, idle_count;
    TAILQ_HEAD(upstream_list, upstream) idle; /* the last one used comes first */
    TAILQ_HEAD(, waiter) waiters;
    size_t waiter_count;
    size_t kept_bytes; /* in every `sent_body` */
};

enum stage {
    STAGE_REQUEST_HEAD,
    STAGE_DECIDING, /* until the request hook has made its call */
    STAGE_FORWARDING,
    STAGE_DIALLING, /* likewise the dial hook */
    STAGE_RESPONSE_HEAD,
    STAGE_REVIEWING, /* and the response hook */
    STAGE_RESPONSE_BODY,
    STAGE_WEBSOCKET,
    STAGE_SOCKET_LOST, /* until http_socket_finish() */
    STAGE_FLUSHING,    /* the exchange is over, and the client has yet to take the rest */
    STAGE_CLOSED,
};

/* What the relay knows of one exchange. Zeroed for the next. */
struct exchange_state {
    uint64_t key;
    http_body_editor *edit;
    int64_t pool_ms;     /* how long the upstream's connection may be kept afterwards */
    bool open;           /* the request hook has run, and the end hook has not */
    bool body_pending;   /* some of the request's body is still to come */
    bool body_forgotten; /* `sent_body` is incomplete */
    bool awaits_continue;
    bool greeted;      /* as an HTTP/2 client */
    bool retried;      /* a pooled connection proved dead; the next one must be new */
    bool as_chunks;    /* how the response's body goes to the client */
    bool half_closed;  /* a WebSocket's client has finished */
    int64_t rested_ms; /* since the last exchange */
    bool reset;        /* a plain close would look like a clean end */
};

/* A client's connection. It carries one exchange at a time. */
struct connection {
    struct http_exchange exchange; /* first, so that each converts to the other */
    struct http_server *server;
    enum stage stage;
    struct exchange_state state;
    struct stream client;
    struct upstream *upstream;
    struct http_reader request_reader, response_reader;
    struct buffer sent_body, unedited;
    struct event deadline, wake;
    bool advancing, taken, between_requests;
};

static inline struct connection *connection_of(const struct http_exchange *exchange)
{
    return (struct connection *)exchange;
}

/* server.c */

void server_report(const struct http_server *server, enum http_trouble trouble);
/* Does all that can be done now for a connection, and may free it. */
void connection_advance(void *argument);
/* Moves to a stage, and has the connection advanced if that is not already happening. */
void connection_enter(struct connection *connection, enum stage stage);
void connection_refuse_unreadable(struct connection *connection);
/* The response's last header: whether the client's connection goes on. */
void connection_end_head(struct connection *connection);

/* exchange.c. The steps are true when they have changed the stage. */

bool exchange_step_forwarding(struct connection *connection);
bool exchange_step_response_head(struct connection *connection);
bool exchange_step_response_body(struct connection *connection);
bool exchange_step_websocket(struct connection *connection);
void exchange_drop_body(struct connection *connection);
/* `code` may be NULL, for the name of the errno. */
void exchange_fail(struct connection *connection, int error, const char *code);

/* pool.c */

struct upstream *upstream_new(struct http_server *server, int socket, struct transport *transport);
void upstream_close(struct upstream **upstream);
struct upstream *pool_take(struct http_server *server, uint64_t key);
/* Keeps the connection for that long if there is room, and else closes it. */
void pool_put(struct upstream **upstream, int64_t keep_ms);
/* Before a dial: closes the oldest pooled connections that would go over the cap. */
void pool_make_room(struct http_server *server);
