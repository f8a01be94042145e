/* The work becomes uncommitted changes, or a branch. Every check comes before the first write. */
#include "runtime/client/code/apply.h"

#include <sys/file.h>

#include "runtime/client/code/baseline.h"
#include "runtime/client/code/consent.h"
#include "runtime/client/code/diff.h"
#include "runtime/client/code/merge.h"
#include "runtime/client/code/names.h"
#include "runtime/client/code/objects.h"
#include "runtime/client/code/obstacles.h"
#include "runtime/client/code/transaction.h"

void apply_free(struct apply *apply)
{
    paths_free(&apply->conflicts);
    writes_free(&apply->writes);
    changes_free(&apply->changes);
    work_free(&apply->work);
    checkout_close(&apply->checkout);
}

/* An error's details are short, so they have the paths that fit, and the count of all. */
static void set_details(const struct paths *conflicts)
{
    struct error *error = last_error();
    json_auto_t *details = json_pack("{so}", "conflicts", paths_json(conflicts));
    json_t *names = json_object_get(json_object_get(details, "conflicts"), "paths");
    while (json_dumpb(details, NULL, 0, JSON_COMPACT) >= sizeof error->details)
        json_array_remove(names, json_array_size(names) - 1);
    error->details[json_dumpb(details, error->details, sizeof error->details, JSON_COMPACT)] = '\0';
}

int fail_conflicts(const struct paths *conflicts, enum error_code code, const char *what)
{
    scoped_free char *phrase = paths_phrase(conflicts);
    error_set(code, "%s %s", what, phrase);
    set_details(conflicts);
    return -1;
}

static int check_consent(struct apply *apply)
{

    return consent_check(&apply->checkout, &apply->work,
                         (struct consent){
                             .expect = apply->asked.expect,
                             .as_branch = apply->asked.branch != NULL,
                             .agrees = apply->asked.dry_run ? NULL : apply->asked.agrees,
                         });
}

static int list_changes(struct apply *apply)
{
    if (changes_between(&apply->checkout, &apply->work, apply->base, apply->target,
                        &apply->changes) < 0)
        return -1;
    return apply->asked.allows_embedded
               ? 0
               : changes_check_embedded(&apply->checkout, &apply->work, &apply->changes);
}

static int make_branch(struct apply *apply)
{
    object_id_copy(apply->base, apply->work.refs.id[REF_START]);
    object_id_copy(apply->target, apply->work.refs.id[REF_RESULT]);
    apply->branch.name = apply->asked.branch;
    if (branch_check(&apply->checkout, &apply->branch) < 0 || list_changes(apply) < 0 ||
        check_consent(apply) < 0)
        return -1;
    return branch_make(&apply->checkout, &apply->work, &apply->branch, apply->asked.dry_run);
}

/* Other spaces of this project wait. Where a folder cannot be locked, as on NFS, they do not. */
static void lock_project(const struct apply *apply)
{
    TEMP_FAILURE_RETRY(flock(apply->work.top, LOCK_EX));
}

static int check_writes(struct apply *apply)
{
    if (writes_check_obstacles(apply->work.top, &apply->writes) < 0)
        return -1;
    for_each_write (write, &apply->writes)
        if (write->conflict)
            paths_add(&apply->conflicts, write->path);
    if (apply->conflicts.count == 0 || apply->asked.merges)
        return 0;
    fail_conflicts(&apply->conflicts, ERR_CHANGES_DO_NOT_APPLY,
                   apply->asked.undoes ? "taking the apply back conflicts with your later edits in"
                                       : "the work conflicts with your own changes to");
    return fail_hint("Change those files and try again, or add --merge for conflict markers.");
}

/* What cannot be written is not agreed on. */
static int record_step(struct apply *apply)
{
    const struct checkout *checkout = &apply->checkout;
    const struct refs *refs = &apply->work.refs;
    scoped_paths left = {0};
    for_each_write (write, &apply->writes)
        if (write->action == ACTION_LEAVE)
            side_entry(&left, write->path, &apply->changes.items[write->number].old);
    struct step step;
    object_id_copy(step.base, apply->base);
    git_resolve(&checkout->repo, "HEAD", step.head);
    object_id_copy(apply->writes.from, refs->id[REF_APPLIES]);
    if (objects_commit_with(checkout, apply->target, &left, ARGS(apply->base), step.agreed) < 0)
        return -1;
    return applies_extend(checkout, refs, &step, apply->writes.to);
}

static int make_changes(struct apply *apply)
{
    struct checkout *checkout = &apply->checkout;
    struct work *work = &apply->work;
    const struct changes *changes = &apply->changes;
    char *const *paths = apply->asked.paths;
    if (check_consent(apply) < 0)
        return -1;
    lock_project(apply);
    if (baseline_choose(checkout, work, apply->asked.all, apply->base) < 0 ||
        baseline_select(checkout, work, apply->base, paths, apply->target) < 0 ||
        list_changes(apply) < 0)
        return -1;
    if (changes->count == 0)
        return fail(ERR_NOTHING_TO_APPLY, "space %s has %s%s", checkout->space->id,
                    work->applies.count ? "nothing new since the last apply"
                                        : "no changes to apply",
                    *paths ? " in those paths" : "");
    if (changes_check_bytes(checkout, changes) < 0 || changes_check_depth(checkout, changes) < 0 ||
        changes_check_names(checkout, work, changes) < 0 ||
        merge_changes(checkout, work, changes, &apply->writes) < 0 || check_writes(apply) < 0)
        return -1;
    if (apply->asked.dry_run)
        return 0;
    if (record_step(apply) < 0 ||
        transaction_run(checkout, work->top, &work->refs, &apply->writes) < 0)
        return -1;
    consent_note_applied(checkout, !*paths);
    return 0;
}

static int undo(struct apply *apply)
{
    struct checkout *checkout = &apply->checkout;
    struct work *work = &apply->work;
    scoped_writes applied = WRITES_INIT;
    int found = writes_load(checkout, WRITTEN, &applied);
    if (found < 0)
        return -1;
    if (!found || !text_equal(applied.to, work->refs.id[REF_APPLIES])) {
        error_set(ERR_NOTHING_TO_UNDO, "space %s has no apply to take back", checkout->space->id);
        return fail_hint("Only the last apply can be taken back, and only once.");
    }
    lock_project(apply);
    if (merge_undo(checkout, work, &applied, &apply->writes) < 0 || check_writes(apply) < 0)
        return -1;
    object_id_copy(apply->writes.from, applied.to);
    object_id_copy(apply->writes.to, applied.from);
    return apply->asked.dry_run ? 0
                                : transaction_run(checkout, work->top, &work->refs, &apply->writes);
}

static void advise(const struct apply *apply)
{
    static const enum error_code complete[] = {
        ERR_NOTHING_TO_APPLY, ERR_NOTHING_TO_UNDO, ERR_EMBEDDED_REPOSITORY,   ERR_WORK_MOVED_ON,
        ERR_APPLY_DECLINED,   ERR_INVALID_PATH,    ERR_CHANGES_PARTLY_APPLIED};
    for (size_t i = 0; i < COUNT(complete); i++)
        if (error_is(complete[i]))
            return;
    const char *hint = last_error()->hint;
    error_set_hint("Your files are untouched.%s%s", *hint ? " " : "", hint);
    if (!apply->asked.undoes)
        error_set_hint("%s\nTo get the work as a branch: %s apply --branch NAME %s", hint,
                       apply->checkout.command, space_word(apply->checkout.space));
}

static long left_waiting(const struct apply *apply, int result)
{
    if (result < 0 || apply->asked.dry_run)
        return result < 0 && error_is(ERR_CHANGES_PARTLY_APPLIED) ? WAITING_UNKNOWN
                                                                  : apply->checkout.waited;
    bool some = apply->asked.paths && *apply->asked.paths;
    return some || work_has_gaps(&apply->work) ? WAITING_UNKNOWN : 0;
}

int apply_run(struct space *space, const struct apply_options *options, struct apply *apply)
{
    *apply = (struct apply){.work = WORK_INIT, .writes = WRITES_INIT, .asked = *options};
    struct checkout *checkout = &apply->checkout;
    if (checkout_open(space, &options->caps, checkout) < 0 ||
        (options->undoes ? work_open(checkout, false, &apply->work)
                         : bring_out(checkout, &apply->work)) < 0)
        return -1;
    if (options->undoes && !options->dry_run)
        waiting_forget(space);
    int result = options->branch   ? make_branch(apply)
                 : options->undoes ? undo(apply)
                                   : make_changes(apply);
    waiting_write(checkout->waiting, left_waiting(apply, result));
    if (result < 0 && !options->branch)
        advise(apply);
    return result;
}
