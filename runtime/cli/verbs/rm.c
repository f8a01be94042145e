#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/options/verb.h"
#include "runtime/cli/output.h"
#include "runtime/client/code/code.h"
#include "runtime/client/lifecycle.h"
#include "runtime/host/store/content.h"

#define SHORTEST_PREFIX 4

static int remove_one(struct space *space, const char *reference, bool force)
{
    /* Else a repeated `rm db` could find a space whose id starts that way. */
    if (strlen(reference) < SHORTEST_PREFIX && !text_equal(space_label(space, "name"), reference)) {
        error_set(ERR_SPACE_AMBIGUOUS,
                  "no space is named '%s', and that is too little of an id to remove one",
                  reference);
        return fail_hint("If you mean %1$s: spacerun rm %1$s", space->id);
    }
    if (!force)
        return space_remove_unless_needed(space);
    return space_lock_even_damaged(space) < 0 ? -1 : space_remove(space);
}

static int rm(struct args *args)
{
    scoped(store_close) struct store store = STORE_INIT;
    if (store_open(&store, args_value(args, "owner")) < 0)
        return -1;
    json_auto_t *removed = json_array(), *failed = json_array();
    struct pruned outcome = {removed, failed, 0};
    for (int i = 0; i < args->word_count; i++) {
        scoped(space_close) struct space space = SPACE_INIT;
        space_open(&store, args->words[i], &space);
        int result =
            space.dir < 0 ? -1 : remove_one(&space, args->words[i], args_has(args, "force"));
        if (result < 0 && error_is(ERR_SPACE_NOT_FOUND)) {
            /* It is no failure, but a person may have mistyped. */
            if (!args->json && caller_reads_notices())
                print_error(false);
            continue;
        }
        scoped_free char *name = *space.id
                                     ? text_format("openchamber-space-%s-space", space.id)
                                     : text_escape(args->words[i], strlen(args->words[i]), "");
        pruned_note(&outcome, "space", name, result);
        if (result < 0)
            print_error(args->json);
        else if (!args->json)
            puts(space.id);
    }
    if (args->json && print_json(json_pack("{s:O, s:O}", "removed", removed, "failed", failed)) < 0)
        return -1;
    return json_array_size(failed) > 0;
}

static const struct flag flags[] = {
    {"force", 'f', NULL, false,
     "Also one that runs, is damaged, or holds work that was not applied"},
    {0},
};

const struct verb verb_rm = {
    .name = "rm",
    .group = GROUP_DAILY,
    .operands = "SPACE...",
    .summary = "Delete a space and its files",
    .example = "spacerun rm -f fix-login",
    .flags = {flags},
    .min_words = 1,
    .max_words = ANY_NUMBER,
    .run = rm,
};
