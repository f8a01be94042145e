/* A git remote's URL, as a space may see it. */
#pragma once

/*
 * The scheme, host, port and path, and the user only if that is ssh's "git". NULL for a local path,
 * a transport helper, and whatever could be read in two ways.
 */
char *remote_url_public(const char *url);
