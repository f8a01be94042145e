/*
 * A gate process parses hostile bytes and can reach nothing: the corridor, the window, the
 * dispatcher, a screen process. Its main() is in runtime/programs/, and runs in three stages:
 *
 *   1. prepare    load what needs files (OpenSSL's configuration)
 *   2. confine    gate_confine(), from runtime/confine/gate.h
 *   3. serve      on GATE_CHANNEL, its one descriptor; the rest arrive there
 */
#pragma once

#include "runtime/sandbox/sandbox.h"

/*
 * Starts libexec/spacerun/<program> in a network namespace with no links, and verifies it. For
 * callers other than a supervisor. The process dies with the calling thread.
 */
int gate_start_alone(const char *program, struct sandbox *gate);

/* Starts one without waiting. sandbox_await() and the verifier are the caller's to call. */
int gate_spawn(const struct placement *placement, const char *program, struct sandbox *gate);
