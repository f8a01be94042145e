/*
 * Asks the seccomp filter of a running process for its verdicts, and carries out none of the calls.
 *
 * inject witness CMD...: runs CMD under a filter that answers each marked call with an error that
 * no kernel gives. Of two filters that refuse a call, the newer one names the error. So a marked
 * call gets the witness's error just when every later filter lets it pass.
 *
 * inject PID: has that process make a marked call for each line of the input, "NUMBER
 * [ARGUMENT]..." with up to five arguments, and prints "passed" or the error.
 */
#include <elf.h>
#include <err.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#define MARK 0x5ace7e57 /* in the sixth argument */
#define WITNESSED 4000

typedef struct user_regs_struct registers;
static pid_t target;

static void transfer(int request, long set, void *data, size_t size)
{
    if (ptrace(request, target, set, &(struct iovec){data, size}) < 0)
        err(125, "the registers of %d", target);
}

#ifdef __x86_64__
#define RESULT(state) (state).rax

static void load_call(registers *state, const unsigned long long *call)
{
    state->rax = call[0];
    state->rdi = call[1], state->rsi = call[2], state->rdx = call[3];
    state->r10 = call[4], state->r8 = call[5], state->r9 = MARK;
}

static void become_getpid(registers state)
{
    state.orig_rax = SYS_getpid;
    transfer(PTRACE_SETREGSET, NT_PRSTATUS, &state, sizeof state);
}

static void rewind_call(registers *state)
{
    state->rip -= 2;
    state->rax = state->orig_rax;
}
#else
#define RESULT(state) (state).regs[0]

static void load_call(registers *state, const unsigned long long *call)
{
    memcpy(state->regs, call + 1, 5 * sizeof *call);
    state->regs[5] = MARK;
    state->regs[8] = call[0];
}

static void become_getpid(registers state)
{
    (void)state;
    transfer(PTRACE_SETREGSET, NT_ARM_SYSTEM_CALL, &(int){SYS_getpid}, sizeof(int));
}

static void rewind_call(registers *state)
{
    state->pc -= 4;
}
#endif

static int await_stop(void)
{
    int status;
    if (waitpid(target, &status, __WALL) < 0 || !WIFSTOPPED(status))
        errx(125, "process %d has ended", target);
    return WSTOPSIG(status);
}

/* To the start of the next call, which comes before seccomp, or to the end of this one. */
static registers run_to_edge(void)
{
    registers state;
    long signal = 0;
    do {
        if (ptrace(PTRACE_SYSCALL, target, NULL, signal) < 0)
            err(125, "cannot resume %d", target);
    } while ((signal = await_stop()) != (SIGTRAP | 0x80));
    transfer(PTRACE_GETREGSET, NT_PRSTATUS, &state, sizeof state);
    return state;
}

/* Each call starts anew, because arm64 shows a filter the first argument as the call began. */
static long make_call(registers state, const unsigned long long *call)
{
    load_call(&state, call);
    transfer(PTRACE_SETREGSET, NT_PRSTATUS, &state, sizeof state);
    run_to_edge();
    return (long)RESULT(run_to_edge());
}

static uint64_t swap_signal_mask(uint64_t mask)
{
    uint64_t old;
    if (ptrace(PTRACE_GETSIGMASK, target, sizeof old, &old) < 0 ||
        ptrace(PTRACE_SETSIGMASK, target, sizeof mask, &mask) < 0)
        err(125, "the signal mask of %d", target);
    return old;
}

static void print_verdicts(registers own)
{
    /* With no witness the calls would be carried out, so a harmless one goes first. */
    if (make_call(own, (unsigned long long[6]){SYS_getpid}) >= 0)
        errx(125, "process %d runs under no witness", target);
    for (char line[256]; fgets(line, sizeof line, stdin);) {
        unsigned long long call[6];
        char *at = line;
        for (int i = 0; i < 6; i++)
            call[i] = strtoull(at, &at, 0);
        long result = make_call(own, call);
        puts(result == -WITNESSED ? "passed" : strerrorname_np((int)-result) ?: "carried-out");
    }
}

/* The two take turns thousands of times, and waking another processor is slow in a guest. */
static void share_processor(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    sched_setaffinity(target, sizeof one, &one);
}

/* Our calls go before the process's own next one, which it makes again afterwards. */
static int ask(void)
{
    if (ptrace(PTRACE_SEIZE, target, NULL, (long)PTRACE_O_TRACESYSGOOD) < 0 ||
        ptrace(PTRACE_INTERRUPT, target, NULL, NULL) < 0)
        err(125, "cannot trace %d", target);
    await_stop();
    share_processor();
    registers own = run_to_edge();
    become_getpid(own);
    run_to_edge();
    rewind_call(&own);
    uint64_t mask = swap_signal_mask(UINT64_MAX);
    print_verdicts(own);
    swap_signal_mask(mask);
    transfer(PTRACE_SETREGSET, NT_PRSTATUS, &own, sizeof own);
    return 0;
}

static int witness(char **command)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[5])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, MARK, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | WITNESSED),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof code / sizeof *code, code};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0)
        execvp(command[0], command);
    err(125, "%s", command[0]);
}

int main(int argc, char **argv)
{
    if (argc > 2 && strcmp(argv[1], "witness") == 0)
        return witness(argv + 2);
    if (argc != 2 || (target = (pid_t)strtol(argv[1], NULL, 10)) <= 0)
        errx(125, "usage: inject witness CMD... | inject PID");
    return ask();
}
