#include <criterion/criterion.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>

#include "runtime/base/child.h"
#include "runtime/base/clock.h"
#include "runtime/base/io.h"
#include "runtime/base/proc.h"
#include "runtime/base/scope.h"

Test(child, dies_with_its_parent)
{
    int ends[2];
    cr_assert_eq(pipe2(ends, O_CLOEXEC), 0);
    pid_t parent = child_fork(0);
    if (parent == 0) {
        if (child_fork(CHILD_OWN_SESSION) == 0)
            write_all(ends[1], "x", 1);
        sleep(60);
        _exit(0);
    }
    close(ends[1]);
    char byte;
    cr_assert_eq(read(ends[0], &byte, 1), 1);
    kill(parent, SIGKILL);
    cr_expect_eq(child_wait(parent), 128 + SIGKILL);
    cr_expect_eq(wait_for_fd(ends[0], POLLIN, 30000), 1, "the child still holds the pipe");
}

Test(child, descriptors_may_change_places)
{
    int first[2], second[2];
    cr_assert(pipe2(first, O_CLOEXEC) == 0 && pipe2(second, O_CLOEXEC) == 0);
    pid_t child = child_fork(0);
    if (child == 0)
        _exit(child_place_fds((int[]){first[1], second[1]}, 2) ||
              child_place_fds((int[]){1, 0}, 2) || write_all(0, "0", 1) || write_all(1, "1", 1));
    cr_assert_eq(child_wait(child), 0);
    char byte;
    cr_expect(read(first[0], &byte, 1) == 1 && byte == '1');
    cr_expect(read(second[0], &byte, 1) == 1 && byte == '0');
}

Test(proc, a_name_cannot_shift_the_fields)
{
    struct proc_stat stat;
    cr_assert_eq(prctl(PR_SET_NAME, "a) S 1 1) 7 7"), 0);
    cr_assert(proc_stat_read(AT_FDCWD, "/proc/thread-self", &stat));
    cr_expect_eq(stat.parent, (uint64_t)getppid());
    cr_expect(stat.threads >= 1 && stat.resident_pages > 0);
    cr_expect_lt(stat.environment_start, stat.environment_end);
    cr_expect(!proc_stat_parse("1 (cut) S 1 1", &stat) && stat.parent == 0);
}
