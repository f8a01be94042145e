#include "runtime/cli/options/profile.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/options/text_file.h"
#include "runtime/cli/output.h"
#include "runtime/client/profiles.h"

static json_t *describe(const char *path, json_t *options)
{
    scoped_free char *name = profile_name(path);
    return json_pack("{ss so sO*}", "name", name, "path", json_text(path), "options", options);
}

static int print_escaped(const char *text, const char *end)
{
    scoped_free char *shown = text_escape(text, strlen(text), "\n\t");
    printf("%s%s", shown, end);
    return 0;
}

static int save(struct args *args)
{
    scoped_free char *path = profile_path_of_word(args->words[0]);
    bool replaces = path && !args_has(args, "profile") && profile_require(path) == 0;
    json_auto_t *options = path ? profile_from_options(args, args->words[0]) : NULL;
    if (!options)
        return -1;
    scoped_free char *object = json_dumps(options, JSON_INDENT(2));
    scoped_free char *text = text_format("%s\n", object);
    if (profile_write(path, text) < 0)
        return -1;
    if (args->json)
        return print_json(describe(path, options));
    if (replaces)
        notice("replaced the profile's earlier options; with --profile %s, they stay",
               args->words[0]);
    return print_escaped(path, "\n");
}

static int list(struct args *args)
{
    json_auto_t *profiles = profiles_list();
    if (!profiles)
        return -1;
    scoped_free char *own = profile_path_of_word(".");
    scoped_free char *own_name = own ? profile_name(own) : NULL;
    json_auto_t *rows = json_pack("[[s s s]]", "NAME", "READ BY AGENT VERBS", "FILE");
    size_t index;
    json_t *profile;
    json_array_foreach (profiles, index, profile) {
        const char *name = json_string_value(json_object_get(profile, "name"));
        const char *when = text_equal(name, DEFAULT_PROFILE) ? "always"
                           : text_equal(name, own_name)      ? "in this project"
                           : strchr(name, '@')               ? "in its project"
                                                             : "with --profile";
        json_object_set_new(profile, "thisProject", json_boolean(text_equal(name, own_name)));
        json_array_append_new(rows,
                              json_pack("[s s O]", name, when, json_object_get(profile, "path")));
    }
    if (args->json)
        return print_json(json_incref(profiles));
    print_table(stdout, rows);
    return 0;
}

static int show(struct args *args)
{
    scoped_free char *path = profile_path_of_word(args->word_count ? args->words[0] : ".");
    scoped_free char *text =
        path && profile_require(path) == 0 ? userfile_read(path, USERFILE_LIMIT) : NULL;
    if (!text)
        return -1;
    if (!args->json)
        return print_escaped(text, *text && strchr(text, '\0')[-1] != '\n' ? "\n" : "");
    json_auto_t *options = userfile_parse_json(path, text);
    return options ? print_json(describe(path, options)) : -1;
}

static int remove_profiles(struct args *args)
{
    json_auto_t *removed = json_array();
    int status = 0;
    for (int i = 0; i < args->word_count; i++) {
        scoped_free char *path = profile_path_of_word(args->words[i]);
        if (path && profile_remove(path) == 0) {
            json_array_append_new(removed, describe(path, NULL));
        } else {
            print_error(args->json);
            status = 1;
        }
    }
    return print_if_json(args->json, json_pack("{sO}", "removed", removed)) ?: status;
}

const struct verb verb_profile_save = {
    .name = "profile save",
    .group = GROUP_SPACES,
    .operands = "NAME",
    .summary = "Keep options of a space under a name: `default`, `.` for this project, or your own",
    .example = "spacerun profile save . --allow @npm --grant github-api --memory 8g",
    .flags = {space_flags},
    .min_words = 1,
    .max_words = 1,
    .run = save,
};

const struct verb verb_profile_list = {
    .name = "profile list",
    .alias = "profile ls",
    .group = GROUP_SPACES,
    .operands = "",
    .summary = "List your profiles",
    .example = "spacerun profile list",
    .run = list,
};

const struct verb verb_profile_show = {
    .name = "profile show",
    .group = GROUP_SPACES,
    .operands = "[NAME]",
    .summary = "Print a profile (default: this project's)",
    .example = "spacerun profile show default",
    .max_words = 1,
    .run = show,
};

const struct verb verb_profile_rm = {
    .name = "profile rm",
    .group = GROUP_SPACES,
    .operands = "NAME...",
    .summary = "Remove a profile",
    .example = "spacerun profile rm .",
    .min_words = 1,
    .max_words = ANY_NUMBER,
    .run = remove_profiles,
};
