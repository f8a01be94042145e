/* Text files as people save them. A fault names the file, the line and the cause. */
#pragma once

#include <jansson.h>
#include <stddef.h>

#define USERFILE_LIMIT ((size_t)1024 * 1024)

/*
 * A file or pipe of up to `limit` bytes as one string: UTF-16 becomes UTF-8, a byte order mark
 * goes, and every line ends in LF alone. A NUL is a fault. Other bytes that are not UTF-8 stay, so
 * that a comment in an old code page does no harm.
 */
char *userfile_read(const char *path, size_t limit);

/*
 * Parses a file's text as one JSON object. Comments (both of C's kinds, and #) and trailing commas
 * are blanked out in `text` first. A key that stands twice is a fault.
 */
json_t *userfile_parse_json(const char *path, char *text);

/* userfile_read(), then userfile_parse_json(). */
json_t *userfile_read_json(const char *path, size_t limit);

/* The number of the line that holds `at`, from 1. */
int userfile_line(const char *text, const char *at);

/* Puts "<path>, line <n>: " before the recorded error. Gives -1. */
int userfile_fail_at(const char *path, int line);

/* Cuts white space from both ends, with the invisible kinds that come along from a web page. */
char *userfile_trim(char *text);
