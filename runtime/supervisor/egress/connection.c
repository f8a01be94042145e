/*
 * Every socket that leaves a space is made here. The name is looked up once, every address of the
 * answer is checked, the journal has the destination, and only then are those same addresses
 * dialled. The supervisor keeps a copy of the socket, through which it can always cut it.
 */
#include "runtime/base/confined.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/supervisor/egress/state.h"

static bool is_window(const struct connection *connection)
{
    return connection->gate->listener == LISTENER_WINDOW;
}

bool is_users_choice(const struct connection *connection)
{
    return is_window(connection) || connection->kind == TUNNEL_SERVICE;
}

struct ruling connection_ruling(const struct connection *connection)
{
    const json_t *now = connection->gate->egress->rules;
    bool plain_http = connection->kind == TUNNEL_HTTP;
    if (connection->kind == TUNNEL_SERVICE)
        return service_ruling(connection);
    if (connection->has_pass && !rules_decline(now, &connection->target))
        return rules_judge_as_listed(now, &connection->target, plain_http);
    return rules_judge(now, &connection->target, plain_http);
}

struct connection *connection_find(const struct gate *gate, uint32_t id)
{
    struct connection *connection = LIST_FIRST(&gate->connections);
    while (connection && connection->id != id)
        connection = LIST_NEXT(connection, link);
    return connection;
}

void connection_end(struct connection *connection)
{
    struct gate *gate = connection->gate;
    if (connection->unanswered)
        question_left_unanswered(connection);
    if (connection->is_held)
        hold_leave(connection);
    else
        slot_release(connection);
    confined_close(&connection->inward.fd);
    lookup_cancel(&connection->lookup);
    dial_free(connection->dial);
    handshake_free(connection->handshake);
    parent_request_free(connection->parent_request);
    if (connection->kind == TUNNEL_HTTPS)
        egress_channel_recall(&gate->egress->window.channel, WINDOW_ENCRYPT, connection->id);
    if (connection->pair[0] >= 0) {
        shutdown(connection->pair[0], SHUT_RDWR);
        confined_close(&connection->pair[0]);
        confined_close(&connection->pair[1]);
    }
    if (connection->socket >= 0) {
        egress_channel_recall(&gate->channel, GATE_SOCKET, connection->id);
        /* Else a gate process could say that it is done, and keep a socket that nobody can cut. */
        shutdown(connection->socket, SHUT_RDWR);
        const struct linger at_once = {.l_onoff = 1};
        if (connection->drops_unsent)
            setsockopt(connection->socket, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
        confined_close(&connection->socket);
    }
    LIST_REMOVE(connection, link);
    gate->egress->last_use = monotonic_ms();
    free(connection);
}

static struct event_record record_of(const struct connection *connection, const char *decision)
{
    bool is_service = connection->kind == TUNNEL_SERVICE;
    return (struct event_record){.listener =
                                     is_service ? LISTENER_SERVICE : connection->gate->listener,
                                 .host = connection->target.host,
                                 .port = connection->target.port,
                                 .decision = decision};
}

void connection_record(const struct connection *connection, const char *decision)
{
    connection_record_refusal(connection, decision, REMEDY_NONE);
}

void connection_record_refusal(const struct connection *connection, const char *decision,
                               enum remedy remedy)
{
    struct event_record record = record_of(connection, decision);
    record.remedy = remedy;
    egress_record(connection->gate->egress, &record);
}

static void send_verdict(const struct connection *connection, enum gate_verdict verdict)
{
    struct gate_refused refused = {.id = connection->id, .verdict = verdict};
    egress_channel_send(&connection->gate->channel, GATE_REFUSED, &refused, sizeof refused, NULL,
                        0);
}

void connection_refuse(const struct connection *request, const char *decision, enum remedy remedy,
                       enum gate_verdict verdict)
{
    connection_record_refusal(request, decision, remedy);
    send_verdict(request, verdict);
}

void connection_dismiss(struct connection *connection, enum gate_verdict verdict)
{
    send_verdict(connection, verdict);
    connection_end(connection);
}

void connection_fail(struct connection *connection, const char *decision, enum remedy remedy,
                     enum gate_verdict verdict)
{
    connection_record_refusal(connection, decision, remedy);
    if (verdict == VERDICT_REFUSED)
        hold_or_refuse(connection);
    else
        connection_dismiss(connection, verdict);
}

static void give_up(struct connection *connection, const char *kind, const char *reason,
                    enum remedy remedy, enum gate_verdict verdict)
{
    char decision[65];
    text_put(decision, sizeof decision, "%s:%s", kind, reason);
    connection_fail(connection, decision, remedy, verdict);
}

/* Many parents tunnel to port 443 only, and take plain HTTP as requests. True if it goes so now. */
static bool go_as_requests(struct connection *connection, const char *failure)
{
    struct egress *egress = connection->gate->egress;
    if (!text_equal(failure, "EPROXY_403") && !text_equal(failure, "EPROXY_405"))
        return false;
    if (connection->is_plain_grant) {
        connection->kind = TUNNEL_HTTP;
        handshake_free(pointer_take(&connection->handshake));
        lookup_start(&egress->resolver, egress->parent->url.host, &connection->lookup);
        return true;
    }
    if (is_window(connection) || connection->kind == TUNNEL_HTTPS ||
        connection->target.port != HTTP_PORT)
        return false;
    connection_dismiss(connection, VERDICT_HTTP_ONLY);
    return true;
}

static void on_connected(void *context, int socket, const char *failure)
{
    struct connection *connection = context;
    struct egress *egress = connection->gate->egress;
    if (socket < 0) {
        if (!go_as_requests(connection, failure))
            give_up(connection, "failed", failure, REMEDY_NONE, VERDICT_UNREACHABLE);
        return;
    }
    bool needs_tunnel =
        connection->via_parent.port && !connection->handshake && !is_request_to_parent(connection);
    dial_free(pointer_take(&connection->dial));
    handshake_free(pointer_take(&connection->handshake));
    if (needs_tunnel) {
        connection->handshake = handshake_start(egress->setup.base, egress->parent, socket,
                                                &connection->via_parent, on_connected, connection);
        return;
    }
    connection->socket = socket;
    hand_over(connection);
}

static void on_parent_resolved(void *context, const struct answer *answer)
{
    struct connection *connection = context;
    const struct egress *egress = connection->gate->egress;
    if (answer->failure)
        on_connected(connection, -1, "EPROXY_UNRESOLVED");
    else
        connection->dial = dial_start(egress->setup.base, answer, egress->parent->url.port, true,
                                      on_connected, connection);
}

static const struct address *preferred_address(const struct answer *answer)
{
    for (size_t i = 0; i < answer->count; i++)
        if (address_is_ipv4(&answer->addresses[i]))
            return &answer->addresses[i];
    return answer->count > 0 ? answer->addresses : NULL;
}

/*
 * A parent that gets a name looks it up again, and may get another answer. So it gets only names
 * that the user gave. For one that the agent chose, it gets the address that was checked.
 */
static void go_through_parent(struct connection *connection, const struct answer *answer,
                              bool users_choice)
{
    struct egress *egress = connection->gate->egress;
    if (!egress->parent->usable) {
        on_connected(connection, -1, "EPROXY_UNSUPPORTED");
        return;
    }
    connection->via_parent = connection->target;
    if (!users_choice || (egress->parent->kind == PARENT_SOCKS && answer->count > 0))
        address_to_host(preferred_address(answer), connection->via_parent.host);
    connection->lookup.done = on_parent_resolved;
    lookup_start(&egress->resolver, egress->parent->url.host, &connection->lookup);
}

static struct address *fake_address_in(const struct answer *answer)
{
    for (size_t i = 0; i < answer->count; i++)
        if (address_is_fake(&answer->addresses[i]))
            return &answer->addresses[i];
    return NULL;
}

static void on_resolved(void *context, const struct answer *answer)
{
    struct connection *connection = context;
    struct egress *egress = connection->gate->egress;
    /* Such a resolver may add a made-up IPv6 address, from a range of its own choice. */
    const struct answer fake = {.addresses = fake_address_in(answer), .count = 1};
    if (egress->fake_ip_dns && fake.addresses)
        answer = &fake;
    bool window = is_window(connection), chosen = is_users_choice(connection);
    struct ruling ruling = {.listed_exactly = true}; /* a grant's upstream is the user's choice */
    if (!window)
        ruling = connection_ruling(connection);
    bool through_parent = egress->parent && connection->kind != TUNNEL_SERVICE &&
                          !parent_proxy_bypassed(egress->parent->no_proxy, &connection->target,
                                                 preferred_address(answer));

    /* A control route may have changed the rules while it waited. */
    if (ruling.refusal) {
        connection_fail(connection, ruling.refusal, REMEDY_NONE, VERDICT_REFUSED);
        return;
    }
    if (answer->failure && !(through_parent && ruling.listed_exactly)) {
        give_up(connection, "deny:unresolved", answer->failure, REMEDY_NONE,
                window ? VERDICT_UNRESOLVED : VERDICT_REFUSED);
        return;
    }
    enum address_class class =
        chosen ? ADDRESS_PUBLIC
               : interfaces_classify(&egress->interfaces, answer->addresses, answer->count);
    if (answer == &fake && class == ADDRESS_PRIVATE)
        class = ADDRESS_PUBLIC;
    enum remedy remedy = fake.addresses ? REMEDY_FAKE_IP_DNS : REMEDY_ALLOW_PRIVATE;
    if (class > (ruling.may_be_private ? ADDRESS_PRIVATE : ADDRESS_PUBLIC)) {
        give_up(connection, "deny", "blocked-address",
                class == ADDRESS_PRIVATE ? remedy : REMEDY_NONE, VERDICT_REFUSED);
        return;
    }
    connection->is_private = class == ADDRESS_PRIVATE;
    struct event_record allowed = record_of(connection, "allow");
    if (journal_write(egress->journal, &allowed) < 0)
        give_up(connection, "deny", "journal-full", REMEDY_NONE, VERDICT_REFUSED);
    else if (through_parent)
        go_through_parent(connection, answer, ruling.listed_exactly);
    else
        connection->dial = dial_start(egress->setup.base, answer, connection->target.port, chosen,
                                      on_connected, connection);
}

void connection_start(const struct connection *request)
{
    struct gate *gate = request->gate;
    if (gate->egress->sealed) {
        connection_refuse(request, DECISION_CLOSED, REMEDY_NONE, VERDICT_REFUSED);
        return;
    }
    if (gate->egress->leaving)
        return;
    struct connection *connection = allocate(1, sizeof *connection);
    *connection = *request;
    connection->came = monotonic_ms();
    connection->socket = connection->inward.fd = connection->pair[0] = connection->pair[1] = -1;
    connection->lookup = (struct lookup){.done = on_resolved, .context = connection};
    LIST_INSERT_HEAD(&gate->connections, connection, link);
    slot_request(connection);
}

void connection_proceed(struct connection *connection)
{
    if (connection->is_refused) {
        hold_or_refuse(connection);
        return;
    }
    if (connection->refusal) {
        inward_start(connection);
        return;
    }
    const char *host = connection->target.host;
    if (is_users_choice(connection) && text_equal(host, "host.docker.internal"))
        host = "localhost";
    lookup_start(&connection->gate->egress->resolver, host, &connection->lookup);
}

static void cut(struct connection *connection)
{
    if (connection->socket < 0) {
        send_verdict(connection, VERDICT_REFUSED);
    } else {
        /* What the kernel has not sent yet is dropped at the last close. */
        connection->drops_unsent = true;
        if (!is_window(connection))
            egress_channel_send(&connection->gate->channel, CORRIDOR_CUT,
                                &(struct gate_id){connection->id}, sizeof(struct gate_id), NULL, 0);
    }
    connection_end(connection);
}

void connections_cut(struct gate *gate, bool (*is_doomed)(const struct connection *, const void *),
                     const void *context)
{
    for (struct connection *each = LIST_FIRST(&gate->connections), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (!is_doomed || is_doomed(each, context))
            cut(each);
    }
}
