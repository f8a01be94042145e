/* Carries out `writes` in the project: all of them, or none. */
#pragma once

#include "runtime/client/code/refs.h"
#include "runtime/client/code/writes.h"

/* Also moves REF_APPLIES from writes->from to writes->to. It goes on if the caller is killed. */
int transaction_run(struct checkout *checkout, int top, struct refs *refs, struct writes *writes);

/* Finishes or takes back one that was itself killed, with a warning. Needs the transfer's lock. */
int transaction_recover(struct checkout *checkout, int top, const struct refs *refs);

static inline bool transaction_was_cut(const struct checkout *checkout)
{
    return faccessat(checkout->state, WRITING, F_OK, 0) == 0;
}
