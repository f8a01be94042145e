#include "runtime/client/network/live.h"

static int grant(struct args *args)
{
    return live_grant(args);
}

const struct verb verb_grant = {
    .name = "grant",
    .group = GROUP_NETWORK,
    .operands = "SPACE SPEC",
    .summary = "Let a space use a key without seeing it; SPEC is as for --grant",
    .example = "spacerun grant web anthropic",
    .min_words = 2,
    .max_words = 2,
    .run = grant,
};
