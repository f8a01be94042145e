#include <criterion/criterion.h>
#include <fcntl.h>
#include <poll.h>

#include "runtime/base/clock.h"
#include "runtime/base/process.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define SHELL(script) ((const char *const[]){"sh", "-c", script, NULL})
#define LARGE (3 << 20)

Test(process, gives_status_and_both_outputs)
{
    scoped(process_clear) struct process sh = {0};
    struct program program = {.argv = SHELL("pwd; echo err >&2; kill $$"), .directory = "/"};
    cr_assert_eq(process_run(&program, &sh), 128 + 15);
    cr_expect_str_eq(sh.out.text, "/\n");
    cr_expect_str_eq(sh.err.text, "err\n");
}

Test(process, writes_and_reads_more_than_a_pipe_holds)
{
    scoped_free char *input = allocate(LARGE, 1);
    input[LARGE - 1] = 'x';
    scoped(process_clear) struct process cat = {0};
    struct program program = {
        .argv = SHELL("cat"), .input = input, .input_length = LARGE, .output_limit = LARGE};
    cr_assert_eq(process_run(&program, &cat), 0);
    cr_assert_eq(cat.out.length, LARGE);
    cr_expect_arr_eq(cat.out.text, input, LARGE);

    process_clear(&cat);
    program.argv = SHELL("exec <&-; sleep 0.05; exit 3");
    cr_expect_eq(process_run(&program, &cat), 3, "unread input raises no SIGPIPE");
}

Test(process, kills_the_whole_group)
{
    const struct {
        const char *script;
        enum error_code code;
        int64_t timeout_ms;
    } cases[] = {
        {"sleep 100 & wait", ERR_COMMAND_TIMEOUT, 100},
        {"sleep 100 & yes", ERR_COMMAND_OUTPUT_TOO_LARGE, 0},
        {"sleep 100 & yes >&2", ERR_COMMAND_OUTPUT_TOO_LARGE, 0},
        {.script = "sleep 100 &"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        int ends[2];
        cr_assert_eq(pipe2(ends, O_CLOEXEC), 0);
        scoped_fd watched = ends[0];
        scoped(process_clear) struct process sh = {0};
        struct program program = {
            .argv = SHELL(cases[i].script), .keep_fd = ends[1], .timeout_ms = cases[i].timeout_ms};
        int status = process_run(&program, &sh);
        close(ends[1]);
        cr_expect(cases[i].code ? status < 0 && error_is(cases[i].code) : status == 0, "%s",
                  cases[i].script);
        cr_expect_eq(wait_for_fd(watched, POLLIN, 30000), 1, "the child still holds the pipe");
    }
}

Test(process, sets_the_memory_limit_and_passes_no_descriptor)
{
    scoped_fd leaked = fcntl(STDERR_FILENO, F_DUPFD, 77);
    scoped(process_clear) struct process sh = {0};
    struct program program = {.argv = SHELL("ulimit -d; test ! -e /proc/self/fd/77"),
                              .memory_limit = 64 << 20};
    cr_assert_eq(leaked, 77);
    cr_assert_eq(process_run(&program, &sh), 0);
    cr_expect_str_eq(sh.out.text, "65536\n");
}

Test(process, names_a_missing_program)
{
    scoped(process_clear) struct process none = {0};
    cr_assert_eq(process_run(&(struct program){.argv = (const char *[]){"/no/such", NULL}}, &none),
                 -1);
    cr_expect(error_is(ERR_COMMAND_NOT_FOUND));
}
