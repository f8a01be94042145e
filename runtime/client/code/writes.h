/*
 * What an apply or an undo will do to the user's files. The bytes lie in a folder of the space's
 * state, as <number>.old and <number>.new. That folder is scratch/writes while it is made, then
 * transfer/writing, and transfer/written until the next apply, for --undo.
 */
#pragma once

#include "runtime/client/code/disk.h"

#define WRITING "writing"
#define WRITTEN "written"

enum action {
    ACTION_NONE,  /* the user's file has the change, or wins over a deletion */
    ACTION_WRITE, /* `new` takes the place of `old`; either may be nothing */
    ACTION_LEAVE, /* the change cannot be written, and stays pending */
};

struct write {
    char *path;
    size_t number;
    enum action action;
    const char *conflict; /* why the two sides do not merge, or NULL */
    struct file old, new;
    bool exact_mode;    /* else `new` gets the mode of any new file, executable or not */
    mode_t folder_mode; /* for a folder above it that is made again; 0 for the usual one */
    size_t beside;      /* the length of the folder, in `path`, that holds its temporary files */
};

/* Gives 0. */
static inline int write_leave(struct write *write, const char *conflict)
{
    write->action = ACTION_LEAVE;
    write->conflict = conflict;
    return 0;
}

/* Sorted by path. */
struct writes {
    struct write *items;
    size_t count;
    int folder;
    object_id from, to; /* REF_APPLIES before and after */
    char token[17];     /* in the temporary names. G13: the agent must not foresee them. */
    bool is_undo;
    bool staged; /* the new files are whole, and the user's may have been moved */
};
#define WRITES_INIT  \
    {                \
        .folder = -1 \
    }
#define scoped_writes scoped(writes_free) struct writes

#define for_each_write(item, writes) \
    for (struct write *item = (writes)->items; item != (writes)->items + (writes)->count; item++)

/* Room for `count` items, and their empty folder. */
int writes_begin(const struct checkout *checkout, size_t count, struct writes *writes);
struct write *writes_add(struct writes *writes, const char *path);
struct write *writes_find(const struct writes *writes, const char *path);
void writes_free(struct writes *writes);

/* "7.old", valid in this block. */
#define STORED(write, side) stored_name((char[32]){0}, write, side)
const char *stored_name(char buffer[32], const struct write *write, const char *side);

/* The items with ACTION_WRITE, in their folder, so that it outlasts a power cut. */
int writes_save(const struct writes *writes);
/* From that folder of the state. 0 when there is none, else 1. */
int writes_load(const struct checkout *checkout, const char *name, struct writes *writes);
