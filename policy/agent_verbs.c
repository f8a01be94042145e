#include "policy/agent_verbs.h"

#include "runtime/base/scope.h"
#include "runtime/base/text.h"

static const struct agent_verb agent_verbs[] = {
    {
        .name = "claude",
        .preset = "anthropic",
        .package = "@anthropic-ai/claude-code",
        .conversation = {".claude/projects/*/*.jsonl",
                         "--continue",
                         {"-c", "--continue", "-r", "--resume", "--session-id", "--from-pr"}},
        .settings = {".claude", "CLAUDE_CONFIG_DIR", "."},
        .sign_in = {".claude/.credentials.json",
                    {"api.anthropic.com", "claude.ai", "platform.claude.com",
                     "console.anthropic.com"},
                    "--settings '{\"sandbox\":{\"enabled\":false}}'",
                    {{"CLAUDE_CODE_SANDBOXED", "1"},
                     {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"}},
                    {".claude.json", "{\"hasCompletedOnboarding\": true}\n"},
                    "open the link that it prints, and paste the code"},
    },
    {
        .name = "codex",
        .preset = "openai",
        .package = "@openai/codex",
        .conversation = {".codex/sessions/*/*/*/*", "resume --last", {0}},
        .settings = {".codex", "CODEX_HOME", "."},
        .sign_in = {".codex/auth.json",
                    {"auth.openai.com", "chatgpt.com", "api.openai.com"},
                    "-c sandbox_mode=danger-full-access -c features.daemon_auto_start=false",
                    .how = "choose the device code"},
    },
    {
        .name = "gemini",
        .preset = "gemini",
        .package = "@google/gemini-cli",
        .conversation = {".gemini/tmp/*/chats/*",
                         "--resume latest",
                         {"-r", "--resume", "--session-id", "--list-sessions", "--delete-session"}},
        .settings = {".gemini", "GEMINI_CLI_HOME", ".gemini"},
        .sign_in = {".gemini/oauth_creds.json",
                    {"accounts.google.com", "oauth2.googleapis.com", "www.googleapis.com",
                     "cloudcode-pa.googleapis.com"},
                    .variables = {{"NO_BROWSER", "true"},
                                  {"GOOGLE_GENAI_USE_GCA", "true"},
                                  {"GEMINI_SANDBOX", "false"}},
                    .how = "open the link that it prints, and paste the code"},
    },
    {
        .name = "opencode",
        .preset = "anthropic",
        .package = "opencode-ai",
        .conversation = {".local/share/opencode/*.db",
                         "--continue",
                         {"-c", "--continue", "-s", "--session"}},
        .settings = {".config/opencode", "XDG_CONFIG_HOME", "opencode"},
        .sign_in = {".local/share/opencode/auth.json",
                    {"opencode.ai", "models.dev"},
                    .variables = {{"OPENCODE_DISABLE_AUTOUPDATE", "1"}},
                    .how = "type /connect, and allow your provider's host when you are asked"},
    },
    {.name = "shell"},
};

/* Never a file of options, such as settings.json or config.toml: those hold keys, and run hooks. */
static const char *const settings_entries[] = {
    "claude/CLAUDE.md",  "claude/rules",         "claude/commands",    "claude/skills",
    "claude/agents",     "claude/output-styles", "codex/AGENTS.md",    "codex/AGENTS.override.md",
    "codex/prompts",     "codex/skills",         "gemini/GEMINI.md",   "gemini/commands",
    "gemini/skills",     "gemini/agents",        "opencode/AGENTS.md", "opencode/command",
    "opencode/commands", "opencode/skill",       "opencode/skills",    "opencode/agent",
    "opencode/agents",
};

/* By name alone. What a lock file says is the agent's to write, so no host is taken from it. */
static const char *const lock_files[][2] = {
    {"package-lock.json", "npm"},
    {"npm-shrinkwrap.json", "npm"},
    {"yarn.lock", "npm"},
    {"pnpm-lock.yaml", "npm"},
    {"bun.lock", "npm"},
    {"bun.lockb", "npm"},
    {"deno.lock", "npm jsr"},
    {"uv.lock", "pypi"},
    {"poetry.lock", "pypi"},
    {"pdm.lock", "pypi"},
    {"Pipfile.lock", "pypi"},
    {"pylock.toml", "pypi"},
    {"requirements.txt", "pypi"},
    {"Cargo.lock", "cargo"},
    {"go.sum", "go"},
    {"Gemfile.lock", "rubygems"},
    {"composer.lock", "composer"},
    {"mix.lock", "hex"},
    {"packages.lock.json", "nuget"},
    {"pom.xml", "maven"},
    {"gradle.lockfile", "gradle"},
    {"gradle-wrapper.properties", "gradle"},
    {"conda-lock.yml", "conda"},
    {"pixi.lock", "conda"},
};

const struct agent_verb *agent_verb_find(const char *name)
{
    for (size_t i = 0; i < COUNT(agent_verbs); i++)
        if (text_equal(agent_verbs[i].name, name))
            return &agent_verbs[i];
    return NULL;
}

const char *agent_verb_setting(const struct agent_verb *agent, unsigned index)
{
    for (size_t i = 0; i < COUNT(settings_entries); i++) {
        const char *rest = text_after(settings_entries[i], agent->name);
        if (rest && index-- == 0)
            return rest + 1;
    }
    return NULL;
}

const char *lock_file_presets(const char *name)
{
    for (size_t i = 0; i < COUNT(lock_files); i++)
        if (text_equal(lock_files[i][0], name))
            return lock_files[i][1];
    return NULL;
}
