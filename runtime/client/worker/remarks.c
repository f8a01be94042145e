#include "runtime/client/worker/remarks.h"

#include <poll.h>

#include "runtime/base/clock.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/client/worker/stream.h"

#define READ_SIZE 16384
#define PATIENCE_MS 2000

size_t remarks_read(struct remarks *remarks, int fd)
{
    ssize_t got = read(fd, buffer_reserve(&remarks->raw, READ_SIZE), READ_SIZE);
    remarks->ended = got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR);
    size_t added = got > 0 ? (size_t)got : 0;
    remarks->raw.end += added;
    const char *text = buffer_bytes(&remarks->raw);
    size_t length = buffer_length(&remarks->raw);
    if (!remarks->ended)
        length = utf8_whole_length(text, length);
    scoped_free char *escaped = text_escape(text, length, "\n\t");
    buffer_add_text(&remarks->escaped, escaped);
    buffer_drop(&remarks->raw, length);
    return added;
}

void remarks_send(struct remarks *remarks)
{
    if (buffer_send_shared(&remarks->escaped, STDERR_FILENO) < 0)
        buffer_clear(&remarks->escaped);
}

bool remarks_finish(struct remarks *remarks, int fd)
{
    bool heard;
    while ((heard = wait_for_fd(STDERR_FILENO, POLLOUT, PATIENCE_MS) > 0)) {
        if (buffer_length(&remarks->escaped) > 0)
            remarks_send(remarks);
        else if (fd < 0 || (remarks_read(remarks, fd) == 0 && !buffer_length(&remarks->escaped)))
            break;
    }
    buffer_free(&remarks->raw);
    buffer_free(&remarks->escaped);
    return heard;
}
