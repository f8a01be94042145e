/* The verifier, given plain files in place of either version of cgroups. */
#include "tests/unit/findings.h"

#define ID "0123456789ab"
#define GROUP "/spacerun-" ID "-1-space"

static const struct limit {
    bool unified;
    const char *file, *value;
} limits[] = {
    {true, "cpu.max", "150000 100000"},
    {true, "memory.max", "67108864"},
    {true, "memory.oom.group", "0"},
    {true, "memory.swap.max", "0"},
    {true, "pids.max", "99"},
    {false, "cpu.cfs_period_us", "100000"},
    {false, "cpu.cfs_quota_us", "150000"},
    {false, "memory.limit_in_bytes", "67108864"},
    {false, "memory.memsw.limit_in_bytes", "67108864"},
    {false, "pids.max", "99"},
};

/* Every file of that version is right, but for the one that is given. */
static void one_changed(const void *detail, json_t *findings)
{
    const struct limit *changed = detail;
    const char *hierarchy = changed->unified ? "0:" : "1:cpu,memory,pids";
    put_file("proc/7/cgroup", text_format("%s:" GROUP "\n", hierarchy));
    put_file("proc/self/cgroup", text_format("%s:/\n", hierarchy));
    put_file("proc/self/mountinfo",
             text_format("2 1 0:2 / /sys/fs/cgroup rw - %s\n",
                         changed->unified ? "cgroup2 none rw" : "cgroup none rw,cpu,memory,pids"));
    for (size_t i = 0; i < COUNT(limits); i++)
        if (limits[i].unified == changed->unified)
            put_file(text_format("sys/fs/cgroup" GROUP "/%s", limits[i].file),
                     text_equal(limits[i].file, changed->file) ? changed->value : limits[i].value);
    NEED(chroot(".") == 0);
    verify_cgroups(7, ID, CGROUP_SPACE,
                   &(struct space_limits){.memory_bytes = 64 << 20, .pids = 99, .cpus = 1.5},
                   findings);
}

Test(verify_cgroups, names_each_file_that_differs)
{
    for (size_t i = 0; i < COUNT(limits); i++) {
        struct limit changed = {limits[i].unified, limits[i].file, "1"};
        scoped_free char *wanted = text_format("%s is 1, not %s", changed.file, limits[i].value);
        expect_findings(one_changed, &limits[i], "", "");
        expect_findings(one_changed, &changed, "", wanted);
    }
}
