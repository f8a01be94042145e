/*
 * Joins two stream sockets, with half-close and back-pressure. The bytes stay in the kernel.
 * splice() has no MSG_NOSIGNAL, so the process must ignore SIGPIPE.
 */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>

#include "gatekeeper/io/buffer.h"

enum inspection {
    INSPECTION_NEEDS_MORE,
    INSPECTION_PASSED,
    INSPECTION_REFUSED,
};

struct splice_outcome {
    int upstream_error; /* the errno with which the upstream's socket died, or 0 */
    bool refused;       /* by `inspect` */
};

struct splice_setup {
    int client, upstream;                 /* non-blocking; taken over */
    struct buffer to_client, to_upstream; /* sent first; taken over; may be empty */
    int64_t silence_ms;                   /* ends it when nothing moves for so long; 0 for never */
    int64_t half_closed_ms; /* the same, once a side has finished; 0 for no other limit */
    /*
     * Optional. Sees all that the client has sent so far, and the upstream gets none of it until it
     * has passed. It must decide within a bounded length.
     */
    enum inspection (*inspect)(void *context, const char *bytes, size_t length);
    /* Optional. Called from the loop, once the sockets are closed and the splice is freed. */
    void (*done)(void *context, struct splice_outcome outcome);
    void *context;
};

struct splice *splice_start(struct event_base *base, const struct splice_setup *setup);

/* Resets the client, closes the upstream and frees the splice. `done` is not called. */
void splice_cut(struct splice *splice);
