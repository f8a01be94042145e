/*
 * The space has none of the user's filters, so what the agent wrote is in clear text. Each version
 * of a file under a filter is cleaned here, and the commits are made again around the new blobs.
 */
#include "runtime/client/code/clean.h"

#include "runtime/base/io.h"
#include "runtime/client/code/disk.h"
#include "runtime/client/code/endings.h"
#include "runtime/client/code/filters.h"
#include "runtime/client/code/lfs.h"
#include "runtime/client/code/objects.h"
#include "runtime/client/code/rewrite.h"

#define MOST_SEARCHED 1000 /* paths whose earlier versions are looked up */

struct cleaning {
    struct checkout *checkout;
    const struct work *work;
    bool dry_run;
    json_t *on_disk, *filters; /* see filters_of() */
    json_t *stored;            /* the set of blobs that the user's filters have made */
    json_t *blobs;             /* see rewrite.h */
    struct paths changed, stripped;
};

static void cleaning_free(struct cleaning *cleaning)
{
    json_decref(cleaning->on_disk);
    json_decref(cleaning->filters);
    json_decref(cleaning->stored);
    json_decref(cleaning->blobs);
    paths_free(&cleaning->changed);
    paths_free(&cleaning->stripped);
}

static int refuse(const char *path, const char *filter, const char *hint)
{
    scoped_free char *shown = path_shown(path);
    scoped_free char *name = path_shown(filter);
    fail_as(ERR_FILTER_NOT_APPLIED);
    error_add_context("%s cannot go through your filter %s", shown, name);
    return fail_hint("No branch was made. %s", hint);
}

/* 1 if an earlier apply may have put the agent's attributes on the disk. */
static int has_agents_rules(const struct checkout *checkout, const struct work *work)
{
    for (size_t i = 0; i < work->applies.count; i++) {
        const struct step *step = &work->applies.steps[i];
        scoped(changes_free) struct changes applied = {0};
        if (changes_list(checkout, &work->objects, step->base, step->agreed, &applied) < 0)
            return -1;
        for_each_change (change, &applied)
            if (strcasecmp(basename(change->path), ".gitattributes") == 0)
                return 1;
    }
    return 0;
}

/*
 * G13. The rules are the user's: those of now, and where they say nothing, those that went in.
 * Once the agent's are on the disk, only what the user has staged counts as theirs.
 */
static int choose_filters(struct cleaning *cleaning, const struct paths *paths)
{
    struct checkout *checkout = cleaning->checkout;
    scoped_free char *index = scratch_path(checkout, "start-index");
    struct repo start;
    int agents = has_agents_rules(checkout, cleaning->work);
    if (agents < 0 || filters_read_start(checkout, index, &start) < 0 ||
        !(cleaning->filters = filters_of(&start, true, paths)) ||
        !(cleaning->on_disk = filters_of(&checkout->repo, false, paths)))
        return -1;
    json_auto_t *now =
        agents ? filters_of(&checkout->repo, true, paths) : json_incref(cleaning->on_disk);
    scoped_paths unheeded = {0};
    for_each_path (path, paths) {
        if (json_object_get(now, path))
            json_object_set_nocheck(cleaning->filters, path, json_object_get(now, path));
        if (filter_named(cleaning->on_disk, path) && !filter_named(cleaning->filters, path))
            paths_add(&unheeded, path);
    }
    checkout_warn_of(checkout, &unheeded,
                     "a .gitattributes that the agent has changed counts once you stage it, so no "
                     "filter ran for");
    return now ? 0 : -1;
}

/* A file that the agent has only moved, or set back, must not be encrypted twice. */
static int find_stored(struct cleaning *cleaning, const struct paths *paths)
{
    const struct checkout *checkout = cleaning->checkout;
    if (!(cleaning->stored = filters_stored_blobs(checkout)))
        return -1;
    const char *const fixed[] = {"--literal-pathspecs",
                                 "rev-list",
                                 "--objects",
                                 "--no-object-names",
                                 "--missing=allow-any",
                                 "--full-history",
                                 cleaning->work->refs.id[REF_START],
                                 "--"};
    const char *argv[COUNT(fixed) + MOST_SEARCHED + 1] = {0};
    memcpy(argv, fixed, sizeof fixed);
    size_t used = COUNT(fixed);
    for_each_path (path, paths)
        if (filter_named(cleaning->filters, path) && used + 1 < COUNT(argv))
            argv[used++] = path;
    /* A clone without its old trees cannot be searched, and the space had none of them either. */
    scoped_free char *versions = git_text(&cleaning->work->objects, argv);
    for (char *rest = versions, *id; (id = strsep(&rest, "\n"));)
        json_object_set_new(cleaning->stored, id, json_true());
    return 0;
}

static bool has_command(const struct cleaning *cleaning, const char *filter, const char *kind)
{
    scoped_free char *key = text_format("filter.%s.%s", filter, kind);
    scoped_free char *command = git_text(&cleaning->checkout->repo, ARGS("config", "--get", key));
    return command && *command;
}

/* Runs `git VERB OPTION LAST --path=PATH` so that the filter runs, and its failure is git's. */
static int run_filtered(const struct cleaning *cleaning, const char *path, const char *const *words,
                        struct program call, struct process *git)
{
    const struct checkout *checkout = cleaning->checkout;
    const char *filter = filter_named(cleaning->filters, path);
    scoped_free char *rule = text_format("* filter=%s\n", filter);
    scoped_free char *rules =
        text_format("core.attributesFile=%s/scratch/rule", checkout->state_path);
    scoped_free char *required = text_format("filter.%s.required=true", filter);
    scoped_free char *store = text_format("lfs.storage=%s/scratch/lfs", checkout->state_path);
    scoped_free char *option = text_format("--path=%s", path);
    if (replace_file_at(checkout->state, "scratch/rule", rule, strlen(rule), false) < 0)
        return -1;
    call.argv = ARGS("-c", rules, "-c", required, "-c", cleaning->dry_run ? store : required, "-c",
                     "core.safecrlf=false", words[0], words[1], option, words[2]);
    call.timeout_ms = checkout->caps.timeout_ms;
    call.progress = "running your filters";
    return git_run(&cleaning->work->project, call, git);
}

static bool comes_back(const struct cleaning *cleaning, const struct change *change,
                       const char *blob)
{
    const struct checkout *checkout = cleaning->checkout;
    scoped_fd file = scratch_file(checkout, "smudged");
    scoped_process git = {0};
    if (file < 0 || run_filtered(cleaning, change->path, ARGS("cat-file", "--filters", blob),
                                 (struct program){.output_fd = file}, &git) < 0)
        return false;
    struct file found = disk_look(checkout, checkout->state, "scratch/smudged");
    return text_equal(found.id, change->new.id);
}

static int clean_one(struct cleaning *cleaning, const struct change *change, const char *filter)
{
    const char *path = change->path;
    const json_t *on_disk = json_object_get(cleaning->on_disk, path);
    if (on_disk && !text_equal(json_string_value(on_disk), filter)) {
        error_set(ERR_FILTER_NOT_APPLIED, "a .gitattributes of the agent's says otherwise");
        return refuse(path, filter, "Stage that file, or take it back.");
    }
    if (!has_command(cleaning, filter, "clean") && !has_command(cleaning, filter, "process")) {
        if (has_command(cleaning, filter, "smudge"))
            return 0;
        error_set(ERR_FILTER_NOT_APPLIED, "git has no command for it here");
        return refuse(path, filter,
                      "Set it up, as with `git lfs install` or `git-crypt unlock`. To commit the "
                      "file as it is, set filter.NAME.clean to `cat`.");
    }
    scoped_fd file =
        objects_open_blob(cleaning->checkout, &cleaning->work->objects, change->new.id);
    if (file < 0)
        return -1;
    scoped_process git = {0};
    if (run_filtered(cleaning, path, ARGS("hash-object", "-w", "--stdin"),
                     (struct program){.input_fd = file}, &git) < 0)
        return refuse(path, filter, "Mend the filter, or use `apply` without --branch.");
    const char *blob = strsep(&(char *){git.out.text}, "\n");
    rewrite_note(cleaning->blobs, change, blob);
    if (text_equal(blob, change->new.id))
        return 0;
    paths_add_once(&cleaning->changed, path);
    if (!comes_back(cleaning, change, blob))
        paths_add_once(&cleaning->stripped, path);
    return 0;
}

/* A git-lfs in the space commits pointers. The content comes out only if a version has it too. */
static int check_pointer(const struct cleaning *cleaning, const struct change *change)
{
    const char *key;
    json_t *blob;
    json_object_foreach (cleaning->blobs, key, blob)
        if (text_equal(json_string_value(blob), change->new.id) && !text_after(key, change->new.id))
            return 0;
    int dangles = lfs_dangles(cleaning->checkout, &cleaning->work->objects, change->new.id);
    if (dangles <= 0)
        return dangles;
    error_set(ERR_FILTER_NOT_APPLIED,
              "a commit has a pointer to content that is only in the space");
    return refuse(change->path, "lfs",
                  "Squash those commits in the space, or use `apply` without --branch.");
}

/* The filter for a version that the agent wrote, else NULL. */
static const char *filter_due(const struct cleaning *cleaning, const struct change *change)
{
    return S_ISREG(change->new.mode) && !json_object_get(cleaning->stored, change->new.id)
               ? filter_named(cleaning->filters, change->path)
               : NULL;
}

static int clean_blobs(struct cleaning *cleaning, const struct changes *changes)
{
    scoped_paths paths = {0};
    for_each_change (change, changes)
        if (change == changes->items || !text_equal(change->path, change[-1].path))
            paths_add(&paths, change->path);
    if (choose_filters(cleaning, &paths) < 0)
        return -1;
    if (json_object_size(cleaning->filters) == 0)
        return 0;
    if (find_stored(cleaning, &paths) < 0)
        return -1;
    for_each_change (change, changes) {
        const char *filter = filter_due(cleaning, change);
        if (filter && !rewrite_noted(cleaning->blobs, change) &&
            clean_one(cleaning, change, filter) < 0)
            return -1;
    }
    for_each_change (change, changes)
        if (text_equal(filter_due(cleaning, change), "lfs") &&
            text_equal(rewrite_noted(cleaning->blobs, change), change->new.id) &&
            check_pointer(cleaning, change) < 0)
            return -1;
    return 0;
}

int clean_commits(struct checkout *checkout, const struct work *work, bool dry_run,
                  struct cleaned *cleaned)
{
    const char *result = work->refs.id[REF_RESULT];
    scoped(cleaning_free) struct cleaning cleaning = {checkout, work, dry_run,
                                                      .blobs = json_object()};
    scoped_free char *commits = rewrite_list(work, result);
    scoped(changes_free) struct changes changes = {0};
    if (!commits || changes_in_commits(checkout, &work->objects, commits, &changes) < 0 ||
        clean_blobs(&cleaning, &changes) < 0 ||
        endings_normalise(checkout, work, &changes, cleaning.blobs, &cleaning.changed) < 0)
        return -1;
    object_id_copy(cleaned->tip, result);
    cleaned->lossy = cleaning.stripped.count > 0;
    checkout_warn_of(checkout, &cleaning.changed,
                     "commits have new ids, because your filters or line-ending rules changed");
    checkout_warn_of(checkout, &cleaning.stripped,
                     "the space still holds what your filters took out of");
    return cleaning.changed.count == 0
               ? 0
               : rewrite_commits(checkout, work, commits, cleaning.blobs, cleaned->tip);
}
