/* G13. What --include handed over never comes back, whatever the space sends. */
#pragma once

#include "runtime/client/code/bring_out.h"

/* Where the work in the quarantine touches such a path, makes `result` the same work without it. */
int withhold_included(struct checkout *checkout, const struct work *work, object_id result);
