/* Puts one file in the place of another, under an editor that may save at any moment. */
#pragma once

#include "runtime/client/code/disk.h"

struct place {
    int dir;
    const char *name;
};

/*
 * Moves `incoming` to `target`, provided that this is `expected` and nobody has it open to write.
 * The file that it displaces gets the name of `incoming` or of `spare`, which must be free. With no
 * name in `incoming`, the target only moves away. Sets errno: EBUSY when the proviso fails.
 */
int trade(const struct checkout *checkout, struct place target, const struct file *expected,
          struct place incoming, struct place spare);

/* A rename that replaces nothing. Sets errno. */
int move_to_free_name(struct place from, struct place to);

/* Waits a little for writers to close the file. False if one has not. */
bool is_at_rest(struct place place);
