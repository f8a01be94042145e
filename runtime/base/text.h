/* Strings. The allocating functions end the process when memory runs out, and never give NULL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "runtime/base/error.h"

#define NEVER_NULL __attribute__((returns_nonnull))

void *allocate(size_t count, size_t size) NEVER_NULL; /* zeroed */
void *reallocate(void *old, size_t count, size_t size) NEVER_NULL;
char *text_copy(const char *text) NEVER_NULL;
char *text_format(const char *format, ...) PRINTF(1) NEVER_NULL;
FILE *text_stream(char **text, size_t *length) NEVER_NULL; /* as open_memstream() */

/* Formats into a buffer. False when the text was cut. */
bool text_put(char *buffer, size_t size, const char *format, ...) PRINTF(3);

static inline bool text_equal(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

/* What follows the prefix, or NULL when the text does not start with it. */
static inline const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

/* True when the text has min to max characters, all from the set. */
bool text_made_of(const char *text, const char *set, size_t min, size_t max);
#define DIGITS "0123456789"
#define LOWER_HEX DIGITS "abcdef"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* The length of the well-formed UTF-8 character at text, or 0. */
size_t utf8_decode(const char *text, size_t available, unsigned *character);
bool utf8_valid(const char *text, size_t length);
/* The length less a last character that a read has cut, which must not be escaped as garbage. */
size_t utf8_whole_length(const char *text, size_t length);

/*
 * A copy that is safe on a terminal and in JSON: control characters, direction overrides and bytes
 * that are not UTF-8 become \xNN. Those of `keep` (say "\n\t", or "") stay.
 */
char *text_escape(const char *text, size_t length, const char *keep) NEVER_NULL;

/* One word for a POSIX shell, quoted only where it must be. */
char *text_shell_word(const char *text) NEVER_NULL;

/* Writes 2 * length digits and a NUL. */
void text_hex(const void *bytes, size_t length, char *out);
