#pragma once

#include "runtime/client/content/tools.h"
#include "runtime/client/lifecycle.h"

struct fill {
    const char *key, *description;
    char *const *command;
    int64_t timeout_ms;
};

/*
 * Fills the volume from stdin and the command, in that space, unless it is filled already; a caller
 * who comes second waits for the first. Gives its entry of tools_list(), with `reused`.
 */
json_t *tools_fill(struct new_space *filler, const struct fill *fill);
