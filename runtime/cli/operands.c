#include "runtime/cli/operands.h"

#include "runtime/base/scope.h"
#include "runtime/cli/output.h"

int with_space(struct args *args, int (*act)(struct space *space, const struct args *args))
{
    scoped(store_close) struct store store = STORE_INIT;
    scoped(space_close) struct space space = SPACE_INIT;
    if (store_open(&store, args_value(args, "owner")) < 0 ||
        space_open(&store, args->words[0], &space) < 0)
        return -1;
    return act(&space, args);
}

static int act_on_each(struct args *args, space_action *act, bool prints_ids)
{
    scoped(store_close) struct store store = STORE_INIT;
    if (store_open(&store, args_value(args, "owner")) < 0)
        return -1;
    json_auto_t *results = json_array();
    int status = 0;
    for (int i = 0; i < args->word_count; i++) {
        scoped(space_close) struct space space = SPACE_INIT;
        space_open(&store, args->words[i], &space);
        json_t *result = space.dir < 0 ? NULL : act(&space, args);
        if (!result && args->word_count == 1)
            return -1;
        if (!result) {
            print_error(args->json);
            status = EXIT_FAILURE;
        } else if (!args->json && prints_ids) {
            puts(space.id);
        }
        json_array_append_new(results, result ? result : json_null());
    }
    if (args->json &&
        print_json(json_incref(args->word_count == 1 ? json_array_get(results, 0) : results)) < 0)
        return -1;
    return status;
}

int with_each_space(struct args *args, space_action *act)
{
    return act_on_each(args, act, true);
}

int with_each_space_quietly(struct args *args, space_action *act)
{
    return act_on_each(args, act, false);
}
