#include <criterion/criterion.h>
#include <linux/bpf.h>
#include <unistd.h>

/* A kernel on which root sees one program, at one hook. */
static int attached_at = -1;

static long query(union bpf_attr *request)
{
    request->query.prog_cnt = (int)request->query.attach_type == attached_at;
    return 0;
}

#define syscall(number, command, request, size) query(request)
#define geteuid() 0
#include "runtime/sandbox/cgroup/departure.c" // NOLINT(bugprone-suspicious-include)

#define SLICE "/user.slice/user-1000.slice"
#define MANAGER SLICE "/user@1000.service"
#define USUAL_TASKS 4915

Test(departure, a_job_is_never_left)
{
    static const char *const groups[] = {
        "/system.slice/ci.service/session-1.scope",
        "/system.slice/slurmstepd.scope/job_7/step_0/user/task_0",
        "/jobs/7",
        "/user.slice",
        SLICE "/session-3.scope/job",
        MANAGER "/app.slice",
        MANAGER "/app.slice/job.scope/step",
    };
    for (size_t i = 0; i < COUNT(groups); i++)
        for (uid_t caller = 0; caller <= 1000; caller += 1000)
            cr_expect_not(departure_plan(groups[i], caller).may_leave, "%s, %u", groups[i], caller);
}

Test(departure, nobody_leaves_a_job_of_another_users_manager)
{
    cr_expect_not(departure_plan(MANAGER "/app.slice/job.scope", 0).may_leave);
    cr_expect_not(departure_plan(MANAGER "/app.slice/app-term.scope", 100).may_leave);
}

Test(departure, a_unit_is_left_for_a_scope_under_the_slices_that_can_be_kept)
{
    static const struct {
        uid_t caller;
        const char *kept, *left, *slice, *unit;
        bool stops_with_unit;
    } rows[] = {
        {1000, SLICE, "/session-3.scope", "", "session-3.scope", false},
        {0, SLICE, "/session-3.scope", "user-1000.slice", "session-3.scope", false},
        {1000, "", "/init.scope", "", "init.scope", false},
        {1000, "", "", "", "", false},
        {0, "", "/init.scope", "", "init.scope", false},
        {0, "/system.slice", "/ci.service", "system.slice", "ci.service", true},
        {1000, "", "/system.slice/ci.service", "", "ci.service", false},
        {100, "", SLICE "/session-3.scope", "", "session-3.scope", false},
        {1000, MANAGER "/app.slice", "/ci.service", "app.slice", "ci.service", true},
        {1000, MANAGER "/app.slice/app-t.slice", "/vte-spawn-1.scope", "app-t.slice",
         "vte-spawn-1.scope", false},
        {1000, MANAGER "/app.slice", "/app-t@1.service", "app.slice", "app-t@1.service", false},
        {1000, MANAGER, "/job.scope", "-.slice", "job.scope", true},
        {0, SLICE, "/user@1000.service/app.slice/vte-spawn-1.scope", "user-1000.slice", "", false},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        scoped_free char *group = text_format("%s%s", rows[i].kept, rows[i].left);
        struct departure plan = departure_plan(group, rows[i].caller);
        cr_expect(plan.may_leave, "%s", group);
        cr_expect_eq(plan.kept, strlen(rows[i].kept), "%s", group);
        cr_expect_str_eq(plan.slice, rows[i].slice);
        cr_expect_str_eq(plan.unit, rows[i].unit);
        cr_expect_eq(plan.stops_with_unit, rows[i].stops_with_unit, "%s", group);
    }
}

static bool limits(const char *name, const char *text)
{
    char folder[] = "/tmp/departure-XXXXXX";
    cr_assert(mkdtemp(folder));
    scoped_fd dir = open_dir_at(AT_FDCWD, folder);
    cr_assert_eq(replace_file_at(dir, name, text, strlen(text), false), 0);
    scoped_free char *limit = group_limit(folder, USUAL_TASKS);
    unlinkat(dir, name, 0);
    rmdir(folder);
    return text_equal(limit, name);
}

Test(departure, every_kind_of_limit_is_told_from_none)
{
    static const char *const rows[][3] = {
        {"memory.max", "max\n", "1048576\n"},
        {"memory.high", "max\n", "1048576\n"},
        {"memory.swap.max", "max\n", "0\n"},
        {"pids.max", "max\n", "4914\n"},
        {"pids.max", "4915\n", "4916\n"},
        {"cpu.max", "max 100000\n", "50000 100000\n"},
        {"cpu.uclamp.max", "max\n", "50.00\n"},
        {"cpu.weight", "100\n", "20\n"},
        {"io.weight", "default 100\n", "default 10\n"},
        {"io.max", "", "8:0 rbps=max wbps=4096 riops=max wiops=max\n"},
        {"cpuset.cpus", "\n", "0-1\n"},
        {"cpuset.mems", "\n", "0\n"},
        {"hugetlb.2MB.max", "9223372036854771712\n", "0\n"},
        {"rdma.max", "mlx4_0 hca_handle=max hca_object=max\n", "mlx4_0 hca_handle=2\n"},
        {"misc.max", "sev max\n", "sev max\nsev_es 3\n"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        cr_expect_not(limits(rows[i][0], rows[i][1]), "%s: %s", rows[i][0], rows[i][1]);
        cr_expect(limits(rows[i][0], rows[i][2]), "%s: %s", rows[i][0], rows[i][2]);
    }
    cr_expect_not(limits("memory.current", "4096\n"));
    scoped_free char *unreadable = group_limit("/no/such/group", 0);
    cr_expect_not_null(unreadable);
}

Test(departure, a_program_at_any_hook_that_can_refuse_is_a_limit)
{
    static const int refusing[] = {
        BPF_CGROUP_INET_INGRESS,    BPF_CGROUP_INET_EGRESS,     BPF_CGROUP_INET_SOCK_CREATE,
        BPF_CGROUP_SOCK_OPS,        BPF_CGROUP_DEVICE,          BPF_CGROUP_INET4_BIND,
        BPF_CGROUP_INET6_BIND,      BPF_CGROUP_INET4_CONNECT,   BPF_CGROUP_INET6_CONNECT,
        BPF_CGROUP_INET4_POST_BIND, BPF_CGROUP_INET6_POST_BIND, BPF_CGROUP_UDP4_SENDMSG,
        BPF_CGROUP_UDP6_SENDMSG,    BPF_CGROUP_SYSCTL,          BPF_CGROUP_SETSOCKOPT,
    };
    cr_expect_not(has_program(0));
    for (size_t i = 0; i < COUNT(refusing); i++) {
        attached_at = refusing[i];
        cr_expect(has_program(0), "hook %d", attached_at);
    }
}
