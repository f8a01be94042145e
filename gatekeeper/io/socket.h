/* Accepting connections, and the two ways to end one that need care. */
#pragma once

#include <event2/event.h>
#include <event2/event_struct.h>
#include <stdbool.h>

/* Serves a non-blocking listener until a shutdown(). `accepted` takes over a non-blocking socket.
 */
void socket_accept_all(struct event_base *base, int listener,
                       void (*accepted)(void *context, int socket), void *context);

/* Closes so that the peer sees an error, and not a clean end. */
void socket_reset(int *socket);

/*
 * Closes once the peer has. A close with unread input sends a reset, which can destroy what was
 * just written. A process lingers on at most 16 sockets, for 10 s each; the oldest is cut first.
 */
void socket_linger(struct event_base *base, int *socket);

/* Adds or removes an event with no time-out, and costs nothing when it is already so. */
void event_watch(struct event *event, bool wanted);

/* Starts a timer again; 0 stops it. */
void timer_restart(struct event *timer, int64_t ms);
