#include "runtime/client/code/filters.h"

#include "runtime/client/code/objects.h"
#include "runtime/client/code/refs.h"

json_t *filters_of(const struct repo *repo, bool cached, const struct paths *paths)
{
    scoped_process git = {0};
    struct program ask = {
        .argv = ARGS("check-attr", "-z", "--stdin", cached ? "--cached" : "--stdin", "filter"),
        .input = paths->text,
        .input_length = paths->length,
        .output_limit = MEBIBYTES(2048),
    };
    if (paths->count > 0 && git_run(repo, ask, &git) < 0)
        return NULL;
    json_t *filters = json_object();
    const char *path = NULL;
    size_t number = 0;
    for_each_path (field, &LISTING(&git)) { /* the path, "filter", the value */
        size_t place = number++ % 3;
        if (place == 0)
            path = field;
        if (place != 2 || text_equal(field, "unspecified"))
            continue;
        bool named = !text_equal(field, "unset") && !text_equal(field, "set");
        json_object_set_new_nocheck(filters, path, json_string_nocheck(named ? field : ""));
    }
    return filters;
}

const char *filter_named(const json_t *filters, const char *path)
{
    const char *name = json_string_value(json_object_get(filters, path));
    return name && *name ? name : NULL;
}

int filters_read_start(const struct checkout *checkout, const char *index, struct repo *repo)
{
    struct repo own = {.git_dir = checkout->refs_dir, .index = index};
    *repo = checkout->repo;
    repo->objects = checkout->refs_dir;
    repo->index = index;
    return git_do(&own, (struct program){.argv = ARGS("-c", "core.sparseCheckout=false",
                                                      "read-tree", arrival_id(checkout, "start"))});
}

json_t *filters_at_start(const struct checkout *checkout)
{
    scoped_paths entries = {0};
    scoped_paths files = {0};
    object_id blob;
    if (objects_list_files(checkout, &(struct repo){.git_dir = checkout->refs_dir},
                           arrival_is(checkout, "partial"), arrival_id(checkout, "start"),
                           &entries) < 0)
        return NULL;
    for_each_path (entry, &entries)
        if (text_after(entry, "100"))
            paths_add(&files, objects_entry_path(entry, blob));
    json_auto_t *filters = filters_of(&checkout->repo, false, &files);
    if (!filters)
        return NULL;
    json_t *found = json_object();
    for_each_path (entry, &entries) {
        const char *path = objects_entry_path(entry, blob), *name = filter_named(filters, path);
        if (name)
            json_object_set_new_nocheck(found, path,
                                        json_pack("[os]", json_string_nocheck(name), blob));
    }
    return found;
}

json_t *filters_stored_blobs(const struct checkout *checkout)
{
    json_auto_t *files = filters_at_start(checkout);
    json_t *blobs = files ? json_object() : NULL, *file;
    const char *path;
    json_object_foreach (files, path, file)
        json_object_set_new(blobs, json_string_value(json_array_get(file, 1)), json_true());
    struct refs refs;
    if (!blobs || refs_read(checkout, &refs) < 0 || !*refs.id[REF_OTHERS])
        return blobs;
    /* The agent may have merged another branch of the user's. */
    scoped_free char *others =
        objects_list(checkout, &(struct repo){.git_dir = checkout->refs_dir}, true,
                     ARGS(refs.id[REF_OTHERS], "--not", refs.id[REF_START], "--"));
    for (char *rest = others, *id; (id = strsep(&rest, "\n"));)
        json_object_set_new(blobs, id, json_true());
    return blobs;
}
