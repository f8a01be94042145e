#include "runtime/client/content/tools_input.h"

#include <jansson.h>
#include <limits.h>
#include <sys/stat.h>

#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/client/content/tools.h"

#define MAX_HEADER_BYTES (1 << 20)
#define MAX_FILES 4096
#define MAX_TOTAL_BYTES ((json_int_t)1 << 30)
#define CHUNK_BYTES 65536

static bool name_valid(const char *name)
{
    if (!name || strlen(name) >= PATH_MAX || text_equal(name, TOOLS_MARKER))
        return false;
    for (size_t length;; name += length + 1) {
        length = strcspn(name, "/");
        if (length > NAME_MAX || (length <= 2 && strspn(name, ".") >= length))
            return false;
        if (!name[length])
            return true;
    }
}

static int check_files(const json_t *files)
{
    if (!json_is_array(files) || json_array_size(files) > MAX_FILES)
        return fail(ERR_INVALID_TOOLS_INPUT, "\"files\" must be an array of up to %d", MAX_FILES);
    json_int_t room = MAX_TOTAL_BYTES;
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *file = json_array_get(files, i), *bytes = json_object_get(file, "bytes");
        if (!name_valid(json_string_value(json_object_get(file, "name"))))
            return fail(ERR_INVALID_TOOLS_INPUT,
                        "file %zu needs a relative name with no \".\" or \"..\" in its path, other "
                        "than " TOOLS_MARKER,
                        i + 1);
        if (!json_is_integer(bytes) || json_integer_value(bytes) < 0)
            return fail(ERR_INVALID_TOOLS_INPUT, "file %zu needs a whole number of bytes", i + 1);
        if ((room -= json_integer_value(bytes)) < 0)
            return fail(ERR_INVALID_TOOLS_INPUT, "the files have over 1 GiB together");
    }
    return 0;
}

/* Nothing but this function has written here yet, so no path holds a link. */
static int create_file(int root, const char *name, uid_t owner)
{
    for (const char *slash = name; (slash = strchr(slash, '/')); slash++) {
        scoped_free char *folder = text_format("%.*s", (int)(slash - name), name);
        if (mkdirat(root, folder, 0755) == 0 && fchownat(root, folder, owner, owner, 0) < 0)
            return -1;
    }
    scoped_fd file = open_beneath(root, name, O_WRONLY | O_CREAT | O_EXCL, 0644);
    return file < 0 || fchown(file, owner, owner) < 0 ? -1 : fd_take(&file);
}

static int unpack_file(FILE *input, const json_t *entry, int root, uid_t owner)
{
    const char *name = json_string_value(json_object_get(entry, "name"));
    scoped_fd file = create_file(root, name, owner);
    if (file < 0)
        return fail_errno(errno == EEXIST || errno == ENOTDIR ? ERR_INVALID_TOOLS_INPUT
                                                              : ERR_STORE_WRITE_FAILED,
                          "cannot make %s", name);
    scoped_free char *chunk = allocate(1, CHUNK_BYTES);
    for (size_t left = (size_t)json_integer_value(json_object_get(entry, "bytes")); left > 0;) {
        size_t got = fread(chunk, 1, left < CHUNK_BYTES ? left : CHUNK_BYTES, input);
        if (got == 0)
            return fail(ERR_INVALID_TOOLS_INPUT, "it ends %zu bytes short of the end of %s", left,
                        name);
        if (write_all(file, chunk, got) < 0)
            return fail_errno(ERR_STORE_WRITE_FAILED, "cannot write %s", name);
        left -= got;
    }
    return 0;
}

struct header_source {
    FILE *input;
    size_t taken;
};

/* One byte at a time, since the contents follow. */
static size_t next_byte(void *byte, size_t room, void *context)
{
    (void)room;
    struct header_source *source = context;
    size_t got = source->taken < MAX_HEADER_BYTES ? fread(byte, 1, 1, source->input) : 0;
    source->taken += got;
    return got;
}

/* Gives the first byte that is not one of these, or EOF. */
static int skip(FILE *input, const char *set)
{
    int byte = getc(input);
    for (int count = 0; byte > 0 && strchr(set, byte) && count < MAX_HEADER_BYTES; count++)
        byte = getc(input);
    return byte;
}

static int unpack(FILE *input, const char *key, int root, uid_t owner)
{
    struct header_source source = {input, 0};
    json_error_t problem;
    json_auto_t *header = json_load_callback(
        next_byte, &source, JSON_REJECT_DUPLICATES | JSON_DISABLE_EOF_CHECK, &problem);
    if (source.taken == 0)
        return ferror(input) ? fail_errno(ERR_INVALID_TOOLS_INPUT, "cannot read it") : 0;
    if (!header)
        return fail(ERR_INVALID_TOOLS_INPUT, "it does not start with JSON of up to 1 MiB: %s",
                    problem.text);
    int after = skip(input, " \t\r");
    if (after != '\n' && after != EOF)
        return fail(ERR_INVALID_TOOLS_INPUT, "no line end follows its JSON");
    if (!text_equal(json_string_value(json_object_get(header, "key")), key))
        return fail(ERR_INVALID_TOOLS_INPUT, "its \"key\" is not %s", key);
    const json_t *files = json_object_get(header, "files");
    if (check_files(files) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(files); i++)
        if (unpack_file(input, json_array_get(files, i), root, owner) < 0)
            return -1;
    return skip(input, "\r\n") == EOF ? 0
                                      : fail(ERR_INVALID_TOOLS_INPUT, "bytes follow the last file");
}

int tools_input_unpack(FILE *input, const char *key, int root, uid_t owner)
{
    if (unpack(input, key, root, owner) == 0)
        return 0;
    if (error_is(ERR_INVALID_TOOLS_INPUT))
        error_set_hint(
            "Send one line, {\"key\":\"%s\",\"files\":[{\"name\":\"a\",\"bytes\":3}]}, and "
            "then the contents. For no files, add </dev/null.",
            key);
    return fail_context("the fill input");
}
