/* Between blobs and the form that files have on the user's disk, by the attributes there now. */
#pragma once

#include "runtime/client/code/bring_out.h"
#include "runtime/client/code/writes.h"

/* Stores each blob among `sides`, which go by a write's number, as <number>.<name>. */
int convert_out(const struct checkout *checkout, const struct work *work,
                const struct writes *writes, const struct side *sides, const char *name);

/*
 * Writes `to` as git would check `from` out after taking it in as `path`, and gives 1. Gives 0 for
 * a path with a filter, which may drop more than a line ending.
 */
int convert_round_trip(const struct checkout *checkout, const struct work *work, const char *path,
                       int folder, const char *from, const char *to);
