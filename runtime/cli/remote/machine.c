#include "runtime/cli/remote/machine.h"

#include <sha2.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "policy/name.h"
#include "runtime/base/clock.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/remote/wire.h"

#define SOCKET_NAME "ssh"
#define MAX_SSH_WORDS 32
#define MAX_LOG_IN_OUTPUT (1024 * 1024)
#define SSH_FAILED 255

void name_by_hash(const char *text, char out[33])
{
    char digest[SHA256_DIGEST_STRING_LENGTH];
    text_put(out, 33, "%.32s", SHA256Data((const uint8_t *)text, strlen(text), digest));
}

/* ssh may put these into a ProxyCommand, and the program goes through a shell: so no odd bytes. */
static bool take_part(char *out, size_t size, const char *text, const char *punctuation)
{
    scoped_free char *set = text_format(LETTERS DIGITS "._-%s", punctuation);
    return text[0] != '-' && text_made_of(text, set, 1, size - 1) &&
           text_put(out, size, "%s", text);
}

static bool parse_url(struct machine *machine, const char *url)
{
    if (!text_after(url, "ssh://"))
        return false;
    scoped_free char *copy = text_copy(text_after(url, "ssh://"));
    char *path = strchrnul(copy, '/'), *name = copy;
    if (!take_part(machine->program, sizeof machine->program, strlen(path) > 1 ? path : "spacerun",
                   "/+"))
        return false;
    *path = '\0';
    char *at = strrchr(copy, '@');
    if (at) {
        *at = '\0';
        name = at + 1;
        if (!take_part(machine->user, sizeof machine->user, copy, "@"))
            return false;
    }
    char *bracket = name[0] == '[' ? strchr(name, ']') : NULL;
    char *end = bracket ? bracket + 1 : strchrnul(name, ':');
    uint16_t port;
    if (*end && (*end != ':' || !port_parse(end + 1, strlen(end + 1), &port) ||
                 !text_put(machine->port, sizeof machine->port, "%u", port)))
        return false;
    *(bracket ?: end) = '\0';
    return take_part(machine->name, sizeof machine->name, name + !!bracket, bracket ? ":" : "");
}

int machine_open(struct machine *machine, const char *url, const char *owner)
{
    machine->url = url;
    if (!parse_url(machine, url)) {
        error_set(ERR_USAGE, "--host is not an address of the form ssh://[USER@]MACHINE[:PORT]");
        return fail_hint("MACHINE is a name, an address or a Host of ~/.ssh/config. A password has "
                         "no place in it.");
    }
    if (store_open(&machine->store, owner) < 0)
        return -1;
    scoped_fd all = store_folder(&machine->store, "remote");
    if (all < 0)
        return -1;
    char hash[33];
    scoped_free char *identity =
        text_format("%s@%s:%s", machine->user, machine->name, machine->port);
    name_by_hash(identity, hash);
    machine->side = machine->store;
    machine->side.path = text_format("%s/remote/%s", machine->store.path, hash);
    mkdirat(all, hash, 0700);
    machine->side.dir = open_dir_at(all, hash);
    return machine->side.dir < 0
               ? fail_errno(ERR_STORE_WRITE_FAILED, "cannot make %s", machine->side.path)
               : 0;
}

void machine_close(struct machine *machine)
{
    store_close(&machine->side);
    store_close(&machine->store);
}

/* Runs in the machine's folder and names the socket from there, since a socket's path is short. */
static int start_ssh(const struct machine *machine, struct link *link, const char *const *options,
                     const char *command, struct program program)
{
    static _Thread_local const char *words[MAX_SSH_WORDS]; /* process_finish() reads them */
    /* Whatever ssh_config says, the other machine gets no ssh agent, display or port of ours. */
    static const char *const no_forwarding[] = {"-a", "-x", "-oClearAllForwardings=yes"};
    static const char *const always[] = {"ssh", "-T", "-S", SOCKET_NAME, "-oRemoteCommand=none"};
    size_t count = 0;
    for (size_t i = 0; i < COUNT(always); i++)
        words[count++] = always[i];
    for (size_t i = 0; i < COUNT(no_forwarding); i++)
        words[count++] = no_forwarding[i];
    while (*options)
        words[count++] = *options++;
    const char *const pairs[][2] = {
        {"-l", machine->user}, {"-p", machine->port}, {"--", machine->name}};
    for (size_t i = 0; i < COUNT(pairs); i++) {
        if (pairs[i][1][0]) {
            words[count++] = pairs[i][0];
            words[count++] = pairs[i][1];
        }
    }
    words[count++] = command;
    words[count] = NULL;

    process_clear(&link->ssh);
    fd_close(&link->remarks);
    if ((link->remarks = memfd_create("ssh", MFD_CLOEXEC)) < 0)
        return fail_errno(ERR_HOST_UNREACHABLE, "cannot start ssh");
    program.argv = words;
    program.directory = machine->side.path;
    program.error_fd = link->remarks;
    if (process_start(&program, &link->ssh) == 0)
        return 0;
    fail_as(ERR_SSH_MISSING);
    return fail_hint("--host needs OpenSSH's client: apt install openssh-client");
}

static bool is_connected(const struct machine *machine)
{
    struct sockaddr_un address = socket_address_at(machine->side.dir, SOCKET_NAME);
    scoped_fd fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0;
}

/* An option on the command line outranks ssh_config, so each is given only if `ssh -G` asks. */
static const struct {
    const char *shown, *option;
} adjustments[] = {
    /* The user has chosen nothing. */
    {"\nconnecttimeout none\n", "-oConnectTimeout=20"},
    {"\nserveraliveinterval 0\n", "-oServerAliveInterval=15"},
    {"\ncontrolpersist no\n", "-oControlPersist=120"},
    /* These would take the command or its stdin away. OpenSSH before 8.7 knows none of them. */
    {"\nstdinnull yes\n", "-oStdinNull=no"},
    {"\nsessiontype none\n", "-oSessionType=default"},
    {"\nforkafterauthentication yes\n", "-oForkAfterAuthentication=no"},
};

static int add_adjustments(const struct machine *machine, struct link *link, const char **options)
{
    static const char *const show[] = {"-G", NULL};
    if (start_ssh(machine, link, show, "exit", (struct program){.may_prompt = true}) < 0)
        return -1;
    if (process_finish(&link->ssh) != 0)
        return link_fail(machine, link);
    for (size_t i = 0; i < COUNT(adjustments); i++)
        if (strstr(link->ssh.out.text, adjustments[i].shown))
            *options++ = adjustments[i].option;
    return 0;
}

/*
 * A step of its own, because only an ssh in our process group can ask for a password, and the one
 * that carries a command must be outside it, or Ctrl-C would cut the link and never reach the
 * command.
 */
static int connect_shared(const struct machine *machine, struct link *link,
                          const char *const *options)
{
    if (start_ssh(machine, link, options, "exit", (struct program){.may_prompt = true}) < 0)
        return -1;
    int status = process_finish(&link->ssh);
    return status < 0 || status == SSH_FAILED ? link_fail(machine, link) : 0;
}

int link_open(const struct machine *machine, struct link *link)
{
    const char *options[COUNT(adjustments) + 3] = {NULL, "-oControlMaster=auto"};
    if (add_adjustments(machine, link, options + 2) < 0 ||
        (!is_connected(machine) && connect_shared(machine, link, options + 1) < 0))
        return -1;
    int to[2], from[2];
    if (pipe2(to, O_CLOEXEC) < 0)
        return fail_errno(ERR_HOST_UNREACHABLE, "cannot start ssh");
    scoped_fd input = to[0];
    link->to = to[1];
    if (pipe2(from, O_CLOEXEC) < 0)
        return fail_errno(ERR_HOST_UNREACHABLE, "cannot start ssh");
    scoped_fd output = from[1];
    link->from = from[0];
    /* It reads the same in sh, csh and fish. A command gets a shorter PATH than a log-in does. */
    scoped_free char *command = text_format(
        "exec sh -c 'PATH=$PATH:$HOME/.local/bin:/usr/local/bin; exec %s " SERVE_OPTION "'",
        machine->program);
    options[0] = "-oBatchMode=yes";
    options[1] = "-oControlMaster=no";
    return start_ssh(machine, link, options, command,
                     (struct program){.input_fd = input, .output_fd = output});
}

int link_await(const struct machine *machine, struct link *link)
{
    size_t matched = 0;
    char byte;
    for (int skipped = 0; skipped < MAX_LOG_IN_OUTPUT; skipped++) {
        if (TEMP_FAILURE_RETRY(read(link->from, &byte, 1)) != 1)
            break;
        if (matched < strlen(WIRE_GREETING)) {
            matched = byte == WIRE_GREETING[matched] ? matched + 1 : byte == WIRE_GREETING[0];
        } else if (byte == WIRE_VERSION) {
            return 0;
        } else {
            error_set(ERR_HOST_INCOMPATIBLE, "spacerun on %s is of another version", machine->name);
            return fail_hint("Install the same version on both machines.");
        }
    }
    link_fail(machine, link);
    if (link->ssh.status == SSH_FAILED)
        return -1;
    fail_as(ERR_HOST_INCOMPATIBLE);
    return fail_hint("Install spacerun there, or name it: ssh://MACHINE/path/to/bin/spacerun");
}

int link_fail(const struct machine *machine, struct link *link)
{
    fd_close(&link->to);
    fd_close(&link->from);
    if (link->ssh.pid > 0) {
        link->ssh.deadline = monotonic_ms() + (link->ssh.program.timeout_ms = 5000);
        process_finish(&link->ssh);
    }
    char remarks[2048];
    ssize_t length = pread(link->remarks, remarks, sizeof remarks - 1, 0);
    size_t kept = 0;
    for (ssize_t i = 0; i < length; i++)
        if (remarks[i] != '\r')
            remarks[kept++] = (char)(remarks[i] == '\n' ? ' ' : remarks[i]);
    while (kept > 0 && remarks[kept - 1] == ' ')
        kept--;
    remarks[kept] = '\0';
    error_set(ERR_HOST_UNREACHABLE, "no answer from spacerun on %s: %s", machine->url,
              kept > 0 ? remarks : "the connection ended");
    return fail_hint("Check that `ssh %s` logs you in.", machine->url);
}

void link_close(struct link *link)
{
    fd_close(&link->to);
    fd_close(&link->from);
    fd_close(&link->remarks);
    process_clear(&link->ssh);
}
