#include "runtime/client/code/largest.h"

#include "policy/units.h"
#include "runtime/base/text.h"
#include "runtime/client/code/paths.h"

void largest_consider(struct largest *largest, const char *path, uint64_t size)
{
    struct sized_path file = {path, size};
    for (size_t i = 0; i < LARGEST_NAMED; i++) {
        struct sized_path other = largest->files[i];
        if (file.size > other.size) {
            largest->files[i] = file;
            file = other;
        }
    }
}

char *largest_phrase(const struct largest *largest)
{
    char *phrase = text_copy("");
    for (size_t i = 0; i < LARGEST_NAMED && largest->files[i].path; i++) {
        scoped_free char *before = phrase;
        scoped_free char *shown = path_shown(largest->files[i].path);
        phrase = text_format("%s%s%s (%s)", before, i ? ", " : "", shown,
                             format_size(largest->files[i].size, (char[SIZE_TEXT]){0}));
    }
    return phrase;
}

int fail_naming_largest(const struct largest *largest)
{
    scoped_free char *phrase = largest_phrase(largest);
    if (*phrase)
        error_add_remark("the largest: %s", phrase);
    return -1;
}
