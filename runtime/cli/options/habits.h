/* What Docker's users will type and spacerun does not have, each with the way to take here. */
#pragma once

#include "runtime/cli/options/verb.h"

/* Each gives a sentence or two, or NULL. */
const char *advice_for_option(const struct verb *verb, const char *name, char letter);
const char *advice_for_verb(const char *word);
