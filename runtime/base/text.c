#include "runtime/base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <unistr.h>

static void *checked(void *memory)
{
    if (!memory) {
        fputs("spacerun: out of memory\n", stderr);
        _exit(125);
    }
    return memory;
}

void *allocate(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size));
}

void *reallocate(void *old, size_t count, size_t size)
{
    return checked(reallocarray(old, count ? count : 1, size));
}

char *text_copy(const char *text)
{
    return checked(strdup(text));
}

char *text_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : text);
}

FILE *text_stream(char **text, size_t *length)
{
    return checked(open_memstream(text, length));
}

bool text_put(char *buffer, size_t size, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(buffer, size, format, arguments);
    va_end(arguments);
    return length >= 0 && (size_t)length < size;
}

bool text_made_of(const char *text, const char *set, size_t min, size_t max)
{
    size_t length = text ? strspn(text, set) : 0;
    return text && text[length] == '\0' && length >= min && length <= max;
}

size_t utf8_decode(const char *text, size_t available, unsigned *character)
{
    int length = available ? u8_mbtoucr(character, (const uint8_t *)text, available) : 0;
    return length > 0 ? (size_t)length : 0;
}

bool utf8_valid(const char *text, size_t length)
{
    return u8_check((const uint8_t *)text, length) == NULL;
}

size_t utf8_whole_length(const char *text, size_t length)
{
    unsigned character;
    for (size_t back = 1; back <= 3 && back <= length; back++)
        if ((unsigned char)text[length - back] >= 0xc0)
            return utf8_decode(text + length - back, back, &character) ? length : length - back;
    return length;
}

static bool steers_a_terminal(unsigned c)
{
    return c < 0x20 || (c >= 0x7f && c <= 0x9f) || (c >= 0x2028 && c <= 0x202e) ||
           (c >= 0x2066 && c <= 0x2069);
}

char *text_escape(const char *text, size_t length, const char *keep)
{
    char *escaped = allocate(length + 1, 4);
    char *out = escaped;
    for (size_t at = 0; at < length;) {
        unsigned c = 0;
        size_t step = utf8_decode(text + at, length - at, &c);
        bool kept = c > 0 && c < 0x80 && strchr(keep, (int)c);
        if (step > 0 && (kept || !steers_a_terminal(c))) {
            out = mempcpy(out, text + at, step);
            at += step;
        } else {
            out = mempcpy(out, "\\x", 2);
            text_hex(text + at++, 1, out);
            out += 2;
        }
    }
    return escaped;
}

char *text_shell_word(const char *text)
{
    size_t length = strlen(text);
    if (text_made_of(text, LETTERS DIGITS "@%+:,./_-", 1, length))
        return text_copy(text);
    char *word = allocate(length + 1, 4);
    char *out = word;
    *out++ = '\'';
    for (; *text; text++)
        out = *text == '\'' ? mempcpy(out, "'\\''", 4) : mempcpy(out, text, 1);
    *out = '\'';
    return word;
}

void text_hex(const void *bytes, size_t length, char *out)
{
    for (const unsigned char *byte = bytes; length--; byte++) {
        *out++ = (LOWER_HEX)[*byte >> 4];
        *out++ = (LOWER_HEX)[*byte & 15];
    }
    *out = '\0';
}
