/*
 * A grant: an upstream that the user chose, and what the window adds to a request for it. Between
 * processes it travels as JSON, and each side reads it with grant_from_json():
 *
 *   {id, upstream, header?, secret?, headers?: {name: value}, methods?: ["GET"], path?, user?}
 *
 * With `user`, the secret is the password of a Basic credential, as git over https wants it.
 */
#pragma once

#include <jansson.h>

#include "policy/path.h"
#include "policy/url.h"

#define GRANT_MAX_SECRET 8192
#define GRANT_MAX_HEADERS 32
#define HEADER_NAME_SIZE 65

struct grant_header {
    char name[HEADER_NAME_SIZE]; /* lower case */
    char *value;                 /* the bytes to send; no CR, LF or NUL */
};

struct grant {
    char id[GRANT_ID_SIZE];
    struct url upstream;
    char header[HEADER_NAME_SIZE]; /* lower case; empty when the grant has no secret */
    char *secret;                  /* or NULL */
    /* What to add to a request, in order and with no name twice: the credential, then `headers`. */
    struct grant_header added[GRANT_MAX_HEADERS + 1];
    size_t added_count;
    char *methods; /* "+GET+HEAD+", or NULL for all */
    char *path;    /* a prefix of the rest, or NULL */
};

/* Checks every field, and records "invalid_grant". Unknown fields are ignored. */
int grant_from_json(const json_t *json, struct grant *grant);
/* Wipes the secret. Takes a grant that is zeroed or was refused. */
void grant_clear(struct grant *grant);

/* Takes a secret out of what an editor or `echo` put around it. Gives its start and new length. */
const char *grant_secret_trim(const char *text, size_t *length);

/* Whether the window could put this into a header. */
bool grant_secret_valid(const char *secret, size_t length);

/* False means deny:outside-grant. `rest` is from window_url_split(). */
bool grant_allows(const struct grant *grant, const char *method, const char *rest, size_t length,
                  bool upgrade);

/* These take a header's name in any case. */

/* True for a client's header that must not go upstream: a credential, `host`, or one in `added`. */
bool grant_replaces_header(const struct grant *grant, const char *name, size_t length);
/* True for a method override on a grant with `methods`: deny:outside-grant. */
bool grant_refuses_header(const struct grant *grant, const char *name, size_t length);

/* True when these bytes of a response's header hold the secret. */
bool grant_secret_in(const struct grant *grant, const char *bytes, size_t length);
