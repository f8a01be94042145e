/* What `diff` and `apply` say about a set of changes, to a person and as JSON. */
#pragma once

#include <stdio.h>

#include "runtime/client/code/bring_out.h"

char change_letter(unsigned old_mode, unsigned new_mode); /* A, D, M or T, as git has them */

/* Prints nothing when no change is marked. */
void summary_print_risks(FILE *to, const struct changes *changes, bool colour);

json_t *summary_json(const struct checkout *checkout, const struct work *work, const char *base,
                     const struct changes *changes);

/* Makes sure that the warnings reach the user beside a recorded error. Gives -1. */
int fail_with_warnings(struct checkout *checkout, bool as_json);
