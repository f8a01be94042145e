/*
 * A sign-in that was made inside a space, and kept for the owner's later ones.
 * G16: the agent wrote it, so it is kept only on the user's word.
 */
#pragma once

#include "policy/agent_verbs.h"
#include "runtime/host/store/store.h"

#define SIGN_IN_LIMIT 65536

bool sign_in_is_kept(const struct store *store, const struct agent_verb *agent);

/* Puts the kept one, if there is any, into a space that has none. */
int sign_in_bring(const struct space *space, const struct agent_verb *agent);

/* The one in a stopped space, unless that is the kept one. Else NULL, which is no error. */
char *sign_in_new(const struct space *space, const struct agent_verb *agent);

int sign_in_keep(const struct store *store, const struct agent_verb *agent, const char *text);
int sign_in_forget(const struct store *store, const struct agent_verb *agent);
