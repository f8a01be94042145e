#include "runtime/client/worker/worker.h"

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
    .run = worker_run,
};
