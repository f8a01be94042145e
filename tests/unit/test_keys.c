#include <criterion/criterion.h>

#include "runtime/base/scope.h"
#include "runtime/client/terminal/keys.h"

static int count_presses(const char *text)
{
    struct keys keys = KEYS_INIT;
    int count = 0;
    for (; *text; text++) {
        struct key key = keys_add(&keys, (unsigned char)*text);
        count += key.character == ESCAPE_KEY && !key.is_release;
    }
    return count;
}

Test(keys, the_escape_key_has_many_spellings)
{
    static const char *const cases[] = {
        "\035",
        "\033[93;5u",
        "\033[93;5:1u",
        "\033[93;69u",
        "\033[93;133u",
        "\033[1098::93;5u",
        "\033[27;5;93~",
        "\033\035",
        "\xd0\x90\035",
        "\xe2\x80\x9d\035",
        "\033]11;x\a\035",
        "\033P1$r0m\033\\\035",
        "\033[1;2R\035",
        "\033[200~a\033[201~\035",
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        cr_expect_eq(count_presses(cases[i]), 1, "case %zu", i);
}

Test(keys, nothing_else_is_the_escape_key)
{
    static const char *const cases[] = {
        "]",
        "\033[93u",
        "\033[93;7u",
        "\033[93;5:3u",
        "\033[?93;5u",
        "\033[93;5R",
        "\033]l\035\a",
        "\033P\a\035",
        "\033P\030\035",
        "\x9d\035",
        "\xc2\x90\035",
        "\033[200~\035",
        "\033[4294967389;5u",
        "\033_\033[93;5u",
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        cr_expect_eq(count_presses(cases[i]), 0, "case %zu", i);
}
