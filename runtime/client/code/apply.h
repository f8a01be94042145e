/* One call of `apply`: what was asked, and what came of it. */
#pragma once

#include "runtime/client/code/bring_out.h"
#include "runtime/client/code/writes.h"

struct apply {
    struct checkout checkout;
    struct work work;
    const struct args *args;
    const char *branch;
    bool merges, dry_run, undoes;
    object_id base, target;
    struct changes changes; /* between those two; none for an undo */
    struct writes writes;   /* none for a branch */
    struct paths conflicts;
};

/* report.c */

int apply_report(struct apply *apply);
/* Records an error that names the conflicts; for a person, first lists them all. Gives -1. */
int apply_fail_conflicts(struct apply *apply, enum error_code code, const char *what);
