#include "runtime/client/network/live.h"

static int set_mode(struct args *args)
{
    return live_change_rules(args, "mode");
}

const struct verb verb_network = {
    .name = "network",
    .group = GROUP_NETWORK,
    .operands = "SPACE MODE",
    .summary = "Set a space's network mode: allowlist or open",
    .example = "spacerun network web allowlist",
    .min_words = 2,
    .max_words = 2,
    .run = set_mode,
};
