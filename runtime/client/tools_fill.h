#pragma once

#include "runtime/client/content/tools.h"

struct fill {
    const char *key, *description;
    json_t *record, *secrets; /* of the one-off space, as lifecycle.h makes them */
    char *const *command;
    int64_t timeout_ms;
    const char *journal; /* or NULL */
};

/*
 * Fills the volume from stdin and the command, unless it is filled already; a caller who comes
 * second waits for the first. Gives its entry of tools_list(), with `reused`.
 */
json_t *tools_fill(const struct store *store, const struct fill *fill);
