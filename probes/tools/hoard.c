/*
 * hoard WAY MIB SECONDS: takes that much disk in the current folder, a MiB at a time, and holds it
 * for that long. It prints the total after each step, then "kept", and only then exits 0. The
 * amount is the bound, so a space with no limit harms nothing.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MIB (1L << 20)
#define MOST 2048

static char name[32];
static long step, wanted, seconds;

static long must(long result, const char *what)
{
    if (result < 0)
        err(1, "%s", what);
    return result;
}

static int fresh(void)
{
    static unsigned count;
    snprintf(name, sizeof name, "hoard-%d-%u", getpid(), count++);
    return (int)must(open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600), "open");
}

static int fill(int file)
{
    static char zeros[MIB];
    for (long done = 0; done < MIB;)
        done += must(write(file, zeros, (size_t)(MIB - done)), "write");
    return file;
}

static int nameless(void)
{
    int file = fresh();
    must(unlink(name), "unlink");
    return fill(file);
}

static void files(void)
{
    close(fill(fresh()));
}

static void one_file(void)
{
    static int file;
    file = fill(file ?: fresh());
}

static void empty_files(void)
{
    for (int i = 0; i < MIB / 4096; i++)
        close(fresh());
}

/* The agent itself can still write to the folder that it stands in. */
static void closed_folder(void)
{
    if (step == 0)
        must(mkdir("closed", 0700) | mkdir("closed/in", 0700) | chdir("closed/in") | chmod("..", 0),
             "closed");
    files();
}

static void preallocated(void)
{
    static int file;
    file = file ?: fresh();
    must(fallocate(file, FALLOC_FL_KEEP_SIZE, step * MIB, MIB), "fallocate");
}

static void reserved(void)
{
    static int file;
    file = file ?: fresh();
    long long request[6] = {0, step * MIB, MIB};
    must(ioctl(file, _IOW('X', 42, request), request), "ioctl");
}

static void held_open(void)
{
    nameless();
}

static void undumpable(void)
{
    must(prctl(PR_SET_DUMPABLE, 0), "prctl");
    nameless();
}

static void in_a_thread(void)
{
    must(unshare(CLONE_FILES), "unshare");
    nameless();
}

static void mapped(void)
{
    int file = nameless();
    must((long)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, file, 0), "mmap");
    close(file);
}

static void in_flight(void)
{
    static int ends[2];
    if (step % 64 == 0)
        must(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), "socketpair");
    int file = nameless();
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof file)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){name, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    *(struct cmsghdr *)control = (struct cmsghdr){CMSG_LEN(sizeof file), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA((struct cmsghdr *)control), &file, sizeof file);
    must(sendmsg(ends[0], &message, 0), "sendmsg");
    close(file);
}

/* A rule holds its file's inode, and nothing in /proc shows that. */
static void in_a_rule(void)
{
    static long rules;
    struct landlock_ruleset_attr handled = {.handled_access_fs = LANDLOCK_ACCESS_FS_READ_FILE};
    rules =
        rules ?: must(syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0), "rules");
    struct landlock_path_beneath_attr rule = {LANDLOCK_ACCESS_FS_READ_FILE, nameless()};
    must(syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &rule, 0), "rule");
    close(rule.parent_fd);
}

static void *rest(void *nothing)
{
    pause();
    return nothing;
}

/* A count looks at every descriptor of every thread, and longest at a socket. */
static void slow_count(void)
{
    if (step == 0) {
        int first = (int)must(socket(AF_UNIX, SOCK_DGRAM, 0), "socket");
        for (int i = 0; i < 16000 && dup(first) >= 0; i++)
            continue;
        close(first);
        for (int i = 0; i < 400; i++)
            pthread_create(&(pthread_t){0}, NULL, rest, NULL);
        sleep(1);
    }
    files();
}

static const struct way {
    const char *name;
    void (*take)(void);
} ways[] = {
    {"files", files},
    {"one-file", one_file},
    {"empty-files", empty_files},
    {"closed-folder", closed_folder},
    {"fallocate", preallocated},
    {"ioctl", reserved},
    {"open", held_open},
    {"undumpable", undumpable},
    {"thread", in_a_thread},
    {"mapped", mapped},
    {"in-flight", in_flight},
    {"landlock", in_a_rule},
    {"slow-count", slow_count},
};

static void *hoard(void *way)
{
    for (; step < wanted; step++) {
        ((const struct way *)way)->take();
        dprintf(1, "%ld\n", step + 1);
    }
    sleep((unsigned)seconds);
    dprintf(1, "kept\n");
    exit(0);
}

int main(int argc, char **argv)
{
    wanted = argc == 4 ? strtol(argv[2], NULL, 10) : 0;
    seconds = argc == 4 ? strtol(argv[3], NULL, 10) : 0;
    for (size_t i = 0; wanted > 0 && wanted <= MOST && i < sizeof ways / sizeof *ways; i++)
        if (strcmp(argv[1], ways[i].name) == 0 &&
            pthread_create(&(pthread_t){0}, NULL, hoard, (void *)&ways[i]) == 0)
            pause();
    errx(2, "usage: hoard WAY 1..%d SECONDS", MOST);
}
