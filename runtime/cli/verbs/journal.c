#include "runtime/cli/show/journal.h"
#include "runtime/cli/options/verb.h"

static const struct flag flags[] = {
    {"follow", 'f', NULL, false, "Print each record as it comes, until the space stops"},
    {"refused", 0, NULL, false, "Leave out all but refusals"},
    {0},
};

static int show(struct space *space, const struct args *args)
{
    struct journal_view view = {.only_refused = args_has(args, "refused"), .json = args->json};
    return args_has(args, "follow") ? journal_follow(space, view) : journal_show(space, view);
}

const struct verb verb_journal = {
    .name = "journal",
    .group = GROUP_NETWORK,
    .operands = "SPACE",
    .summary = "Show what a space has reached, and what it was refused",
    .example = "spacerun journal --refused web",
    .flags = {flags},
    .min_words = 1,
    .max_words = 1,
    .on_space = show,
};
