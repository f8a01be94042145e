/* A GOAWAY alone would not do: gRPC takes it for "not seen yet", and tries again for ever. */
#include "gatekeeper/http/http2.h"

#include <stdint.h>
#include <string.h>

#define PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
#define FRAME_HEAD_SIZE 9
#define TYPE_HEADERS 1
#define TYPE_SETTINGS 4
#define TYPE_GOAWAY 7
#define FLAG_ACK 1
#define FLAGS_LAST_HEADERS 5

static const uint8_t no_stream[4];

bool http2_is_spoken(const struct buffer *in)
{
    return buffer_length(in) >= strlen(PREFACE) &&
           memcmp(buffer_bytes(in), PREFACE, strlen(PREFACE)) == 0;
}

static void add_frame(struct buffer *out, uint8_t type, uint8_t flags, const uint8_t stream[4],
                      const void *body, size_t length)
{
    buffer_add(out, (const uint8_t[]){0, (uint8_t)(length >> 8), (uint8_t)length, type, flags}, 5);
    buffer_add(out, stream, 4);
    buffer_add(out, body, length);
}

void http2_greet(struct buffer *out)
{
    add_frame(out, TYPE_SETTINGS, 0, no_stream, "", 0);
    add_frame(out, TYPE_SETTINGS, FLAG_ACK, no_stream, "", 0);
}

/* The four bytes that name the stream of the first request, or NULL. */
static const uint8_t *first_stream(const struct buffer *in)
{
    for (size_t at = strlen(PREFACE); at + FRAME_HEAD_SIZE <= buffer_length(in);) {
        const uint8_t *head = (const uint8_t *)buffer_bytes(in) + at;
        if (head[3] == TYPE_HEADERS)
            return head + 5;
        at += FRAME_HEAD_SIZE + ((size_t)head[0] << 16 | (size_t)head[1] << 8 | head[2]);
    }
    return NULL;
}

/* As HPACK's literal that no table keeps. */
static void add_field(struct buffer *fields, const char *name, const char *value)
{
    buffer_add(fields, (const uint8_t[]){0, (uint8_t)strlen(name)}, 2);
    buffer_add_text(fields, name);
    buffer_add(fields, &(uint8_t){(uint8_t)strlen(value)}, 1);
    buffer_add_text(fields, value);
}

bool http2_refuse(const struct buffer *in, struct buffer *out, const char *text)
{
    const uint8_t *stream = first_stream(in);
    if (!stream)
        return false;
    struct buffer fields = {0};
    add_field(&fields, ":status", "505");
    add_field(&fields, "content-type", "application/grpc");
    add_field(&fields, "grpc-status", "12"); /* UNIMPLEMENTED, which is not retried */
    add_field(&fields, "grpc-message", text);
    add_frame(out, TYPE_HEADERS, FLAGS_LAST_HEADERS, stream, buffer_bytes(&fields),
              buffer_length(&fields));
    buffer_free(&fields);
    uint8_t farewell[8] = {0};
    memcpy(farewell, stream, 4);
    add_frame(out, TYPE_GOAWAY, 0, no_stream, farewell, sizeof farewell);
    return true;
}
