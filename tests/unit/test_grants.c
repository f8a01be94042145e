#include <criterion/criterion.h>

#include "policy/encoding.h"
#include "policy/grant.h"
#include "policy/grant_spec.h"
#include "policy/presets.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define BASE "id=m,upstream=https://a.org"

static int read_grant(const char *more_fields, struct grant *grant)
{
    scoped_free char *text =
        text_format("{\"id\": \"m\", \"upstream\": \"https://a.org\", %s}", more_fields);
    json_auto_t *json = json_loads(text, 0, NULL);
    cr_assert(json, "%s", text);
    return grant_from_json(json, grant);
}

static json_t *spec_of(const char *text)
{
    json_t *spec = grant_spec_parse(text, "/work", "/home/me");
    cr_assert(spec, "%s: %s", text, last_error()->message);
    return spec;
}

Test(grants, headers_that_are_added_and_replaced)
{
    scoped(grant_clear) struct grant grant = {0};
    cr_assert_eq(read_grant("\"header\": \"Authorization\", \"secret\": \"key\", "
                            "\"headers\": {\"X-Org\": \"a\", \"x-org\": \"caf\\u00e9\"}",
                            &grant),
                 0);
    cr_assert_eq(grant.added_count, 2);
    cr_expect_str_eq(grant.added[0].value, "Bearer key");
    cr_expect_str_eq(grant.added[1].value, "caf\xe9");
    static const char *const replaced[] = {"HOST", "X-Api-Key", "x-goog-api-key", "X_Org",
                                           "proxy-authorization"};
    for (size_t i = 0; i < COUNT(replaced); i++)
        cr_expect(grant_replaces_header(&grant, replaced[i], strlen(replaced[i])));
    cr_expect_not(grant_replaces_header(&grant, "x-orgs", 6));
    cr_expect_not(grant_replaces_header(&grant, "x-org", 4));
    cr_expect(grant_secret_in(&grant, "a key!", 6));
    cr_expect_not(grant_secret_in(&grant, "a key!", 4));
}

Test(grants, a_basic_credential_is_a_secret_too)
{
    scoped(grant_clear) struct grant grant = {0};
    read_grant("\"header\": \"authorization\", \"secret\": \"key\", \"user\": \"me\"", &grant);
    cr_expect_str_eq(grant.added[0].value, "Basic bWU6a2V5");
    cr_expect(grant_secret_in(&grant, "saw bWU6a2V5", 12));

    static const char *const vectors[][2] = {
        {"", "Basic "}, {"f", "Basic Zg=="}, {"fo", "Basic Zm8="}, {"\xff\xfe\xfd", "Basic //79"}};
    for (size_t i = 0; i < COUNT(vectors); i++) {
        scoped_free char *encoded = basic_credential(vectors[i][0]);
        cr_expect_str_eq(encoded, vectors[i][1]);
    }
}

Test(grants, nothing_can_bend_a_request)
{
    static const char *const cases[] = {
        "\"header\": \"x\"",
        "\"secret\": \"key\"",
        "\"header\": \"x\", \"secret\": \"\"",
        "\"header\": \"x\", \"secret\": 1",
        "\"header\": \"x\", \"secret\": \"a\\r\\nb: c\"",
        "\"header\": \"x: y\", \"secret\": \"key\"",
        "\"header\": \"Content-Length\", \"secret\": \"1\"",
        "\"header\": \"x\", \"secret\": \"key\", \"headers\": {\"X\": \"1\"}",
        "\"headers\": {\"Host\": \"b.org\"}",
        "\"headers\": {\"x-api-key\": \"1\"}",
        "\"headers\": {\"x\": \"\\u0100\"}",
        "\"headers\": {\"x\": \"\\u007f\"}",
        "\"headers\": []",
        "\"methods\": []",
        "\"methods\": [\"TRACE\"]",
        "\"path\": \"v1\"",
        "\"path\": \"/v1/..\"",
    };
    struct grant grant;
    for (size_t i = 0; i < COUNT(cases); i++)
        cr_expect(read_grant(cases[i], &grant) < 0 && error_is(ERR_INVALID_GRANT), "%s", cases[i]);

    scoped_free char *longest = text_format("%0*d", GRANT_MAX_SECRET + 1, 0);
    cr_expect(grant_secret_valid(longest, GRANT_MAX_SECRET));
    cr_expect_not(grant_secret_valid(longest, GRANT_MAX_SECRET + 1));
}

Test(grants, no_header_that_frames_a_request_can_be_set)
{
    static const char *const names[] = {
        "Connection",        "Content-Length",   "Host",   "Keep-Alive", "TE",
        "Transfer-Encoding", "Proxy-Connection", "Upgrade"};
    struct grant grant;
    for (size_t i = 0; i < COUNT(names); i++) {
        scoped_free char *as_key = text_format("\"header\": \"%s\", \"secret\": \"1\"", names[i]);
        scoped_free char *as_extra = text_format("\"headers\": {\"%s\": \"1\"}", names[i]);
        cr_expect(read_grant(as_key, &grant) < 0 && error_is(ERR_INVALID_GRANT), "%s", names[i]);
        cr_expect(read_grant(as_extra, &grant) < 0 && error_is(ERR_INVALID_GRANT), "%s", names[i]);
    }
}

Test(grants, methods_and_path)
{
    scoped(grant_clear) struct grant narrow = {0}, wide = {0};
    cr_assert_eq(read_grant("\"methods\": [\"GET\", \"HEAD\"], \"path\": \"/v1/\"", &narrow), 0);
    cr_assert_eq(read_grant("\"secret\": null", &wide), 0);
    cr_expect(grant_allows(&narrow, "HEAD", "/v1", 3, false));
    cr_expect_not(grant_allows(&narrow, "POST", "/v1", 3, false));
    cr_expect_not(grant_allows(&narrow, "GET", "/v10", 4, false));
    cr_expect_not(grant_allows(&narrow, "GET", "/v1", 3, true));
    cr_expect(grant_refuses_header(&narrow, "X-HTTP-Method-Override", 22));
    cr_expect(grant_allows(&wide, "DELETE", "", 0, true));
    cr_expect_not(grant_allows(&wide, "TRACE", "", 0, false));
    cr_expect_not(grant_refuses_header(&wide, "X-HTTP-Method-Override", 22));
}

Test(grants, the_option_becomes_a_record)
{
    static const char *const cases[][3] = {
        {BASE ",header=k,file=key", "file", "/work/key"},
        {BASE ",header=k,file=~/a,b", "file", "/home/me/a,b"},
        {BASE ",header=k,command=cut -d, -f2 x,path=/a", "command", "cut -d, -f2 x"},
        {BASE ",header=k,command=./token", "directory", "/work"},
        {"id=m,upstream=https://me:pw@a.org/v1?key=1", "upstream", "https://a.org/v1"},
        {"anthropic,id=second,file=/key", "header", "x-api-key"},
        {"OpenAI,upstream=http://localhost:1/v1", "id", "openai"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *spec = spec_of(cases[i][0]);
        cr_expect_str_eq(grant_spec_text(spec, cases[i][1]), cases[i][2]);
    }
}

Test(grants, a_bad_option_never_repeats_what_may_be_a_key)
{
    static const char *const cases[] = {
        "",
        "sk-hunter2",
        "id=m",
        BASE ",header=k",
        BASE ",env=KEY",
        BASE ",header=k,env=A,file=/b",
        BASE ",header=k,env=sk-hunter2",
        BASE ",header=k,secret=sk-hunter2",
        BASE ",id=n",
        BASE ",methods=GET++HEAD",
        "id=..,upstream=https://a.org",
        "anthropic,sk-hunter2",
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        cr_assert_null(grant_spec_parse(cases[i], "/", NULL), "%s", cases[i]);
        cr_expect(error_is(ERR_INVALID_GRANT) && !strstr(last_error()->message, "hunter2"));
    }
}

Test(grants, presets_point_their_clients_at_the_window)
{
    json_auto_t *env = json_pack("{s:s, s:s}", "GEMINI_API_KEY", "mine", "GIT_CONFIG_COUNT", "1");
    json_auto_t *company = spec_of("npm,upstream=https://a.org/repository/npm");
    grant_spec_add_environment(company, env);
    for (const struct grant_preset *preset = grant_presets; preset->name; preset++) {
        json_auto_t *spec = spec_of(preset->name);
        grant_spec_add_environment(spec, env);
    }
    static const char *const expected[][2] = {
        {"ANTHROPIC_BASE_URL", "http://gatekeeper:8080/model/anthropic"},
        {"ANTHROPIC_API_KEY", PLACEHOLDER_KEY},
        {"GEMINI_API_KEY", "mine"},
        {"npm_config_replace_registry_host", "https://a.org/repository/npm"},
        {"GIT_CONFIG_COUNT", "7"},
        {"OPENAI_API_BASE", "http://gatekeeper:8080/model/openai"},
        {"OPENROUTER_API_BASE", "http://gatekeeper:8080/model/openrouter"},
        {"GITHUB_GRAPHQL_URL", "http://gatekeeper:8080/model/github-api/graphql"},
        {"GIT_CONFIG_KEY_1", "url.http://gatekeeper:8080/model/github/.insteadOf"},
        {"GIT_CONFIG_VALUE_1", "https://github.com/"},
    };
    for (size_t i = 0; i < COUNT(expected); i++)
        cr_expect_str_eq(grant_spec_text(env, expected[i][0]), expected[i][1]);
}
