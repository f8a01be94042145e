/* One line, so that the user knows what the agent has been given with no flag. */
#include "policy/grant_spec.h"
#include "policy/presets.h"
#include "policy/rules.h"
#include "policy/services.h"
#include "runtime/base/notice.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/day/day.h"

#define MOST_NAMED 6

static void print_list(FILE *out, const char *title, const json_t *words)
{
    size_t count = json_array_size(words);
    for (size_t i = 0; i < count && i < MOST_NAMED; i++)
        fprintf(out, "%s %s", i ? "" : title, json_string_value(json_array_get(words, i)));
    if (count > MOST_NAMED)
        fprintf(out, " and %zu more", count - MOST_NAMED);
}

static bool is_complete(const struct name_preset *preset, const json_t *names)
{
    for (size_t i = 0; i < COUNT(preset->entries) && preset->entries[i]; i++)
        if (!json_object_get(names, preset->entries[i]))
            return false;
    return true;
}

/* With a preset in place of all its names. */
static json_t *destinations(const json_t *rules)
{
    json_auto_t *names = json_object();
    json_t *words = json_array(), *entry;
    size_t index;
    static const enum rule_list lists[] = {RULES_ALLOW, RULES_PRIVATE, RULES_ADDRESS};
    for (size_t i = 0; i < COUNT(lists); i++)
        json_array_foreach (json_object_get(rules, rule_list_keys[lists[i]]), index, entry)
            json_object_set(names, json_string_value(entry), entry);
    for (const struct name_preset *preset = name_presets; preset->name; preset++) {
        if (!is_complete(preset, names))
            continue;
        json_array_append_new(words, json_sprintf("@%s", preset->name));
        for (size_t i = 0; i < COUNT(preset->entries) && preset->entries[i]; i++)
            json_object_del(names, preset->entries[i]);
    }
    const char *name;
    json_object_foreach (names, name, entry)
        json_array_append(words, entry);
    return words;
}

/* The parts of one toolchain are named together. */
static json_t *shown_folders(const struct space_spec *spec)
{
    json_t *words = json_array();
    const char *home = getenv("HOME") ?: "/";
    for (size_t i = 0, first = 0; i < spec->ro_count; first = ++i) {
        const char *path = spec->ro[i].target;
        size_t stem = (size_t)(strrchr(path, '/') + 1 - path), length;
        while (i + 1 < spec->ro_count && strncmp(spec->ro[i + 1].target, path, stem) == 0 &&
               !strchr(spec->ro[i + 1].target + stem, '/'))
            i++;
        scoped_free char *text = NULL;
        FILE *out = text_stream(&text, &length);
        fprintf(out, "%.*s%s", (int)stem, path, i > first ? "{" : "");
        for (size_t j = first; j <= i; j++)
            fprintf(out, "%s%s", j > first ? "," : "", spec->ro[j].target + stem);
        fputs(i > first ? "}" : "", out);
        fclose(out);
        const char *rest = text_after(text, home);
        json_array_append_new(words,
                              rest && *rest == '/' ? json_sprintf("~%s", rest) : json_string(text));
    }
    return words;
}

void day_announce(const struct day *day, size_t settings)
{
    const struct space_spec *spec = &day->space.spec;
    const json_t *rules = spec->network.rules;
    json_auto_t *keys = json_array(), *names = destinations(rules), *folders = shown_folders(spec);
    for (size_t i = 0; i < json_array_size(spec->network.grants); i++)
        json_array_append(keys, json_object_get(json_array_get(spec->network.grants, i), "id"));

    scoped_free char *line = NULL;
    size_t length;
    FILE *out = text_stream(&line, &length);
    fprintf(out, "%s %s", day->is_new ? "new space" : "back in", space_word(&day->space));
    print_list(out, "; keys:", keys);
    fputs(day->signs_in ? "; its own sign-in" : "", out);
    print_list(out, "; reaches", names);
    print_list(out, "; services:", json_object_get(rules, "services"));
    fputs(rules_are_open(rules) ? "; open network"
          : rules_ask(rules)    ? "; asks about other hosts"
                                : "",
          out);
    print_list(out, "; sees", folders);
    if (settings > 0)
        fprintf(out, "; %zu %s of your settings", settings, settings == 1 ? "file" : "files");
    fputs(day->is_held ? "; Ctrl-] answers or detaches" : "", out);
    fclose(out);
    notice("%s", line);
}
