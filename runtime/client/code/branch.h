/* The work as a new branch of the user's repository. */
#pragma once

#include "runtime/client/code/bring_out.h"

/* "invalid_branch_name", "branch_exists". */
int branch_check(const struct checkout *checkout, const char *name);
int branch_make(struct checkout *checkout, struct work *work, const char *name, bool dry_run);
