#include "runtime/cli/options/verb.h"
#include "runtime/cli/output.h"
#include "runtime/host/store/store.h"

static int rename_space(struct space *space, const struct args *args)
{
    if (space_rename(space, args->words[1]) < 0)
        return -1;
    return print_if_json(args->json,
                         json_pack("{ss ss}", "id", space->id, "name", space_label(space, "name")));
}

const struct verb verb_rename = {
    .name = "rename",
    .group = GROUP_SPACES,
    .operands = "SPACE NAME",
    .summary = "Give a space another name",
    .example = "spacerun rename 3f9c fix-login",
    .min_words = 2,
    .max_words = 2,
    .on_space = rename_space,
};
