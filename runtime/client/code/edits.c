#include "runtime/client/code/edits.h"

#include <stdio.h>

#define NO_REF "refs/spacerun/unused"

void edits_set(json_t *edits, const char *path, const struct side *side)
{
    json_object_set_new_nocheck(edits, path, json_sprintf("%o %s", side->mode, side->id ?: ""));
}

struct side edits_get(const json_t *edits, const char *path)
{
    char *id;
    const char *edit = json_string_value(json_object_get(edits, path)) ?: "0 ";
    unsigned mode = (unsigned)strtoul(edit, &id, 8);
    return (struct side){.mode = mode, .id = id + 1};
}

static void print_edits(FILE *stream, json_t *edits, bool deletions)
{
    const char *path;
    json_t *edit;
    json_object_foreach (edits, path, edit) {
        scoped_free char *line = path_quoted_line(path);
        if (deletions && !edits_get(edits, path).mode)
            fprintf(stream, "D %s", line);
        else if (!deletions && edits_get(edits, path).mode)
            fprintf(stream, "M %s %s", json_string_value(edit), line);
    }
}

int edits_commit(const struct checkout *checkout, const char *parent, json_t *edits,
                 const char *message, object_id commit)
{
    if (json_object_size(edits) == 0) {
        memmove(commit, parent, strlen(parent) + 1);
        return 0;
    }
    scoped_free char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (!stream)
        return fail_errno(ERR_GIT_COMMAND_FAILED, "cannot list the changes");
    fprintf(stream,
            "commit " NO_REF "\nmark :1\ncommitter spacerun <spacerun@localhost> now\n"
            "data %zu\n%s\n",
            strlen(message) + 1, message);
    if (*parent)
        fprintf(stream, "from %s\n", parent);
    /* A file that goes may have the name of a folder that comes. */
    print_edits(stream, edits, true);
    print_edits(stream, edits, false);
    fputs("\nget-mark :1\nreset " NO_REF "\n", stream);
    if (fclose(stream) != 0)
        return fail_errno(ERR_GIT_COMMAND_FAILED, "cannot list the changes");
    struct program import = {
        .argv = ARGS("-c", "fastimport.unpackLimit=0", "-c", "core.ignorecase=false", "fast-import",
                     "--quiet", "--date-format=now"),
        .input = text,
        .input_length = length,
        .timeout_ms = checkout->caps.timeout_ms,
    };
    return git_id_of(&(struct repo){.git_dir = checkout->refs_dir}, import, commit);
}
