/*
 * The project stays on this machine. A stand-in is a folder and a record like a space's, with
 * `host` added, and runtime/client/code/ works on it as on a local space. The far end decides when
 * each step happens. It never picks a folder: that comes from the command line or the stand-in.
 */
#include <sys/stat.h>

#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/base/tree.h"
#include "runtime/cli/remote/ssh_client.h"
#include "runtime/cli/remote/ssh_server.h"
#include "runtime/client/code/code.h"

static const struct project_verb {
    const char *name;
    int (*run)(struct space *space, const struct args *args);
} project_verbs[] = {
    {"code-in", transfer_code_in},
    {"diff", transfer_diff},
    {"apply", transfer_apply},
};

static const struct project_verb *find_verb(const struct verb *verb)
{
    for (size_t i = 0; i < COUNT(project_verbs); i++)
        if (text_equal(verb->name, project_verbs[i].name))
            return &project_verbs[i];
    return NULL;
}

bool project_verb(const struct verb *verb)
{
    return find_verb(verb) != NULL;
}

static const char *id_in(const json_t *question)
{
    const char *id = json_string_value(
        json_object_get(json_object_get(question, "labels"), "openchamber.space.id"));
    return text_made_of(id, LOWER_HEX, SPACE_ID_LENGTH, SPACE_ID_LENGTH) ? id : NULL;
}

static json_t *uncalled_for(const struct near *near)
{
    error_set(ERR_REMOTE_FAILED, "%s asked for what this command does not give",
              near->machine->url);
    return NULL;
}

/* The limits and the network are there because a record without them counts as damaged. */
static json_t *new_record(const struct near *near, const json_t *question)
{
    return json_pack("{si sO ss ss s{sisi} s{}}", "format", STORE_FORMAT, "labels",
                     json_object_get(question, "labels"), "host", near->machine->url, "workdir",
                     "/", "limits", "pids", 0, "tmpBytes", 0, "network");
}

static bool has_stand_in(const struct near *near, const char *id)
{
    scoped_free char *path = text_format("spaces/%s/record.json", id);
    return faccessat(near->machine->side.dir, path, F_OK, 0) == 0;
}

static int make_stand_in(const struct near *near, const char *id, json_t *record)
{
    scoped_fd spaces = store_folder(&near->machine->side, "spaces");
    if (spaces < 0)
        return -1;
    mkdirat(spaces, id, 0700);
    scoped_fd dir = open_dir_at(spaces, id);
    if (dir < 0)
        return fail_errno(ERR_STORE_WRITE_FAILED, "cannot make a folder for space %s", id);
    return space_save(&(struct space){.store = &near->machine->side, .dir = dir, .record = record});
}

static void remove_stand_in(const struct near *near, const char *id)
{
    scoped_fd spaces = open_dir_at(near->machine->side.dir, "spaces");
    if (spaces >= 0)
        tree_remove(spaces, id);
}

static json_t *changes_for_far_end(const json_t *record)
{
    return json_pack("{sOsO}", "labels", json_object_get(record, "labels"), "workdir",
                     json_object_get(record, "workdir"));
}

json_t *project_answer_plan(struct near *near, const json_t *question)
{
    const char *id = id_in(question), *directory = args_value(near->args, "project");
    if (!id || !directory || near->planned[0])
        return uncalled_for(near);
    json_auto_t *record = new_record(near, question);
    if (transfer_plan(&near->machine->store, record, directory, args_has(near->args, "clean")) < 0)
        return NULL;
    text_put(near->planned, sizeof near->planned, "%s", id);
    near->plan = json_incref(record);
    return changes_for_far_end(record);
}

/* The far space exists by now, so a stand-in of that id is of one that was removed over there. */
static int start_afresh(struct near *near)
{
    json_auto_t *record = pointer_take(&near->plan);
    scoped(space_close) struct space stale = SPACE_INIT;
    if (space_open(&near->machine->side, near->planned, &stale) == 0)
        transfer_forget(&stale);
    remove_stand_in(near, near->planned);
    return make_stand_in(near, near->planned, record);
}

/* The far end resolves the user's word, and must not answer with another project's space. */
static bool user_named(const struct near *near, const struct space *stand_in)
{
    const char *word = near->args->words[0];
    return text_after(stand_in->id, word) ||
           (!text_made_of(word, LOWER_HEX, SPACE_ID_LENGTH, SPACE_ID_LENGTH) &&
            text_equal(space_label(stand_in, "name"), word));
}

static json_t *run_verb(struct near *near, struct space *stand_in)
{
    if (!user_named(near, stand_in))
        return uncalled_for(near);
    bool brings_in = text_equal(near->args->verb->name, "code-in");
    near->verb_done = true;
    near->status = find_verb(near->args->verb)->run(stand_in, near->args);
    if (!json_object_get(stand_in->record, "project")) {
        struct error reason = *last_error();
        remove_stand_in(near, stand_in->id);
        *last_error() = reason;
    }
    if (near->status < 0)
        return NULL;
    return brings_in ? changes_for_far_end(stand_in->record) : json_object();
}

static int run_step(struct near *near, struct space *stand_in, enum far_step step)
{
    if (step == STEP_BRING_IN)
        return transfer_bring_in(stand_in);
    if (step == STEP_HOLDS_WORK)
        return transfer_holds_work(stand_in) ? -1 : 0;
    if (step == STEP_HISTORY)
        transfer_history(stand_in);
    if (step == STEP_HISTORY_START)
        near->history = transfer_history_start(stand_in);
    if (step == STEP_NEXT_STEPS)
        transfer_print_next_steps(stand_in);
    if (step == STEP_FORGET) {
        transfer_forget(stand_in);
        remove_stand_in(near, stand_in->id);
    }
    return 0;
}

static int provide_stand_in(struct near *near, const json_t *question, enum far_step step)
{
    const char *id = id_in(question);
    if (step == STEP_BRING_IN)
        return start_afresh(near);
    if (has_stand_in(near, id))
        return 0;
    if (step == STEP_VERB && !json_is_true(json_object_get(question, "hasProject"))) {
        json_auto_t *record = new_record(near, question);
        return make_stand_in(near, id, record);
    }
    error_set(ERR_PROJECT_ELSEWHERE, "the project of space %s was not sent from here", id);
    return fail_hint("Work from the machine that sent it, with the same --host; or copy the files "
                     "out with `cp`; or discard them with `rm -f`.");
}

json_t *project_answer_step(struct near *near, const json_t *question)
{
    const char *id = id_in(question);
    json_int_t step = json_integer_value(json_object_get(question, "step"));
    if (!id || step < 0 || step >= STEP_COUNT ||
        (step == STEP_BRING_IN && (!near->plan || !text_equal(id, near->planned))) ||
        (step == STEP_VERB && (!project_verb(near->args->verb) || near->verb_done)))
        return uncalled_for(near);
    project_end_history(near);
    scoped(space_close) struct space stand_in = SPACE_INIT;
    if (provide_stand_in(near, question, step) < 0 ||
        space_open(&near->machine->side, id, &stand_in) < 0)
        return NULL;
    stand_in.woken = json_is_true(json_object_get(question, "woken"));
    if (step == STEP_VERB)
        return run_verb(near, &stand_in);
    return run_step(near, &stand_in, step) < 0 ? NULL : json_true();
}

void project_end_history(struct near *near)
{
    transfer_history_cancel(near->history);
    near->history = 0;
}
