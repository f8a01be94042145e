#include "runtime/client/network/live.h"

static int disallow(struct args *args)
{
    return live_change_rules(args, "disallow");
}

const struct verb verb_disallow = {
    .name = "disallow",
    .group = GROUP_NETWORK,
    .operands = "SPACE NAME...",
    .summary = "Refuse names from now on, and cut the connections to them",
    .example = "spacerun disallow web @npm",
    .min_words = 2,
    .max_words = ANY_NUMBER,
    .run = disallow,
};
