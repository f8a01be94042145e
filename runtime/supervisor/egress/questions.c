/*
 * --ask: the destinations that wait for the user. A question is its name and port, and leaves only
 * by an answer or by age, so a flood can neither push one out nor change it. It outlives its
 * connections, whose clients give up sooner than a person decides.
 *
 * Every answer but "once" is a change of the rules, after which questions_review() finds it.
 */
#include "policy/agents.h"
#include "runtime/base/clock.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/supervisor/egress/state.h"
#include "runtime/wire/supervisor.h"

#define QUESTION_LIFE_MS 600000 /* from the last attempt. An unused pass lasts as long. */
#define PASS_LIFE_MS 60000      /* from its first use: one command makes many connections */
#define MAX_PASSES 256
#define FLOOD_RECORDS 16 /* in each FLOOD_PERIOD_MS */
#define FLOOD_PERIOD_MS 60000

/* A question, or the pass that "once" gives. */
struct asked {
    struct egress *egress;
    struct asked_list *list;
    struct target target;
    int64_t since;
    bool is_spent; /* a question's refusal is in the journal; a pass has been used */
    struct event lapse;
    TAILQ_ENTRY(asked) link;
};

static struct asked *find(const struct asked_list *list, const struct target *target)
{
    struct asked *asked = TAILQ_FIRST(&list->entries);
    while (asked && !target_equal(&asked->target, target))
        asked = TAILQ_NEXT(asked, link);
    return asked;
}

static void tell_watchers(const struct asked *asked)
{
    const struct egress *egress = asked->egress;
    if (asked->list == &egress->questions)
        egress->setup.questions_changed(egress->setup.context);
}

static void forget(struct asked *asked)
{
    event_del(&asked->lapse);
    TAILQ_REMOVE(&asked->list->entries, asked, link);
    asked->list->count--;
    tell_watchers(asked);
    free(asked);
}

static void on_lapse(evutil_socket_t fd, short what, void *asked)
{
    (void)fd, (void)what;
    forget(asked);
}

static void keep_for(struct asked *asked, int64_t ms)
{
    struct timeval life = timeval_from_ms(ms);
    evtimer_add(&asked->lapse, &life);
}

static struct asked *add(struct egress *egress, struct asked_list *list,
                         const struct target *target)
{
    struct asked *asked = allocate(1, sizeof *asked);
    *asked =
        (struct asked){.egress = egress, .list = list, .target = *target, .since = monotonic_ms()};
    evtimer_assign(&asked->lapse, egress->setup.base, on_lapse, asked);
    TAILQ_INSERT_TAIL(&list->entries, asked, link);
    list->count++;
    tell_watchers(asked);
    return asked;
}

static void record(struct egress *egress, const struct target *target, const char *decision)
{
    egress_record(egress, &(struct event_record){.listener = LISTENER_CORRIDOR,
                                                 .host = target->host,
                                                 .port = target->port,
                                                 .decision = decision});
}

bool may_be_asked_about(const struct connection *connection)
{
    const struct egress *egress = connection->gate->egress;
    const char *host = connection->target.host;
    return rules_ask(egress->rules) && !is_users_choice(connection) && !connection->refusal &&
           name_valid(host) && !name_always_refused(host) && !is_statistics_host(host);
}

static void record_flood(const struct connection *request)
{
    struct egress *egress = request->gate->egress;
    if (monotonic_ms() >= egress->flood_until) {
        egress->flood_until = monotonic_ms() + FLOOD_PERIOD_MS;
        egress->flood_records = 0;
    }
    if (egress->flood_records++ < FLOOD_RECORDS)
        connection_record_refusal(request, "deny:too-many-questions", REMEDY_ALLOW);
}

void question_raise(struct connection *request, const char *refusal, enum remedy remedy)
{
    struct egress *egress = request->gate->egress;
    if (!may_be_asked_about(request) || remedy == REMEDY_NONE) {
        connection_record_refusal(request, refusal, remedy);
        return;
    }
    if (rules_decline(egress->rules, &request->target)) {
        connection_record_refusal(request, "deny:declined", REMEDY_NONE);
        return;
    }
    struct asked *question = find(&egress->questions, &request->target);
    if (!question && egress->questions.count >= MAX_QUESTIONS) {
        record_flood(request);
        return;
    }
    if (!question) {
        question = add(egress, &egress->questions, &request->target);
        record(egress, &request->target, "ask");
    }
    keep_for(question, QUESTION_LIFE_MS);
    request->unanswered = refusal;
    request->remedy = remedy;
}

void question_left_unanswered(const struct connection *connection)
{
    struct asked *question = find(&connection->gate->egress->questions, &connection->target);
    if (!question || question->is_spent)
        return;
    question->is_spent = true;
    connection_record_refusal(connection, connection->unanswered, connection->remedy);
}

void pass_take(struct connection *connection)
{
    struct asked *pass = find(&connection->gate->egress->passes, &connection->target);
    if (!pass)
        return;
    connection->has_pass = true;
    if (!pass->is_spent)
        keep_for(pass, PASS_LIFE_MS);
    pass->is_spent = true;
}

static const char *answer_to(const struct asked *question)
{
    const struct egress *egress = question->egress;
    if (!rules_judge(egress->rules, &question->target, false).refusal)
        return "ask:allowed";
    if (rules_decline(egress->rules, &question->target))
        return "ask:declined";
    return find(&egress->passes, &question->target) ? "ask:once" : NULL;
}

void questions_review(struct egress *egress)
{
    for (struct asked *each = TAILQ_FIRST(&egress->passes.entries), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (rules_decline(egress->rules, &each->target))
            forget(each);
    }
    for (struct asked *each = TAILQ_FIRST(&egress->questions.entries), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        const char *answer = answer_to(each);
        if (answer) {
            record(egress, &each->target, answer);
            forget(each);
        }
    }
    struct connection *each;
    LIST_FOREACH (each, &egress->corridor.connections, link) {
        if (!each->is_refused)
            continue;
        pass_take(each);
        each->is_refused = connection_ruling(each).refusal;
        if (!each->is_refused || rules_decline(egress->rules, &each->target)) {
            each->unanswered = NULL;
            hold_end_soon(each);
        }
    }
}

int questions_let_once(struct egress *egress, const char *text)
{
    struct target target;
    if (!text || !target_split(text, strlen(text), &target) || !rules_ask(egress->rules))
        return fail(ERR_INVALID_OPTION, "only a space that was made with --ask takes that answer");
    if (rules_judge_as_listed(egress->rules, &target, false).refusal ||
        rules_decline(egress->rules, &target)) {
        error_set(ERR_INVALID_DOMAIN, "%s is denied, or has had the answer no", target.host);
        return fail_hint("A plain `spacerun allow` lifts that.");
    }
    struct asked *pass = find(&egress->passes, &target);
    if (!pass && egress->passes.count >= MAX_PASSES)
        forget(TAILQ_FIRST(&egress->passes.entries));
    if (!find(&egress->questions, &target))
        record(egress, &target, "ask:once");
    pass = pass ?: add(egress, &egress->passes, &target);
    pass->is_spent = false;
    keep_for(pass, QUESTION_LIFE_MS);
    questions_review(egress);
    return 0;
}

json_t *questions_describe(const struct egress *egress)
{
    json_t *list = json_array();
    const struct asked *question;
    TAILQ_FOREACH (question, &egress->questions.entries, link) {
        int waiting = 0;
        const struct connection *each;
        LIST_FOREACH (each, &egress->corridor.connections, link)
            waiting += each->is_refused && target_equal(&each->target, &question->target);
        json_array_append_new(
            list, json_pack("{s:s, s:i, s:I, s:i, s:b}", "host", question->target.host, "port",
                            question->target.port, "ageMs",
                            (json_int_t)(monotonic_ms() - question->since), "waiting", waiting,
                            "hasGrant", grants_have_host(egress, question->target.host)));
    }
    return list;
}

static void forget_all(struct asked_list *list)
{
    for (struct asked *each = TAILQ_FIRST(&list->entries), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        forget(each);
    }
}

void questions_clear(struct egress *egress)
{
    forget_all(&egress->questions);
    forget_all(&egress->passes);
}
