#include "runtime/client/run.h"
#include "runtime/base/error.h"
#include "runtime/base/scope.h"
#include "runtime/cli/options/command.h"
#include "runtime/cli/options/space.h"

static int run(struct args *args)
{
    struct run_options options = {
        .command = {.argv = args->word_count ? args->words : default_shell, .is_main = true},
        .keep = args_has(args, "keep"),
        .remove = args_has(args, "rm"),
    };
    if (options.remove && options.keep)
        return fail(ERR_USAGE, "--rm and --keep exclude each other");
    scoped_new_space planned = NEW_SPACE_INIT;
    if (command_from_options(args, &options.command) < 0 ||
        new_space_from_options(args, NULL, &planned) < 0)
        return -1;
    /* A policy file may have given these. */
    options.named = args_has(args, "name");
    options.owner = args_value(args, "owner");
    return space_run(&planned, &options);
}

static const struct flag flags[] = {
    {"rm", 0, NULL, false, "Remove the space afterwards, even with work that was not applied"},
    {"keep", 0, NULL, false,
     "Keep the space afterwards, stopped (the default with --name on a terminal)"},
    {0},
};

const struct verb verb_run = {
    .name = "run",
    .group = GROUP_SPACES,
    .operands = "[-- COMMAND...]",
    .summary = "Run one command, or a shell, in a new space",
    .example = "spacerun run --project . --allow @npm -- npm test",
    .flags = {flags, command_flags, space_flags},
    .max_words = ANY_NUMBER,
    .command_from = 1,
    .gives_command_status = true,
    .run = run,
};
