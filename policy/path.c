/*
 * An upstream may decode a path once, twice or never, so a ".." at any depth of decoding is an
 * escape. Decoding never consumes a dot or a separator, so a ".." piece that one round shows is
 * still there after the last. And escapes cannot overlap, so the order of decoding does not matter.
 * One pass that decodes as it appends therefore sees all that the rounds would, in linear time.
 */
#include "policy/path.h"

#include "policy/encoding.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

static bool is_separator(char c)
{
    return c == '/' || c == '\\' || c == ';' || c == '?' || c == '#';
}

static bool has_parent_piece(const char *text, size_t length)
{
    for (size_t at = 0; at + 2 <= length; at++)
        if (text[at] == '.' && text[at + 1] == '.' && (at == 0 || is_separator(text[at - 1])) &&
            (at + 2 == length || is_separator(text[at + 2])))
            return true;
    return false;
}

bool path_escapes(const char *rest, size_t length)
{
    if (length == 0 || !memchr(rest, '%', length))
        return has_parent_piece(rest, length);

    scoped_free char *decoded = allocate(length, 1);
    size_t used = 0;
    bool in_query = false;
    for (size_t at = 0; at < length; at++) {
        /* Servers differ on a broken escape, such as %u002e. In a query it moves no path. */
        in_query |= rest[at] == '?';
        if (!in_query && rest[at] == '%' && percent_escape_at(rest + at, length - at) < 0)
            return true;
        decoded[used++] = rest[at];
        for (int byte; used >= 3 && (byte = percent_escape_at(decoded + used - 3, 3)) >= 0;) {
            used -= 2;
            decoded[used - 1] = (char)byte;
        }
    }
    return has_parent_piece(decoded, used);
}

bool path_within(const char *rest, size_t length, const char *prefix)
{
    size_t matched = strlen(prefix);
    return length >= matched && memcmp(rest, prefix, matched) == 0 &&
           (length == matched || rest[matched] == '/' || rest[matched] == '?');
}

bool grant_id_valid(const char *id)
{
    return text_made_of(id, LETTERS DIGITS "._-", 1, GRANT_ID_SIZE - 1);
}

enum window_url window_url_split(const char *url, size_t length, char id[GRANT_ID_SIZE],
                                 const char **rest)
{
    const size_t start = strlen(WINDOW_PREFIX);
    id[0] = '\0';
    *rest = url + length;
    if (length < start || memcmp(url, WINDOW_PREFIX, start) != 0)
        return WINDOW_URL_OTHER_FORM;

    size_t end = start;
    while (end < length && url[end] != '/' && url[end] != '?')
        end++;
    *rest = url + end;
    if (path_escapes(*rest, length - end))
        return WINDOW_URL_WALKS_OUT;
    if (end - start >= GRANT_ID_SIZE)
        return WINDOW_URL_OTHER_FORM;
    *(char *)mempcpy(id, url + start, end - start) = '\0';
    return strlen(id) == end - start && grant_id_valid(id) ? WINDOW_URL_OK : WINDOW_URL_OTHER_FORM;
}
