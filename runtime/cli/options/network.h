#pragma once

#include "policy/space_spec.h"
#include "runtime/cli/options/verb.h"

/* Adds the rules, grants and caps of the options to the defaults. */
int network_from_options(const struct args *args, struct space_network *network);

/* One of its grants, from the text of --grant. */
json_t *grant_from_option(const char *text);
