/*
 * getaddrinfo() cannot be cancelled, so a question that nobody waits for any more still counts
 * against the threads, and one that has no thread yet goes with its last waiter. That bounds both.
 * Those who ask for the same name share a question, and its answer lasts for a second. It is
 * checked again at each use: only the lookup is saved, never the decision.
 */
#include "runtime/supervisor/egress/lookup.h"

#include <netdb.h>

#include "policy/name.h"
#include "runtime/base/clock.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/supervisor/egress/background.h"

#define MAX_THREADS 16
#define ANSWER_LIFE_MS 1000
#define MAX_ANSWERS_KEPT 32

enum question_state {
    QUESTION_QUEUED,
    QUESTION_RUNNING,
    QUESTION_DELIVERING,
    QUESTION_ANSWERED,
};

struct question {
    struct task task; /* first, so that a task is its question */
    struct resolver *resolver;
    char name[HOST_SIZE];
    enum question_state state;
    struct answer answer;
    int64_t expires;
    LIST_HEAD(, lookup) waiters;
    TAILQ_ENTRY(question) link;
};

static const char *failure_name(int status)
{
    if (status == EAI_NONAME || status == EAI_NODATA || status == EAI_ADDRFAMILY || status == 0)
        return "ENOTFOUND";
    return status == EAI_AGAIN ? "EAI_AGAIN" : "EAI_FAIL";
}

static void ask(struct task *task)
{
    struct question *question = (struct question *)task;
    struct answer *answer = &question->answer;
    struct addrinfo *found = NULL;
    int status =
        getaddrinfo(question->name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    for (const struct addrinfo *each = found; each; each = each->ai_next) {
        answer->addresses =
            reallocate(answer->addresses, answer->count + 1, sizeof(struct address));
        /* What cannot be read stays "::", which is forbidden. */
        answer->addresses[answer->count] = (struct address){0};
        address_from_socket(each->ai_addr, &answer->addresses[answer->count++]);
    }
    if (found)
        freeaddrinfo(found);
    answer->failure = answer->count > 0 ? NULL : failure_name(status);
}

static void question_free(struct question *question)
{
    TAILQ_REMOVE(&question->resolver->questions, question, link);
    free(question->answer.addresses);
    free(question);
}

static void deliver(struct question *question)
{
    question->state = QUESTION_DELIVERING;
    for (struct lookup *lookup; (lookup = LIST_FIRST(&question->waiters));) {
        lookup_cancel(lookup);
        lookup->done(lookup->context, &question->answer);
    }
    question->state = QUESTION_ANSWERED;
}

static struct question *first_queued(const struct resolver *resolver)
{
    struct question *question = TAILQ_FIRST(&resolver->questions);
    while (question && question->state != QUESTION_QUEUED)
        question = TAILQ_NEXT(question, link);
    return question;
}

static void start_queued(struct resolver *resolver)
{
    struct question *question;
    while (resolver->running < MAX_THREADS && (question = first_queued(resolver))) {
        if (background_start(resolver->base, &question->task) == 0) {
            question->state = QUESTION_RUNNING;
            resolver->running++;
        } else {
            question->answer.failure = "EAI_AGAIN";
            deliver(question);
        }
    }
}

static void answered(struct task *task)
{
    struct question *question = (struct question *)task;
    struct resolver *resolver = question->resolver;
    resolver->running--;
    question->expires = question->answer.failure ? 0 : monotonic_ms() + ANSWER_LIFE_MS;
    deliver(question);
    start_queued(resolver);
}

/* Drops old answers on its way. */
static struct question *find(struct resolver *resolver, const char *name)
{
    int64_t now = monotonic_ms();
    size_t kept = 0;
    for (struct question *each = TAILQ_FIRST(&resolver->questions), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->state == QUESTION_ANSWERED && (each->expires <= now || ++kept > MAX_ANSWERS_KEPT))
            question_free(each);
        else if (text_equal(each->name, name))
            return each;
    }
    return NULL;
}

void lookup_start(struct resolver *resolver, const char *name, struct lookup *lookup)
{
    struct question *question = find(resolver, name);
    if (!question) {
        question = allocate(1, sizeof *question);
        question->task = (struct task){.work = ask, .done = answered};
        question->resolver = resolver;
        text_put(question->name, sizeof question->name, "%s", name);
        TAILQ_INSERT_TAIL(&resolver->questions, question, link);
    }
    lookup->question = question;
    LIST_INSERT_HEAD(&question->waiters, lookup, link);
    if (question->state == QUESTION_ANSWERED)
        deliver(question);
    else if (question->state == QUESTION_QUEUED)
        start_queued(resolver);
}

void lookup_cancel(struct lookup *lookup)
{
    struct question *question = lookup->question;
    if (!question)
        return;
    LIST_REMOVE(lookup, link);
    lookup->question = NULL;
    if (question->state == QUESTION_QUEUED && LIST_EMPTY(&question->waiters))
        question_free(question);
}

void resolver_init(struct resolver *resolver, struct event_base *base)
{
    *resolver = (struct resolver){.base = base};
    TAILQ_INIT(&resolver->questions);
}

void resolver_clear(struct resolver *resolver)
{
    for (struct question *each = TAILQ_FIRST(&resolver->questions), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->state != QUESTION_RUNNING)
            question_free(each);
    }
}
