/* Whether a space can go without loss. */
#include "runtime/base/notice.h"
#include "runtime/client/code/baseline.h"
#include "runtime/client/code/includes.h"
#include "runtime/client/code/inside.h"
#include "runtime/client/code/objects.h"
#include "runtime/client/code/steps.h"
#include "runtime/client/code/submodules.h"

/* In this file, 0 means that nothing would be lost, and the error of a -1 says what might be. */
static int none_of(const struct paths *paths, const char *what)
{
    scoped_free char *phrase = paths_phrase(paths);
    return paths->count == 0 ? 0 : fail(ERR_WORK_NOT_APPLIED, "%s: %s", what, phrase);
}

/* The list of files comes from the host, so the agent's refs and index play no part. */
static int files_match(const struct checkout *checkout, const char *commit)
{
    struct repo repo = {.git_dir = checkout->refs_dir};
    scoped_paths listing = {0};
    if (objects_list_files(checkout, &repo, arrival_is(checkout, "partial"), commit, &listing) < 0)
        return -1;
    scoped_process inside = {0};
    scoped_free char *rules = includes_rules(checkout);
    struct program compare = {
        .argv = ARGS("compare", ".", rules),
        .input = listing.text,
        .input_length = listing.length,
        .progress = "looking for changes in the space",
    };
    if (inside_run(checkout, compare, &inside) < 0)
        return -1;
    scoped_paths changed = {0};
    scoped_paths listed = {0};
    paths_add_listing(&listed, inside.out.text, inside.out.length);
    /* A list that was cut off may have gone on with real work. */
    for_each_path (path, &listed)
        if (inside.out.length >= INSIDE_LIST_BYTES || !includes_cover(checkout, path))
            paths_add(&changed, path);
    return none_of(&changed, "changed files");
}

static int no_nested_repository(const struct checkout *checkout, const char *start,
                                const char *taken)
{
    scoped(changes_free) struct changes changes = {0};
    if (changes_list(checkout, &(struct repo){.git_dir = checkout->refs_dir}, start, taken,
                     &changes) < 0)
        return -1;
    scoped_paths nested = {0};
    changes_nested(&changes, &nested);
    return none_of(&nested, "nested repositories");
}

/* `head_taken`: the files at HEAD have been applied, so its commits add nothing to them. */
static int no_stray_commit(const struct checkout *checkout, const struct work *work,
                           const char *branched, bool head_taken)
{
    const char *start = work->refs.id[REF_START];
    const char *known[] = {start, applies_last(&work->applies, &work->refs),
                           *branched ? branched : start, head_taken ? "HEAD" : start};
    scoped_paths places = {0};
    if (work_elsewhere(checkout, work, known, &places) < 0)
        return fail_context("its repository is damaged");
    return none_of(&places, "commits or files in");
}

/* The work that became a branch, unless the user has deleted that since. */
static const char *still_branched(const struct checkout *checkout, const struct work *work)
{
    const char *branched = work->refs.id[REF_BRANCHED], *cleaned = work->refs.id[REF_CLEANED];
    scoped_free char *option = text_format("--contains=%s", *cleaned ? cleaned : branched);
    scoped_free char *holder =
        *branched ? git_text(&checkout->repo, ARGS("for-each-ref", "--count=1", option,
                                                   "refs/heads", "refs/tags", "refs/remotes"))
                  : NULL;
    return holder && *holder ? branched : "";
}

/* A version that was staged, then changed or deleted in the work tree, is in the index alone. */
static int nothing_only_staged(const struct checkout *checkout, const char *start,
                               const char *taken)
{
    scoped_process inside = {0};
    struct program staged = {
        .argv = ARGS("staged", start, taken, arrival_id(checkout, "staged"),
                     arrival_id(checkout, "base"), "HEAD"),
    };
    if (inside_run(checkout, staged, &inside) < 0)
        return fail_context("its index is damaged");
    scoped_paths paths = {0};
    paths_add_listing(&paths, inside.out.text, inside.out.length);
    return none_of(&paths, "content that is only in git's index");
}

static int nothing_to_lose(struct checkout *checkout)
{
    scoped_work work = WORK_INIT;
    if (work_open(checkout, true, &work) < 0)
        return -1;
    if (*work.refs.id[REF_SAVED])
        return fail(ERR_WORK_NOT_APPLIED,
                    "your own edits from before an apply that was cut short, in the git tree "
                    "refs/spacerun/spaces/%s/saved",
                    checkout->space->id);

    const char *start = work.refs.id[REF_START], *branched = still_branched(checkout, &work);
    object_id taken;
    object_id_copy(taken, refs_branched_files(&work.refs));
    if ((!*branched || files_match(checkout, taken) < 0) &&
        (baseline_choose(checkout, &work, false, taken) < 0 || files_match(checkout, taken) < 0))
        return -1;
    bool any_taken = !text_equal(taken, start);
    scoped_paths in_submodules = {0};
    if ((any_taken && no_nested_repository(checkout, start, taken) < 0) ||
        no_stray_commit(checkout, &work, branched, any_taken || arrival_is(checkout, "workTaken")) <
            0 ||
        nothing_only_staged(checkout, start, taken) < 0 ||
        submodules_changed(checkout, &in_submodules) < 0)
        return -1;
    return none_of(&in_submodules, "changed files in submodules");
}

int transfer_check_applied(struct space *space)
{
    scoped_checkout checkout = {0};
    if (checkout_open(space, NULL, &checkout) == 0 && nothing_to_lose(&checkout) == 0) {
        waiting_write(checkout.waiting, 0);
        return 0;
    }
    if (error_is(ERR_WORK_NOT_APPLIED))
        waiting_write(checkout.waiting, checkout.waited > 0 ? checkout.waited : WAITING_SOME);
    error_add_context("space %s %s work that was not applied", space->id,
                      error_is(ERR_WORK_NOT_APPLIED) ? "holds" : "may hold");
    fail_as(ERR_WORK_NOT_APPLIED);
    return fail_hint("See it with `%1$s diff %2$s`, or discard it with `%1$s rm -f %2$s`.",
                     checkout.command, space_word(space));
}

int transfer_next_steps(struct space *space)
{
    scoped_checkout checkout = {0};
    if (checkout_open(space, NULL, &checkout) < 0)
        return 0;
    const char *command = checkout.command, *word = space_word(space);
    notice("space %s is stopped, and keeps its copy of the project.\n"
           "  Review:   %s diff %s\n"
           "  Apply:    %s apply %s%s\n"
           "  Discard:  %s rm -f %s",
           space->id, command, word, command, word,
           checkout.plain ? "" : "  (or add --branch NAME)", command, word);
    return 0;
}
