/* Whether a file that the user has edited still has the lines that an apply brought. */
#pragma once

#include "runtime/client/code/bring_out.h"

struct comparison {
    const char *before, *after, *now; /* blobs */
    /* Of the places where `before` and `after` differ; one that the user rewrote is in neither. */
    size_t kept, reverted;
    size_t distance; /* lines between `before` and `now` */
};

int lines_compare(const struct checkout *checkout, const struct work *work,
                  struct comparison *comparisons, size_t count);
