#include "runtime/cli/show/sync.h"
#include "runtime/cli/options/caps.h"

static const struct flag flags[] = {
    {"merge", 0, NULL, false, "On a conflict, write conflict markers in the space, and the rest"},
    {"dry-run", 0, NULL, false, "Say what would happen, and change nothing"},
    {0},
};

static int run(struct space *space, const struct args *args)
{
    struct sync_options options = {.merges = args_has(args, "merge"),
                                   .dry_run = args_has(args, "dry-run")};
    if (caps_from_options(args, &options.caps) < 0)
        return -1;
    scoped(sync_free) struct sync sync;
    return sync_run(space, &options, &sync) < 0 ? show_failed_sync(&sync, args->json)
                                                : show_sync(&sync, args->json);
}

const struct verb verb_sync = {
    .name = "sync",
    .group = GROUP_DAILY,
    .operands = "[SPACE]",
    .summary = "Bring your new commits and edits into a space, and keep its work",
    .example = "spacerun sync web",
    .flags = {flags, timeout_flags, cap_flags},
    .max_words = 1,
    .space_optional = true,
    .needs_project = true,
    .on_space = run,
};
