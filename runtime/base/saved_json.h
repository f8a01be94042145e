/* JSON as people write it. `text` is from userfile_decode(), and `path` is for messages. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/*
 * Parses a file's text as one JSON object. Comments (both of C's kinds, and #) and trailing commas
 * are blanked out in `text` first. A key that stands twice is a fault.
 */
json_t *userfile_parse_json(const char *path, char *text);

/* "pidsLimit", "pids_limit" and "--pids-limit" are one key. */
bool userfile_same_key(const char *a, const char *b);

/*
 * The text with one more string in the list under a key of its object. Comments and layout stay as
 * they are. A missing key is added, and a single string becomes a list.
 */
char *userfile_add_to_list(const char *path, const char *text, const char *key, const char *entry);
