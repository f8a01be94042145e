/*
 * The ruleset of the gatekeeper's namespace (G6): drop everything, then admit the listeners.
 *
 * It keeps no state. Connection tracking would give the agent a table to fill, and makes the end of
 * a namespace slow. So each listener has one rule for what comes in and one for its answers, and
 * tproxy hands over connections to made-up addresses without rewriting them. Whatever else the
 * space sends is refused aloud, so that a program fails at once and does not wait for a time-out.
 */
#include "netns/build.h"

#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <sys/socket.h>

#include <libmnl/libmnl.h>
#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/table.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>

#include "policy/layout.h"
#include "policy/link.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define BATCH_SIZE 65536 /* the largest ruleset takes about half */
#define PRIORITY_MANGLE (-150)

static const struct chain {
    const char *name;
    int priority;
    int policy;
} chains[] = {
    [NF_INET_PRE_ROUTING] = {"prerouting", PRIORITY_MANGLE, NF_ACCEPT},
    [NF_INET_LOCAL_IN] = {"input", 0, NF_DROP},
    [NF_INET_FORWARD] = {"forward", 0, NF_DROP},
    [NF_INET_LOCAL_OUT] = {"output", 0, NF_DROP},
};

enum host {
    ANY_HOST,
    GATEKEEPER,
    MADE_UP, /* each such rule has a twin for each routed address */
    ROUTED,
    LOOPBACK,
};

enum action {
    ACCEPT,
    ACCEPT_RESET,       /* only a TCP reset */
    ACCEPT_UNREACHABLE, /* only ICMP's "destination unreachable" */
    HAND_TO_CORRIDOR,
    REFUSE,
};

#define ROUTING NF_INET_PRE_ROUTING
#define IN NF_INET_LOCAL_IN
#define OUT NF_INET_LOCAL_OUT
#define LINK GATE_LINK_INDEX

/* A zero matches anything. `host` is the gatekeeper's side of the packet. */
static const struct rule {
    int hook;
    uint32_t link;
    enum host host;
    uint8_t protocol;
    uint16_t from_port, to_port;
    enum action action;
} rules[] = {
    {ROUTING, LINK, MADE_UP, IPPROTO_TCP, .action = HAND_TO_CORRIDOR},

    {IN, LINK, GATEKEEPER, IPPROTO_TCP, .to_port = CORRIDOR_PORT},
    {IN, LINK, GATEKEEPER, IPPROTO_TCP, .to_port = WINDOW_PORT},
    {IN, LINK, MADE_UP, IPPROTO_TCP, .action = ACCEPT},
    {IN, LINK, GATEKEEPER, IPPROTO_UDP, .to_port = DNS_PORT},
    {IN, LINK, GATEKEEPER, IPPROTO_TCP, .to_port = DNS_PORT},
    {IN, LOOPBACK_INDEX, LOOPBACK, IPPROTO_TCP, .to_port = CONTROL_PORT},
    {IN, LOOPBACK_INDEX, LOOPBACK, IPPROTO_TCP, .from_port = CONTROL_PORT},
    {IN, LINK, ANY_HOST, IPPROTO_TCP, .action = REFUSE},
    {IN, LINK, ANY_HOST, .action = REFUSE},

    {OUT, LINK, ANY_HOST, IPPROTO_TCP, .from_port = CORRIDOR_PORT},
    {OUT, LINK, ANY_HOST, IPPROTO_TCP, .from_port = WINDOW_PORT},
    {OUT, LINK, MADE_UP, IPPROTO_TCP, .action = ACCEPT},
    {OUT, LINK, ANY_HOST, IPPROTO_UDP, .from_port = DNS_PORT},
    {OUT, LINK, ANY_HOST, IPPROTO_TCP, .from_port = DNS_PORT},
    {OUT, LOOPBACK_INDEX, ANY_HOST, IPPROTO_TCP, .to_port = CONTROL_PORT},
    {OUT, LOOPBACK_INDEX, ANY_HOST, IPPROTO_TCP, .from_port = CONTROL_PORT},
    {OUT, LINK, ANY_HOST, IPPROTO_TCP, .action = ACCEPT_RESET},
    {OUT, LINK, ANY_HOST, IPPROTO_ICMP, .action = ACCEPT_UNREACHABLE},
};

static bool serves_transparent_connections(const struct rule *rule)
{
    return rule->host == MADE_UP || rule->from_port == DNS_PORT || rule->to_port == DNS_PORT;
}

/* libnftnl's constructors fail only when memory has run out. */
static void *made(void *object)
{
    if (!object)
        abort();
    return object;
}

static struct nftnl_expr *append(struct nftnl_rule *rule, const char *kind)
{
    struct nftnl_expr *expression = made(nftnl_expr_alloc(kind));
    nftnl_rule_add_expr(rule, expression);
    return expression;
}

static void compare(struct nftnl_rule *rule, const void *value, uint32_t size)
{
    struct nftnl_expr *expression = append(rule, "cmp");
    nftnl_expr_set_u32(expression, NFTNL_EXPR_CMP_SREG, NFT_REG_1);
    nftnl_expr_set_u32(expression, NFTNL_EXPR_CMP_OP, NFT_CMP_EQ);
    nftnl_expr_set(expression, NFTNL_EXPR_CMP_DATA, value, size);
}

static void match_meta(struct nftnl_rule *rule, uint32_t key, const void *value, uint32_t size)
{
    struct nftnl_expr *expression = append(rule, "meta");
    nftnl_expr_set_u32(expression, NFTNL_EXPR_META_KEY, key);
    nftnl_expr_set_u32(expression, NFTNL_EXPR_META_DREG, NFT_REG_1);
    compare(rule, value, size);
}

static void load_header(struct nftnl_rule *rule, uint32_t header, uint32_t offset, uint32_t size)
{
    struct nftnl_expr *expression = append(rule, "payload");
    nftnl_expr_set_u32(expression, NFTNL_EXPR_PAYLOAD_BASE, header);
    nftnl_expr_set_u32(expression, NFTNL_EXPR_PAYLOAD_OFFSET, offset);
    nftnl_expr_set_u32(expression, NFTNL_EXPR_PAYLOAD_LEN, size);
    nftnl_expr_set_u32(expression, NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1);
}

static void match_host(struct nftnl_rule *rule, const struct rule *row, const char *id,
                       uint32_t routed)
{
    _Static_assert(MADE_UP_PREFIX % 8 == 0, "a range is matched by its first bytes");
    const uint32_t addresses[] = {
        [GATEKEEPER] = gatekeeper_address(id),
        [MADE_UP] = MADE_UP_NETWORK,
        [ROUTED] = routed,
        [LOOPBACK] = INADDR_LOOPBACK,
    };
    uint32_t size = row->host == MADE_UP ? MADE_UP_PREFIX / 8 : 4;
    uint32_t offset =
        row->hook == OUT ? offsetof(struct iphdr, saddr) : offsetof(struct iphdr, daddr);
    match_meta(rule, NFT_META_NFPROTO, &(uint8_t){NFPROTO_IPV4}, 1);
    load_header(rule, NFT_PAYLOAD_NETWORK_HEADER, offset, size);
    compare(rule, &(uint32_t){htonl(addresses[row->host])}, size);
}

static void match_port(struct nftnl_rule *rule, uint32_t offset, uint16_t port)
{
    load_header(rule, NFT_PAYLOAD_TRANSPORT_HEADER, offset, sizeof port);
    compare(rule, &(uint16_t){htons(port)}, sizeof port);
}

static void match_reset(struct nftnl_rule *rule)
{
    uint8_t flag = TH_RST;
    load_header(rule, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, th_flags), 1);
    struct nftnl_expr *mask = append(rule, "bitwise");
    nftnl_expr_set_u32(mask, NFTNL_EXPR_BITWISE_SREG, NFT_REG_1);
    nftnl_expr_set_u32(mask, NFTNL_EXPR_BITWISE_DREG, NFT_REG_1);
    nftnl_expr_set_u32(mask, NFTNL_EXPR_BITWISE_LEN, 1);
    nftnl_expr_set(mask, NFTNL_EXPR_BITWISE_MASK, &flag, 1);
    nftnl_expr_set(mask, NFTNL_EXPR_BITWISE_XOR, &(uint8_t){0}, 1);
    compare(rule, &flag, 1);
}

static void match_unreachable(struct nftnl_rule *rule)
{
    load_header(rule, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct icmphdr, type), 1);
    compare(rule, &(uint8_t){ICMP_DEST_UNREACH}, 1);
}

/* With no address, tproxy takes that of the link on which the packet came. */
static void hand_to_corridor(struct nftnl_rule *rule)
{
    struct nftnl_expr *port = append(rule, "immediate");
    nftnl_expr_set_u32(port, NFTNL_EXPR_IMM_DREG, NFT_REG_1);
    nftnl_expr_set_u16(port, NFTNL_EXPR_IMM_DATA, htons(TRANSPARENT_PORT));
    struct nftnl_expr *tproxy = append(rule, "tproxy");
    nftnl_expr_set_u32(tproxy, NFTNL_EXPR_TPROXY_FAMILY, NFPROTO_IPV4);
    nftnl_expr_set_u32(tproxy, NFTNL_EXPR_TPROXY_REG_PORT, NFT_REG_1);
}

static void refuse(struct nftnl_rule *rule, bool tcp)
{
    struct nftnl_expr *reject = append(rule, "reject");
    nftnl_expr_set_u32(reject, NFTNL_EXPR_REJECT_TYPE,
                       tcp ? NFT_REJECT_TCP_RST : NFT_REJECT_ICMPX_UNREACH);
    nftnl_expr_set_u8(reject, NFTNL_EXPR_REJECT_CODE, tcp ? 0 : NFT_REJECT_ICMPX_PORT_UNREACH);
}

static void admit(struct nftnl_rule *rule)
{
    struct nftnl_expr *verdict = append(rule, "immediate");
    nftnl_expr_set_u32(verdict, NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT);
    nftnl_expr_set_u32(verdict, NFTNL_EXPR_IMM_VERDICT, NF_ACCEPT);
}

static void add_expressions(struct nftnl_rule *rule, const struct rule *row, const char *id,
                            uint32_t routed)
{
    match_meta(rule, row->hook == OUT ? NFT_META_OIF : NFT_META_IIF, &row->link, sizeof row->link);
    if (row->host != ANY_HOST)
        match_host(rule, row, id, routed);
    if (row->protocol)
        match_meta(rule, NFT_META_L4PROTO, &row->protocol, sizeof row->protocol);
    if (row->from_port)
        match_port(rule, offsetof(struct tcphdr, source), row->from_port);
    if (row->to_port)
        match_port(rule, offsetof(struct tcphdr, dest), row->to_port);
    if (row->action == ACCEPT_RESET)
        match_reset(rule);
    if (row->action == ACCEPT_UNREACHABLE)
        match_unreachable(rule);

    if (row->action == HAND_TO_CORRIDOR)
        hand_to_corridor(rule);
    else if (row->action == REFUSE)
        refuse(rule, row->protocol == IPPROTO_TCP);
    else
        admit(rule);
}

/* Each of these writes one request at `at`, and gives the place for the next. */

static struct nlmsghdr *begin(char *at, uint16_t type, uint16_t flags)
{
    return nftnl_nlmsg_build_hdr(at, type, NFPROTO_INET, NLM_F_CREATE | flags, 0);
}

static char *put_table(char *at)
{
    struct nftnl_table *table = made(nftnl_table_alloc());
    nftnl_table_set_str(table, NFTNL_TABLE_NAME, RULESET_TABLE);
    struct nlmsghdr *request = begin(at, NFT_MSG_NEWTABLE, NLM_F_EXCL);
    nftnl_table_nlmsg_build_payload(request, table);
    nftnl_table_free(table);
    return mnl_nlmsg_get_payload_tail(request);
}

static char *put_chain(char *at, uint32_t hook)
{
    struct nftnl_chain *chain = made(nftnl_chain_alloc());
    nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, RULESET_TABLE);
    nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, chains[hook].name);
    nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, hook);
    nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, chains[hook].priority);
    nftnl_chain_set_u32(chain, NFTNL_CHAIN_POLICY, (uint32_t)chains[hook].policy);
    struct nlmsghdr *request = begin(at, NFT_MSG_NEWCHAIN, NLM_F_EXCL);
    nftnl_chain_nlmsg_build_payload(request, chain);
    nftnl_chain_free(chain);
    return mnl_nlmsg_get_payload_tail(request);
}

static char *put_rule(char *at, const struct rule *row, const char *id, uint32_t routed)
{
    struct nftnl_rule *rule = made(nftnl_rule_alloc());
    nftnl_rule_set_str(rule, NFTNL_RULE_TABLE, RULESET_TABLE);
    nftnl_rule_set_str(rule, NFTNL_RULE_CHAIN, chains[row->hook].name);
    add_expressions(rule, row, id, routed);
    bool last = row == &rules[COUNT(rules) - 1];
    struct nlmsghdr *request = begin(at, NFT_MSG_NEWRULE, NLM_F_APPEND | (last ? NLM_F_ACK : 0));
    nftnl_rule_nlmsg_build_payload(request, rule);
    nftnl_rule_free(rule);
    return mnl_nlmsg_get_payload_tail(request);
}

static char *put_ruleset(char *at, const struct network *network)
{
    at = put_table(mnl_nlmsg_get_payload_tail(nftnl_batch_begin(at, 0)));
    for (uint32_t hook = network->proxy_only ? IN : ROUTING; hook < COUNT(chains); hook++)
        at = put_chain(at, hook);
    for (size_t i = 0; i < COUNT(rules); i++) {
        if (!network->proxy_only || !serves_transparent_connections(&rules[i]))
            at = put_rule(at, &rules[i], network->id, 0);
        struct rule twin = rules[i];
        twin.host = ROUTED;
        for (size_t n = 0; rules[i].host == MADE_UP && n < network->routed.count; n++)
            at = put_rule(at, &twin, network->id, network->routed.list[n]);
    }
    return mnl_nlmsg_get_payload_tail(nftnl_batch_end(at, 0));
}

/* One transaction. The first answer is the first failure, or else the last rule's receipt. */
int ruleset_build(const struct network *network)
{
    scoped_free char *batch = allocate(BATCH_SIZE, 1);
    size_t length = (size_t)(put_ruleset(batch, network) - batch);
    struct sockaddr_nl kernel = {.nl_family = AF_NETLINK};
    int fd = network->gate_netfilter;
    if (sendto(fd, batch, length, 0, (struct sockaddr *)&kernel, sizeof kernel) >= 0 &&
        (length = (size_t)recv(fd, batch, BATCH_SIZE, 0)) <= BATCH_SIZE &&
        mnl_cb_run(batch, length, 0, 0, NULL, NULL) == MNL_CB_STOP)
        return 0;

    error_set_errno(ERR_NETWORK_SETUP_FAILED, "cannot load the gatekeeper's nftables ruleset");
    if (errno == ENOENT || errno == EOPNOTSUPP)
        error_set_hint("The kernel needs the modules nf_tables, nft_reject_inet and nft_tproxy; "
                       "--proxy-only does without the last. After a kernel upgrade, reboot.");
    return -1;
}
