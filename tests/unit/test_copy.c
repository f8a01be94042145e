#include <criterion/criterion.h>
#include <limits.h>

#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/base/tree.h"
#include "runtime/client/copy/stream.h"

static void put(FILE *stream, enum piece_kind kind, const char *name, size_t length)
{
    fwrite(&(struct piece){.kind = kind, .length = (uint32_t)length, .mode = 0700},
           sizeof(struct piece), 1, stream);
    fwrite(name, 1, length, stream);
}

/* Receives a folder that holds an empty folder of this name. Gives the error's message, or "". */
static const char *receive_name(const char *name, size_t length)
{
    char folder[] = "/tmp/spacerun-copy-XXXXXX";
    FILE *stream = tmpfile();
    cr_assert(stream && mkdtemp(folder));
    put(stream, PIECE_FOLDER, "top", 3);
    put(stream, PIECE_FOLDER, name, length);
    put(stream, PIECE_END, "", 0);
    put(stream, PIECE_END, "", 0);
    rewind(stream);
    struct copy_side side = {.root = AT_FDCWD,
                             .path = folder,
                             .shown = folder,
                             .stream = stream,
                             .totals = &(struct copy_totals){0}};
    int status = copy_receive(&side, "top");
    fclose(stream);
    cr_assert_eq(tree_remove(AT_FDCWD, folder), 0);
    return status < 0 ? last_error()->message : "";
}

Test(copy, a_name_in_the_stream_is_one_component)
{
    char longest[NAME_MAX + 1];
    memset(longest, 'a', sizeof longest);
    const struct {
        const char *name;
        size_t length;
    } refused[] = {{"", 0}, {".", 1}, {"..", 2}, {"../a", 4}, {"a\0b", 3}, {longest, NAME_MAX + 1}};
    for (size_t i = 0; i < COUNT(refused); i++)
        cr_expect(strstr(receive_name(refused[i].name, refused[i].length), "nonsense"), "%zu", i);
    cr_expect_str_empty(receive_name("...", 3));
    cr_expect_str_empty(receive_name(longest, NAME_MAX));
}
