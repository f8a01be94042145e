/*
 * The others: the branches, tags and remotes that go in beside the branch that the space works on.
 * REF_OTHERS is one commit that reaches all of them that were ever sent, so that a walk which
 * leaves it out meets none of the user's commits.
 */
#pragma once

#include "runtime/client/code/refs.h"

/*
 * Sends them, or what has changed since the last call. `base` is the branch's last commit on the
 * host, or "", and the space has it with its history. With `files_follow`, only commits and tags
 * travel now. The space's current branch, and one with commits of the agent's, stay where they
 * are. The checkout is entered. A failure is a warning.
 */
void others_send(struct checkout *checkout, struct refs *refs, const char *base, bool files_follow);

/* The space has lost them, so the next call sends them all. */
void others_forget(const struct checkout *checkout, struct refs *refs);
bool others_are_due(const struct checkout *checkout);

/* The names of the remotes that went in, with a blank between them. */
char *others_remotes(const struct checkout *checkout);

/* A revision that leaves them out of a walk. With none, it leaves out the start. */
char *others_left_out(const struct refs *refs);
