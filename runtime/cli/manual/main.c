/* The generator. It is in a folder of its own, so that its main() stays out of the archive. */
#include <stdio.h>

#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/manual/manual.h"

static const struct {
    const char *file;
    void (*print)(void);
} outputs[] = {
    {"spacerun.1", manual_print_man_page}, {"cli.part", manual_print_reference},
    {"spacerun.bash", manual_print_bash},  {"spacerun.zsh", manual_print_zsh},
    {"spacerun.fish", manual_print_fish},  {"errors.part", manual_print_errors},
};

int main(int count, char **words)
{
    for (size_t i = 0; count == 2 && i < COUNT(outputs); i++) {
        if (text_equal(words[1], outputs[i].file)) {
            outputs[i].print();
            return fflush(stdout) != 0 || ferror(stdout);
        }
    }
    fputs("usage: generate FILE, where FILE is a name that scripts/make/manual.mk asks for\n",
          stderr);
    return 2;
}
