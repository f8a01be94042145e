/* A worker's stderr, on its way to ours with its control characters escaped. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "gatekeeper/io/buffer.h"

/* Starts zeroed. */
struct remarks {
    struct buffer raw; /* the start of a character that a read has cut */
    struct buffer escaped;
    bool ended;
};

/* Call only while `escaped` is empty, which bounds it. Gives the number of bytes read. */
size_t remarks_read(struct remarks *remarks, int fd);

/* When our stderr is writable. */
void remarks_send(struct remarks *remarks);

/* Passes on what is left in the pipe of a worker that is gone. False when nobody reads stderr. */
bool remarks_finish(struct remarks *remarks, int fd);
