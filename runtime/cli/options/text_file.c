#include "runtime/cli/options/text_file.h"

#include "policy/units.h"
#include "runtime/base/error.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"

char *userfile_read(const char *path, size_t limit)
{
    size_t length;
    scoped_free char *bytes = read_file_at(AT_FDCWD, path, limit, &length);
    if (bytes)
        return userfile_decode(path, bytes, length);
    char size[SIZE_TEXT];
    if (errno == EFBIG)
        error_set(ERR_INVALID_FILE, "%s is larger than the limit of %s", path,
                  format_size(limit, size));
    else
        error_set_errno(ERR_INVALID_FILE, "cannot read %s", path);
    error_set_hint("Check that the path names the right file, and that you may read it.");
    return NULL;
}

json_t *userfile_read_json(const char *path, size_t limit)
{
    scoped_free char *text = userfile_read(path, limit);
    return text ? userfile_parse_json(path, text) : NULL;
}
