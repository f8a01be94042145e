/* Text files as people save them. A fault names the file, the line and the cause. */
#pragma once

#include <jansson.h>
#include <stddef.h>

#include "runtime/base/saved_text.h"

#define USERFILE_LIMIT ((size_t)1024 * 1024)

/* A file or pipe of up to `limit` bytes, through userfile_decode(). */
char *userfile_read(const char *path, size_t limit);

/*
 * Parses a file's text as one JSON object. Comments (both of C's kinds, and #) and trailing commas
 * are blanked out in `text` first. A key that stands twice is a fault.
 */
json_t *userfile_parse_json(const char *path, char *text);

/* userfile_read(), then userfile_parse_json(). */
json_t *userfile_read_json(const char *path, size_t limit);
