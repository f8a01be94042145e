#pragma once

#include "runtime/client/copy/copy.h"

/* copy_run(), and what `cp` prints of it. */
int show_copy(const struct copy_plan *plan, copy_far_end far_end, void *context, bool as_json);
