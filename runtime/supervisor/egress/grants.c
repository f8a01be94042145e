/* The grants of a running space, and the window, which is started once something needs it. */
#include <sys/mman.h>

#include "policy/encoding.h"
#include "policy/grant_spec.h"
#include "policy/presets.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/host/secrets/lent.h"
#include "runtime/supervisor/egress/state.h"

#define WINDOW_RETRY_MS 1000

bool grants_have_host(const struct egress *egress, const char *host)
{
    const struct live_grant *grant = TAILQ_FIRST(&egress->grants);
    while (grant && !text_equal(grant->upstream.host, host))
        grant = TAILQ_NEXT(grant, link);
    return grant;
}

struct live_grant *grant_by_serial(const struct egress *egress, uint32_t serial)
{
    struct live_grant *grant = TAILQ_FIRST(&egress->grants);
    while (grant && grant->serial != serial && (!serial || grant->earlier_serial != serial))
        grant = TAILQ_NEXT(grant, link);
    return grant;
}

static struct live_grant *grant_by_id(const struct egress *egress, const char *id)
{
    struct live_grant *grant = TAILQ_FIRST(&egress->grants);
    while (grant && !text_equal(grant->id, id))
        grant = TAILQ_NEXT(grant, link);
    return grant;
}

/* The JSON of policy/grant.h. */
static json_t *describe(const json_t *spec, const char *secret)
{
    static const char *const fields[] = {"id",      "upstream", "header", "headers",
                                         "methods", "path",     "user",   "preset"};
    json_t *description =
        json_pack("{s:s*, s:b}", "secret", secret, "rotates", grant_secret_rotates(spec));
    for (size_t i = 0; i < COUNT(fields); i++)
        json_object_set(description, fields[i], json_object_get(spec, fields[i]));
    return description;
}

static int send_grant(const struct live_grant *grant)
{
    struct egress_channel *channel = &grant->egress->window.channel;
    if (channel->fd < 0 || !grant->has_access)
        return 0;
    json_auto_t *description = describe(grant->spec, grant->secret);
    char *text = json_dumps(description, JSON_COMPACT);
    scoped_fd memory = memfd_create("grant", MFD_CLOEXEC);
    bool written = text && memory >= 0 && write_all(memory, text, strlen(text)) == 0 &&
                   lseek(memory, 0, SEEK_SET) == 0;
    secret_free(text);
    if (!written)
        return fail_errno(ERR_GATEKEEPER_FAILED, "cannot pass the grant %s to the window",
                          grant->id);

    /* Without its own authority, a grant's connections fail their certificate check. */
    const char *ca_file = grant_spec_text(grant->spec, "ca");
    scoped_fd ca = ca_file ? certificates_open(ca_file) : -1;
    egress_channel_send(channel, WINDOW_GRANT, &(struct gate_id){grant->serial},
                        sizeof(struct gate_id), (int[]){memory, ca}, ca < 0 ? 1 : 2);
    return 0;
}

void grant_update_secret(struct live_grant *grant, const char *secret)
{
    bool changed = secret && !text_equal(secret, grant->secret);
    if (changed) {
        secret_free(grant->secret);
        grant->secret = text_copy(secret);
    }
    if (changed && !grant->has_access) {
        grant->has_access = true;
        send_grant(grant);
    } else if (changed || grant->window_waits) {
        scoped_free struct window_secret *message = allocate(1, sizeof *message);
        message->serial = grant->serial;
        text_put(message->value, sizeof message->value, "%s", changed ? secret : "");
        egress_channel_send(&grant->egress->window.channel, WINDOW_SECRET, message,
                            offsetof(struct window_secret, value) + strlen(message->value) + 1,
                            NULL, 0);
        explicit_bzero(message, sizeof *message);
    }
    grant->window_waits = false;
}

void window_forget(struct egress *egress)
{
    event_del(&egress->window_wanted);
    event_del(&egress->window_retry);
    if (egress->window_build >= 0)
        event_del(&egress->window_built);
    fd_close(&egress->window_build);
}

static int window_start(struct egress *egress)
{
    struct egress_channel *channel = &egress->window.channel;
    if (channel->fd >= 0 || egress->corridor.channel.fd < 0)
        return 0; /* with the gatekeeper down, the grants wait for its revival */
    int fd = egress->setup.start_window(egress->setup.context);
    if (fd < 0)
        return -1;
    window_forget(egress);
    egress_channel_open(channel, egress->setup.base, fd);

    int status = 0;
    const struct live_grant *grant;
    TAILQ_FOREACH (grant, &egress->grants, link)
        status |= send_grant(grant);
    struct gate_setup setup = {.max_connections = (uint32_t)egress->window.max_connections};
    scoped_fd ca = certificates_open(egress->ca_file);
    egress_channel_send(channel, WINDOW_SETUP, &setup, sizeof setup,
                        (int[]){egress->setup.listeners->window, ca}, ca < 0 ? 1 : 2);
    hand_over_waiting(egress);
    return status;
}

/* One client is dropped, and the pause keeps the rest from occupying the supervisor. */
static void window_failed(struct egress *egress)
{
    window_forget(egress);
    fd_close(&(int){accept4(egress->setup.listeners->window, NULL, NULL, SOCK_CLOEXEC)});
    egress_record(egress, &(struct event_record){.listener = LISTENER_WINDOW,
                                                 .decision = "failed:window-start"});
    hand_over_waiting(egress);
    struct timeval pause = timeval_from_ms(WINDOW_RETRY_MS);
    evtimer_add(&egress->window_retry, &pause);
}

static void on_window_built(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct egress *egress = context;
    if (window_start(egress) < 0 && egress->window.channel.fd < 0)
        window_failed(egress);
}

/* The agent picks this moment, and competes with the new process, so the loop does not wait. */
static void on_window_wanted(evutil_socket_t listener, short what, void *context)
{
    (void)listener, (void)what;
    struct egress *egress = context;
    if ((egress->window_build = egress->setup.spawn_window(egress->setup.context)) < 0) {
        window_failed(egress);
        return;
    }
    event_assign(&egress->window_built, egress->setup.base, egress->window_build, EV_READ,
                 on_window_built, egress);
    event_add(&egress->window_built, NULL);
}

void window_summon(struct egress *egress)
{
    if (evtimer_pending(&egress->window_retry, NULL)) {
        hand_over_waiting(egress);
    } else if (egress->window_build < 0) {
        event_del(&egress->window_wanted);
        on_window_wanted(-1, 0, egress);
    }
}

static void on_window_retry(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    event_add(&((struct egress *)context)->window_wanted, NULL);
}

void window_init(struct egress *egress)
{
    const struct egress_setup *setup = &egress->setup;
    event_assign(&egress->window_wanted, setup->base, setup->listeners->window, EV_READ,
                 on_window_wanted, egress);
    egress->window_build = -1;
    evtimer_assign(&egress->window_retry, setup->base, on_window_retry, egress);
}

int window_provide(struct egress *egress)
{
    if (!TAILQ_EMPTY(&egress->grants))
        return window_start(egress);
    event_add(&egress->window_wanted, NULL);
    return 0;
}

static void grant_free(struct live_grant *grant)
{
    if (grant->window_waits)
        grant_update_secret(grant, NULL);
    TAILQ_REMOVE(&grant->egress->grants, grant, link);
    rotation_end(grant);
    secret_free(grant->secret);
    json_decref(grant->spec);
    json_decref(grant->environment);
    free(grant);
}

static size_t grant_count(const struct egress *egress)
{
    size_t count = 0;
    const struct live_grant *grant;
    TAILQ_FOREACH (grant, &egress->grants, link)
        count++;
    return count;
}

/* {id, renews: its lent name} is a new value only. The grant may have been revoked or replaced. */
static int renew(struct egress *egress, const json_t *spec, const char *secret)
{
    const char *name = grant_spec_text(spec, "renews");
    struct live_grant *grant = grant_by_id(egress, grant_spec_text(spec, "id"));
    if (!grant || !text_equal(lent_name(grant->spec), name))
        return 0;
    if (!secret || !grant_secret_valid(secret, strlen(secret)))
        return fail(ERR_INVALID_GRANT, "the new key of the grant %s is not valid", grant->id);
    lent_mark_fresh(egress->setup.space_dir, name);
    grant_update_secret(grant, secret);
    return 0;
}

int grants_put(struct egress *egress, const json_t *spec, const char *secret, json_t *environment)
{
    if (json_object_get(spec, "renews"))
        return renew(egress, spec, secret);
    bool has_access = secret || !grant_spec_text(spec, "header");
    json_auto_t *description = describe(spec, has_access ? secret : PLACEHOLDER_KEY);
    scoped(grant_clear) struct grant checked = {0};
    if (grant_from_json(description, &checked) < 0)
        return -1;
    struct live_grant *earlier = grant_by_id(egress, checked.id);
    if (!earlier && grant_count(egress) >= MAX_GRANTS)
        return fail(ERR_INVALID_GRANT, "a space has at most %d grants", MAX_GRANTS);
    if (window_start(egress) < 0)
        return -1;

    struct live_grant *grant = allocate(1, sizeof *grant);
    *grant = (struct live_grant){.egress = egress,
                                 .upstream.port = checked.upstream.port,
                                 .has_tls = checked.upstream.tls,
                                 .spec = json_deep_copy(spec),
                                 .secret = secret ? text_copy(secret) : NULL,
                                 .has_access = has_access,
                                 .serial = ++egress->last_serial,
                                 .environment = json_incref(environment)};
    text_put(grant->id, sizeof grant->id, "%s", checked.id);
    text_put(grant->upstream.host, HOST_SIZE, "%s", checked.upstream.host);
    TAILQ_INSERT_TAIL(&egress->grants, grant, link);
    rotation_begin(grant);
    if (send_grant(grant) < 0) {
        grant_free(grant);
        return -1;
    }
    /* A request that set out just before the change may still dial, since the place is the same. */
    if (earlier && memcmp(&earlier->upstream, &grant->upstream, sizeof grant->upstream) == 0)
        grant->earlier_serial = earlier->serial;
    if (earlier)
        grant_free(earlier);
    return 0;
}

static bool is_of_grant(const struct connection *connection, const void *id)
{
    return text_equal(connection->grant, id);
}

static void revoke_grant(struct live_grant *grant)
{
    struct gate *window = &grant->egress->window;
    struct window_revoke message = {0};
    text_put(message.id, sizeof message.id, "%s", grant->id);
    egress_channel_send(&window->channel, WINDOW_REVOKE, &message, sizeof message, NULL, 0);
    connections_cut(window, is_of_grant, grant->id);
    grant_free(grant);
}

bool grants_revoke(struct egress *egress, const char *id)
{
    egress_channel_drain(&egress->window.channel); /* its notes still need the grant's upstream */
    struct live_grant *grant = grant_by_id(egress, id);
    if (!grant)
        return false;
    revoke_grant(grant);
    return true;
}

void grants_revoke_all(struct egress *egress)
{
    for (struct live_grant *each = TAILQ_FIRST(&egress->grants), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        revoke_grant(each);
    }
}
