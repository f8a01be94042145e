#include "runtime/base/scope.h"
#include "runtime/cli/options/network.h"
#include "runtime/cli/output.h"
#include "runtime/client/network/live.h"

static int grant(struct args *args)
{
    scoped(store_close) struct store store = STORE_INIT;
    scoped(space_close) struct space space = SPACE_INIT;
    json_auto_t *spec = grant_from_option(args->words[1]);
    if (!spec || store_open(&store, args_value(args, "owner")) < 0 ||
        space_open(&store, args->words[0], &space) < 0)
        return -1;
    return print_if_json(args->json, live_grant(&space, spec));
}

const struct verb verb_grant = {
    .name = "grant",
    .group = GROUP_NETWORK,
    .operands = "SPACE SPEC",
    .summary = "Let a space use a key without seeing it; SPEC is as for --grant",
    .example = "spacerun grant web anthropic",
    .min_words = 2,
    .max_words = 2,
    .run = grant,
};
