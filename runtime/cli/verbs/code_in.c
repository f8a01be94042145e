#include "runtime/cli/operands.h"
#include "runtime/client/code/caps.h"
#include "runtime/client/code/code.h"

static const struct flag flags[] = {
    {"clean", 0, NULL, false, "Leave uncommitted changes behind"},
    {0},
};

static int run(struct args *args)
{
    return with_space(args, transfer_code_in);
}

const struct verb verb_code_in = {
    .name = "code-in",
    .group = GROUP_CODE,
    .operands = "SPACE DIR",
    .summary = "Copy a project into a space that has none",
    .example = "spacerun code-in web ~/src/shop",
    .flags = {flags, timeout_flags},
    .min_words = 2,
    .max_words = 2,
    .run = run,
};
