/*
 * --ask: the destinations that a space has tried to reach, and that wait for the user's answer.
 * A question is known by its name and port alone, so nothing that the agent does can change what
 * an answer applies to.
 */
#pragma once

#include "policy/name.h"
#include "runtime/host/store/store.h"
#include "runtime/wire/supervisor.h"

struct question {
    struct target target; /* the agent's choice, but a valid name: safe to print */
    int64_t age_ms;
    unsigned waiting; /* connections; at 0 its clients gave up, and an answer serves their retry */
    bool has_grant; /* which works without it, while a tunnel would let the agent use other keys */
};

struct questions {
    struct question list[MAX_QUESTIONS]; /* oldest first */
    size_t count;
};

/* A space that is stopped, or that an earlier release started, has none. */
int questions_list(const struct space *space, struct questions *questions);

/* 0 also where it cannot be told. It costs nothing for a space without --ask. */
size_t questions_count(const struct space *space);

/*
 * A descriptor that becomes readable when a question comes or goes, and is so at first.
 * Any number may be open. Fails for a space that is stopped or of an earlier release.
 */
int questions_watch(const struct space *space);

/* Empties that descriptor without waiting; list afterwards. False once the space has stopped. */
bool questions_changed(int watch);

enum reply {
    REPLY_ONCE,    /* those that wait, or else the next; and what follows within a minute */
    REPLY_SPACE,   /* as `allow` */
    REPLY_PROJECT, /* that, and in the project's profile. Needs spec.project.present. */
    REPLY_NO,      /* refused, and not asked about again in this space */
};

/*
 * It holds even if the question has lapsed meanwhile. Takes the space's lock for the time of the
 * call, and so reads space->spec anew.
 */
int question_answer(struct space *space, const struct target *target, enum reply reply);
