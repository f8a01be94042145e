/* Creating, starting, stopping and removing a space, from the caller's side. */
#pragma once

#include <stdint.h>

#include "runtime/cli/options/verb.h"
#include "runtime/host/store/store.h"

/*
 * Checks the options of a space and makes a record of them. Also reads the secrets and opens the
 * store, which is made only once all else has proved usable.
 */
json_t *record_and_store_from_options(struct store *store, struct args *args, char *const *command,
                                      json_t **secrets);

/* Adds the variables of -e to `env`. */
int env_from_options(const struct args *args, json_t *env);

/* Gives the record its folder. The space comes back locked. */
int space_create(const struct store *store, json_t *record, struct space *space);

struct start_options {
    json_t *secrets;     /* from network_read_secrets(); NULL reads them now and tolerates gaps */
    const char *journal; /* --journal FILE, or NULL */
    /*
     * When given, receives a connection to the supervisor, and the space stops once that closes.
     * A throwaway space is then removed too. A start with no lifeline takes the space over.
     */
    int *lifeline;
    /*
     * For maintenance in a stopped space: no network, grant, secret, port or watch, and its last
     * exit stays. Hold the space's lock until it has stopped again.
     */
    bool maintenance;
};

/* From now on the space is the user's: no `run`, supervisor or `prune` removes it. Locked. */
int space_take_over(struct space *space);

/* Builds and verifies, but runs no command. Revives the gatekeeper of a running space. Locked. */
int space_start(struct space *space, const struct start_options *options);

/* Starts the recorded command, with its output in the log, unless it runs or there is none. */
int space_start_main(const struct space *space);

/* Signal, grace, kill; a grace of 0 kills at once. Gives {stage, evidence}. */
json_t *space_stop(const struct space *space, int64_t grace_ms);
/* The same for the one supervisor that `connection` leads to, whatever has been started since. */
json_t *space_stop_through(const struct space *space, int connection, int64_t grace_ms);

/* Kills the space if it runs, and deletes it. Locked. */
int space_remove(struct space *space);
/* The same after a failure, whose error stays the recorded one. */
void space_roll_back(struct space *space);

#define DEFAULT_GRACE_MS 10000
#define KILL_UNLESS_STOPPING (-1) /* a grace of 0 that lets a stop in progress take its course */
#define EXIT_FILE "exit.json"

/* How it last stopped: {exitCode, stoppedIdle, reason, grade}, or {}. */
json_t *space_last_exit(const struct space *space);
