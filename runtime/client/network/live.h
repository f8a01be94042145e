/* Changes to a space's network. Each acts at once, is recorded, and gives {network, grants}. */
#pragma once

#include "runtime/host/store/store.h"

/* `key` is that of a change for rules_change(), and `words`, which end with NULL, are its value. */
json_t *live_change_rules(struct space *space, const char *key, char *const *words);

/* `spec` is from grant_spec_parse(). */
json_t *live_grant(struct space *space, json_t *spec);
json_t *live_revoke(struct space *space, const char *id);
