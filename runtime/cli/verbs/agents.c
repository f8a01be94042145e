/* claude, codex, gemini, opencode and shell. */
#include "runtime/base/notice.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/day/day.h"
#include "runtime/cli/options/command.h"
#include "runtime/client/code/code.h"
#include "runtime/client/day/notes.h"
#include "runtime/client/day/sign_in.h"

static void day_free(struct day *day)
{
    fd_close(&day->lifeline);
    space_close(&day->space);
    new_space_free(&day->planned);
    day_project_free(&day->project);
    json_decref(day->notes);
    json_decref(day->installed);
}

/* A folder outside any repository has no ignore rules, so all of it would go in. */
static int open_project(struct day *day)
{
    const char *given = args_value(day->args, "project");
    if (day_project_open(given ?: ".", &day->project) < 0)
        return -1;
    if (given || !day->project.plain)
        return 0;
    error_set(ERR_NOT_A_GIT_WORK_TREE, "%s is in no git repository", day->project.top);
    return fail_hint("Start in one, or hand over this whole folder: spacerun %s --project .",
                     day->agent->name);
}

static int open_space(struct day *day)
{
    const char *name = args_value(day->args, "name");
    const struct store *store = &day->planned.store;
    int found = args_has(day->args, "new") ? 0
                                           : day_find_space(store, day->project.top,
                                                            day->project.branch, name, &day->space);
    if (found != 0)
        return found < 0 ? -1 : day_open_again(day);
    scoped(space_close) struct space other = SPACE_INIT;
    if (name && space_open(store, name, &other) == 0 &&
        text_equal(space_label(&other, "name"), name)) {
        error_set(ERR_SPACE_NAME_TAKEN, "space %s has the name '%s' already", other.id, name);
        return fail_hint("Choose another --name, or leave it out.");
    }
    day->is_new = true;
    return day_open_new(day);
}

static int run(struct args *args)
{
    scoped(day_free) struct day day = {.agent = agent_verb_find(args->verb->name),
                                       .args = args,
                                       .planned = NEW_SPACE_INIT,
                                       .space = SPACE_INIT,
                                       .lifeline = -1};
    if (store_open(&day.planned.store, args_value(args, "owner")) < 0)
        return -1;
    if (args_has(args, "forget-sign-in")) {
        if (sign_in_forget(&day.planned.store, day.agent) < 0)
            return -1;
        notice("later spaces get no sign-in for %s; those that have one keep it", day.agent->name);
        return 0;
    }
    if (command_from_options(args, &day.command) < 0)
        return -1;
    day.is_held = day.command.terminal && caller_at_terminal();
    return open_project(&day) < 0 || open_space(&day) < 0 ? -1 : day_launch(&day);
}

static const struct flag space_choice_flags[] = {
    {"new", 0, NULL, false, "Make another space, though this project and branch have one"},
    {"no-ask", 0, NULL, false, "Refuse an unlisted name at once, also on a terminal"},
    {0},
};

static const struct flag agent_flags[] = {
    {"sign-in", 0, NULL, false, "Sign in inside, in place of a grant; the agent can read that"},
    {"forget-sign-in", 0, NULL, false, "Only delete the sign-in that was kept for later spaces"},
    {"no-key", 0, NULL, false, "Look for no key, since other options lead to a model"},
    {"no-settings", 0, NULL, false, "Leave your instructions, commands and skills behind"},
    {0},
};

#define AGENT_VERB(word, what, sample, ...)                                                       \
    {                                                                                             \
        .name = (word), .group = GROUP_DAILY, .operands = "[-- ARGUMENT...]", .summary = (what),  \
        .example = (sample), .flags = {space_choice_flags, __VA_ARGS__}, .max_words = ANY_NUMBER, \
        .command_from = 1, .gives_command_status = true, .run = run,                              \
    }

const struct verb verb_claude =
    AGENT_VERB("claude", "Run Claude Code on this repository, or return to it",
               "spacerun claude -- --model opus", agent_flags, command_flags, space_flags);
const struct verb verb_codex =
    AGENT_VERB("codex", "Run Codex in the same way", "spacerun codex --new", agent_flags,
               command_flags, space_flags);
const struct verb verb_gemini =
    AGENT_VERB("gemini", "Run Gemini CLI in the same way", "spacerun gemini --service 5432",
               agent_flags, command_flags, space_flags);
const struct verb verb_opencode =
    AGENT_VERB("opencode", "Run OpenCode in the same way", "spacerun opencode --allow @github",
               agent_flags, command_flags, space_flags);
const struct verb verb_shell = AGENT_VERB("shell", "Open a shell in the same space",
                                          "spacerun shell", command_flags, space_flags);
