/*
 * A gate process usually gets the socket itself. For an https:// request, and for a request to a
 * parent proxy, it gets one end of a pair instead. The other end is the window's, which
 * adds TLS, or the supervisor's own. The supervisor keeps a copy of all three, to cut them.
 */
#include "runtime/base/text.h"
#include "runtime/supervisor/egress/state.h"

bool is_request_to_parent(const struct connection *connection)
{
    return connection->kind == TUNNEL_HTTP && connection->via_parent.port &&
           connection->gate->egress->parent->kind == PARENT_HTTP;
}

static bool needs_server_name_check(const struct connection *connection)
{
    /* Whoever allows an address allows every site there. */
    return !is_users_choice(connection) && connection->target.port == HTTPS_PORT &&
           !rules_are_open(connection->gate->egress->rules) && !connection->refusal &&
           !address_parse(connection->target.host, &(struct address){0});
}

static void give(const struct connection *connection, int socket)
{
    struct gate_socket given = {.id = connection->id,
                                .check_server_name = needs_server_name_check(connection)};
    egress_channel_send(&connection->gate->channel, GATE_SOCKET, &given, sizeof given, &socket, 1);
}

static void give_through_window(struct connection *connection)
{
    struct window_encrypt order = {.id = connection->id};
    text_put(order.host, sizeof order.host, "%s", connection->target.host);
    connection->awaits_window = false;
    egress_channel_send(&connection->gate->egress->window.channel, WINDOW_ENCRYPT, &order,
                        sizeof order, (int[]){connection->pair[1], connection->socket}, 2);
    give(connection, connection->pair[0]);
}

void hand_over(struct connection *connection)
{
    struct egress *egress = connection->gate->egress;
    int *pair = connection->pair;
    if (connection->kind != TUNNEL_HTTPS && !is_request_to_parent(connection)) {
        give(connection, connection->socket);
    } else if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0) {
        connection_fail(connection, "failed:EMFILE", REMEDY_NONE, VERDICT_UNREACHABLE);
    } else if (connection->kind != TUNNEL_HTTPS) {
        connection->parent_request = parent_request_start(&(struct parent_request_setup){
            .base = egress->setup.base,
            .parent = egress->parent,
            .gate = pair[1],
            .socket = connection->socket,
            .target = &connection->target,
            .asked = &connection->via_parent,
        });
        give(connection, pair[0]);
    } else if (egress->window.channel.fd >= 0) {
        give_through_window(connection);
    } else {
        connection->awaits_window = true;
        window_summon(egress);
    }
}

void hand_over_waiting(struct egress *egress)
{
    for (struct connection *each = LIST_FIRST(&egress->corridor.connections), *next; each;
         each = next) {
        next = LIST_NEXT(each, link);
        if (each->awaits_window && egress->window.channel.fd >= 0)
            give_through_window(each);
        else if (each->awaits_window)
            connection_fail(each, "failed:window-start", REMEDY_NONE, VERDICT_UNREACHABLE);
    }
}
