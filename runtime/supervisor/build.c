/* Build, verify, then start. The space and the gatekeeper are built side by side. */
#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "policy/rules.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/host/secrets/secrets.h"
#include "runtime/sandbox/gate.h"
#include "runtime/sandbox/rootfs/plan.h"
#include "runtime/sandbox/space.h"
#include "runtime/supervisor/egress/egress.h"
#include "runtime/supervisor/supervisor.h"
#include "runtime/verify/verify.h"
#include "runtime/wire/startup.h"

const char *supervisor_grade(const struct supervisor *supervisor)
{
    return cgroups_strong(supervisor->cgroups) ? "strong" : "basic";
}

static struct placement place(struct supervisor *supervisor, enum cgroup_part part, int network)
{
    return (struct placement){.outer = &supervisor->outer,
                              .cgroups = supervisor->cgroups,
                              .part = part,
                              .network = network,
                              .context = &supervisor->network};
}

static void inspect(const struct supervisor *supervisor, const struct sandbox *sandbox,
                    const struct plan *plan, bool is_fresh, json_t *findings)
{
    bool is_space = sandbox == &supervisor->init;
    const struct space_spec *spec = &supervisor->space->spec;
    struct expectation expected = {
        .pid = sandbox->pid,
        .outer_namespace = supervisor->outer.namespace,
        .uid = spec->host_id ? (uid_t)spec->host_id : geteuid(),
        .gid = spec->host_id ? spec_host_group(spec) : getegid(),
        .has_own_id = spec->host_id || spec->own_id,
        .plan = plan,
        .network =
            is_space ? supervisor->network.space_namespace : supervisor->network.gate_namespace,
        /* Both ways, since at a start the space is unfinished when the corridor is read. */
        .apart_from = is_space ? supervisor->corridor.sandbox.pid : supervisor->init.pid,
        .is_fresh = is_fresh,
        .proc = sandbox->proc,
    };
    verify_sandbox(&expected, findings);
    if (cgroups_strong(supervisor->cgroups))
        verify_cgroups(sandbox->pid, supervisor->space->id,
                       is_space ? CGROUP_SPACE : CGROUP_GATEKEEPER, supervisor->limits, findings);
}

static int await_verified(const struct supervisor *supervisor, struct sandbox *sandbox,
                          const struct plan *plan)
{
    if (sandbox_await(sandbox, STARTUP_READY, NULL) < 0)
        return -1;
    json_auto_t *findings = json_array();
    inspect(supervisor, sandbox, plan, true, findings);
    fd_close(&sandbox->proc);
    return findings_refuse(findings);
}

json_t *supervisor_verify(const struct supervisor *supervisor)
{
    json_t *findings = json_array();
    inspect(supervisor, &supervisor->init, &supervisor->plan, false, findings);
    if (supervisor->corridor.sandbox.pid)
        inspect(supervisor, &supervisor->corridor.sandbox, NULL, false, findings);
    else if (!supervisor->network.loopback_only)
        json_array_append_new(findings,
                              json_pack("{s:s, s:s}", "check", "gatekeeper_running", "message",
                                        "the gatekeeper is down; `spacerun start` revives it"));
    if (supervisor->window.ended) /* else there is none, or it is still being built */
        inspect(supervisor, &supervisor->window.sandbox, NULL, false, findings);
    if (terminal_screen(supervisor->held))
        inspect(supervisor, terminal_screen(supervisor->held), NULL, false, findings);
    const struct client *client;
    LIST_FOREACH (client, &supervisor->clients, link) {
        if (client->terminal != supervisor->held && terminal_screen(client->terminal))
            inspect(supervisor, terminal_screen(client->terminal), NULL, false, findings);
    }
    network_verify(&supervisor->network, findings);
    return findings;
}

static void gate_end(struct gate_process *gate)
{
    if (gate->ended)
        event_free(pointer_take(&gate->ended));
    sandbox_end(&gate->sandbox);
}

/* With no gatekeeper, a client should be refused at once, and not wait in a listener's queue. */
static int set_listening(const struct supervisor *supervisor, bool listening)
{
    const struct gate_listeners *all = &supervisor->network.listeners;
    const int listeners[] = {all->corridor, all->window, all->transparent, all->dns_tcp};
    for (size_t i = 0; i < COUNT(listeners); i++)
        if (listeners[i] >= 0 && !listening)
            shutdown(listeners[i], SHUT_RD);
        else if (listeners[i] >= 0 && listen(listeners[i], SOMAXCONN) < 0)
            return fail_errno(ERR_NETWORK_SETUP_FAILED, "the gatekeeper cannot listen again");
    return 0;
}

void gatekeeper_end(struct supervisor *supervisor)
{
    sandbox_kill(&supervisor->window.sandbox);
    gate_end(&supervisor->corridor);
    gate_end(&supervisor->window);
    lock_byte(supervisor->launch.locks, LOCK_GATEKEEPER, F_UNLCK);
}

static void gatekeeper_lost(struct supervisor *supervisor)
{
    gatekeeper_end(supervisor);
    egress_detach(supervisor->egress);
    set_listening(supervisor, false);
}

static void on_gate_ended(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    gatekeeper_lost(context);
}

/* Gives the channel of a gate process that has passed. */
static int gate_adopt(struct supervisor *supervisor, struct gate_process *gate)
{
    gate->ended =
        event_new(supervisor->base, gate->sandbox.pidfd, EV_READ, on_gate_ended, supervisor);
    if (!gate->ended || event_add(gate->ended, NULL) < 0)
        return fail(ERR_SANDBOX_FAILED, "cannot watch the gatekeeper");
    return fd_take(&gate->sandbox.channel);
}

/* In place of any earlier one. */
static int gate_respawn(struct supervisor *supervisor, struct gate_process *gate,
                        const char *program)
{
    struct placement placement =
        place(supervisor, CGROUP_GATEKEEPER, supervisor->network.gate_namespace);
    gate_end(gate);
    if (gate_spawn(&placement, program, &gate->sandbox) == 0)
        return 0;
    gate_end(gate);
    return -1;
}

/* A gate process keeps its channel until it is adopted. One that has it is still being built. */
int gate_restart(struct supervisor *supervisor, struct gate_process *gate, const char *program)
{
    if ((gate->sandbox.channel >= 0 || gate_respawn(supervisor, gate, program) == 0) &&
        await_verified(supervisor, &gate->sandbox, NULL) == 0)
        return 0;
    gate_end(gate);
    return -1;
}

static int spawn_window(void *context)
{
    struct supervisor *supervisor = context;
    return gate_respawn(supervisor, &supervisor->window, "window") < 0
               ? -1
               : fcntl(supervisor->window.sandbox.channel, F_DUPFD_CLOEXEC, 3);
}

static int start_window(void *context)
{
    struct supervisor *supervisor = context;
    return gate_restart(supervisor, &supervisor->window, "window") < 0
               ? -1
               : gate_adopt(supervisor, &supervisor->window);
}

static void kill_gatekeeper(void *context)
{
    const struct supervisor *supervisor = context;
    sandbox_kill(&supervisor->corridor.sandbox);
    sandbox_kill(&supervisor->window.sandbox);
}

static int open_gatekeeper(struct supervisor *supervisor)
{
    int channel = gate_adopt(supervisor, &supervisor->corridor);
    if (channel < 0 || egress_attach_corridor(supervisor->egress, channel) < 0)
        return -1;
    return lock_byte(supervisor->launch.locks, LOCK_GATEKEEPER, F_WRLCK);
}

static int verify_network(const struct supervisor *supervisor)
{
    json_auto_t *findings = json_array();
    network_verify(&supervisor->network, findings);
    return findings_refuse(findings);
}

int gatekeeper_refuse(const struct supervisor *supervisor, const char *what)
{
    /* A verb that hears this only records its change. */
    if (supervisor->launch.maintenance)
        return fail(ERR_SPACE_NOT_RUNNING, "space %s is stopped, and awake only to be read",
                    supervisor->space->id);
    return rules_refuse_without_gatekeeper(what);
}

int gatekeeper_revive(struct supervisor *supervisor)
{
    if (supervisor->corridor.sandbox.pid || supervisor->network.loopback_only)
        return 0;
    if (verify_network(supervisor) < 0 ||
        gate_restart(supervisor, &supervisor->corridor, "corridor") < 0)
        return -1;
    if (set_listening(supervisor, true) == 0 && open_gatekeeper(supervisor) == 0)
        return 0;
    gatekeeper_lost(supervisor);
    return -1;
}

int control_sandbox_start(struct supervisor *supervisor, struct sandbox *control_sandbox)
{
    if (supervisor->network.loopback_only)
        return gatekeeper_refuse(supervisor, "exec --target gatekeeper");
    if (!supervisor->corridor.sandbox.pid) {
        error_set(ERR_GATEKEEPER_MISSING, "the gatekeeper of %s is down", supervisor->space->id);
        return fail_hint("Revive it: spacerun start %s", space_word(supervisor->space));
    }
    scoped(plan_free) struct plan plan = {0};
    struct placement placement =
        place(supervisor, CGROUP_GATEKEEPER, supervisor->network.gate_namespace);
    if (rootfs_plan_gatekeeper(supervisor->space, &plan) == 0 &&
        space_spawn(&placement, supervisor->space->store->dir, -1, control_sandbox) == 0 &&
        plan_send(control_sandbox->channel, &plan) == 0 &&
        await_verified(supervisor, control_sandbox, &plan) == 0)
        return 0;
    sandbox_end(control_sandbox);
    return -1;
}

static int open_gate_sockets(const void *network, int *fds)
{
    return netns_open_gate_sockets(((const struct network *)network)->proxy_only, fds);
}

static int open_space_sockets(const void *network, int *fds)
{
    (void)network;
    return netns_open_space_sockets(fds);
}

static int spawn_corridor(struct supervisor *supervisor)
{
    struct placement gate = place(supervisor, CGROUP_GATEKEEPER, -1);
    gate.open_sockets = open_gate_sockets;
    gate.folder = supervisor->space->store->dir;
    return gate_spawn(&gate, "corridor", &supervisor->corridor.sandbox);
}

static int spawn_space(struct supervisor *supervisor)
{
    struct placement space = place(supervisor, CGROUP_SPACE, -1);
    space.open_sockets = open_space_sockets;
    if (disk_open(supervisor) < 0 || space_spawn(&space, supervisor->space->store->dir,
                                                 supervisor->own_disk, &supervisor->init) < 0)
        return -1;
    /* G8: no core file. Not sooner, since the first child would inherit it and get no id map. */
    prctl(PR_SET_DUMPABLE, 0);
    json_auto_t *secret_paths = network_secret_paths(&supervisor->space->spec.network);
    if (rootfs_plan_space(supervisor->space, supervisor->own_disk, secret_paths,
                          supervisor->launch.maintenance, &supervisor->plan) < 0)
        return -1;
    disk_plan(supervisor, &supervisor->plan);
    if (cgroups_plan_view(supervisor->cgroups, &supervisor->space->spec, &supervisor->plan) < 0)
        return -1;
    return plan_send(supervisor->init.channel, &supervisor->plan);
}

static int build_side(struct supervisor *supervisor, struct sandbox *sandbox,
                      int (*build)(struct network *network, int namespace, const int *fds,
                                   size_t count))
{
    struct message sockets;
    if (sandbox_await(sandbox, STARTUP_SOCKETS, &sockets) < 0)
        return -1;
    sandbox->proc = sockets.fd_count ? sockets.fds[--sockets.fd_count] : -1;
    /* Asked of a socket, since its process may be in the middle of an exec, or dead. */
    return build(&supervisor->network, ioctl(sockets.fds[0], SIOCGSKNS), sockets.fds,
                 sockets.fd_count);
}

static int await_space(struct supervisor *supervisor)
{
    if (await_verified(supervisor, &supervisor->init, &supervisor->plan) < 0)
        return -1;
    if (supervisor->plan.image.layer &&
        (supervisor->space_proc = sandbox_open(&supervisor->init, "root/proc")) < 0)
        return fail_errno(ERR_SANDBOX_FAILED, "cannot open the space's /proc");
    return 0;
}

static int build_alone(struct supervisor *supervisor)
{
    if (spawn_space(supervisor) < 0 ||
        build_side(supervisor, &supervisor->init, network_build_loopback) < 0 ||
        verify_network(supervisor) < 0 || await_space(supervisor) < 0)
        return -1;
    return lock_byte(supervisor->launch.locks, LOCK_NO_GATEKEEPER, F_WRLCK);
}

static int build_with_gatekeeper(struct supervisor *supervisor)
{
    const struct space *space = supervisor->space;
    const struct space_network *policy = &space->spec.network;
    supervisor->network.routed = network_routed_addresses(policy, space->id);
    if (spawn_corridor(supervisor) < 0 || spawn_space(supervisor) < 0 ||
        build_side(supervisor, &supervisor->corridor.sandbox, network_build_gate) < 0 ||
        build_side(supervisor, &supervisor->init, network_build_link) < 0 ||
        verify_network(supervisor) < 0)
        return -1;

    supervisor->egress = egress_new(&(struct egress_setup){
        .base = supervisor->base,
        .id = space->id,
        .space_dir = space->dir,
        .network = policy,
        .secrets = supervisor->launch.secrets,
        .journal_copy = supervisor->launch.journal,
        .throwaway = space->spec.throwaway,
        .listeners = &supervisor->network.listeners,
        .spawn_window = spawn_window,
        .start_window = start_window,
        .kill_gatekeeper = kill_gatekeeper,
        .questions_changed = wake_question_watchers,
        .ask_inside = ports_send_socket,
        .context = supervisor,
    });
    if (!supervisor->egress ||
        await_verified(supervisor, &supervisor->corridor.sandbox, NULL) < 0 ||
        await_space(supervisor) < 0)
        return -1;
    return open_gatekeeper(supervisor);
}

int supervisor_build(struct supervisor *supervisor)
{
    const struct space_spec *spec = &supervisor->space->spec;
    network_init(&supervisor->network, supervisor->space->id, spec->network.proxy_only);
    /* G15: a space that is awake only to be read has no way out, whatever its policy. */
    supervisor->network.loopback_only =
        supervisor->launch.maintenance || rules_are_none(spec->network.rules);
    if (spec->own_id)
        outer_init_lent(&supervisor->outer, (uid_t)spec->host_id, spec_host_group(spec));
    else if (outer_init(&supervisor->outer, (uid_t)spec->host_id) < 0)
        return -1;
    return supervisor->network.loopback_only ? build_alone(supervisor)
                                             : build_with_gatekeeper(supervisor);
}
