/* The ignored files that the agent has made. They never come out, so `diff` tells of them. */
#pragma once

#include "runtime/client/code/checkout.h"

/* All of it is the agent's word. */
struct ignored {
    uint64_t count, bytes;
    struct paths places; /* the entries at the project's top that hold them */
};

/* A hint only, so a failure to get it is none. */
void ignored_measure(const struct checkout *checkout, struct ignored *ignored);
json_t *ignored_json(const struct ignored *ignored);
void ignored_tell(struct checkout *checkout, const struct ignored *ignored);
