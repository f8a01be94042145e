/* The one reader of each error code's meaning and fix. */
#include <err.h>
#include <stdio.h>

#include "runtime/base/scope.h"
#include "runtime/cli/manual/manual.h"

static const struct {
    const char *text;
    int status, command_status;
    const char *meaning, *fix;
} codes[] = {
#define CODE(name, ...) {__VA_ARGS__},
#include "runtime/base/error_codes.def"
#undef CODE
};

static void print_cell(const char *code, const char *column, const char *text)
{
    if (!text || !*text)
        errx(1, "runtime/base/error_codes.def: %s has no %s", code, column);
    putchar(' ');
    manual_print_escaped(text, "|", "\\");
    fputs(" |", stdout);
}

void manual_print_errors(void)
{
    puts("\n| Code | Exit | Meaning | Fix |\n|---|---|---|---|");
    for (size_t i = 0; i < COUNT(codes); i++) {
        printf("| `%s` | %d, %d |", codes[i].text, codes[i].status, codes[i].command_status);
        print_cell(codes[i].text, "meaning", codes[i].meaning);
        print_cell(codes[i].text, "fix", codes[i].fix);
        putchar('\n');
    }
}
