/*
 * The kernel counts pipe capacity against the user, in all namespaces together. Past
 * fs.pipe-user-pages-soft (64 MiB) every new pipe of that user shrinks, on the host too. So few
 * pipes are enlarged, and few are kept.
 */
#include "gatekeeper/io/pipes.h"

#include <fcntl.h>

#include "runtime/base/scope.h"

#define MAX_LARGE 2
#define MAX_PIPES 128

static struct pipe spares[4];
static size_t spare_count, large_count, pipe_count;

/* A spare of the size that is asked for, if there is one. */
static bool take_spare(struct pipe *pipe, bool large)
{
    for (size_t i = spare_count; i-- > 0;) {
        if (spares[i].large == large) {
            *pipe = spares[i];
            spares[i] = spares[--spare_count];
            return true;
        }
    }
    return false;
}

int pipe_borrow(struct pipe *pipe, bool bulk)
{
    if (bulk && take_spare(pipe, true))
        return 0;
    *pipe = NO_PIPE;
    if (!take_spare(pipe, false)) {
        if (pipe_count == MAX_PIPES || pipe2(pipe->ends, O_NONBLOCK | O_CLOEXEC) < 0)
            return -1;
        pipe_count++;
    }
    if (bulk && large_count < MAX_LARGE &&
        fcntl(pipe->ends[1], F_SETPIPE_SZ, LARGE_PIPE_SIZE) > 0) {
        pipe->large = true;
        large_count++;
    }
    return 0;
}

void pipe_return(struct pipe *pipe)
{
    if (spare_count == COUNT(spares)) {
        pipe_discard(pipe);
        return;
    }
    spares[spare_count++] = *pipe;
    *pipe = NO_PIPE;
}

void pipe_discard(struct pipe *pipe)
{
    pipe_count -= pipe->ends[0] >= 0;
    large_count -= pipe->large;
    pipe->large = false;
    fd_close(&pipe->ends[0]);
    fd_close(&pipe->ends[1]);
}

void pipes_close_spares(void)
{
    while (spare_count > 0)
        pipe_discard(&spares[--spare_count]);
}
