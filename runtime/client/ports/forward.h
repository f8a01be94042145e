/* The verb `forward`, in the foreground until a signal comes or the space stops. */
#pragma once

#include "runtime/host/store/store.h"

#define SAME_PORT (-1) /* as the port inside, or any free one if that is not to be had */

struct forward_options {
    int host_port, port;
    bool http;
    void (*announce)(const char *url); /* once it listens, and the signals are caught */
};

int forward_serve(const struct space *space, const struct forward_options *options);
