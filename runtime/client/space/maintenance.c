#include "runtime/client/space/maintenance.h"

#include "runtime/base/error.h"
#include "runtime/base/scope.h"
#include "runtime/client/space/start_stop.h"
#include "runtime/host/rpc/request.h"

/* Under the space's lock, a maintenance start is that of a killed caller, and about to end. */
static bool keeps_running(const struct space *space)
{
    if (!space_is_running(space))
        return false;
    json_auto_t *status = supervisor_ask(space, json_pack("{ss}", "op", "status"));
    if (status ? !json_is_true(json_object_get(status, "errand"))
               : !error_is(ERR_SPACE_NOT_RUNNING))
        return true;
    json_decref(space_stop(space, 0));
    return false;
}

static void unlock(struct maintenance *maintenance)
{
    if (maintenance->locked)
        space_unlock(maintenance->space);
    maintenance->locked = false;
}

/* The space's lock is kept while it runs for us, so that a `start` does not meet our stop. */
int maintenance_begin(struct maintenance *maintenance)
{
    struct space *space = maintenance->space;
    if (space->lock < 0) {
        if (space_lock(space) < 0)
            return -1;
        maintenance->locked = true;
    }
    if (keeps_running(space)) {
        unlock(maintenance);
        return 0;
    }
    return space_start(
        space, &(struct start_options){.lifeline = &maintenance->lifeline, .maintenance = true});
}

void maintenance_end(struct maintenance *maintenance)
{
    struct error reason = *last_error();
    if (maintenance->lifeline >= 0)
        json_decref(space_stop(maintenance->space, 0));
    fd_close(&maintenance->lifeline);
    unlock(maintenance);
    *last_error() = reason;
}
