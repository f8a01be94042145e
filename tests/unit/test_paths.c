#include <criterion/criterion.h>
#include <ctype.h>

#include "policy/path.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "tests/unit/random.h"

Test(paths, escapes)
{
    static const char *const out[] = {
        "/..",       "/a/../b", "/a\\..\\b", "/..;x",       "?..",   "/..#", "/%2e%2E/",
        "/.%252e/x", "/a%2f..", "/%5c..%5c", "/%%32%65%2e", "/100%", "/%zz", "/100%25/%252e%252e",
        "/%?a",      "/%3f%",   "?%/%2e%2e",
    };
    static const char *const in[] = {
        "",        "/",     "/a..b",  "/...",    "/.",        "/@scope%2fname",
        "/100%25", "?a=..", "/%25zz", "?q=100%", "/a?%zz&b=%"};
    for (size_t i = 0; i < COUNT(out); i++)
        cr_expect(path_escapes(out[i], strlen(out[i])), "%s", out[i]);
    for (size_t i = 0; i < COUNT(in); i++)
        cr_expect_not(path_escapes(in[i], strlen(in[i])), "%s", in[i]);
}

/* The rule as it is stated: test, decode once, and again until nothing changes. */
static bool escapes_by_rounds(const char *rest)
{
    char text[256], pieces[256];
    text_put(text, sizeof text, "%s", rest);
    for (bool changed = true, as_sent = true; changed; as_sent = false) {
        text_put(pieces, sizeof pieces, "%s", text);
        for (char *more = pieces; more;)
            if (text_equal(strsep(&more, "/\\;?#"), ".."))
                return true;
        changed = false;
        char *out = text;
        for (const char *in = text; *in;) {
            bool whole = *in == '%' && isxdigit(in[1]) && isxdigit(in[2]);
            if (*in == '%' && !whole && as_sent)
                return true;
            *out++ = (char)(whole ? strtol((char[]){in[1], in[2], 0}, NULL, 16) : *in);
            in += whole ? 3 : 1;
            changed |= whole;
        }
        *out = '\0';
    }
    return false;
}

Test(paths, one_pass_agrees_with_decoding_in_rounds)
{
    static const char *const parts[] = {"/",   ".",   "..",  "%2e", "%25", "%2f", "2e",  "25",
                                        "%32", "%65", "%35", "2",   "e",   ";",   "%5C", "x"};
    struct random random = random_seeded(4);
    size_t escapes = 0, total = 100000;
    for (size_t i = 0; i < total; i++) {
        char rest[64] = "/";
        char *end = rest + 1;
        for (size_t n = random_below(&random, 12); n > 0; n--)
            end = stpcpy(end, parts[random_below(&random, COUNT(parts))]);
        bool expected = escapes_by_rounds(rest);
        cr_assert_eq(path_escapes(rest, strlen(rest)), expected, "%s", rest);
        escapes += expected;
    }
    cr_expect(escapes > total / 20 && escapes < total / 2);
}

Test(paths, window_urls)
{
    static const struct {
        const char *url;
        enum window_url form;
        const char *rest;
    } cases[] = {
        {"/model/a.b", WINDOW_URL_OK, ""},
        {"/model/a.b/v1?x=/y", WINDOW_URL_OK, "/v1?x=/y"},
        {"/model/a.b?x", WINDOW_URL_OK, "?x"},
        {"/model/a.b/..", WINDOW_URL_WALKS_OUT, NULL},
        {"/model/no such/..", WINDOW_URL_WALKS_OUT, NULL},
        {"/model/", WINDOW_URL_OTHER_FORM, NULL},
        {"/model/a%2eb", WINDOW_URL_OTHER_FORM, NULL},
        {"/models/a.b", WINDOW_URL_OTHER_FORM, NULL},
        {"http://gatekeeper/model/a.b", WINDOW_URL_OTHER_FORM, NULL},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        char id[GRANT_ID_SIZE];
        const char *url = cases[i].url, *rest;
        cr_assert_eq(window_url_split(url, strlen(url), id, &rest), cases[i].form, "%s", url);
        cr_expect(!cases[i].rest || (text_equal(id, "a.b") && text_equal(rest, cases[i].rest)));
    }
}

Test(paths, a_prefix_is_whole_segments)
{
    cr_expect(path_within("/v1/a", 5, "/v1") && path_within("/v1?a", 5, "/v1"));
    cr_expect(path_within("/v1x", 3, "/v1") && path_within("?a", 2, ""));
    cr_expect_not(path_within("/v1x", 4, "/v1") || path_within("/v1", 2, "/v1"));
}
