/* Makes the agent's commits again, in the quarantine, with other blobs. */
#pragma once

#include "runtime/client/code/bring_out.h"

/* `blobs` is an object that leads from a version of a file to the blob that replaces it. */
void rewrite_note(json_t *blobs, const struct change *change, const char *blob);
const char *rewrite_noted(const json_t *blobs, const struct change *change);

/* The agent's commits up to that one: an id and a newline each, parents first. */
char *rewrite_list(const struct work *work, const char *result);

/*
 * `commits` is such a list, and is used up. What --include handed over is taken out. Authors, dates
 * and messages stay, and signatures go. A commit with nothing replaced in it or behind it keeps its
 * id.
 */
int rewrite_commits(const struct checkout *checkout, const struct work *work, char *commits,
                    const json_t *blobs, object_id tip);
