#include "runtime/cli/operands.h"
#include "runtime/client/code/caps.h"
#include "runtime/client/code/code.h"

static const struct flag flags[] = {
    {"stat", 0, NULL, false, "List the changed files, with counts of lines"},
    {"all", 0, NULL, false, "Include what has been applied already"},
    {0},
};

static int run(struct args *args)
{
    return with_space(args, transfer_diff);
}

const struct verb verb_diff = {
    .name = "diff",
    .group = GROUP_CODE,
    .operands = "SPACE [-- PATH...]",
    .summary = "Show the changes that apply would make to the project",
    .example = "spacerun diff --stat web",
    .flags = {flags, timeout_flags, cap_flags},
    .min_words = 1,
    .max_words = ANY_NUMBER,
    .run = run,
};
