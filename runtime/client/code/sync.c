/*
 * The user's project becomes the space's next start, as at the first arrival. sync.sh merges the
 * difference into the agent's work.
 *
 * G13. What goes in is chosen from the host's own records and files. The space's answer is only
 * shown, and decides whether the record moves on.
 */
#include "runtime/client/code/sync.h"

#include <sys/file.h>

#include "runtime/base/io.h"
#include "runtime/client/code/agreement.h"
#include "runtime/client/code/disk.h"
#include "runtime/client/code/history.h"
#include "runtime/client/code/includes.h"
#include "runtime/client/code/inside.h"
#include "runtime/client/code/keys.h"
#include "runtime/client/code/lfs.h"
#include "runtime/client/code/next_start.h"
#include "runtime/client/code/objects.h"
#include "runtime/client/code/old_rules.h"
#include "runtime/client/code/others.h"
#include "runtime/client/code/steps.h"
#include "runtime/client/code/submodules.h"
#include "runtime/client/code/sync_report.h"

struct plan {
    struct sync *sync;
    struct checkout next;
    struct present present;
    struct agreement agreement;
    struct refs refs; /* as they will be */
};

static void plan_free(struct plan *plan)
{
    agreement_free(&plan->agreement);
    present_free(&plan->present);
    next_start_close(&plan->sync->checkout, &plan->next);
}

void sync_free(struct sync *sync)
{
    json_decref(sync->conflicts);
    changes_free(&sync->files);
    changes_free(&sync->in_submodules);
    work_free(&sync->work);
    checkout_close(&sync->checkout);
}

struct paths sync_conflicts(const struct sync *sync)
{
    struct paths paths = {0};
    const char *path;
    json_t *reason;
    json_object_foreach (sync->conflicts, path, reason)
        paths_add(&paths, path);
    return paths;
}

static struct repo objects_of(const struct plan *plan)
{
    return (struct repo){.git_dir = plan->next.refs_dir};
}

static void note(struct plan *plan, const char *key, const char *id)
{
    json_object_set_new(plan->next.arrival, key, json_string(id));
}

static bool moves(const struct plan *plan, const char *key)
{
    return !json_equal(json_object_get(plan->sync->checkout.arrival, key),
                       json_object_get(plan->next.arrival, key));
}

static int make_start(struct plan *plan)
{
    struct present *present = &plan->present;
    const struct repo repo = objects_of(plan);
    char *start = plan->refs.id[REF_START];
    const char *message =
        plan->next.plain ? "The folder's changes" : "Unstaged and untracked files";
    if (edits_commit(&plan->next, present->staged, present->on_disk, message, start) < 0)
        return -1;
    if (!*start) {
        error_set(ERR_REPOSITORY_HAS_NO_COMMIT, "%s has no commit and no file", plan->next.top);
        return fail_hint("Go back to the branch that went in.");
    }
    changes_free(&plan->sync->files);
    return changes_list(&plan->next, &repo, plan->agreement.base, start, &plan->sync->files);
}

/*
 * The space keeps its version of a file that may not go in, and of one that is ignored here by
 * now. 1 if there is any.
 */
static int keep_back(struct plan *plan)
{
    struct sync *sync = plan->sync;
    scoped_paths held = {0};
    size_t kept = 0;
    if (sync->checkout.space->spec.project.clean)
        return 0;
    if (old_rules_check(&plan->next, &sync->work, &plan->present, plan->agreement.held,
                        &sync->files, &held, plan->refs.id[REF_RULES]) < 0)
        return -1;
    checkout_warn_of(&sync->checkout, &held,
                     sync->checkout.plain
                         ? "the ignore rules have changed, so these stay behind (`cp` sends one)"
                         : "the ignore rules or filters have changed, so these stay behind until "
                           "you `git add` them");
    for_each_change (change, &sync->files)
        if (!change->new.mode && is_blob(&change->old) &&
            disk_look(&sync->checkout, sync->work.top, change->path).mode)
            paths_add(&held, change->path);
    for_each_path (path, &held) {
        edits_set(plan->present.on_disk, path, &changes_find(&sync->files, path)->old);
        kept++;
    }
    return kept > 0;
}

static void note_raw_rules(struct plan *plan)
{
    scoped_free char *now = snapshot_raw_rules(&plan->present.untaken);
    char *all = path_from_json(json_object_get(plan->next.arrival, "rawRules"));
    for (char *rest = now, *line; (line = strsep(&rest, "\n"));) {
        scoped_free char *before = all;
        all = strstr(before, line) || strlen(before) > RAW_RULES_LENGTH
                  ? text_copy(before)
                  : text_format("%s%s\n", before, line);
    }
    json_object_set_new(plan->next.arrival, "rawRules", path_to_json(all));
    free(all);
}

static int read_project(struct plan *plan)
{
    struct sync *sync = plan->sync;
    struct checkout *checkout = &sync->checkout;
    if (next_start_open(checkout, &plan->next) < 0 || present_read(&plan->next, &plan->present) < 0)
        return -1;
    note(plan, "base", plan->present.base);
    if (agreement_find(checkout, &plan->next, &sync->work, &plan->agreement) < 0 ||
        make_start(plan) < 0)
        return -1;
    int kept = keep_back(plan);
    if (kept < 0 || (kept && make_start(plan) < 0))
        return -1;
    const char *start = plan->refs.id[REF_START];
    note(plan, "start", start);
    note(plan, "staged", checkout->plain ? start : plan->present.staged);
    note_raw_rules(plan);
    if (checkout->plain) {
        note(plan, "base", start);
        return 0;
    }
    scoped_free char *branch = git_current_branch(&checkout->repo);
    json_object_set_new(plan->next.arrival, "branch", path_to_json(branch));
    return 0;
}

static bool is_news(const struct plan *plan)
{
    const struct sync *sync = plan->sync;
    if (sync->files.count + sync->in_submodules.count > 0)
        return true;
    return !plan->next.plain &&
           (moves(plan, "base") || moves(plan, "branch") ||
            !objects_same_files(&plan->next, arrival_id(&sync->checkout, "staged"),
                                arrival_id(&plan->next, "staged")));
}

static int count_commits(struct plan *plan)
{
    const char *base = arrival_id(&plan->next, "base");
    const char *before = arrival_id(&plan->sync->checkout, "base");
    const struct repo repo = objects_of(plan);
    if (!moves(plan, "base"))
        return 0;
    scoped_free char *count = *base ? git_text(&repo, ARGS("rev-list", "--count", base, "--not",
                                                           *before ? before : NULL, "--"))
                                    : text_copy("0");
    scoped_free char *parent = text_format("%s^", base);
    json_object_set_new(plan->next.arrival, "shallow",
                        json_boolean(*base && git_resolve(&repo, parent, (object_id){0})));
    plan->sync->commits = count && !plan->next.plain ? strtoul(count, NULL, 10) : 0;
    return count ? 0 : -1;
}

static int check_what_stays(struct plan *plan)
{
    const struct checkout *next = &plan->next;
    const struct repo repo = objects_of(plan);
    const char *base = arrival_id(next, "base");
    const char *const commits[] = {base, arrival_id(next, "staged"), arrival_id(next, "start")};
    struct snapshot *untaken = &plan->present.untaken;
    struct paths added = {0};
    for_each_path (path, &untaken->untracked) {
        const struct change *change = changes_find(&plan->sync->files, path);
        if (change && !change->old.mode)
            paths_add(&added, path);
    }
    paths_free(&untaken->untracked);
    untaken->untracked = added;
    if (project_check_home(next->space) < 0 ||
        keys_check_commits(next, &repo, commits, COUNT(commits)) < 0 ||
        (*base && moves(plan, "base") &&
         keys_check_history(next, &repo, arrival_is(next, "partial"), base) < 0))
        return -1;
    return 0;
}

/* Gitlinks come first, so that the files of a submodule take their place. */
static int write_side(const struct plan *plan, const char *name, bool new)
{
    const struct changes *lists[] = {&plan->sync->files, &plan->sync->in_submodules};
    scoped_paths entries = {0};
    for (size_t i = 0; i < COUNT(lists); i++)
        for_each_change (change, lists[i])
            if (new ? change->new.mode != 0 : is_blob(&change->old))
                side_entry(&entries, change->path, new ? &change->new : &change->old);
    return replace_file_at(plan->next.state, name, entries.text ?: "", entries.length, false);
}

/* Two ids, a line each. */
static char *store_sides(const struct plan *plan)
{
    const struct repo repo = objects_of(plan);
    if (write_side(plan, "scratch/old", false) < 0 || write_side(plan, "scratch/new", true) < 0)
        return NULL;
    return git_text(&repo,
                    ARGS("hash-object", "-w", "--no-filters", "../scratch/old", "../scratch/new"));
}

/*
 * The space has each uncommitted file that has not changed. G13: one that came with an apply may be
 * an id that the space only named, of something that is not for it.
 */
static void list_revisions(const struct plan *plan, struct paths *revisions)
{
    const struct sync *sync = plan->sync;
    const char *path;
    json_t *edit;
    revisions_add(revisions, "", plan->refs.id[REF_START]);
    revisions_add(revisions, "^", arrival_id(&sync->checkout, "base"));
    revisions_add(revisions, "^", sync->work.refs.id[REF_OTHERS]);
    json_object_foreach (plan->present.on_disk, path, edit) {
        struct side side = edits_get(plan->present.on_disk, path);
        if (is_blob(&side) && !changes_find(&sync->files, path))
            revisions_add(revisions, "^", side.id);
    }
}

static int merge_inside(const struct plan *plan, struct process *inside)
{
    const struct sync *sync = plan->sync;
    const struct checkout *old = &sync->checkout, *next = &plan->next;
    const struct repo repo = objects_of(plan);
    const char *base = arrival_id(next, "base");
    scoped_free char *old_branch = path_from_json(json_object_get(old->arrival, "branch"));
    scoped_free char *branch = path_from_json(json_object_get(next->arrival, "branch"));
    scoped_free char *edges =
        *base && moves(plan, "base") ? history_edges(next, base) : text_copy("");
    scoped_free char *sides = edges ? store_sides(plan) : NULL;
    if (!sides)
        return -1;
    char *new_side = sides;
    const char *old_side = strsep(&new_side, "\n");
    scoped_paths revisions = {0};
    revisions_add(&revisions, "", old_side);
    revisions_add(&revisions, "", new_side);
    list_revisions(plan, &revisions);
    struct program merge = {
        .argv = ARGS("sync", sync->asked.dry_run ? "dry" : "", sync->asked.merges ? "merge" : "",
                     old_side, new_side, arrival_id(old, "base"), arrival_id(old, "staged"),
                     old_branch, base, arrival_id(next, "staged"), arrival_id(next, "start"),
                     branch, edges, arrival_is(next, "partial") ? "partial" : "",
                     arrival_is(next, "workTaken") ? "taken" : ""),
        .progress = "merging in the space",
    };
    return inside_send_revisions(next, merge, &repo, revisions.text, inside);
}

static void warn_of_included(struct sync *sync)
{
    scoped_paths covered = {0};
    for_each_change (change, &sync->files)
        if (change->new.mode && includes_cover(&sync->checkout, change->path))
            paths_add(&covered, change->path);
    checkout_warn_of(
        &sync->checkout, &covered,
        "--include covers these, so the agent's changes to them come back only by `cp`");
}

static int carry_out(struct plan *plan)
{
    struct sync *sync = plan->sync;
    struct checkout *checkout = &sync->checkout;
    scoped_process inside = {0};
    object_id undone;
    if (lfs_send_changed(&plan->next, &sync->files) < 0)
        return fail_at_step(ERR_CODE_TRANSFER_FAILED, "lfs");
    if (!sync->asked.dry_run &&
        (agreement_carry(&plan->next, &sync->work, &plan->agreement, &plan->refs, undone) < 0 ||
         next_start_announce(checkout, &plan->next, &plan->refs, undone) < 0))
        return fail_at_step(ERR_CODE_IN_FAILED, "refs");
    if (merge_inside(plan, &inside) < 0)
        return inside.status == INSIDE_PROJECT_GONE
                   ? fail(ERR_RESULT_MISSING, "%s is gone from the space", checkout->inner)
                   : fail_at_step(ERR_CODE_TRANSFER_FAILED, "merge");
    if (sync_read_report(sync, &inside) < 0) {
        struct error reason = *last_error();
        next_start_drop(checkout);
        *last_error() = reason;
        return -1;
    }
    if (sync->asked.dry_run)
        return 0;
    snapshot_warn(checkout, &plan->present.untaken);
    warn_of_included(sync);
    return next_start_take(checkout) < 0 ? fail_at_step(ERR_CODE_IN_FAILED, "refs") : 0;
}

static int bring_news(struct sync *sync)
{
    scoped(plan_free) struct plan plan = {sync, .refs = sync->work.refs};
    /* Another space's apply is read whole or not at all. */
    TEMP_FAILURE_RETRY(flock(sync->work.top, LOCK_SH));
    int read = read_project(&plan);
    flock(sync->work.top, LOCK_UN);
    if (read < 0)
        return fail_at_step(ERR_CODE_IN_FAILED, "snapshot");
    if (submodules_sync(&plan.next, &sync->files, &sync->in_submodules) < 0)
        return fail_at_step(ERR_CODE_UNFOLD_FAILED, "submodules");
    sync->is_news = is_news(&plan);
    if (!sync->is_news)
        return 0;
    return count_commits(&plan) < 0 || check_what_stays(&plan) < 0 ? -1 : carry_out(&plan);
}

/* For `list`. The space's lock comes before the transfer's. */
static int record_branch(struct checkout *checkout)
{
    struct space *space = checkout->space;
    scoped_free char *ref = path_from_json(json_object_get(checkout->arrival, "branch"));
    const char *name = text_after(ref, "refs/heads/");
    if (!name || checkout->plain || text_equal(name, space->spec.project.branch))
        return 0;
    checkout_leave(checkout);
    if (space_lock(space) < 0)
        return -1;
    space->spec.project.branch = spec_text(&space->spec, name);
    return space_save(space);
}

int sync_run(struct space *space, const struct sync_options *options, struct sync *sync)
{
    *sync = (struct sync){
        .work = WORK_INIT, .asked = *options, .head = "kept", .conflicts = json_object()};
    struct checkout *checkout = &sync->checkout;
    if (checkout_open(space, &options->caps, checkout) < 0 ||
        work_open(checkout, true, &sync->work) < 0 || bring_news(sync) < 0)
        return -1;
    if (options->dry_run)
        return 0;
    if (sync->is_news && refs_read(checkout, &sync->work.refs) < 0)
        return -1;
    others_send(checkout, &sync->work.refs, arrival_id(checkout, "base"), false);
    return record_branch(checkout);
}
