/* What would make an apply too large, lead it out of the project, or stop it midway. */
#pragma once

#include "runtime/client/code/bring_out.h"
#include "runtime/client/code/writes.h"

/* "changes_too_large". The changes must be measured. */
int changes_check_bytes(const struct checkout *checkout, const struct changes *changes);
int changes_check_depth(const struct checkout *checkout, const struct changes *changes);

/* Leaves, as a conflict, what a file or folder is in the way of. "changes_blocked_by_link". */
int writes_check_obstacles(int top, struct writes *writes);
