/* The verifier, aimed at a process that nothing confines. */
#include <cap-ng.h>
#include <grp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "tests/unit/findings.h"

static void take_privileges(void)
{
    setgroups(1, &(gid_t){7});
    unshare(CLONE_NEWUSER);
    capng_get_caps_process();
    capng_update(CAPNG_ADD, CAPNG_INHERITABLE, CAP_CHOWN);
    capng_apply(CAPNG_SELECT_CAPS);
    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_CHOWN, 0, 0);
}

/* The findings as JSON text, and the child's /proc/PID/status. */
static char *findings_on_child(bool with_privileges, char **status)
{
    pid_t child = fork();
    if (child == 0) {
        if (with_privileges)
            take_privileges();
        _exit(raise(SIGSTOP));
    }
    cr_assert(child > 0 && waitpid(child, NULL, WUNTRACED) == child);
    json_auto_t *findings = json_array();
    verify_sandbox(
        &(struct expectation){
            .pid = child, .outer_namespace = -1, .has_own_id = true, .network = -1},
        findings);
    scoped_free char *path = text_format("/proc/%d/status", child);
    *status = read_file_at(AT_FDCWD, path, 1 << 20, NULL);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return json_dumps(findings, 0);
}

Test(verifier, names_each_namespace_that_is_the_hosts)
{
    const char *const kinds[] = {"cgroup", "ipc", "mnt", "net", "pid", "user", "uts"};
    scoped_free char *status = NULL;
    scoped_free char *found = findings_on_child(false, &status);
    for (size_t i = 0; i < COUNT(kinds); i++) {
        scoped_free char *wanted = text_format("shares the host's %s namespace", kinds[i]);
        cr_expect(strstr(found, wanted), "%s", kinds[i]);
    }
}

/* A container may have confined some of these already. */
Test(verifier, names_each_privilege_that_the_kernel_shows)
{
    const char *const none = "0000000000000000";
    const char *const confined[][2] = {{"CapAmb", none}, {"CapBnd", none}, {"CapEff", none},
                                       {"CapInh", none}, {"CapPrm", none}, {"NoNewPrivs", "1"},
                                       {"Seccomp", "2"}, {"Groups", " "}};
    scoped_free char *status = NULL;
    scoped_free char *found = findings_on_child(true, &status);
    for (size_t i = 0; i < COUNT(confined); i++) {
        scoped_free char *line = text_format("%s:\t%s\n", confined[i][0], confined[i][1]);
        scoped_free char *finding = text_format("\"%s is", confined[i][0]);
        cr_expect_neq(!strstr(status, line), !strstr(found, finding), "%s", confined[i][0]);
    }
}

/* How a process differs from one that is as expected. */
struct difference {
    const char *check, *wanted;
    char *variable;
    const char *folder;
    unsigned uid, gid;
};

static void one_process(const void *detail, json_t *findings)
{
    const struct difference *given = detail;
    pid_t child = fork();
    if (child == 0) {
        NEED(chdir(given->folder ? given->folder : "/") == 0);
        _exit(execle("/bin/sh", "sh", "-c", "kill -STOP $$", NULL,
                     (char *[]){given->variable, NULL}));
    }
    NEED(child > 0 && waitpid(child, NULL, WUNTRACED) == child);
    verify_sandbox(&(struct expectation){.pid = child, .uid = given->uid, .gid = given->gid},
                   findings);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}

Test(verifier, names_each_thing_that_a_process_should_not_have)
{
    static const struct difference cases[] = {
        {"user", "Uid is '0\\x090\\x090\\x090', not '7\\x097\\x097\\x097'", .uid = 7},
        {"user", "Gid is '0\\x090\\x090\\x090', not '7\\x097\\x097\\x097'", .gid = 7},
        {"directory", "its working directory is not its root", .folder = "/usr"},
        {"environment", "its environment is not empty", .variable = "A=1"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        expect_findings(one_process, &(struct difference){0}, cases[i].check, "");
        expect_findings(one_process, &cases[i], cases[i].check, cases[i].wanted);
    }
}

static void two_maps(const void *detail, json_t *findings)
{
    const char *const *maps = detail;
    put_file("uid_map", maps[0]);
    put_file("gid_map", maps[1]);
    struct expectation expected = {.pid = getpid(), .uid = 5, .gid = 6};
    verify_namespaces(&(struct inspection){&expected, AT_FDCWD, findings});
}

Test(verifier, names_each_map_that_is_not_the_one_id)
{
    static const char *const cases[][3] = {
        {"1000 5 1\n", "1000 6 1\n", ""},
        {"1000 6 1\n", "1000 6 1\n", "its uid_map is not the one id 5"},
        {"1000 5 1\n", "1000 5 1\n", "its gid_map is not the one id 6"},
        {"0 5 1\n", "1000 6 1\n", "its uid_map is not the one id 5"},
        {"1000 5 2\n", "1000 6 1\n", "its uid_map is not the one id 5"},
        {"1000 5 1\n7 7 1\n", "1000 6 1\n", "its uid_map is not the one id 5"},
        {"1000 5 1\n0 7 1\n", "1000 6 1\n", "its uid_map is not the one id 5"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        expect_findings(two_maps, cases[i], "id_map", cases[i][2]);
}

static bool limit_is_named(int resource, rlim_t hard, const char *name)
{
    pid_t child = fork();
    if (child == 0)
        _exit(setrlimit(resource, &(struct rlimit){0, hard}) < 0 || raise(SIGSTOP));
    int status;
    cr_assert(child > 0 && waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    json_auto_t *findings = json_array();
    verify_sandbox(&(struct expectation){.pid = child, .plan = &(struct plan){.process_limit = 99}},
                   findings);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    scoped_free char *found = json_dumps(findings, 0);
    return strstr(found, name);
}

/* A container may allow no core file already, and a sanitizer lowers only the soft limit. */
Test(verifier, names_each_hard_limit_that_is_one_too_high)
{
    struct rlimit core;
    cr_assert_eq(getrlimit(RLIMIT_CORE, &core), 0);
    cr_expect_not(limit_is_named(RLIMIT_CORE, 0, "Max core file size is"));
    cr_expect(core.rlim_max == 0 || limit_is_named(RLIMIT_CORE, 1, "Max core file size is"));
    cr_expect_not(limit_is_named(RLIMIT_NPROC, 99, "Max processes is"));
    cr_expect(limit_is_named(RLIMIT_NPROC, 100, "Max processes is"));
}
