/* The work as a branch of the user's repository: a new one, or one that an earlier apply made. */
#pragma once

#include "runtime/client/code/bring_out.h"

enum branch_outcome {
    BRANCH_MADE,
    BRANCH_FORWARDED,
    BRANCH_UP_TO_DATE
};

struct branch {
    const char *name;
    object_id old; /* empty for a new one */
    enum branch_outcome outcome;
};

/* Fills in `old`. "invalid_branch_name", "branch_exists". */
int branch_check(const struct checkout *checkout, struct branch *branch);
int branch_make(struct checkout *checkout, struct work *work, struct branch *branch, bool dry_run);
