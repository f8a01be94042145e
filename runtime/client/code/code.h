/*
 * The project's way into a space and the work's way out, for the verbs that make and remove spaces.
 * Each call does nothing, and succeeds, for a space with no project. Those that reach inside take a
 * running or a stopped space: a stopped one runs, without its main process, for the call alone.
 *
 * A record with `host` stands in for a space on that machine, which the caller has made run.
 *
 * The record's `project`:
 *   path        the top of the work tree on the host
 *   repository  its git folder; absent when `plain`, a folder outside any repository
 *   format      sha1 or sha256
 *   folder      its name under /spaces/<id>
 *   subfolder   where beneath that commands start
 *   clean       true: uncommitted changes stayed behind
 */
#pragma once

#include <sys/types.h>

#include "runtime/cli/options/verb.h"
#include "runtime/host/store/store.h"

/*
 * Checks --project (NULL when not given) and --clean, and creates nothing. The record has its
 * labels already; it gains `project`, `workdir` and the project label, and loses `throwaway`.
 */
int transfer_plan(const struct store *store, json_t *record, const char *directory, bool clean);

/* Copies the files in. After a failure, remove the space. */
int transfer_bring_in(struct space *space);

/* Sends the history, unless it has arrived. A failure is only a warning, which this prints. */
void transfer_history(struct space *space);

/* The same from a child process, for a running space. Gives its pid, or 0 when there is none. */
pid_t transfer_history_start(struct space *space);
/* Ends that child. transfer_history() makes up for what it had not done. */
void transfer_history_cancel(pid_t child);

/*
 * True when removing the space would lose work, and when that cannot be ruled out. The reason is
 * then the recorded error, "work_not_applied". Stop the space first: only then can no process of
 * the agent's forge the answer.
 */
bool transfer_holds_work(struct space *space);

/* On stderr: how to review, apply and discard the work. */
void transfer_print_next_steps(const struct space *space);

/* Deletes the space's refs from the user's repository. A failure is a printed warning. */
void transfer_forget(const struct space *space);

/* Removes what a killed `code-in` or `apply` left. 1 if there was any. The space is locked. */
int transfer_tidy(struct space *space);

/* The whole of the verbs `code-in`, `diff` and `apply`, output included. */
int transfer_code_in(struct space *space, const struct args *args);
int transfer_diff(struct space *space, const struct args *args);
int transfer_apply(struct space *space, const struct args *args);
