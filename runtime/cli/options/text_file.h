/* Text files as people save them. A fault names the file, the line and the cause. */
#pragma once

#include <jansson.h>
#include <stddef.h>

#include "runtime/base/saved_json.h"
#include "runtime/base/saved_text.h"

/* A file or pipe of up to `limit` bytes, through userfile_decode(). */
char *userfile_read(const char *path, size_t limit);

/* userfile_read(), then userfile_parse_json(). */
json_t *userfile_read_json(const char *path, size_t limit);
