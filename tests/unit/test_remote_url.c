#include <criterion/criterion.h>

#include "policy/remote_url.h"
#include "runtime/base/scope.h"

Test(remote_url, only_the_place_is_kept)
{
    static const char *const cases[][2] = {
        {"https://example.org/a/b.git", "https://example.org/a/b.git"},
        {"https://me:SECRET@example.org:8443/a", "https://example.org:8443/a"},
        {"https://SECRET@example.org/a", "https://example.org/a"},
        {"https://git@example.org/a", "https://example.org/a"},
        {"http://me@work:SEC@RET@example.org/a", "http://example.org/a"},
        {"https://example.org/a?token=SECRET", "https://example.org/a"},
        {"https://example.org/a#SECRET", "https://example.org/a"},
        {"https://example.org/a;key=SECRET", "https://example.org/a"},
        {"https://SECRET@[2001:db8::1]:1/a%20b", "https://[2001:db8::1]:1/a%20b"},
        {"ssh://git@example.org:22/~me/a", "ssh://git@example.org:22/~me/a"},
        {"ssh://git:SECRET@example.org/a", "ssh://example.org/a"},
        {"ssh://git@SECRET@example.org/a", "ssh://example.org/a"},
        {"git@example.org:me/a.git", "git@example.org:me/a.git"},
        {"SECRET@example.org:/srv/a", "example.org:/srv/a"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        scoped_free char *url = remote_url_public(cases[i][0]);
        cr_assert(url, "%s", cases[i][0]);
        cr_assert_str_eq(url, cases[i][1]);
    }
}

Test(remote_url, what_is_local_or_unclear_is_dropped)
{
    static const char *const cases[] = {
        "",
        "/home/me/a",
        "../a:b",
        "a",
        "~/a",
        "file:///home/me/a",
        "ext::ssh -i SECRET example.org",
        "codecommit::SECRET",
        "s3://SECRET/a",
        "https://me:SEC/RET@example.org/a",
        "https://SEC/RET@example.org/a",
        "https://me:123#RET@example.org/a",
        "https://SEC?RET@example.org/a",
        "https://me:SECRET%40example.org/a",
        "me:SECRET@example.org:a",
        "https://example.org/a\nremote b",
        "https://example.org/a b",
        "https://[::1/a",
        "ssh://-oProxyCommand/a",
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        scoped_free char *url = remote_url_public(cases[i]);
        cr_assert_null(url, "%s", cases[i]);
    }
}
