#include "runtime/client/space/logs.h"
#include "policy/units.h"
#include "runtime/base/text.h"
#include "runtime/cli/operands.h"

static const struct flag flags[] = {
    {"follow", 'f', NULL, false, "Go on printing until the space stops"},
    {"tail", 'n', "N", false, "Start with the last N lines (default: all)"},
    {0},
};

static int show(struct space *space, const struct args *args)
{
    struct log_options options = {
        .follow = args_has(args, "follow"),
        .last_lines = ALL_LINES,
        .json = args->json,
    };
    const char *tail = args_value(args, "tail");
    if (tail && !text_equal(tail, "all") &&
        parse_count(tail, 0, INT64_MAX, &options.last_lines) < 0)
        return fail_context("--tail");
    return logs_print(space, &options);
}

static int show_logs(struct args *args)
{
    return with_space(args, show);
}

const struct verb verb_logs = {
    .name = "logs",
    .group = GROUP_INSIDE,
    .operands = "SPACE",
    .summary = "Print the output of a space's main process",
    .example = "spacerun logs -f --tail 20 web",
    .flags = {flags},
    .min_words = 1,
    .max_words = 1,
    .run = show_logs,
};
