/* A registry's answer is edited alike however it is cut, and little of it is held back. */
#include <string.h>

#include "gatekeeper/window/tarballs.h"
#include "runtime/base/scope.h"
#include "tests/fuzz/fuzz.h"

#define COPIES 8 /* so that it outgrows what is held back */

static struct buffer edited(enum tarball_edit edit, const struct buffer *text, size_t step)
{
    static const struct grant grant = {.id = "npm", .upstream = {.authority = "a.org"}};
    scoped(buffer_free) struct buffer pending = {0};
    struct buffer out = {0};
    for (size_t at = 0, length = buffer_length(text); at < length; at += step) {
        buffer_add(&pending, buffer_bytes(text) + at, step < length - at ? step : length - at);
        tarballs_edit(edit, &grant, &pending, &out, false);
        REQUIRE(buffer_length(&pending) <= 2048);
    }
    tarballs_edit(edit, &grant, &pending, &out, true);
    REQUIRE(buffer_length(&pending) == 0);
    return out;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    enum tarball_edit edit = data[0] & 1 ? TARBALLS_IMPLIED : TARBALLS_AT_WINDOW;
    scoped(buffer_free) struct buffer text = {0};
    for (int i = 0; i < COPIES; i++)
        buffer_add(&text, data + 1, size - 1);
    scoped(buffer_free) struct buffer whole = edited(edit, &text, buffer_length(&text));
    scoped(buffer_free) struct buffer cut = edited(edit, &text, (size_t)data[0] + 1);
    REQUIRE(buffer_length(&whole) == buffer_length(&cut));
    REQUIRE(memcmp(buffer_bytes(&whole), buffer_bytes(&cut), buffer_length(&cut)) == 0);
    return 0;
}
