#include "policy/presets.h"

#include <strings.h>

#include "runtime/base/nearest.h"
#include "runtime/base/text.h"

/* Exact names only, and none under which a stranger can get a host of their own. */
const struct name_preset name_presets[] = {
    {"npm", {"registry.npmjs.org", "registry.yarnpkg.com"}},
    {"pypi", {"pypi.org", "files.pythonhosted.org"}},
    {"cargo", {"crates.io", "index.crates.io", "static.crates.io"}},
    {"go", {"proxy.golang.org", "sum.golang.org"}},
    {"maven", {"repo.maven.apache.org", "repo1.maven.org"}},
    {"rubygems", {"rubygems.org", "index.rubygems.org"}},
    {"github",
     {"github.com", "api.github.com", "codeload.github.com", "raw.githubusercontent.com",
      "objects.githubusercontent.com", "release-assets.githubusercontent.com"}},
    {"github-lfs",
     {"github.com", "lfs.github.com", "github-cloud.githubusercontent.com",
      "github-cloud.s3.amazonaws.com"}},
    {"node", {"nodejs.org", "repo.yarnpkg.com"}},
    {"jsr", {"jsr.io", "npm.jsr.io"}},
    {"rustup", {"static.rust-lang.org", "sh.rustup.rs"}},
    {"gradle",
     {"services.gradle.org", "downloads.gradle.org", "plugins.gradle.org",
      "plugins-artifacts.gradle.org", "repo.maven.apache.org"}},
    {"nuget", {"api.nuget.org", "globalcdn.nuget.org"}},
    {"composer", {"repo.packagist.org", "packagist.org", "getcomposer.org"}},
    {"hex", {"repo.hex.pm", "builds.hex.pm"}},
    {"conda", {"conda.anaconda.org", "repo.anaconda.com"}},
    {"playwright", {"cdn.playwright.dev", "playwright.download.prss.microsoft.com"}},
    {"alpine", {"dl-cdn.alpinelinux.org"}},
    {"debian",
     {"deb.debian.org", "deb.debian.org:80", "security.debian.org", "security.debian.org:80"}},
    {"ubuntu",
     {"archive.ubuntu.com", "archive.ubuntu.com:80", "security.ubuntu.com",
      "security.ubuntu.com:80", "ports.ubuntu.com", "ports.ubuntu.com:80"}},
    {0},
};

const struct grant_preset grant_presets[] = {
    {
        .name = "anthropic",
        .upstream = "https://api.anthropic.com",
        .header = "x-api-key",
        .sources = {"ANTHROPIC_API_KEY"},
        .url_variables = {"ANTHROPIC_BASE_URL"},
        .key_variables = {"ANTHROPIC_API_KEY"},
    },
    {
        .name = "openai",
        .upstream = "https://api.openai.com/v1",
        .header = "authorization",
        .sources = {"OPENAI_API_KEY"},
        .url_variables = {"OPENAI_BASE_URL", "OPENAI_API_BASE"},
        .key_variables = {"OPENAI_API_KEY", "CODEX_API_KEY"},
    },
    {
        .name = "gemini",
        .upstream = "https://generativelanguage.googleapis.com",
        .header = "x-goog-api-key",
        .sources = {"GEMINI_API_KEY", "GOOGLE_API_KEY"},
        .url_variables = {"GOOGLE_GEMINI_BASE_URL"},
        .key_variables = {"GEMINI_API_KEY"},
    },
    {
        .name = "openrouter",
        .upstream = "https://openrouter.ai/api/v1",
        .header = "authorization",
        .sources = {"OPENROUTER_API_KEY"},
        .url_variables = {"OPENROUTER_BASE_URL", "OPENROUTER_API_BASE"},
        .key_variables = {"OPENROUTER_API_KEY"},
    },
    {
        .name = "github",
        .upstream = "https://github.com",
        .header = "authorization",
        .user = "x-access-token",
        .sources = {"GH_TOKEN", "GITHUB_TOKEN"},
        .rewrites_git = true,
    },
    {
        .name = "github-api",
        .upstream = "https://api.github.com",
        .header = "authorization",
        .sources = {"GH_TOKEN", "GITHUB_TOKEN"},
        .url_variables = {"GITHUB_API_URL"},
        .key_variables = {"GITHUB_TOKEN"},
        .graphql_variable = "GITHUB_GRAPHQL_URL",
    },
    {
        .name = "npm",
        .upstream = "https://registry.npmjs.org",
        .header = "authorization",
        .sources = {"NPM_TOKEN", "NODE_AUTH_TOKEN"},
        .url_variables = {"npm_config_registry", "pnpm_config_registry", "YARN_REGISTRY",
                          "YARN_NPM_REGISTRY_SERVER", "COREPACK_NPM_REGISTRY"},
        .key_variables = {"NPM_TOKEN", "NODE_AUTH_TOKEN", "YARN_NPM_AUTH_TOKEN",
                          "BUN_CONFIG_TOKEN"},
        /* A registry's answers name its own host for tarballs. */
        .upstream_variable = "npm_config_replace_registry_host",
    },
    {0},
};

static void add_to_hint(const char *mark, const char *name)
{
    error_set_hint("%s %s%s", last_error()->hint[0] ? last_error()->hint : "The presets are:", mark,
                   name);
}

const struct name_preset *name_preset_find(const char *name)
{
    for (const struct name_preset *preset = name_presets; preset->name; preset++)
        if (strcasecmp(preset->name, name) == 0)
            return preset;
    error_set(ERR_INVALID_DOMAIN, "there is no preset @%.64s", name);
    struct nearest nearest = {.typed = name};
    for (const struct name_preset *preset = name_presets; preset->name; preset++) {
        add_to_hint("@", preset->name);
        nearest_offer(&nearest, preset->name);
    }
    nearest_hint(&nearest, "@");
    return NULL;
}

const struct grant_preset *grant_preset_find(const char *name)
{
    for (const struct grant_preset *preset = grant_presets; preset->name; preset++)
        if (strcasecmp(preset->name, name) == 0)
            return preset;
    /* The word is not repeated: it may be a key that was pasted in the wrong place. */
    error_set(ERR_INVALID_GRANT, "a grant starts with a preset's name, or has id= and upstream=");
    struct nearest nearest = {.typed = name};
    for (const struct grant_preset *preset = grant_presets; preset->name; preset++) {
        add_to_hint("", preset->name);
        nearest_offer(&nearest, preset->name);
    }
    nearest_hint(&nearest, "");
    return NULL;
}
