#include <sys/eventfd.h>
#include <sys/resource.h>

#include "policy/grant_spec.h"
#include "policy/layout.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/supervisor/egress/background.h"
#include "runtime/supervisor/egress/state.h"

#define DEFAULT_MAX_TUNNELS 64
#define DEFAULT_MAX_CORRIDOR 128
#define DEFAULT_MAX_WINDOW 64
#define OTHER_DESCRIPTORS 512 /* the rest of the supervisor's */
#define NOTICE_PAUSE_MS 60000

void broker_record(struct broker *broker, const struct event_record *record)
{
    journal_write(broker->journal, record);
    if (record->listener == LISTENER_CONTROL || !text_after(record->decision, "deny:") ||
        text_equal(record->decision, DECISION_CLOSED))
        return;
    broker->refusals++;
    if (broker->refusal_watcher >= 0)
        eventfd_write(broker->refusal_watcher, 1);
}

void broker_record_rarely(struct broker *broker, enum listener listener, enum note_kind kind)
{
    bool too_many = kind == NOTE_TOO_MANY_CONNECTIONS;
    int64_t now = monotonic_ms(), *next = &broker->next_notice[listener][too_many];
    if (now < *next)
        return;
    *next = now + NOTICE_PAUSE_MS;
    const char *decision = too_many ? "deny:too-many-connections" : "deny:unreadable-request";
    broker_record(broker, &(struct event_record){.listener = listener, .decision = decision});
}

void broker_watch_refusals(struct broker *broker, int fd)
{
    fd_close(&broker->refusal_watcher);
    broker->refusal_watcher = fd;
    eventfd_write(fd, broker->refusals);
}

static void on_gate_end(void *context, bool misbehaved)
{
    const struct gate *gate = context;
    struct broker *broker = gate->broker;
    if (misbehaved)
        broker_record(broker, &(struct event_record){.listener = gate->listener,
                                                     .decision = "deny:broke-protocol"});
    broker_detach(broker);
    broker->setup.kill_gatekeeper(broker->setup.context);
}

static size_t cap(const json_t *network, const char *key, size_t otherwise)
{
    json_int_t given = json_integer_value(json_object_get(network, key));
    return given > 0 ? (size_t)given : otherwise;
}

static void gate_init(struct gate *gate, struct broker *broker, enum gate_role role, size_t most)
{
    *gate = (struct gate){
        .broker = broker,
        .listener = role == ROLE_CORRIDOR ? LISTENER_CORRIDOR : LISTENER_WINDOW,
        .peer = {.role = role,
                 .on_request = gate_serve,
                 .on_end = on_gate_end,
                 .context = gate,
                 .fd = -1},
        .max_connections = most,
    };
}

/* An agent that takes every slot must not leave the supervisor without descriptors. */
static int provide_descriptors(const struct broker *broker)
{
    rlim_t slots = broker->corridor.max_connections + broker->window.max_connections;
    rlim_t needed = slots * DIAL_MAX_ATTEMPTS + OTHER_DESCRIPTORS;
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_cur >= needed)
        return 0;
    limit.rlim_cur = needed;
    if (setrlimit(RLIMIT_NOFILE, &limit) == 0)
        return 0;
    error_set(ERR_LIMIT_UNENFORCEABLE,
              "the connection caps need %llu open files, and %llu are allowed",
              (unsigned long long)needed, (unsigned long long)limit.rlim_max);
    return fail_hint("Lower --max-tunnels and --max-window, or raise the hard limit (ulimit -Hn).");
}

static int put_grant(struct broker *broker, const json_t *spec, const json_t *secrets)
{
    const char *id = grant_spec_text(spec, "id");
    const char *secret = id ? grant_spec_text(json_object_get(secrets, "grants"), id) : NULL;
    json_auto_t *environment = grant_spec_text(spec, "command")
                                   ? json_deep_copy(json_object_get(secrets, "environment"))
                                   : NULL;
    return grants_put(broker, spec, secret, environment);
}

static int broker_start(struct broker *broker, const json_t *network, const json_t *secrets)
{
    if (provide_descriptors(broker) < 0 ||
        (!broker->setup.throwaway && journal_prepare(broker->journal) < 0))
        return -1;
    size_t index;
    const json_t *spec;
    json_array_foreach (json_object_get(network, "grants"), index, spec)
        if (put_grant(broker, spec, secrets) < 0)
            return -1;
    return 0;
}

struct broker *broker_new(const struct broker_setup *setup)
{
    const json_t *network = setup->errand ? NULL : setup->network;
    const char *ca_file = grant_spec_text(setup->secrets, "caFile");
    struct broker *broker = allocate(1, sizeof *broker);
    *broker = (struct broker){
        .setup = *setup,
        .rules = json_is_object(network) ? json_deep_copy(network) : json_object(),
        .interfaces = INTERFACES_INIT,
        .parent = parent_new(setup->secrets),
        .ca_file = ca_file ? text_copy(ca_file) : NULL,
        .journal = journal_new(setup->space_dir, setup->journal_copy),
        .sealed = setup->errand,
        .refusal_watcher = -1,
        .last_use = monotonic_ms(),
    };
    broker->setup.network = broker->setup.secrets = NULL;
    TAILQ_INIT(&broker->grants);
    resolver_init(&broker->resolver, setup->base);
    gate_init(&broker->corridor, broker, ROLE_CORRIDOR,
              cap(network, "maxTunnels", DEFAULT_MAX_TUNNELS));
    gate_init(&broker->window, broker, ROLE_WINDOW, cap(network, "maxWindow", DEFAULT_MAX_WINDOW));
    window_init(broker);
    broker->control = control_new(broker);
    if (broker_start(broker, network, setup->secrets) == 0)
        return broker;
    broker_free(broker);
    return NULL;
}

void broker_free(struct broker *broker)
{
    if (!broker)
        return;
    broker_detach(broker);
    grants_revoke_all(broker);
    background_abandon();
    control_free(broker->control);
    resolver_clear(&broker->resolver);
    interfaces_clear(&broker->interfaces);
    journal_free(broker->journal);
    parent_free(broker->parent);
    json_decref(broker->rules);
    fd_close(&broker->refusal_watcher);
    free(broker->ca_file);
    free(broker);
}

int broker_attach_corridor(struct broker *broker, int channel)
{
    broker_detach(broker);
    peer_open(&broker->corridor.peer, broker->setup.base, channel);

    size_t twice = 2 * broker->corridor.max_connections;
    size_t usual = twice > DEFAULT_MAX_CORRIDOR ? twice : DEFAULT_MAX_CORRIDOR;
    struct gate_setup setup = {.max_connections =
                                   (uint32_t)cap(broker->rules, "maxCorridor", usual),
                               .address = gatekeeper_address(broker->setup.id)};
    const struct gate_listeners *all = broker->setup.listeners;
    int fds[] = {all->corridor, all->transparent, all->dns_udp, all->dns_tcp};
    peer_send(&broker->corridor.peer, CORRIDOR_SETUP, &setup, sizeof setup, fds,
              all->transparent < 0 ? 1 : COUNT(fds));
    return window_provide(broker);
}

static void gate_detach(struct gate *gate)
{
    peer_drain(&gate->peer);
    peer_close(&gate->peer);
    /* Not cut: what a command wrote just before it ended still arrives. */
    for (struct connection *each = LIST_FIRST(&gate->connections), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        connection_end(each);
    }
}

void broker_detach(struct broker *broker)
{
    broker->leaving = true;
    gate_detach(&broker->corridor);
    gate_detach(&broker->window);
    window_forget(broker);
    broker->leaving = false;
}

int broker_check_changeable(const struct broker *broker)
{
    if (!broker->setup.errand)
        return 0;
    return fail(ERR_SPACE_NOT_RUNNING, "space %s is stopped, and awake only to be read",
                broker->setup.id);
}

static bool is_refused_now(const struct connection *connection, const void *rules)
{
    struct ruling ruling = rules_judge(rules, &connection->target, connection->plain_http);
    return ruling.refusal || (connection->is_private && !ruling.may_be_private);
}

static json_t *describe_change(const struct broker *broker, bool changed)
{
    json_t *description = broker_describe(broker);
    json_object_set_new(description, "changed", json_boolean(changed));
    return description;
}

static json_t *serve_change(struct broker *broker, const json_t *request)
{
    json_auto_t *before = json_deep_copy(broker->rules);
    if (rules_change(broker->rules, request) < 0)
        return NULL;
    if (json_object_get(request, "disallow") || json_object_get(request, "mode"))
        connections_cut(&broker->corridor, is_refused_now, broker->rules);
    return describe_change(broker, !json_equal(before, broker->rules));
}

static json_t *serve_grant(struct broker *broker, const json_t *request)
{
    const json_t *secrets = json_object_get(request, "secrets");
    if (put_grant(broker, json_object_get(request, "spec"), secrets) < 0)
        return NULL;
    return describe_change(broker, true);
}

static json_t *serve_revoke(struct broker *broker, const json_t *request)
{
    return describe_change(broker, grants_revoke(broker, grant_spec_text(request, "id")));
}

static json_t *serve_catch_up(struct broker *broker, const json_t *request)
{
    (void)request;
    peer_drain(&broker->corridor.peer);
    peer_drain(&broker->window.peer);
    return json_object();
}

static json_t *serve_seal(struct broker *broker, const json_t *request)
{
    if (!broker->sealed) {
        broker->sealed = true;
        json_decref(serve_catch_up(broker, request));
        broker->refusals_at_seal = broker->refusals;
    }
    grants_revoke_all(broker);
    connections_cut(&broker->corridor, NULL, NULL);
    connections_cut(&broker->window, NULL, NULL);
    return json_pack("{s:I}", "refused", (json_int_t)broker->refusals_at_seal);
}

json_t *broker_request(struct broker *broker, const json_t *request)
{
    static const struct {
        const char *op;
        json_t *(*serve)(struct broker *broker, const json_t *request);
        bool changes;
    } ops[] = {
        {"network.change", serve_change, true},      {"network.grant", serve_grant, true},
        {"network.revoke", serve_revoke, true},      {"network.seal", serve_seal, false},
        {"network.catch-up", serve_catch_up, false},
    };
    for (size_t i = 0; i < COUNT(ops); i++)
        if (text_equal(ops[i].op, grant_spec_text(request, "op")))
            return ops[i].changes && broker_check_changeable(broker) < 0
                       ? NULL
                       : ops[i].serve(broker, request);
    error_set(ERR_INVALID_REQUEST, "the space's supervisor does not know this request");
    error_set_hint("It was started by another version of spacerun. Restart the space.");
    return NULL;
}

json_t *broker_describe(const struct broker *broker)
{
    json_t *grants = json_array();
    const struct live_grant *grant;
    TAILQ_FOREACH (grant, &broker->grants, link)
        json_array_append_new(grants, grant_summary(grant->spec, grant->has_access));
    return network_summary(broker->rules, grants);
}

int64_t broker_last_use(const struct broker *broker)
{
    return broker->corridor.connection_count + broker->window.connection_count > 0
               ? monotonic_ms()
               : broker->last_use;
}
