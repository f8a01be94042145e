#include "runtime/client/code/writes.h"

#include <sys/random.h>

#include "runtime/base/io.h"

#define LIST "list.json"

int writes_begin(const struct checkout *checkout, size_t count, struct writes *writes)
{
    writes->items = allocate(count, sizeof *writes->items);
    uint64_t token;
    if (getrandom(&token, sizeof token, 0) < 0)
        return fail_errno(ERR_PATCH_NOT_POSSIBLE, "cannot draw a name");
    text_hex(&token, sizeof token, writes->token);
    if (mkdirat(checkout->state, "scratch/writes", 0700) < 0 ||
        (writes->folder = open_dir_at(checkout->state, "scratch/writes")) < 0)
        return fail_errno(ERR_STORE_WRITE_FAILED, "cannot make a folder in %s",
                          checkout->state_path);
    return 0;
}

struct write *writes_add(struct writes *writes, const char *path)
{
    struct write *write = &writes->items[writes->count];
    *write = (struct write){.path = text_copy(path), .number = writes->count++};
    return write;
}

static int by_path(const void *path, const void *write)
{
    return strcmp(path, ((const struct write *)write)->path);
}

struct write *writes_find(const struct writes *writes, const char *path)
{
    return bsearch(path, writes->items, writes->count, sizeof *writes->items, by_path);
}

void writes_free(struct writes *writes)
{
    for_each_write (write, writes)
        free(write->path);
    free(writes->items);
    fd_close(&writes->folder);
    *writes = (struct writes)WRITES_INIT;
}

const char *stored_name(char buffer[32], const struct write *write, const char *side)
{
    text_put(buffer, 32, "%zu.%s", write->number, side);
    return buffer;
}

int writes_save(const struct writes *writes)
{
    json_t *items = json_array();
    for_each_write (write, writes)
        if (write->action == ACTION_WRITE)
            json_array_append_new(items,
                                  json_pack("[oIIi is is]", path_to_json(write->path),
                                            (json_int_t)write->number, (json_int_t)write->beside,
                                            write->folder_mode, write->old.mode, write->old.id,
                                            write->new.mode, write->new.id));
    json_auto_t *list =
        json_pack("{ss ss ss sb sb so}", "token", writes->token, "from", writes->from, "to",
                  writes->to, "undo", writes->is_undo, "staged", writes->staged, "items", items);
    scoped_free char *text = json_dumps(list, JSON_COMPACT);
    return replace_file_at(writes->folder, LIST, text, strlen(text), true);
}

static int load_item(json_t *item, struct writes *writes)
{
    json_t *stored_path;
    json_int_t number, beside;
    int folder_mode, old_mode, new_mode;
    const char *old_id, *new_id;
    if (json_unpack(item, "[oIIi is is!]", &stored_path, &number, &beside, &folder_mode, &old_mode,
                    &old_id, &new_mode, &new_id) < 0)
        return -1;
    scoped_free char *path = path_from_json(stored_path);
    struct write *write = writes_add(writes, path);
    write->action = ACTION_WRITE;
    write->number = (size_t)number;
    write->beside = (size_t)beside;
    write->folder_mode = (mode_t)folder_mode;
    write->old.mode = (mode_t)old_mode;
    write->new.mode = (mode_t)new_mode;
    object_id_copy(write->old.id, old_id);
    object_id_copy(write->new.id, new_id);
    return write->beside <= folder_length(path) ? 0 : -1;
}

int writes_load(const struct checkout *checkout, const char *name, struct writes *writes)
{
    if ((writes->folder = open_dir_at(checkout->state, name)) < 0 && errno == ENOENT)
        return 0;
    scoped_free char *text = read_file_at(writes->folder, LIST, MEBIBYTES(4096), NULL);
    json_auto_t *list = text ? json_loads(text, 0, NULL) : NULL;
    json_t *items = NULL;
    const char *token = "", *from = "", *to = "";
    int is_undo = 0, staged = 0;
    int loaded = json_unpack(list, "{ss ss ss sb sb so}", "token", &token, "from", &from, "to", &to,
                             "undo", &is_undo, "staged", &staged, "items", &items);
    writes->items = allocate(json_array_size(items), sizeof *writes->items);
    for (size_t i = 0; loaded == 0 && i < json_array_size(items); i++)
        loaded = load_item(json_array_get(items, i), writes);
    if (loaded < 0)
        return fail(ERR_STORE_UNUSABLE, "cannot read %s/%s/" LIST, checkout->state_path, name);
    text_put(writes->token, sizeof writes->token, "%s", token);
    object_id_copy(writes->from, from);
    object_id_copy(writes->to, to);
    writes->is_undo = is_undo;
    writes->staged = staged;
    return 1;
}
