/* start, stop and restart. */
#include "policy/units.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/operands.h"
#include "runtime/cli/output.h"
#include "runtime/client/content/tools.h"
#include "runtime/client/space/describe.h"
#include "runtime/client/space/start_stop.h"

static json_t *start_one(struct space *space, const struct args *args)
{
    const char *tools = args_value(args, "tools");
    if (space_lock(space) < 0)
        return NULL;
    bool running = space_is_running(space);
    if (running && !args->json && (tools || args_has(args, "journal")))
        notice("%s runs already, so --tools and --journal change nothing; give them to `spacerun "
               "restart`",
               space->id);
    if ((tools && !running && tools_switch(space, tools) < 0) ||
        space_start(space, &(struct start_options){.journal = args_value(args, "journal")}) < 0 ||
        space_start_main(space) < 0)
        return NULL;
    return space_details(space);
}

static int read_grace(const struct args *args, int64_t *grace_ms)
{
    *grace_ms = DEFAULT_GRACE_MS;
    return args_has(args, "time") ? parse_duration(args_value(args, "time"), grace_ms) : 0;
}

static json_t *stop_one(struct space *space, const struct args *args)
{
    int64_t grace_ms;
    return read_grace(args, &grace_ms) < 0 ? NULL : space_stop_for_user(space, grace_ms);
}

static json_t *restart_one(struct space *space, const struct args *args)
{
    int64_t grace_ms;
    if (read_grace(args, &grace_ms) < 0 || space_stop_for_restart(space, grace_ms) < 0)
        return NULL;
    return start_one(space, args);
}

static int start(struct args *args)
{
    return with_each_space(args, start_one);
}

static int stop(struct args *args)
{
    return with_each_space(args, stop_one);
}

static int restart(struct args *args)
{
    return with_each_space(args, restart_one);
}

static const struct flag start_flags[] = {
    {"tools", 0, "KEY", false, "Switch a stopped space to this tools volume"},
    {"journal", 0, "FILE", false, "Also write the journal to this file, until the next stop"},
    {0},
};

static const struct flag stop_flags[] = {
    {"time", 't', "DURATION", false, "The grace between SIGTERM and the kill (default: 10s)"},
    {0},
};

const struct verb verb_start = {
    .name = "start",
    .group = GROUP_SPACES,
    .operands = "SPACE...",
    .summary = "Start a stopped space, or revive the gatekeeper of a running one",
    .example = "spacerun start fix-login",
    .flags = {start_flags},
    .min_words = 1,
    .max_words = ANY_NUMBER,
    .run = start,
};

const struct verb verb_stop = {
    .name = "stop",
    .group = GROUP_SPACES,
    .operands = "SPACE...",
    .summary = "End every process of a space, and keep its files",
    .example = "spacerun stop -t 30s fix-login",
    .flags = {stop_flags},
    .min_words = 1,
    .max_words = ANY_NUMBER,
    .run = stop,
};

const struct verb verb_restart = {
    .name = "restart",
    .group = GROUP_SPACES,
    .operands = "SPACE...",
    .summary = "Stop a space and start it again",
    .example = "spacerun restart fix-login",
    .flags = {stop_flags, start_flags},
    .min_words = 1,
    .max_words = ANY_NUMBER,
    .run = restart,
};
