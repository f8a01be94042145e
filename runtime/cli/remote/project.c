/*
 * The project stays on this machine. A stand-in is a folder and a record like a space's, with
 * `host` added, and runtime/client/code/ works on it as on a local space. The far end decides when
 * each step happens. It never picks a folder: that comes from the command line or the stand-in.
 */
#include <sys/stat.h>

#include "policy/labels.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/base/tree.h"
#include "runtime/cli/options/network.h"
#include "runtime/cli/options/space.h"
#include "runtime/cli/remote/ssh_client.h"
#include "runtime/client/code/code.h"
#include "runtime/host/store/spec_json.h"

static const char *id_in(const json_t *question)
{
    const char *id = json_string_value(
        json_object_get(json_object_get(question, "labels"), "openchamber.space.id"));
    return text_made_of(id, LOWER_HEX, SPACE_ID_LENGTH, SPACE_ID_LENGTH) ? id : NULL;
}

static json_t *uncalled_for(const struct ssh_client *client)
{
    error_set(ERR_REMOTE_FAILED, "%s asked for what this command does not give",
              client->machine->url);
    return NULL;
}

static void stand_in_init(const struct ssh_client *client, const json_t *question,
                          struct space_spec *spec)
{
    spec_init(spec);
    json_object_update(spec->labels, json_object_get(question, "labels"));
    spec->host = spec_text(spec, client->machine->url);
    spec->workdir = "/";
}

static bool has_stand_in(const struct ssh_client *client, const char *id)
{
    scoped_free char *path = text_format("spaces/%s/record.json", id);
    return faccessat(client->machine->side.dir, path, F_OK, 0) == 0;
}

static int make_stand_in(const struct ssh_client *client, const char *id,
                         const struct space_spec *spec)
{
    scoped_fd spaces = store_folder(&client->machine->side, "spaces");
    if (spaces < 0)
        return -1;
    mkdirat(spaces, id, 0700);
    scoped_fd dir = open_dir_at(spaces, id);
    if (dir < 0)
        return fail_errno(ERR_STORE_WRITE_FAILED, "cannot make a folder for space %s", id);
    return space_save(&(struct space){.store = &client->machine->side, .dir = dir, .spec = *spec});
}

static void remove_stand_in(const struct ssh_client *client, const char *id)
{
    scoped_fd spaces = open_dir_at(client->machine->side.dir, "spaces");
    if (spaces >= 0)
        tree_remove(spaces, id);
}

static json_t *changes_for_far_end(const struct space_spec *spec)
{
    json_auto_t *record = spec_to_json(spec);
    return json_pack("{sO ss sO* sO*}", "labels", spec->labels, "workdir", spec->workdir, "include",
                     json_object_get(record, "include"), "refs", json_object_get(record, "refs"));
}

/* G8. Only this machine knows the files that the keys come from, and they must not travel. */
static int name_key_files(const struct args *args, struct space_spec *spec)
{
    for (size_t i = 0; i < args_count(args, "grant"); i++) {
        json_auto_t *grant = grant_from_option(args_value_at(args, "grant", i));
        if (!grant)
            return -1;
        if (json_object_get(grant, "file"))
            json_array_append(spec->network.grants, grant);
    }
    return 0;
}

json_t *project_answer_plan(struct ssh_client *client, const json_t *question)
{
    const char *id = id_in(question), *directory = args_value(client->args, "project");
    if (!id || !directory || client->planned[0])
        return uncalled_for(client);
    stand_in_init(client, question, &client->plan);
    struct project_options options = project_from_options(client->args, directory);
    if (name_key_files(client->args, &client->plan) < 0 ||
        project_plan(&client->machine->store, &client->plan, &options) < 0) {
        spec_free(&client->plan);
        return NULL;
    }
    text_put(client->planned, sizeof client->planned, "%s", id);
    return changes_for_far_end(&client->plan);
}

/* The far space exists by now, so a stand-in of that id is of one that was removed over there. */
static int start_afresh(struct ssh_client *client)
{
    scoped(spec_free) struct space_spec spec = client->plan;
    client->plan = (struct space_spec){0};
    scoped(space_close) struct space stale = SPACE_INIT;
    if (space_open(&client->machine->side, client->planned, &stale) == 0)
        project_step(&stale, STEP_FORGET);
    remove_stand_in(client, client->planned);
    return make_stand_in(client, client->planned, &spec);
}

/* The far end resolves the user's word, and must not answer with another project's space. */
static bool user_named(const struct ssh_client *client, const struct space *stand_in)
{
    const char *word = client->args->words[0];
    return text_after(stand_in->id, word) ||
           (!text_made_of(word, LOWER_HEX, SPACE_ID_LENGTH, SPACE_ID_LENGTH) &&
            text_equal(space_label(stand_in, "name"), word));
}

static json_t *run_verb(struct ssh_client *client, struct space *stand_in)
{
    if (!user_named(client, stand_in))
        return uncalled_for(client);
    bool brings_in = text_equal(client->args->verb->name, "code-in");
    client->verb_done = true;
    client->status = client->args->verb->on_space(stand_in, client->args);
    if (stand_in->readable && !stand_in->spec.project.present) {
        struct error reason = *last_error();
        remove_stand_in(client, stand_in->id);
        *last_error() = reason;
    }
    if (client->status < 0)
        return NULL;
    return brings_in ? changes_for_far_end(&stand_in->spec) : json_object();
}

static int run_step(struct ssh_client *client, struct space *stand_in, enum project_step step)
{
    int result = project_step(stand_in, step);
    if (step == STEP_HISTORY_START)
        client->history = result;
    if (step == STEP_FORGET)
        remove_stand_in(client, stand_in->id);
    return result;
}

static int provide_stand_in(struct ssh_client *client, const json_t *question,
                            enum project_step step)
{
    const char *id = id_in(question);
    if (step == STEP_BRING_IN)
        return start_afresh(client);
    if (has_stand_in(client, id))
        return 0;
    if (step == STEP_VERB && !json_is_true(json_object_get(question, "hasProject"))) {
        scoped(spec_free) struct space_spec spec;
        stand_in_init(client, question, &spec);
        return make_stand_in(client, id, &spec);
    }
    error_set(ERR_PROJECT_ELSEWHERE, "the project of space %s was not sent from here", id);
    return fail_hint("Work from the machine that sent it, with the same --host; or copy the files "
                     "out with `cp`; or discard them with `rm -f`.");
}

json_t *project_answer_step(struct ssh_client *client, const json_t *question)
{
    const char *id = id_in(question);
    json_int_t step = json_integer_value(json_object_get(question, "step"));
    if (!id || step < 0 || step >= STEP_COUNT ||
        (step == STEP_BRING_IN &&
         (!client->plan.project.present || !text_equal(id, client->planned))) ||
        (step == STEP_VERB && (!client->args->verb->needs_project || client->verb_done)))
        return uncalled_for(client);
    project_end_history(client);
    scoped(space_close) struct space stand_in = SPACE_INIT;
    if (provide_stand_in(client, question, step) < 0 ||
        space_open(&client->machine->side, id, &stand_in) < 0)
        return NULL;
    stand_in.woken = json_is_true(json_object_get(question, "woken"));
    stand_in.unique_there = json_is_true(json_object_get(question, "uniqueName")) &&
                            text_equal(space_label(&stand_in, "name"),
                                       label_get(json_object_get(question, "labels"), "name"));
    if (step == STEP_VERB)
        return run_verb(client, &stand_in);
    return run_step(client, &stand_in, step) < 0 ? NULL : json_true();
}

void project_end_history(struct ssh_client *client)
{
    transfer_history_cancel(client->history);
    client->history = 0;
}
