/* What a running space uses, from its cgroups or else from its processes. */
#pragma once

#include "runtime/host/store/store.h"

/*
 * {id, name, grade, memoryBytes, memoryLimitBytes, pids, pidsLimit, cpuMs, oomKills}, or
 * "space_not_running". At grade basic memoryLimitBytes and oomKills are null.
 */
json_t *space_usage(const struct space *space);

/* [{pid, parent, threads, cpuMs, memoryBytes, command}], by the numbers of its own namespace. */
json_t *space_processes(const struct space *space);
