/* A connection past the cap waits for a slot. It has no descriptor yet, and nothing is looked up.
 */
#include "runtime/base/clock.h"
#include "runtime/supervisor/egress/state.h"

static void leave_queue(struct connection *connection)
{
    TAILQ_REMOVE(&connection->gate->queue, connection, queue_link);
    connection->gate->queue_length--;
}

static void on_turn(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct connection *connection = argument;
    struct gate *gate = connection->gate;
    event_del(&connection->wait);
    if (connection->has_slot) {
        connection_proceed(connection);
        return;
    }
    gate->egress
        ->cap_hits[gate->listener == LISTENER_WINDOW ? EGRESS_CAP_WINDOW : EGRESS_CAP_TUNNELS]++;
    connection_fail(connection, "deny:too-many-tunnels", REMEDY_NONE, VERDICT_BUSY);
}

void slot_request(struct connection *connection)
{
    struct gate *gate = connection->gate;
    evtimer_assign(&connection->wait, gate->egress->setup.base, on_turn, connection);
    if (gate->connection_count < gate->max_connections) {
        gate->connection_count++;
        connection->has_slot = true;
        connection_proceed(connection);
        return;
    }
    TAILQ_INSERT_TAIL(&gate->queue, connection, queue_link);
    struct timeval patience = timeval_from_ms(GATE_TURN_MS);
    /* An honest gate process has no more clients than this. */
    if (++gate->queue_length > gate->egress->max_corridor)
        on_turn(-1, 0, connection);
    else
        evtimer_add(&connection->wait, &patience);
}

/* The next one goes on from the loop, since the caller may be ending one after another. */
void slot_release(struct connection *connection)
{
    struct connection *next = TAILQ_FIRST(&connection->gate->queue);
    event_del(&connection->wait);
    if (!connection->has_slot) {
        leave_queue(connection);
    } else if (!next) {
        connection->gate->connection_count--;
    } else {
        leave_queue(next);
        next->has_slot = true;
        event_active(&next->wait, EV_TIMEOUT, 0);
    }
}
