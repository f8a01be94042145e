/* What the build writes from the verb tables. None of this is in a shipped program. */
#pragma once

#include "runtime/cli/options/verb.h"

/* Each prints to stdout. */
void manual_print_man_page(void);
void manual_print_reference(void); /* the generated half of docs/cli.md */
void manual_print_bash(void);
void manual_print_zsh(void);
void manual_print_fish(void);

/* The verb's flags in order, the common ones last. NULL past the end. */
const struct flag *manual_flag_at(const struct verb *verb, size_t index);

/* Prints the text with `escape` before each of the `special` characters. */
void manual_print_escaped(const char *text, const char *special, const char *escape);
