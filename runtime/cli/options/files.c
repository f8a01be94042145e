#include "runtime/cli/options/files.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/options/formats.h"
#include "runtime/cli/options/profile.h"
#include "runtime/cli/options/text_file.h"

/* Lists are joined, with `later` last. Any other flag of `later` replaces the earlier one. */
static void merge_flags(struct args *earlier, json_t *later)
{
    const char *name;
    json_t *values;
    json_object_foreach (later, name, values) {
        const struct flag *flag = verb_flag(earlier->verb, name);
        if (flag && flag->repeats && args_has(earlier, name))
            json_array_extend(json_object_get(earlier->flags, name), values);
        else
            json_object_set(earlier->flags, name, values);
    }
}

static int read_files(const struct args *args, const char *flag, format_parser parse,
                      struct args *found)
{
    for (size_t i = 0; i < args_count(args, flag); i++) {
        const char *path = args_value_at(args, flag, i);
        scoped_free char *text = userfile_read(path, USERFILE_LIMIT);
        json_auto_t *flags = json_object();
        if (!text || parse(path, text, &(struct args){.verb = args->verb, .flags = flags}) < 0)
            return -1;
        merge_flags(found, flags);
    }
    return 0;
}

void args_put_beneath(struct args *args, json_t *flags)
{
    merge_flags(&(struct args){.verb = args->verb, .flags = flags}, args->flags);
    json_object_update(args->flags, flags);
}

static int expand(struct args *args, const char *flag, format_parser parse)
{
    if (!args_has(args, flag))
        return 0;
    json_auto_t *flags = json_object();
    if (read_files(args, flag, parse, &(struct args){.verb = args->verb, .flags = flags}) < 0)
        return -1;
    json_object_del(args->flags, flag);
    args_put_beneath(args, flags);
    return 0;
}

int userfile_expand_policy(struct args *args)
{
    return expand(args, "policy", policy_file_parse);
}

/* A policy comes first, because it may name files of the other two kinds. */
int userfile_expand_files(struct args *args)
{
    if (userfile_expand_policy(args) < 0 || expand(args, "allow-file", allow_file_parse) < 0)
        return -1;
    return expand(args, "env-file", env_file_parse);
}

int userfile_expand(struct args *args)
{
    return userfile_expand_files(args) < 0 ? -1 : profiles_expand(args);
}
