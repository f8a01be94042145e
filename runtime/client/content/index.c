#include "runtime/client/content/image.h"

#include <stdio.h>
#include <sys/stat.h>

#include "policy/reference.h"
#include "runtime/base/clock.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/base/tree.h"

#define INDEX "images/index.json"
#define MAX_INDEX_BYTES (64 << 20)
#define MIN_ID_PREFIX 4
#define ROOT_SIZE (sizeof "images/" + DIGEST_LENGTH)
#define ROOT_OF(id) root_of((char[ROOT_SIZE]){0}, id)

static const char *root_of(char out[ROOT_SIZE], const char *id)
{
    text_put(out, ROOT_SIZE, "images/%s", id);
    return out;
}

static bool is_id(const char *text)
{
    return text_made_of(text, LOWER_HEX, DIGEST_LENGTH, DIGEST_LENGTH);
}

static json_t *index_read(const struct store *store)
{
    scoped_free char *text = read_file_at(store->dir, INDEX, MAX_INDEX_BYTES, NULL);
    if (!text && errno == ENOENT)
        return json_object();
    if (!text) {
        error_set_errno(ERR_STORE_UNUSABLE, "cannot read %s/" INDEX, store->path);
        return NULL;
    }
    json_auto_t *index = json_loads(text, 0, NULL);
    bool sound = json_is_object(index);
    const char *id;
    json_t *image;
    json_object_foreach (index, id, image)
        sound = sound && is_id(id) && json_is_array(json_object_get(image, "names"));
    if (sound)
        return json_incref(index);
    error_set(ERR_STORE_DAMAGED, "%s/" INDEX " is damaged", store->path);
    error_set_hint("Delete that file and import the images again. Existing spaces keep working.");
    return NULL;
}

static int index_write(int images, const json_t *index)
{
    scoped_free char *text = json_dumps(index, JSON_COMPACT);
    return replace_file_at(images, "index.json", text, strlen(text), true);
}

/* Where the image has that name among its names, or -1. */
static int name_position(const json_t *image, const char *name)
{
    const json_t *names = json_object_get(image, "names");
    for (size_t i = 0; i < json_array_size(names); i++)
        if (text_equal(json_string_value(json_array_get(names, i)), name))
            return (int)i;
    return -1;
}

static const char *id_named(json_t *index, const char *name)
{
    const char *id;
    json_t *image;
    json_object_foreach (index, id, image)
        if (name_position(image, name) >= 0)
            return id;
    return NULL;
}

/*
 * The id that the reference means. `name` is left empty when it was given as an id.
 *
 * An archive picks its own names, and "sha256:HEX" is a valid one. So a name never wins over an id.
 */
static const char *index_find(json_t *index, const char *reference, char name[REFERENCE_SIZE])
{
    const char *id, *prefix = text_after(reference, "sha256:") ?: reference;
    json_t *image;
    if (reference_canonical(reference, name) < 0)
        return NULL;
    bool is_prefix = text_made_of(prefix, LOWER_HEX, MIN_ID_PREFIX, DIGEST_LENGTH);
    bool only_id = is_prefix && (prefix != reference || is_id(prefix));
    const char *found = only_id ? NULL : id_named(index, name);
    if (!found)
        *name = '\0';
    json_object_foreach (index, id, image) {
        if (!is_prefix || !text_after(id, prefix) || text_equal(id, found))
            continue;
        if (found) {
            error_set(ERR_IMAGE_AMBIGUOUS, "%s stands for both %s and %s", reference, found, id);
            error_set_hint("Give the whole id, or the name with its tag.");
            return NULL;
        }
        found = id;
    }
    if (!found) {
        error_set(ERR_IMAGE_NOT_FOUND, "there is no image %s here", reference);
        error_set_hint("Fetch it with `spacerun image pull %s`, or see `spacerun image list`.",
                       reference);
    }
    return found;
}

int image_choose(const struct store *store, const char *reference, struct space_spec *spec)
{
    char name[REFERENCE_SIZE];
    json_auto_t *index = index_read(store);
    const char *id = index ? index_find(index, reference, name) : NULL;
    if (!id)
        return -1;
    spec->image = (struct space_image){
        .present = true,
        .id = spec_hold(spec, text_format("sha256:%s", id)),
        .name = spec_text(spec, *name ? name : NULL),
        .root = spec_text(spec, ROOT_OF(id)),
        .env = json_incref(json_object_get(json_object_get(index, id), "env")),
        .open_folders = json_incref(json_object_get(json_object_get(index, id), "openFolders")),
    };
    return 0;
}

static json_t *describe(const char *id, const json_t *image, const json_t *users)
{
    json_t *spaces = json_incref(json_object_get(users, ROOT_OF(id))) ?: json_array();
    return json_pack("{ss+ sO sO? sO? sO? so}", "id", "sha256:", id, "names",
                     json_object_get(image, "names"), "bytes", json_object_get(image, "bytes"),
                     "imported", json_object_get(image, "imported"), "source",
                     json_object_get(image, "source"), "spaces", spaces);
}

json_t *image_list(const struct store *store)
{
    json_auto_t *index = index_read(store);
    json_auto_t *users = index ? content_users(store) : NULL;
    if (!users)
        return NULL;
    json_t *list = json_array(), *image;
    const char *id;
    json_object_foreach (index, id, image)
        json_array_insert_new(list, 0, describe(id, image, users));
    return list;
}

json_t *image_describe(const struct store *store, const char *reference)
{
    char name[REFERENCE_SIZE];
    json_auto_t *index = index_read(store);
    const char *id = index ? index_find(index, reference, name) : NULL;
    json_auto_t *users = id ? content_users(store) : NULL;
    return users ? describe(id, json_object_get(index, id), users) : NULL;
}

static void point_name(json_t *index, const char *name, const char *target)
{
    const char *id;
    json_t *image;
    json_object_foreach (index, id, image) {
        json_t *names = json_object_get(image, "names");
        int position = name_position(image, name);
        if (position < 0 && text_equal(id, target))
            json_array_append_new(names, json_string(name));
        else if (position >= 0 && !text_equal(id, target))
            json_array_remove(names, (size_t)position);
    }
}

json_t *image_publish(const struct store *store, const struct draft *draft, const char *id,
                      const json_t *names, json_t *env, json_t *open_folders, bool pulled)
{
    /* The files reach the disk before their name does, so a folder in images/ is always whole. */
    if (syncfs(draft->dir) < 0) {
        error_set_errno(ERR_STORE_WRITE_FAILED, "cannot write the image to disk");
        return NULL;
    }
    uint64_t bytes = 0;
    scoped_fd images = tree_size(draft->dir, "root", &bytes) < 0 ? -1 : content_lock(store);
    json_auto_t *index = images < 0 ? NULL : index_read(store);
    json_auto_t *users = index ? content_users(store) : NULL;
    if (!users)
        return NULL;
    if (faccessat(images, id, F_OK, 0) < 0 && renameat(draft->dir, "root", images, id) < 0) {
        error_set_errno(ERR_STORE_WRITE_FAILED, "cannot put the image in place");
        return NULL;
    }
    if (!json_object_get(index, id)) {
        char now[ISO_TIME_SIZE];
        iso_time_now(now);
        json_object_set_new(index, id,
                            json_pack("{s[] sO sI ss ss}", "names", "env", env, "bytes",
                                      (json_int_t)bytes, "imported", now, "source",
                                      pulled ? "registry" : "import"));
    }
    /* Also for one that is there already: an earlier release did not note them. */
    json_object_set(json_object_get(index, id), "openFolders", open_folders);
    for (size_t i = 0; i < json_array_size(names); i++)
        point_name(index, json_string_value(json_array_get(names, i)), id);
    return index_write(images, index) < 0 ? NULL : describe(id, json_object_get(index, id), users);
}

int image_remove(const struct store *store, const char *reference, struct pruned *pruned)
{
    /* Declared first, so that the slow deletion comes after the lock is gone. */
    scoped(draft_end) struct draft draft = DRAFT_INIT;
    scoped_fd images = draft_begin(store, &draft) < 0 ? -1 : content_lock(store);
    json_auto_t *index = images < 0 ? NULL : index_read(store);
    char name[REFERENCE_SIZE];
    const char *found = index ? index_find(index, reference, name) : NULL;
    if (!found)
        return -1;
    scoped_free char *id = text_copy(found);
    json_auto_t *image = json_incref(json_object_get(index, id));

    if (*name && json_array_size(json_object_get(image, "names")) > 1) {
        point_name(index, name, NULL);
        if (index_write(images, index) < 0)
            return -1;
        pruned_note(pruned, "name", name, 0);
        return 0;
    }
    json_auto_t *users = content_users(store);
    if (!users || content_refuse_in_use(store, users, ROOT_OF(id), ERR_IMAGE_IN_USE, reference) < 0)
        return -1;
    json_object_del(index, id);
    if (index_write(images, index) < 0 || draft_swallow(store, &draft, ROOT_OF(id)) < 0)
        return -1;
    pruned->bytes += (uint64_t)json_integer_value(json_object_get(image, "bytes"));
    pruned_note(pruned, "image", *name ? name : id, 0);
    return 0;
}

int images_prune(const struct store *store, struct pruned *pruned)
{
    scoped(draft_end) struct draft draft = DRAFT_INIT;
    scoped_fd images = draft_begin(store, &draft) < 0 ? -1 : content_lock(store);
    json_auto_t *index = images < 0 ? NULL : index_read(store);
    json_auto_t *users = index ? content_users(store) : NULL;
    json_auto_t *folders = users ? content_names(store, "images") : NULL;
    if (!folders)
        return -1;
    for (size_t i = 0; i < json_array_size(folders); i++) {
        const char *id = json_string_value(json_array_get(folders, i));
        if (!is_id(id) || json_object_get(index, id) || json_object_get(users, ROOT_OF(id)))
            continue;
        uint64_t bytes = 0;
        tree_size(images, id, &bytes);
        int outcome = draft_swallow(store, &draft, ROOT_OF(id));
        pruned->bytes += outcome < 0 ? 0 : bytes;
        pruned_note(pruned, "image", id, outcome);
    }
    return 0;
}
