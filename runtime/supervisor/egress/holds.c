/*
 * G18: when a refusal is told. The moment must not depend on the reason.
 *
 * A refused connection first waits for a slot, as an allowed one does. With --ask it is then held,
 * with no slot, until a fixed time after it came: one that is denied, does not resolve or found no
 * room for its question waits just as long as one whose question nobody answers. Only the user's
 * "no" ends that wait early.
 */
#include "runtime/base/clock.h"
#include "runtime/supervisor/egress/state.h"

#define HOLD_MS 60000
#define CLIENTS_PER_HOLD 4 /* the rest of the corridor's places stay free for allowed traffic */

static void on_hold_over(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct connection *connection = argument;
    if (connection->is_refused) {
        connection_dismiss(connection, VERDICT_REFUSED);
        return;
    }
    hold_leave(connection);
    slot_request(connection);
}

void hold_or_refuse(struct connection *connection)
{
    struct egress *egress = connection->gate->egress;
    connection->is_refused = true;
    if (!may_be_asked_about(connection) || rules_decline(egress->rules, &connection->target) ||
        egress->held_count >= egress->max_corridor / CLIENTS_PER_HOLD) {
        connection_dismiss(connection, VERDICT_REFUSED);
        return;
    }
    slot_release(connection);
    connection->has_slot = false;
    connection->is_held = true;
    egress->held_count++;
    int64_t left = connection->came + HOLD_MS - monotonic_ms();
    struct timeval rest = timeval_from_ms(left > 0 ? left : 0);
    evtimer_assign(&connection->wait, egress->setup.base, on_hold_over, connection);
    evtimer_add(&connection->wait, &rest);
}

void hold_end_soon(struct connection *connection)
{
    if (connection->is_held)
        event_active(&connection->wait, EV_TIMEOUT, 0);
}

void hold_leave(struct connection *connection)
{
    event_del(&connection->wait);
    connection->is_held = false;
    connection->gate->egress->held_count--;
}
