#include "runtime/cli/show/changes.h"

#include <sys/stat.h>

#include "runtime/base/json.h"

char change_letter(unsigned old_mode, unsigned new_mode)
{
    unsigned old = old_mode & S_IFMT, new = new_mode &S_IFMT;
    return (char)(!old ? 'A' : !new ? 'D' : old != new ? 'T' : 'M');
}

/* All of them: a cut list would let the agent push the one that matters off its end. */
void summary_print_risks(FILE *to, const struct changes *changes, bool colour)
{
    bool first = true;
    for_each_change (change, changes) {
        if (!change->risk)
            continue;
        if (first)
            fputs("Look closely at these. Your machine may run them, or hide them from you:\n", to);
        first = false;
        scoped_free char *path = text_escape(change->path, strlen(change->path), "");
        fprintf(to, "  %s! %s%s  (%s)\n", colour ? "\033[1;33m" : "", path, colour ? "\033[m" : "",
                change->risk);
    }
}

json_t *summary_json(const struct checkout *checkout, const struct work *work, const char *base,
                     const struct changes *changes)
{
    json_t *files = json_array();
    for_each_change (change, changes) {
        char letter = change_letter(change->old.mode, change->new.mode);
        json_array_append_new(files, json_pack("{so ss# ss?}", "path", json_text(change->path),
                                               "status", &letter, 1, "risk", change->risk));
    }
    return json_pack("{ss ss ss so sI so so so so sO}", "id", checkout->space->id, "base", base,
                     "result", work->refs.id[REF_RESULT], "files", files, "bytes",
                     (json_int_t)changes->new_bytes, "nestedRepositories",
                     paths_json(&work->nested), "unmerged", paths_json(&work->unmerged), "leftOut",
                     paths_json(&work->left_out), "submoduleChanges",
                     paths_json(&work->in_submodules), "warnings", checkout->warnings);
}

int fail_with_warnings(struct checkout *checkout, bool as_json)
{
    for (size_t i = 0; as_json && i < json_array_size(checkout->warnings); i++)
        error_add_remark("%s", json_string_value(json_array_get(checkout->warnings, i)));
    if (!as_json)
        checkout_print_warnings(checkout);
    return -1;
}
