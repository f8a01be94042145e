#include "runtime/confine/gate.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>

#include "runtime/base/clock.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/confine/confine.h"
#include "runtime/wire/startup.h"

static int enter_empty_root(void)
{
    scoped_fd proc = open_dir_at(AT_FDCWD, "/proc");
    if (proc < 0)
        return fail_errno(ERR_SANDBOX_FAILED, "cannot open /proc");
    if (confine_user_namespace(proc, CLONE_NEWNS) < 0)
        return -1;
    /* /proc is the one folder that is sure to exist. */
    unsigned long flags = MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC;
    if (mount("tmpfs", "/proc", "tmpfs", flags, "size=4k,mode=555") < 0)
        return fail_errno(ERR_SANDBOX_FAILED, "cannot mount an empty root");
    scoped_fd root = open_dir_at(AT_FDCWD, "/proc");
    return confine_root(root);
}

void gate_confine(void)
{
    signal(SIGPIPE, SIG_IGN);
    if (enter_empty_root() < 0 || confine_privileges() < 0)
        startup_fail(GATE_CHANNEL);
    /* A change of credentials resets both, so they come last. */
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (confine_syscalls(FILTER_GATE) < 0)
        startup_fail(GATE_CHANNEL);
    startup_ready(GATE_CHANNEL);
    /* The verifier must find it as it is now. The first order comes only after that. */
    wait_for_fd(GATE_CHANNEL, POLLIN, -1);
}
