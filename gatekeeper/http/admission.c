/* The cap on clients. Past it a client waits, unread, in a queue of bounded length and time. */
#include "gatekeeper/http/connection.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define LEAST_QUEUE 256

struct waiter {
    struct http_server *server;
    int socket;
    admitted_callback *serve;
    bool admitted;
    struct event turn;
    TAILQ_ENTRY(waiter) link;
};

static void turn_away(struct http_server *server, int socket)
{
    server_report(server, HTTP_TOO_MANY_CONNECTIONS);
    close(socket);
}

static void leave_queue(struct waiter *waiter)
{
    TAILQ_REMOVE(&waiter->server->waiters, waiter, link);
    waiter->server->waiter_count--;
}

static void on_turn(int unused, short what, void *argument)
{
    (void)unused, (void)what;
    scoped_free struct waiter *waiter = argument;
    event_del(&waiter->turn);
    if (waiter->admitted) {
        waiter->serve(waiter->server, waiter->socket);
    } else {
        leave_queue(waiter);
        turn_away(waiter->server, waiter->socket);
    }
}

void http_server_admit(struct http_server *server, int socket, admitted_callback *serve)
{
    bool full = server->connection_count >= server->setup.max_connections;
    size_t twice = 2 * server->setup.max_connections;
    if (!full) {
        server->connection_count++;
        serve(server, socket);
    } else if (server->setup.turn_ms == 0 ||
               server->waiter_count >= (twice > LEAST_QUEUE ? twice : LEAST_QUEUE)) {
        turn_away(server, socket);
    } else {
        struct waiter *waiter = allocate(1, sizeof *waiter);
        *waiter = (struct waiter){.server = server, .socket = socket, .serve = serve};
        evtimer_assign(&waiter->turn, server->setup.base, on_turn, waiter);
        timer_restart(&waiter->turn, server->setup.turn_ms);
        TAILQ_INSERT_TAIL(&server->waiters, waiter, link);
        server->waiter_count++;
    }
}

/* The place passes straight to the first in the queue, so no newcomer can take it. */
void http_server_release(struct http_server *server)
{
    struct waiter *first = TAILQ_FIRST(&server->waiters);
    if (!first) {
        server->connection_count--;
        return;
    }
    leave_queue(first);
    first->admitted = true;
    event_active(&first->turn, EV_TIMEOUT, 0);
}
