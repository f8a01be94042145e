/* What end-to-end tests reach only slowly: deadlines, and the limits of the gatekeeper's tables. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <sys/socket.h>

#include "gatekeeper/corridor/hello.h"
#include "gatekeeper/dns/names.h"
#include "gatekeeper/http/relay.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

static int socket_pair(int *ours)
{
    int ends[2];
    cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    *ours = ends[0];
    return ends[1];
}

static void expect_text_then_end(int socket, const char *expected)
{
    char text[512] = "";
    cr_expect_geq(recv(socket, text, sizeof text - 1, 0), 0);
    cr_expect_str_eq(text, expected);
    cr_expect_eq(recv(socket, text, 1, 0), 0);
}

static void note_done(void *done, struct splice_outcome outcome)
{
    *(bool *)done = !outcome.upstream_error && !outcome.refused;
}

Test(splice, silence_closes_both_ends)
{
    struct event_base *base = event_base_new();
    scoped_fd client = -1;
    scoped_fd upstream = -1;
    bool done = false;
    struct splice_setup setup = {.client = socket_pair(&client),
                                 .upstream = socket_pair(&upstream),
                                 .silence_ms = 20,
                                 .done = note_done,
                                 .context = &done};
    buffer_add_text(&setup.to_client, "first");
    splice_start(base, &setup);
    event_base_dispatch(base);
    cr_expect(done);
    expect_text_then_end(client, "first");
    expect_text_then_end(upstream, "");
    event_base_free(base);
}

struct mute_upstream {
    struct event_base *base;
    const char *says;
    int socket;
};

static void forward(struct http_exchange *exchange)
{
    http_forward(exchange, 1);
}

static void dial(struct http_exchange *exchange)
{
    struct mute_upstream *upstream = exchange->context;
    http_connected(exchange, socket_pair(&upstream->socket), NULL, 1);
    send(upstream->socket, upstream->says, strlen(upstream->says), 0);
}

static void answer_late(struct http_exchange *exchange, const struct http_failure *failure)
{
    cr_expect(failure->timed_out);
    http_answer(exchange, 504, "", NULL);
}

static void hang_up(struct http_exchange *exchange)
{
    event_base_loopbreak(((struct mute_upstream *)exchange->context)->base);
}

static void expect_relayed(const char *upstream_says, const char *client_gets)
{
    static const struct http_hooks hooks = {
        .request = forward, .dial = dial, .failure = answer_late, .end = hang_up};
    static const char request[] = "GET / HTTP/1.1\r\nConnection: close\r\n\r\n";
    struct mute_upstream upstream = {event_base_new(), upstream_says, -1};
    scoped_free struct http_server *server =
        http_server_new(&(struct http_setup){.base = upstream.base,
                                             .hooks = &hooks,
                                             .context = &upstream,
                                             .max_connections = 1,
                                             .reply_ms = 50,
                                             .silence_ms = 50,
                                             .response_head_limit = 1024});
    scoped_fd client = -1;
    http_server_serve(server, socket_pair(&client));
    send(client, request, sizeof request - 1, 0);
    event_base_dispatch(upstream.base);
    expect_text_then_end(client, client_gets);

    fd_close(&client);
    event_base_dispatch(upstream.base);
    close(upstream.socket);
    event_base_free(upstream.base);
}

Test(relay, silence_before_the_response_is_answered)
{
    expect_relayed("HTTP/1.1 200 OK\r\nhalf", "HTTP/1.1 504 Gateway Timeout\r\n"
                                              "content-length: 0\r\nConnection: close\r\n\r\n");
}

Test(relay, silence_within_the_response_cuts_it_short)
{
    expect_relayed("HTTP/1.1 200 OK\r\n\r\nhalf",
                   "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n"
                   "Connection: close\r\n\r\n4\r\nhalf\r\n");
}

/* Answers once on each connection, and closes a connection just as it is used again. */
struct fickle_upstream {
    struct mute_upstream last;
    int dials;
};

static void dial_again(struct http_exchange *exchange)
{
    struct fickle_upstream *upstream = exchange->context;
    upstream->dials++;
    fd_close(&upstream->last.socket);
    dial(exchange);
}

static void close_on_reuse(struct http_exchange *exchange)
{
    shutdown(((struct fickle_upstream *)exchange->context)->last.socket, SHUT_WR);
}

static bool is_sent_twice(const char *method)
{
    static const struct http_hooks hooks = {
        .request = forward, .dial = dial_again, .reused = close_on_reuse, .end = hang_up};
    struct event_base *base = event_base_new();
    struct fickle_upstream upstream = {{base, "HTTP/1.1 204 \r\n\r\n", -1}, 0};
    scoped_free struct http_server *server =
        http_server_new(&(struct http_setup){.base = base,
                                             .hooks = &hooks,
                                             .context = &upstream,
                                             .max_connections = 2,
                                             .max_idle = 1,
                                             .idle_ms = 60000,
                                             .response_head_limit = 1024});
    scoped_fd client = -1;
    http_server_serve(server, socket_pair(&client));
    for (int round = 0; round < 2; round++) {
        dprintf(client, "%s / HTTP/1.1\r\n\r\n", round ? method : "GET");
        event_base_dispatch(base);
    }
    fd_close(&client);
    http_server_drain(server, 1);
    event_base_dispatch(base);
    fd_close(&upstream.last.socket);
    event_base_free(base);
    return upstream.dials == 2;
}

Test(relay, only_an_idempotent_request_is_sent_twice)
{
    static const char *const twice[] = {"DELETE", "GET", "HEAD", "OPTIONS", "PUT"};
    static const char *const once[] = {"LOCK", "PATCH", "POST"};
    for (size_t i = 0; i < COUNT(twice); i++)
        cr_expect(is_sent_twice(twice[i]), "%s", twice[i]);
    for (size_t i = 0; i < COUNT(once); i++)
        cr_expect_not(is_sent_twice(once[i]), "%s", once[i]);
}

Test(head, refuses_each_byte_that_would_end_a_name_a_value_or_a_target)
{
    scoped(http_head_free) struct http_head head = {0};
    for (int c = 1; c < 256; c++) {
        const char text[] = {'a', (char)c, 'b', '\0'};
        bool ends_line = c == '\n' || c == '\r', ends_word = ends_line || c == ' ' || c == '\t';
        cr_expect_eq(http_add_header(&head, text, "v"), !ends_word && c != ':', "name, %#x", c);
        cr_expect_eq(http_add_header(&head, "n", text), !ends_line, "value, %#x", c);
        cr_expect_eq(http_set_target(&head, text), !ends_word, "target, %#x", c);
    }
    cr_expect_not(http_add_header(&head, "", "v") || http_set_target(&head, ""));
}

Test(made_up_names, a_name_in_use_outlasts_a_flood_and_an_idle_one_does_not)
{
    uint32_t busy = made_up_address("busy.example"), idle = made_up_address("idle.example");
    for (int i = 0; i < 20000; i++) {
        char name[32];
        text_put(name, sizeof name, "n%d.example", i);
        cr_assert_str_eq(made_up_name(made_up_address(name)), name);
        cr_assert_str_eq(made_up_name(busy), "busy.example");
    }
    cr_expect_null(made_up_name(idle));
}

Test(made_up_names, a_thousand_names_keep_their_addresses)
{
    uint32_t addresses[1000];
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < COUNT(addresses); i++) {
            char name[32];
            text_put(name, sizeof name, "host-%zu.example.org", i);
            if (pass == 0)
                addresses[i] = made_up_address(name);
            else
                cr_assert(text_equal(made_up_name(addresses[i]), name), "%s", name);
        }
    }
}

Test(hello, one_that_never_ends_is_refused)
{
    static const char record[5 + 16384] = "\x16\3\1\x40\0"
                                          "\1\xff\xff\xff";
    scoped(hello_check_free) struct hello_check check = {0};
    scoped(buffer_free) struct buffer sent = {0};
    for (int i = 1; i <= 8; i++) {
        buffer_add(&sent, record, sizeof record);
        cr_assert_eq(hello_inspect(&check, "a.example", buffer_bytes(&sent), buffer_length(&sent)),
                     i < 8 ? INSPECTION_NEEDS_MORE : INSPECTION_REFUSED);
    }
}
