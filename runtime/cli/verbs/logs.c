#include "runtime/client/space/logs.h"
#include "policy/units.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/options/verb.h"
#include "runtime/cli/output.h"

static const struct flag flags[] = {
    {"follow", 'f', NULL, false, "Go on printing until the space stops"},
    {"tail", 'n', "N", false, "Start with the last N lines (default: all)"},
    {0},
};

/* JSON has its own escapes for control characters; only bytes that are not text need ours. */
static int print_as_json(const char *text, size_t length)
{
    char controls[32] = {0};
    for (char i = 1; i < 32; i++)
        controls[i - 1] = i;
    scoped_free char *escaped = text_escape(text, length, controls);
    return print_json(json_pack("{ss}", "output", escaped));
}

static int take_as_json(const struct log_options *options, const char *text, size_t *length,
                        bool more_follows)
{
    if (more_follows)
        *length = utf8_whole_length(text, *length);
    if ((*length > 0 || !options->follow) && print_as_json(text, *length) < 0)
        return fail_errno(ERR_OUTPUT_FAILED, "cannot print the log");
    return 0;
}

static int take_as_text(const struct log_options *options, const char *text, size_t *length,
                        bool more_follows)
{
    (void)options;
    bool raw = !isatty(STDOUT_FILENO);
    if (more_follows && !raw)
        *length = utf8_whole_length(text, *length);
    scoped_free char *escaped = raw ? NULL : text_escape(text, *length, "\n\t");
    if (write_all(STDOUT_FILENO, escaped ?: text, escaped ? strlen(escaped) : *length) < 0)
        return fail_errno(ERR_OUTPUT_FAILED, "cannot print the log");
    return 0;
}

static int show(struct space *space, const struct args *args)
{
    struct log_options options = {
        .follow = args_has(args, "follow"),
        .last_lines = ALL_LINES,
        .until_hangup = STDOUT_FILENO,
        .take = args->json ? take_as_json : take_as_text,
    };
    const char *tail = args_value(args, "tail");
    if (tail && !text_equal(tail, "all") &&
        parse_count(tail, 0, INT64_MAX, &options.last_lines) < 0)
        return fail_context("--tail");
    return logs_read(space, &options);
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
    .on_space = show,
};
