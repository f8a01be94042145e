#include "runtime/client/code/paths.h"

#include "runtime/base/json.h"
#include "runtime/base/text.h"

#define NAMES_IN_PHRASE 5
#define SHOWN_LENGTH 200

void paths_add(struct paths *paths, const char *path)
{
    size_t size = strlen(path) + 1;
    if (paths->length + size > paths->capacity) {
        paths->capacity = 2 * (paths->length + size);
        paths->text = reallocate(paths->text, paths->capacity, 1);
    }
    memcpy(paths->text + paths->length, path, size);
    paths->length += size;
    paths->count++;
}

void paths_add_once(struct paths *paths, const char *path)
{
    for_each_path (known, paths)
        if (text_equal(known, path))
            return;
    paths_add(paths, path);
}

void paths_add_joined(struct paths *paths, const char *folder, const char *path)
{
    scoped_free char *joined = text_format("%s%s%s", folder, *folder ? "/" : "", path);
    paths_add(paths, joined);
}

void paths_add_listing(struct paths *paths, const char *listing, size_t length)
{
    for (const char *end; (end = memchr(listing, '\0', length)); listing = end + 1) {
        length -= (size_t)(end + 1 - listing);
        if (*listing)
            paths_add(paths, listing);
    }
}

void paths_free(struct paths *paths)
{
    free(paths->text);
    *paths = (struct paths){0};
}

char *path_shown(const char *path)
{
    size_t length = strlen(path);
    if (length <= SHOWN_LENGTH)
        return text_escape(path, length, "");
    scoped_free char *ends =
        text_format("%.*s...%s", SHOWN_LENGTH / 2, path, path + length - SHOWN_LENGTH / 2);
    return text_escape(ends, strlen(ends), "");
}

char *paths_phrase(const struct paths *paths)
{
    scoped_free char *phrase = text_copy("");
    size_t named = 0;
    for_each_path (path, paths) {
        scoped_free char *shown = path_shown(path);
        scoped_free char *before = phrase;
        phrase = text_format("%s%s%s", before, named > 0 ? ", " : "", shown);
        if (++named == NAMES_IN_PHRASE && named < paths->count)
            return text_format("%s and %zu more", phrase, paths->count - named);
    }
    return pointer_take(&phrase);
}

json_t *paths_json(const struct paths *paths)
{
    json_t *names = json_array();
    for_each_path (path, paths)
        if (json_array_size(names) < NAMES_IN_JSON)
            json_array_append_new(names, json_text(path));
    return json_pack("{sI so}", "count", (json_int_t)paths->count, "paths", names);
}

char *path_quoted_line(const char *path)
{
    char *line = allocate(strlen(path) + 2, 2);
    char *out = stpcpy(line, "\"");
    for (; *path; path++) {
        if (strchr("\"\\\n", *path))
            *out++ = '\\';
        *out++ = (char)(*path == '\n' ? 'n' : *path);
    }
    memcpy(out, "\"\n", 3);
    return line;
}
