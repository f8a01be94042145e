#include "runtime/client/network/live.h"

static int revoke_grant(struct args *args)
{
    return live_revoke(args);
}

const struct verb verb_revoke = {
    .name = "revoke",
    .group = GROUP_NETWORK,
    .operands = "SPACE ID",
    .summary = "End a grant, and cut its connections",
    .example = "spacerun revoke web anthropic",
    .min_words = 2,
    .max_words = 2,
    .run = revoke_grant,
};
