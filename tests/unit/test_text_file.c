#include <criterion/criterion.h>
#include <sys/mman.h>

#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/options/text_file.h"

#define READ(bytes) read_bytes(bytes, sizeof(bytes) - 1)

static char *read_bytes(const char *bytes, size_t length)
{
    scoped_fd file = memfd_create("text", MFD_CLOEXEC);
    cr_assert_eq(write_all(file, bytes, length), 0);
    return userfile_read(FD_PATH(file), USERFILE_LIMIT);
}

Test(text_file, every_way_of_saving_gives_one_text)
{
    char *texts[] = {
        READ("a\n\xf0\x9f\x98\x80"),
        READ("\xef\xbb\xbf"
             "a\r\n\xf0\x9f\x98\x80\x1a"),
        READ("\xff\xfe"
             "a\0\r\0\n\0\x3d\xd8\x00\xde"),
        READ("\xfe\xff\0a\0\n\xd8\x3d\xde\x00"),
        READ("a\0\n\0\x3d\xd8\x00\xde"),
        READ("\0a\0\r\xd8\x3d\xde\x00"),
    };
    for (size_t i = 0; i < COUNT(texts); i++) {
        cr_expect(text_equal(texts[i], "a\n\xf0\x9f\x98\x80"), "case %zu", i);
        free(texts[i]);
    }
}

Test(text_file, a_fault_names_its_line)
{
    cr_expect_null(READ("ab\nc\0d"));
    cr_expect(strstr(last_error()->message, "line 2: a NUL byte"));
    cr_expect_null(READ("\xff\xfe\n\0\n\0\x3d\xd8"
                        "a\0"));
    cr_expect(strstr(last_error()->message, "line 3: broken UTF-16"));
    cr_expect_null(READ("\xff\xfe"
                        "a\0b"));
    cr_expect(strstr(last_error()->message, "line 1: broken UTF-16"));
}
