#include "policy/frame.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "runtime/base/text.h"

#define READ_SIZE 65536
#define LENGTH_NAME "Content-Length:"
#define LENGTH_NAME_SIZE (sizeof LENGTH_NAME - 1)

/* The buffer follows the bytes that came, so an announced length alone allocates nothing. */
char *frame_reader_room(struct frame_reader *reader, size_t *room)
{
    if (reader->start > 0) {
        reader->end -= reader->start;
        memmove(reader->bytes, reader->bytes + reader->start, reader->end);
        reader->start = 0;
    }
    if (reader->size - reader->end < READ_SIZE) {
        reader->size = reader->end + reader->end / 2 + READ_SIZE;
        reader->bytes = reallocate(reader->bytes, reader->size, 1);
    }
    *room = READ_SIZE;
    return reader->bytes + reader->end;
}

void frame_reader_add(struct frame_reader *reader, size_t length)
{
    reader->end += length;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static int parse_length(const char *at, const char *end, size_t max_body, size_t *length)
{
    while (at < end && is_blank(*at))
        at++;
    while (at < end && is_blank(end[-1]))
        end--;
    bool plain = at < end && (*at != '0' || at + 1 == end);
    uint64_t value = 0;
    for (; plain && at < end; at++) {
        plain = *at >= '0' && *at <= '9';
        if (plain && value <= max_body)
            value = value * 10 + (uint64_t)(*at - '0');
    }
    if (!plain)
        return fail(ERR_FRAME_LENGTH_INVALID, "a frame's length is not a plain decimal number");
    if (value > max_body)
        return fail(ERR_FRAME_MESSAGE_LIMIT, "a frame is longer than %zu bytes", max_body);
    *length = value;
    return 0;
}

static bool is_length_line(const char *line, const char *end)
{
    return (size_t)(end - line) >= LENGTH_NAME_SIZE &&
           strncasecmp(line, LENGTH_NAME, LENGTH_NAME_SIZE) == 0;
}

static int parse_header(const char *header, const char *end, size_t max_body, size_t *length)
{
    const char *line = header;
    while (!is_length_line(line, end)) {
        line = memchr(line, '\n', (size_t)(end - line));
        if (!line) {
            error_set(ERR_FRAME_LENGTH_REQUIRED, "a frame's header has no Content-Length line");
            return fail_hint("Write only frames to stdout, and anything else to stderr.");
        }
        line++;
    }
    if (memchr(header, '\n', (size_t)(end - header))) {
        error_set(ERR_FRAME_HEADER_INVALID, "a frame's header has more than one line");
        return fail_hint("Send Content-Length alone, and write anything but frames to stderr.");
    }
    return parse_length(line + LENGTH_NAME_SIZE, end, max_body, length);
}

int frame_reader_next(struct frame_reader *reader, size_t max_body, struct frame *frame)
{
    size_t available = reader->end - reader->start;
    if (available == 0)
        return 0;
    const char *header = reader->bytes + reader->start;
    const char *end = memmem(
        header, available < FRAME_HEADER_LIMIT ? available : FRAME_HEADER_LIMIT, "\r\n\r\n", 4);
    if (!end && available > FRAME_HEADER_LIMIT)
        return fail(ERR_FRAME_HEADER_LIMIT, "a frame's header is longer than %d bytes",
                    FRAME_HEADER_LIMIT);
    if (!end)
        return 0;
    if (parse_header(header, end, max_body, &frame->length) < 0)
        return -1;
    frame->body = end + 4;
    size_t whole = (size_t)(frame->body - header) + frame->length;
    if (whole > available)
        return 0;
    reader->start += whole;
    return 1;
}

int frame_reader_finish(const struct frame_reader *reader)
{
    if (reader->start == reader->end)
        return 0;
    error_set(ERR_FRAME_TRUNCATED, "the stream ends inside a frame");
    return fail_hint("Content-Length counts bytes, and \\r\\n\\r\\n ends the header.");
}

void frame_reader_free(struct frame_reader *reader)
{
    free(reader->bytes);
    *reader = (struct frame_reader){0};
}

size_t frame_header(size_t body_length, char out[FRAME_HEADER_SIZE])
{
    return (size_t)snprintf(out, FRAME_HEADER_SIZE, LENGTH_NAME " %zu\r\n\r\n", body_length);
}
