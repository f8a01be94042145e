/* G5: a space's environment is a closed set, plus what the user hands over. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "policy/space_spec.h"

/* What a value must be to come along. Any other stays behind. */
enum session_value {
    VALUE_WORD,    /* a short line of printable ASCII */
    VALUE_LOCALE,  /* that, and a locale that the space has */
    VALUE_FOLDER,  /* a folder that the space shows */
    VALUE_PROGRAM, /* a program that the space shows, with no arguments */
};

/* The variables that describe the caller's session. Ends with no name. */
extern const struct session_variable {
    const char *name;
    enum session_value value;
} session_variables[];

/* {NAME: value}. Later wins: `session`, the image's, the fixed set, handed over, granted. */
json_t *space_environment(const struct space_spec *space, json_t *session);

/* For a command in the gatekeeper's network. */
json_t *gatekeeper_environment(void);
