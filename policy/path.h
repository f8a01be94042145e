/* The window's URLs, /model/<id><rest>, and what keeps a request beneath its grant. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define WINDOW_PREFIX "/model/"
#define GRANT_ID_SIZE 65

enum window_url {
    WINDOW_URL_OK,
    WINDOW_URL_WALKS_OUT,
    WINDOW_URL_OTHER_FORM,
};

/* For any bytes. `*rest` points into `url`, and is empty or starts with '/' or '?'. */
enum window_url window_url_split(const char *url, size_t length, char id[GRANT_ID_SIZE],
                                 const char **rest);

bool grant_id_valid(const char *id);

/* True when some number of percent-decodings shows a ".." piece, or the path has a broken escape.
 */
bool path_escapes(const char *rest, size_t length);

/* True when the rest starts with the whole segments of `prefix`, which has no trailing slash. */
bool path_within(const char *rest, size_t length, const char *prefix);
