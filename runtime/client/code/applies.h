/*
 * The applies so far: a chain of commits from REF_APPLIES back to the start. The subject of each is
 * "apply BASE AGREED HEAD", and its further parents keep the first two from `git gc`.
 */
#pragma once

#include "runtime/client/code/refs.h"

struct step {
    object_id base;   /* what the user's files had of the work before it */
    object_id agreed; /* and after it: the space's result, unless paths were left out */
    object_id head;   /* the user's HEAD at the time; empty if there was none */
};

/* Oldest first. */
struct applies {
    struct step *steps;
    size_t count;
};

/* Also turns the refs of earlier versions, which kept the last apply alone, into a chain. */
int applies_read(const struct checkout *checkout, struct refs *refs, struct applies *applies);
void applies_free(struct applies *applies);

/* Makes the step's commit, on top of the chain. It counts once REF_APPLIES names it. */
int applies_extend(const struct checkout *checkout, const struct refs *refs,
                   const struct step *step, object_id commit);

static inline const char *applies_last(const struct applies *applies, const struct refs *refs)
{
    return applies->count ? applies->steps[applies->count - 1].agreed : refs->id[REF_START];
}
