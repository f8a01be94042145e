#pragma once

#include "runtime/cli/options/verb.h"

#define EXIT_USAGE 2
#define EXIT_OWN_FAILURE 125

/* Runs a whole command line, and gives the exit status. */
int cli_main(int count, char **words);

/* The verb that the first one or two words spell, and how many did; or NULL. */
const struct verb *verb_find(char **words, int *length);

/* The exit status for the recorded error. */
int failure_status(const struct verb *verb);
