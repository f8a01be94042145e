#include "runtime/base/scope.h"
#include "runtime/cli/output.h"
#include "runtime/client/code/code.h"
#include "runtime/client/space/describe.h"
#include "runtime/client/space/start_stop.h"

static int bring_up(struct space *space, const struct args *args, json_t *secrets)
{
    bool starts = !args_has(args, "no-start");
    struct start_options options = {.secrets = secrets, .journal = args_value(args, "journal")};
    if ((starts && space_start(space, &options) < 0) || transfer_bring_in(space) < 0)
        return -1;
    return starts ? space_start_main(space) : 0;
}

static int create(struct args *args)
{
    scoped(store_close) struct store store = STORE_INIT;
    scoped(space_close) struct space space = SPACE_INIT;
    if (args_has(args, "no-start") && args_has(args, "journal"))
        return fail(ERR_USAGE, "--journal lasts for one start: give it to `spacerun start`");
    json_auto_t *secrets = NULL;
    json_auto_t *record = record_and_store_from_options(&store, args, args->words, &secrets);
    if (!record || space_create(&store, record, &space) < 0)
        return -1;
    if (bring_up(&space, args, secrets) < 0) {
        space_roll_back(&space);
        return -1;
    }
    transfer_history(&space);
    if (!args->json)
        return puts(space.id) < 0;
    json_t *details = space_details(&space);
    return details ? print_json(details) : -1;
}

static const struct flag flags[] = {
    {"no-start", 0, NULL, false, "Leave it stopped"},
    {0},
};

const struct verb verb_create = {
    .name = "create",
    .group = GROUP_SPACES,
    .operands = "[-- COMMAND...]",
    .summary = "Make and start a space that stays, and print its id",
    .example = "spacerun create --name fix-login --project . --allow @github",
    .flags = {flags, space_flags},
    .max_words = ANY_NUMBER,
    .command_from = 1,
    .run = create,
};
