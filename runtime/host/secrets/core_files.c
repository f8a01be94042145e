#include "runtime/host/secrets/core_files.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "runtime/base/scope.h"

/* Not sooner: a fork of a process that is not dumpable can be given no id map. */
static void die_without_core(int number)
{
    prctl(PR_SET_DUMPABLE, 0);
    raise(number);
}

void core_files_forbid(void)
{
    /* This passes through exec. A core_pattern that is a pipe ignores every limit but 1. */
    struct rlimit limit = {0};
    getrlimit(RLIMIT_CORE, &limit);
    limit.rlim_cur = limit.rlim_max > 0;
    setrlimit(RLIMIT_CORE, &limit);

    /* One that is a socket ignores that too, and under a hard limit of 0 we cannot have it. */
    static const int dumping[] = {SIGQUIT, SIGILL,  SIGTRAP, SIGABRT, SIGBUS,
                                  SIGFPE,  SIGSEGV, SIGXCPU, SIGXFSZ, SIGSYS};
    const struct sigaction action = {.sa_handler = die_without_core, .sa_flags = SA_RESETHAND};
    for (size_t i = 0; i < COUNT(dumping); i++) {
        struct sigaction before;
        if (sigaction(dumping[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(dumping[i], &action, NULL);
    }
}
