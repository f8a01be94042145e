/* What the user sees. Everything here escapes control characters, so an agent's text stays text. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

#include "runtime/base/json.h"
#include "runtime/base/notice.h"

/* One value and a newline on stdout. Takes over the reference. */
int print_json(json_t *value);

/* The recorded error, on stderr. */
void print_error(bool as_json);

/* True on a terminal, unless NO_COLOR is set. */
bool use_colour(int fd);

/* Rows are arrays of strings, the first being the heading. */
void print_table(FILE *to, const json_t *rows);
