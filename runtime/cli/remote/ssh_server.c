#include "runtime/cli/remote/ssh_server.h"

#include <sys/mman.h>

#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/main.h"
#include "runtime/cli/output.h"
#include "runtime/cli/remote/far_keys.h"
#include "runtime/cli/remote/machine.h"
#include "runtime/cli/remote/wire.h"
#include "runtime/client/code/code.h"
#include "runtime/client/copy/copy.h"
#include "runtime/client/space/maintenance.h"
#include "runtime/host/secrets/secrets.h"

static int client_end = -1;

/* Takes over the question. */
static json_t *ask(json_t *question)
{
    json_auto_t *held = question;
    scoped(packet_free) struct packet packet = {0};
    fflush(stdout);
    if (packet_write_json(client_end, PACKET_ASK, held) < 0 ||
        packet_read(client_end, &packet) < 0) {
        error_set(ERR_REMOTE_FAILED, "the caller has gone");
        return NULL;
    }
    json_auto_t *reply = packet_json(&packet);
    json_t *result = json_object_get(reply, "result");
    if (!result)
        error_from_json(json_object_get(reply, "error"));
    return json_incref(result);
}

/* `changes` is {labels, workdir, include?, refs?}, from the stand-in. */
static void adopt_project(struct space_spec *spec, const json_t *changes)
{
    json_object_update(spec->labels, json_object_get(changes, "labels"));
    spec->workdir = spec_text(spec, json_string_value(json_object_get(changes, "workdir")));
    spec->project = (struct space_project){.present = true, .far = true};
    const json_t *includes = json_object_get(changes, "include");
    const json_t *refs = json_object_get(changes, "refs");
    spec->project.includes = includes ? spec_texts(spec, includes) : NULL;
    spec->project.refs = refs ? spec_texts(spec, refs) : NULL;
    spec->throwaway = false;
}

static int plan_remotely(struct space_spec *spec)
{
    json_auto_t *changes = ask(json_pack("{sssO}", "op", "plan", "labels", spec->labels));
    if (changes)
        adopt_project(spec, changes);
    return changes ? 0 : -1;
}

/* A stopped space runs for as long as the ssh client works in it. */
static json_t *ask_step(struct space *space, enum project_step step)
{
    scoped(maintenance_end) struct maintenance maintenance = {space, .lifeline = -1};
    if (step != STEP_NEXT_STEPS && step != STEP_FORGET && maintenance_begin(&maintenance) < 0)
        return NULL;
    return ask(json_pack("{sssisbsbsbsO}", "op", "step", "step", step, "hasProject",
                         space->spec.project.far, "woken", maintenance.lifeline >= 0, "uniqueName",
                         space_goes_by_name(space), "labels", space->spec.labels));
}

static int step_remotely(struct space *space, enum project_step step)
{
    json_auto_t *result = ask_step(space, step);
    return result ? 0 : -1;
}

static int hold(struct space *space)
{
    if (space->spec.project.present && !space->spec.project.far) {
        error_set(ERR_PROJECT_ELSEWHERE, "the project of space %s is on the other machine",
                  space->id);
        return fail_hint("Log in there to review and apply its work.");
    }
    json_auto_t *changes = ask_step(space, STEP_VERB);
    if (!changes || json_object_size(changes) == 0)
        return changes ? 0 : -1;
    if (space_lock(space) < 0)
        return -1;
    adopt_project(&space->spec, changes);
    return space_save(space);
}

static int copy(const struct copy_plan *plan, const struct space *space)
{
    struct copy_totals totals = {0};
    if (copy_space_end(plan, space, dup(plan->inward ? STDIN_FILENO : STDOUT_FILENO), &totals) < 0)
        return -1;
    json_decref(ask(json_pack("{sss[III]}", "op", "copied", "totals", (json_int_t)totals.files,
                              (json_int_t)totals.bytes, (json_int_t)totals.skipped)));
    return 0;
}

static int serve_part(int count, char **words)
{
    struct copy_plan plan;
    bool copies = text_equal(words[1], COPY_REQUEST);
    scoped(store_close) struct store store = STORE_INIT;
    scoped(space_close) struct space space = SPACE_INIT;
    if (count != (copies ? 4 : 3))
        return fail(ERR_HOST_INCOMPATIBLE, "the request is malformed");
    if ((copies && copy_plan_read(words + 2, &plan) < 0) || store_open(&store, NULL) < 0 ||
        space_open(&store, copies ? plan.space : words[2], &space) < 0)
        return -1;
    return copies ? copy(&plan, &space) : hold(&space);
}

/* A grant's CA file must still be there at the next start. It is named by its content. */
static char *keep_file(const char *text)
{
    scoped(store_close) struct store store = STORE_INIT;
    scoped_fd folder = store_open(&store, NULL) < 0 ? -1 : store_folder(&store, "sent");
    char name[33];
    name_by_hash(text, name);
    if (folder < 0 || replace_file_at(folder, name, text, strlen(text), true) < 0)
        return NULL;
    return text_format("%s/sent/%s", store.path, name);
}

static char *lend_file(const char *text)
{
    scoped_fd file = memfd_create("sent", MFD_CLOEXEC);
    if (file >= 0 && write_all(file, text, strlen(text)) == 0)
        return text_copy(FD_PATH(fd_take(&file)));
    error_set_errno(ERR_REMOTE_FAILED, "cannot hold a file of the caller's");
    return NULL;
}

static int place_files(const json_t *files, char **words, size_t count)
{
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *file = json_array_get(files, i);
        size_t at = (size_t)json_integer_value(json_object_get(file, "word")) + 1;
        scoped_free char *text = wire_text(json_object_get(file, "text"));
        scoped_free char *path =
            json_is_true(json_object_get(file, "keep")) ? keep_file(text) : lend_file(text);
        if (!path || at >= count)
            return path ? fail(ERR_HOST_INCOMPATIBLE, "the request is malformed") : -1;
        scoped_free char *start = words[at];
        words[at] = text_format("%s%s", start, path);
    }
    return 0;
}

static void set_variables(const json_t *assignments)
{
    for (size_t i = 0; i < json_array_size(assignments); i++) {
        scoped_free char *assignment = wire_text(json_array_get(assignments, i));
        char *value = assignment, *name = strsep(&value, "=");
        if (!value)
            unsetenv(name);
        else if (!secret_keep_if_sent(name, value))
            setenv(name, value, 1);
    }
}

static int run_words(const json_t *request, int count, char **words)
{
    set_variables(json_object_get(request, "env"));
    if (place_files(json_object_get(request, "files"), words, (size_t)count) < 0)
        return -1;
    if (text_equal(words[1], HOLD_REQUEST) || text_equal(words[1], COPY_REQUEST))
        return serve_part(count, words);
    far_keys_prepare(words + 1, json_is_true(json_object_get(request, "lends")), ask);
    return cli_main(count, words);
}

int ssh_server_run(const json_t *request, int questions)
{
    client_end = questions;
    static struct remote_caller caller = {.plan = plan_remotely, .step = step_remotely};
    const json_t *given = json_object_get(request, "caller");
    caller.host = json_string_value(json_object_get(given, "host"));
    caller.at_terminal = json_is_true(json_object_get(given, "atTerminal"));
    remote_caller = &caller;
    const json_t *sent = json_object_get(request, "words");
    size_t count = json_array_size(sent) + 1;
    scoped_free char **words = allocate(count + 1, sizeof *words);
    words[0] = text_copy("spacerun");
    for (size_t i = 1; i < count; i++)
        words[i] = wire_text(json_array_get(sent, i - 1));
    int status = run_words(request, (int)count, words);
    if (status < 0)
        json_decref(ask(json_pack("{ssso}", "op", "failed", "error", error_to_json())));
    for (size_t i = 0; i < count; i++)
        free(words[i]);
    return status < 0 ? 1 : status;
}
