#include "runtime/client/code/steps.h"

#include <unistd.h>

#include "runtime/base/error.h"

const struct remote_caller *remote_caller;

static int (*const local_steps[STEP_COUNT])(struct space *space) = {
    [STEP_BRING_IN] = transfer_bring_in,           [STEP_HISTORY] = transfer_history,
    [STEP_HISTORY_START] = transfer_history_start, [STEP_CHECK_APPLIED] = transfer_check_applied,
    [STEP_NEXT_STEPS] = transfer_next_steps,       [STEP_FORGET] = transfer_forget,
};

bool caller_at_terminal(void)
{
    return remote_caller ? remote_caller->at_terminal
                         : isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
}

int fail_project_elsewhere(const struct space *space)
{
    error_set(ERR_PROJECT_ELSEWHERE, "the project of space %s is on another machine", space->id);
    return fail_hint("Use `spacerun --host` from there, or discard the work with `rm -f`.");
}

int project_plan(const struct store *store, struct space_spec *spec,
                 const struct project_options *options)
{
    return remote_caller ? remote_caller->plan(spec) : transfer_plan(store, spec, options);
}

int project_step(struct space *space, enum project_step step)
{
    if (!space->spec.project.present)
        return 0;
    if (!space->spec.project.far)
        return local_steps[step](space);
    if ((remote_caller ? remote_caller->step(space, step) : fail_project_elsewhere(space)) == 0)
        return 0;
    return step == STEP_CHECK_APPLIED ? fail_as(ERR_WORK_NOT_APPLIED) : -1;
}
