/* The limits that a space has run into, so that its user hears why a program failed. */
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/supervisor/egress/egress.h"
#include "runtime/supervisor/supervisor.h"

#define GAUGES_PATIENCE_MS 200

static const char *const gauge_names[GAUGE_COUNT][2] = {
    [GAUGE_PROCESSES] = {"processes", "--pids-limit"},
    [GAUGE_TMP] = {"tmp", "--tmp-size"},
    [GAUGE_SHM] = {"shm", "--shm-size"},
};

static const char *const cap_names[EGRESS_CAP_COUNT][2] = {
    [EGRESS_CAP_TUNNELS] = {"tunnels", "--max-tunnels"},
    [EGRESS_CAP_CORRIDOR] = {"corridor", "--max-corridor"},
    [EGRESS_CAP_WINDOW] = {"window", "--max-window"},
};

static void add_count(json_t *counts, const char *limit, const char *flag, json_int_t at,
                      json_int_t near)
{
    json_array_append_new(counts, json_pack("[ssII]", limit, flag, at, near));
}

json_t *reached_counts(const struct supervisor *supervisor)
{
    json_t *counts = json_array();
    add_count(counts, "memory", "--memory", cgroups_oom_kills(supervisor->cgroups), 0);
    for (size_t i = 0; i < GAUGE_COUNT; i++)
        add_count(counts, gauge_names[i][0], gauge_names[i][1], supervisor->gauges[i].at,
                  supervisor->gauges[i].near);
    for (enum egress_cap cap = 0; cap < EGRESS_CAP_COUNT; cap++)
        add_count(counts, cap_names[cap][0], cap_names[cap][1],
                  (json_int_t)egress_cap_hits(supervisor->egress, cap), 0);
    return counts;
}

static bool has_grown(const json_t *now, const json_t *then, size_t column)
{
    return json_integer_value(json_array_get(now, column)) >
           json_integer_value(json_array_get(then, column));
}

json_t *reached_since(const struct supervisor *supervisor, const json_t *before)
{
    json_auto_t *counts = reached_counts(supervisor);
    json_t *reached = json_array();
    for (size_t i = 0; i < json_array_size(counts); i++) {
        const json_t *now = json_array_get(counts, i), *then = json_array_get(before, i);
        if (has_grown(now, then, 2) || has_grown(now, then, 3))
            json_array_append_new(
                reached, json_pack("{s:O, s:O, s:b}", "limit", json_array_get(now, 0), "flag",
                                   json_array_get(now, 1), "certain", has_grown(now, then, 2)));
    }
    return reached;
}

static void answer_all(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct supervisor *supervisor = context;
    struct client *client;
    LIST_FOREACH (client, &supervisor->clients, link) {
        if (client->awaits_gauges)
            send_answer(client->connection, reached_since(supervisor, client->hits_before));
        client->awaits_gauges = false;
    }
}

void reached_note_gauges(struct supervisor *supervisor, uint32_t seen)
{
    for (size_t i = 0; i < GAUGE_COUNT; i++) {
        supervisor->gauges[i].at += (seen & GAUGE_AT(i)) != 0;
        supervisor->gauges[i].near += (seen & GAUGE_NEAR(i)) != 0;
    }
    if (seen & GAUGES_ASKED)
        answer_all(-1, 0, supervisor);
}

void reached_answer_later(struct client *client)
{
    client->awaits_gauges = true;
    init_tell(&client->supervisor->init, INIT_READ_GAUGES, 0, NULL, 0);
    supervisor_after(client->supervisor, GAUGES_PATIENCE_MS, answer_all);
}
