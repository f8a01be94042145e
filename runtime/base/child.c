#include "runtime/base/child.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "runtime/base/scope.h"

#define MOST_PLACED 8

pid_t child_fork(unsigned how)
{
    pid_t parent = getpid(), child = fork();
    if (child != 0)
        return child;
    /* A parent that died before the request would never set the signal off. */
    if ((!(how & CHILD_OUTLIVES_US) &&
         (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)) ||
        (how & CHILD_OWN_GROUP && setpgid(0, 0) < 0) || (how & CHILD_OWN_SESSION && setsid() < 0))
        _exit(127);
    return 0;
}

int child_place_fds(const int *fds, size_t count)
{
    int moved[MOST_PLACED];
    if (count > COUNT(moved)) {
        errno = EINVAL;
        return -1;
    }
    /* Out of the way first: one may sit where another must go. */
    for (size_t i = 0; i < count; i++)
        if ((moved[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, (int)count)) < 0)
            return -1;
    for (size_t i = 0; i < count; i++) {
        if (dup2(moved[i], (int)i) < 0)
            return -1;
        close(moved[i]);
    }
    return 0;
}

void child_unblock_signals(void)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

int child_wait(pid_t child)
{
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return -1;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
