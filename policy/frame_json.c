/*
 * jansson alone decides what is JSON, but its tree for "[{},{},...]" takes 80 times the text. So a
 * large body goes to it in pieces: each array or object as soon as it closes, after which `true`
 * stands in for it, and a long array in runs. A value may replace a value anywhere in JSON, so the
 * verdict is that of one whole parse. This file only finds the brackets that lie outside strings.
 */
#include "policy/frame_json.h"

#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define ARRAY_RUN 4096

static json_t *parse(const char *text, size_t length)
{
    const size_t flags = JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY;
    json_error_t error;
    json_t *value = json_loadb(text, length, flags, &error);
    /* An integer past 64 bits is good JSON, and only passes through. */
    if (!value && json_error_code(&error) == json_error_numeric_overflow)
        value = json_loadb(text, length, flags | JSON_DECODE_INT_AS_REAL, &error);
    if (!value)
        error_set(ERR_FRAME_JSON_INVALID, "a frame's body is not valid JSON: %s", error.text);
    return value;
}

static bool parses(const char *text, size_t length)
{
    json_auto_t *value = parse(text, length);
    return value != NULL;
}

/* Past the string that starts at `at`, or past that one byte. */
static const char *step(const char *at, const char *end)
{
    if (*at++ != '"')
        return at;
    while (at < end && *at != '"')
        at += *at == '\\' && at + 1 < end ? 2 : 1;
    return at < end ? at + 1 : end;
}

static size_t count_byte(const struct frame *frame, char byte)
{
    const char *end = frame->body + frame->length;
    size_t count = 0;
    for (const char *at = frame->body; (at = memchr(at, byte, (size_t)(end - at))); at++)
        count++;
    return count;
}

static int check_text(const struct frame *frame)
{
    /* jansson skips a NUL byte that follows a number or a word; other parsers do not. */
    if (memchr(frame->body, '\0', frame->length))
        return fail(ERR_FRAME_JSON_INVALID, "a frame's body holds a NUL byte");
    if (count_byte(frame, '[') + count_byte(frame, '{') <= FRAME_DEPTH_LIMIT)
        return 0;
    const char *end = frame->body + frame->length;
    int depth = 0;
    for (const char *at = frame->body; at < end; at = step(at, end)) {
        if ((*at == '[' || *at == '{') && ++depth > FRAME_DEPTH_LIMIT)
            return fail(ERR_FRAME_JSON_INVALID, "a frame's body is nested more than %d deep",
                        FRAME_DEPTH_LIMIT);
        if ((*at == ']' || *at == '}') && --depth < 0)
            return fail(ERR_FRAME_JSON_INVALID, "a frame's body closes a bracket that is not open");
    }
    return 0;
}

json_t *frame_json_outline(const struct frame *frame)
{
    if (check_text(frame) < 0)
        return NULL;
    scoped_free char *outline = reallocate(NULL, frame->length + 2, 2); /* "[]" becomes "true" */
    char *out = outline, *opened[FRAME_DEPTH_LIMIT + 1] = {outline};
    size_t depth = 0;
    const char *end = frame->body + frame->length;
    for (const char *at = frame->body, *next; at < end; at = next) {
        if (*at == '[' || *at == '{')
            opened[++depth] = out;
        char *piece = opened[depth];
        next = step(at, end);
        out = mempcpy(out, at, (size_t)(next - at));
        if (*at == ',' && *piece == '[' && out - piece > ARRAY_RUN) {
            out = mempcpy(out, "0]", 2);
            if (!parses(piece, (size_t)(out - piece)))
                return NULL;
            out = mempcpy(piece, "[0,", 3);
        } else if ((*at == ']' || *at == '}') && depth > 0 && --depth > 0) {
            if (!parses(piece, (size_t)(out - piece)))
                return NULL;
            out = mempcpy(piece, "true", 4);
        }
    }
    return parse(outline, (size_t)(out - outline));
}

json_t *frame_json(const struct frame *frame)
{
    if (frame->length > FRAME_WHOLE_LIMIT)
        return frame_json_outline(frame);
    return check_text(frame) < 0 ? NULL : parse(frame->body, frame->length);
}
