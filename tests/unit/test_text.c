#include <criterion/criterion.h>
#include <time.h>
#include <unistr.h>

#include "runtime/base/clock.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "tests/unit/random.h"

Test(text, any_bytes_escape_to_printable_utf8)
{
    struct random random = random_seeded(1);
    for (int round = 0; round < 5000; round++) {
        char bytes[24];
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (char)random_below(&random, 256);
        scoped_free char *shown = text_escape(bytes, sizeof bytes, "");
        size_t length = strlen(shown);
        for (size_t at = 0, step; at < length; at += step) {
            unsigned c;
            cr_assert_gt(step = utf8_decode(shown + at, length - at, &c), 0);
            cr_assert(c >= 0x20 && (c < 0x7f || c > 0x9f));
        }
    }
}

Test(text, of_all_code_points_only_those_that_steer_a_terminal_are_escaped)
{
    static const unsigned steering[][2] = {
        {0x0000, 0x001f}, /* C0 */
        {0x007f, 0x007f}, /* DEL */
        {0x0080, 0x009f}, /* C1 */
        {0x2028, 0x2029}, /* the separators of lines and paragraphs */
        {0x202a, 0x202e}, /* embeddings and overrides of direction */
        {0x2066, 0x2069}, /* isolates */
    };
    for (unsigned c = 0; c <= 0x10ffff; c = c == 0xd7ff ? 0xe000 : c + 1) {
        char plain[5] = "", escaped[17] = "";
        size_t length = (size_t)u8_uctomb((uint8_t *)plain, c, 4);
        for (size_t row = 0; row < COUNT(steering); row++)
            for (size_t i = 0; c >= steering[row][0] && c <= steering[row][1] && i < length; i++)
                text_put(escaped + 4 * i, 5, "\\x%02x", (uint8_t)plain[i]);
        scoped_free char *shown = text_escape(plain, length, "");
        if (!text_equal(shown, *escaped ? escaped : plain))
            cr_assert_fail("U+%04X", c);
    }
}

Test(text, escaping_keeps_letters_and_what_was_asked_for)
{
    const char text[] = "caf\xc3\xa9\n\x1b[2J\xe2\x80\xae";
    scoped_free char *shown = text_escape(text, sizeof text - 1, "\n");
    cr_expect_str_eq(shown, "caf\xc3\xa9\n\\x1b[2J\\xe2\\x80\\xae");
}

Test(text, a_cut_character_is_left_for_the_next_read)
{
    static const size_t whole[] = {0, 1, 1, 3, 3, 3, 3, 7};
    for (size_t length = 0; length < COUNT(whole); length++)
        cr_expect_eq(utf8_whole_length("aé😀", length), whole[length]);
}

Test(text, a_shell_word_is_quoted_only_at_need)
{
    static const char *const cases[][2] = {
        {"a/b.c", "a/b.c"}, {"", "''"}, {"a b", "'a b'"}, {"it's $x", "'it'\\''s $x'"}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        scoped_free char *word = text_shell_word(cases[i][0]);
        cr_expect_str_eq(word, cases[i][1]);
    }
}

Test(text, the_time_agrees_with_the_c_library)
{
    char text[ISO_TIME_SIZE];
    struct tm parts = {0};
    time_t before = time(NULL);
    iso_time_now(text);
    cr_assert_not_null(strptime(text, "%Y-%m-%dT%H:%M:%S", &parts));
    cr_expect(timegm(&parts) >= before && timegm(&parts) <= time(NULL) + 1);
}
