#include "runtime/cli/options/verb.h"
#include "runtime/cli/output.h"
#include "runtime/client/network/live.h"

static int set_mode(struct space *space, const struct args *args)
{
    return print_if_json(args->json, live_change_rules(space, "mode", args->words + 1));
}

const struct verb verb_network = {
    .name = "network",
    .group = GROUP_NETWORK,
    .operands = "SPACE MODE",
    .summary = "Set a space's network mode: allowlist or open",
    .example = "spacerun network web allowlist",
    .min_words = 2,
    .max_words = 2,
    .on_space = set_mode,
};
