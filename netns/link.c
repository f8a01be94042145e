/*
 * The veth pair, with its addresses, neighbours and routes (G6). Neither side gets a default route.
 *
 * The kernel carries out routing requests inside sendmsg(), in order, and answers only those that
 * fail or ask for it. So each side is one system call. Nothing here renames, moves or resizes a
 * link, since each of those waits for an RCU grace period.
 */
#include "netns/build.h"

#include <linux/if.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <netinet/in.h>
#include <netlink/attr.h>
#include <netlink/msg.h>
#include <poll.h>

#include "policy/layout.h"
#include "policy/link.h"
#include "runtime/base/clock.h"
#include "runtime/base/error.h"
#include "runtime/base/scope.h"

#define BATCH_MAX (8 + MAX_ROUTED_ADDRESSES)
#define REQUEST_SIZE 256
#define ANSWER_SIZE 8192
#define CARRIER_DEADLINE_MS 30000
#define MAKE (NLM_F_CREATE | NLM_F_EXCL)
#define MAC_SIZE 6

struct end {
    int index;
    uint32_t address;
};

struct batch {
    struct nl_msg *requests[BATCH_MAX];
    const char *purposes[BATCH_MAX];
    size_t count;
};

static void batch_free(struct batch *batch)
{
    while (batch->count > 0)
        nlmsg_free(batch->requests[--batch->count]);
}

/* Every request has a fixed shape that fits, so libnl fails only when memory has run out. */
static void must(bool succeeded)
{
    if (!succeeded)
        abort();
}

static struct nl_msg *request(struct batch *batch, const char *purpose, int type, int flags,
                              void *header, size_t size)
{
    struct nl_msg *message = nlmsg_alloc_size(REQUEST_SIZE);
    must(message && batch->count < BATCH_MAX &&
         nlmsg_put(message, 0, (uint32_t)batch->count, type, 0, NLM_F_REQUEST | flags) &&
         nlmsg_append(message, header, size, NLMSG_ALIGNTO) == 0);
    batch->purposes[batch->count] = purpose;
    return batch->requests[batch->count++] = message;
}

static void put_number(struct nl_msg *message, int type, uint32_t value)
{
    must(nla_put_u32(message, type, value) == 0);
}

/* A locally administered address that ends with the IP address. */
static void put_mac(struct nl_msg *message, int type, struct end end)
{
    uint32_t a = end.address;
    uint8_t mac[MAC_SIZE] = {2, 0, a >> 24, a >> 16 & 255, a >> 8 & 255, a & 255};
    must(nla_put(message, type, sizeof mac, mac) == 0);
}

static struct nlattr *nest(struct nl_msg *message, int type)
{
    struct nlattr *start = nla_nest_start(message, type);
    must(start);
    return start;
}

static void put_end(struct nl_msg *message, struct end end)
{
    must(nla_put_string(message, IFLA_IFNAME, LINK_NAME) == 0);
    put_mac(message, IFLA_ADDRESS, end);
    put_number(message, IFLA_MTU, LINK_MTU);
    /* Left alone, veth makes a queue for each CPU and then waits for RCU to shrink them to one. */
    put_number(message, IFLA_NUM_TX_QUEUES, 1);
    put_number(message, IFLA_NUM_RX_QUEUES, 1);
}

static void add_pair(struct batch *batch, struct end gate, struct end space, int space_namespace)
{
    struct ifinfomsg near = {.ifi_index = gate.index}, far = {.ifi_index = space.index};
    struct nl_msg *message =
        request(batch, "make the veth pair", RTM_NEWLINK, MAKE, &near, sizeof near);
    put_end(message, gate);
    struct nlattr *info = nest(message, IFLA_LINKINFO);
    must(nla_put_string(message, IFLA_INFO_KIND, "veth") == 0);
    struct nlattr *data = nest(message, IFLA_INFO_DATA);
    struct nlattr *peer = nest(message, VETH_INFO_PEER);
    must(nlmsg_append(message, &far, sizeof far, NLMSG_ALIGNTO) == 0);
    put_end(message, space);
    put_number(message, IFLA_NET_NS_FD, (uint32_t)space_namespace);
    nla_nest_end(message, peer);
    nla_nest_end(message, data);
    nla_nest_end(message, info);
}

static void raise_link(struct batch *batch, int index)
{
    struct ifinfomsg link = {.ifi_index = index, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
    request(batch, index == LOOPBACK_INDEX ? "bring the loopback up" : "bring the link up",
            RTM_SETLINK, 0, &link, sizeof link);
}

static void configure_end(struct batch *batch, struct end end, struct end peer)
{
    struct ifaddrmsg address = {
        .ifa_family = AF_INET,
        .ifa_prefixlen = LINK_PREFIX,
        .ifa_index = (uint32_t)end.index,
    };
    struct nl_msg *message =
        request(batch, "give the link its address", RTM_NEWADDR, MAKE, &address, sizeof address);
    put_number(message, IFA_LOCAL, htonl(end.address));

    raise_link(batch, end.index);

    /* Saves a round of ARP, and takes no room from the host's table of learnt neighbours. */
    struct ndmsg neighbour = {
        .ndm_family = AF_INET,
        .ndm_ifindex = end.index,
        .ndm_state = NUD_PERMANENT,
    };
    message = request(batch, "add the neighbour", RTM_NEWNEIGH, MAKE, &neighbour, sizeof neighbour);
    put_number(message, NDA_DST, htonl(peer.address));
    put_mac(message, NDA_LLADDR, peer);
}

/* `via` is 0 for a route with no gateway. */
static void add_route(struct batch *batch, struct rtmsg route, uint32_t to, int index, uint32_t via)
{
    route.rtm_family = AF_INET;
    route.rtm_protocol = RTPROT_STATIC;
    struct nl_msg *message =
        request(batch, "add a route to the corridor", RTM_NEWROUTE, MAKE, &route, sizeof route);
    put_number(message, RTA_DST, htonl(to));
    put_number(message, RTA_OIF, (uint32_t)index);
    if (via)
        put_number(message, RTA_GATEWAY, htonl(via));
}

static void route_transparent(struct batch *batch, const struct network *network,
                              struct rtmsg route, int index, uint32_t via)
{
    route.rtm_dst_len = MADE_UP_PREFIX;
    add_route(batch, route, MADE_UP_NETWORK, index, via);
    route.rtm_dst_len = 32;
    for (size_t i = 0; i < network->routed.count; i++)
        add_route(batch, route, network->routed.list[i], index, via);
}

/* The first answer is the first failure, or else the acknowledgement of the last request. */
static int batch_run(struct batch *batch, int fd)
{
    struct iovec parts[BATCH_MAX];
    for (size_t i = 0; i < batch->count; i++) {
        struct nlmsghdr *header = nlmsg_hdr(batch->requests[i]);
        header->nlmsg_flags |= i + 1 == batch->count ? NLM_F_ACK : 0;
        parts[i] = (struct iovec){header, header->nlmsg_len};
    }
    /* With an address in the call, the kernel judges the sender and not the socket's maker. */
    struct sockaddr_nl kernel = {.nl_family = AF_NETLINK};
    struct msghdr all = {
        .msg_name = &kernel,
        .msg_namelen = sizeof kernel,
        .msg_iov = parts,
        .msg_iovlen = batch->count,
    };
    struct {
        struct nlmsghdr header;
        struct nlmsgerr result;
    } answer;
    if (sendmsg(fd, &all, 0) < 0 || recv(fd, &answer, sizeof answer, 0) < 0)
        return fail_errno(ERR_NETWORK_SETUP_FAILED, "cannot talk to the kernel's routing");
    if (answer.header.nlmsg_type != NLMSG_ERROR || answer.header.nlmsg_seq >= batch->count)
        return fail(ERR_NETWORK_SETUP_FAILED, "the kernel's routing gave an unknown answer");
    if (answer.result.error == 0)
        return 0;

    errno = -answer.result.error;
    error_set_errno(ERR_NETWORK_SETUP_FAILED, "cannot %s",
                    batch->purposes[answer.header.nlmsg_seq]);
    if (errno == EOPNOTSUPP)
        error_set_hint("The kernel needs the module veth. After a kernel upgrade, reboot.");
    return -1;
}

int loopback_raise(int route_socket)
{
    scoped(batch_free) struct batch batch = {0};
    raise_link(&batch, LOOPBACK_INDEX);
    return batch_run(&batch, route_socket);
}

static int build_gate_end(const struct network *network, struct end gate, struct end space)
{
    scoped(batch_free) struct batch batch = {0};
    add_pair(&batch, gate, space, network->space_namespace);
    configure_end(&batch, gate, space);
    if (!network->proxy_only) {
        /* The whole range counts as the gatekeeper's own, so tproxy needs no mark or policy rule.
         */
        struct rtmsg local = {
            .rtm_table = RT_TABLE_LOCAL,
            .rtm_scope = RT_SCOPE_HOST,
            .rtm_type = RTN_LOCAL,
        };
        route_transparent(&batch, network, local, LOOPBACK_INDEX, 0);
    }
    return batch_run(&batch, network->gate_route);
}

static int build_space_end(const struct network *network, struct end space, struct end gate)
{
    scoped(batch_free) struct batch batch = {0};
    configure_end(&batch, space, gate);
    raise_link(&batch, LOOPBACK_INDEX);
    if (!network->proxy_only) {
        struct rtmsg onward = {.rtm_table = RT_TABLE_MAIN, .rtm_type = RTN_UNICAST};
        route_transparent(&batch, network, onward, space.index, gate.address);
    }
    return batch_run(&batch, network->space_route);
}

static bool reports_carrier(struct nlmsghdr *event)
{
    if (event->nlmsg_type != RTM_NEWLINK)
        return false;
    const struct ifinfomsg *link = nlmsg_data(event);
    struct nlattr *state = nlmsg_find_attr(event, sizeof *link, IFLA_OPERSTATE);
    return link->ifi_index == GATE_LINK_INDEX && state && nla_get_u8(state) == IF_OPER_UP;
}

/*
 * The end that came up first had no carrier then, and drops what it sends until a kernel worker has
 * noticed the change. A command that connected before that would lose a second to a retransmission.
 */
static int await_carrier(int fd)
{
    _Alignas(struct nlmsghdr) char event[ANSWER_SIZE];
    for (;;) {
        ssize_t length = recv(fd, event, sizeof event, 0);
        if (length >= 0 && nlmsg_ok((void *)event, (int)length) && reports_carrier((void *)event))
            return 0;
        if (length < 0 && errno != EAGAIN)
            return fail_errno(ERR_NETWORK_SETUP_FAILED, "cannot watch the link");
        if (length < 0 && wait_for_fd(fd, POLLIN, CARRIER_DEADLINE_MS) <= 0)
            return fail(ERR_NETWORK_SETUP_FAILED, "the link to the gatekeeper did not come up");
    }
}

static int watch_links(int fd, int change)
{
    if (setsockopt(fd, SOL_NETLINK, change, &(int){RTNLGRP_LINK}, sizeof(int)) < 0)
        return fail_errno(ERR_NETWORK_SETUP_FAILED, "cannot watch the link");
    return 0;
}

int link_build(const struct network *network)
{
    struct end gate = {GATE_LINK_INDEX, gatekeeper_address(network->id)};
    struct end space = {SPACE_LINK_INDEX, space_address(network->id)};
    if (build_gate_end(network, gate, space) < 0 ||
        watch_links(network->gate_route, NETLINK_ADD_MEMBERSHIP) < 0 ||
        build_space_end(network, space, gate) < 0 || await_carrier(network->gate_route) < 0)
        return -1;
    return watch_links(network->gate_route, NETLINK_DROP_MEMBERSHIP);
}
