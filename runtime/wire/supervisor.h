/* What the CLI and a supervisor agree on, beside the requests of runtime/host/rpc/. */
#pragma once

#define DEFAULT_GRACE_MS 10000
#define KILL_UNLESS_STOPPING (-1) /* a grace of 0 that lets a stop in progress take its course */

#define MAX_QUESTIONS 16 /* that wait for the user, with --ask */

/* In the space's folder. How it last stopped: {exitCode, stoppedIdle, reason, grade}. */
#define EXIT_FILE "exit.json"
