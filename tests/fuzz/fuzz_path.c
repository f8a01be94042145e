/* Compares the window's one-pass path check with decoding round by round, as an upstream might. */
#include <ctype.h>

#include "policy/path.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "tests/fuzz/fuzz.h"

static bool has_parent(const char *text, size_t length)
{
    for (size_t start = 0, at = 0; at <= length; at++) {
        if (at < length && (text[at] == '\0' || !strchr("/\\;?#", text[at])))
            continue;
        if (at - start == 2 && memcmp(text + start, "..", 2) == 0)
            return true;
        start = at + 1;
    }
    return false;
}

static size_t decode_once(char *text, size_t length, bool *broken)
{
    size_t used = 0;
    bool in_query = false;
    for (size_t at = 0; at < length; at++) {
        bool escape = text[at] == '%' && at + 2 < length && isxdigit((unsigned char)text[at + 1]) &&
                      isxdigit((unsigned char)text[at + 2]);
        in_query |= text[at] == '?';
        *broken |= text[at] == '%' && !escape && !in_query;
        text[used] = text[at];
        if (escape) {
            text[used] = (char)strtol((char[]){text[at + 1], text[at + 2], '\0'}, NULL, 16);
            at += 2;
        }
        used++;
    }
    return used;
}

static bool escapes_by_rounds(const char *rest, size_t length)
{
    scoped_free char *text = memcpy(allocate(length, 1), rest, length);
    for (size_t round = 0, before = SIZE_MAX; length < before; round++) {
        bool broken = false;
        if (has_parent(text, length))
            return true;
        before = length;
        length = decode_once(text, length, &broken);
        if (broken && round == 0)
            return true;
    }
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *url = (const char *)data, *rest;
    char id[GRANT_ID_SIZE];
    REQUIRE(path_escapes(url, size) == escapes_by_rounds(url, size));
    if (window_url_split(url, size, id, &rest) != WINDOW_URL_OK)
        return 0;
    size_t length = (size_t)(url + size - rest);
    REQUIRE(grant_id_valid(id) && rest == url + strlen(WINDOW_PREFIX) + strlen(id));
    REQUIRE(length == 0 || *rest == '/' || *rest == '?');
    REQUIRE(!escapes_by_rounds(rest, length));
    return 0;
}
