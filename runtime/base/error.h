/*
 * A function that fails records why and returns -1 (or NULL). Callers add context on the way up,
 * and one place prints. Like errno, the record is per thread and means nothing after a success.
 */
#pragma once

#include <stdbool.h>

#define PRINTF(format_at) __attribute__((format(printf, format_at, format_at + 1)))

enum error_code {
#define CODE(name, ...) ERR_##name,
#include "runtime/base/error_codes.def"
#undef CODE
};

struct error {
    char code[48];      /* as text, since it travels between releases */
    char message[2560]; /* what failed */
    char hint[768];     /* what to do about it; may be empty */
    char details[768];  /* a JSON object as text; may be empty */
    int cause;          /* the errno behind it, or 0 */
};

struct error *last_error(void);

void error_set(enum error_code code, const char *format, ...) PRINTF(2);
void error_set_errno(enum error_code code, const char *format, ...) PRINTF(2);
void error_add_context(const char *format, ...) PRINTF(1);
void error_add_remark(const char *format, ...) PRINTF(1); /* "; <text>", at the end */
void error_set_hint(const char *format, ...) PRINTF(1);

static inline int error_result(void)
{
    return -1;
}

/*
 * Each of these is -1, which the compiler and the analyser can see. The first two take a code and a
 * format, and fail_errno() adds ": <errno's text>". The others follow one of those, with a format:
 * fail_context() puts "<text>: " in front.
 */
#define fail(...) (error_set(__VA_ARGS__), error_result())
#define fail_errno(...) (error_set_errno(__VA_ARGS__), error_result())
#define fail_context(...) (error_add_context(__VA_ARGS__), error_result())
#define fail_hint(...) (error_set_hint(__VA_ARGS__), error_result())

/* Gives the recorded error another code, and keeps its words. */
int fail_as(enum error_code code);
/* The same for a code that another process has sent, which this release may not know. */
int fail_as_received(const char *code);
bool error_is(enum error_code code);

#define EXIT_USAGE 2
#define EXIT_OWN_FAILURE 125

/* The exit status for the recorded error. */
int error_status(bool gives_command_status);
