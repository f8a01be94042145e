/*
 * How the host's record moves on with a sync. Before the space changes, arrival.json gains `next`:
 * its own successor, with the refs to write. Their objects wait in transfer/next.git. After a
 * kill, the space says whether it got there. A lie only spoils the diff of its own work.
 */
#pragma once

#include "runtime/client/code/refs.h"

#define NEXT "next.git"

/* `next` is the checkout with the coming arrival, whose refs_dir is an empty next.git. */
int next_start_open(const struct checkout *checkout, struct checkout *next);
void next_start_close(const struct checkout *checkout, struct checkout *next);

/* `undone` is the REF_APPLIES that taking back the last apply will lead to. */
int next_start_announce(struct checkout *checkout, const struct checkout *next,
                        const struct refs *refs, const char *undone);
int next_start_take(struct checkout *checkout);
int next_start_drop(struct checkout *checkout);

static inline bool next_start_is_open(const struct checkout *checkout)
{
    return json_object_get(checkout->arrival, "next") != NULL;
}

/* Takes or drops the one that a killed sync left. The checkout is entered. */
int next_start_recover(struct checkout *checkout);
