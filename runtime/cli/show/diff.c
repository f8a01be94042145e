/*
 * Shows what `apply` would write. For a pipe or a file that is the exact patch. For a terminal it
 * is escaped, or the agent's text could redraw the screen and hide a change from its reviewer.
 */
#include "runtime/base/io.h"
#include "runtime/base/json.h"
#include "runtime/cli/output.h"
#include "runtime/cli/show/changes.h"
#include "runtime/cli/show/pager.h"
#include "runtime/client/code/baseline.h"
#include "runtime/client/code/code.h"
#include "runtime/client/code/consent.h"
#include "runtime/client/code/names.h"
#include "runtime/client/code/obstacles.h"
#include "runtime/client/code/patch.h"

#define BOLD "\033[1m"
#define RED "\033[31m"
#define GREEN "\033[32m"
#define CYAN "\033[36m"
#define YELLOW "\033[1;33m"
#define PLAIN "\033[m"

struct diff {
    struct checkout checkout;
    struct work work;
    object_id base, target;
    struct changes changes;
    bool colour;
};

static void diff_free(struct diff *diff)
{
    changes_free(&diff->changes);
    work_free(&diff->work);
    checkout_close(&diff->checkout);
}

static int choose(struct diff *diff, const struct args *args)
{
    object_id_copy(diff->base, diff->work.refs.id[REF_START]);
    if (!args_has(args, "all") &&
        baseline_choose(&diff->checkout, &diff->work, false, diff->base) < 0)
        return -1;
    return baseline_select(&diff->checkout, &diff->work, diff->base, args->words + 1, diff->target);
}

static int count_lines(struct diff *diff)
{
    scoped_process git = {0};
    struct program count = {
        .argv = ARGS("diff-tree", "-r", "-z", "--numstat", "--no-renames",
                     "--ignore-submodules=none", diff->base, diff->target, "--"),
        .output_limit = diff->checkout.caps.listing,
        .timeout_ms = diff->checkout.caps.timeout_ms,
        .progress = "counting lines",
    };
    if (git_run(&diff->work.objects, count, &git) < 0)
        return -1;
    for_each_path (entry, &LISTING(&git)) { /* "<added>\t<removed>\t<path>", or "-\t-\t<path>" */
        const char *removed = strchr(entry, '\t'),
                   *path = removed ? strchr(removed + 1, '\t') : NULL;
        struct change *change = path ? changes_find(&diff->changes, path + 1) : NULL;
        if (!change)
            continue;
        change->binary = *entry == '-';
        change->added = strtoul(entry, NULL, 10);
        change->removed = strtoul(removed, NULL, 10);
    }
    return 0;
}

static const char *ink(const struct diff *diff, const char *colour)
{
    return diff->colour ? colour : "";
}

static void write_stat(const struct diff *diff, FILE *to)
{
    size_t added = 0, removed = 0, count = diff->changes.count;
    for_each_change (change, &diff->changes) {
        scoped_free char *path = text_escape(change->path, strlen(change->path), "");
        scoped_free char *plus = text_format("+%zu", change->added);
        scoped_free char *minus = text_format("-%zu", change->removed);
        fprintf(to, "%s%c%s %c ", ink(diff, YELLOW), change->risk ? '!' : ' ', ink(diff, PLAIN),
                change_letter(change->old.mode, change->new.mode));
        if (change->binary)
            fprintf(to, "%13s", "binary");
        else
            fprintf(to, "%s%6s %s%6s%s", ink(diff, GREEN), plus, ink(diff, RED), minus,
                    ink(diff, PLAIN));
        fprintf(to, change->risk ? "  %s  (%s)\n" : "  %s\n", path, change->risk);
        added += change->added;
        removed += change->removed;
    }
    if (count > 0)
        fprintf(to, "%zu changed %s, +%zu -%zu\n", count, count == 1 ? "path" : "paths", added,
                removed);
}

static const char *colour_of(const char *line, bool *in_header)
{
    *in_header = text_after(line, "diff ") || (*in_header && *line != '@');
    return *in_header ? BOLD : *line == '@' ? CYAN : *line == '+' ? GREEN : *line == '-' ? RED : "";
}

static int write_for_terminal(const struct diff *diff, int *patch, FILE *to)
{
    scoped(file_close) FILE *from = fdopen(*patch, "r");
    if (!from)
        return fail_errno(ERR_PATCH_NOT_POSSIBLE, "cannot read the patch");
    fd_take(patch);
    summary_print_risks(to, &diff->changes, diff->colour);
    scoped_free char *line = NULL;
    size_t capacity = 0;
    bool in_header = false;
    for (ssize_t length; (length = getline(&line, &capacity, from)) > 0;) {
        const char *colour = ink(diff, colour_of(line, &in_header));
        scoped_free char *shown =
            text_escape(line, (size_t)length - (line[length - 1] == '\n'), "\t");
        fprintf(to, "%s%s%s\n", colour, shown, *colour ? PLAIN : "");
    }
    return 0;
}

static int build_patch(const struct diff *diff, bool exact)
{
    if (changes_check_bytes(&diff->checkout, &diff->changes) == 0)
        return patch_build(&diff->checkout, &diff->work, diff->base, diff->target, exact);
    return fail_hint("Raise --max-apply, name fewer paths, or list the files with --stat.");
}

/* Gives a file with what the user is to see. */
static int render(struct diff *diff, bool stat)
{
    bool terminal = isatty(STDOUT_FILENO);
    scoped_fd patch = stat ? -1 : build_patch(diff, !terminal);
    if (stat ? count_lines(diff) < 0 : patch < 0)
        return -1;
    if (!stat && !terminal) {
        summary_print_risks(stderr, &diff->changes, use_colour(STDERR_FILENO));
        return fd_take(&patch);
    }
    scoped_fd page = scratch_file(&diff->checkout, "page");
    scoped(file_close) FILE *to = page < 0 ? NULL : fopen(FD_PATH(page), "we");
    if (to && stat)
        write_stat(diff, to);
    else if (to && write_for_terminal(diff, &patch, to) < 0)
        return -1;
    if (!to || fflush(to) != 0 || ferror(to))
        return fail_errno(ERR_STORE_WRITE_FAILED, "cannot store the diff");
    return fd_take(&page);
}

static int print_as_json(struct diff *diff, bool stat)
{
    scoped_fd patch = stat ? -1 : build_patch(diff, true);
    if ((!stat && patch < 0) || count_lines(diff) < 0)
        return -1;
    json_auto_t *summary = summary_json(&diff->checkout, &diff->work, diff->base, &diff->changes);
    size_t index = 0, length = 0;
    for_each_change (change, &diff->changes)
        json_object_update_new(json_array_get(json_object_get(summary, "files"), index++),
                               json_pack("{sI sI sb}", "added", (json_int_t)change->added,
                                         "removed", (json_int_t)change->removed, "binary",
                                         change->binary));
    scoped_free char *text = stat ? NULL : read_all(patch, SIZE_MAX, &length);
    if (!stat && !text)
        return fail_errno(ERR_PATCH_NOT_POSSIBLE, "cannot read the patch");
    if (text)
        json_object_set_new(summary, "patch", json_text(text));
    return print_json(json_incref(summary));
}

int transfer_diff(struct space *space, const struct args *args)
{
    scoped(diff_free) struct diff diff = {.work = WORK_INIT, .colour = use_colour(STDOUT_FILENO)};
    struct checkout *checkout = &diff.checkout;
    bool stat = args_has(args, "stat");
    if (checkout_open(space, args, checkout) < 0 || bring_out(checkout, &diff.work) < 0)
        return -1;
    if (choose(&diff, args) < 0 ||
        changes_between(checkout, &diff.work, diff.base, diff.target, &diff.changes) < 0)
        return fail_with_warnings(checkout, args->json);
    if (changes_check_embedded(checkout, &diff.work, &diff.changes) < 0)
        checkout_warn(checkout, "%s", last_error()->message);
    consent_note_shown(checkout, diff.work.refs.id[REF_RESULT]);
    if (args->json)
        return print_as_json(&diff, stat);

    if (!text_equal(diff.base, diff.work.refs.id[REF_START]))
        checkout_warn(checkout, "%s; --all shows all of the work",
                      diff.changes.count ? "this is what your files lack"
                                         : "nothing is left to apply");
    else if (diff.changes.count == 0)
        checkout_warn(checkout, "space %s has no changes to show", space->id);
    scoped_fd page = render(&diff, stat);
    if (page < 0)
        return fail_with_warnings(checkout, false);
    scoped_free char *pager = git_text(&checkout->repo, ARGS("config", "core.pager"));
    checkout_leave(checkout); /* the user may apply while the pager is open */
    int shown = diff.changes.count > 0 ? pager_show(page, pager) : 0;
    checkout_print_warnings(checkout);
    return shown;
}
