/* `spacerun claude` and its like: from a bare command line to the review of the work. */
#pragma once

#include "policy/agent_verbs.h"
#include "runtime/cli/options/verb.h"
#include "runtime/client/day/project.h"
#include "runtime/client/lifecycle.h"
#include "runtime/client/space/session.h"

struct day {
    const struct agent_verb *agent;
    struct args *args;
    struct day_project project;
    struct new_space planned; /* its store is the space's, new or not */
    struct space space;
    struct command command;
    json_t *notes;     /* see runtime/client/day/notes.h */
    json_t *installed; /* see runtime/client/day/installed.h; NULL for a shell, or in an image */
    bool is_new, is_held;
    bool signs_in; /* the agent has no grant, and holds its own credentials */
    int lifeline;
};

/* opening.c. Each leaves the space running and locked. */
int day_open_new(struct day *day);
int day_open_again(struct day *day);

/* key.c. Adds to the options what lets the agent reach its model. */
int day_choose_key(struct day *day);

/* launch.c. Starts the agent, or returns to it, and then leaves. Gives its status. */
int day_launch(struct day *day);

/* summary.c. The one line of what was opened. */
void day_announce(const struct day *day, size_t settings);

/* leaving.c. After the main command of any space: nothing, unless an agent verb made it. */
void day_leave(struct space *space, const struct args *args);
