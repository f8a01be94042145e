/* What `spacerun claude` and its like know of their agent, beyond policy/agents.h. */
#pragma once

#include <stdbool.h>

struct agent_verb {
    const char *name;    /* the verb, and the command */
    const char *preset;  /* its grant; NULL for the shell, which has none of the rest either */
    const char *package; /* on npm */

    struct {
        const char *pattern;   /* in the space's home: there is a conversation to return to */
        const char *words;     /* for a shell: what makes the agent return to it */
        const char *others[7]; /* with these options of its own, the user has chosen */
    } conversation;

    /* G1: all that goes in of the user's own settings. */
    struct {
        const char *folder;   /* beneath the home, on both sides */
        const char *variable; /* moves that folder on the host */
        const char *beneath;  /* where in that variable's folder it then is */
    } settings;

    struct {
        const char *file; /* beneath the home */
        const char *hosts[6];
        const char *words; /* for a shell: what stands in for the set-up that a grant brings */
        const char *variables[3][2];
        const char *first_run[2]; /* a path and its text, beside a sign-in that was kept */
        const char *how;
    } sign_in;
};

/* NULL for any other name. */
const struct agent_verb *agent_verb_find(const char *name);

/* The index-th of the names in its settings folder that go in, or NULL. */
const char *agent_verb_setting(const struct agent_verb *agent, unsigned index);

/* The presets of names that a file with this name calls for, a word each; or NULL. */
const char *lock_file_presets(const char *name);
