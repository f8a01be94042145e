#include <criterion/criterion.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "runtime/base/io.h"
#include "runtime/base/saved_json.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/base/tree.h"
#include "runtime/cli/options/profile.h"
#include "runtime/client/profiles.h"

static char folder[] = "/tmp/profiles-XXXXXX", project[64];

static void set_up(void)
{
    cr_assert(mkdtemp(folder));
    setenv("XDG_CONFIG_HOME", folder, 1);
    text_put(project, sizeof project, "%s/project", folder);
    cr_assert_eq(mkdir(project, 0700), 0);
}

static void clean_up(void)
{
    tree_remove(AT_FDCWD, folder);
}

TestSuite(profiles, .init = set_up, .fini = clean_up);

Test(profiles, an_added_entry_leaves_the_rest_as_written)
{
    static const char *const cases[][2] = {
        {"{}", "{\n  \"allow\": [\n    \"n\"\n  ]}"},
        {"// {\n{\"env\": {\"allow\": [1]},}",
         "// {\n{\n  \"allow\": [\n    \"n\"\n  ],\"env\": {\"allow\": [1]},}"},
        {"{\"cpus\":2,\"Allow\" /* [ */ : [ ]}", "{\"cpus\":2,\"Allow\" /* [ */ : [\"n\" ]}"},
        {"{\"name\": \"é\", \"clean\":true, \"allow\": \"a\" # one\n}",
         "{\"name\": \"é\", \"clean\":true, \"allow\": [\"n\", \"a\"] # one\n}"},
        {"{\"allow\": [\n\t\"a\", // mine\n]}", "{\"allow\": [\n\t\"n\",\n\t\"a\", // mine\n]}"},
        {"{\"allow\": [ // all\n  \"a\"]}", "{\"allow\": [\n  \"n\", // all\n  \"a\"]}"},
        {"{\"allow\": [\"a\" /* \"n\" */]}", "{\"allow\": [\"n\", \"a\" /* \"n\" */]}"},
        {"{\"allow\": [\"a\", \"n\"]}", "{\"allow\": [\"a\", \"n\"]}"},
        {"{\"allow\": 5}", NULL},
        {"{\"allow\": [", NULL},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        scoped_free char *added = userfile_add_to_list("file", cases[i][0], "allow", "n");
        cr_expect_str_eq(added ?: "refused", cases[i][1] ?: "refused");
    }
}

Test(profiles, no_answer_is_lost_among_many_at_once)
{
    for (int i = 0; i < 8; i++) {
        scoped_free char *name = text_format("host%d.example.org:22", i);
        if (fork() == 0)
            _exit(profile_allow(project, name) < 0);
    }
    for (int status; wait(&status) > 0;)
        cr_expect_eq(status, 0);
    cr_expect_eq(profile_allow(project, "no name"), -1);
    scoped_free char *path = profile_path_of_project(project);
    json_auto_t *profile = json_load_file(path, 0, NULL);
    cr_expect_eq(json_array_size(json_object_get(profile, "allow")), 8);
}

Test(profiles, the_default_and_the_projects_lie_lowest)
{
    static const struct verb verb = {.name = "test", .flags = {space_flags}};
    scoped_free char *usual = profile_path(DEFAULT_PROFILE);
    scoped_free char *own = profile_path_of_project(project), *named = profile_path("named");
    cr_assert_eq(profile_write(usual, "{\"label\": \"default\", \"memory\": \"1g\"}"), 0);
    cr_assert_eq(profile_write(own, "{\"label\": \"project\", \"memory\": \"2g\"}"), 0);
    cr_assert_eq(profile_write(named, "{\"label\": \"named\"}"), 0);
    scoped(args_free) struct args args;
    cr_assert_eq(args_parse(&verb, 2, (char *[]){"-lflag", "--profile=named"}, &args), 0);
    cr_assert_eq(userfile_expand_over_profiles(&args, project), 0);
    scoped_free char *flags = json_dumps(args.flags, JSON_COMPACT | JSON_SORT_KEYS);
    cr_expect_str_eq(
        flags, "{\"label\":[\"default\",\"project\",\"named\",\"flag\"],\"memory\":[\"2g\"]}");
    cr_expect_eq(userfile_expand_over_profiles(&args, folder), -1);
    cr_expect_eq(profile_allow(folder, "example.org"), -1);
}
