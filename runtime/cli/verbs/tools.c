#include "policy/labels.h"
#include "policy/units.h"
#include "runtime/base/scope.h"
#include "runtime/cli/options/space.h"
#include "runtime/cli/output.h"
#include "runtime/cli/storage.h"
#include "runtime/client/tools_fill.h"

#define DEFAULT_MEMORY_BYTES (2048 * MIB)
#define DEFAULT_TMP_BYTES (1024 * MIB)

static const struct flag fill_flags[] = {
    {"description", 0, "TEXT", false, "What the volume holds, in up to 100 characters"},
    {"timeout", 0, "DURATION", false, "Give up after this long (default: 30m)"},
    {0},
};

/* The description follows the rule of a space's name, so it is checked as one. */
static int check_fill(const struct args *args, json_t *labels, int64_t *timeout_ms)
{
    if (args_has(args, "project") || args_has(args, "tools"))
        return fail(ERR_USAGE, "a fill takes neither --project nor --tools");
    if (label_set(labels, LABEL_PREFIX ".name", args_value(args, "description") ?: "") < 0)
        return fail(ERR_INVALID_TOOLS_DESCRIPTION,
                    "--description must be one line of 1 to 100 characters");
    if (parse_duration(args_value(args, "timeout") ?: "30m", timeout_ms) < 0)
        return fail_context("--timeout");
    return 0;
}

static int fill_volume(struct args *args)
{
    struct fill fill = {.key = args->words[0], .command = args->words + 1};
    json_auto_t *labels = json_object();
    scoped_new_space filler = NEW_SPACE_INIT;
    if (check_fill(args, labels, &fill.timeout_ms) < 0 ||
        new_space_from_options(args, NULL, &filler) < 0)
        return -1;
    struct space_limits *limits = &filler.spec.limits;
    if (!(limits->asked & ASKED_MEMORY))
        limits->memory_bytes = DEFAULT_MEMORY_BYTES;
    if (!(limits->asked & ASKED_TMP))
        limits->tmp_bytes = DEFAULT_TMP_BYTES;
    fill.description = label_get(labels, "name");

    json_auto_t *volume = tools_fill(&filler, &fill);
    if (!volume)
        return -1;
    if (args->json)
        return print_json(json_incref(volume));
    puts(fill.key);
    return 0;
}

static void add_rows(json_t *rows, const json_t *volume)
{
    json_array_append_new(
        rows, json_pack("[O o o s s]", json_object_get(volume, "key"),
                        size_cell(json_integer_value(json_object_get(volume, "bytes"))),
                        count_cell(json_object_get(volume, "spaces")),
                        json_is_true(json_object_get(volume, "filled")) ? "yes" : "no",
                        json_string_value(json_object_get(volume, "description")) ?: ""));
}

static int list(struct args *args)
{
    const char *heading[] = {"KEY", "SIZE", "SPACES", "FILLED", "DESCRIPTION", NULL};
    return print_listing(args, tools_list, heading, add_rows);
}

static int remove_volumes(struct args *args)
{
    return remove_each(args, tools_remove);
}

const struct verb verb_tools_fill = {
    .name = "tools fill",
    .group = GROUP_STORAGE,
    .operands = "KEY -- COMMAND...",
    .summary = "Make a tools volume from the files on stdin and a command in a one-off space",
    .example = "spacerun tools fill 0123456789abcdef --description tsc --allow @npm -- npm install "
               "typescript",
    .flags = {fill_flags, space_flags},
    .min_words = 2,
    .max_words = ANY_NUMBER,
    .command_from = 2,
    .run = fill_volume,
};

const struct verb verb_tools_list = {
    .name = "tools list",
    .alias = "tools ls",
    .group = GROUP_STORAGE,
    .operands = "",
    .summary = "List your tools volumes",
    .example = "spacerun tools list",
    .run = list,
};

const struct verb verb_tools_rm = {
    .name = "tools rm",
    .group = GROUP_STORAGE,
    .operands = "KEY...",
    .summary = "Remove a tools volume that no space uses",
    .example = "spacerun tools rm 0123456789abcdef",
    .min_words = 1,
    .max_words = ANY_NUMBER,
    .run = remove_volumes,
};
