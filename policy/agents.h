/*
 * What is known about each coding agent and package manager, so that a preset is all that it needs.
 * This is convenience and no wall: the agent can change or ignore every bit of it.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "policy/space_spec.h"

/*
 * In a text, {url} is the grant's window URL, {registry} that from its "//" on, and {project} the
 * project's folder in the space.
 */
struct agent_file {
    const char *path; /* beneath the space's home */
    const char *text;
    /* Scripts make this file's folder themselves, and `mkdir` would fail on ours. */
    bool only_on_terminal;
};

struct agent {
    const char *name;   /* its command; NULL ends the table */
    const char *preset; /* the grant that it runs on */
    const char *variables[4][2];

    /*
     * The settings are spacerun's, and are written anew for each command, since grants and the
     * project come and go while a space runs. The agent finds them by a link or by a variable.
     */
    struct agent_file settings;
    const char *settings_link, *settings_variable;

    /* These become the agent's own, so they are written only where absent. */
    struct agent_file first_run[3];

    const char *statistics_hosts[4];
};

extern const struct agent agents[];

/* The space's first grant that has the agent's preset, or NULL. */
const json_t *agent_grant(const struct agent *agent, const struct space_spec *space);

/* The text of one of its files. The space must have its grant. */
char *agent_file_text(const struct agent *agent, const struct agent_file *file,
                      const struct space_spec *space);

/* Adds the variables of each agent that has its grant, but for those that are there. */
void agents_add_environment(const struct space_spec *space, json_t *env);

bool is_statistics_host(const char *host);
