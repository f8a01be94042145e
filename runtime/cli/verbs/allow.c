#include "runtime/client/network/live.h"

static const struct flag flags[] = {
    {"allow-private", 0, NULL, false, "The names may resolve to private addresses"},
    {0},
};

static int allow(struct args *args)
{
    return live_change_rules(args, args_has(args, "allow-private") ? "allowPrivate" : "allow");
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
    .run = allow,
};
