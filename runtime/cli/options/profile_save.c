/* From the options on a command line to a profile. */
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/options/formats.h"
#include "runtime/cli/options/profile.h"
#include "runtime/cli/options/space.h"
#include "runtime/client/code/code.h"
#include "runtime/client/profiles.h"

static int add_key(json_t *policy, const struct args *args, const struct flag *flag,
                   const char *folder)
{
    if (!flag->value)
        return json_object_set_new(policy, flag->name, json_true());
    json_auto_t *values = json_array();
    json_auto_t *seen = json_object();
    /* From the end, since of two values for one variable the last counts. */
    for (size_t i = args_count(args, flag->name); i-- > 0;) {
        scoped_free char *value =
            policy_resolve(folder, flag->name, args_value_at(args, flag->name, i));
        if (!utf8_valid(value, strlen(value)))
            return fail(ERR_INVALID_PROFILE, "--%s: a profile holds only UTF-8", flag->name);
        if (!json_object_get(seen, value))
            json_array_insert_new(values, 0, json_string(value));
        json_object_set_new(seen, value, json_true());
    }
    return json_object_set(policy, flag->name,
                           flag->repeats ? values
                                         : json_array_get(values, json_array_size(values) - 1));
}

static int check_saved(const struct args *args)
{
    static const char *const of_one_space[] = {"id", "created"};
    for (size_t i = 0; i < COUNT(of_one_space); i++)
        if (args_has(args, of_one_space[i]))
            return fail(ERR_INVALID_PROFILE, "--%s is for one space, and has no place in a profile",
                        of_one_space[i]);
    json_auto_t *flags = json_deep_copy(args->flags);
    /* A variable that is given by name need not be set until the profile is used. */
    json_t *variables = json_object_get(flags, "env");
    for (size_t i = 0; i < json_array_size(variables); i++) {
        scoped_free char *set = text_format("%s=", args_value_at(args, "env", i));
        if (!strchr(args_value_at(args, "env", i), '='))
            json_array_set_new(variables, i, json_string_nocheck(set));
    }
    return space_options_check(&(struct args){.verb = args->verb, .flags = flags});
}

/* What would be refused at every use of a project's profile is refused now. */
static int check_for_project(const struct args *args, json_t *policy, const char *word)
{
    scoped_free char *top = project_top(word), *path = top ? profile_path_of_project(top) : NULL;
    scoped_free char *text = json_dumps(policy, 0);
    json_auto_t *flags = json_object();
    struct args profile = {.verb = args->verb, .flags = flags};
    if (!path || profile_check_outside("the profile", path, top) < 0 ||
        policy_file_parse(path, text, &profile) < 0)
        return -1;
    return profile_check_sources(&profile, top);
}

json_t *profile_from_options(struct args *args, const char *word)
{
    scoped_free char *folder = getcwd(NULL, 0);
    if (!folder) {
        error_set_errno(ERR_INVALID_PROFILE, "cannot tell the current folder");
        return NULL;
    }
    if (profiles_expand_to_save(args) < 0 || check_saved(args) < 0)
        return NULL;
    json_auto_t *policy = json_object();
    for (const struct flag *flag = space_flags; flag->name; flag++)
        if (args_has(args, flag->name) && add_key(policy, args, flag, folder) < 0)
            return NULL;
    return profile_word_is_folder(word) && check_for_project(args, policy, word) < 0
               ? NULL
               : json_incref(policy);
}
