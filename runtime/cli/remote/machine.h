/* Another machine, and the shared ssh connection to it. */
#pragma once

#include "runtime/base/process.h"
#include "runtime/host/store/store.h"

struct machine {
    const char *url;
    char user[128], name[256], port[8]; /* user and port may be empty */
    char program[512];                  /* the far spacerun */
    struct store store;                 /* the caller's own */
    /* Its folder remote/<hash>/: ssh's socket, id, sources/, and stand-ins in spaces/. */
    struct store side;
};
#define MACHINE_INIT                            \
    {                                           \
        .store = STORE_INIT, .side = STORE_INIT \
    }

int machine_open(struct machine *machine, const char *url, const char *owner);
void machine_close(struct machine *machine);

struct link {
    struct process ssh;
    int to, from; /* the far spacerun's stdin and stdout */
    int remarks;  /* a file with ssh's stderr */
};
#define LINK_INIT                           \
    {                                       \
        .to = -1, .from = -1, .remarks = -1 \
    }

/* Starts the far spacerun. Connects first if need be, and ssh may then prompt on the terminal. */
int link_open(const struct machine *machine, struct link *link);

/* Waits for the far spacerun's greeting. */
int link_await(const struct machine *machine, struct link *link);

/* Records why the link ended early, in ssh's words. Gives -1. */
int link_fail(const struct machine *machine, struct link *link);

void link_close(struct link *link);

/* 32 hex digits that stand for the text in a file's name. */
void name_by_hash(const char *text, char out[33]);
