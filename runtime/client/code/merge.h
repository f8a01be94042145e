/* Three-way merges into the user's files. They fill `writes`, and touch nothing in the project. */
#pragma once

#include "runtime/client/code/bring_out.h"
#include "runtime/client/code/writes.h"

/* The base and theirs are the two sides of each change. */
int merge_changes(const struct checkout *checkout, const struct work *work,
                  const struct changes *changes, struct writes *writes);

/* The base is what an apply wrote, and theirs is what it found. */
int merge_undo(const struct checkout *checkout, const struct work *work,
               const struct writes *applied, struct writes *writes);
