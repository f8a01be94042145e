/* Which addresses the corridor may dial. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

#define ADDRESS_TEXT_SIZE 48

/* IPv4 is held as ::ffff:a.b.c.d, so that it has one spelling. */
struct address {
    uint8_t bytes[16];
};

struct prefix {
    struct address address;
    unsigned bits; /* of 128 */
};

/* From the least to the most guarded. */
enum address_class {
    ADDRESS_PUBLIC,
    ADDRESS_PRIVATE,   /* or directly attached: only for a name given with --allow-private */
    ADDRESS_FORBIDDEN, /* loopback, link-local, the host's own: for no name */
};

struct interface_address {
    struct address own;
    struct prefix attached;
};

enum address_class address_classify(const struct address *address,
                                    const struct interface_address *interfaces, size_t count);

bool address_parse(const char *text, struct address *address);
bool prefix_parse(const char *text, struct prefix *prefix); /* an address, with or without /bits */
bool prefix_holds(const struct prefix *prefix, const struct address *address);

bool address_is_ipv4(const struct address *address);
bool address_is_loopback(const struct address *address);
/* In 198.18/15, from which a VPN's resolver makes up an address for each name. */
bool address_is_fake(const struct address *address);

void address_to_host(const struct address *address, char out[ADDRESS_TEXT_SIZE]);
/* As in a URL: IPv6 has brackets. */
void address_format(const struct address *address, char out[ADDRESS_TEXT_SIZE]);

bool address_from_socket(const struct sockaddr *from, struct address *address);
socklen_t address_to_socket(const struct address *address, uint16_t port,
                            struct sockaddr_storage *to);
