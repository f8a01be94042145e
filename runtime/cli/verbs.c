/* The verbs, and the flags that several of them share. */
#include "runtime/cli/options/verb.h"

#define VERB(name) extern const struct verb name;
#include "verb_list.h"
#undef VERB

const struct verb *const all_verbs[] = {
#define VERB(name) &(name),
#include "verb_list.h"
    NULL,
};

const char *const group_titles[GROUP_COUNT] = {
    [GROUP_SPACES] = "Spaces",
    [GROUP_INSIDE] = "Inside a space",
    [GROUP_CODE] = "Code in and out",
    [GROUP_NETWORK] = "Network and keys",
    [GROUP_STORAGE] = "Images, tools and disk",
    [GROUP_PROGRAMS] = "For programs",
};

const struct flag common_flags[] = {
    {"json", 0, NULL, false, "Print results and errors as JSON"},
    {"owner", 0, "OWNER", false,
     "Act on this owner's spaces (default: $SPACERUN_OWNER, or default)"},
    {"help", 'h', NULL, false, "Show this help"},
    {0},
};

const struct flag space_flags[] = {
    {"name", 0, "TEXT", false, "A name to use in place of the id"},
    {"id", 0, "ID", false, "The id: 12 lower-case hex digits (default: random)"},
    {"label", 'l', "KEY=VALUE", true, "A label of your own"},
    {"created", 0, "TIME", false, "The ISO time to record (default: now)"},
    {"project", 0, "DIR", false, "Copy this project in, and start there"},
    {"clean", 0, NULL, false, "Leave the project's uncommitted changes behind"},
    {"network", 0, "MODE", false, "allowlist (default), or open: any public name on port 443"},
    {"allow", 0, "NAME[:PORT]", true, "Let the space reach a name, *.suffix or @preset"},
    {"allow-file", 0, "FILE", true, "Allow the names in a file, one a line"},
    {"allow-private", 0, "NAME[:PORT]", true, "Allow a name that resolves to a private address"},
    {"deny", 0, "NAME", true, "Refuse a name in every mode"},
    {"grant", 0, "SPEC", true,
     "Use a key without seeing it: a preset, or id=ID,upstream=URL,header=NAME,env=VAR"},
    {"proxy-only", 0, NULL, false, "No stub resolver and no transparent connections"},
    {"max-tunnels", 0, "N", false, "Tunnels open at once (default: 64)"},
    {"max-corridor", 0, "N", false, "Connections to the corridor (default: 128)"},
    {"max-window", 0, "N", false, "Connections to the window (default: 64)"},
    {"journal", 0, "FILE", false, "Also write the journal to this file, as JSON Lines"},
    {"env", 'e', "NAME[=VALUE]", true, "Hand over a variable, which the agent can read"},
    {"env-file", 0, "FILE", true, "Hand over the variables in a file"},
    {"ro", 0, "PATH", true, "Show a host folder or file, read-only: HOSTPATH[:PATH]"},
    {"image", 0, "REF", false, "The root filesystem (default: the host's system folders)"},
    {"tools", 0, "KEY", false, "Mount this tools volume, read-only"},
    {"memory", 'm', "SIZE", false, "Memory, with no swap (default: 4g)"},
    {"pids-limit", 0, "N", false, "Processes and threads (default: 512)"},
    {"cpus", 0, "N", false, "CPU cores, such as 1.5 (default: all)"},
    {"tmp-size", 0, "SIZE", false, "The size of /tmp (default: 256m)"},
    {"disk", 0, "SIZE", false, "Stop the space when its files outgrow this"},
    {"require-grade", 0, "GRADE", false, "strong: refuse to start without cgroup limits"},
    {"idle-stop", 0, "DURATION", false, "Stop after this long with no exec, connection or CPU use"},
    {"publish", 'p', "[HOSTPORT:]PORT", true,
     "Forward a port of the space's loopback to the host's"},
    {"policy", 0, "FILE", false, "Read these options from a JSON file"},
    {0},
};

const struct flag command_flags[] = {
    {"timeout", 0, "DURATION", false,
     "End all that the command started after this long, and exit with 124"},
    {"workdir", 'w', "DIR", false, "Start in this folder of the space"},
    {"tty", 't', NULL, false, "Give it a terminal (default: when stdin and stdout are terminals)"},
    {"no-tty", 'T', NULL, false, "Give it pipes"},
    {"no-stdin", 'n', NULL, false,
     "Give it an empty input, and leave yours unread, as ssh -n does"},
    {"interactive", 'i', NULL, false, "Accepted for Docker's sake: stdin is attached without it"},
    {0},
};
