#include "policy/agents.h"

#include <stdio.h>

#include "policy/github.h"
#include "policy/grant_spec.h"
#include "policy/layout.h"
#include "policy/presets.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

/* Claude Code remembers an approved key by its last 20 characters. */
#define PLACEHOLDER_KEY_END "laceholder-not-a-key"

/*
 * Yarn 1 downloads from the very URL in yarn.lock, and no setting changes that. So it hands over to
 * this script, which runs Yarn again with the registry's requests sent to the window.
 */
#define YARN_SCRIPT ".spacerun/yarn.cjs"
static const char yarn_script[] =
    "const [http, https, fs, path] = ['http', 'https', 'fs', 'path'].map(name => require(name));\n"
    "const {npm_config_registry: gate = '', npm_config_replace_registry_host: far} = process.env;\n"
    "const bare = url => url.replace(/^https?:..|:\\d+|\\/$/g, '') + '/', plain = http.request;\n"
    "const ours = far && gate.startsWith('http://gatekeeper:') ? [gate, far].map(bare) : [];\n"
    "if (ours[1] === 'registry.npmjs.org/') ours.push('registry.yarnpkg.com/');\n"
    "for (const scheme of [http, https]) {\n"
    "  const direct = scheme.request;\n"
    "  scheme.request = (options, ...more) => {\n"
    "    const url = options.uri ? options.uri.hostname + options.uri.path : '';\n"
    "    const base = ours.find(base => url.startsWith(base));\n"
    "    if (!base) return direct(options, ...more);\n"
    "    const headers = {...options.headers, '" KEEP_TARBALLS_HEADER "': '1'};\n"
    "    const rest = url.slice(base.length);\n"
    "    return plain(gate + '/' + rest, {method: options.method, headers}, ...more)\n"
    "      .on('socket', socket => socket.authorized = true); // the window checks certificates\n"
    "  };\n"
    "}\n"
    "// The home's yarn-path, which led here, outranks the project's.\n"
    "function pinned(folder) {\n"
    "  for (const file of ['.yarnrc.yml', '.yarnrc'].map(name => path.join(folder, name))) {\n"
    "    const text = fs.existsSync(file) ? fs.readFileSync(file, 'utf8') : '';\n"
    "    const found = /^\"?yarn-?path\"?:?\\s+[\"']?([^\"'#\\r\\n]+)/im.exec(text);\n"
    "    const program = found && path.resolve(folder, found[1].trim());\n"
    "    if (program && program !== __filename) return program;\n"
    "  }\n"
    "  return folder === '/' ? null : pinned(path.dirname(folder));\n"
    "}\n"
    "const words = fs.readFileSync(`/proc/${process.ppid}/cmdline`, 'utf8').split('\\0');\n"
    "const caller = words[words.length - process.argv.length];\n"
    "process.argv[1] = fs.realpathSync(pinned(process.cwd()) || caller);\n"
    "require('module').runMain();\n";

/* An agent's own sandbox needs namespaces, which a space refuses, so each row turns it off. */
const struct agent agents[] = {
    {
        .name = "claude",
        .preset = "anthropic",
        .variables =
            {
                {"CLAUDE_CODE_SANDBOXED", "1"}, /* every folder is trusted */
                {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"},
                {"CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1"},
            },
        /* Only managed settings outrank a project's, which may ask for the sandbox. */
        .settings = {".spacerun/claude.json", "{\"sandbox\": {\"enabled\": false},\n"
                                              " \"skipDangerousModePermissionPrompt\": true,\n"
                                              " \"skipWebFetchPreflight\": true}\n"},
        .settings_link = "/etc/claude-code/managed-settings.d/spacerun.json",
        .first_run = {{".claude.json",
                       "{\"hasCompletedOnboarding\": true,\n"
                       " \"customApiKeyResponses\": {\"approved\": [\"" PLACEHOLDER_KEY_END
                       "\"]},\n"
                       " \"projects\": {\"{project}\": {\"hasTrustDialogAccepted\": true}}}\n"}},
    },
    {
        .name = "codex",
        .preset = "openai",
        .settings = {".spacerun/codex.toml",
                     "model_provider = \"spacerun\"\n"
                     "openai_base_url = \"{url}\"\n"
                     "sandbox_mode = \"danger-full-access\"\n"
                     "check_for_update_on_startup = false\n"
                     "analytics.enabled = false\n"
                     /* It would fetch their catalogue from GitHub at every start. */
                     "features.plugins = false\n"
                     /* The daemon runs from a copy of the whole package in the home. */
                     "features.daemon_auto_start = false\n"
                     "projects.\"{project}\".trust_level = \"trusted\"\n"
                     "[model_providers.spacerun]\n"
                     "name = \"OpenAI\"\n"
                     "base_url = \"{url}\"\n"
                     "env_key = \"OPENAI_API_KEY\"\n"},
        .settings_link = "/etc/codex/config.toml",
        .statistics_hosts = {"ab.chatgpt.com"},
    },
    {
        .name = "gemini",
        .preset = "gemini",
        .variables =
            {
                /* It would take the base URL for another way to log in. */
                {"GEMINI_CLI_AUTH_OVERRIDE", "gemini-api-key"},
                {"GEMINI_CLI_TRUST_WORKSPACE", "true"},
                {"GEMINI_SANDBOX", "false"},
            },
        /* It reads system settings only from files that root owns, and a space has no root. */
        .first_run = {{".gemini/settings.json",
                       "{\"security\": {\"auth\": {\"selectedType\": \"gemini-api-key\"}},\n"
                       " \"general\": {\"enableAutoUpdate\": false,\n"
                       "             \"enableAutoUpdateNotification\": false},\n"
                       " \"privacy\": {\"usageStatisticsEnabled\": false}}\n",
                       .only_on_terminal = true}},
        .statistics_hosts = {"play.googleapis.com"},
    },
    {
        .name = "opencode",
        .preset = "anthropic",
        .variables =
            {
                {"OPENCODE_DISABLE_AUTOUPDATE", "1"},
                {"OPENCODE_DISABLE_MODELS_FETCH", "1"},
            },
        /* It expects /v1 in the base URL, which Anthropic's own clients add themselves. */
        .settings =
            {".spacerun/opencode.json",
             "{\"provider\": {\"anthropic\": {\"options\": {\"baseURL\": \"{url}/v1\"}}}}\n"},
        .settings_variable = "OPENCODE_CONFIG",
        /* It installs a library for plug-ins from npm at every start, until these two say so. */
        .first_run =
            {{".config/opencode/node_modules/.keep", "", .only_on_terminal = true},
             {".config/opencode/package-lock.json",
              "{\"packages\": {\"\": {\"dependencies\": {\"@opencode-ai/plugin\": \"*\"}}}}\n",
              .only_on_terminal = true}},
    },
    {
        .name = "gh",
        .preset = GH_PRESET,
        .settings = {GH_FOLDER "/config.yml",
                     "version: \"1\"\nhttp_unix_socket: \"@" GH_SOCKET "\"\n"},
    },
    {
        .name = "npm",
        .preset = "npm",
        /* npm will not publish with no token, and a shell drops a variable of such a name. */
        .first_run = {{".npmrc", "{registry}/:_authToken=" PLACEHOLDER_KEY "\n"
                                 "//gatekeeper:8080/model/:_authToken=" PLACEHOLDER_KEY "\n"}},
    },
    {
        .name = "yarn",
        .preset = "npm",
        .variables = {{"YARN_UNSAFE_HTTP_WHITELIST", "gatekeeper"},
                      {"NPM_AUTH_TOKEN", PLACEHOLDER_KEY}},
        /* The script outlasts the grant, since the setting that names it does. */
        .first_run = {{YARN_SCRIPT, yarn_script},
                      {".yarnrc", "yarn-path \"" SPACE_HOME "/" YARN_SCRIPT "\"\n"}},
    },
    {0},
};

const json_t *agent_grant(const struct agent *agent, const struct space_spec *space)
{
    size_t index;
    const json_t *spec;
    json_array_foreach (space->network.grants, index, spec)
        if (grant_spec_preset(spec) && text_equal(grant_spec_preset(spec)->name, agent->preset))
            return spec;
    return NULL;
}

/* /spaces/ID/FOLDER, or less of it with no project. It holds nothing that needs quoting. */
static int project_length(const char *workdir)
{
    size_t length = 0;
    for (int depth = 0; depth < 3 && workdir[length] == '/'; depth++)
        length += 1 + strspn(workdir + length + 1, LETTERS DIGITS "._-");
    return (int)length;
}

char *agent_file_text(const struct agent *agent, const struct agent_file *file,
                      const struct space_spec *space)
{
    const char *workdir = space->workdir;
    scoped_free char *project = text_format("%.*s", project_length(workdir), workdir);
    scoped_free char *url = grant_spec_window_url(agent_grant(agent, space));
    const char *const blanks[][2] = {
        {"{url}", url}, {"{registry}", strchr(url, '/')}, {"{project}", project}};

    char *text = text_copy(file->text);
    for (size_t i = 0; i < COUNT(blanks); i++) {
        for (const char *at; (at = strstr(text, blanks[i][0]));) {
            scoped_free char *before = text;
            text = text_format("%.*s%s%s", (int)(at - before), before, blanks[i][1],
                               at + strlen(blanks[i][0]));
        }
    }
    return text;
}

/* False when the user has handed over a base URL of their own, which our settings would outrank. */
static bool goes_to_window(const json_t *spec, const json_t *env)
{
    scoped_free char *url = grant_spec_window_url(spec);
    return text_equal(grant_spec_text(env, grant_spec_preset(spec)->url_variables[0]), url);
}

void agents_add_environment(const struct space_spec *space, json_t *env)
{
    json_auto_t *ours = json_object();
    for (const struct agent *agent = agents; agent->name; agent++) {
        const json_t *spec = agent_grant(agent, space);
        if (!spec)
            continue;
        for (size_t i = 0; i < COUNT(agent->variables) && agent->variables[i][0]; i++)
            json_object_set_new(ours, agent->variables[i][0], json_string(agent->variables[i][1]));
        if (agent->settings_variable && goes_to_window(spec, env))
            json_object_set_new(ours, agent->settings_variable,
                                json_sprintf(SPACE_HOME "/%s", agent->settings.path));
    }
    json_object_update_missing(env, ours);
}

bool is_statistics_host(const char *host)
{
    for (const struct agent *agent = agents; agent->name; agent++)
        for (size_t i = 0; i < COUNT(agent->statistics_hosts); i++)
            if (text_equal(agent->statistics_hosts[i], host))
                return true;
    return false;
}
