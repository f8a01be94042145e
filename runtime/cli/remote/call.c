/*
 * The caller's streams are shared with other programs and must stay blocking. So one thread carries
 * input and signals to the far end, and the calling thread writes what comes back. A child
 * reads the keys that the far end asks for, so that a slow command holds up neither.
 */
#include "runtime/cli/remote/call.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <termios.h>

#include "policy/encoding.h"
#include "runtime/base/child.h"
#include "runtime/base/clock.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/output.h"
#include "runtime/cli/remote/wire.h"
#include "runtime/wire/screen.h"

/* When a signal has gone unanswered for this long, the next one ends this process. */
#define PATIENCE_MS 2000

struct relay {
    const struct call *call;
    struct link link;
    pthread_t sender;
    bool sending;
    int wake, signals;
    pid_t key_reader;
    int keys; /* to and from it, or -1 */
    bool keys_ended;
    sigset_t mask_before;
    struct termios modes_before;
    atomic_bool stopping;
    _Atomic int64_t room;         /* for more input */
    _Atomic int64_t signalled_at; /* or 0 when every signal was delivered */
    bool input_ended;
};

static void restore_terminal(const struct relay *relay)
{
    if (relay->call->interactive)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &relay->modes_before);
}

static void send_input(struct relay *relay)
{
    char bytes[WIRE_CHUNK];
    ssize_t got = read(relay->call->input, bytes, sizeof bytes);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    relay->input_ended = got <= 0;
    relay->room -= got > 0 ? got : 0;
    packet_write(relay->link.to, PACKET_INPUT, bytes, got > 0 ? (size_t)got : 0);
}

static void send_signal(struct relay *relay)
{
    struct signalfd_siginfo info;
    struct winsize size;
    if (read(relay->signals, &info, sizeof info) != sizeof info)
        return;
    if (info.ssi_signo == SIGWINCH) {
        if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0)
            packet_write(relay->link.to, PACKET_RESIZE, &size, sizeof size);
        return;
    }
    int64_t since = relay->signalled_at;
    if (since && monotonic_ms() - since > PATIENCE_MS) {
        restore_terminal(relay);
        _exit(128 + (int)info.ssi_signo);
    }
    if (!since)
        relay->signalled_at = monotonic_ms();
    packet_write(relay->link.to, PACKET_SIGNAL, &info.ssi_signo, sizeof info.ssi_signo);
}

static void send_key(struct relay *relay)
{
    scoped(packet_free) struct packet key = {0};
    relay->keys_ended = packet_read(relay->keys, &key) < 0;
    packet_write(relay->link.to, PACKET_KEY, key.body ?: "",
                 relay->keys_ended ? 0 : key.head.length);
    if (!relay->keys_ended && key.body)
        explicit_bzero(key.body, key.head.length);
}

static _Noreturn void read_keys(const struct call *call, int channel)
{
    /* It must not keep the caller's streams open. */
    int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (child_place_fds((int[]){nowhere, nowhere, nowhere}, 3) < 0)
        _exit(EXIT_FAILURE);
    for (struct packet wanted = {0}; packet_read(channel, &wanted) == 0;) {
        scoped_free char *name = text_format("%.*s", (int)wanted.head.length, wanted.body ?: "");
        char *key = call->lend(name, call->context);
        packet_write(channel, PACKET_KEY, key ?: "", key ? strlen(key) : 0);
        secret_free(key);
    }
    _exit(EXIT_SUCCESS);
}

/* Before ssh and the second thread, so that the child has no part of either. */
static int start_key_reader(struct relay *relay)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(ERR_REMOTE_FAILED, "cannot start the reader of keys");
    scoped_fd theirs = ends[1];
    relay->keys = ends[0];
    if ((relay->key_reader = child_fork(CHILD_OWN_SESSION)) < 0)
        return fail_errno(ERR_REMOTE_FAILED, "cannot start the reader of keys");
    if (relay->key_reader == 0)
        read_keys(relay->call, theirs);
    return json_object_set_new(relay->call->request, "lends", json_true());
}

static void *keep_sending(void *argument)
{
    struct relay *relay = argument;
    while (!relay->stopping) {
        struct pollfd watched[] = {
            {.fd = relay->wake, .events = POLLIN},
            {.fd = relay->signals, .events = POLLIN},
            {.fd = relay->room > 0 && !relay->input_ended ? relay->call->input : -1,
             .events = POLLIN},
            {.fd = relay->keys_ended ? -1 : relay->keys, .events = POLLIN},
        };
        poll(watched, COUNT(watched), -1);
        if (watched[0].revents)
            eventfd_read(relay->wake, &(eventfd_t){0});
        if (watched[1].revents)
            send_signal(relay);
        if (watched[2].revents && !relay->stopping)
            send_input(relay);
        if (watched[3].revents)
            send_key(relay);
    }
    return NULL;
}

static int start_sending(struct relay *relay)
{
    static const int forwarded[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; relay->call->forwards_signals && i < COUNT(forwarded); i++) {
        /* One that the caller ignores, as nohup does, stays ignored. */
        struct sigaction action;
        if (sigaction(forwarded[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&set, forwarded[i]);
    }
    relay->stopping = false;
    relay->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    relay->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    pthread_sigmask(SIG_BLOCK, &set, &relay->mask_before);
    if (relay->wake < 0 || relay->signals < 0 ||
        (errno = pthread_create(&relay->sender, NULL, keep_sending, relay)) != 0)
        return fail_errno(ERR_REMOTE_FAILED, "cannot start to relay input");
    relay->sending = true;
    if (relay->call->interactive && tcgetattr(STDIN_FILENO, &relay->modes_before) == 0) {
        struct termios raw = relay->modes_before;
        cfmakeraw(&raw);
        tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
    }
    return 0;
}

static void stop_sending(struct relay *relay)
{
    if (relay->sending) {
        relay->stopping = true;
        eventfd_write(relay->wake, 1);
        pthread_join(relay->sender, NULL);
        restore_terminal(relay);
        pthread_sigmask(SIG_SETMASK, &relay->mask_before, NULL);
    }
    relay->sending = false;
    fd_close(&relay->wake);
    fd_close(&relay->signals);
}

/* An answer may run git or a pager, so meanwhile this is one thread on an ordinary terminal. */
static int answer(struct relay *relay, const struct packet *packet)
{
    stop_sending(relay);
    json_auto_t *question = packet_json(packet);
    json_t *result = relay->call->answer(question, relay->call->context);
    json_auto_t *reply =
        result ? json_pack("{so}", "result", result) : json_pack("{so}", "error", error_to_json());
    packet_write_json(relay->link.to, PACKET_ANSWER, reply);
    return start_sending(relay);
}

/* The reader sees the end, and the number stays taken. */
static void end_output(int output)
{
    scoped_fd nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (nowhere >= 0 && output >= 0 && !isatty(output))
        dup2(nowhere, output);
}

static int deliver(int fd, const struct packet *packet)
{
    if (fd >= 0 && write_all(fd, packet->body, packet->head.length) < 0)
        return fail_errno(ERR_OUTPUT_FAILED, "cannot pass on the output");
    return 0;
}

static int receive(struct relay *relay, const struct packet *packet)
{
    switch (packet->head.type) {
    case PACKET_OUTPUT:
        if (packet->head.length == 0)
            end_output(relay->call->output);
        return deliver(relay->call->output, packet);
    case PACKET_ERRORS:
        return deliver(STDERR_FILENO, packet);
    case PACKET_JOURNAL:
        return deliver(relay->call->journal, packet);
    case PACKET_TAKEN:
        relay->room += packet_number(packet);
        return eventfd_write(relay->wake, 1);
    case PACKET_SIGNAL:
        relay->signalled_at = 0;
        return 0;
    case PACKET_ASK:
        return answer(relay, packet);
    case PACKET_KEY:
        packet_write(relay->keys, PACKET_KEY, packet->body, packet->head.length);
        return 0;
    default:
        return fail(ERR_HOST_INCOMPATIBLE, "the other machine sent an unknown packet");
    }
}

static void relay_close(struct relay *relay)
{
    /* The sender may be stuck in a write to ssh. */
    if (relay->link.ssh.pid > 0)
        kill(relay->link.ssh.pid, SIGKILL);
    stop_sending(relay);
    link_close(&relay->link);
    fd_close(&relay->keys);
    if (relay->key_reader > 0) {
        kill(relay->key_reader, SIGKILL);
        child_wait(relay->key_reader);
    }
}

static void describe_terminal(const struct call *call)
{
    struct winsize size = {0};
    bool output = call->output == STDOUT_FILENO && isatty(STDOUT_FILENO);
    ioctl(output ? STDOUT_FILENO : STDERR_FILENO, TIOCGWINSZ, &size);
    json_object_update_new(call->request, json_pack("{s[bbb]sisi}", "terminal", call->interactive,
                                                    output, isatty(STDERR_FILENO), "rows",
                                                    size.ws_row, "columns", size.ws_col));
}

int call_run(const struct machine *machine, const struct call *call)
{
    scoped(relay_close) struct relay relay = {.call = call,
                                              .link = LINK_INIT,
                                              .wake = -1,
                                              .signals = -1,
                                              .keys = -1,
                                              .room = WIRE_WINDOW};
    signal(SIGPIPE, SIG_IGN);
    describe_terminal(call);
    if ((call->lend && start_key_reader(&relay) < 0) || link_open(machine, &relay.link) < 0)
        return -1;
    /* If these fail, the missing greeting says why. */
    packet_write_json(relay.link.to, PACKET_REQUEST, call->request);
    if (call->input < 0)
        packet_write(relay.link.to, PACKET_INPUT, "", 0);
    if (link_await(machine, &relay.link) < 0 || start_sending(&relay) < 0)
        return -1;
    scoped(packet_free) struct packet packet = {0};
    while (packet_read(relay.link.from, &packet) == 0) {
        if (packet.head.type == PACKET_STATUS)
            return (int)(packet_number(&packet) & 0xff);
        if (receive(&relay, &packet) < 0)
            return -1;
    }
    /* The far end can no longer undo what its command did to this terminal. */
    if (call->interactive)
        write_all(STDOUT_FILENO, TERMINAL_TIDY, strlen(TERMINAL_TIDY));
    stop_sending(&relay);
    return link_fail(machine, &relay.link);
}
