/* Whatever frames follow the preface, the answer is nothing, or two whole frames. */
#include "gatekeeper/http/http2.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer in = {0}, out = {0};
    buffer_add_text(&in, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
    buffer_add(&in, data, size);
    REQUIRE(http2_is_spoken(&in));
    bool refused = http2_refuse(&in, &out, "no");
    REQUIRE(buffer_length(&out) == (refused ? 9U + (uint8_t)buffer_bytes(&out)[2] + 17 : 0));
    buffer_free(&in);
    buffer_free(&out);
    return 0;
}
