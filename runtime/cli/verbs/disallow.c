#include "runtime/cli/options/verb.h"
#include "runtime/cli/output.h"
#include "runtime/client/network/live.h"

static const struct flag flags[] = {
    {"service", 0, NULL, false, "They are not names, but the ports of services in the space"},
    {0},
};

static int disallow(struct space *space, const struct args *args)
{
    const char *key = args_has(args, "service") ? "disallowService" : "disallow";
    return print_if_json(args->json, live_change_rules(space, key, args->words + 1));
}

const struct verb verb_disallow = {
    .name = "disallow",
    .group = GROUP_NETWORK,
    .operands = "SPACE NAME...",
    .summary = "Refuse names from now on, and cut the connections to them",
    .example = "spacerun disallow web @npm",
    .flags = {flags},
    .min_words = 2,
    .max_words = ANY_NUMBER,
    .on_space = disallow,
};
