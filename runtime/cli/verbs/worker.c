#include "runtime/client/worker/worker.h"
#include "runtime/cli/options/space.h"
#include "runtime/cli/options/text_file.h"

static json_t *read_spec(const char *path)
{
    if (!path) {
        error_set(ERR_USAGE, "a worker needs --spec FILE");
        return NULL;
    }
    json_t *json = userfile_read_json(path, USERFILE_LIMIT);
    if (!json)
        fail_as(ERR_INVALID_WORKER_SPEC);
    return json;
}

static int describe_space(struct new_space *planned, void *args)
{
    return new_space_from_options(args, NULL, planned);
}

static int run(struct args *args)
{
    const char *path = args_value(args, "spec");
    json_auto_t *spec = read_spec(path);
    return worker_run(&(struct worker_request){path, spec, args->words, describe_space, args});
}

static const struct flag flags[] = {
    {"spec", 0, "FILE", false, "What the worker is, and its limits, as JSON (required)"},
    {0},
};

const struct verb verb_worker = {
    .name = "worker",
    .group = GROUP_PROGRAMS,
    .operands = "CMD...",
    .summary = "Run an untrusted tool, and relay its checked frames on stdio",
    .example = "spacerun worker --spec spec.json --ro ./tool:/opt/tool -- /opt/tool/main.py",
    .flags = {flags, space_flags},
    .min_words = 1,
    .max_words = ANY_NUMBER,
    .command_from = 1,
    .run = run,
};
