/*
 * tracer WAY...: for each, a process asks that its child wait for it at its exit, and prints the
 * way with "ok" or the error. But for the way "untraced", that process is traced itself, as the one
 * that closes a ring of tracers would be. This is only a chain, which comes apart when it ends.
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void ask(const char *way)
{
    long request = strcmp(way, "seize") == 0 ? PTRACE_SEIZE
                   : strcmp(way, "old") == 0 ? 21
                                             : PTRACE_SETOPTIONS;
    pid_t child = fork();
    if (child == 0) {
        if (request != PTRACE_SEIZE)
            ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        _exit(raise(SIGSTOP));
    }
    waitpid(child, NULL, WUNTRACED);
    if (strcmp(way, "untraced") != 0 && ptrace(PTRACE_TRACEME, 0, NULL, NULL) < 0)
        _exit(125);
    long result = syscall(SYS_ptrace, request, child, 0L, (long)PTRACE_O_TRACEEXIT);
    dprintf(STDOUT_FILENO, "%s %s\n", way, result == 0 ? "ok" : strerrorname_np(errno));
    kill(child, SIGKILL);
}

int main(int argc, char **argv)
{
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL); /* it would stop a traced process */
    for (int i = 1; i < argc; i++) {
        if (fork() == 0) {
            ask(argv[i]);
            _exit(0);
        }
        wait(NULL);
    }
    return 0;
}
