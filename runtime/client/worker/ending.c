/* The ways in which a worker ends, and the result that tells of them. */
#include <signal.h>

#include "runtime/base/clock.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/client/space/start_stop.h"
#include "runtime/client/worker/worker.h"
#include "runtime/host/rpc/request.h"

#define CPU_CHECK_MIN_MS 20

static void add_evidence(struct worker *worker, const char *step)
{
    json_array_append_new(worker->evidence, json_string(step));
}

/* Revokes the grants and closes the network. Gives the number of requests refused before, or -1. */
static json_int_t seal_network(const struct worker *worker)
{
    json_auto_t *answer = supervisor_ask(&worker->space, json_pack("{ss}", "op", "network.seal"));
    const json_t *refused = json_object_get(answer, "refused");
    return json_is_integer(refused) ? json_integer_value(refused) : -1;
}

/* The PID namespace goes with its init, and no process can fork its way out of that. */
static bool stop_space(const struct worker *worker)
{
    json_auto_t *stopped = space_stop(&worker->space, 0);
    return stopped != NULL;
}

static void kill_everything(struct worker *worker)
{
    worker->stage = STAGE_KILL;
    worker->terminated = true;
    worker->next_stage_at = NEVER;
    add_evidence(worker, "process-tree-kill");
    if (!stop_space(worker))
        session_signal(&worker->session, SIGKILL);
}

static void signal_everything(struct worker *worker)
{
    worker->stage = STAGE_SIGNAL;
    worker->terminated = true;
    add_evidence(worker, "process-signal");
    json_decref(
        supervisor_ask(&worker->space, json_pack("{ss si}", "op", "signal", "number", SIGTERM)));
    worker->next_stage_at = monotonic_ms() + (int64_t)worker->spec.signal_grace_ms;
}

void worker_fault(struct worker *worker)
{
    if (worker_has_fault(worker))
        return;
    worker->fault = *last_error();
    worker->terminated = true;
    worker->wall_clock_at = worker->cpu_check_at = NEVER;
    bool running = worker->exit_code < 0 && worker->stage != STAGE_KILL;
    /* A worker may ignore SIGTERM and use its grace, so its grants must be gone before that. */
    if (running && seal_network(worker) < 0)
        kill_everything(worker);
    else if (running && worker->stage < STAGE_SIGNAL)
        signal_everything(worker);
    worker->revoked = true;
}

void worker_cancel(struct worker *worker)
{
    if (worker->stage != STAGE_NONE || worker->exit_code >= 0)
        return;
    worker->stage = STAGE_PROTOCOL;
    add_evidence(worker, "protocol-cancel");
    inbox_cancel(&worker->inbox);
    worker->next_stage_at = monotonic_ms() + (int64_t)worker->spec.grace_ms;
}

void worker_escalate(struct worker *worker)
{
    if (worker->stage == STAGE_PROTOCOL) {
        add_evidence(worker, "grace-expired");
        signal_everything(worker);
    } else {
        add_evidence(worker, "signal-grace-expired");
        kill_everything(worker);
    }
}

static void cpu_used_up(struct worker *worker)
{
    error_set(ERR_CPU_LIMIT, "the worker has used up limits.cpuMs, %ju ms",
              (uintmax_t)worker->spec.cpu_ms);
    worker_fault(worker);
}

uint64_t worker_cpu_ms(const struct worker *worker)
{
    json_auto_t *usage =
        worker->strong ? supervisor_ask(&worker->space, json_pack("{ss}", "op", "stats")) : NULL;
    const json_t *total = json_object_get(usage, "cpuMs");
    return json_is_integer(total) ? (uint64_t)json_integer_value(total) - worker->cpu_before_ms
                                  : busiest_process_ms(worker->init);
}

/* The next look is at the earliest time that every core together could use up the rest. */
void worker_check_cpu(struct worker *worker)
{
    uint64_t used = worker_cpu_ms(worker);
    if (used >= worker->spec.cpu_ms) {
        cpu_used_up(worker);
        return;
    }
    int64_t safe_ms = (int64_t)(worker->spec.cpu_ms - used) / sysconf(_SC_NPROCESSORS_ONLN);
    worker->cpu_check_at =
        monotonic_ms() + (safe_ms > CPU_CHECK_MIN_MS ? safe_ms : CPU_CHECK_MIN_MS);
}

void worker_refused(struct worker *worker)
{
    error_set(ERR_PROBE_SCOPE_DENIED, "the inspection made a request that was refused");
    error_set_hint("--journal FILE records the refusal.");
    worker_fault(worker);
}

void worker_reap(struct worker *worker)
{
    int status = session_wait(&worker->session);
    worker->exit_code = status < 0 ? 128 + SIGKILL : status;
    worker->wall_clock_at = worker->cpu_check_at = worker->next_stage_at = NEVER;
    /* The exit may overtake the news of a refusal. With no count to be had, assume one. */
    if (worker->spec.inspection && worker->exit_code == 0 && !worker_has_fault(worker) &&
        seal_network(worker) != 0)
        worker_refused(worker);
    if (!stop_space(worker))
        worker_fault(worker);
}

void worker_judge_end(struct worker *worker)
{
    if (worker_has_fault(worker) || worker->stage >= STAGE_SIGNAL)
        return;
    if (worker->exit_code == 128 + SIGXCPU) {
        cpu_used_up(worker);
    } else if (worker->exit_code != 0) {
        error_set(ERR_WORKER_FAILED, "the worker exited with status %d", worker->exit_code);
        worker->fault = *last_error();
    } else if (!worker->protocol.schemas && !worker->interrupted) {
        error_set(ERR_HANDSHAKE_MISSING, "the worker exited without a hello");
        worker->fault = *last_error();
    }
}

bool worker_promotes(const struct worker *worker)
{
    return worker->spec.inspection && !worker_has_fault(worker) && worker->exit_code == 0 &&
           !worker->terminated && !worker->interrupted;
}

json_t *worker_result(const struct worker *worker)
{
    static const char *const stages[] = {[STAGE_PROTOCOL] = "protocol-exit",
                                         [STAGE_SIGNAL] = "signal-exit",
                                         [STAGE_KILL] = "process-tree-kill"};
    return json_pack("{ss? so sb sb ss? sO sb}", "code",
                     worker_has_fault(worker) ? worker->fault.code : NULL, "exitCode",
                     worker->exit_code < 0 ? json_null() : json_integer(worker->exit_code),
                     "grantsRevoked", worker->revoked, "terminated", worker->terminated, "stage",
                     stages[worker->stage], "evidence", worker->evidence, "promotedEvidence",
                     worker_promotes(worker));
}
