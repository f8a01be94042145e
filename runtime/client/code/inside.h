/* The one way into a space: a step of code.sh, run through `spacerun exec`. */
#pragma once

#include "runtime/client/code/checkout.h"

/* Statuses of code.sh that mean something. */
enum {
    INSIDE_PATH_IN_USE = 17,
    INSIDE_PROJECT_GONE = 18,
    INSIDE_NO_GIT = 19,
    INSIDE_RESULT_GONE = 20,
};

/* Where code.sh cuts a list of paths off. */
#define INSIDE_LIST_BYTES 262144

/*
 * call.argv is the step's name and arguments. A status other than 0 is "space_command_failed",
 * and is in inside->status. Everything in `inside` is the agent's word.
 */
int inside_run(const struct checkout *checkout, struct program call, struct process *inside);

/* The same, with a pack on its stdin. `objects` names those of `repo`, one a line. */
int inside_send(const struct checkout *checkout, struct program call, const struct repo *repo,
                const char *objects, struct process *inside);
/* The pack has what the revisions reach. Only the folders that differ are walked. */
int inside_send_revisions(const struct checkout *checkout, struct program call,
                          const struct repo *repo, const char *revisions, struct process *inside);
