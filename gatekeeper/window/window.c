/* What the window does on the supervisor's word: listen, and take, rotate and drop grants. */
#include "gatekeeper/window/window.h"

#include "gatekeeper/window/encrypt.h"
#include "gatekeeper/window/notes.h"
#include "gatekeeper/window/request.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define POOL_MS 30000

static struct window window;

static int take_optional(struct message *message, size_t index)
{
    return index < message->fd_count ? fd_take(&message->fds[index]) : -1;
}

static void set_up(struct message *message, const struct gate_setup *setup)
{
    window.server = http_server_new(&(struct http_setup){
        .base = window.base,
        .hooks = &window_hooks,
        .context = &window,
        .max_connections = setup->max_connections,
        .max_idle = setup->max_connections,
        .idle_ms = POOL_MS,
        .reply_ms = HTTP_SILENCE_MS,
        .silence_ms = HTTP_SILENCE_MS,
        .turn_ms = GATE_TURN_MS,
        .http2_refusal = "spacerun: a grant carries HTTP/1.1 only, not gRPC or HTTP/2",
        .response_head_limit = HTTP_RESPONSE_HEAD_LIMIT,
    });
    tls_set_host_authorities(take_optional(message, 1));
    http_server_listen(window.server, fd_take(&message->fds[0]));
}

static void take_grant(struct message *message, uint32_t serial)
{
    struct held_grant *held = held_grant_new(serial, message->fds[0], take_optional(message, 1));
    if (!held)
        return;
    struct held_grant *earlier = window_grant_by_id(&window.grants, held->credential->grant.id);
    if (earlier) {
        requests_resume(earlier);
        window_retire(&window, earlier);
    }
    LIST_INSERT_HEAD(&window.grants, held, link);
}

static void take_secret(const struct window_secret *secret)
{
    struct held_grant *held = window_grant_by_serial(&window.grants, secret->serial);
    if (!held)
        return;
    held_grant_rotate(held, secret->value);
    requests_resume(held);
}

static void revoke_grant(const struct window_revoke *revoke)
{
    for (struct held_grant *held = LIST_FIRST(&window.grants), *next; held; held = next) {
        next = LIST_NEXT(held, link);
        if (text_equal(held->credential->grant.id, revoke->id)) {
            requests_cut(held);
            window_retire(&window, held);
        }
    }
}

static void on_order(struct message *message, const union gate_order *body)
{
    if (message->type == WINDOW_SETUP && message->fd_count > 0 && !window.server)
        set_up(message, &body->setup);
    else if (message->type == WINDOW_GRANT && message->fd_count > 0)
        take_grant(message, body->id.id);
    else if (message->type == WINDOW_SECRET)
        take_secret(&body->secret);
    else if (message->type == WINDOW_REVOKE)
        revoke_grant(&body->revoke);
    else if (message->type == WINDOW_ENCRYPT && message->fd_count == 2)
        encrypt_start(window.base, &body->encrypt, fd_take(&message->fds[0]),
                      fd_take(&message->fds[1]));
}

int window_prepare(void)
{
    grants_prepare();
    return tls_prepare();
}

int window_serve(int channel)
{
    window.base = gate_channel_open(channel, ROLE_WINDOW, on_order);
    if (!window.base)
        return EXIT_FAILURE;
    window_notes_start(window.base);
    return gate_channel_serve();
}
