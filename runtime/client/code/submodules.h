/* A submodule's files go in as plain files. Git inside passes them by, so we watch them apart. */
#pragma once

#include "runtime/client/code/changes.h"

/* Sends those of the commit `start` that are checked out, at any depth. Gives arrival's list. */
json_t *submodules_send(struct checkout *checkout, const char *start, bool clean);

/*
 * For a sync, in which `files` change. Sends the objects of those that are not as they went in,
 * brings arrival's list up to date, and gives the changes to their files.
 */
int submodules_sync(struct checkout *checkout, const struct changes *files,
                    struct changes *changes);

/* Adds the files in submodules that differ from what went in. */
int submodules_changed(const struct checkout *checkout, struct paths *changed);
