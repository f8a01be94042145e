/* Which part of the agent's work is pending: from what the user's files have, to what is asked. */
#pragma once

#include "runtime/client/code/bring_out.h"

/* A commit with what both sides last agreed on, path by path. For `all`, see discards_find(). */
int baseline_choose(struct checkout *checkout, const struct work *work, bool all, object_id base);

/*
 * A commit with the result's version of the paths that the user named, and the base's of the rest.
 * With no words, it is the result. Fails with "invalid_path".
 */
int baseline_select(const struct checkout *checkout, const struct work *work, const char *base,
                    char *const *words, object_id target);
