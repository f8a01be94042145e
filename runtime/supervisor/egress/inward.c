/*
 * No NO_PROXY covers 127/8 or ::1 for every client, so some ask the corridor for the space itself.
 * They get a socket of the space's own network, through which nothing can leave.
 */
#include <arpa/inet.h>
#include <poll.h>

#include "policy/layout.h"
#include "runtime/base/clock.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/supervisor/egress/state.h"

bool is_space_itself(const char *id, const char *host)
{
    /* Every client keeps these two from its proxy, and the corridor is known to refuse them. */
    if (text_equal(host, "localhost") || text_equal(host, "127.0.0.1"))
        return false;
    struct address address;
    if (!address_parse(host, &address))
        return text_equal(host, id) || name_is_under(host, "localhost");
    return address_is_loopback(&address) || text_equal(host, "0.0.0.0") || text_equal(host, "::") ||
           inet_addr(host) == htonl(space_address(id));
}

static void on_step(evutil_socket_t fd, short what, void *argument);

static void follow(struct connection *connection, int progress)
{
    struct loopback_dial *dial = &connection->inward;
    if (progress < 0) {
        connection_fail(connection, connection->refusal, REMEDY_NONE, VERDICT_REFUSED);
    } else if (progress > 0) {
        connection->socket = fd_take(&dial->fd);
        hand_over(connection);
    } else {
        struct timeval limit = timeval_from_ms(dial->timeout_ms);
        event_assign(&connection->wait, connection->gate->egress->setup.base, dial->fd,
                     dial->events == POLLIN ? EV_READ : EV_WRITE, on_step, connection);
        event_add(&connection->wait, &limit);
    }
}

static void on_step(evutil_socket_t fd, short what, void *argument)
{
    (void)fd;
    struct connection *connection = argument;
    follow(connection, loopback_step(&connection->inward, what & (EV_READ | EV_WRITE)));
}

void inward_start(struct connection *connection)
{
    const struct egress_setup *setup = &connection->gate->egress->setup;
    const char *host = connection->target.host;
    struct address *address = &connection->inward_address;
    bool exact = address_parse(text_equal(host, setup->id) ? "127.0.1.1" : host, address);
    follow(connection, loopback_begin_at(&connection->inward, setup->ask_inside, setup->context,
                                         exact ? address : NULL, connection->target.port));
}
