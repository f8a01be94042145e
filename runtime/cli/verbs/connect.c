#include <poll.h>
#include <sys/socket.h>

#include "policy/units.h"
#include "runtime/base/clock.h"
#include "runtime/base/confined.h"
#include "runtime/base/error.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/cli/options/verb.h"
#include "runtime/client/space/pump.h"
#include "runtime/host/rpc/request.h"

static int copy_out(int stream)
{
    char data[65536];
    for (;;) {
        ssize_t got = read(stream, data, sizeof data);
        if (got < 0 && (errno == EAGAIN || errno == EINTR))
            wait_for_fd(stream, POLLIN, -1);
        else if (got <= 0 || write_all(STDOUT_FILENO, data, (size_t)got) < 0)
            return got == 0 ? 0 : fail_errno(ERR_CONNECT_FAILED, "the connection broke");
    }
}

/* Lets the caller see the end of the output while its input still flows. */
static void end_output(void)
{
    shutdown(STDOUT_FILENO, SHUT_WR);
    scoped_fd null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    dup2(null, STDOUT_FILENO);
}

static int join(struct space *space, const struct args *args)
{
    uint64_t port = SERVER_PORT;
    if (args->words[1] && parse_port(args->words[1], &port) < 0)
        return fail_context("the port");
    scoped_fd connection = supervisor_connect(space);
    scoped_confined_fd stream = connection < 0 ? -1 : space_dial(connection, (int)port);
    int in = STDIN_FILENO;
    scoped(pump_finish) struct pump input = {.from = &in, .to = &stream, .at_end = END_SHUTDOWN};
    if (stream < 0 || pump_start(&input) < 0 || copy_out(stream) < 0)
        return -1;
    /* A person at a terminal expects the end now. A program may have more to send. */
    if (!isatty(STDIN_FILENO)) {
        end_output();
        struct pollfd ends[] = {{stream, 0, 0}, {connection, 0, 0}};
        TEMP_FAILURE_RETRY(poll(ends, COUNT(ends), -1));
    }
    return 0;
}

const struct verb verb_connect = {
    .name = "connect",
    .group = GROUP_INSIDE,
    .operands = "SPACE [PORT]",
    .summary = "Join stdin and stdout to a port on the space's loopback (default: 27600)",
    .example = "printf 'GET / HTTP/1.0\\r\\n\\r\\n' | spacerun connect fix-login 3000",
    .min_words = 1,
    .max_words = 2,
    .on_space = join,
};
