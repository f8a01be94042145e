#include "runtime/client/copy/stream.h"

#include "policy/units.h"
#include "runtime/base/clock.h"
#include "runtime/base/io.h"
#include "runtime/base/notice.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define MAX_SKIPS_NAMED 20
#define PROGRESS_EVERY_MS 5000

bool side_is_host(const struct copy_side *side)
{
    return side->root == AT_FDCWD;
}

int side_open(const struct copy_side *side, const char *path, int flags)
{
    if (side_is_host(side))
        return open(path, flags | O_CLOEXEC);
    return open_beneath(side->root, path, flags, 0);
}

int copy_fail(const char *action, const char *path)
{
    int cause = errno;
    /* A newline in the agent's name would start a line that passes for ours. */
    scoped_free char *shown = text_escape(path, strlen(path), "");
    errno = cause;
    if (cause == ELOOP) {
        error_set(ERR_COPY_BLOCKED_BY_LINK, "cannot %s %s: a link is in the way", action, shown);
        return fail_hint("cp follows no link of a space. Name the link's target instead.");
    }
    error_set_errno(cause == ENOENT ? ERR_PATH_NOT_FOUND : ERR_COPY_FAILED, "cannot %s %s", action,
                    shown);
    if (cause == EACCES)
        error_set_hint(
            "Change its mode first; in a space: spacerun exec SPACE chmod -R u+rwX PATH");
    return -1;
}

int copy_fail_broken(void)
{
    return fail(ERR_COPY_INTERRUPTED, "the other end of the copy stopped early");
}

void copy_advance(const struct copy_side *side, size_t bytes)
{
    struct copy_progress *progress = side->progress;
    if (!progress)
        return;
    progress->bytes += bytes;
    if (monotonic_ms() < progress->next_ms)
        return;
    progress->next_ms = monotonic_ms() + PROGRESS_EVERY_MS;
    notice("copied %s so far", format_size(progress->bytes, (char[SIZE_TEXT]){0}));
}

void copy_skip(const struct copy_side *side, const char *path, const char *reason)
{
    scoped_free char *shown = text_escape(path, strlen(path), "");
    if (side->totals->skipped++ < MAX_SKIPS_NAMED)
        notice("left out %s: %s", shown, reason);
}

int copy_side_run(struct copy_side *side, int stream, const char *name)
{
    scoped_free char *buffer = allocate(COPY_CHUNK, 1);
    side->stream = fdopen(stream, name ? "r" : "w");
    if (!side->stream) {
        fd_close(&stream);
        return copy_fail("copy", side->shown);
    }
    setvbuf(side->stream, buffer, _IOFBF, COPY_CHUNK);
    int result = name ? copy_receive(side, name) : copy_send(side);
    fclose(side->stream);
    return result;
}
