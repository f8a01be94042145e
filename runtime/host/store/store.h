/*
 * The state folder, and a space's record in it.
 *
 *   format                 the format version
 *   spaces/<id>/           record.json, work/, home/, and the files of other concerns
 *   trash/                 what is being built or removed; `prune` empties it
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "policy/layout.h"

#define STORE_FORMAT 1

struct store {
    int dir;
    char *path; /* absolute, with no links */
    char owner[65];
};
#define STORE_INIT \
    {              \
        .dir = -1  \
    }

/* Makes the folder at first use. `owner` is the value of --owner, or NULL. */
int store_open(struct store *store, const char *owner);
/* The first half of that: finds the path and the owner, and leaves `dir` at -1. */
int store_locate(struct store *store, const char *owner);
void store_close(struct store *store);

/* Opens a folder directly in the store, and makes it if need be. */
int store_folder(const struct store *store, const char *name);

/*
 * record.json, whose types fields.c checks:
 *   labels     {"openchamber.space.id": ...}
 *   hostId     the id that a root caller's space runs under; absent for other callers
 *   command    the main process, or []
 *   env        {NAME: value}, handed over
 *   workdir    where commands start
 *   ro         [{source, target}]
 *   roPath     the folders of the caller's PATH that those show, which PATH inside gains
 *   limits     see runtime/sandbox/cgroup/cgroups.h
 *   network    see runtime/supervisor/egress/egress.h
 *   publish    [{hostPort, port}]
 *   idleStopMs, requireGrade
 *   throwaway  true: nothing in it is worth keeping once it has stopped
 *   heldByRun  true: the `run` that made it decides whether it stays. A `start` clears both.
 *   readOnly   true: work and home are read-only too, and /tmp is the one scratch folder
 *   image      {root, env: {NAME: value}, ...}; root is a path in the store
 *   tools      {root, writable, ...}; root is a path in the store
 *   project    see runtime/client/code/
 */
struct space {
    const struct store *store;
    char id[SPACE_ID_LENGTH + 1];
    int dir;
    int lock;
    json_t *record;
    bool woken;      /* of a stand-in: the far space is stopped, and runs for this call alone */
    json_t *refused; /* in place of a record with a bad field: good only for names and roots */
};
#define SPACE_INIT            \
    {                         \
        .dir = -1, .lock = -1 \
    }

/*
 * By id, unique prefix or unique name, among the owner's. When only the record is unreadable, it
 * fails but leaves `dir` open, which is enough to stop the space.
 */
int space_open(const struct store *store, const char *reference, struct space *space);
void space_close(struct space *space);

/* Held by every verb that changes a space. Waits for it, then reads the record again. */
int space_lock(struct space *space);
void space_unlock(struct space *space);

/* Writes space->record, all or nothing. */
int space_save(const struct space *space);

/* Asks the kernel whether a supervisor holds the space. */
bool space_is_running(const struct space *space);

/* Makes the file the space's own, where that has an id apart from the caller's. Sets errno. */
int space_give(const struct space *space, int fd);

/* A label's value by its last part: "name". NULL when absent. */
const char *space_label(const struct space *space, const char *name);

/*
 * Visits the owner's spaces, or all with `any_owner`, until one visit fails. A space whose record
 * cannot be read is visited with record == NULL and its error recorded.
 */
int store_each_space(const struct store *store, bool any_owner,
                     int (*visit)(struct space *space, void *context), void *context);

/* The kernel's locks on bytes of a space's `lock` file, whose text is the owner. */
enum space_lock_byte {
    LOCK_VERB,
    LOCK_SUPERVISOR,
    LOCK_GATEKEEPER, /* held by the supervisor while the gatekeeper runs */
};

/* A descriptor for the calls below. Its locks last until its last copy is closed. */
int space_open_locks(const struct space *space);
/* F_WRLCK and F_RDLCK wait; F_UNLCK releases. */
int lock_byte(int locks, enum space_lock_byte byte, short type);
bool space_lock_is_held(const struct space *space, enum space_lock_byte byte);

/* Builds the space's folder aside, and gives it its name last. The space comes back locked. */
int store_add_space(const struct store *store, json_t *record, struct space *space);
/* Takes the name away first, then deletes. */
int store_delete_space(const struct space *space);
/* Deletes what an interrupted add or delete left. Gives the number of folders, or -1. */
int store_empty_trash(const struct store *store);
