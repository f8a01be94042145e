/*
 * Here a secret goes into a request and is kept out of the response. The agent chooses the method,
 * the rest of the path, the other headers and the body. It chooses neither the upstream nor the
 * Host.
 */
#include "gatekeeper/window/request.h"

#include "gatekeeper/window/notes.h"
#include "gatekeeper/window/tarballs.h"
#include "policy/git_urls.h"
#include "policy/github.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define ERROR_BODY(text) "{\"error\":\"" text "\"}"
#define NO_SUCH_GRANT ERROR_BODY("no such grant")
#define OUTSIDE_GRANT ERROR_BODY("outside this grant")
#define NO_ANSWER ERROR_BODY("the upstream did not answer")
#define LATE_ANSWER ERROR_BODY("the upstream did not answer in time")
#define INTERNAL_FAULT ERROR_BODY("the window could not serve this request")

static const struct {
    int status;
    const char *body;
} refusals[VERDICT_COUNT] = {
    [VERDICT_REFUSED] = {403, ERROR_BODY("refused destination")},
    [VERDICT_UNRESOLVED] = {502, ERROR_BODY("the upstream of this grant does not resolve")},
    [VERDICT_UNREACHABLE] = {502, NO_ANSWER},
    [VERDICT_BUSY] = {502, INTERNAL_FAULT},
};

struct request {
    struct claim claim; /* first, so that each converts to the other */
    struct http_exchange *exchange;
    struct held_grant *held; /* NULL once it is revoked */
    struct credential *sent;
    bool refreshed; /* it has had its one second chance, or is waiting for it */
    bool waiting;
    enum tarball_edit tarballs;
    LIST_ENTRY(request) link;
};

static void on_closed(void *window, uint32_t id)
{
    (void)window;
    gate_channel_send(WINDOW_END, &(struct gate_id){id}, sizeof(struct gate_id));
}

static void cancel_dial(struct request *request)
{
    if (request->claim.id)
        on_closed(NULL, claim_close(&request->claim));
}

static bool is_replaced(const struct http_header *header, void *grant)
{
    return grant_replaces_header(grant, header->name, strlen(header->name));
}

static void forward(struct request *request)
{
    struct http_head *head = &request->exchange->request;
    struct credential *previous = request->sent;
    request->sent = credential_use(request->held->credential);
    struct grant *grant = &request->sent->grant;
    http_remove_headers_if(head, is_replaced, grant);
    credential_release(previous);

    /* No copies: `sent` holds these until the request is over, and then wipes them. */
    http_append_header(head, (struct http_header){"host", grant->upstream.authority});
    for (const struct grant_header *added = grant->added; added < grant->added + grant->added_count;
         added++)
        http_append_header(head, (struct http_header){added->name, added->value});
    http_forward(request->exchange, request->held->serial);
}

static void on_granted(struct claim *claim, int socket, const struct gate_socket *details)
{
    struct request *request = (struct request *)claim;
    const struct url *upstream = &request->sent->grant.upstream;
    struct transport *tls = NULL;
    if (upstream->tls && !(tls = tls_connect(socket, upstream->host, &request->held->trust))) {
        close(socket);
        cancel_dial(request);
        http_answer(request->exchange, 502, "", INTERNAL_FAULT);
        return;
    }
    claim_close(claim);
    http_connected(request->exchange, socket, tls, details->id);
}

static void on_refused(struct claim *claim, enum gate_verdict verdict)
{
    http_answer(((struct request *)claim)->exchange, refusals[verdict].status, "",
                refusals[verdict].body);
}

static void on_dial(struct http_exchange *exchange)
{
    struct request *request = exchange->data;
    struct window_dial dial = {claim_open(&request->claim), request->held->serial};
    window_notes_flush();
    gate_channel_send(WINDOW_DIAL, &dial, sizeof dial);
}

static void on_reused(struct http_exchange *exchange)
{
    const struct request *request = exchange->data;
    window_note(NOTE_REUSED, request->held->serial, NULL);
}

static bool is_within(const struct grant *grant, const struct http_head *head, const char *rest)
{
    for (size_t i = 0; i < head->count; i++)
        if (grant_refuses_header(grant, head->headers[i].name, strlen(head->headers[i].name)))
            return false;
    return grant_allows(grant, head->method, rest, strlen(rest), head->websocket);
}

static bool aim_at(struct http_head *head, const char *base, const char *rest)
{
    char target[URL_PATH_SIZE + HTTP_REQUEST_HEAD_LIMIT];
    const char *start = *base || *rest == '/' ? base : "/";
    return text_put(target, sizeof target, "%s%s", start, rest) && http_set_target(head, target);
}

static void refuse(struct http_exchange *exchange, enum note_kind kind, uint32_t serial)
{
    window_note(kind, serial, NULL);
    http_answer(exchange, 403, "", kind == NOTE_OUTSIDE_GRANT ? OUTSIDE_GRANT : NO_SUCH_GRANT);
}

static bool has_preset(const struct held_grant *held, const char *name)
{
    return text_equal(json_string_value(json_object_get(held->description, "preset")), name);
}

/* git's rewriting goes by prefix, so it also sends here the repositories of a longer name. */
static void turn_away(struct http_exchange *exchange, const struct held_grant *held,
                      const char *rest)
{
    scoped_free char *detour =
        has_preset(held, "github") ? git_urls_detour(&held->credential->grant, rest) : NULL;
    if (!detour) {
        refuse(exchange, NOTE_OUTSIDE_GRANT, held->serial);
        return;
    }
    scoped_free char *location = text_format("Location: %s\r\n", detour);
    http_answer(exchange, 302, location, NULL);
}

/*
 * `gh` names an upstream by its Host, and git beside it by a proxy's absolute URL. Such a request
 * gets the URL of a grant, and then meets the same checks as any other. Of several grants, one that
 * allows it is preferred. False if none has that upstream.
 */
static bool readdress(const struct window *window, struct http_head *head)
{
    const char *host = http_header(head, "host") ?: "", *url = text_after(head->target, "http://");
    const char *path = url ? text_after(url, host) : head->target;
    scoped_free char *target = NULL;
    const struct held_grant *held;
    LIST_FOREACH (held, &window->grants, link) {
        const struct grant *grant = &held->credential->grant;
        const char *rest = path && !held->replaced && has_preset(held, url ? "github" : GH_PRESET)
                               ? gh_request_rest(&grant->upstream, host, path)
                               : NULL;
        if (rest && (!target || is_within(grant, head, rest))) {
            free(target);
            /* git_urls_detour() has already given it one. */
            target = text_after(path, WINDOW_PREFIX)
                         ? text_copy(path)
                         : text_format(WINDOW_PREFIX "%s%s", grant->id, rest);
        }
    }
    return target && http_set_target(head, target);
}

/* `gh` shows the "message", and sends its downloads here too. */
static void refuse_gh(struct http_exchange *exchange)
{
    window_note(NOTE_NO_GRANT, 0, NULL);
    http_answer(exchange, 403, "",
                "{\"error\":\"no such grant\",\"message\":\"spacerun: gh reaches only the granted "
                "API, and not "
                "the hosts of logs and downloads. Use curl -L $GITHUB_API_URL/PATH, once that host "
                "is allowed.\"}");
}

static void on_request(struct http_exchange *exchange)
{
    const struct window *window = exchange->context;
    struct http_head *head = &exchange->request;
    char id[GRANT_ID_SIZE];
    const char *rest;
    if (!text_after(head->target, WINDOW_PREFIX) && !readdress(window, head) &&
        text_after(http_header(head, "user-agent") ?: "", "GitHub CLI")) {
        refuse_gh(exchange);
        return;
    }
    enum window_url form = window_url_split(head->target, strlen(head->target), id, &rest);
    struct held_grant *held =
        form == WINDOW_URL_OK ? window_grant_by_id(&window->grants, id) : NULL;
    if (!held) {
        refuse(exchange, form == WINDOW_URL_WALKS_OUT ? NOTE_PATH_WALKS_OUT : NOTE_NO_GRANT, 0);
    } else if (!is_within(&held->credential->grant, head, rest)) {
        turn_away(exchange, held, rest);
    } else if (!aim_at(head, held->credential->grant.upstream.path, rest)) {
        http_answer(exchange, 502, "", INTERNAL_FAULT);
    } else {
        struct request *request = allocate(1, sizeof *request);
        request->claim = (struct claim){.granted = on_granted, .refused = on_refused};
        request->exchange = exchange;
        request->held = held;
        request->tarballs = has_preset(held, "npm") ? tarballs_prepare(head) : TARBALLS_KEPT;
        LIST_INSERT_HEAD(&held->requests, request, link);
        exchange->data = request;
        forward(request);
    }
}

static bool holds_secret(const struct request *request, const char *text)
{
    const struct credential *present = request->held->credential;
    return grant_secret_in(&request->sent->grant, text, strlen(text)) ||
           (present != request->sent && grant_secret_in(&present->grant, text, strlen(text)));
}

static bool echoes_secret(const struct http_header *header, void *request)
{
    return holds_secret(request, header->value) || holds_secret(request, header->name);
}

static void edit_tarballs(struct http_exchange *exchange, struct buffer *pending,
                          struct buffer *out, bool last)
{
    const struct request *request = exchange->data;
    if (request->sent)
        tarballs_edit(request->tarballs, &request->sent->grant, pending, out, last);
}

static void deliver(struct request *request)
{
    struct http_head *response = &request->exchange->response;
    http_remove_headers_if(response, echoes_secret, request);
    if (holds_secret(request, response->reason))
        response->reason = "";
    bool edited = request->tarballs != TARBALLS_KEPT && tarballs_expected(response);
    http_deliver_edited(request->exchange, edited ? edit_tarballs : NULL);
}

static void resend_or_deliver(struct request *request)
{
    request->waiting = false;
    if (request->sent != request->held->credential && http_can_resend(request->exchange))
        forward(request);
    else
        deliver(request);
}

/* A 401 is held until the source has been read, so that at worst the client's next try works. */
static void on_response(struct http_exchange *exchange)
{
    struct request *request = exchange->data;
    struct held_grant *held = request->held;
    if (exchange->response.status != 401 || !held->rotates || held->replaced ||
        request->refreshed) {
        deliver(request);
        return;
    }
    request->refreshed = true;
    if (request->sent != held->credential) {
        resend_or_deliver(request);
        return;
    }
    request->waiting = true;
    if (!held->refreshing)
        gate_channel_send(WINDOW_STALE, &(struct gate_id){held->serial}, sizeof(struct gate_id));
    held->refreshing = true;
}

void requests_resume(struct held_grant *held)
{
    struct request *request;
    held->refreshing = false;
    LIST_FOREACH (request, &held->requests, link)
        if (request->waiting)
            resend_or_deliver(request);
}

void requests_cut(struct held_grant *held)
{
    for (struct request *request; (request = LIST_FIRST(&held->requests));) {
        LIST_REMOVE(request, link);
        request->held = NULL;
        cancel_dial(request);
        http_cut(request->exchange);
        credential_release(pointer_take(&request->sent));
    }
}

static void on_failure(struct http_exchange *exchange, const struct http_failure *failure)
{
    struct request *request = exchange->data;
    request->waiting = false;
    cancel_dial(request);
    window_note(NOTE_FAILED, request->held->serial, failure->code);
    if (failure->can_answer)
        http_answer(exchange, failure->timed_out ? 504 : 502, "",
                    failure->timed_out ? LATE_ANSWER : NO_ANSWER);
}

void window_retire(struct window *window, struct held_grant *held)
{
    held->replaced = true;
    if (window->server)
        http_server_drain(window->server, held->serial);
    if (!LIST_EMPTY(&held->requests))
        return;
    window_notes_flush();
    LIST_REMOVE(held, link);
    held_grant_free(held);
}

static void on_end(struct http_exchange *exchange)
{
    scoped_free struct request *request = exchange->data;
    if (!request || !request->held)
        return;
    cancel_dial(request);
    credential_release(request->sent);
    LIST_REMOVE(request, link);
    if (request->held->replaced)
        window_retire(exchange->context, request->held);
}

const struct http_hooks window_hooks = {
    .request = on_request,
    .dial = on_dial,
    .reused = on_reused,
    .response = on_response,
    .failure = on_failure,
    .end = on_end,
    .closed = on_closed,
    .trouble = gate_channel_note_trouble,
};
