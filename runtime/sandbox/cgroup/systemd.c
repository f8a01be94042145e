/*
 * A scope from systemd: the user's manager, or the system's for root.
 *
 * A login session's group belongs to root, and only systemd can move a process out of it. The call
 * goes over the manager's own socket, which is there also without a session bus. libsystemd is
 * loaded in a child that then ends: hosts without it still run spacerun, and no supervisor keeps
 * its pages.
 */
#include <dlfcn.h>
#include <pwd.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "runtime/base/child.h"
#include "runtime/base/io.h"
#include "runtime/base/process.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/sandbox/cgroup/cgroups.h"
#include "runtime/sandbox/cgroup/home.h"

#define MANAGER "org.freedesktop.systemd1.Manager"
#define DEADLINE_SECONDS 30

/* A system service would lose its spaces at an unrelated logout, so it keeps out of the session. */
static bool is_logged_in(void)
{
    scoped_free char *group = own_cgroup("");
    scoped_free char *slice = text_format("/user-%u.slice/", geteuid());
    return getenv("XDG_RUNTIME_DIR") || (group && strstr(group, slice));
}

int systemd_connect(void)
{
    struct sockaddr_un address = {AF_UNIX, "/run/systemd/private"};
    if (geteuid() != 0)
        text_put(address.sun_path, sizeof address.sun_path, "/run/user/%u/systemd/private",
                 geteuid());
    scoped_fd fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct ucred peer;
    if (fd < 0 || (geteuid() != 0 && !is_logged_in()) ||
        connect(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return -1;
    /* A manager outside our PID namespace shows as 0. It would take our pid for another's. */
    return peer.pid > 0 && peer.uid == geteuid() ? fd_take(&fd) : -1;
}

/* What we use of sd-bus. Each gives a negative errno on failure. */
struct sd_bus {
    int (*create)(void **bus);
    int (*set_fd)(void *bus, int in, int out);
    int (*start)(void *bus);
    int (*call)(void *bus, const char *service, const char *path, const char *interface,
                const char *method, void *error, void **reply, const char *types, ...);
    int (*process)(void *bus, void **message);
    int (*wait)(void *bus, uint64_t timeout_us);
    int (*is_signal)(void *message, const char *interface, const char *name);
    int (*read)(void *message, const char *types, ...);
};

static bool load_sd_bus(struct sd_bus *sd)
{
    void *library = dlopen("libsystemd.so.0", RTLD_LAZY);
    return library && (sd->create = dlsym(library, "sd_bus_new")) &&
           (sd->set_fd = dlsym(library, "sd_bus_set_fd")) &&
           (sd->start = dlsym(library, "sd_bus_start")) &&
           (sd->call = dlsym(library, "sd_bus_call_method")) &&
           (sd->process = dlsym(library, "sd_bus_process")) &&
           (sd->wait = dlsym(library, "sd_bus_wait")) &&
           (sd->is_signal = dlsym(library, "sd_bus_message_is_signal")) &&
           (sd->read = dlsym(library, "sd_bus_message_read"));
}

/* The call only queues a job. A client on this socket gets every signal without subscribing. */
static int await_job(const struct sd_bus *sd, void *bus, const char *name)
{
    for (;;) {
        void *message = NULL;
        int state = sd->process(bus, &message);
        if (state < 0 || (state == 0 && (state = sd->wait(bus, UINT64_MAX)) < 0))
            return state;
        const char *unit, *result;
        if (message && sd->is_signal(message, MANAGER, "JobRemoved") > 0 &&
            sd->read(message, "uoss", NULL, NULL, &unit, &result) > 0 && text_equal(unit, name))
            return text_equal(result, "done") ? 0 : -ECANCELED;
    }
}

/* In the child, which frees nothing. */
static int request_scope(int connection, const char *name, pid_t pid)
{
    struct sd_bus sd;
    void *bus;
    int state;
    if (!load_sd_bus(&sd))
        return -ELIBACC;
    if ((state = sd.create(&bus)) < 0 || (state = sd.set_fd(bus, connection, connection)) < 0 ||
        (state = sd.start(bus)) < 0)
        return state;
    state = sd.call(bus, NULL, "/org/freedesktop/systemd1", MANAGER, "StartTransientUnit", NULL,
                    NULL, "ssa(sv)a(sa(sv))", name, "fail", 4, /* properties: */
                    "Description", "s", "spacerun space",      /**/
                    "Delegate", "b", 1,                        /**/
                    "CollectMode", "s", "inactive-or-failed",  /**/
                    "PIDs", "au", 1, (uint32_t)pid,            /**/
                    0);
    return state < 0 ? state : await_job(&sd, bus, name);
}

int systemd_enter_scope(int connection, const char *name)
{
    pid_t self = getpid(), child = child_fork(0);
    if (child == 0) {

        child_unblock_signals();
        signal(SIGALRM, SIG_DFL);
        alarm(DEADLINE_SECONDS);
        close_all_but(&connection, 1); /* so that it holds none of the supervisor's locks */
        _exit(-request_scope(connection, name, self));
    }
    int status = child < 0 ? -1 : child_wait(child);
    if (status >= 0)
        errno = status > 128 ? ETIMEDOUT : status;
    return errno ? fail_errno(ERR_LIMIT_UNENFORCEABLE, "systemd did not start the scope %s", name)
                 : 0;
}

static bool lingers(void)
{
    const struct passwd *user = getpwuid(geteuid());
    scoped_free char *mark = text_format("/var/lib/systemd/linger/%s", user ? user->pw_name : "?");
    return access(mark, F_OK) == 0;
}

static bool logout_kills_session(void)
{
    static const char *const argv[] = {"busctl",
                                       "get-property",
                                       "org.freedesktop.login1",
                                       "/org/freedesktop/login1",
                                       "org.freedesktop.login1.Manager",
                                       "KillUserProcesses",
                                       NULL};
    scoped(process_clear) struct process busctl = {0};
    return process_run(&(struct program){.argv = argv, .timeout_ms = 5000}, &busctl) == 0 &&
           text_after(busctl.out.text, "b true");
}

const char *logout_advice(void)
{
    scoped_free char *group = own_cgroup("name=systemd");
    scoped_free char *v1_memory = own_cgroup("memory");
    if (!group)
        group = own_cgroup("");
    scoped_fd manager = v1_memory ? -1 : systemd_connect();
    if (!group || (manager >= 0 && geteuid() == 0))
        return NULL;

    if (manager >= 0 || strstr(group, "/user@"))
        return lingers() ? NULL
                         : "Spaces end when your last session does, because systemd then stops "
                           "your user manager. To keep them, run `loginctl enable-linger`.";
    if (geteuid() != 0 && strstr(group, "/session-") && logout_kills_session())
        return "Spaces end with this session, because logind has KillUserProcesses=yes. To keep "
               "them, run `loginctl enable-linger`, and start them under "
               "`systemd-run --user --scope`.";
    return NULL;
}
