/* Name lookups through the host's own resolver, so that its hosts file and its VPN hold. */
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "policy/address.h"

struct answer {
    const char *failure; /* "ENOTFOUND", or NULL with at least one address */
    struct address *addresses;
    size_t count;
};

struct lookup {
    void (*done)(void *context, const struct answer *answer); /* the answer is only lent */
    void *context;
    struct question *question; /* while it waits */
    LIST_ENTRY(lookup) link;
};

struct resolver {
    struct event_base *base;
    TAILQ_HEAD(, question) questions;
    unsigned running;
};

void resolver_init(struct resolver *resolver, struct event_base *base);
void resolver_clear(struct resolver *resolver);

/* May call `done` before it returns. */
void lookup_start(struct resolver *resolver, const char *name, struct lookup *lookup);
void lookup_cancel(struct lookup *lookup); /* takes one that is not waiting */
