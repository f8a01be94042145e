/* What the user has thrown away of earlier applies, judged from the files as they are now. */
#pragma once

#include "runtime/client/code/bring_out.h"

/*
 * Adds a side_entry() for each path whose work is to be offered again: the version that the user
 * has gone back to. With `all`, also for work that the user has taken out on purpose.
 */
int discards_find(struct checkout *checkout, const struct work *work, bool all,
                  struct paths *entries);
