/* Finds an agent on the host, and the least that a space must see to run it. */
#pragma once

#include <jansson.h>

#include "policy/agent_verbs.h"

/*
 * Gives {program, runtime?, shown: [path]}. Nothing that lies in the project at `top`, or is
 * reached through it, counts. Records "command_not_found".
 */
json_t *agent_find_installed(const struct agent_verb *agent, const char *top);
