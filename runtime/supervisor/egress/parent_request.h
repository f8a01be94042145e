/* One plain HTTP request, from a gate process to a parent proxy, and its response. */
#pragma once

#include "runtime/supervisor/egress/parent.h"

struct parent_request_setup {
    struct event_base *base;
    const struct parent *parent;
    int gate, socket;            /* the caller's, and open until parent_request_free() */
    const struct target *target; /* for the Host header */
    const struct target *asked;  /* for the URL: the same, or the address that was checked */
};

struct parent_request *parent_request_start(const struct parent_request_setup *setup);
void parent_request_free(struct parent_request *request); /* takes NULL */
