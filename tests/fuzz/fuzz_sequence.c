/* Any bytes are cut within bounds, and a terminator always brings the cutter back to plain text. */
#include "runtime/base/sequence.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct sequence sequence = {.from_terminal = size % 2};
    struct csi csi;
    for (size_t i = 0; i < size; i++)
        if (sequence_add(&sequence, data[i]) == SEQUENCE_CSI && sequence_read_csi(&sequence, &csi))
            REQUIRE(csi.count >= 1 && csi.count <= CSI_MOST_VALUES && csi.final >= '@');
    sequence_add(&sequence, '\033');
    sequence_add(&sequence, '\\');
    REQUIRE(!sequence_is_open(&sequence));
    return 0;
}
