/* Host names and CONNECT targets. A target is parsed once, and that value is judged and dialled. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HOST_SIZE 256
#define HTTPS_PORT 443
#define HTTP_PORT 80

struct target {
    char host[HOST_SIZE];
    uint16_t port;
};

/* "host:port", of any bytes. The host comes back normalised, and need not be a valid name. */
bool target_split(const char *text, size_t length, struct target *target);

#define AUTHORITY_SIZE (HOST_SIZE + 8)
/* As in a URL: an IPv6 address has brackets, and the port is left out if it is `usual_port`. */
void target_format(const struct target *target, uint16_t usual_port, char out[AUTHORITY_SIZE]);

bool target_equal(const struct target *a, const struct target *b);

/* Decimal digits that give 1 to 65535. */
bool port_parse(const char *text, size_t length, uint16_t *port);

/* Lower-cases in place, and drops one trailing dot. */
void name_normalise(char *host);

/* For a normalised host. No spelling of an address is a name, and neither is "localhost". */
bool name_valid(const char *name);

/* True for a subdomain of `domain`, at any depth; false for the domain itself. */
bool name_is_under(const char *name, const char *domain);

/* A log-in host through which an agent could mint credentials. No policy or grant opens it. */
bool name_always_refused(const char *name);
