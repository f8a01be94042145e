/* One worker in its space, between its start and its result. */
#pragma once

#include "runtime/base/error.h"
#include "runtime/client/lifecycle.h"
#include "runtime/client/space/session.h"
#include "runtime/client/worker/facts.h"
#include "runtime/client/worker/inbox.h"
#include "runtime/client/worker/outbox.h"
#include "runtime/client/worker/remarks.h"

#define NEVER INT64_MAX

/* How far spacerun has gone to end the worker. */
enum stage {
    STAGE_NONE,
    STAGE_PROTOCOL,
    STAGE_SIGNAL,
    STAGE_KILL,
};

struct worker {
    struct worker_spec spec;
    struct space space;
    struct session session;
    int signals, refusals; /* a signalfd; an inspection's eventfd */
    int init;
    bool strong;
    char digest[DIGEST_TEXT_SIZE];

    struct worker_protocol protocol;
    struct frame_reader reader;
    uint64_t output_bytes;
    bool output_ended, output_overflowed;
    struct outbox outbox;
    struct inbox inbox;
    struct remarks remarks;
    int64_t wall_clock_at, cpu_check_at, next_stage_at;
    uint64_t cpu_before_ms; /* what the space had used when the command started */

    struct error fault; /* the first one; its code is empty until then */
    enum stage stage;
    json_t *evidence;
    int exit_code; /* -1 until it has ended */
    bool revoked, terminated, interrupted;
};

struct worker_request {
    const char *spec_path; /* for messages */
    const json_t *spec;    /* NULL when it could not be read, which is the recorded error */
    char *const *command;
    /* Called once signals are caught, so that whatever happens next ends in a result frame. */
    int (*describe_space)(struct new_space *planned, void *context);
    void *context;
};

/* Relays frames on stdin and stdout, and gives the exit status. */
int worker_run(const struct worker_request *request);

/* loop.c: from the command's start until it is gone and its output has been judged. */
void worker_relay(struct worker *worker);

/* ending.c */

static inline bool worker_has_fault(const struct worker *worker)
{
    return worker->fault.code[0] != '\0';
}

/* The recorded error is fatal: closes the network, then sets about ending the worker. */
void worker_fault(struct worker *worker);
void worker_cancel(struct worker *worker);
/* At `next_stage_at`. */
void worker_escalate(struct worker *worker);
uint64_t worker_cpu_ms(const struct worker *worker);
/* At `cpu_check_at`. */
void worker_check_cpu(struct worker *worker);
/* The window or the corridor has refused an inspection something. */
void worker_refused(struct worker *worker);
/* The command has ended: ends all that it left running. */
void worker_reap(struct worker *worker);
/* With nothing more to read: judges an end that had no fault. */
void worker_judge_end(struct worker *worker);

bool worker_promotes(const struct worker *worker);
json_t *worker_result(const struct worker *worker);
