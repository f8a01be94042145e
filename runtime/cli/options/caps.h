#pragma once

#include "runtime/cli/options/verb.h"
#include "runtime/client/code/caps.h"

/* The defaults, and what timeout_flags and cap_flags say. */
int caps_from_options(const struct args *args, struct caps *caps);
