/* A SOCKS5 parent's answers give one outcome however they are split, and no byte too many is read.
 */
#include "policy/socks.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "tests/fuzz/fuzz.h"

static const char *talk(const char *text, const uint8_t *data, size_t *left, size_t step)
{
    struct socks socks;
    struct target target = {.port = 443};
    text_put(target.host, sizeof target.host, "%s", text);
    socks_begin(&socks, &target, *text ? text : NULL);
    const char *outcome = NULL;
    while (!outcome && *left > 0) {
        size_t length = socks_wanted(&socks);
        REQUIRE(length > 0 && socks.in_length + length <= sizeof socks.in);
        length = length < step ? length : step;
        length = length < *left ? length : *left;
        outcome = socks_take(&socks, data, length);
        REQUIRE(socks.out_length <= sizeof socks.out);
        data += length;
        *left -= length;
    }
    REQUIRE(!text_equal(outcome, "") || socks.awaited == SOCKS_REPLY);
    return outcome;
}

/* The input's second half is also the host and the log-in. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    scoped_free char *text = memcpy(allocate(size / 2 + 1, 1), data + size / 2, size / 2);
    size_t left = size, left_by_bytes = size;
    REQUIRE(talk(text, data, &left, SIZE_MAX) == talk(text, data, &left_by_bytes, 1));
    REQUIRE(left == left_by_bytes);
    return 0;
}
