#include "runtime/cli/options/text_file.h"

#include <stdint.h>

#include "policy/units.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define UTF8_MARK "\xef\xbb\xbf"
#define DOS_END_OF_FILE '\x1a'

enum encoding {
    BYTES,
    UTF16_LITTLE,
    UTF16_BIG,
};

/* Every format here starts with ASCII, so a NUL in the first two bytes gives UTF-16 away. */
static enum encoding encoding_of(const unsigned char *bytes, size_t length)
{
    if (length < 2)
        return BYTES;
    if ((bytes[0] == 0xff && bytes[1] == 0xfe) || (bytes[0] && !bytes[1]))
        return UTF16_LITTLE;
    if ((bytes[0] == 0xfe && bytes[1] == 0xff) || (!bytes[0] && bytes[1]))
        return UTF16_BIG;
    return BYTES;
}

static char *put_utf8(char *out, uint32_t character)
{
    static const unsigned char lead[] = {0, 0xc0, 0xe0, 0xf0};
    int following = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    *out++ = (char)(lead[following] | character >> 6 * following);
    while (following-- > 0)
        *out++ = (char)(0x80 | (character >> 6 * following & 0x3f));
    return out;
}

static uint32_t utf16_unit(const unsigned char *bytes, enum encoding encoding)
{
    return encoding == UTF16_BIG ? bytes[0] << 8 | bytes[1] : bytes[1] << 8 | bytes[0];
}

/* Not iconv(): it loads a module that small systems leave out. Gives where the output ends. */
static char *from_utf16(const unsigned char *bytes, size_t length, enum encoding encoding,
                        char *out, bool *whole)
{
    size_t at = 0;
    for (; at + 2 <= length; at += 2) {
        uint32_t character = utf16_unit(bytes + at, encoding);
        if (character >= 0xd800 && character <= 0xdfff) {
            uint32_t low = at + 4 <= length ? utf16_unit(bytes + at + 2, encoding) : 0;
            if (character >= 0xdc00 || low < 0xdc00 || low > 0xdfff)
                break;
            character = 0x10000 + ((character - 0xd800) << 10) + (low - 0xdc00);
            at += 2;
        }
        out = put_utf8(out, character);
    }
    *whole = at == length;
    return out;
}

/* A mark may open any line, since `cat a b` keeps both files' marks. */
static void normalise_lines(char *text)
{
    char *out = text;
    for (const char *in = text; *in;) {
        if ((out == text || out[-1] == '\n') && text_after(in, UTF8_MARK)) {
            in += strlen(UTF8_MARK);
        } else if (*in == '\r') {
            size_t returns = strspn(in, "\r");
            in += in[returns] == '\n' ? returns + 1 : 1;
            *out++ = '\n';
        } else {
            *out++ = *in++;
        }
    }
    if (out > text && out[-1] == DOS_END_OF_FILE)
        out--;
    *out = '\0';
}

/* `path` is for messages. */
static char *userfile_decode(const char *path, const char *bytes, size_t length)
{
    enum encoding encoding = encoding_of((const unsigned char *)bytes, length);
    scoped_free char *text = allocate(length + 1, 2);
    bool whole = true;
    const char *end = encoding == BYTES ? mempcpy(text, bytes, length)
                                        : from_utf16((const unsigned char *)bytes, length, encoding,
                                                     text, &whole);
    bool has_nul = text + strlen(text) != end;
    normalise_lines(text);
    if (whole && !has_nul)
        return pointer_take(&text);
    error_set(ERR_INVALID_FILE, "%s",
              has_nul ? "a NUL byte, so this is not UTF-8 or UTF-16 text" : "broken UTF-16 text");
    error_set_hint("Save the file as plain text in UTF-8.");
    userfile_fail_at(path, userfile_line(text, text + strlen(text)));
    return NULL;
}

char *userfile_read(const char *path, size_t limit)
{
    size_t length;
    scoped_free char *bytes = read_file_at(AT_FDCWD, path, limit, &length);
    if (bytes)
        return userfile_decode(path, bytes, length);
    char size[SIZE_TEXT];
    if (errno == EFBIG)
        error_set(ERR_INVALID_FILE, "%s is larger than the limit of %s", path,
                  format_size(limit, size));
    else
        error_set_errno(ERR_INVALID_FILE, "cannot read %s", path);
    error_set_hint("Check that the path names the right file, and that you may read it.");
    return NULL;
}

int userfile_line(const char *text, const char *at)
{
    int line = 1;
    for (; text < at; text++)
        line += *text == '\n';
    return line;
}

int userfile_fail_at(const char *path, int line)
{
    text_put(last_error()->details, sizeof last_error()->details, "{\"line\":%d}", line);
    return fail_context("%s, line %d", path, line);
}

/* Space, tab, no-break space, zero-width space, byte order mark. */
static const char *const blanks[] = {" ", "\t", "\n", "\xc2\xa0", "\xe2\x80\x8b", UTF8_MARK};

static size_t blank_length(const char *text)
{
    for (size_t i = 0; i < COUNT(blanks); i++)
        if (text_after(text, blanks[i]))
            return strlen(blanks[i]);
    return 0;
}

char *userfile_trim(char *text)
{
    while (blank_length(text) > 0)
        text += blank_length(text);
    char *end = text;
    for (char *at = text; *at;) {
        size_t blank = blank_length(at);
        at += blank ? blank : 1;
        if (!blank)
            end = at;
    }
    *end = '\0';
    return text;
}
