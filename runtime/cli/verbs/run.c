#include <signal.h>

#include "policy/labels.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/output.h"
#include "runtime/cli/remote/ssh_server.h"
#include "runtime/client/code/code.h"
#include "runtime/client/space/session.h"
#include "runtime/client/space/start_stop.h"
#include "runtime/host/rpc/request.h"
#include "runtime/supervisor/egress/egress.h"

static char *const default_shell[] = {"/bin/sh", "-c",
                                      "command -v bash >/dev/null && exec bash; exec sh", NULL};

static void explain_stop(const struct space *space)
{
    json_auto_t *exit = space_last_exit(space);
    const char *reason = json_string_value(json_object_get(exit, "reason"));
    if (text_equal(reason, "disk"))
        notice("the space was stopped because its files outgrew --disk");
    else if (text_equal(reason, "idle"))
        notice("the space was stopped by --idle-stop");
}

static void explain_kill(const struct space *space)
{
    json_auto_t *usage = supervisor_ask(space, json_pack("{s:s}", "op", "stats"));
    if (json_integer_value(json_object_get(usage, "oomKills")) > 0)
        notice("the space ran out of memory; raise its limit with -m");
}

/* The commands that lead back into a kept space and, with `and_remove`, delete it; a line each. */
static char *ways_back(const struct space *space, const struct args *args, bool and_remove)
{
    const char *host = far_caller_host(), *owner = args_value(args, "owner");
    scoped_free char *word = host ? text_shell_word(host) : NULL;
    scoped_free char *program = text_format("\n  spacerun%s%s", word ? " --host " : "", word ?: "");
    scoped_free char *target =
        text_format("%s%s%s%s", owner ? "--owner " : "", owner ?: "", owner ? " " : "", space->id);
    scoped_free char *removal = text_format("%s rm -f %s", program, target);
    return text_format("%1$s start %2$s%1$s exec %2$s -- sh%3$s", program, target,
                       and_remove ? removal : "");
}

static void say_kept(struct space *space, const struct args *args)
{
    const char *name = space_label(space, "name");
    bool has_project = json_object_get(space->record, "project") != NULL;
    transfer_history(space);
    if (name || !has_project) {
        scoped_free char *ways = ways_back(space, args, !has_project);
        notice("kept space %s%s%s%s%s", space->id, name ? " (" : "", name ?: "", name ? ")" : "",
               ways);
    }
    transfer_print_next_steps(space);
}

/* After the command: stops the space, says what was refused, and keeps or removes it. */
static int wind_up(struct space *space, const struct args *args, int supervisor, bool keeps)
{
    json_auto_t *stopped = space_stop_through(space, supervisor, KILL_UNLESS_STOPPING);
    if (!stopped)
        return -1;
    explain_stop(space);
    if (space_lock(space) < 0)
        return error_is(ERR_SPACE_NOT_FOUND) ? 0 : -1;
    if (!json_object_get(space->record, "heldByRun")) {
        notice("space %s was restarted, and stays until you remove it", space->id);
        transfer_history(space);
        return 0;
    }
    if (!keeps && !args_has(args, "rm") && (keeps = transfer_holds_work(space)))
        notice("%s", last_error()->message);
    network_print_refusals(space->dir, keeps ? space->id : NULL);
    if (!keeps)
        return space_remove(space);
    say_kept(space, args);
    return 0;
}

struct naming {
    const char *name;
    const struct args *args;
};

/* Two kept spaces of one name could not be told apart by it. */
static int refuse_namesake(struct space *other, void *context)
{
    const struct naming *naming = context;
    if (!text_equal(space_label(other, "name"), naming->name))
        return 0;
    scoped_free char *ways = ways_back(other, naming->args, true);
    error_set(ERR_SPACE_NAME_TAKEN, "space %s has the name '%s' already", other->id, naming->name);
    return fail_hint("Choose another --name, or go back into that space, or remove it:%s", ways);
}

static bool never_began(int status)
{
    return status < 0 && (error_is(ERR_COMMAND_NOT_FOUND) || error_is(ERR_COMMAND_NOT_EXECUTABLE) ||
                          error_is(ERR_INVALID_WORKDIR) || error_is(ERR_INVALID_COMMAND));
}

static int run(struct args *args)
{
    struct command command = {.argv = args->word_count ? args->words : default_shell,
                              .is_main = true};
    if (args_has(args, "rm") && args_has(args, "keep"))
        return fail(ERR_USAGE, "--rm and --keep exclude each other");
    scoped(store_close) struct store store = STORE_INIT;
    json_auto_t *secrets = NULL;
    json_auto_t *record = command_from_options(args, &command) < 0
                              ? NULL
                              : record_and_store_from_options(&store, args, NULL, &secrets);
    if (!record)
        return -1;
    /* A person who names a space means to come back to it. A program gets what it asks for. */
    struct naming naming = {label_get(json_object_get(record, "labels"), "name"), args};
    bool by_name = args_has(args, "name") && !args_has(args, "rm") && caller_at_terminal();
    if (by_name && store_each_space(&store, false, refuse_namesake, &naming) < 0)
        return -1;
    json_object_set_new(record, "heldByRun", json_true());
    if (!args_has(args, "keep") && !by_name && !json_object_get(record, "project"))
        json_object_set_new(record, "throwaway", json_true());

    scoped(space_close) struct space space = SPACE_INIT;
    scoped_fd lifeline = -1, supervisor = -1;
    if (space_create(&store, record, &space) < 0)
        return -1;
    struct start_options options = {
        .secrets = secrets, .journal = args_value(args, "journal"), .lifeline = &lifeline};
    if (space_start(&space, &options) < 0 || (supervisor = supervisor_connect(&space)) < 0 ||
        transfer_bring_in(&space) < 0) {
        space_roll_back(&space);
        return -1;
    }
    space_unlock(&space);

    pid_t history = transfer_history_start(&space);
    int status = session_run_attached(&space, &command);
    struct error outcome = *last_error();
    bool keeps = args_has(args, "keep") || (by_name && !never_began(status));
    transfer_history_cancel(history);
    if (status == 128 + SIGKILL)
        explain_kill(&space);
    if (wind_up(&space, args, supervisor, keeps) < 0)
        return -1;
    *last_error() = outcome;
    return status;
}

static const struct flag flags[] = {
    {"rm", 0, NULL, false, "Remove the space afterwards, even with work that was not applied"},
    {"keep", 0, NULL, false,
     "Keep the space afterwards, stopped (the default with --name on a terminal)"},
    {0},
};

const struct verb verb_run = {
    .name = "run",
    .group = GROUP_SPACES,
    .operands = "[-- COMMAND...]",
    .summary = "Run one command, or a shell, in a new space",
    .example = "spacerun run --project . --allow @npm -- npm test",
    .flags = {flags, command_flags, space_flags},
    .max_words = ANY_NUMBER,
    .command_from = 1,
    .gives_command_status = true,
    .run = run,
};
