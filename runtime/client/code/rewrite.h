/* Makes the agent's commits again, in the quarantine, with other blobs. */
#pragma once

#include "runtime/client/code/bring_out.h"

/* `blobs` is an object that leads from a version of a file to the blob that replaces it. */
void rewrite_note(json_t *blobs, const struct change *change, const char *blob);
const char *rewrite_noted(const json_t *blobs, const struct change *change);

/*
 * `commits` has one id a line, parents first, and is used up. Authors, dates and messages stay, and
 * signatures go. A commit with nothing replaced in it or behind it keeps its id.
 */
int rewrite_commits(const struct checkout *checkout, const struct work *work, char *commits,
                    const json_t *blobs, object_id tip);
