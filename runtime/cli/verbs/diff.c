#include "runtime/cli/show/diff.h"
#include "runtime/cli/options/caps.h"
#include "runtime/cli/show/changes.h"

static const struct flag flags[] = {
    {"stat", 0, NULL, false, "List the changed files, with counts of lines"},
    {"all", 0, NULL, false, "Include what has been applied already"},
    {0},
};

static int run(struct space *space, const struct args *args)
{
    struct diff_options options = {.all = args_has(args, "all"), .paths = args->words + 1};
    if (caps_from_options(args, &options.caps) < 0)
        return -1;
    scoped(diff_free) struct diff diff;
    if (diff_open(space, &options, &diff) < 0)
        return fail_with_warnings(&diff.checkout, args->json);
    return show_diff(&diff, args_has(args, "stat"), args->json);
}

const struct verb verb_diff = {
    .name = "diff",
    .group = GROUP_DAILY,
    .operands = "[SPACE] [-- PATH...]",
    .summary = "Show the changes that apply would make to the project",
    .example = "spacerun diff --stat web",
    .flags = {flags, timeout_flags, cap_flags},
    .max_words = ANY_NUMBER,
    .space_optional = true,
    .needs_project = true,
    .on_space = run,
};
