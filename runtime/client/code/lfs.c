#include "runtime/client/code/lfs.h"

#include <sha2.h>
#include <sys/stat.h>

#include "runtime/base/io.h"
#include "runtime/client/code/changes.h"
#include "runtime/client/code/filters.h"
#include "runtime/client/code/inside.h"
#include "runtime/client/code/objects.h"

#define POINTER_START "version https://git-lfs.github.com/spec/v1\noid sha256:"
#define POINTER_LENGTH 160
#define DIGEST_LENGTH 64

struct pointer {
    char digest[DIGEST_LENGTH + 1];
    off_t size;
};

/* Only the plain form, which is the one that code.sh can write again. */
static bool parse_pointer(const char *text, size_t length, struct pointer *pointer)
{
    scoped_free char *copy = text_format("%.*s", (int)length, text);
    const char *digest = text_after(copy, POINTER_START);
    const char *size = digest && strspn(digest, LOWER_HEX) == DIGEST_LENGTH
                           ? text_after(digest + DIGEST_LENGTH, "\nsize ")
                           : NULL;
    if (!size || !text_equal(size + strspn(size, "0123456789"), "\n"))
        return false;
    text_put(pointer->digest, sizeof pointer->digest, "%.*s", DIGEST_LENGTH, digest);
    pointer->size = strtoll(size, NULL, 10);
    return true;
}

static int cat_files(const struct repo *repo, const char *form, const char *ids,
                     struct process *git)
{
    struct program cat = {.argv = ARGS("cat-file", "--buffer", form),
                          .input = ids,
                          .input_length = strlen(ids),
                          .output_limit = MEBIBYTES(1024)};
    return git_run(repo, cat, git);
}

/* An object from each of these blobs that is a pointer to [digest, size]. */
static json_t *read_pointers(const struct repo *repo, const char *ids)
{
    scoped_process sizes = {0};
    scoped_process texts = {0};
    if (cat_files(repo, "--batch-check=%(objectsize) %(objectname)", ids, &sizes) < 0)
        return NULL;
    scoped_free char *small = allocate(sizes.out.length + 1, 1);
    char *end = small;
    for (char *rest = sizes.out.text, *line; (line = strsep(&rest, "\n"));)
        if (strtoull(line, &line, 10) <= POINTER_LENGTH && *line && object_id_valid(line + 1))
            end = stpcpy(stpcpy(end, line + 1), "\n");
    if (cat_files(repo, "--batch=%(objectsize) %(objectname)", small, &texts) < 0)
        return NULL;
    json_t *pointers = json_object();
    for (char *at = texts.out.text; at && at < texts.out.text + texts.out.length;) {
        char *id = strsep(&at, "\n");
        size_t length = strtoul(id, &id, 10);
        struct pointer pointer;
        if (at && parse_pointer(at, length, &pointer))
            json_object_set_new(pointers, id + 1,
                                json_pack("[sI]", pointer.digest, (json_int_t)pointer.size));
        at = at ? at + length + 1 : NULL;
    }
    return pointers;
}

static char *find_store(const struct checkout *checkout)
{
    scoped_free char *named = git_text(&checkout->repo, ARGS("config", "lfs.storage"));
    return named && *named == '/'
               ? text_format("%s/objects", named)
               : text_format("%s/%s/objects", checkout->git_dir, named && *named ? named : "lfs");
}

static bool is_whole(const char *path, const json_t *pointer)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISREG(status.st_mode) &&
           status.st_size == json_integer_value(json_array_get(pointer, 1));
}

static const char *digest_of(const json_t *pointer)
{
    return json_string_value(json_array_get(pointer, 0));
}

static char *in_store(const char *store, const json_t *pointer)
{
    const char *digest = digest_of(pointer);
    char *path = text_format("%s/%.2s/%.2s/%s", store, digest, digest + 2, digest);
    if (is_whole(path, pointer))
        return path;
    free(path);
    return NULL;
}

static char *in_work_tree(const struct checkout *checkout, const char *name, const json_t *pointer)
{
    char digest[SHA256_DIGEST_STRING_LENGTH];
    scoped_free char *path = text_format("%s/%s", checkout->top, name);
    return is_whole(path, pointer) && text_equal(SHA256File(path, digest), digest_of(pointer))
               ? pointer_take(&path)
               : NULL;
}

int lfs_dangles(const struct checkout *checkout, const struct repo *repo, const char *blob)
{
    scoped_free char *line = text_format("%s\n", blob);
    json_auto_t *pointers = read_pointers(repo, line);
    const json_t *pointer = json_object_get(pointers, blob);
    if (!pointer)
        return pointers ? 0 : -1;
    scoped_free char *store = find_store(checkout);
    scoped_free char *content = in_store(store, pointer);
    return !content;
}

/* `sources` leads from each name in the tree to the file that has its content. */
static int write_tree(const struct checkout *checkout, const struct repo *repo, json_t *sources,
                      object_id tree)
{
    scoped_fd list = scratch_file(checkout, "lfs-sources");
    const char *name;
    json_t *source;
    json_object_foreach (sources, name, source) {
        scoped_free char *line = path_quoted_line(json_string_value(source));
        if (list < 0 || write_all(list, line, strlen(line)) < 0)
            return fail_errno(ERR_STORE_WRITE_FAILED, "cannot write in %s", checkout->state_path);
    }
    lseek(list, 0, SEEK_SET);
    scoped_process git = {0};
    struct program store = {
        .argv = ARGS(FLAT_MEMORY, "-c", "pack.compression=0", "-c", "core.looseCompression=0",
                     "hash-object", "-w", "--no-filters", "--stdin-paths"),
        .input_fd = list,
        .timeout_ms = checkout->caps.timeout_ms,
        .progress = "reading Git LFS files",
    };
    if (git_run(repo, store, &git) < 0)
        return -1;
    scoped_paths entries = {0};
    char *ids = git.out.text;
    json_object_foreach (sources, name, source)
        side_entry(&entries, name, &(struct side){.mode = MODE_FILE, .id = strsep(&ids, "\n")});
    if (git_feed(repo, ARGS("update-index", "-z", "--index-info"), &entries) < 0)
        return -1;
    return git_id(repo, ARGS("write-tree"), tree);
}

static int send_content(const struct checkout *checkout, const char *step, json_t *sources,
                        const struct paths *paths)
{
    scoped_free char *folder = scratch_path(checkout, "lfs.git");
    scoped_free char *list = scratch_path(checkout, "lfs-paths");
    const struct repo repo = {.git_dir = folder};
    json_object_set_new(sources, "paths", json_string_nocheck(list));
    object_id tree;
    if (replace_file_at(checkout->state, "scratch/lfs-paths", paths->text, paths->length, false) <
            0 ||
        git_init_bare(folder, checkout->format) < 0 ||
        write_tree(checkout, &repo, sources, tree) < 0)
        return -1;
    scoped_free char *objects = objects_list(checkout, &repo, false, ARGS(tree, "--"));
    scoped_process inside = {0};
    struct program fill = {
        .argv = ARGS(step, tree, arrival_id(checkout, "staged"), arrival_id(checkout, "start")),
        .progress = "copying Git LFS files into the space",
    };
    return objects ? inside_send(checkout, fill, &repo, objects, &inside) : -1;
}

static const char *lfs_blob(const json_t *file)
{
    bool is_lfs = text_equal(json_string_value(json_array_get(file, 0)), "lfs");
    return is_lfs ? json_string_value(json_array_get(file, 1)) : NULL;
}

/* `files` is as from filters_at_start(). */
static int send_pointed(struct checkout *checkout, const char *step, json_t *files)
{
    if (json_object_size(files) == 0)
        return files ? 0 : -1;
    scoped_free char *ids = allocate(json_object_size(files) + 1, sizeof(object_id));
    char *end = ids;
    const char *path;
    json_t *file;
    json_object_foreach (files, path, file)
        if (lfs_blob(file))
            end = stpcpy(stpcpy(end, lfs_blob(file)), "\n");
    json_auto_t *pointers = read_pointers(&(struct repo){.git_dir = checkout->refs_dir}, ids);
    if (!pointers)
        return -1;

    scoped_free char *store = find_store(checkout);
    json_auto_t *sources = json_object();
    scoped_paths filled = {0};
    scoped_paths lacking = {0};
    json_object_foreach (files, path, file) {
        const json_t *pointer = json_object_get(pointers, lfs_blob(file));
        if (!pointer)
            continue;
        scoped_free char *source =
            in_store(store, pointer) ?: in_work_tree(checkout, path, pointer);
        paths_add(source ? &filled : &lacking, path);
        if (source)
            json_object_set_new(sources, digest_of(pointer), json_string_nocheck(source));
    }
    checkout_warn_of(checkout, &lacking,
                     "Git LFS files arrive as pointers, since `git lfs pull` has not fetched them");
    return filled.count > 0 ? send_content(checkout, step, sources, &filled) : 0;
}

int lfs_send(struct checkout *checkout)
{
    json_auto_t *files = filters_at_start(checkout);
    return send_pointed(checkout, "lfs", files);
}

int lfs_send_changed(struct checkout *checkout, const struct changes *changes)
{
    scoped_paths paths = {0};
    for_each_change (change, changes)
        if (S_ISREG(change->new.mode))
            paths_add(&paths, change->path);
    /* Git would read the user's whole index first. */
    scoped_free char *no_index = scratch_path(checkout, "no-index");
    struct repo repo = checkout->repo;
    repo.index = no_index;
    json_auto_t *filters = filters_of(&repo, false, &paths);
    json_auto_t *files = filters ? json_object() : NULL;
    for_each_path (path, &paths)
        if (text_equal(filter_named(filters, path), "lfs"))
            json_object_set_new_nocheck(
                files, path, json_pack("[ss]", "lfs", changes_find(changes, path)->new.id));
    return send_pointed(checkout, "more_lfs", files);
}
