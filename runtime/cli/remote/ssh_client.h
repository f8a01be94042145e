/* The caller's side of one command on another machine. */
#pragma once

#include "runtime/cli/options/verb.h"
#include "runtime/cli/remote/machine.h"
#include "runtime/client/copy/copy.h"

struct ssh_client {
    const struct machine *machine;
    struct args *args;
    const json_t *request;             /* of a verb that runs there */
    char planned[SPACE_ID_LENGTH + 1]; /* the one space that may receive --project */
    struct space_spec plan;            /* its stand-in's, until it has */
    pid_t history;                     /* the child that sends it, or 0 */
    bool verb_done;                    /* code-in, diff or apply ran, and gave `status` */
    int status;
    bool fetched_lent_key;
    struct copy_totals *copied;
    json_t *failure; /* an error that the far end left for this one to print */
};

/* request.c */

json_t *request_new(const struct machine *machine);
void request_add_word(json_t *request, const char *word);
void request_add_variable(json_t *request, const char *name, const char *value); /* NULL unsets */
/* Sends a local file, whose far path completes the last word. `keep` stores it there for good. */
int request_add_file(json_t *request, const char *path, bool keep);
/* The command line, with all that refers to this machine resolved. */
int request_add_command(json_t *request, const struct machine *machine, const struct args *args);

/* secrets.c */

/* Adds a grant as one word that starts with `prefix`, and its secret as a variable. */
int secrets_add_grant(json_t *request, const struct machine *machine, const char *prefix,
                      const char *grant);
json_t *secrets_answer(struct ssh_client *client, const json_t *question);
/* True for a command that stays attached, and meanwhile lets the far end have keys read again. */
bool secrets_are_lent(const struct args *args);
/* For `struct call`, with the client as its context. */
char *secrets_lend(const char *name, void *context);
/* After a command that leaves a space behind: says what becomes of the lent keys that it sent. */
void secrets_explain(const struct ssh_client *client);

/* project.c */

json_t *project_answer_plan(struct ssh_client *client, const json_t *question);
json_t *project_answer_step(struct ssh_client *client, const json_t *question);
void project_follow_rename(const struct ssh_client *client);
void project_end_history(struct ssh_client *client);
