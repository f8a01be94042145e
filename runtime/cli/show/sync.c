#include "runtime/cli/show/sync.h"

#include "runtime/cli/output.h"
#include "runtime/cli/show/changes.h"
#include "runtime/client/code/apply.h"

#define MOST_LISTED 100

static const char *conflict_in(const struct sync *sync, const char *path)
{
    return json_string_value(json_object_get(sync->conflicts, path));
}

static void print_path(FILE *to, char letter, const char *path, const char *conflict)
{
    scoped_free char *shown = text_escape(path, strlen(path), "");
    fprintf(to, conflict ? "  %c %s  (%s)\n" : "  %c %s\n", conflict ? 'C' : letter, shown,
            conflict);
}

static int print_as_json(const struct sync *sync)
{
    const struct changes *lists[] = {&sync->files, &sync->in_submodules};
    scoped_paths conflicts = sync_conflicts(sync);
    json_t *files = json_array();
    for (size_t i = 0; i < COUNT(lists); i++)
        for_each_change (change, lists[i]) {
            char letter = change_letter(change->old.mode, change->new.mode);
            json_array_append_new(files, json_pack("{so ss# ss?}", "path", json_text(change->path),
                                                   "status", &letter, 1, "conflict",
                                                   conflict_in(sync, change->path)));
        }
    return print_json(json_pack("{ss sb sI ss so so sb sO}", "id", sync->checkout.space->id,
                                "changed", sync->is_news, "commits", (json_int_t)sync->commits,
                                "head", sync->head, "files", files, "conflicts",
                                paths_json(&conflicts), "dryRun", sync->asked.dry_run, "warnings",
                                sync->checkout.warnings));
}

static void print_as_text(const struct sync *sync)
{
    const struct changes *lists[] = {&sync->files, &sync->in_submodules};
    const char *space = space_word(sync->checkout.space);
    size_t count = sync->files.count + sync->in_submodules.count, listed = 0, left_out = 0;
    if (!sync->is_news) {
        printf("Nothing new: space %s has all that your project has\n", space);
        return;
    }
    printf("%s ", sync->asked.dry_run ? "Would bring" : "Brought");
    if (sync->commits > 0)
        printf("%zu commit%s and ", sync->commits, sync->commits == 1 ? "" : "s");
    printf("%zu changed path%s into space %s\n", count, count == 1 ? "" : "s", space);
    for (size_t i = 0; i < COUNT(lists); i++)
        for_each_change (change, lists[i]) {
            const char *conflict = conflict_in(sync, change->path);
            if (conflict || listed++ < MOST_LISTED)
                print_path(stdout, change_letter(change->old.mode, change->new.mode), change->path,
                           conflict);
            else
                left_out++;
        }
    if (left_out > 0)
        printf("  and %zu more\n", left_out);
    if (text_equal(sync->head, "merged"))
        puts("A merge commit joins the agent's commits with yours.");
    else if (text_equal(sync->head, "replayed"))
        puts("Your history has changed, so the agent's commits are made again on top of it.");
}

int show_failed_sync(struct sync *sync, bool as_json)
{
    const char *path;
    json_t *reason;
    if (!as_json && error_is(ERR_CHANGES_DO_NOT_APPLY))
        json_object_foreach (sync->conflicts, path, reason)
            print_path(stderr, 'C', path, json_string_value(reason));
    return fail_with_warnings(&sync->checkout, as_json);
}

int show_sync(struct sync *sync, bool as_json)
{
    if (as_json && print_as_json(sync) < 0)
        return -1;
    if (!as_json) {
        print_as_text(sync);
        fflush(stdout);
        checkout_print_warnings(&sync->checkout);
    }
    scoped_paths conflicts = sync_conflicts(sync);
    if (conflicts.count == 0)
        return 0;
    if (sync->asked.dry_run)
        return fail_conflicts(&conflicts, ERR_CHANGES_HAVE_CONFLICTS,
                              "there would be conflicts to resolve in");
    fail_conflicts(&conflicts, ERR_CHANGES_HAVE_CONFLICTS, "there are conflicts to resolve in");
    return fail_hint("Have the agent edit the files with markers. A file that could not be merged "
                     "is as the agent had it, and `apply` would put that in the place of yours.");
}
