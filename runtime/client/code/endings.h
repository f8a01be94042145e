/* The user's rules for line endings, of which a space has only those in tracked files. */
#pragma once

#include "runtime/client/code/bring_out.h"

/*
 * Notes in `blobs` (see rewrite.h) each new version that `git add` would store with other line
 * endings, and adds its path to `changed`. Paths with a filter on the disk are left alone.
 */
int endings_normalise(const struct checkout *checkout, const struct work *work,
                      const struct changes *changes, json_t *blobs, struct paths *changed);
