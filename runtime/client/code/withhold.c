#include "runtime/client/code/withhold.h"

#include "runtime/client/code/includes.h"
#include "runtime/client/code/rewrite.h"

static void find_covered(const struct checkout *checkout, const struct changes *changes,
                         struct paths *covered)
{
    for_each_change (change, changes)
        if (includes_cover(checkout, change->path) && change->new.mode &&
            covered->count < NAMES_IN_JSON)
            paths_add_once(covered, change->path);
}

int withhold_included(struct checkout *checkout, const struct work *work, object_id result)
{
    if (!includes_any(checkout))
        return 0;
    scoped_free char *commits = rewrite_list(work, result);
    scoped(changes_free) struct changes on_the_way = {0};
    scoped(changes_free) struct changes in_the_end = {0};
    if (!commits || changes_in_commits(checkout, &work->objects, commits, &on_the_way) < 0 ||
        changes_list(checkout, &work->objects, work->refs.id[REF_START], result, &in_the_end) < 0)
        return -1;
    scoped_paths covered = {0};
    find_covered(checkout, &on_the_way, &covered);
    find_covered(checkout, &in_the_end, &covered);
    if (covered.count == 0)
        return 0;
    checkout_warn_of(checkout, &covered, "what --include handed over is left out of the work");
    /* The result may be a commit of the user's, from a time when the file was tracked. */
    scoped_free char *alone = text_copy(result);
    return rewrite_commits(checkout, work, *commits ? commits : alone, NULL, result);
}
