/*
 * The project's way into a space and the work's way out. Calls that reach inside take a running or
 * a stopped space: a stopped one runs, without its main process, for the call alone.
 *
 * A space whose spec has `host` stands in for one on that machine, which the caller has made run.
 */
#pragma once

#include <sys/types.h>

#include "runtime/client/code/caps.h"
#include "runtime/host/store/store.h"

struct project_options {
    const char *directory;
    bool clean;
    const json_t *includes, *refs; /* arrays of what the user gave; may be NULL */
};

/*
 * Checks the folder, and creates nothing. The spec has its labels already; it gains the project,
 * its working directory and its label.
 */
int project_plan(const struct store *store, struct space_spec *spec,
                 const struct project_options *options);

/* What a space's life cycle asks of its project. The numbers travel between machines. */
enum project_step {
    STEP_BRING_IN,      /* copies the files in. After a failure, remove the space. */
    STEP_HISTORY,       /* sends the history, unless it has arrived. A failure is a warning. */
    STEP_HISTORY_START, /* the same from a child process. Gives its pid, or 0. */
    /*
     * "work_not_applied" when removing the space would lose work, and when that cannot be ruled
     * out. Stop the space first: only then can no process of the agent's forge the answer.
     */
    STEP_CHECK_APPLIED,
    STEP_NEXT_STEPS, /* tells how to review, apply and discard the work */
    STEP_FORGET,     /* deletes the space's refs from the repository. A failure is a warning. */
    STEP_VERB,       /* over ssh only: the user's code-in, diff or apply */
    STEP_COUNT,
};

/* Does it here, or on the machine that has the project. Nothing, for a space with no project. */
int project_step(struct space *space, enum project_step step);

/* A caller who came over ssh. Its projects are on its own machine. */
struct remote_caller {
    const char *host; /* the --host that it gave */
    bool at_terminal;
    int (*plan)(struct space_spec *spec);
    int (*step)(struct space *space, enum project_step step);
};

extern const struct remote_caller *remote_caller; /* NULL when the caller is here */

/* Whether the caller's stdin and stdout are terminals, on whichever machine it is. */
bool caller_at_terminal(void);

/* Ends the child of STEP_HISTORY_START. STEP_HISTORY makes up for what it had not done. */
void transfer_history_cancel(pid_t child);

/* Removes what a killed `code-in` or `apply` left. 1 if there was any. The space is locked. */
int transfer_tidy(struct space *space);

/* Copies a project into a space that has none. */
int transfer_code_in(struct space *space, const struct project_options *options,
                     const struct caps *caps);
