#include "runtime/base/text.h"
#include "runtime/cli/operands.h"
#include "runtime/cli/options/command.h"
#include "runtime/cli/options/files.h"
#include "runtime/cli/options/space.h"

static int run_inside(struct space *space, const struct args *args)
{
    json_auto_t *env = json_object();
    struct command command = {.argv = args->words + 1,
                              .env = env,
                              .in_gatekeeper =
                                  text_equal(args_value(args, "target"), "gatekeeper")};
    if (command_from_options(args, &command) < 0 || env_from_options(args, env) < 0)
        return -1;
    return session_run_attached(space, &command);
}

static int exec(struct args *args)
{
    const char *target = args_value(args, "target");
    if (target && !text_equal(target, "space") && !text_equal(target, "gatekeeper"))
        return fail(ERR_INVALID_EXEC_TARGET, "--target is space or gatekeeper, not '%s'", target);
    if (args->word_count < 2) {
        error_set(ERR_INVALID_COMMAND, "there is no command to run");
        return fail_hint("Give one after the space: spacerun exec SPACE -- sh");
    }
    return userfile_expand(args) < 0 ? -1 : with_space(args, run_inside);
}

static const struct flag flags[] = {
    {"env", 'e', "NAME[=VALUE]", true, "Hand over a variable for this command"},
    {"env-file", 0, "FILE", true, "Hand over the variables in a file"},
    {"target", 0, "TARGET", false,
     "space (default), or gatekeeper: a sandbox in the gatekeeper's network"},
    {0},
};

const struct verb verb_exec = {
    .name = "exec",
    .group = GROUP_INSIDE,
    .operands = "SPACE [--] COMMAND...",
    .summary = "Run a command in a running space",
    .example = "spacerun exec fix-login -- make test",
    .flags = {command_flags, flags},
    .min_words = 1,
    .max_words = ANY_NUMBER,
    .command_from = 2,
    .gives_command_status = true,
    .run = exec,
};
