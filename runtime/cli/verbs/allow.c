#include "runtime/cli/options/verb.h"
#include "runtime/cli/output.h"
#include "runtime/client/network/live.h"

static const struct flag flags[] = {
    {"allow-private", 0, NULL, false, "The names may resolve to private addresses"},
    {"allow-address", 0, NULL, false, "They are not names, but each an ADDRESS:PORT"},
    {0},
};

static int allow(struct space *space, const struct args *args)
{
    const char *key = args_has(args, "allow-address")   ? "allowAddress"
                      : args_has(args, "allow-private") ? "allowPrivate"
                                                        : "allow";
    return print_if_json(args->json, live_change_rules(space, key, args->words + 1));
}

const struct verb verb_allow = {
    .name = "allow",
    .group = GROUP_NETWORK,
    .operands = "SPACE NAME...",
    .summary = "Let a space reach names: NAME[:PORT], *.NAME or @PRESET",
    .example = "spacerun allow web @npm git.example.org:22",
    .flags = {flags},
    .min_words = 2,
    .max_words = ANY_NUMBER,
    .on_space = allow,
};
