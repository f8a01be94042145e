/* Just enough HTTP/2 (RFC 9113) to refuse a client's first request in words. */
#pragma once

#include <stdbool.h>

#include "gatekeeper/io/buffer.h"

bool http2_is_spoken(const struct buffer *in);
void http2_greet(struct buffer *out);

/* `in` is all that the client has sent. False until it holds a request. `text` is under 127 bytes.
 */
bool http2_refuse(const struct buffer *in, struct buffer *out, const char *text);
