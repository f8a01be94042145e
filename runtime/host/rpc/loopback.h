/*
 * Connects to a port on a space's loopback, over IPv4 and then IPv6. The agent can hold up a
 * connection, so this goes in steps and never waits by itself. In a space that a released build
 * started, the socket comes from init, and is not trusted.
 */
#pragma once

#include "policy/address.h"

/* Has JOB_STARTED sent on the channel, with a new TCP socket of the space's network. */
typedef int socket_asker(void *context, int family, int channel);

struct loopback_dial {
    socket_asker *ask;
    void *context;
    int port, family;
    const struct address *only; /* or NULL */
    /* What to wait for before the next step. `fd` is the caller's, for confined_close(). */
    int fd;
    short events; /* for poll() */
    int timeout_ms;
};

int loopback_begin(struct loopback_dial *dial, socket_asker *ask, void *context, int port);

/* The same for one address of the space's, which must outlive the dial. NULL is as above. */
int loopback_begin_at(struct loopback_dial *dial, socket_asker *ask, void *context,
                      const struct address *only, int port);

/* 1 when `fd` is the socket, which does not block; 0 to wait again; -1 with the errno as cause. */
int loopback_step(struct loopback_dial *dial, bool ready);
