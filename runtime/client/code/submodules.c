#include "runtime/client/code/submodules.h"

#include "runtime/base/io.h"
#include "runtime/base/tree.h"
#include "runtime/client/code/inside.h"
#include "runtime/client/code/objects.h"
#include "runtime/client/code/snapshot.h"

/* Adds "<commit>\t<path>" for each gitlink in a listing from ls-tree. */
static void find_gitlinks(const struct process *listing, const char *folder, struct paths *queue)
{
    for_each_path (entry, &LISTING(listing)) {
        const char *id = text_after(entry, "160000 commit "), *tab = strchr(entry, '\t');
        if (!id || !tab)
            continue;
        scoped_free char *item =
            text_format("%.*s\t%s%s%s", (int)(tab - id), id, folder, *folder ? "/" : "", tab + 1);
        paths_add(queue, item);
    }
}

static int list_tree(const struct repo *repo, const char *tree, struct process *listing)
{
    struct program list = {.argv = ARGS("ls-tree", "-r", "-z", tree),
                           .output_limit = MEBIBYTES(1024)};
    return git_run(repo, list, listing);
}

/* Leaves `tree` empty for a submodule that is not checked out. */
static int choose_tree(struct checkout *checkout, struct repo *repo, const char *scratch,
                       const char *commit, bool clean, object_id tree)
{
    scoped_free char *marker = text_format("%s/.git", repo->work_tree);
    scoped_free char *name = text_format("%s^{tree}", commit);
    if (access(marker, F_OK) < 0)
        return 0;
    if (clean) {
        git_resolve(repo, name, tree);
        return 0;
    }
    scoped_free char *own = git_common_dir(repo->work_tree);
    scoped(snapshot_free) struct snapshot snapshot = {0};
    repo->objects = scratch;
    if (!own || tree_remove(AT_FDCWD, scratch) < 0 || objects_borrow(checkout, scratch, own) < 0 ||
        snapshot_take(checkout, repo, &snapshot) < 0)
        return -1;
    checkout_warn_of(checkout, &snapshot.untracked,
                     "untracked files of a submodule went into the space");
    object_id_copy(tree, snapshot.files);
    return 0;
}

static int send_one(struct checkout *checkout, const char *item, bool clean, struct paths *queue,
                    json_t *sent)
{
    scoped_free char *commit = text_copy(item);
    char *path = strchrnul(commit, '\t');
    *path++ = '\0';
    scoped_free char *folder = text_format("%s/%s", checkout->top, path);
    scoped_free char *number = text_format("%zu", json_array_size(sent));
    scoped_free char *file = text_format("submodule-%s", number);
    scoped_free char *scratch = scratch_path(checkout, "submodule.git");
    struct repo repo = {.work_tree = folder};
    object_id tree = "";
    if (choose_tree(checkout, &repo, scratch, commit, clean, tree) < 0)
        return fail_context("submodule %s", path);
    json_array_append_new(sent, json_pack("{so ss}", "path", path_to_json(path), "tree", tree));
    if (!*tree)
        return replace_file_at(checkout->state, file, "", 0, false);

    scoped_process listing = {0};
    scoped_process inside = {0};
    scoped_free char *objects = objects_list(checkout, &repo, false, ARGS(tree, "--"));
    struct program unpack = {.argv = ARGS("submodule", path, tree, number)};
    if (!objects || list_tree(&repo, tree, &listing) < 0 ||
        replace_file_at(checkout->state, file, listing.out.text, listing.out.length, false) < 0 ||
        inside_send(checkout, unpack, &repo, objects, &inside) < 0)
        return fail_context("submodule %s", path);
    find_gitlinks(&listing, path, queue);
    return 0;
}

json_t *submodules_send(struct checkout *checkout, const char *start, bool clean)
{
    scoped_process listing = {0};
    if (list_tree(&(struct repo){.git_dir = checkout->refs_dir}, start, &listing) < 0)
        return NULL;
    scoped_paths queue = {0};
    find_gitlinks(&listing, "", &queue);
    json_auto_t *sent = json_array();
    for (size_t at = 0; at < queue.length; at += strlen(queue.text + at) + 1)
        if (send_one(checkout, queue.text + at, clean, &queue, sent) < 0)
            return NULL;

    scoped_paths filled = {0};
    scoped_paths empty = {0};
    for (size_t i = 0; i < json_array_size(sent); i++) {
        const json_t *submodule = json_array_get(sent, i);
        scoped_free char *path = path_from_json(json_object_get(submodule, "path"));
        paths_add(json_string_length(json_object_get(submodule, "tree")) ? &filled : &empty, path);
    }
    checkout_warn_of(checkout, &filled,
                     "submodules arrive as plain files, and `apply` leaves them alone");
    checkout_warn_of(checkout, &empty, "submodules that are not checked out arrive empty");
    return json_incref(sent);
}

int submodules_changed(const struct checkout *checkout, struct paths *changed)
{
    const json_t *submodules = json_object_get(checkout->arrival, "submodules");
    for (size_t i = 0; i < json_array_size(submodules); i++) {
        scoped_free char *path =
            path_from_json(json_object_get(json_array_get(submodules, i), "path"));
        scoped_free char *file = text_format("submodule-%zu", i);
        scoped_fd listing = openat(checkout->state, file, O_RDONLY | O_CLOEXEC);
        if (listing < 0)
            return fail_errno(ERR_SPACE_START_MISSING, "cannot read %s/%s", checkout->state_path,
                              file);

        scoped_process inside = {0};
        struct program compare = {.argv = ARGS("compare", path), .input_fd = listing};
        /* A submodule that was removed whole is a change that the result itself shows. */
        if (inside_run(checkout, compare, &inside) < 0 && inside.status != INSIDE_PROJECT_GONE)
            return -1;
        scoped_paths files = {0};
        paths_add_listing(&files, inside.out.text, inside.out.length);
        for_each_path (name, &files)
            paths_add_joined(changed, path, name);
    }
    return 0;
}
