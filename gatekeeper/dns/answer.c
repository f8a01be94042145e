/* The format is that of RFC 1035 section 4.1. Only the question is read; EDNS is ignored. */
#include "gatekeeper/dns/answer.h"

#include <arpa/nameser.h>
#include <netinet/in.h>

#include "gatekeeper/dns/names.h"
#include "policy/name.h"
#include "runtime/base/text.h"

#define FLAG_RESPONSE 0x8000U
#define FLAG_OPCODE 0x7800U
#define FLAG_AUTHORITATIVE 0x0400U
#define FLAG_RECURSION_DESIRED 0x0100U
#define FLAG_RECURSION_AVAILABLE 0x0080U
#define POINTER_TO_QUESTION (0xc000U | NS_HFIXEDSZ)
#define TTL_SECONDS 30

struct question {
    char name[NS_MAXCDNAME + 1]; /* empty when a label holds a dot or a NUL */
    unsigned type, class;
    size_t length; /* on the wire */
};

static unsigned get16(const unsigned char *at)
{
    return (unsigned)at[0] << 8 | at[1];
}

static unsigned char *put16(unsigned char *at, unsigned value)
{
    *at++ = (unsigned char)(value >> 8);
    *at++ = (unsigned char)value;
    return at;
}

/* A question is the first name in its message, so it has no use for a compression pointer. */
static bool read_question(const unsigned char *bytes, size_t length, struct question *question)
{
    size_t at = 0;
    bool plain = true;
    while (at < length && bytes[at] != 0) {
        size_t label = bytes[at];
        if (label > NS_MAXLABEL || at + 1 + label >= length || at + 1 + label >= NS_MAXCDNAME)
            return false;
        const unsigned char *text = bytes + at + 1;
        plain = plain && !memchr(text, '.', label) && !memchr(text, '\0', label);
        memcpy(question->name + at, text, label);
        question->name[at + label] = '.';
        at += label + 1;
    }
    question->length = at + 1 + NS_QFIXEDSZ;
    if (question->length > length)
        return false;
    question->name[plain ? at : 0] = '\0';
    name_normalise(question->name);
    question->type = get16(bytes + at + 1);
    question->class = get16(bytes + at + 3);
    return true;
}

static unsigned char *put_header(unsigned char *at, const unsigned char *query, unsigned code,
                                 bool has_question, bool has_answer)
{
    unsigned echoed = get16(query + 2) & (FLAG_OPCODE | FLAG_RECURSION_DESIRED);
    at = put16(at, get16(query));
    at = put16(at, FLAG_RESPONSE | FLAG_AUTHORITATIVE | FLAG_RECURSION_AVAILABLE | echoed | code);
    at = put16(put16(at, has_question), has_answer);
    return put16(put16(at, 0), 0);
}

static unsigned char *put_address(unsigned char *at, uint32_t address)
{
    at = put16(put16(put16(at, POINTER_TO_QUESTION), ns_t_a), ns_c_in);
    at = put16(put16(at, 0), TTL_SECONDS);
    at = put16(at, NS_INADDRSZ);
    return put16(put16(at, address >> 16), address);
}

size_t dns_answer(const unsigned char *query, size_t length, uint32_t gatekeeper,
                  unsigned char answer[DNS_ANSWER_SIZE])
{
    if (length < NS_HFIXEDSZ || get16(query + 2) & FLAG_RESPONSE)
        return 0;
    if (get16(query + 2) & FLAG_OPCODE)
        return (size_t)(put_header(answer, query, ns_r_notimpl, false, false) - answer);
    struct question question;
    const unsigned char *asked = query + NS_HFIXEDSZ;
    if (get16(query + 4) != 1 || !read_question(asked, length - NS_HFIXEDSZ, &question))
        return (size_t)(put_header(answer, query, ns_r_formerr, false, false) - answer);

    /* For AAAA and the rest the name exists and has no record, so that clients go on with IPv4. */
    bool own = text_equal(question.name, "gatekeeper");
    bool local =
        text_equal(question.name, "localhost") || name_is_under(question.name, "localhost");
    bool exists = own || local || name_valid(question.name);
    bool has_answer = exists && question.type == ns_t_a && question.class == ns_c_in;
    unsigned char *at =
        put_header(answer, query, exists ? ns_r_noerror : ns_r_nxdomain, true, has_answer);
    at = mempcpy(at, asked, question.length);
    if (has_answer)
        at = put_address(at, own     ? gatekeeper
                             : local ? INADDR_LOOPBACK
                                     : made_up_address(question.name));
    return (size_t)(at - answer);
}
