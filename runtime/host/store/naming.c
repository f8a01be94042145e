/* A space's name, what a hint calls it, and which spaces a folder stands for. */
#include <sys/stat.h>

#include "policy/labels.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/host/store/store.h"

#define MOST_NAMED 8

struct namesakes {
    const struct space *space;
    bool itself, other;
};

static int note_namesake(struct space *each, void *context)
{
    struct namesakes *found = context;
    if (text_equal(space_label(each, "name"), space_label(found->space, "name")))
        *(text_equal(each->id, found->space->id) ? &found->itself : &found->other) = true;
    return 0;
}

/* Not one that would be read as an option or an id, or that a terminal would show escaped. */
static bool can_be_typed(const char *name)
{
    scoped_free char *shown = text_escape(name, strlen(name), "");
    return *name != '-' && !space_id_valid(name) && text_equal(shown, name);
}

bool space_goes_by_name(const struct space *space)
{
    const char *name = space_label(space, "name");
    if (!name || !can_be_typed(name))
        return false;
    if (space->spec.host)
        return space->unique_there;
    struct error reason = *last_error();
    struct namesakes found = {.space = space};
    bool listed = store_each_space(space->store, false, note_namesake, &found) == 0;
    *last_error() = reason;
    return listed && found.itself && !found.other;
}

const char *space_word_in(char buffer[SPACE_WORD_SIZE], const struct space *space)
{
    scoped_free char *word =
        text_shell_word(space_goes_by_name(space) ? space_label(space, "name") : space->id);
    text_put(buffer, SPACE_WORD_SIZE, "%s", word);
    return buffer;
}

int space_rename(struct space *space, const char *name)
{
    struct namesakes found = {.space = space};
    if (space_lock(space) < 0 || label_set(space->spec.labels, LABEL_PREFIX ".name", name) < 0 ||
        store_each_space(space->store, false, note_namesake, &found) < 0)
        return -1;
    if (space_id_valid(space_label(space, "name")))
        return fail(ERR_INVALID_SPACE_NAME, "'%s' would be taken for an id", name);
    if (!found.other)
        return space_save(space);
    error_set(ERR_SPACE_NAME_TAKEN, "another space has the name '%s' already", name);
    return fail_hint("Choose another, or rename that space first.");
}

static int note_project(struct space *space, void *by_path)
{
    const char *path = space->spec.project.path;
    if (!space->readable || !path)
        return 0;
    if (!json_object_get(by_path, path))
        json_object_set_new_nocheck(by_path, path, json_array());
    return json_array_append_new(json_object_get(by_path, path), json_string(space->id));
}

/* A linked work tree or a submodule is a project of its own, wherever it lies. */
static bool tops_a_work_tree(const char *folder)
{
    scoped_free char *mark = text_format("%s/.git", folder);
    return lstat(mark, &(struct stat){0}) == 0;
}

json_t *spaces_of_project(const struct store *store, const char *directory)
{
    json_auto_t *by_path = json_object();
    if (store_each_space(store, false, note_project, by_path) < 0)
        return NULL;
    scoped_free char *folder = realpath(directory, NULL);
    for (char *slash; folder && (slash = strrchr(folder, '/')); *slash = '\0') {
        if (json_object_get(by_path, folder))
            return json_incref(json_object_get(by_path, folder));
        if (tops_a_work_tree(folder))
            break;
    }
    return json_array();
}

static int name_them(const struct store *store, const json_t *ids)
{
    error_set(ERR_SPACE_AMBIGUOUS, "this project has %zu spaces:", json_array_size(ids));
    struct error error = *last_error();
    for (size_t i = 0; i < json_array_size(ids) && i < MOST_NAMED; i++) {
        scoped(space_close) struct space space = SPACE_INIT;
        if (space_open(store, json_string_value(json_array_get(ids, i)), &space) < 0)
            continue;
        const char *name = space_label(&space, "name"), *branch = space.spec.project.branch;
        size_t used = strlen(error.message);
        text_put(error.message + used, sizeof error.message - used, "\n  %s%s%s%s%s", space.id,
                 name ? "  " : "", name ?: "", branch ? "  from " : "", branch ?: "");
    }
    *last_error() = error;
    space_note_candidates(ids);
    return fail_hint("Say which one.%s",
                     json_array_size(ids) > MOST_NAMED ? " `spacerun list` shows them all." : "");
}

int space_of_project(const struct store *store, const char *directory, struct space *space)
{
    *space = (struct space)SPACE_INIT;
    json_auto_t *ids = spaces_of_project(store, directory);
    if (json_array_size(ids) == 1)
        return space_open(store, json_string_value(json_array_get(ids, 0)), space);
    if (json_array_size(ids) > 1)
        return name_them(store, ids);
    return ids ? fail(ERR_SPACE_NOT_FOUND, "no space was made from this folder") : -1;
}
