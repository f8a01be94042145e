#include "runtime/client/code/seed.h"

#include <sys/file.h>
#include <sys/stat.h>

#include "runtime/base/io.h"
#include "runtime/base/json.h"
#include "runtime/base/tree.h"
#include "runtime/client/code/inside.h"
#include "runtime/client/code/objects.h"
#include "runtime/host/store/seeds.h"

#define NOTE "seed.json"
#define INDEX_ENTRY_BYTES 80 /* about */
#define FEWEST_FILES 500

static size_t about_the_files(const struct checkout *checkout)
{
    struct stat found;
    scoped_free char *index = text_format("%s/index", checkout->git_dir);
    return stat(index, &found) < 0 ? 0 : (size_t)found.st_size / INDEX_ENTRY_BYTES;
}

bool seed_is_wanted(const struct checkout *checkout, object_id head)
{
    return !checkout->plain && about_the_files(checkout) >= FEWEST_FILES &&
           git_resolve(&checkout->repo, "HEAD", head) && !objects_are_partial(&checkout->repo);
}

static bool descends(const struct checkout *checkout, const char *head, const char *commit)
{
    return text_equal(head, commit) || git_is_ancestor(&checkout->repo, commit, head);
}

bool seed_fits(const struct checkout *checkout, const json_t *seed, const char *head)
{
    const char *commit = text_in(seed, "commit");
    if (!object_id_valid(commit) || !descends(checkout, head, commit))
        return false;
    /* A shallow clone may have been deepened, or cut. */
    scoped_free char *edges = history_edges(checkout, commit);
    if (!text_equal(edges, text_in(seed, "edges")))
        return false;
    if (text_equal(head, commit))
        return true;
    scoped_free char *changed =
        git_text(&checkout->repo, ARGS("diff-tree", "-r", "--name-only", commit, head, "--"));
    size_t count = 0;
    for (const char *at = changed; at && (at = strchr(at, '\n')); at++)
        count++;
    return changed && count < about_the_files(checkout) / 10;
}

json_t *seed_check_out(struct checkout *checkout, const char *head)
{
    scoped(first_pack_free) struct first_pack pack = {0};
    scoped_process inside = {0};
    scoped_free char *parent = text_format("%s^", head), *edges = history_edges(checkout, head);
    checkout->arrival = json_pack("{ss ss ss sb}", "base", head, "staged", head, "start", head,
                                  "shallow", git_resolve(&checkout->repo, parent, (object_id){0}));
    if (!edges || history_plan(checkout, &checkout->repo, &pack) < 0 ||
        json_array_size(checkout->warnings) > 0)
        return NULL;
    struct program seed = {.argv = ARGS("seed", edges, head), .progress = "copying the project"};
    if (inside_send(checkout, seed, &checkout->repo, pack.objects, &inside) < 0)
        return NULL;
    return json_pack("{ss ss sb s[]}", "commit", head, "edges", edges, "hasHistory",
                     !pack.rest_follows, "shared");
}

int seed_note(const struct checkout *checkout, const json_t *seed, const char *head)
{
    json_auto_t *note = json_deep_copy(seed);
    json_object_set_new(note, "head", json_string(head));
    scoped_free char *text = json_dumps(note, 0);
    return replace_file_at(checkout->state, NOTE, text, strlen(text), false);
}

json_t *seed_of(const struct checkout *checkout)
{
    scoped_free char *text = read_file_at(checkout->state, NOTE, MEBIBYTES(1), NULL);
    return text ? json_loads(text, 0, NULL) : NULL;
}

/* A walk would leave out what any ancestor's tree has, and this seed has only its commit's. */
static char *beside_its_files(const struct checkout *checkout, const struct repo *from,
                              const char *commit)
{
    static const char *const ours[] = {"start", "staged", "base"};
    char trees[COUNT(ours) + 1][sizeof(object_id) + 8];
    for (size_t i = 0; i < COUNT(trees); i++)
        text_put(trees[i], sizeof trees[i], "%s^{tree}",
                 i < COUNT(ours) ? arrival_id(checkout, ours[i]) : commit);
    scoped_free char *commits =
        objects_list(checkout, from, false,
                     ARGS("--filter=tree:0", arrival_id(checkout, "start"), "--not", commit, "--"));
    scoped_free char *files =
        commits ? objects_list(checkout, from, false,
                               ARGS(trees[0], trees[1], trees[2], "--not", trees[3], "--"))
                : NULL;
    return files ? text_format("%s%s", commits, files) : NULL;
}

int seed_plan(struct checkout *checkout, const json_t *seed, const struct repo *from,
              struct first_pack *pack)
{
    const char *commit = text_in(seed, "commit"), *base = arrival_id(checkout, "base");
    if (!text_equal(base, text_in(seed, "head")) && !descends(checkout, base, commit)) {
        error_set(ERR_GIT_COMMAND_FAILED, "HEAD moved while the project was copied");
        return fail_hint("Try again.");
    }
    bool has_history = json_is_true(json_object_get(seed, "hasHistory"));
    pack->rest_follows = *shallow_edge(checkout) && !(has_history && history_is_small(checkout));
    pack->edges = history_edges(checkout, base);
    pack->as_revisions = has_history;
    pack->objects = has_history ? text_format("%s\n^%s\n", arrival_id(checkout, "start"), commit)
                                : beside_its_files(checkout, from, commit);
    return pack->edges && pack->objects ? 0 : -1;
}

static int write_history(const struct checkout *checkout, const char *commit,
                         const struct draft *draft)
{
    const char *const parts[] = {"layer", "work",    checkout->space->spec.project.folder,
                                 ".git",  "objects", "pack"};
    scoped_fd folder = open_dir_at(draft->dir, ".");
    for (size_t i = 0; i < COUNT(parts); i++) {
        scoped_fd above = fd_take(&folder);
        if (mkdirat(above, parts[i], 0700) < 0 || fchmodat(above, parts[i], 0755, 0) < 0 ||
            (folder = open_dir_at(above, parts[i])) < 0)
            return -1;
    }
    uid_t owner;
    scoped_free char *place = realpath(FD_PATH(folder), NULL),
                     *name = text_format("%s/pack", place ?: "");
    scoped_free char *revisions = text_format("%s\n", commit);
    struct program pack = {.argv = ARGS(FLAT_MEMORY, "pack-objects", "--revs", "--quiet",
                                        "--delta-base-offset", "--window=0", name),
                           .input = revisions,
                           .input_length = strlen(revisions),
                           .timeout_ms = 3 * checkout->caps.timeout_ms};
    /* git would make its draft among the user's objects. */
    scoped_free char *borrower =
        text_format("%s/%s/borrower", checkout->space->store->path, draft->path);
    if (!place || objects_borrow(checkout, borrower, checkout->git_dir) < 0 ||
        git_do(&(struct repo){.git_dir = borrower}, pack) < 0 ||
        shared_owner(checkout->space, &owner) < 0)
        return -1;
    return owner ? tree_give(draft->dir, "layer/work", owner, owner) : 0;
}

static json_t *find_without_history(const struct store *store, int seeds, const json_t *ours)
{
    json_auto_t *all = seeds_list(store, seeds);
    for (size_t i = 0; i < json_array_size(all); i++)
        if (json_equal(json_object_get(json_array_get(all, i), "shared"),
                       json_object_get(ours, "shared")))
            return json_incref(json_array_get(all, i));
    return NULL;
}

/* No lock is held while git works, since new spaces would wait for it. */
void seed_add_history(const struct checkout *checkout)
{
    const struct store *store = checkout->space->store;
    json_auto_t *ours = seed_of(checkout);
    if (!ours || json_is_true(json_object_get(ours, "hasHistory")))
        return;
    scoped(draft_end) struct draft draft = DRAFT_INIT;
    scoped_fd seeds = seeds_lock(checkout->space);
    json_auto_t *wanting = seeds < 0 ? NULL : find_without_history(store, seeds, ours);
    scoped_free char *edges = history_edges(checkout, text_in(ours, "commit"));
    scoped_fd turn = openat(seeds, text_in(ours, "commit"), O_RDONLY | O_CLOEXEC);
    fd_close(&seeds);
    if (!wanting || !text_equal(edges, text_in(ours, "edges")) ||
        flock(turn, LOCK_EX | LOCK_NB) < 0 || draft_begin(store, &draft) < 0 ||
        write_history(checkout, text_in(ours, "commit"), &draft) < 0 ||
        (seeds = seeds_lock(checkout->space)) < 0)
        return;
    json_auto_t *seed = find_without_history(store, seeds, ours);
    if (json_object_set_new(seed, "hasHistory", json_true()) == 0)
        seed_add_layer(store, seeds, seed, &draft);
}
