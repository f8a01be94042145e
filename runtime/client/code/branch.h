/* The work as a new branch of the user's repository. */
#pragma once

#include "runtime/client/code/bring_out.h"

/* "invalid_branch_name", "branch_exists". */
int branch_check(const struct site *site, const char *name);
int branch_make(struct site *site, struct work *work, const char *name);
