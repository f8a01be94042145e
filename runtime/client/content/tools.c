#include "runtime/client/content/tools.h"

#include "policy/labels.h"
#include "runtime/base/clock.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/base/tree.h"

#define KEY_LENGTH 16
#define NAME_PREFIX "openchamber-tools-"
#define LABEL LABEL_PREFIX
#define MAX_LABEL_BYTES 65536

int volume_locate(const struct store *store, const char *key, struct volume *volume)
{
    if (!text_made_of(key, LOWER_HEX, KEY_LENGTH, KEY_LENGTH)) {
        error_set(ERR_INVALID_TOOLS_KEY, "\"%.80s\" is not a tools key", key);
        return fail_hint("A key is 16 lower-case hex digits, such as the start of a SHA-256.");
    }
    text_put(volume->key, sizeof volume->key, "%s", key);
    text_put(volume->name, sizeof volume->name, NAME_PREFIX "%s-%s", store->owner, key);
    text_put(volume->path, sizeof volume->path, "tools/%s", volume->name);
    text_put(volume->root, sizeof volume->root, "%s/root", volume->path);
    return 0;
}

json_t *volume_labels(const struct store *store, const struct volume *volume,
                      const char *description)
{
    char now[ISO_TIME_SIZE];
    iso_time_now(now);
    return json_pack("{ss ss ss ss ss ss}", LABEL, "true", LABEL ".role", "tools", LABEL ".owner",
                     store->owner, LABEL ".tools.key", volume->key, LABEL ".tools.description",
                     description, LABEL ".created", now);
}

static bool label_is(const json_t *labels, const char *name, const char *value)
{
    return text_equal(json_string_value(json_object_get(labels, name)), value);
}

/* NULL unless they say that this is the owner's volume: a folder's name proves nothing. */
static json_t *read_labels(const struct store *store, const struct volume *volume)
{
    scoped_free char *path = text_format("%s/labels.json", volume->path);
    scoped_free char *text = read_file_at(store->dir, path, MAX_LABEL_BYTES, NULL);
    json_auto_t *labels = text ? json_loads(text, 0, NULL) : NULL;
    bool ours = label_is(labels, LABEL, "true") && label_is(labels, LABEL ".role", "tools") &&
                label_is(labels, LABEL ".owner", store->owner) &&
                label_is(labels, LABEL ".tools.key", volume->key);
    return ours ? json_incref(labels) : NULL;
}

static bool marker_holds_key(const struct store *store, const struct volume *volume)
{
    scoped_free char *path = text_format("%s/" TOOLS_MARKER, volume->root);
    scoped_fd marker = open_beneath(store->dir, path, O_RDONLY | O_NONBLOCK, 0);
    scoped_free char *text = marker < 0 ? NULL : read_all(marker, KEY_LENGTH + 1, NULL);
    const char *rest = text ? text_after(text, volume->key) : NULL;
    return text_equal(rest, "") || text_equal(rest, "\n");
}

int volume_check(const struct store *store, const struct volume *volume)
{
    json_auto_t *labels = read_labels(store, volume);
    if (!labels) {
        error_set(ERR_TOOLS_NOT_FOUND, "owner %s has no tools volume %s", store->owner,
                  volume->key);
        return fail_hint("Make it with `spacerun tools fill`, or see `spacerun tools list`.");
    }
    if (!marker_holds_key(store, volume)) {
        error_set(ERR_TOOLS_MARKER_MISMATCH, "the marker of tools volume %s is absent or wrong",
                  volume->key);
        return fail_hint("Remove or switch the spaces that use it, then fill it again.");
    }
    return 0;
}

int tools_choose(const struct store *store, const char *key, struct space_spec *spec)
{
    struct volume volume;
    if (volume_locate(store, key, &volume) < 0 || volume_check(store, &volume) < 0)
        return -1;
    spec->tools = (struct space_tools){
        .present = true, .key = spec_text(spec, volume.key), .root = spec_text(spec, volume.root)};
    return 0;
}

int tools_switch(struct space *space, const char *key)
{
    const char *before = space->spec.tools.root;
    if (tools_choose(space->store, key, &space->spec) < 0)
        return -1;
    if (text_equal(before, space->spec.tools.root))
        return 0;
    if (space_is_running(space)) {
        error_set(ERR_SPACE_RUNNING, "space %s is running with other tools", space->id);
        return fail_hint("Stop it first: spacerun stop %s", space_word(space));
    }

    scoped_fd hold = -1;
    return content_hold(space->store, &space->spec, &hold) < 0 ? -1 : space_save(space);
}

json_t *volume_describe(const struct store *store, const struct volume *volume, const json_t *users)
{
    json_auto_t *labels = read_labels(store, volume);
    uint64_t bytes = 0;
    if (tree_size(store->dir, volume->path, &bytes) < 0)
        return NULL;
    return json_pack("{ss ss sO? sO? sI sb so}", "key", volume->key, "name", volume->name,
                     "description", json_object_get(labels, LABEL ".tools.description"), "created",
                     json_object_get(labels, LABEL ".created"), "bytes", (json_int_t)bytes,
                     "filled", marker_holds_key(store, volume), "spaces",
                     json_incref(json_object_get(users, volume->root)) ?: json_array());
}

static json_t *owned_keys(const struct store *store)
{
    json_auto_t *names = content_names(store, "tools");
    if (!names)
        return NULL;
    scoped_free char *prefix = text_format(NAME_PREFIX "%s-", store->owner);
    json_t *keys = json_array();
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *key = text_after(json_string_value(json_array_get(names, i)), prefix);
        struct volume volume;
        if (!key || volume_locate(store, key, &volume) < 0)
            continue;
        json_auto_t *labels = read_labels(store, &volume);
        if (labels)
            json_array_append_new(keys, json_string(key));
    }
    return keys;
}

json_t *tools_list(const struct store *store)
{
    json_auto_t *keys = owned_keys(store);
    json_auto_t *users = keys ? content_users(store) : NULL;
    json_auto_t *list = users ? json_array() : NULL;
    for (size_t i = 0; list && i < json_array_size(keys); i++) {
        struct volume volume;
        if (volume_locate(store, json_string_value(json_array_get(keys, i)), &volume) < 0 ||
            json_array_append_new(list, volume_describe(store, &volume, users)) < 0)
            return NULL;
    }
    return json_incref(list);
}

int tools_remove(const struct store *store, const char *key, struct pruned *pruned)
{
    struct volume volume;
    scoped(draft_end) struct draft draft = DRAFT_INIT;
    if (volume_locate(store, key, &volume) < 0 || draft_begin(store, &draft) < 0)
        return -1;
    scoped_fd lock = content_lock(store);
    json_auto_t *users = lock < 0 ? NULL : content_users(store);
    if (!users ||
        content_refuse_in_use(store, users, volume.root, ERR_TOOLS_IN_USE, volume.name) < 0)
        return -1;
    json_auto_t *labels = read_labels(store, &volume);
    if (!labels)
        return 0;
    if (draft_swallow(store, &draft, volume.path) < 0)
        return -1;
    fd_close(&lock);

    uint64_t bytes = 0;
    tree_size(draft.dir, volume.name, &bytes);
    if (tree_remove(draft.dir, volume.name) < 0)
        return -1;
    pruned->bytes += bytes;
    pruned_note(pruned, "tools", volume.name, 0);
    return 0;
}

int tools_prune(const struct store *store, struct pruned *pruned)
{
    json_auto_t *keys = owned_keys(store);
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const char *key = json_string_value(json_array_get(keys, i));
        if (tools_remove(store, key, pruned) < 0 && !error_is(ERR_TOOLS_IN_USE))
            pruned_note(pruned, "tools", key, -1);
    }
    return keys ? 0 : -1;
}
