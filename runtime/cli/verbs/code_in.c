#include "runtime/base/scope.h"
#include "runtime/cli/options/caps.h"
#include "runtime/cli/options/space.h"
#include "runtime/cli/output.h"
#include "runtime/client/code/code.h"
#include "runtime/client/code/paths.h"

static const struct flag flags[] = {
    {"clean", 0, NULL, false, "Leave uncommitted changes behind"},
    {"include", 0, "PATH", true, "Hand over an ignored file or folder of the project"},
    {"refs", 0, "WHICH", true,
     "Also send these branches: a pattern, or all. current sends no other."},
    {0},
};

static int code_in(struct space *space, const struct args *args)
{
    struct caps caps;
    struct project_options options = project_from_options(args, args->words[1]);
    if (caps_from_options(args, &caps) < 0 || transfer_code_in(space, &options, &caps) < 0)
        return -1;
    if (!space->readable) /* the history is sent under a new lock, and so a new reading */
        return -1;
    if (args->json)
        return print_json(json_pack("{ss ss}", "id", space->id, "workdir", space->spec.workdir));
    scoped_free char *shown = path_shown(space->spec.workdir);
    puts(shown);
    return 0;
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
    .needs_project = true,
    .on_space = code_in,
};
