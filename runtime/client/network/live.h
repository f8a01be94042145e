/* The verbs that change a space's network. Each acts at once, and is recorded for the next start.
 */
#pragma once

#include "runtime/cli/options/verb.h"

/* Each takes the space from the first word, and with --json prints {network, grants} afterwards. */

/* `key` is that of a change for rules_change(), and the other words are its value. */
int live_change_rules(const struct args *args, const char *key);
int live_grant(const struct args *args);
int live_revoke(const struct args *args);
