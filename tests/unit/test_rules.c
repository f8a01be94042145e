#include <criterion/criterion.h>

#include "policy/presets.h"
#include "policy/rules.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "tests/unit/random.h"

/* JSON with ' for ". */
static json_t *parse(const char *text)
{
    scoped_free char *copy = text_copy(text);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_t *value = json_loads(copy, 0, NULL);
    cr_assert(value, "%s", text);
    return value;
}

static struct ruling judge(const json_t *rules, const char *text, bool plain_http)
{
    struct target target;
    cr_assert(target_split(text, strlen(text), &target), "%s", text);
    return rules_judge(rules, &target, plain_http);
}

static const char *decision(const json_t *rules, const char *text)
{
    const char *refusal = judge(rules, text, false).refusal;
    return refusal ? refusal : "allow";
}

static int change(json_t *rules, const char *text)
{
    json_auto_t *parsed = parse(text);
    return rules_change(rules, parsed);
}

Test(rules, entries_as_users_write_them)
{
    static const char *const cases[][2] = {
        {" Example.ORG.\r", "example.org"},       {"https://Example.org/", "example.org"},
        {"http://example.org", "example.org:80"}, {"example.org:443", "example.org"},
        {"https://a.org:8443/", "a.org:8443"},    {"*.Example.org:22", "*.example.org:22"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *entries = json_array();
        cr_assert_eq(rules_add(entries, cases[i][0], RULES_ALLOW), 0, "%s", cases[i][0]);
        cr_assert_eq(rules_add(entries, cases[i][1], RULES_ALLOW), 0);
        cr_expect_eq(json_array_size(entries), 1);
        cr_expect_str_eq(json_string_value(json_array_get(entries, 0)), cases[i][1]);
    }
}

Test(rules, addresses)
{
    static const char *const bad[] = {
        "10.0.0.5",
        "fd12::5:80",
        "10.0.0.0/8:80",
        "a.org:80",
        "10.1:80",
        "@npm",
        "127.0.0.2:80",
        "[::1]:80",
        "168.63.129.16:80",
        "[fd20:ce::254]:80",
        "169.254.169.254:80",
    };
    json_auto_t *rules = parse("{}"), *entries = json_array();
    for (size_t i = 0; i < COUNT(bad); i++)
        cr_expect_lt(rules_add(entries, bad[i], RULES_ADDRESS), 0, "%s", bad[i]);
    cr_assert_eq(change(rules, "{'allowAddress': ['10.0.0.5:22', '[FD12:0::5]:443']}"), 0);
    cr_expect_not(rules_are_closed(rules));
    cr_expect_str_eq(decision(rules, "10.0.0.5:22"), "allow");
    cr_expect_str_eq(decision(rules, "[fd12::5]:443"), "allow");
    cr_expect_str_eq(decision(rules, "10.0.0.5:443"), "deny:not-a-name");
    cr_assert_eq(change(rules, "{'disallow': ['10.0.0.5', '[fd12::5]:443']}"), 0);
    cr_expect(rules_are_closed(rules));
}

Test(rules, a_bad_entry_is_explained)
{
    static const struct {
        const char *text;
        enum rule_list list;
        const char *cause;
    } cases[] = {
        {"", RULES_ALLOW, "not a host name"},
        {"*", RULES_ALLOW, "too wide"},
        {"*.com", RULES_ALLOW, "too wide"},
        {"a.*.org", RULES_ALLOW, "no wildcard"},
        {"203.0.113.1", RULES_ALLOW, "an address"},
        {"10.0.0.0/8", RULES_PRIVATE, "an address"},
        {"2001:db8::1", RULES_ALLOW, "an address"},
        {"localhost:3000", RULES_ALLOW, "an address"},
        {"a.org,b.org", RULES_ALLOW, "more than one"},
        {"a.org:99999", RULES_ALLOW, "NAME:PORT"},
        {"https://a.org/only/this", RULES_ALLOW, "has a path"},
        {"ssh://a.org", RULES_ALLOW, "not an http"},
        {"auth.openai.com", RULES_ALLOW, "always refused"},
        {"@nothing", RULES_ALLOW, "no preset"},
        {"*.a.org", RULES_PRIVATE, "cannot be private"},
        {"a.org:22", RULES_DENY, "has a port"},
    };
    json_auto_t *entries = json_array();
    for (size_t i = 0; i < COUNT(cases); i++) {
        cr_assert_eq(rules_add(entries, cases[i].text, cases[i].list), -1, "%s", cases[i].text);
        cr_expect(strstr(last_error()->message, cases[i].cause), "%s", last_error()->message);
        cr_expect(error_is(ERR_INVALID_DOMAIN) && last_error()->hint[0]);
    }
    cr_expect_eq(rules_add(entries, "https://me:hunter2@a.org/x", RULES_ALLOW), -1);
    cr_expect_not(strstr(last_error()->message, "hunter2"));
    cr_expect_eq(json_array_size(entries), 0);
}

/* As docs/guide/network.md lists them. */
Test(rules, every_preset_is_exactly_these_names)
{
    static const char *const lists[][2] = {
        {"@cargo", "['crates.io', 'index.crates.io', 'static.crates.io']"},
        {"@debian", "['deb.debian.org', 'deb.debian.org:80', 'security.debian.org',"
                    " 'security.debian.org:80']"},
        {"@github", "['github.com', 'api.github.com', 'codeload.github.com',"
                    " 'raw.githubusercontent.com', 'objects.githubusercontent.com',"
                    " 'release-assets.githubusercontent.com']"},
        {"@github-lfs", "['github.com', 'lfs.github.com', 'github-cloud.githubusercontent.com',"
                        " 'github-cloud.s3.amazonaws.com']"},
        {"@node", "['nodejs.org', 'repo.yarnpkg.com']"},
        {"@jsr", "['jsr.io', 'npm.jsr.io']"},
        {"@rustup", "['static.rust-lang.org', 'sh.rustup.rs']"},
        {"@gradle", "['services.gradle.org', 'downloads.gradle.org', 'plugins.gradle.org',"
                    " 'plugins-artifacts.gradle.org', 'repo.maven.apache.org']"},
        {"@nuget", "['api.nuget.org', 'globalcdn.nuget.org']"},
        {"@composer", "['repo.packagist.org', 'packagist.org', 'getcomposer.org']"},
        {"@hex", "['repo.hex.pm', 'builds.hex.pm']"},
        {"@conda", "['conda.anaconda.org', 'repo.anaconda.com']"},
        {"@playwright", "['cdn.playwright.dev', 'playwright.download.prss.microsoft.com']"},
        {"@alpine", "['dl-cdn.alpinelinux.org']"},
        {"@go", "['proxy.golang.org', 'sum.golang.org']"},
        {"@maven", "['repo.maven.apache.org', 'repo1.maven.org']"},
        {"@npm", "['registry.npmjs.org', 'registry.yarnpkg.com']"},
        {"@pypi", "['pypi.org', 'files.pythonhosted.org']"},
        {"@rubygems", "['rubygems.org', 'index.rubygems.org']"},
        {"@ubuntu", "['archive.ubuntu.com', 'archive.ubuntu.com:80', 'security.ubuntu.com',"
                    " 'security.ubuntu.com:80', 'ports.ubuntu.com', 'ports.ubuntu.com:80']"},
    };
    for (size_t i = 0; i < COUNT(lists); i++) {
        json_auto_t *entries = json_array(), *wanted = parse(lists[i][1]);
        cr_assert_eq(rules_add(entries, lists[i][0], RULES_PRIVATE), 0, "%s", lists[i][0]);
        cr_expect(json_equal(entries, wanted), "%s", lists[i][0]);
    }
    size_t count = 0;
    while (name_presets[count].name)
        count++;
    cr_expect_eq(count, COUNT(lists), "a preset has no list here");
}

Test(rules, the_order_of_decisions)
{
    json_auto_t *rules = parse("{'allow': ['a.org', 'ssh.org:22', '*.wild.org', '*.openai.com'],"
                               " 'deny': ['no.wild.org', '*.bad.org']}");
    static const char *const cases[][3] = {
        /* target, in allowlist mode, in open mode */
        {"a.org:443", "allow", "allow"},
        {"b.org:443", "deny:not-on-allowlist", "allow"},
        {"sub.a.org:443", "deny:not-on-allowlist", "allow"},
        {"a.org:22", "deny:port", "deny:port"},
        {"ssh.org:22", "allow", "allow"},
        {"ssh.org:443", "deny:not-on-allowlist", "allow"},
        {"x.y.wild.org:443", "allow", "allow"},
        {"wild.org:443", "deny:not-on-allowlist", "allow"},
        {"tamewild.org:443", "deny:not-on-allowlist", "allow"},
        {"NO.wild.org.:443", "deny:always-refused", "deny:always-refused"},
        {"no.wild.org..:443", "deny:not-a-name", "deny:not-a-name"},
        {"x.bad.org:22", "deny:always-refused", "deny:always-refused"},
        {"auth.openai.com:443", "deny:always-refused", "deny:always-refused"},
        {"*.wild.org:443", "deny:not-a-name", "deny:not-a-name"},
        {"203.0.113.1:22", "deny:not-a-name", "deny:not-a-name"},
    };
    for (size_t mode = 1; mode <= 2; mode++) {
        for (size_t i = 0; i < COUNT(cases); i++)
            cr_expect_str_eq(decision(rules, cases[i][0]), cases[i][mode], "%s", cases[i][0]);
        cr_assert_eq(change(rules, "{'mode': 'open'}"), 0);
    }
}

Test(rules, plain_http_and_private_addresses_need_their_own_entry)
{
    json_auto_t *rules = parse("{'mode': 'open', 'allow': ['a.org', 'b.org:80', 'reg.corp:80',"
                               " '*.w.org'], 'allowPrivate': ['reg.corp', 'db.corp:5432']}");
    cr_expect_null(judge(rules, "b.org:80", true).refusal);
    cr_expect_str_eq(judge(rules, "a.org:80", true).refusal, "deny:not-connect");
    cr_expect_str_eq(judge(rules, "a.org:443", true).refusal, "deny:not-connect");
    cr_expect(judge(rules, "reg.corp:443", false).may_be_private);
    cr_expect(judge(rules, "reg.corp:80", false).may_be_private);
    cr_expect(judge(rules, "db.corp:5432", false).may_be_private);
    cr_expect_not(judge(rules, "db.corp:443", false).may_be_private);
    cr_expect_not(judge(rules, "x.reg.corp:443", false).may_be_private);
    cr_expect(judge(rules, "a.org:443", false).listed_exactly);
    cr_expect_not(judge(rules, "x.w.org:443", false).listed_exactly);
}

Test(rules, an_unreadable_policy_allows_nothing)
{
    json_auto_t *odd = parse("{'mode': 'OPEN', 'allow': 'a.org', 'allowPrivate': [1, null, '']}");
    cr_expect_str_eq(decision(odd, "a.org:443"), "deny:not-on-allowlist");
    cr_expect_str_eq(decision(NULL, "a.org:443"), "deny:not-on-allowlist");
    cr_expect(rules_are_closed(NULL));
}

Test(rules, a_refused_change_changes_nothing)
{
    json_auto_t *rules = parse("{'allow': ['*.a.org:22'], 'deny': ['*.bad.org']}");
    json_auto_t *before = json_deep_copy(rules);
    cr_expect_eq(change(rules, "{'allow': ['b.org', '*']}"), -1);
    cr_expect_eq(change(rules, "{'allow': ['x.bad.org']}"), -1);
    cr_expect_eq(change(rules, "{'disallow': ['x.a.org:22']}"), -1);
    cr_expect_eq(change(rules, "{'mode': 'none'}"), -1);
    cr_expect(json_equal(rules, before));
}

Test(rules, allow_and_disallow_mean_what_they_say_after_any_history)
{
    /* An entry, and a target that it stands for. */
    static const char *const entries[][2] = {
        {"a.org", "a.org:443"},         {"a.org:22", "a.org:22"},
        {"x.a.org", "x.a.org:443"},     {"x.a.org:22", "x.a.org:22"},
        {"*.a.org", "new.a.org:443"},   {"*.a.org:22", "new.a.org:22"},
        {"*.x.a.org", "y.x.a.org:443"}, {"x.a.org:443", "x.a.org:443"},
    };
    static const char *const verbs[] = {"allow", "allowPrivate", "disallow", "disallow"};
    struct random random = random_seeded(5);
    json_auto_t *rules = json_object();
    size_t applied = 0;
    for (int i = 0; i < 10000; i++) {
        const char *const *entry = entries[random_below(&random, COUNT(entries))];
        const char *verb = verbs[random_below(&random, COUNT(verbs))];
        json_auto_t *step = json_pack("{s:[s], s:s}", verb, entry[0], "mode",
                                      random_below(&random, 4) ? "allowlist" : "open");
        if (rules_change(rules, step) < 0)
            continue;
        applied++;
        cr_assert_eq(judge(rules, entry[1], false).refusal != NULL, text_equal(verb, "disallow"),
                     "%s %s", verb, entry[0]);
    }
    cr_expect_gt(applied, 5000);
}

Test(rules, a_no_covers_what_was_named_and_never_fails_for_room)
{
    json_auto_t *rules = parse("{'ask': true, 'allow': ['a.org']}");
    cr_assert_not(rules_are_closed(rules));
    cr_assert_eq(change(rules, "{'disallow': ['a.org:22', 'b.org', '*.c.org:443']}"), 0);
    cr_expect_str_eq(decision(rules, "a.org:443"), "allow");
    static const struct {
        struct target target;
        bool declined;
    } cases[] = {
        {{"a.org", 22}, true},    {{"a.org", 80}, false},   {{"b.org", 80}, true},
        {{"x.b.org", 80}, false}, {{"x.c.org", 443}, true}, {{"x.c.org", 80}, false},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        cr_expect_eq(rules_decline(rules, &cases[i].target), cases[i].declined, "case %zu", i);

    json_t *declined = json_object_get(rules, "declined");
    while (json_array_size(declined) < RULES_MAX_ENTRIES)
        json_array_append_new(declined, json_sprintf("n%zu.org", json_array_size(declined)));
    cr_assert_eq(change(rules, "{'disallow': ['a.org']}"), 0);
    cr_expect(rules_decline(rules, &(struct target){"a.org", 443}));
    cr_expect_eq(json_array_size(json_object_get(rules, "declined")), RULES_MAX_ENTRIES);
}
