/*
 * The gatekeeper's ruleset, as the kernel has it (G6). Each rule is spelt out step by step. A step
 * of a shape that is not known here is spelt "(name)", which no expected rule contains.
 */
#include "netns/inspect.h"

#include <arpa/inet.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#include "policy/layout.h"
#include "policy/link.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define HEADER sizeof(struct nfgenmsg)
#define NFTABLES(type) (NFNL_SUBSYS_NFTABLES << 8 | (type))

static uint32_t number_in(const struct nlattr *nest, int type)
{
    return ntohl(attribute_number(attribute_in(nest, type)));
}

/* Our own table goes without saying. */
static void add_table(char line[LINE_SIZE], const struct nlmsghdr *message, int attribute)
{
    const struct nfgenmsg *header = mnl_nlmsg_get_payload(message);
    const char *name = attribute_text(attribute_of(message, HEADER, attribute));
    if (header->nfgen_family != NFPROTO_INET || !text_equal(name, RULESET_TABLE))
        line_add(line, "[table %s of family %d] ", name, header->nfgen_family);
}

static void describe_table(const struct nlmsghdr *message, char line[LINE_SIZE])
{
    uint32_t flags = ntohl(attribute_number(attribute_of(message, HEADER, NFTA_TABLE_FLAGS)));
    add_table(line, message, NFTA_TABLE_NAME);
    line_add(line, "%s, %s", attribute_text(attribute_of(message, HEADER, NFTA_TABLE_NAME)),
             flags & NFT_TABLE_F_DORMANT ? "dormant" : "active");
}

static void describe_chain(const struct nlmsghdr *message, char line[LINE_SIZE])
{
    add_table(line, message, NFTA_CHAIN_TABLE);
    line_add(line, "%s", attribute_text(attribute_of(message, HEADER, NFTA_CHAIN_NAME)));
    const struct nlattr *hook = attribute_of(message, HEADER, NFTA_CHAIN_HOOK);
    const struct nlattr *policy = attribute_of(message, HEADER, NFTA_CHAIN_POLICY);
    if (hook && policy)
        line_add(line, " %s hook %u priority %d policy %s",
                 attribute_text(attribute_of(message, HEADER, NFTA_CHAIN_TYPE)),
                 number_in(hook, NFTA_HOOK_HOOKNUM), (int)number_in(hook, NFTA_HOOK_PRIORITY),
                 ntohl(attribute_number(policy)) == NF_DROP ? "drop" : "accept");
}

enum notation {
    BYTES, /* 198.18 */
    HOST_NUMBER,
    PORT,
};

/* A rule while it is being spelt. `notation` belongs to the value that was loaded last. */
struct spelling {
    char *line;
    enum notation notation;
};

static bool add_value(struct spelling *rule, const struct nlattr *data)
{
    const struct nlattr *value = attribute_in(data, NFTA_DATA_VALUE);
    if (!value)
        return false;
    const uint8_t *bytes = mnl_attr_get_payload(value);
    size_t size = mnl_attr_get_payload_len(value);
    if (rule->notation == HOST_NUMBER && size == 4)
        line_add(rule->line, " %u", attribute_number(value));
    else if (rule->notation == PORT && size == 2)
        line_add(rule->line, " %d", bytes[0] << 8 | bytes[1]);
    else if (rule->notation == BYTES)
        for (size_t i = 0; i < size; i++)
            line_add(rule->line, "%c%d", i ? '.' : ' ', bytes[i]);
    else
        return false;
    return true;
}

static bool add_field(struct spelling *rule, const char *name, enum notation notation)
{
    line_add(rule->line, " %s", name);
    rule->notation = notation;
    return true;
}

static bool spell_meta(struct spelling *rule, const struct nlattr *step)
{
    static const struct {
        uint32_t key;
        const char *name;
        enum notation notation;
    } keys[] = {
        {NFT_META_IIF, "iif", HOST_NUMBER},
        {NFT_META_OIF, "oif", HOST_NUMBER},
        {NFT_META_NFPROTO, "nfproto", BYTES},
        {NFT_META_L4PROTO, "l4proto", BYTES},
    };
    for (size_t i = 0; i < COUNT(keys); i++)
        if (number_in(step, NFTA_META_KEY) == keys[i].key &&
            number_in(step, NFTA_META_DREG) == NFT_REG_1)
            return add_field(rule, keys[i].name, keys[i].notation);
    return false;
}

static bool spell_payload(struct spelling *rule, const struct nlattr *step)
{
    static const struct {
        uint32_t header, offset, size;
        const char *name;
        enum notation notation;
    } fields[] = {
        {NFT_PAYLOAD_NETWORK_HEADER, 12, 2, "saddr/16", BYTES},
        {NFT_PAYLOAD_NETWORK_HEADER, 12, 4, "saddr", BYTES},
        {NFT_PAYLOAD_NETWORK_HEADER, 16, 2, "daddr/16", BYTES},
        {NFT_PAYLOAD_NETWORK_HEADER, 16, 4, "daddr", BYTES},
        {NFT_PAYLOAD_TRANSPORT_HEADER, 0, 1, "type", BYTES},
        {NFT_PAYLOAD_TRANSPORT_HEADER, 0, 2, "sport", PORT},
        {NFT_PAYLOAD_TRANSPORT_HEADER, 2, 2, "dport", PORT},
        {NFT_PAYLOAD_TRANSPORT_HEADER, 13, 1, "flags", BYTES},
    };
    for (size_t i = 0; i < COUNT(fields); i++)
        if (number_in(step, NFTA_PAYLOAD_OFFSET) == fields[i].offset &&
            number_in(step, NFTA_PAYLOAD_BASE) == fields[i].header &&
            number_in(step, NFTA_PAYLOAD_LEN) == fields[i].size &&
            number_in(step, NFTA_PAYLOAD_DREG) == NFT_REG_1)
            return add_field(rule, fields[i].name, fields[i].notation);
    return false;
}

static bool spell_comparison(struct spelling *rule, const struct nlattr *step)
{
    return number_in(step, NFTA_CMP_SREG) == NFT_REG_1 &&
           number_in(step, NFTA_CMP_OP) == NFT_CMP_EQ &&
           add_value(rule, attribute_in(step, NFTA_CMP_DATA));
}

static bool spell_mask(struct spelling *rule, const struct nlattr *step)
{
    return number_in(step, NFTA_BITWISE_SREG) == NFT_REG_1 &&
           number_in(step, NFTA_BITWISE_DREG) == NFT_REG_1 && add_field(rule, "and", BYTES) &&
           add_value(rule, attribute_in(step, NFTA_BITWISE_MASK)) &&
           add_field(rule, "xor", BYTES) && add_value(rule, attribute_in(step, NFTA_BITWISE_XOR)) &&
           add_field(rule, "is", BYTES);
}

static bool spell_immediate(struct spelling *rule, const struct nlattr *step)
{
    const struct nlattr *data = attribute_in(step, NFTA_IMMEDIATE_DATA);
    const struct nlattr *verdict = attribute_in(data, NFTA_DATA_VERDICT);
    if (verdict)
        return number_in(verdict, NFTA_VERDICT_CODE) == NF_ACCEPT &&
               add_field(rule, "accept", BYTES);
    return number_in(step, NFTA_IMMEDIATE_DREG) == NFT_REG_1 && add_field(rule, "port", PORT) &&
           add_value(rule, data);
}

static bool spell_tproxy(struct spelling *rule, const struct nlattr *step)
{
    return number_in(step, NFTA_TPROXY_FAMILY) == NFPROTO_IPV4 &&
           number_in(step, NFTA_TPROXY_REG_PORT) == NFT_REG_1 &&
           !attribute_in(step, NFTA_TPROXY_REG_ADDR) && add_field(rule, "tproxy", BYTES);
}

static bool spell_reject(struct spelling *rule, const struct nlattr *step)
{
    bool reset = number_in(step, NFTA_REJECT_TYPE) == NFT_REJECT_TCP_RST;
    return add_field(rule, reset ? "reset" : "reject", BYTES);
}

static void spell_step(struct spelling *rule, const struct nlattr *step)
{
    static const struct {
        const char *name;
        bool (*spell)(struct spelling *rule, const struct nlattr *step);
    } kinds[] = {
        {"cmp", spell_comparison},      {"meta", spell_meta},     {"payload", spell_payload},
        {"immediate", spell_immediate}, {"reject", spell_reject}, {"bitwise", spell_mask},
        {"tproxy", spell_tproxy},
    };
    const char *name = attribute_text(attribute_in(step, NFTA_EXPR_NAME));
    for (size_t i = 0; i < COUNT(kinds); i++)
        if (text_equal(name, kinds[i].name) &&
            kinds[i].spell(rule, attribute_in(step, NFTA_EXPR_DATA)))
            return;
    line_add(rule->line, " (%s)", name);
}

static void describe_rule(const struct nlmsghdr *message, char line[LINE_SIZE])
{
    add_table(line, message, NFTA_RULE_TABLE);
    line_add(line, "%s:", attribute_text(attribute_of(message, HEADER, NFTA_RULE_CHAIN)));
    const struct nlattr *steps = attribute_of(message, HEADER, NFTA_RULE_EXPRESSIONS), *step;
    struct spelling rule = {.line = line};
    if (steps)
        mnl_attr_for_each_nested(step, steps) spell_step(&rule, step);
}

#define SPELT(number) #number
#define NUMBER(macro) SPELT(macro)
#define FROM_SPACE "iif " NUMBER(GATE_LINK_INDEX)
#define TO_SPACE "oif " NUMBER(GATE_LINK_INDEX)
#define FROM_LOOPBACK "iif " NUMBER(LOOPBACK_INDEX) " nfproto 2 daddr 127.0.0.1"
#define TO_LOOPBACK "oif " NUMBER(LOOPBACK_INDEX)
#define TCP " l4proto 6"
#define UDP " l4proto 17"
#define ICMP " l4proto 1"

static void expect_transparent(struct facts *rules, const struct network *network,
                               const char *start, const char *end)
{
    facts_expect(rules, "%s/16 198.18" TCP " %s", start, end);
    for (size_t i = 0; i < network->routed.count; i++)
        facts_expect(rules, "%s %s" TCP " %s", start, DOTTED(network->routed.list[i]), end);
}

static void expect_input(struct facts *rules, const struct network *network, const char *gate)
{
#define TO_GATE "input: " FROM_SPACE " nfproto 2 daddr %s"
    facts_expect(rules, TO_GATE TCP " dport %d accept", gate, CORRIDOR_PORT);
    facts_expect(rules, TO_GATE TCP " dport %d accept", gate, WINDOW_PORT);
    if (!network->proxy_only) {
        expect_transparent(rules, network, "input: " FROM_SPACE " nfproto 2 daddr", "accept");
        facts_expect(rules, TO_GATE UDP " dport %d accept", gate, DNS_PORT);
        facts_expect(rules, TO_GATE TCP " dport %d accept", gate, DNS_PORT);
    }
    facts_expect(rules, "input: " FROM_LOOPBACK TCP " dport %d accept", CONTROL_PORT);
    facts_expect(rules, "input: " FROM_LOOPBACK TCP " sport %d accept", CONTROL_PORT);
    facts_expect(rules, "input: " FROM_SPACE TCP " reset");
    facts_expect(rules, "input: " FROM_SPACE " reject");
}

static void expect_output(struct facts *rules, const struct network *network)
{
    facts_expect(rules, "output: " TO_SPACE TCP " sport %d accept", CORRIDOR_PORT);
    facts_expect(rules, "output: " TO_SPACE TCP " sport %d accept", WINDOW_PORT);
    if (!network->proxy_only) {
        expect_transparent(rules, network, "output: " TO_SPACE " nfproto 2 saddr", "accept");
        facts_expect(rules, "output: " TO_SPACE UDP " sport %d accept", DNS_PORT);
        facts_expect(rules, "output: " TO_SPACE TCP " sport %d accept", DNS_PORT);
    }
    facts_expect(rules, "output: " TO_LOOPBACK TCP " dport %d accept", CONTROL_PORT);
    facts_expect(rules, "output: " TO_LOOPBACK TCP " sport %d accept", CONTROL_PORT);
    facts_expect(rules, "output: " TO_SPACE TCP " flags and 4 xor 0 is 4 accept");
    facts_expect(rules, "output: " TO_SPACE ICMP " type 3 accept");
}

static void verify_rules(const struct network *network, json_t *findings)
{
    struct facts rules = facts_start("gatekeeper_ruleset", "rule", findings);
    rules.ordered = true;
    if (!network->proxy_only)
        expect_transparent(&rules, network, "prerouting: " FROM_SPACE " nfproto 2 daddr",
                           "port " NUMBER(TRANSPARENT_PORT) " tproxy");
    expect_input(&rules, network, DOTTED(gatekeeper_address(network->id)));
    expect_output(&rules, network);
    facts_compare(&rules, network->gate_netfilter, NFTABLES(NFT_MSG_GETRULE), HEADER,
                  describe_rule);
}

static void verify_chains(const struct network *network, json_t *findings)
{
    struct facts chains = facts_start("gatekeeper_ruleset", "chain", findings);
    if (!network->proxy_only)
        facts_expect(&chains, "prerouting filter hook %d priority -150 policy accept",
                     NF_INET_PRE_ROUTING);
    facts_expect(&chains, "input filter hook %d priority 0 policy drop", NF_INET_LOCAL_IN);
    facts_expect(&chains, "forward filter hook %d priority 0 policy drop", NF_INET_FORWARD);
    facts_expect(&chains, "output filter hook %d priority 0 policy drop", NF_INET_LOCAL_OUT);
    facts_compare(&chains, network->gate_netfilter, NFTABLES(NFT_MSG_GETCHAIN), HEADER,
                  describe_chain);
}

void verify_ruleset(const struct network *network, json_t *findings)
{
    size_t before = json_array_size(findings);
    struct facts tables = facts_start("gatekeeper_ruleset", "ruleset table", findings);
    facts_expect(&tables, RULESET_TABLE ", active");
    facts_compare(&tables, network->gate_netfilter, NFTABLES(NFT_MSG_GETTABLE), HEADER,
                  describe_table);
    /* A flushed ruleset is one finding, and not one for each rule that went with it. */
    if (json_array_size(findings) > before)
        return;
    verify_chains(network, findings);
    verify_rules(network, findings);
}
