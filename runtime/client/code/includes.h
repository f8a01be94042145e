/*
 * --include. Ignored files go in through a repository that is thrown away on both sides, so neither
 * the user's nor the space's gains them. arrival.json lists the paths that are withheld from then
 * on.
 */
#pragma once

#include "runtime/client/code/checkout.h"

/* Into a project that is still arriving. */
int includes_send(struct checkout *checkout);

bool includes_any(const struct checkout *checkout);
/* True for such a path, one beneath it, and a file that would take the place of its folder. */
bool includes_cover(const struct checkout *checkout, const char *path);
/* Lines for info/exclude. */
char *includes_rules(const struct checkout *checkout);
