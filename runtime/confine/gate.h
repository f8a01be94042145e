#pragma once

#define GATE_CHANNEL 3

/*
 * Gives this process an empty root, no capabilities and the gate filter of
 * runtime/confine/seccomp/, tells its parent, and returns once a message waits. On failure it
 * reports to the parent and exits. Standard streams are /dev/null, and SIGPIPE is ignored.
 */
void gate_confine(void);
