/*
 * What the agent verbs remember of a space that they made, in its day.json:
 *
 *   options   those of the command line that made it
 *   agent     the last one that was its main command
 *   agents    {NAME: {shown: [path], settingsAt, signsIn, noKey, declined: a sign-in's digest}}
 *   PRESET    the grant that was added for a key in the environment
 */
#pragma once

#include "policy/agent_verbs.h"
#include "runtime/host/store/store.h"

/* NULL for a space that another verb made. */
json_t *notes_load(const struct space *space);
/* The space is locked. */
int notes_save(const struct space *space, const json_t *notes);
/* That agent's part, which is made if need be. */
json_t *notes_of(json_t *notes, const struct agent_verb *agent);

/*
 * Opens the newest space that these verbs made of the project: the one with that name, or with no
 * name the one of that branch, which may be NULL. Gives 1, or 0 if there is none.
 */
int day_find_space(const struct store *store, const char *top, const char *branch, const char *name,
                   struct space *space);

/* FOLDER-BRANCH, with a number if a space has that name. */
char *day_free_name(const struct store *store, const char *top, const char *branch);
