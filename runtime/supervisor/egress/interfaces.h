/* The host's own addresses and the networks that it is attached to, as they are at each question.
 */
#pragma once

#include "policy/address.h"

struct interfaces {
    int changes; /* a netlink socket, or -1 */
    bool current;
    struct interface_address *list;
    size_t count;
};
#define INTERFACES_INIT \
    {                   \
        .changes = -1   \
    }

/* The most guarded class among the addresses; forbidden when the host's cannot be read. */
enum address_class interfaces_classify(struct interfaces *interfaces,
                                       const struct address *addresses, size_t count);
void interfaces_clear(struct interfaces *interfaces);
