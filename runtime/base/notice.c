#include "runtime/base/notice.h"

#include <stdarg.h>

#include "runtime/base/scope.h"
#include "runtime/base/text.h"

void notice(const char *format, ...)
{
    scoped_free char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) {
        text = NULL;
        return;
    }
    scoped_free char *shown = text_escape(text, (size_t)length, "\n");
    fprintf(stderr, "spacerun: %s\n", shown);
}
