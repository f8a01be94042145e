/* What passes on a sandbox's channel before it is verified and given any work. */
#pragma once

#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/base/message.h"

enum startup_message {
    STARTUP_SOCKETS = 0x5000, /* of its new network namespace, and last its /proc */
    STARTUP_READY,
    STARTUP_FAILED, /* struct error */
    STARTUP_MAPPED, /* from the parent, to a founder: its ids are mapped */
    STARTUP_PLAN,   /* from the parent, to the builder of a space */
};

static inline _Noreturn void startup_fail(int channel)
{
    message_send(channel, STARTUP_FAILED, last_error(), sizeof(struct error), NULL, 0);
    _exit(1);
}

/* A parent that died before PR_SET_PDEATHSIG was set shows here, as a closed channel. */
static inline void startup_ready(int channel)
{
    if (message_send(channel, STARTUP_READY, NULL, 0, NULL, 0) < 0)
        _exit(1);
}
