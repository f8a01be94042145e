/*
 * The far end. It forks the verb, and turns the verb's streams into packets and back. It never
 * blocks, so a signal gets through however full the streams are. When the client goes, the verb
 * is killed, which every verb is built to survive.
 */
#include <event2/buffer.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "runtime/base/child.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/output.h"
#include "runtime/cli/remote/ssh_server.h"
#include "runtime/cli/remote/wire.h"
#include "runtime/host/secrets/lent.h"

/* The verb's descriptors, by number. */
enum stream {
    INPUT,
    OUTPUT,
    ERRORS,
    JOURNAL = JOURNAL_FD,
    QUESTIONS,
    STREAM_COUNT,
};

static const enum packet_type packet_of[] = {
    [OUTPUT] = PACKET_OUTPUT,
    [ERRORS] = PACKET_ERRORS,
    [JOURNAL] = PACKET_JOURNAL,
};

struct server {
    pid_t verb;
    int ended; /* its pidfd */
    int ours[STREAM_COUNT];
    int terminal;
    struct evbuffer *from_client, *to_client, *input;
    bool input_ended;
    struct lender lender;
    int borrower;   /* the one that is being served, or -1 */
    bool key_asked; /* for it, of the client */
    bool ready;     /* it has been told so */
};

static void queue(struct server *server, enum packet_type type, const void *body, size_t length)
{
    evbuffer_add(server->to_client, &(struct packet_head){type, length},
                 sizeof(struct packet_head));
    evbuffer_add(server->to_client, body, length);
}

static int open_terminal(struct server *server, const json_t *request, bool interactive)
{
    struct winsize size = {
        .ws_row = json_integer_value(json_object_get(request, "rows")),
        .ws_col = json_integer_value(json_object_get(request, "columns")),
    };
    struct termios modes;
    int slave;
    if (openpty(&server->terminal, &slave, NULL, NULL, &size) < 0 || tcgetattr(slave, &modes) < 0)
        return -1;
    modes.c_iflag |= IUTF8;
    /* Unless it is raw, the client's terminal turns LF into CRLF itself. */
    if (!interactive)
        modes.c_oflag &= ~(tcflag_t)OPOST;
    return tcsetattr(slave, TCSANOW, &modes) < 0 ? -1 : slave;
}

/* A terminal wherever the caller has one. After a failure the process ends, and so closes all. */
static int open_streams(struct server *server, const json_t *request, int theirs[STREAM_COUNT])
{
    const json_t *terminals = json_object_get(request, "terminal");
    int slave = -1;
    for (int i = 0; i < STREAM_COUNT; i++) {
        int ends[2];
        if (json_is_true(json_array_get(terminals, i))) {
            if (slave < 0 && (slave = open_terminal(server, request, i == INPUT)) < 0)
                return -1;
            bool shares_output = i == ERRORS && json_is_true(json_array_get(terminals, OUTPUT));
            server->ours[i] = shares_output ? -1 : dup(server->terminal);
            theirs[i] = dup(slave);
        } else if ((i == QUESTIONS ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)
                                   : pipe2(ends, O_CLOEXEC)) < 0) {
            return -1;
        } else {
            server->ours[i] = ends[i == INPUT];
            theirs[i] = ends[i != INPUT];
        }
        if (i != QUESTIONS)
            set_nonblocking(server->ours[i]);
    }
    fd_close(&slave);
    return 0;
}

static _Noreturn void become_verb(const json_t *request, int theirs[STREAM_COUNT])
{
    if (child_place_fds(theirs, STREAM_COUNT) < 0 || fcntl(JOURNAL, F_SETFD, FD_CLOEXEC) < 0 ||
        fcntl(QUESTIONS, F_SETFD, FD_CLOEXEC) < 0)
        _exit(EXIT_OWN_FAILURE);
    close_all_but((int[]){JOURNAL, QUESTIONS}, 2);
    if (isatty(STDIN_FILENO))
        ioctl(STDIN_FILENO, TIOCSCTTY, 0);
    exit(ssh_server_run(request, QUESTIONS));
}

static int start_verb(struct server *server, const json_t *request)
{
    int theirs[STREAM_COUNT];
    if (open_streams(server, request, theirs) < 0 ||
        (server->verb = child_fork(CHILD_OWN_SESSION)) < 0)
        return -1;
    if (server->verb == 0)
        become_verb(request, theirs);
    for (int i = 0; i < STREAM_COUNT; i++)
        fd_close(&theirs[i]);
    return server->ended = (int)syscall(SYS_pidfd_open, server->verb, 0);
}

/* Without it the command still runs, and a key that cannot be borrowed is reported as stale. */
static void begin_lending(struct server *server)
{
    scoped(store_close) struct store store = STORE_INIT;
    if (store_open(&store, NULL) == 0)
        lender_open(&store, &server->lender);
}

static int lending_fd(const struct server *server)
{
    if (server->key_asked)
        return -1;
    return server->borrower >= 0 ? server->borrower : server->lender.listener;
}

/*
 * This process runs on while its client is suspended. So a new borrower hears that we are ready
 * only once the client has answered for LENDER_READY, which is no key's name.
 */
static void serve_borrower(struct server *server)
{
    if (server->borrower < 0) {
        server->borrower =
            accept4(server->lender.listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        server->ready = false;
    }
    char name[128] = LENDER_READY;
    ssize_t length = recv(server->borrower, name, sizeof name, 0);
    /* One that has given up meanwhile reads as closed. */
    if (length < 0 && errno == EAGAIN && !server->ready)
        length = (ssize_t)strlen(name);
    server->key_asked = length > 0;
    if (server->key_asked)
        queue(server, PACKET_KEY, name, (size_t)length);
    else
        fd_close(&server->borrower);
}

static void lend_key(struct server *server, const struct packet *packet)
{
    server->key_asked = false;
    if (!server->ready) {
        server->ready = true;
        send(server->borrower, LENDER_READY, strlen(LENDER_READY), MSG_NOSIGNAL);
        return;
    }
    send(server->borrower, packet->body, packet->head.length, MSG_NOSIGNAL);
    explicit_bzero(packet->body, packet->head.length);
    fd_close(&server->borrower);
}

static void obey(struct server *server, const struct packet *packet)
{
    if (packet->head.type == PACKET_INPUT) {
        evbuffer_add(server->input, packet->body, packet->head.length);
        server->input_ended = packet->head.length == 0;
    } else if (packet->head.type == PACKET_RESIZE &&
               packet->head.length == sizeof(struct winsize)) {
        ioctl(server->terminal, TIOCSWINSZ, packet->body);
    } else if (packet->head.type == PACKET_SIGNAL) {
        kill(server->verb, (int)packet_number(packet));
        queue(server, PACKET_SIGNAL, "", 0);
    } else if (packet->head.type == PACKET_ANSWER) {
        packet_write(server->ours[QUESTIONS], PACKET_ANSWER, packet->body, packet->head.length);
    } else if (packet->head.type == PACKET_KEY && server->key_asked) {
        lend_key(server, packet);
    }
}

/* False once the client is gone. */
static bool read_client(struct server *server)
{
    char bytes[WIRE_CHUNK];
    ssize_t got = read(STDIN_FILENO, bytes, sizeof bytes);
    if (got <= 0)
        return got < 0 && (errno == EAGAIN || errno == EINTR);
    evbuffer_add(server->from_client, bytes, (size_t)got);
    struct packet packet;
    while (evbuffer_copyout(server->from_client, &packet.head, sizeof packet.head) ==
           sizeof packet.head) {
        size_t whole = sizeof packet.head + packet.head.length;
        if (evbuffer_get_length(server->from_client) < whole)
            return packet.head.length <= WIRE_MAX_BODY;
        packet.body =
            (char *)evbuffer_pullup(server->from_client, (ssize_t)whole) + sizeof packet.head;
        obey(server, &packet);
        evbuffer_drain(server->from_client, whole);
    }
    return true;
}

static void feed_verb(struct server *server)
{
    int taken = evbuffer_write(server->input, server->ours[INPUT]);
    if (taken > 0)
        queue(server, PACKET_TAKEN, &(uint32_t){taken}, sizeof(uint32_t));
    else if (errno != EAGAIN && errno != EINTR)
        fd_close(&server->ours[INPUT]);
}

/* False when the stream had nothing. */
static bool read_verb(struct server *server, enum stream stream)
{
    char bytes[WIRE_CHUNK];
    ssize_t got = server->ours[stream] < 0 ? 0 : read(server->ours[stream], bytes, sizeof bytes);
    if (got > 0 || (got == 0 && server->ours[stream] >= 0))
        queue(server, packet_of[stream], bytes, (size_t)got);
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
        fd_close(&server->ours[stream]);
    return got > 0;
}

/* What the verb printed before goes first. A process that it left behind could print for ever. */
static void drain_verb(struct server *server)
{
    for (enum stream stream = OUTPUT; stream <= JOURNAL; stream++)
        for (int turn = 0; turn < 64 && read_verb(server, stream); turn++)
            continue;
}

static void pass_question(struct server *server)
{
    scoped(packet_free) struct packet packet = {0};
    drain_verb(server);
    if (packet_read(server->ours[QUESTIONS], &packet) == 0)
        queue(server, PACKET_ASK, packet.body, packet.head.length);
    else
        fd_close(&server->ours[QUESTIONS]);
}

/* True when the verb has ended, false when the client has. */
static bool relay(struct server *server)
{
    enum {
        CLIENT_IN = STREAM_COUNT,
        CLIENT_OUT,
        ENDED,
        LENDING,
        WATCH_COUNT
    };
    for (;;) {
        size_t unsent = evbuffer_get_length(server->to_client);
        bool has_input = evbuffer_get_length(server->input) > 0;
        if (server->input_ended && !has_input)
            fd_close(&server->ours[INPUT]);
        struct pollfd watched[WATCH_COUNT] = {
            [INPUT] = {.fd = has_input ? server->ours[INPUT] : -1, .events = POLLOUT},
            [CLIENT_IN] = {.fd = STDIN_FILENO, .events = POLLIN},
            [CLIENT_OUT] = {.fd = unsent ? STDOUT_FILENO : -1, .events = POLLOUT},
            [ENDED] = {.fd = server->ended, .events = POLLIN},
            [LENDING] = {.fd = lending_fd(server), .events = POLLIN},
        };
        for (int i = OUTPUT; i < STREAM_COUNT; i++)
            watched[i] = (struct pollfd){unsent < 4 * WIRE_CHUNK ? server->ours[i] : -1, POLLIN, 0};
        poll(watched, WATCH_COUNT, -1);
        if (watched[ENDED].revents)
            return true;
        if ((watched[CLIENT_IN].revents && !read_client(server)) ||
            (watched[CLIENT_OUT].revents && evbuffer_write(server->to_client, STDOUT_FILENO) < 0 &&
             errno != EAGAIN))
            return false;
        if (watched[INPUT].revents)
            feed_verb(server);
        for (enum stream stream = OUTPUT; stream <= JOURNAL; stream++)
            if (watched[stream].revents)
                read_verb(server, stream);
        if (watched[QUESTIONS].revents)
            pass_question(server);
        if (watched[LENDING].revents)
            serve_borrower(server);
    }
}

static int finish(struct server *server)
{
    if (!relay(server))
        kill(server->verb, SIGKILL);
    lender_close(&server->lender);
    fd_close(&server->borrower);
    uint32_t code = (uint32_t)child_wait(server->verb);
    drain_verb(server);
    queue(server, PACKET_STATUS, &code, sizeof code);
    return write_all(STDOUT_FILENO, evbuffer_pullup(server->to_client, -1),
                     evbuffer_get_length(server->to_client));
}

static int serve(void)
{
    scoped(packet_free) struct packet packet = {0};
    scoped_free char *greeting = text_format(WIRE_GREETING "%c", WIRE_VERSION);
    if (write_all(STDOUT_FILENO, greeting, strlen(greeting)) < 0 ||
        packet_read(STDIN_FILENO, &packet) < 0 || packet.head.type != PACKET_REQUEST)
        return fail(ERR_USAGE, SERVE_OPTION " is for `spacerun --host` on another machine");
    json_auto_t *request = packet_json(&packet);
    struct server server = {.terminal = -1, .lender = LENDER_INIT, .borrower = -1};
    if (json_is_true(json_object_get(request, "lends")))
        begin_lending(&server);
    if (start_verb(&server, request) < 0) {
        error_set_errno(ERR_REMOTE_FAILED, "cannot start the command");
        lender_close(&server.lender);
        return -1;
    }
    signal(SIGPIPE, SIG_IGN);
    set_nonblocking(STDOUT_FILENO);
    server.from_client = evbuffer_new();
    server.to_client = evbuffer_new();
    server.input = evbuffer_new();
    int result = finish(&server);
    evbuffer_free(server.from_client);
    evbuffer_free(server.to_client);
    evbuffer_free(server.input);
    return result < 0 ? fail_errno(ERR_REMOTE_FAILED, "the caller has gone") : 0;
}

int ssh_server_main(void)
{
    if (serve() == 0)
        return EXIT_SUCCESS;
    print_error(false);
    return EXIT_FAILURE;
}
