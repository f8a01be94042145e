#include "runtime/client/space/describe.h"

#include "policy/network.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/client/space/start_stop.h"
#include "runtime/host/rpc/request.h"
#include "runtime/host/store/own_disk.h"
#include "runtime/host/store/spec_json.h"

static json_t *part_name(const struct space *space, const char *part)
{
    return json_sprintf("openchamber-space-%s-%s", space->id, part);
}

json_t *space_summary(const struct space *space)
{
    static const char *const volumes[][2] = {{"work", "volume-work"}, {"home", "volume-home"}};
    bool running = space_is_running(space),
         gatekeeper = running && space_lock_is_held(space, LOCK_GATEKEEPER);
    bool lost = !space->readable && !running;
    json_t *missing = json_array(), *orphans = json_array();
    if (!space->readable)
        json_array_append_new(missing, part_name(space, "space"));
    if (running && !gatekeeper)
        json_array_append_new(missing, part_name(space, "gatekeeper"));
    for (size_t i = 0; i < COUNT(volumes); i++) {
        if (faccessat(space->dir, volumes[i][0], F_OK, 0) < 0 &&
            faccessat(space->dir, OWN_DISK, F_OK, 0) < 0)
            json_array_append_new(missing, part_name(space, volumes[i][1]));
        else if (lost)
            json_array_append_new(orphans, json_pack("{s:s, s:o}", "kind", "volume", "name",
                                                     part_name(space, volumes[i][1])));
    }
    json_auto_t *exit = running ? NULL : space_last_exit(space);
    return json_pack("{s:s, s:s?, s:s?, s:s?, s:s, s:b, s:b, s:o, s:b, s:o}", "id", space->id,
                     "name", space_label(space, "name"), "project", space_label(space, "project"),
                     "created", space_label(space, "created"), "state",
                     running ? "running"
                     : lost  ? "missing"
                             : "exited",
                     "stoppedIdle", json_is_true(json_object_get(exit, "stoppedIdle")),
                     "gatekeeperRunning", gatekeeper, "orphans", orphans, "damaged",
                     json_array_size(missing) > 0, "missing", missing);
}

static void copy_or_null(json_t *to, const char *key, const json_t *from, const char *from_key)
{
    json_t *value = json_object_get(from, from_key);
    json_object_set(to, key, value ? value : json_null());
}

json_t *space_details(const struct space *space)
{
    json_auto_t *status = supervisor_ask(space, json_pack("{s:s}", "op", "status"));
    if (!status && !error_is(ERR_SPACE_NOT_RUNNING))
        return NULL;
    json_auto_t *exit = status ? NULL : space_last_exit(space);
    json_auto_t *network = status ? json_incref(status) : network_describe(&space->spec.network);
    json_t *details = space_summary(space);
    json_object_set_new(details, "owner", json_string(space_label(space, "owner")));
    json_object_update_new(details, spec_to_shown_json(&space->spec));
    const struct space_spec *spec = &space->spec;
    const char *disk_kind = spec->own_disk ? "kernel" : spec->limits.disk_bytes ? "watched" : NULL;
    json_object_update_new(
        details, json_pack("{s:s?, s:o?}", "diskKind", disk_kind, "hostId",
                           spec->host_id ? json_integer((json_int_t)spec->host_id) : NULL));
    copy_or_null(details, "grade", status ? status : exit, "grade");
    copy_or_null(details, "exitCode", exit, "exitCode");
    copy_or_null(details, "stopReason", exit, "reason");
    json_object_set_new(details, "limitsReached",
                        json_incref(json_object_get(status ?: exit, "limitsReached"))
                            ?: json_array());
    copy_or_null(details, "network", network, "network");
    copy_or_null(details, "grants", network, "grants");

    /* A default that nothing enforces is not claimed. */

    if (text_equal(json_string_value(json_object_get(details, "grade")), "basic"))
        json_object_set_new(json_object_get(details, "limits"), "memoryBytes", json_null());
    json_object_set_new(
        details, "pids",
        status ? json_incref(json_object_get(status, "pids"))
               : json_pack("{s:n, s:n, s:n, s:n}", "supervisor", "gatekeeper", "init", "window"));
    return details;
}
