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
                       const char *commit, bool clean, struct paths *untracked, object_id tree)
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
    for_each_path (path, &snapshot.untracked)
        paths_add(untracked, path);
    object_id_copy(tree, snapshot.files);
    return 0;
}

/* The file in the state folder that lists the files of that entry of arrival's list. */
static char *listing_name(const json_t *submodules, size_t number)
{
    const char *name =
        json_string_value(json_object_get(json_array_get(submodules, number), "listing"));
    return name ? text_format("submodule-%s", name) : text_format("submodule-%zu", number);
}

static bool was_sent(const json_t *before, const json_t *submodule)
{
    for (size_t i = 0; i < json_array_size(before); i++) {
        const json_t *earlier = json_array_get(before, i);
        if (json_equal(json_object_get(earlier, "path"), json_object_get(submodule, "path")) &&
            json_equal(json_object_get(earlier, "tree"), json_object_get(submodule, "tree")))
            return true;
    }
    return false;
}

/* `before` is the list so far in a sync, whose listings must stay as they are; else NULL. */
static int send_one(struct checkout *checkout, const char *item, bool clean, const json_t *before,
                    struct paths *queue, json_t *sent)
{
    scoped_free char *commit = text_copy(item);
    char *path = strchrnul(commit, '\t');
    *path++ = '\0';
    scoped_free char *folder = text_format("%s/%s", checkout->top, path);
    scoped_free char *number = text_format("%zu", json_array_size(sent));
    scoped_free char *scratch = scratch_path(checkout, "submodule.git");
    struct repo repo = {.work_tree = folder};
    object_id tree = "";
    scoped_paths untracked = {0};
    if (choose_tree(checkout, &repo, scratch, commit, clean, &untracked, tree) < 0)
        return fail_context("submodule %s", path);
    json_t *submodule = json_pack("{so ss ss*}", "path", path_to_json(path), "tree", tree,
                                  "listing", before ? tree : NULL);
    json_array_append_new(sent, submodule);
    scoped_free char *file = listing_name(sent, json_array_size(sent) - 1);
    if (!*tree)
        return replace_file_at(checkout->state, file, "", 0, false);

    scoped_process listing = {0};
    scoped_process inside = {0};
    if (list_tree(&repo, tree, &listing) < 0 ||
        replace_file_at(checkout->state, file, listing.out.text, listing.out.length, false) < 0)
        return fail_context("submodule %s", path);
    find_gitlinks(&listing, path, queue);
    if (was_sent(before, submodule))
        return 0;
    checkout_warn_of(checkout, &untracked, "untracked files of a submodule went into the space");
    scoped_free char *objects = objects_list(checkout, &repo, false, ARGS(tree, "--"));
    struct program unpack = {.argv = before ? ARGS("more_submodule", tree)
                                            : ARGS("submodule", path, tree, number)};
    return !objects || inside_send(checkout, unpack, &repo, objects, &inside) < 0
               ? fail_context("submodule %s", path)
               : 0;
}

static json_t *send_all(struct checkout *checkout, const char *start, bool clean,
                        const json_t *before)
{
    scoped_process listing = {0};
    if (list_tree(&(struct repo){.git_dir = checkout->refs_dir}, start, &listing) < 0)
        return NULL;
    scoped_paths queue = {0};
    find_gitlinks(&listing, "", &queue);
    json_auto_t *sent = json_array();
    for (size_t at = 0; at < queue.length; at += strlen(queue.text + at) + 1)
        if (send_one(checkout, queue.text + at, clean, before, &queue, sent) < 0)
            return NULL;
    return json_incref(sent);
}

json_t *submodules_send(struct checkout *checkout, const char *start, bool clean)
{
    json_auto_t *sent = send_all(checkout, start, clean, NULL);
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

/* One tree with the files of all of them, each at its place in the project. */
static int join_listings(const struct checkout *checkout, const json_t *submodules, object_id tree)
{
    scoped_free char *index = scratch_path(checkout, "submodules-index");
    const struct repo repo = {.git_dir = checkout->refs_dir, .index = index};
    scoped_paths entries = {0};
    for (size_t i = 0; i < json_array_size(submodules); i++) {
        scoped_free char *folder =
            path_from_json(json_object_get(json_array_get(submodules, i), "path"));
        scoped_free char *file = listing_name(submodules, i);
        scoped_paths listing = {0};
        listing.text = read_file_at(checkout->state, file, MEBIBYTES(1024), &listing.length);
        if (!listing.text)
            return fail_errno(ERR_SPACE_START_MISSING, "cannot read %s/%s", checkout->state_path,
                              file);
        for_each_path (entry, &listing) {
            object_id id;
            scoped_free char *path = text_format("%s/%s", folder, objects_entry_path(entry, id));
            side_entry(&entries, path, &(struct side){(unsigned)strtoul(entry, NULL, 8), id, 0});
        }
    }
    unlink(index);
    return git_feed(&repo, ARGS("update-index", "-z", "--index-info"), &entries) < 0
               ? -1
               : git_id(&repo, ARGS("write-tree", "--missing-ok"), tree);
}

int submodules_sync(struct checkout *checkout, const struct changes *files, struct changes *changes)
{
    json_auto_t *before =
        json_incref(json_object_get(checkout->arrival, "submodules")) ?: json_array();
    scoped_paths gitlinks = {0};
    changes_nested(files, &gitlinks);
    if (json_array_size(before) + gitlinks.count == 0)
        return 0;
    json_t *now = send_all(
        checkout, arrival_id(checkout, "start"),
        checkout->space->spec.project.clean || arrival_is(checkout, "submodulesClean"), before);
    object_id old, new;
    if (json_object_set_new(checkout->arrival, "submodules", now) < 0 ||
        join_listings(checkout, before, old) < 0 || join_listings(checkout, now, new) < 0)
        return -1;
    return changes_list(checkout, &(struct repo){.git_dir = checkout->refs_dir}, old, new, changes);
}

int submodules_changed(const struct checkout *checkout, struct paths *changed)
{
    const json_t *submodules = json_object_get(checkout->arrival, "submodules");
    for (size_t i = 0; i < json_array_size(submodules); i++) {
        scoped_free char *path =
            path_from_json(json_object_get(json_array_get(submodules, i), "path"));
        scoped_free char *file = listing_name(submodules, i);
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
