/* The corridor's listeners, and the first two rows of its decisions. The supervisor has the rest.
 */
#include "gatekeeper/corridor/corridor.h"

#include <netinet/in.h>

#include "gatekeeper/dns/names.h"
#include "gatekeeper/dns/resolver.h"
#include "gatekeeper/io/socket.h"
#include "policy/layout.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

static struct corridor corridor;

void corridor_ask(struct claim *claim, enum tunnel_kind kind, const struct target *target)
{
    struct corridor_open open = {.id = claim_open(claim), .kind = kind, .port = target->port};
    text_put(open.host, sizeof open.host, "%s", target->host);
    gate_channel_send(CORRIDOR_OPEN, &open, sizeof open);
}

void corridor_give_up(struct claim *claim, enum tunnel_ending ending, int error)
{
    struct corridor_end end = {claim_close(claim), ending, (uint16_t)error};
    if (end.id)
        gate_channel_send(CORRIDOR_END, &end, sizeof end);
}

static void on_request(struct http_exchange *exchange)
{
    const struct http_head *request = &exchange->request;
    struct target target;
    if (!text_equal(request->method, "CONNECT")) {
        plain_request(exchange);
    } else if (!target_split(request->target, strlen(request->target), &target)) {
        gate_channel_note((struct gate_note){.kind = NOTE_MALFORMED});
        exchange->close = true;
        http_answer(exchange, 400, "x-gatekeeper-reason: refused\r\n", NULL);
    } else {
        struct buffer early;
        int client = http_take_client(exchange, &early);
        tunnel_open(&corridor, TUNNEL_CONNECT, &target, client, early);
    }
}

static bool find_destination(int socket, struct target *target)
{
    struct sockaddr_in local = {0};
    if (getsockname(socket, (struct sockaddr *)&local, &(socklen_t){sizeof local}) < 0)
        return false;
    uint32_t address = ntohl(local.sin_addr.s_addr);
    struct gate_note note = {.kind = NOTE_NOT_A_NAME, .port = ntohs(local.sin_port)};
    evutil_inet_ntop(AF_INET, &local.sin_addr, note.text, sizeof note.text);
    const char *host = is_made_up(address) ? made_up_name(address) : note.text;
    target->port = note.port;
    if (host && target->port != 0)
        return text_put(target->host, sizeof target->host, "%s", host);
    gate_channel_note(note);
    return false;
}

static void serve_transparent(struct http_server *server, int socket)
{
    struct target target = {0};
    if (find_destination(socket, &target)) {
        tunnel_open(&corridor, TUNNEL_TRANSPARENT, &target, socket, (struct buffer){0});
        return;
    }
    socket_reset(&socket);
    http_server_release(server);
}

static void on_transparent(void *unused, int socket)
{
    (void)unused;
    http_server_admit(corridor.server, socket, serve_transparent);
}

static void serve_service(struct http_server *server, int socket)
{
    (void)server;
    struct sockaddr_in6 local = {0}; /* IPv4 has its port in the same place */
    getsockname(socket, (struct sockaddr *)&local, &(socklen_t){sizeof local});
    tunnel_open(&corridor, TUNNEL_SERVICE, &(struct target){.port = ntohs(local.sin6_port)}, socket,
                (struct buffer){0});
}

static void on_service(void *unused, int socket)
{
    (void)unused;
    http_server_admit(corridor.server, socket, serve_service);
}

static const struct http_hooks hooks = {
    .request = on_request,
    .dial = plain_dial,
    .failure = plain_failure,
    .end = plain_end,
    .trouble = gate_channel_note_trouble,
};

static void on_order(struct message *message, const union gate_order *body)
{
    for (size_t i = 0; message->type == CORRIDOR_SERVICE && i < message->fd_count; i++)
        socket_accept_all(corridor.base, fd_take(&message->fds[i]), on_service, NULL);
    if (message->type != CORRIDOR_SETUP || message->fd_count == 0 || corridor.server)
        return;
    /* No pool: each plain request is judged, and so has a connection of its own. */
    corridor.server = http_server_new(&(struct http_setup){
        .base = corridor.base,
        .hooks = &hooks,
        .max_connections = body->setup.max_connections,
        .reply_ms = HTTP_SILENCE_MS,
        .silence_ms = HTTP_SILENCE_MS,
        .turn_ms = GATE_TURN_MS,
        .response_head_limit = HTTP_RESPONSE_HEAD_LIMIT,
    });
    http_server_listen(corridor.server, fd_take(&message->fds[0]));
    if (message->fd_count < 4)
        return;
    socket_accept_all(corridor.base, fd_take(&message->fds[1]), on_transparent, NULL);
    resolver_start(corridor.base, fd_take(&message->fds[2]), fd_take(&message->fds[3]),
                   body->setup.address);
}

int corridor_serve(int channel)
{
    corridor.base = gate_channel_open(channel, ROLE_CORRIDOR, on_order);
    return corridor.base ? gate_channel_serve() : EXIT_FAILURE;
}
