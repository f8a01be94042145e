/* Points the download URLs in an npm registry's answers at the window. */
#pragma once

#include "gatekeeper/http/head.h"
#include "policy/grant.h"

enum tarball_edit {
    TARBALLS_KEPT,
    TARBALLS_AT_WINDOW,
    TARBALLS_IMPLIED, /* left out where the client can work them out */
};

/* What this client needs. Takes from its request whatever would make the answer unreadable. */
enum tarball_edit tarballs_prepare(struct http_head *request);

bool tarballs_expected(const struct http_head *response);

/* Moves `pending` to `out`. Until the `last` call it may leave up to 2 KiB, for more to follow. */
void tarballs_edit(enum tarball_edit edit, const struct grant *grant, struct buffer *pending,
                   struct buffer *out, bool last);
