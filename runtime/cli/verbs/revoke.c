#include "runtime/cli/options/verb.h"
#include "runtime/cli/output.h"
#include "runtime/client/network/live.h"

static int revoke_grant(struct space *space, const struct args *args)
{
    return print_if_json(args->json, live_revoke(space, args->words[1]));
}

const struct verb verb_revoke = {
    .name = "revoke",
    .group = GROUP_NETWORK,
    .operands = "SPACE ID",
    .summary = "End a grant, and cut its connections",
    .example = "spacerun revoke web anthropic",
    .min_words = 2,
    .max_words = 2,
    .on_space = revoke_grant,
};
