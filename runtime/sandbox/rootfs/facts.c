/* Files that tell programs about their machine. Each is written here, and none is the host's. */
#include <sys/sysinfo.h>

#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/sandbox/rootfs/plan.h"

#define CPUS "/sys/devices/system/cpu"
#define MOST_CPUS 8192

static void plan_cpu_list(struct plan *plan, const char *path, int count)
{
    char text[24];
    text_put(text, sizeof text, count > 1 ? "0-%d\n" : "%d\n", count - 1);
    plan_entry(plan, ENTRY_FILE, path, text);
}

/* One more than the highest number that sched_getcpu() can give. */
static int possible_cpus(void)
{
    scoped_free char *list = read_file_at(AT_FDCWD, CPUS "/possible", 4096, NULL);
    if (!list)
        return get_nprocs_conf();
    const char *last = list;
    for (const char *at = list; (at = strpbrk(at, ",-"));)
        last = ++at;
    long highest = strtol(last, NULL, 10);
    return highest < MOST_CPUS ? (int)highest + 1 : MOST_CPUS;
}

/* Programs size their pools by `online`, and their tables for each CPU by the rest. */
static void plan_cpus(struct plan *plan, const struct space_spec *spec)
{
    int possible = possible_cpus();
    plan_cpu_list(plan, CPUS "/possible", possible);
    plan_cpu_list(plan, CPUS "/present", possible);
    plan_cpu_list(plan, CPUS "/online", limits_cpu_count(&spec->limits, get_nprocs()));
    /* glibc before 2.34 counts these. */
    for (int i = 0; i < possible; i++) {
        char path[sizeof CPUS + 16];
        text_put(path, sizeof path, CPUS "/cpu%d", i);
        plan_entry(plan, ENTRY_FOLDER, path, "");
    }
}

void rootfs_plan_facts(const struct space *space, struct plan *plan)
{
    if (!ro_meets(&space->spec, CPUS))
        plan_cpus(plan, &space->spec);
    char id[34];
    text_put(id, sizeof id, "%s%s%.8s\n", space->id, space->id, space->id);
    if (!ro_meets(&space->spec, "/etc/machine-id"))
        plan_entry(plan, ENTRY_FILE, "/etc/machine-id", id);
}
