/* The host's files that the user gives with --ro. */
#pragma once

#include "runtime/cli/options/verb.h"
#include "runtime/host/store/store.h"

/* Fills `ro` and `roPath` of a record that has its labels and its network. */
int ro_mounts_from_options(const struct store *store, const struct args *args, json_t *record);

/* After "command_not_found": if the host has that command, hints at the --ro that would show it. */
void ro_mounts_suggest(const char *command);
