#include "runtime/client/space/limits.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include "policy/units.h"
#include "runtime/base/notice.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/client/space/start_stop.h"
#include "runtime/host/rpc/request.h"

void limits_fit_this_machine(struct space_limits *limits)
{
    struct sysinfo machine;
    struct rlimit processes;
    if (sysinfo(&machine) == 0 && getrlimit(RLIMIT_NPROC, &processes) == 0)
        limits_fit(limits, (uint64_t)machine.totalram * machine.mem_unit, processes.rlim_cur);
}

static char *describe(const struct space_limits *limits, const char *limit)
{
    char size[SIZE_TEXT];
    if (text_equal(limit, "memory"))
        return text_format("ran out of memory, at %s", format_size(limits->memory_bytes, size));
    if (text_equal(limit, "processes"))
        return text_format("reached its limit of %ju processes and threads",
                           (uintmax_t)limits->pids);
    if (text_equal(limit, "tmp"))
        return text_format("filled the %s of /tmp", format_size(limits->tmp_bytes, size));
    if (text_equal(limit, "shm"))
        return text_format("filled the %s of /dev/shm",
                           format_size(limits->shm_bytes ?: LEAST_SHM_BYTES, size));
    if (text_equal(limit, "tunnels"))
        return text_copy("opened more tunnels at once than it may");
    return text_format("opened more connections to the %s than it may", limit);
}

/* A limit can end the whole space, and then its last words have the answer. */
static json_t *limits_reached(const struct space *space, const struct session *session)
{
    json_t *reached =
        supervisor_call(session->connection, json_pack("{s:s}", "op", "reached"), NULL, 0);
    json_auto_t *exit = reached ? NULL : space_last_exit(space);
    if (text_equal(json_string_value(json_object_get(exit, "reason")), "disk") && !session->is_main)
        notice("the space was stopped because its files outgrew --disk");
    return reached ?: json_incref(json_object_get(exit, "limitsReached"));
}

void limits_explain_list(const struct space *space, const json_t *reached, int status)
{
    for (size_t i = 0; i < json_array_size(reached); i++) {
        const char *limit, *flag;
        int certain;
        if (json_unpack(json_array_get(reached, i), "{s:s, s:s, s:b}", "limit", &limit, "flag",
                        &flag, "certain", &certain) < 0 ||
            (!certain && status == 0))
            continue;
        scoped_free char *what = describe(&space->spec.limits, limit);
        notice("the space %s%s; raise that limit with %s", certain ? "" : "may have ", what, flag);
    }
    if (status == 128 + SIGSYS)
        notice("a 32-bit program ends like this, with SIGSYS: a space runs only 64-bit ones");
}

void limits_explain(const struct space *space, const struct session *session, int status)
{
    json_auto_t *reached = limits_reached(space, session);
    limits_explain_list(space, reached, status);
}

void limits_explain_stop(const json_t *exit)
{
    const char *reason = json_string_value(json_object_get(exit, "reason"));
    if (text_equal(reason, "disk"))
        notice("the space was stopped because its files outgrew --disk");
    else if (text_equal(reason, "idle"))
        notice("the space was stopped by --idle-stop");
}
