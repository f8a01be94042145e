/* The machine that runs the space, when the caller and the project are on another. */
#pragma once

#include "runtime/host/store/store.h"

/* The whole of `spacerun --serve-ssh`. Gives the exit status. */
int far_serve(void);

/* In its child: carries out the request, and gives the exit status. */
int far_run(const json_t *request, int questions);

/* True in such a child. A --project is then a folder of the caller's machine. */
bool far_serving(void);

/* The --host that the caller gave, or NULL when the caller is here. */
const char *far_caller_host(void);

/* Whether the caller's stdin and stdout are terminals, on whichever machine it is. */
bool caller_at_terminal(void);

/* transfer_plan(), on the caller's machine. The record's `project` is only {far: true}. */
int far_plan(json_t *record);

static inline bool far_project(const struct space *space)
{
    return json_is_true(json_object_get(json_object_get(space->record, "project"), "far"));
}

enum far_step {
    STEP_BRING_IN,
    STEP_HISTORY,
    STEP_HISTORY_START,
    STEP_HOLDS_WORK, /* fails when it does */
    STEP_NEXT_STEPS,
    STEP_FORGET,
    STEP_VERB, /* the user's code-in, diff or apply */
    STEP_COUNT,
};

/* Records that such a project cannot be reached from this machine. Gives -1. */
int far_refuse(const struct space *space);

/* Has the caller's machine do that step of runtime/client/code/. Fails when there is no such
 * caller.
 */
int far_step(const struct space *space, enum far_step step);

/* For a step whose failure stops nothing. True when the project is far, and the step is dealt with.
 */
static inline bool far_took(const struct space *space, enum far_step step)
{
    if (far_project(space))
        far_step(space, step);
    return far_project(space);
}
