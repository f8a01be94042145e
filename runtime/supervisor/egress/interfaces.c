/*
 * A laptop changes networks under a running space. The kernel queues a message on `changes` for
 * each new or lost address, and that queue is read just before a decision. So the list is never
 * stale, and an idle supervisor never wakes for it.
 */
#include "runtime/supervisor/egress/interfaces.h"

#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <net/if.h>

#include "runtime/base/scope.h"
#include "runtime/base/text.h"

static int subscribe(void)
{
    struct sockaddr_nl groups = {.nl_family = AF_NETLINK,
                                 .nl_groups = RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};
    scoped_fd fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);
    return fd < 0 || bind(fd, (struct sockaddr *)&groups, sizeof groups) < 0 ? -1 : fd_take(&fd);
}

static bool has_changed(struct interfaces *interfaces)
{
    if (interfaces->changes < 0) {
        interfaces->changes = subscribe();
        return true;
    }
    bool changed = false;
    while (recv(interfaces->changes, &(char){0}, 1, 0) >= 0 || errno == ENOBUFS)
        changed = true;
    return changed || errno != EAGAIN;
}

static unsigned prefix_bits(const struct sockaddr *netmask)
{
    struct address mask;
    if (!address_from_socket(netmask, &mask))
        return 128;
    size_t first = netmask->sa_family == AF_INET ? 12 : 0;
    unsigned bits = (unsigned)first * 8;
    for (size_t i = first; i < sizeof mask.bytes; i++)
        bits += (unsigned)__builtin_popcount(mask.bytes[i]);
    return bits;
}

static void add(struct interfaces *interfaces, const struct ifaddrs *interface,
                const struct sockaddr *network)
{
    struct interface_address entry = {.attached.bits = prefix_bits(interface->ifa_netmask)};
    if (!address_from_socket(interface->ifa_addr, &entry.own) ||
        !address_from_socket(network, &entry.attached.address))
        return;
    interfaces->list = reallocate(interfaces->list, interfaces->count + 1, sizeof entry);
    interfaces->list[interfaces->count++] = entry;
}

static bool read_again(struct interfaces *interfaces)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) < 0)
        return false;
    interfaces->count = 0;
    for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
        add(interfaces, each, each->ifa_addr);
        /* An address with a peer is attached to the peer's prefix. */
        if (each->ifa_flags & IFF_POINTOPOINT)
            add(interfaces, each, each->ifa_dstaddr);
    }
    freeifaddrs(all);
    return true;
}

enum address_class interfaces_classify(struct interfaces *interfaces,
                                       const struct address *addresses, size_t count)
{
    if (has_changed(interfaces) || !interfaces->current)
        interfaces->current = read_again(interfaces);
    enum address_class worst = interfaces->current ? ADDRESS_PUBLIC : ADDRESS_FORBIDDEN;
    for (size_t i = 0; i < count; i++) {
        enum address_class class =
            address_classify(&addresses[i], interfaces->list, interfaces->count);
        worst = class > worst ? class : worst;
    }
    return worst;
}

void interfaces_clear(struct interfaces *interfaces)
{
    fd_close(&interfaces->changes);
    free(interfaces->list);
}
