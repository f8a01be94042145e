#include "runtime/cli/show/apply.h"
#include "runtime/cli/options/caps.h"

#define SHORTEST_ID 7

static const struct flag flags[] = {
    {"branch", 0, "NAME", false, "Put the work on a branch, and leave the files alone"},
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

static int check_options(const struct args *args)
{
    static const char *const clashes[][2] = {
        {"branch", "merge"}, {"branch", "undo"}, {"undo", "all"}, {"undo", "expect"}};
    for (size_t i = 0; i < COUNT(clashes); i++)
        if (args_has(args, clashes[i][0]) && args_has(args, clashes[i][1]))
            return fail(ERR_USAGE, "--%s and --%s exclude each other", clashes[i][0],
                        clashes[i][1]);
    if (args->word_count > 1 && (args_has(args, "branch") || args_has(args, "undo")))
        return fail(ERR_USAGE, "--branch and --undo take no paths");
    const char *expect = args_value(args, "expect");
    if (expect && !text_made_of(expect, LOWER_HEX, SHORTEST_ID, sizeof(object_id) - 1))
        return fail(ERR_INVALID_OPTION, "--expect takes the `result` that `diff --json` prints");
    return 0;
}

static int run(struct space *space, const struct args *args)
{
    bool asks =
        !args->json && !args_has(args, "yes") && isatty(STDIN_FILENO) && isatty(STDERR_FILENO);
    struct apply_options options = {
        .paths = args->words + 1,
        .branch = args_value(args, "branch"),
        .expect = args_value(args, "expect"),
        .all = args_has(args, "all"),
        .merges = args_has(args, "merge"),
        .dry_run = args_has(args, "dry-run"),
        .undoes = args_has(args, "undo"),
        .allows_embedded = args_has(args, "allow-embedded-repository"),
        .agrees = asks ? user_agrees : NULL,
    };
    if (check_options(args) < 0 || caps_from_options(args, &options.caps) < 0)
        return -1;
    scoped(apply_free) struct apply apply;
    return apply_run(space, &options, &apply) < 0 ? show_failed_apply(&apply, args->json)
                                                  : show_apply(&apply, args->json);
}

const struct verb verb_apply = {
    .name = "apply",
    .group = GROUP_DAILY,
    .operands = "[SPACE] [-- PATH...]",
    .summary = "Merge a space's work into the project, as uncommitted changes",
    .example = "spacerun apply --branch agent/login web",
    .flags = {flags, timeout_flags, cap_flags},
    .max_words = ANY_NUMBER,
    .space_optional = true,
    .needs_project = true,
    .on_space = run,
};
