#include "runtime/client/space/usage.h"

#include "runtime/base/io.h"
#include "runtime/base/json.h"
#include "runtime/base/proc.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/host/rpc/request.h"

#define FILE_LIMIT 8192

struct totals {
    long long memory, threads, ticks;
};

/* A shared page is split among its users, so that a sum over processes counts it once. */
static long long proportional_bytes(int process)
{
    scoped_free char *rollup = read_file_at(process, "smaps_rollup", FILE_LIMIT, NULL);
    const char *line = rollup ? strstr(rollup, "\nPss:") : NULL;
    return line ? strtoll(line + strlen("\nPss:"), NULL, 10) * 1024 : -1;
}

static void add_process(int proc, const char *pid, struct totals *totals)
{
    struct proc_stat stat;
    scoped_fd process = open_dir_at(proc, pid);
    if (process < 0 || !proc_stat_read(process, ".", &stat))
        return;
    long long memory = proportional_bytes(process);
    totals->ticks += (long long)stat.ticks;
    totals->threads += (long long)stat.threads;
    totals->memory += memory >= 0 ? memory : (long long)stat.resident_pages * getpagesize();
}

/* The space's own procfs lists its processes and no others, and the agent cannot cover it. */
static int add_processes(long long init, struct totals *totals)
{
    scoped_free char *path = text_format("/proc/%lld/root/proc", init);
    scoped(dir_close) DIR *proc = opendir(path);
    if (!proc)
        return fail_errno(errno == ENOENT ? ERR_SPACE_NOT_RUNNING : ERR_STATS_UNREADABLE,
                          "cannot list the space's processes");
    for (const struct dirent *entry; (entry = readdir(proc));)
        if (text_made_of(entry->d_name, DIGITS, 1, 10))
            add_process(dirfd(proc), entry->d_name, totals);
    return 0;
}

static long long counted_or(const json_t *counted, const char *name, long long otherwise)
{
    const json_t *value = json_object_get(counted, name);
    return json_is_integer(value) ? json_integer_value(value) : otherwise;
}

json_t *space_usage(const struct space *space)
{
    json_auto_t *counted = supervisor_ask(space, json_pack("{ss}", "op", "stats"));
    if (!counted)
        return NULL;
    bool strong = counted_or(counted, "memoryBytes", -1) >= 0;
    struct totals own = {0};
    if ((!strong || counted_or(counted, "cpuMs", -1) < 0) &&
        add_processes(counted_or(counted, "init", 0), &own) < 0)
        return NULL;

    const struct space_limits *limits = &space->spec.limits;
    return json_pack("{ss so ss sI so? sI sI sI sO?}", "id", space->id,             /**/
                     "name", json_text(space_label(space, "name")),                 /**/
                     "grade", strong ? "strong" : "basic",                          /**/
                     "memoryBytes", counted_or(counted, "memoryBytes", own.memory), /**/
                     "memoryLimitBytes",
                     strong ? json_integer((json_int_t)limits->memory_bytes) : NULL, "pids",
                     counted_or(counted, "pids", own.threads), /**/
                     "pidsLimit", (json_int_t)limits->pids,    /**/
                     "cpuMs", counted_or(counted, "cpuMs", own.ticks * 1000 / sysconf(_SC_CLK_TCK)),
                     "oomKills", json_object_get(counted, "oomKills"));
}
