/* What the user has taken of the agent's work, carried from one start over to the next. */
#pragma once

#include "runtime/client/code/bring_out.h"
#include "runtime/client/code/edits.h"

struct agreement {
    object_id held; /* what the user's files have of the work, as `diff` finds it */
    object_id base; /* of the merge: the part of that which the next start will have too */
    json_t *apart;  /* edits with the rest, which a --clean space does not get back */
    struct changes committed; /* by the user since the last start, if any work was taken */
};

/* `next` has the coming base in its arrival, and takes new objects. */
int agreement_find(struct checkout *checkout, const struct checkout *next, const struct work *work,
                   struct agreement *agreement);

/*
 * Sets REF_APPLIES and REF_BRANCHED_NOW for the REF_START in `refs`. Work that the user has not
 * committed can then still be discarded, or taken back, which leads to `undone`.
 */
int agreement_carry(const struct checkout *next, const struct work *work,
                    const struct agreement *agreement, struct refs *refs, object_id undone);
void agreement_free(struct agreement *agreement);
