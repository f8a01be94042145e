#pragma once

#include <stdio.h>

#include "runtime/cli/options/verb.h"

/* The list of verbs; with `family` ("image"), only those whose first word that is. */
void print_overview(FILE *to, const char *family);
void print_verb_help(const struct verb *verb);
