/* What the build writes from the tables of verbs and errors. None is in a shipped program. */
#pragma once

#include "runtime/cli/options/verb.h"

/* Each prints to stdout. */
void manual_print_man_page(void);
void manual_print_reference(void); /* the generated half of docs/reference/cli.md */
void manual_print_errors(void);    /* and of errors.md; exits at a row with an empty text */
void manual_print_bash(void);
void manual_print_zsh(void);
void manual_print_fish(void);

/* The verb's flags in order, the common ones last. NULL past the end. */
const struct flag *manual_flag_at(const struct verb *verb, size_t index);

/* Prints the text with `escape` before each of the `special` characters. */
void manual_print_escaped(const char *text, const char *special, const char *escape);
