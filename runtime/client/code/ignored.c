#include "runtime/client/code/ignored.h"

#include "policy/units.h"
#include "runtime/client/code/includes.h"
#include "runtime/client/code/inside.h"

#define LARGEST_FILE ((uint64_t)1 << 40) /* so that the sum cannot overflow */

void ignored_measure(const struct checkout *checkout, struct ignored *ignored)
{
    scoped_process inside = {0};
    struct program ask = {.argv = ARGS("ignored"),
                          .output_limit = MEBIBYTES(64),
                          .progress = "measuring ignored files"};
    if (inside_run(checkout, ask, &inside) < 0)
        return;
    for (char *rest = inside.out.text, *line; (line = strsep(&rest, "\n"));) { /* "<size> <path>" */
        uint64_t size = strtoull(line, &line, 10);
        if (*line != ' ' || !*++line || includes_cover(checkout, line))
            continue;
        ignored->count++;
        ignored->bytes += size < LARGEST_FILE ? size : LARGEST_FILE;
        char *slash = strchr(line, '/');
        if (slash)
            slash[1] = '\0';
        if (ignored->places.count < NAMES_IN_JSON)
            paths_add_once(&ignored->places, line);
    }
}

json_t *ignored_json(const struct ignored *ignored)
{
    json_t *summary = paths_json(&ignored->places);
    json_object_update_new(summary, json_pack("{sI sI}", "count", (json_int_t)ignored->count,
                                              "bytes", (json_int_t)ignored->bytes));
    return summary;
}

void ignored_tell(struct checkout *checkout, const struct ignored *ignored)
{
    scoped_free char *text = text_format(
        "the space also holds %llu ignored %s, %s in all (`%s cp %s:%s/PATH DEST` fetches %s)",
        (unsigned long long)ignored->count, ignored->count == 1 ? "file" : "files",
        format_size(ignored->bytes, (char[SIZE_TEXT]){0}), checkout->command, checkout->space->id,
        checkout->inner, ignored->count == 1 ? "it" : "them");
    checkout_warn_of(checkout, &ignored->places, text);
}
