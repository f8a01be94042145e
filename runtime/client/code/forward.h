/* Moving on a branch that an earlier apply made. Its commits may have been pushed, so all stay. */
#pragma once

#include "runtime/client/code/bring_out.h"

/* "branch_exists", unless this space left the branch at `tip` and no work tree is on it. */
int forward_check(const struct checkout *checkout, const char *name, const char *tip);
int forward_note(const struct checkout *checkout, const char *name, const char *tip);

/* Makes `tip` a commit in the quarantine that has its files and commits, and descends from `old`.
 */
int forward_join(const struct work *work, const char *old, object_id tip);
