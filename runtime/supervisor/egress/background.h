/* A call that blocks runs on a thread of its own, started at need. */
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

struct task {
    void (*work)(struct task *task); /* on the thread; touches nothing but the task */
    void (*done)(struct task *task); /* back in the loop */
    LIST_ENTRY(task) link;
};

/* Sets errno. The caller bounds how many run. */
int background_start(struct event_base *base, struct task *task);

/* For a process that is about to end. A thread cannot be stopped, so its task is never done. */
void background_abandon(void);
