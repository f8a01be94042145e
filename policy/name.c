#include "policy/name.h"

#include "runtime/base/text.h"

#define NAME_MAX_LENGTH 253
#define LABEL_MAX_LENGTH 63
#define LABEL_CHARACTERS "abcdefghijklmnopqrstuvwxyz-" DIGITS

bool port_parse(const char *text, size_t length, uint16_t *port)
{
    unsigned value = 0;
    for (size_t i = 0; i < length; i++) {
        if (text[i] < '0' || text[i] > '9')
            return false;
        value = value * 10 + (unsigned)(text[i] - '0');
        if (value > UINT16_MAX)
            return false;
    }
    *port = (uint16_t)value;
    return value > 0;
}

bool target_split(const char *text, size_t length, struct target *target)
{
    *target = (struct target){0};
    const char *colon = length ? memrchr(text, ':', length) : NULL;
    if (!colon || !port_parse(colon + 1, length - (size_t)(colon + 1 - text), &target->port))
        return false;

    size_t host_length = (size_t)(colon - text);
    if (host_length >= 2 && text[0] == '[' && colon[-1] == ']') {
        text++;
        host_length -= 2;
    }
    if (host_length == 0 || host_length >= HOST_SIZE)
        return false;
    memcpy(target->host, text, host_length);
    /* A NUL also ends the span: past it, the checker and a C library would read different hosts. */
    if (strcspn(target->host, " \t\n\v\f\r/@") != host_length)
        return false;
    name_normalise(target->host);
    return true;
}

void target_format(const struct target *target, uint16_t usual_port, char out[AUTHORITY_SIZE])
{
    char port[8] = "";
    if (target->port != usual_port)
        text_put(port, sizeof port, ":%u", target->port);
    text_put(out, AUTHORITY_SIZE, strchr(target->host, ':') ? "[%s]%s" : "%s%s", target->host,
             port);
}

bool target_equal(const struct target *a, const struct target *b)
{
    return a->port == b->port && text_equal(a->host, b->host);
}

void name_normalise(char *host)
{
    size_t length = 0;
    for (; host[length]; length++)
        if (host[length] >= 'A' && host[length] <= 'Z')
            host[length] += 'a' - 'A';
    if (length > 0 && host[length - 1] == '.')
        host[length - 1] = '\0';
}

/* inet_aton() reads 127.1, 0x7f.0x1 and 0177.1 as addresses, and all of them end in a number. */
static bool is_number(const char *label)
{
    const char *hex = text_after(label, "0x");
    return text_made_of(label, DIGITS, 1, LABEL_MAX_LENGTH) ||
           text_made_of(hex, LOWER_HEX, 0, LABEL_MAX_LENGTH);
}

bool name_valid(const char *name)
{
    if (strlen(name) > NAME_MAX_LENGTH)
        return false;
    for (const char *label = name;;) {
        size_t length = strspn(label, LABEL_CHARACTERS);
        if (length == 0 || length > LABEL_MAX_LENGTH || label[0] == '-' || label[length - 1] == '-')
            return false;
        if (label[length] != '.')
            return label[length] == '\0' && label != name && !is_number(label);
        label += length + 1;
    }
}

bool name_is_under(const char *name, const char *domain)
{
    size_t length = strlen(name), tail = strlen(domain);
    return length > tail + 1 && name[length - tail - 1] == '.' &&
           text_equal(name + length - tail, domain);
}

bool name_always_refused(const char *name)
{
    return text_equal(name, "auth.openai.com");
}
