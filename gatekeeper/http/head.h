/* The head of a request or a response, in parts. Header names match in any case. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "gatekeeper/io/buffer.h"

#define HTTP_REQUEST_HEAD_LIMIT 16384

struct http_header {
    const char *name, *value;
};

/* Zeroed is empty. The head owns its strings. */
struct http_head {
    const char *method, *target; /* of a request */
    int status;                  /* of a response */
    const char *reason;
    struct http_header *headers;
    size_t count;

    /* What the sender said of the connection and the body. The relay writes these anew. */
    bool http_1_0, keep_alive;
    bool websocket; /* asks for that upgrade, or grants it */
    bool chunked, has_length, has_body;
    uint64_t length;

    size_t capacity;
    struct buffer text;
    struct http_string *strings;
};

/* The first value, or NULL. */
const char *http_header(const struct http_head *head, const char *name);

void http_remove_header(struct http_head *head, const char *name);
void http_remove_headers_if(struct http_head *head,
                            bool (*unwanted)(const struct http_header *header, void *context),
                            void *context);

/* These copy their text. They refuse, with false, one that would break out of its line. */
bool http_add_header(struct http_head *head, const char *name, const char *value);
bool http_set_header(struct http_head *head, const char *name, const char *value);
bool http_set_target(struct http_head *head, const char *target);

/* Copies nothing and checks nothing: for text that outlives the head's present use. */
void http_append_header(struct http_head *head, struct http_header header);

/* Also removes those that `Connection` names. False when that list is over 510 bytes. */
bool http_remove_hop_headers(struct http_head *head);

/* The first line and the headers, less `Content-Length`, and with no empty line after them. */
void http_write_head(const struct http_head *head, struct buffer *out);
/* The header that says where the body ends, if one is needed. */
void http_write_framing(const struct http_head *head, bool as_chunks, struct buffer *out);

/* Empties the head and keeps its memory for the next one. */
void http_head_reset(struct http_head *head);
void http_head_free(struct http_head *head);
