/* An answer fits, echoes its query, and gives only an address that leads back to a valid name. */
#include <netinet/in.h>
#include <strings.h>

#include "gatekeeper/dns/answer.h"
#include "gatekeeper/dns/names.h"
#include "policy/layout.h"
#include "policy/name.h"
#include "runtime/base/text.h"
#include "tests/fuzz/fuzz.h"

#define GATEKEEPER 0x0a010201U
#define RECORD_SIZE 16

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    unsigned char answer[DNS_ANSWER_SIZE];
    size_t length = dns_answer(data, size, GATEKEEPER, answer);
    if (length == 0)
        return 0;
    REQUIRE(length >= 12 && length <= size + RECORD_SIZE);
    REQUIRE(memcmp(answer, data, 2) == 0 && answer[2] & 0x80);
    if (answer[7] == 0)
        return 0;

    const unsigned char *last = answer + length - 4;
    uint32_t address = (uint32_t)last[0] << 24 | last[1] << 16 | last[2] << 8 | last[3];
    if (address == GATEKEEPER)
        return 0;
    if (address == INADDR_LOOPBACK) {
        REQUIRE(strncasecmp((const char *)answer + length - RECORD_SIZE - 14, "localhost", 9) == 0);
        return 0;
    }
    REQUIRE(address >> (32 - MADE_UP_PREFIX) == MADE_UP_NETWORK >> (32 - MADE_UP_PREFIX));
    const char *name = made_up_name(address);
    REQUIRE(name && name_valid(name) && made_up_address(name) == address);
    REQUIRE(length == 12 + strlen(name) + 2 + 4 + RECORD_SIZE);
    return 0;
}
