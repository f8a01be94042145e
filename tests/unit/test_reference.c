#include <criterion/criterion.h>

#include "policy/reference.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/untrusted/unpack/layer.h"
#include "tests/unit/random.h"

#define HEX "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

Test(reference, spellings_of_one_image_meet)
{
    static const char *const cases[][2] = {
        {"node", "node:latest"},
        {"library/node:24", "node:24"},
        {"docker.io/library/node:24-bookworm", "node:24-bookworm"},
        {"index.docker.io/me/tool", "me/tool:latest"},
        {"docker.io/library/a/b", "library/a/b:latest"},
        {"docker.io/a.b/c", "docker.io/a.b/c:latest"},
        {"example.org/library/node", "example.org/library/node:latest"},
        {"localhost/a__b.c--d:V_1", "localhost/a__b.c--d:V_1"},
        {"registry:5000/a", "registry:5000/a:latest"},
        {"[2001:db8::1]:5000/a", "[2001:db8::1]:5000/a:latest"},
        {"node:24@sha256:" HEX, "node@sha256:" HEX},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        char name[REFERENCE_SIZE];
        cr_assert_eq(reference_canonical(cases[i][0], name), 0, "%s", cases[i][0]);
        cr_expect_str_eq(name, cases[i][1]);
    }
}

Test(reference, other_text_is_refused)
{
    static const char *const cases[] = {
        "",     "Node", "-node",    "node:",  "node:-x", "a//b",          "a/",
        "/a",   "../a", "a b",      "a___b",  "a@",      "a@sha256:12",   "a@md5:00",
        "a\nb", "[/a",  "x:port/a", "-x.y/a", "a:b:c",   "docker://node",
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        char name[REFERENCE_SIZE];
        cr_expect_eq(reference_canonical(cases[i], name), -1, "%s", cases[i]);
        cr_expect(error_is(ERR_INVALID_IMAGE_REFERENCE));
    }
}

Test(reference, the_canonical_form_is_its_own)
{
    static const char *const pieces[] = {"docker.io", "library", "localhost", "a", "b.c",
                                         "/",         "/",       ":",         "5"};
    struct random random = random_seeded(1);
    int accepted = 0;
    for (int round = 0; round < 50000; round++) {
        char text[128] = "", *end = text, once[REFERENCE_SIZE], twice[REFERENCE_SIZE];
        for (size_t count = random_below(&random, 9); count > 0; count--)
            end = stpcpy(end, pieces[random_below(&random, COUNT(pieces))]);
        if (reference_canonical(text, once) < 0)
            continue;
        accepted++;
        if (reference_canonical(once, twice) < 0 || !text_equal(once, twice))
            cr_assert_fail("%s gives %s, which does not give itself", text, once);
    }
    cr_expect_gt(accepted, 1000);
}

Test(entry_path, no_accepted_path_can_climb)
{
    struct random random = random_seeded(2);
    int accepted = 0;
    for (int round = 0; round < 50000; round++) {
        char text[16];
        struct entry_path path;
        random_text(&random, "a..//", text, sizeof text);
        scoped_free char *framed = text_format("/%s/", text);
        bool climbs = strstr(framed, "/../");
        if ((entry_path_split(text, &path) < 0) != climbs)
            cr_assert_fail("%s is judged wrongly", text);
        if (climbs)
            continue;
        accepted++;
        scoped_free char *joined = text_format("%s/%s", path.folder, path.name);
        if (!text_after(joined, "./") || strstr(joined, "//") || strstr(joined, "/./") ||
            strchr(path.name, '/') || text_equal(path.name, "."))
            cr_assert_fail("%s gives %s", text, joined);
    }
    cr_expect_gt(accepted, 1000);
}
