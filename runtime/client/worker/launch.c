/* From the spec to the result: every way out of worker_run() sends that frame, and sends it last.
 */
#include <signal.h>
#include <sys/eventfd.h>

#include "runtime/base/io.h"
#include "runtime/base/notice.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/client/ports/service.h"
#include "runtime/client/worker/worker.h"
#include "runtime/host/rpc/request.h"

static int shape_space(const struct worker_spec *spec, struct space_spec *space)
{
    if (worker_spec_check_space(spec, space) < 0)
        return -1;
    /* Its files would be writable, and could change once the component has been hashed. */
    if (space->cache_count && (spec->inspection || spec->component_path)) {
        error_set(ERR_INVALID_OPTION,
                  "a worker with a component or an inspection takes no --cache");
        return fail_hint("Show the folder with --ro.");
    }
    space->throwaway = true;
    space->takes_session = false;
    /* The component may lie in a tool's home, and must not change once it is hashed. */
    space->fixed_image = spec->component_path != NULL;
    if (spec->inspection) {
        space->read_only = true;
        space->workdir = "/tmp";
    }
    /* The kernel's backstop counts whole seconds, and lies behind worker_check_cpu(). */
    space->limits.cpu_seconds = (spec->cpu_ms + 999) / 1000 + 1;
    return worker_spec_add_environment(spec, space);
}

static int watch_refusals(struct worker *worker)
{
    worker->refusals = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (worker->refusals < 0)
        return fail_errno(ERR_INTERNAL_ERROR, "cannot make an eventfd");
    scoped_fd connection = supervisor_connect(&worker->space);
    if (connection < 0)
        return -1;
    json_auto_t *answer = supervisor_call(connection, json_pack("{ss}", "op", "watch-refusals"),
                                          &worker->refusals, 1);
    return answer ? 0 : -1;
}

/* The space runs and has been verified, and none of the worker's code has run in it. */
static int check_space(struct worker *worker)
{
    json_auto_t *status = supervisor_ask(&worker->space, json_pack("{ss}", "op", "status"));
    const char *grade = json_string_value(json_object_get(status, "grade"));
    if (!status || worker_spec_check_grade(&worker->spec, grade) < 0)
        return -1;
    worker->strong = text_equal(grade, "strong");
    worker->init =
        (int)json_integer_value(json_object_get(json_object_get(status, "pids"), "init"));
    worker->cpu_before_ms = worker_cpu_ms(worker);
    if (worker->spec.component_path &&
        component_check(&worker->spec, worker->init, worker->digest) < 0)
        return -1;
    return worker->spec.inspection ? watch_refusals(worker) : 0;
}

static int launch(struct worker *worker, const struct worker_request *request,
                  struct new_space *planned, int *lifeline)
{
    if (request->describe_space(planned, request->context) < 0 ||
        shape_space(&worker->spec, &planned->spec) < 0 ||
        space_bring_up(planned, lifeline, &worker->space) < 0 || check_space(worker) < 0)
        return -1;
    space_unlock(&worker->space);
    struct session *session = &worker->session;
    if (session_start(&worker->space, &(struct command){.argv = request->command, .is_main = true},
                      session) < 0)
        return -1;
    set_nonblocking(session->in);
    set_nonblocking(session->out);
    set_nonblocking(session->err);
    return 0;
}

static void remove_space(struct worker *worker)
{
    if (worker->space.dir < 0)
        return;
    if (space_remove(&worker->space) < 0 && !error_is(ERR_SPACE_NOT_FOUND) &&
        !worker_has_fault(worker))
        worker->fault = *last_error();
}

static void serve(struct worker *worker, const struct worker_request *request)
{
    scoped_new_space planned = NEW_SPACE_INIT;
    scoped_fd lifeline = -1;
    worker_protocol_init(&worker->protocol, &worker->spec);
    inbox_init(&worker->inbox, &worker->protocol);
    if (launch(worker, request, &planned, &lifeline) < 0)
        worker->fault = *last_error();
    else
        worker_relay(worker);
    remove_space(worker);
    space_close(&worker->space);
    inbox_free(&worker->inbox);
    worker_protocol_free(&worker->protocol);
    frame_reader_free(&worker->reader);
}

/* The space is gone by now, so a controller that is slow to read keeps nothing running. */
static int report(struct worker *worker)
{
    service_release_signals();
    if (outbox_finish(&worker->outbox, worker_promotes(worker), worker_result(worker)) < 0 &&
        !worker_has_fault(worker))
        worker->fault = *last_error();
    bool heard =
        remarks_finish(&worker->remarks, worker->output_overflowed ? -1 : worker->session.err);
    if (heard && worker->inbox.never_sent > 0)
        notice("cancelled requests that the worker never saw: %ju",
               (uintmax_t)worker->inbox.never_sent);
    if (!worker_has_fault(worker))
        return 0;
    *last_error() = worker->fault;
    return heard ? -1 : 1;
}

int worker_run(const struct worker_request *request)
{
    struct worker worker = {.spec.workspace_id = "",
                            .space = SPACE_INIT,
                            .session = SESSION_INIT,
                            .refusals = -1,
                            .evidence = json_array(),
                            .exit_code = -1};

    signal(SIGPIPE, SIG_IGN);
    outbox_init(&worker.outbox, &worker.spec);
    const json_t *spec = request->spec;
    if (spec && worker_spec_read(spec, &worker.spec) < 0) {
        error_add_context("%s", request->spec_path);
        worker.fault = *last_error();
    } else if (!spec || (worker.signals = service_catch_signals()) < 0) {
        worker.fault = *last_error();
    } else {
        serve(&worker, request);
        fd_close(&worker.signals);
    }
    int status = report(&worker);
    session_close(&worker.session);
    fd_close(&worker.refusals);
    outbox_free(&worker.outbox);
    json_decref(worker.evidence);
    return status;
}
