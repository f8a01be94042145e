#pragma once

#include "runtime/cli/options/verb.h"

/* Runs a whole command line, and gives the exit status. */
int cli_main(int count, char **words);

/* The verb that the first one or two words spell, and how many did; or NULL. */
const struct verb *verb_find(char **words, int *length);
