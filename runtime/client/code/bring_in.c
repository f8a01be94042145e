/*
 * The way in. The user's state becomes a chain of up to three commits: the base (HEAD), what is
 * staged, and the start (every file that is not ignored). One pack carries them, with the history.
 * Inside, the start becomes the work tree, the staged tree the index, and the base HEAD.
 */
#include <sys/stat.h>

#include "runtime/base/io.h"
#include "runtime/base/tree.h"
#include "runtime/client/code/history.h"
#include "runtime/client/code/includes.h"
#include "runtime/client/code/inside.h"
#include "runtime/client/code/keys.h"
#include "runtime/client/code/leftovers.h"
#include "runtime/client/code/lfs.h"
#include "runtime/client/code/moved.h"
#include "runtime/client/code/objects.h"
#include "runtime/client/code/others.h"
#include "runtime/client/code/refs.h"
#include "runtime/client/code/seed.h"
#include "runtime/client/code/snapshot.h"
#include "runtime/client/code/steps.h"
#include "runtime/client/code/submodules.h"

#define IDENTITY_LENGTH 256

struct chain {
    struct repo repo; /* the user's, with new objects going to the scratch folder */
    object_id base, staged, start;
    object_id tree; /* of the newest of them so far */
    bool has_history, partial, read_only;
    char *raw_rules;
    struct absent absent;
};

static void chain_free(struct chain *chain)
{
    free(chain->raw_rules);
}

static int read_base(const struct checkout *checkout, struct chain *chain)
{
    if (!git_resolve(&checkout->repo, "HEAD", chain->base))
        return 0;
    scoped_free char *commit = git_text(&checkout->repo, ARGS("cat-file", "commit", chain->base));
    const char *tree = commit ? text_after(commit, "tree ") : NULL;
    if (!tree)
        return fail_context("cannot read HEAD");
    text_put(chain->tree, sizeof chain->tree, "%.*s", (int)strcspn(tree, "\n"), tree);
    chain->has_history = text_after(strchrnul(tree, '\n'), "\nparent ");
    return 0;
}

/* Makes `commit` hold the tree: the parent itself, if that already does. */
static int extend(struct chain *chain, const char *parent, const char *tree, const char *message,
                  object_id commit)
{
    object_id_copy(commit, parent);
    if (text_equal(tree, chain->tree))
        return 0;
    object_id_copy(chain->tree, tree);
    return git_id(
        &chain->repo,
        ARGS("commit-tree", "--no-gpg-sign", "-m", message, tree, *parent ? "-p" : NULL, parent),
        commit);
}

static int build_chain(struct checkout *checkout, bool clean, struct chain *chain)
{
    if (read_base(checkout, chain) < 0)
        return -1;
    if (clean) {
        object_id_copy(chain->staged, chain->base);
        object_id_copy(chain->start, chain->base);
        return 0;
    }
    scoped(snapshot_free) struct snapshot snapshot = {.keeps_raw = true};
    if (snapshot_take(checkout, &chain->repo, &snapshot) < 0)
        return -1;
    chain->raw_rules = snapshot_raw_rules(&snapshot);
    chain->absent = snapshot_find_absent(checkout);
    snapshot_warn(checkout, &snapshot);
    if (checkout->plain) {
        object_id_copy(snapshot.staged, snapshot.files);
        if (extend(chain, "", snapshot.files, "The folder as it arrived", chain->base) < 0)
            return -1;
    }
    if (extend(chain, chain->base, snapshot.staged, "Staged changes", chain->staged) < 0)
        return -1;
    return extend(chain, chain->staged, snapshot.files, "Unstaged and untracked files",
                  chain->start);
}

static int check_keys_stay(const struct checkout *checkout, const struct chain *chain)
{
    const char *const commits[] = {chain->base, chain->staged, chain->start};
    if (keys_check_commits(checkout, &chain->repo, commits, COUNT(commits)) < 0)
        return -1;
    if (chain->has_history &&
        keys_check_history(checkout, &checkout->repo, chain->partial, chain->base) < 0)
        return -1;
    return 0;
}

/* The value, or "" unless it is one line of a sensible length. */
static char *identity(const struct checkout *checkout, const char *key)
{
    scoped_free char *value = git_text(&checkout->repo, ARGS("config", "--get", key));
    bool usable = value && strlen(value) <= IDENTITY_LENGTH && !strpbrk(value, "\r\n");
    return text_copy(usable ? value : "");
}

static int fail_arrival(const struct checkout *checkout, const struct process *inside)
{
    if (inside->status != INSIDE_PATH_IN_USE)
        return fail_at_step(ERR_CODE_TRANSFER_FAILED, "files");
    error_set(ERR_SPACE_PATH_IN_USE, "%s already exists in the space", checkout->inner);
    return fail_hint("Move it aside there, or use a new space.");
}

static int send_files(struct checkout *checkout, const char *subfolder, struct first_pack *pack)
{
    scoped_free char *branch = path_from_json(json_object_get(checkout->arrival, "branch"));
    scoped_free char *name = identity(checkout, "user.name");
    scoped_free char *email = identity(checkout, "user.email");
    if (!*name || !*email)
        checkout_warn(checkout,
                      "git has no user.name or user.email here, so commits in the space need one");

    struct repo from = checkout->repo;
    from.objects = checkout->refs_dir;
    json_auto_t *seed = seed_of(checkout);
    if ((seed ? seed_plan(checkout, seed, &from, pack) : history_plan(checkout, &from, pack)) < 0)
        return fail_at_step(ERR_CODE_TRANSFER_FAILED, "files");
    scoped_process inside = {0};
    struct program arrive = {
        .argv = ARGS("arrive", pack->edges, arrival_id(checkout, "base"),
                     arrival_id(checkout, "staged"), arrival_id(checkout, "start"), branch,
                     subfolder, name, email, arrival_is(checkout, "partial") ? "partial" : "",
                     json_string_value(json_object_get(seed, "commit"))),
        .progress = "copying the project into the space",
    };
    return (pack->as_revisions ? inside_send_revisions : inside_send)(checkout, arrive, &from,
                                                                      pack->objects, &inside) == 0
               ? 0
               : fail_arrival(checkout, &inside);
}

static int finish_arrival(struct checkout *checkout, const char *subfolder, bool clean,
                          struct absent absent)
{
    scoped(first_pack_free) struct first_pack pack = {0};
    if (send_files(checkout, subfolder, &pack) < 0)
        return -1;
    if (!absent.lfs && lfs_send(checkout) < 0)
        return fail_at_step(ERR_CODE_TRANSFER_FAILED, "lfs");
    json_t *submodules = absent.submodules
                             ? json_array()
                             : submodules_send(checkout, arrival_id(checkout, "start"), clean);
    if (!submodules)
        return fail_at_step(ERR_CODE_UNFOLD_FAILED, "submodules");
    json_object_set_new(checkout->arrival, "submodules", submodules);
    if (includes_send(checkout) < 0)
        return -1;
    scoped_process inside = {0};
    struct program settle = {.argv = ARGS("settle", pack.rest_follows ? "follows" : "",
                                          arrival_is(checkout, "partial") ? "partial" : "")};
    if (inside_run(checkout, settle, &inside) < 0)
        return fail_arrival(checkout, &inside);
    others_send(checkout, &(struct refs){0}, arrival_id(checkout, "base"), pack.rest_follows);
    if (!pack.rest_follows && replace_file_at(checkout->state, "history", "", 0, false) < 0)
        return -1;
    scoped_free char *text = json_dumps(checkout->arrival, 0);
    return replace_file_at(checkout->state, "arrival.json", text, strlen(text), true);
}

/* A folder that git has never seen keeps its line endings, whatever the user's config says. */
static int make_repository(const struct checkout *checkout)
{
    if (tree_remove(checkout->state, "project.git") < 0 ||
        git_init_bare(checkout->git_dir, checkout->format) < 0)
        return -1;
    return git_do(&checkout->repo,
                  (struct program){.argv = ARGS("config", "core.autocrlf", "false")});
}

static int prepare_repository(const struct checkout *checkout)
{
    if (checkout->plain)
        return make_repository(checkout);
    if (!refs_anchor_in(checkout, checkout->git_dir, (object_id){0}))
        return 0;
    error_set(ERR_SPACE_REF_EXISTS, "%s has had a space with the id %s", checkout->top,
              checkout->space->id);
    return fail_hint("Choose another id, or delete the refs under refs/spacerun/spaces/%s/.",
                     checkout->space->id);
}

/*
 * Nothing can safely be taken out of the user's repository again, since their own commits may come
 * to share it. So large uncommitted files never go there: the space's state holds them, and with
 * them its refs. So it does for a repository that the user can only read.
 */
static int keep_chain(struct checkout *checkout, const struct chain *chain)
{
    const struct repo *from = &(struct repo){.git_dir = chain->repo.objects};
    scoped_free char *large = text_format("%s/" LARGE, checkout->state_path);
    uint64_t bytes = 0;
    if (chain->read_only) {
        if (objects_borrow(checkout, large, checkout->git_dir) < 0)
            return -1;
        checkout_locate(checkout);
        return objects_copy(checkout, from, chain->start, ARGS(chain->base), checkout->refs_dir);
    }
    if (checkout->plain || text_equal(chain->start, chain->base))
        return 0;
    if (tree_size(checkout->state, "scratch/new.git", &bytes) < 0)
        return -1;
    if (bytes < LARGE_BYTES) {
        /* With no tree named, git walks only the folders that differ. */
        scoped_paths revisions = {0};
        revisions_add(&revisions, "", chain->start);
        revisions_add(&revisions, "^", chain->base);
        return objects_copy_revisions(checkout, from, revisions.text, checkout->git_dir);
    }
    if (objects_copy(checkout, from, chain->staged, ARGS(chain->base), checkout->git_dir) < 0 ||
        refs_set_anchor(checkout, chain->staged) < 0 ||
        objects_borrow(checkout, large, checkout->git_dir) < 0)
        return -1;
    checkout_locate(checkout);
    return objects_copy(checkout, from, chain->start, ARGS(chain->staged), checkout->refs_dir);
}

static int bring_in(struct checkout *checkout)
{
    if (checkout_enter(checkout) < 0)
        return -1;
    bool clean = checkout->space->spec.project.clean;
    scoped_free char *subfolder = text_copy(checkout->space->spec.project.subfolder ?: "");
    scoped_free char *new_objects = scratch_path(checkout, "new.git");
    scoped(chain_free) struct chain chain = {.repo = checkout->repo};
    chain.repo.objects = checkout->plain ? NULL : new_objects;
    if (prepare_repository(checkout) < 0 ||
        (!checkout->plain && objects_borrow(checkout, new_objects, checkout->git_dir) < 0))
        return -1;
    chain.partial = !checkout->plain && objects_are_partial(&checkout->repo);
    chain.read_only = access(checkout->git_dir, W_OK) < 0;
    if (chain.partial)
        checkout_warn(checkout,
                      "this is a partial clone, and what git has not downloaded stays out");
    if (build_chain(checkout, clean, &chain) < 0)
        return fail_at_step(ERR_CODE_IN_FAILED, "snapshot");
    if (check_keys_stay(checkout, &chain) < 0)
        return -1;
    if (*subfolder)
        checkout_warn(checkout, "the whole repository at %s went into the space", checkout->top);

    /* The mark says that the refs with this id are ours to delete. */
    if (replace_file_at(checkout->state, "has-refs", "", 0, false) < 0 ||
        keep_chain(checkout, &chain) < 0 ||
        refs_set(checkout, &(struct refs){0}, REF_START, chain.start) < 0)
        return fail_at_step(ERR_CODE_IN_FAILED, "refs");
    tree_remove(checkout->state, "scratch/new.git");
    scoped_free char *branch = git_current_branch(&checkout->repo);
    json_decref(checkout->arrival);
    checkout->arrival = json_pack("{ss ss ss sb sb sb so so*}", "base", chain.base, "staged",
                                  chain.staged, "start", chain.start, "shallow", chain.has_history,
                                  "partial", chain.partial, "readOnly", chain.read_only, "branch",
                                  path_to_json(branch), "identity", moved_identity(checkout->top));
    json_object_set_new(checkout->arrival, "rawRules", path_to_json(chain.raw_rules ?: ""));
    return finish_arrival(checkout, subfolder, clean, chain.absent);
}

static int open_and_bring_in(struct space *space, const struct caps *caps)
{
    scoped_checkout checkout = {0};
    if (checkout_open(space, caps, &checkout) < 0)
        return -1;
    if (bring_in(&checkout) < 0) {
        struct error reason = *last_error();
        leftovers_of_arrival(&checkout);
        *last_error() = reason;
        return fail_context("cannot copy %s into the space", checkout.top);
    }
    waiting_write(checkout.waiting, 0);
    /* A copy for a dev container's build would only repeat those of the space itself. */
    if (!text_equal(space_label(space, "role"), "setup"))
        checkout_print_warnings(&checkout);
    return 0;
}

int transfer_bring_in(struct space *space)
{
    return open_and_bring_in(space, NULL);
}

static int check_vacant(const struct space *space)
{
    if (space->spec.project.far)
        return fail_project_elsewhere(space);
    if (space->spec.throwaway) {
        error_set(ERR_SPACE_PATH_IN_USE, "space %s is removed when its command ends", space->id);
        return fail_hint("Use `run --project`, or a space from `create`.");
    }
    if (faccessat(space->dir, "transfer/arrival.json", F_OK, 0) < 0)
        return 0;
    error_set(ERR_SPACE_PATH_IN_USE, "space %s has a project already", space->id);
    return fail_hint("A space holds one project. Create another space.");
}

int transfer_code_in(struct space *space, const struct project_options *options,
                     const struct caps *caps)
{
    struct space_spec *spec = &space->spec;
    if (space_lock(space) < 0 || check_vacant(space) < 0 || transfer_tidy(space) < 0)
        return -1;
    const struct space_spec before = *spec;
    json_auto_t *labels = json_copy(spec->labels);
    if (project_plan(space->store, spec, options) < 0 || space_save(space) < 0)
        return -1;
    if (open_and_bring_in(space, caps) < 0) {
        struct error reason = *last_error();
        spec->project = before.project;
        spec->workdir = before.workdir;
        json_object_clear(spec->labels);
        json_object_update(spec->labels, labels);
        space_save(space);
        *last_error() = reason;
        return -1;
    }
    space_unlock(space);
    return transfer_history(space);
}
