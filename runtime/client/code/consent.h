/*
 * Whether the user means this apply: the work that they saw, on the branch that they are on.
 * review.json is {shown, branch}: the result of the last `diff`, and the branch of the last apply.
 */
#pragma once

#include "runtime/client/code/bring_out.h"

struct consent {
    const char *expect; /* --expect, or NULL */
    bool as_branch;     /* commits then count too, and the user's own branch does not */
    bool (*agrees)(const char *statement); /* asks the user; NULL when nobody can be asked */
};

void consent_note_shown(const struct checkout *checkout, const char *result);
void consent_note_applied(const struct checkout *checkout, bool whole);

/* "work_moved_on", "apply_declined". */
int consent_check(struct checkout *checkout, const struct work *work, struct consent consent);
