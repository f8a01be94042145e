#include <criterion/criterion.h>

#include "policy/layout.h"
#include "policy/plan.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "tests/unit/random.h"

Test(plan, paths_are_cleaned_by_their_text)
{
    static const char *const cases[][2] = {
        {"/", "/"},      {"//a//b/", "/a/b"},  {"/a/./b/../c", "/a/c"},
        {"/../..", "/"}, {"/a/...", "/a/..."}, {"/a/..b", "/a/..b"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        scoped_free char *clean = path_clean(cases[i][0]);
        cr_expect_str_eq(clean, cases[i][1]);
    }
}

Test(plan, a_folder_holds_only_whole_segments)
{
    cr_expect(lies_within("/usr/bin", "/usr"));
    cr_expect(lies_within("/usr", "/usr"));
    cr_expect(lies_within("/usr", "/"));
    cr_expect_not(lies_within("/usr2", "/usr"));
    cr_expect_not(lies_within("/", "/usr"));
}

Test(plan, no_mount_ever_hides_another)
{
    struct random random = random_seeded(1);
    for (int round = 0; round < 500; round++) {
        scoped(plan_free) struct plan plan = {0};
        for (int mounts = 0; mounts < 12; mounts++) {
            char target[16] = "";
            for (size_t depth = 1 + random_below(&random, 4), i = 0; i < depth; i++)
                text_put(target + 2 * i, 3, "/%c", 'a' + (int)random_below(&random, 2));
            plan_mount(&plan, (struct planned_mount){.kind = MOUNT_OVERLAY, .target = target});
        }
        for (size_t early = 0; early < plan.mount_count; early++)
            for (size_t late = early + 1; late < plan.mount_count; late++)
                cr_assert_not(lies_within(plan.mounts[early].target, plan.mounts[late].target));
    }
}

Test(plan, what_a_space_needs_is_no_target)
{
    static const char *const refused[] = {"/",           "/proc",
                                          "/proc/1",     "/dev",
                                          "/dev/null",   "/tmp",
                                          "/home/space", "/spaces/0123456789ab",
                                          "/dev/shm",    "/opt/openchamber-tools"};
    static const char *const taken[] = {"/tmp/x", "/home/space/.cache",  "/process",
                                        "/opt",   "/usr/local/bin/tool", "/dev/shm/x"};
    for (size_t i = 0; i < COUNT(refused); i++)
        cr_expect_eq(plan_check_target("--ro", "0123456789ab", refused[i]), -1, "%s", refused[i]);
    for (size_t i = 0; i < COUNT(taken); i++)
        cr_expect_eq(plan_check_target("--ro", "0123456789ab", taken[i]), 0, "%s", taken[i]);
}

Test(plan, a_project_gets_a_harmless_folder_name)
{
    static const char *const cases[][2] = {
        {"/home/me/my app/", "my-app"},
        {".dotfiles", "dotfiles"},
        {"-rf", "rf"},
        {"C:\\work\\a  b", "a-b"},
        {"/x/Node_Modules", "project"},
        {"/x/___", "project"},
        {"/", "project"},
        {"/x/\xc3\xa9t\xc3\xa9", "t-"},
    };
    char name[FOLDER_NAME_SIZE];
    for (size_t i = 0; i < COUNT(cases); i++) {
        project_folder_name(cases[i][0], name);
        cr_expect_str_eq(name, cases[i][1]);
    }
}

Test(plan, addresses_come_from_the_id)
{
    cr_expect_eq(gatekeeper_address("ab01ffffffff"), 0x0aab0101);
    cr_expect_eq(space_address("ab01ffffffff"), 0x0aab0102);
}
