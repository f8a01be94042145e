/* One call of `apply`: what was asked, and what came of it. */
#pragma once

#include "runtime/client/code/branch.h"
#include "runtime/client/code/bring_out.h"
#include "runtime/client/code/writes.h"

struct apply_options {
    struct caps caps;
    char *const *paths; /* ends with NULL; none for all */
    const char *branch; /* make this branch, and leave the files alone */
    const char *expect; /* refuse any other result; may be NULL */
    bool all, merges, dry_run, undoes, allows_embedded;
    bool (*agrees)(const char *statement); /* see consent.h */
};

struct apply {
    struct checkout checkout;
    struct work work;
    struct apply_options asked;
    struct branch branch;
    object_id base, target;
    struct changes changes; /* between those two; none for an undo */
    struct writes writes;   /* none for a branch */
    struct paths conflicts;
};

/* Free `apply` after a failure too. With `merges`, a success may have conflicts. */
int apply_run(struct space *space, const struct apply_options *options, struct apply *apply);
void apply_free(struct apply *apply);

/* Records an error that names the conflicts. Gives -1. */
int fail_conflicts(const struct paths *conflicts, enum error_code code, const char *what);
