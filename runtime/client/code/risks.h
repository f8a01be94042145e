/* Marks the changes that the host may later run, or that `git status` would not show. */
#pragma once

#include "runtime/client/code/bring_out.h"

/* The changes must be measured. */
int changes_mark_risks(struct checkout *checkout, const struct work *work, struct changes *changes);
