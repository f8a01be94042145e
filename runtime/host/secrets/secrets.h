/* Reading what a grant's record only points to. */
#pragma once

#include <jansson.h>

#include "policy/space_spec.h"
#include "runtime/base/process.h"

/*
 * With this process's environment and terminal. `spec` is from grant_spec_parse(), and has a
 * source. Free the result with secret_free(). NULL records "secret_unavailable".
 */
char *grant_read_secret(const json_t *spec);

/* The same for a later reading, in which a command has no terminal and little time. */
char *grant_reread_secret(const json_t *spec);

/*
 * G8: a key from an ssh client stands for a variable that env= can name, but stays out of the
 * environment, which children inherit. False, and nothing is kept, for any other name.
 */
bool secret_keep_if_sent(const char *name, const char *value);

/* True when a later reading can give another value: a file, a command, or a lent key. */
bool grant_secret_rotates(const json_t *spec);

/* A command that the supervisor runs, and does not wait for. End it with process_clear(). */
struct secret_command {
    const char *argv[4];
    struct process process;
};

/* `environment` is the caller's, as ["NAME=value"]. */
int secret_command_start(const json_t *spec, const json_t *environment,
                         struct secret_command *command);
/* For a lent key, in its place. */
int secret_borrow_start(const json_t *spec, int space_dir, struct secret_command *command);
/* Once process.pidfd is readable. As grant_read_secret(). */
char *secret_command_finish(struct secret_command *command);

/* Opens a PEM file; for NULL, the system's bundle. Sets errno. */
int certificates_open(const char *path);

/* What only the caller can read: grants' secrets and host settings. `strict` fails on a gap. */
json_t *network_read_secrets(const struct space_network *network, bool strict);

/* The host paths that hold secrets, as an array. No --ro may contain one. */
json_t *network_secret_paths(const struct space_network *network);
