/* The agent's commits, as the user's own `git add` would have stored their files. */
#pragma once

#include "runtime/client/code/bring_out.h"

struct cleaned {
    object_id tip; /* in the quarantine; the result itself, if no filter changed anything */
    bool lossy;    /* a checkout does not give back all that the agent wrote */
};

/* Fails with "filter_not_applied", naming the path, rather than let a file past its filter. */
int clean_commits(struct checkout *checkout, const struct work *work, bool dry_run,
                  struct cleaned *cleaned);
