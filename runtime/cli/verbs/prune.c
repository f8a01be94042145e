#include "policy/units.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/output.h"
#include "runtime/client/code/code.h"
#include "runtime/client/content/image.h"
#include "runtime/client/content/tools.h"
#include "runtime/client/space/start_stop.h"
#include "runtime/sandbox/cgroup/cgroups.h"

/* A space that the user made stays until `rm`. Only what a killed verb left is removed here. */
static int tidy_space(struct space *space, void *context)
{
    if (!space->record || space_lock(space) < 0)
        return 0;
    scoped_free char *name = text_format("openchamber-space-%s-space", space->id);
    scoped_free char *transfer = text_format("an unfinished transfer of space %s", space->id);
    int tidied = transfer_tidy(space);
    if (tidied != 0)
        pruned_note(context, "leftovers", transfer, tidied);
    if (space_is_running(space))
        return 0;
    if (json_is_true(json_object_get(space->record, "throwaway")))
        pruned_note(context, "space", name, space_remove(space));
    else if (cgroups_remove_leftovers(space->dir) < 0)
        pruned_note(context, "cgroup", name, -1);
    return 0;
}

static void print_outcome(const struct pruned *pruned)
{
    size_t i;
    const json_t *item;
    json_array_foreach (pruned->removed, i, item)
        printf("removed %s\n", json_string_value(json_object_get(item, "name")));
    json_array_foreach (pruned->failed, i, item)
        notice("%s", json_string_value(json_object_get(item, "message")));
    if (pruned->bytes > 0)
        printf("freed %s\n", format_size(pruned->bytes, (char[SIZE_TEXT]){0}));
    else if (json_array_size(pruned->removed) == 0)
        puts("nothing to remove");
}

static int prune(struct args *args)
{
    scoped(store_close) struct store store = STORE_INIT;
    json_auto_t *removed = json_array(), *failed = json_array();
    struct pruned pruned = {removed, failed, 0};
    if (store_open(&store, args_value(args, "owner")) < 0 ||
        store_each_space(&store, false, tidy_space, &pruned) < 0)
        return -1;
    int emptied = store_empty_trash(&store);
    if (emptied != 0)
        pruned_note(&pruned, "leftovers", "trash", emptied);
    if (drafts_prune(&store, &pruned) < 0 || images_prune(&store, &pruned) < 0 ||
        tools_prune(&store, &pruned) < 0)
        return -1;
    if (!args->json)
        print_outcome(&pruned);
    else if (print_json(json_pack("{s:O, s:O, s:I}", "removed", removed, "failed", failed,
                                  "freedBytes", (json_int_t)pruned.bytes)) < 0)
        return -1;
    return json_array_size(failed) > 0;
}

static const struct flag flags[] = {
    {"force", 'f', NULL, false, "Accepted for Docker's sake: prune never asks"},
    {0},
};

const struct verb verb_prune = {
    .name = "prune",
    .group = GROUP_STORAGE,
    .operands = "",
    .summary = "Delete what crashes left behind, and tools volumes that no space uses",
    .example = "spacerun prune",
    .flags = {flags},
    .run = prune,
};
