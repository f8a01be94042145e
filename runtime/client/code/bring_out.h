#pragma once

#include "runtime/client/code/applies.h"
#include "runtime/client/code/changes.h"
#include "runtime/client/code/ignored.h"

/* The agent's work, once it is in the user's repository as refs.id[REF_RESULT]. */
struct work {
    struct refs refs;
    struct applies applies;
    /*
     * The quarantine. It borrows the user's objects and has no work tree, so what is computed in
     * it owes nothing to attributes, or to an earlier apply that changed them.
     */
    struct repo objects;
    struct repo project; /* the user's, but what git writes there goes to the quarantine */
    char *objects_path;
    int top;            /* the project's folder */
    struct changes all; /* since the start */
    /* What will not be applied as the agent has it. The last three are the agent's word. */
    struct paths nested, unmerged, left_out, in_submodules;
    bool measures_ignored; /* set it before bring_out() */
    struct ignored ignored;
};
#define WORK_INIT \
    {             \
        .top = -1 \
    }
#define scoped_work scoped(work_free) struct work

/*
 * The host's half: finds the project, enters the checkout, and reads what has been applied. `wakes`
 * makes a stopped space run.
 */
int work_open(struct checkout *checkout, bool wakes, struct work *work);

/* Opens too. Leaves the space as it found it. A refusal adds nothing to the repository. */
int bring_out(struct checkout *checkout, struct work *work);

/*
 * The names of the space's branches, stash and work trees that have what the `known` commits and
 * the user's other branches lack.
 */
int work_elsewhere(const struct checkout *checkout, const struct work *work,
                   const char *const known[4], struct paths *places);

void work_free(struct work *work);
