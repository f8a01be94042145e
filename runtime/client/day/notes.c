#include "runtime/client/day/notes.h"

#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define NOTES_FILE "day.json"
#define NOTES_LIMIT (16 * MIB)

json_t *notes_load(const struct space *space)
{
    scoped_free char *text = read_file_at(space->dir, NOTES_FILE, NOTES_LIMIT, NULL);
    json_auto_t *notes = text ? json_loads(text, 0, NULL) : NULL;
    return json_is_object(json_object_get(notes, "agents")) ? json_incref(notes) : NULL;
}

int notes_save(const struct space *space, const json_t *notes)
{
    scoped_free char *text = json_dumps(notes, JSON_COMPACT);
    if (!text)
        return fail(ERR_INVALID_OPTION, "the options of an agent's space must be UTF-8");
    return replace_file_at(space->dir, NOTES_FILE, text, strlen(text), true);
}

json_t *notes_of(json_t *notes, const struct agent_verb *agent)
{
    json_t *agents = json_object_get(notes, "agents");
    if (!json_is_object(json_object_get(agents, agent->name)))
        json_object_set_new(agents, agent->name, json_object());
    return json_object_get(agents, agent->name);
}

struct wanted {
    const char *top, *branch, *name;
    char id[SPACE_ID_LENGTH + 1], created[40];
};

static int consider(struct space *space, void *context)
{
    struct wanted *wanted = context;
    const struct space_project *project = &space->spec.project;
    if (!space->readable || project->far || !text_equal(project->path, wanted->top) ||
        !(wanted->name ? text_equal(space_label(space, "name"), wanted->name)
                       : text_equal(project->branch ?: "", wanted->branch ?: "")))
        return 0;
    json_auto_t *notes = notes_load(space);
    const char *created = space_label(space, "created") ?: "";
    if (notes && strcmp(created, wanted->created) >= 0) {
        text_put(wanted->id, sizeof wanted->id, "%s", space->id);
        text_put(wanted->created, sizeof wanted->created, "%s", created);
    }
    return 0;
}

int day_find_space(const struct store *store, const char *top, const char *branch, const char *name,
                   struct space *space)
{
    struct wanted wanted = {.top = top, .branch = branch, .name = name};
    if (store_each_space(store, false, consider, &wanted) < 0)
        return -1;
    return !*wanted.id ? 0 : space_open(store, wanted.id, space) < 0 ? -1 : 1;
}

static int note_name(struct space *space, void *names)
{
    return json_object_set_new(names, space_label(space, "name") ?: "", json_true());
}

char *day_free_name(const struct store *store, const char *top, const char *branch)
{
    json_auto_t *taken = json_object();
    store_each_space(store, false, note_name, taken);
    scoped_free char *stem =
        text_format("%.30s%s%.30s", strrchr(top, '/') + 1, branch ? "-" : "", branch ?: "");
    for (char *at = stem; *at; at++)
        if (!strchr(LETTERS DIGITS "._-", *at) || (at == stem && *at == '-'))
            *at = *at == '/' ? '-' : '_';
    char *name = text_copy(*stem ? stem : "root");
    for (int number = 2; json_object_get(taken, name) || space_id_valid(name); number++) {
        free(name);
        name = text_format("%s-%d", stem, number);
    }
    return name;
}
