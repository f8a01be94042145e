#include "runtime/cli/show/pager.h"

#include <signal.h>

#include "runtime/base/io.h"
#include "runtime/client/code/git.h"

static int copy_out(int file)
{
    char bytes[65536];
    ssize_t got;
    for (off_t at = 0; (got = pread(file, bytes, sizeof bytes, at)) > 0; at += got)
        if (write_all(STDOUT_FILENO, bytes, (size_t)got) < 0)
            return errno == EPIPE ? 0 : fail_errno(ERR_OUTPUT_FAILED, "cannot write the diff");
    return got < 0 ? fail_errno(ERR_OUTPUT_FAILED, "cannot read the diff") : 0;
}

/* The pager is a line for the shell, as it is to git. It is the user's own, and gets no argument.
 */
int pager_show(int file, const char *git_pager)
{
    const char *choices[] = {getenv("SPACERUN_PAGER"), getenv("GIT_PAGER"), git_pager,
                             getenv("PAGER"), "less"};
    const char *pager = NULL;
    for (size_t i = 0; !pager; i++)
        pager = choices[i];
    if (!isatty(STDOUT_FILENO) || !*pager || lseek(file, 0, SEEK_SET) < 0)
        return copy_out(file);

    setenv("LESS", "FRX", false);
    scoped_free char *line =
        text_format("command -v less >/dev/null || less() { cat; }\n%s", pager);
    struct program program = {
        .argv = ARGS("/bin/sh", "-c", line),
        .input_fd = file,
        .output_fd = STDOUT_FILENO,
        .error_fd = STDERR_FILENO,
        .may_prompt = true,
    };
    scoped_process shell = {0};
    if (process_start(&program, &shell) < 0)
        return copy_out(file);
    signal(SIGINT, SIG_IGN); /* it is the pager's key now */
    int status = process_finish(&shell);
    return status == 126 || status == 127 ? copy_out(file) : 0;
}
