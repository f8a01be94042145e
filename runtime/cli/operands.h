/* The opening steps that verbs on spaces share. */
#pragma once

#include "runtime/cli/options/verb.h"
#include "runtime/host/store/store.h"

/*
 * For a verb with `space_optional`: puts in the space of the project that the caller stands in,
 * unless one was given. `store` is NULL for the caller's own.
 */
int imply_space(struct args *args, const struct store *store);

/* Opens the store and the space that the first operand names, and acts on it. */
int with_space(struct args *args, int (*act)(struct space *space, const struct args *args));

/*
 * Acts on every operand, even after one has failed. `act` gives a result, or NULL. With --json it
 * prints the one result, or an array of several; otherwise the ids. A space whose record is
 * unreadable reaches `act` too, where space_lock() fails for it.
 */
typedef json_t *space_action(struct space *space, const struct args *args);
int with_each_space(struct args *args, space_action *act);
/* The same with no ids, for an action that prints. */
int with_each_space_quietly(struct args *args, space_action *act);
