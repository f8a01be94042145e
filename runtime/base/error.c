#include "runtime/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "runtime/base/scope.h"

/* Arrays, not pointers, so that a start has none of these to relocate. */
static const struct {
    char text[38];
    unsigned char status, command_status;
} codes[] = {
#define CODE(name, text, status, command_status, ...) {text, status, command_status},
#include "runtime/base/error_codes.def"
#undef CODE
};

static _Thread_local struct error current;

struct error *last_error(void)
{
    return &current;
}

static void append(char *text, size_t size, const char *more)
{
    size_t used = strlen(text), length = strnlen(more, size - used - 1);
    memcpy(text + used, more, length);
    text[used + length] = '\0';
}

/* Builds the record aside, because the arguments may point into the current one. */
__attribute__((format(printf, 3, 0))) static void record(enum error_code code, int cause,
                                                         const char *format, va_list arguments)
{
    struct error next = {.cause = cause};
    append(next.code, sizeof next.code, codes[code].text);
    vsnprintf(next.message, sizeof next.message, format, arguments);
    if (cause) {
        append(next.message, sizeof next.message, ": ");
        append(next.message, sizeof next.message, strerror(cause));
    }
    if (cause == ENOSPC || cause == EDQUOT)
        append(next.hint, sizeof next.hint, "Free some disk space, then try again.");
    current = next;
}

void error_set(enum error_code code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    record(code, 0, format, arguments);
    va_end(arguments);
}

void error_set_errno(enum error_code code, const char *format, ...)
{
    int cause = errno;
    va_list arguments;
    va_start(arguments, format);
    record(code, cause, format, arguments);
    va_end(arguments);
    errno = cause;
}

void error_add_context(const char *format, ...)
{
    char message[sizeof current.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    append(message, sizeof message, ": ");
    append(message, sizeof message, current.message);
    memcpy(current.message, message, sizeof message);
}

void error_add_remark(const char *format, ...)
{
    char remark[sizeof current.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(remark, sizeof remark, format, arguments);
    va_end(arguments);
    append(current.message, sizeof current.message, "; ");
    append(current.message, sizeof current.message, remark);
}

void error_set_hint(const char *format, ...)
{
    char hint[sizeof current.hint];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(hint, sizeof hint, format, arguments);
    va_end(arguments);
    memcpy(current.hint, hint, sizeof hint);
}

int fail_as_received(const char *code)
{
    current.code[0] = '\0';
    append(current.code, sizeof current.code, code);
    return -1;
}

int fail_as(enum error_code code)
{
    return fail_as_received(codes[code].text);
}

bool error_is(enum error_code code)
{
    return strcmp(current.code, codes[code].text) == 0;
}

int error_status(bool gives_command_status)
{
    for (size_t i = 0; i < COUNT(codes); i++)
        if (error_is((enum error_code)i))
            return gives_command_status ? codes[i].command_status : codes[i].status;
    return gives_command_status ? EXIT_OWN_FAILURE : EXIT_FAILURE;
}
