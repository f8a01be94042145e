#include "runtime/cli/operands.h"
#include "runtime/client/code/caps.h"
#include "runtime/client/code/code.h"

static const struct flag flags[] = {
    {"branch", 0, "NAME", false, "Make a branch of the work, and leave the files alone"},
    {"merge", 0, NULL, false, "On a conflict, write conflict markers and the rest"},
    {"all", 0, NULL, false, "Include what you have deleted or taken out of earlier applies"},
    {"dry-run", 0, NULL, false, "Say what would happen, and change nothing"},
    {"undo", 0, NULL, false, "Take back the last apply, and keep your later edits"},
    {"expect", 0, "RESULT", false, "Refuse unless the work is this `result` of `diff --json`"},
    {"yes", 'y', NULL, false, "Ask nothing on a terminal"},
    {"allow-embedded-repository", 0, NULL, false,
     "Accept a folder that git would take for a repository"},
    {0},
};

static int run(struct args *args)
{
    return with_space(args, transfer_apply);
}

const struct verb verb_apply = {
    .name = "apply",
    .group = GROUP_CODE,
    .operands = "SPACE [-- PATH...]",
    .summary = "Merge a space's work into the project, as uncommitted changes",
    .example = "spacerun apply --branch agent/login web",
    .flags = {flags, timeout_flags, cap_flags},
    .min_words = 1,
    .max_words = ANY_NUMBER,
    .run = run,
};
