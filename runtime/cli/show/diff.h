#pragma once

#include "runtime/client/code/diff.h"

/* The patch, or with `stat` the list of files. */
int show_diff(struct diff *diff, bool stat, bool as_json);
