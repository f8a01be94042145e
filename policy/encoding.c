#include "policy/encoding.h"

#include <stdlib.h>

#include "runtime/base/text.h"

static int hex_value(char digit)
{
    int lower = digit | 0x20;
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

int percent_escape_at(const char *text, size_t available)
{
    if (available < 3 || text[0] != '%')
        return -1;
    int high = hex_value(text[1]), low = hex_value(text[2]);
    return high < 0 || low < 0 ? -1 : high * 16 + low;
}

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz" DIGITS "+/";

void base64_encode(const void *data, size_t length, char *out)
{
    const unsigned char *bytes = data;
    for (size_t at = 0; at < length; at += 3) {
        unsigned group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (at + i < length ? bytes[at + i] : 0);
        for (size_t i = 0; i < 4; i++)
            *out++ = (char)(at + i <= length ? alphabet[group >> (18 - 6 * i) & 63] : '=');
    }
    *out = '\0';
}

unsigned char *base64_decode(const char *text, size_t span, size_t *length)
{
    unsigned char *bytes = allocate(span + 1, 1);
    unsigned group = 0, bits = 0;
    *length = 0;
    for (size_t at = 0; at < span; at++) {
        const char *digit = memchr(alphabet, text[at], sizeof alphabet - 1);
        if (!digit)
            continue;
        group = (group << 6 | (unsigned)(digit - alphabet)) & 0xffff;
        if ((bits += 6) >= 8)
            bytes[(*length)++] = (unsigned char)(group >> (bits -= 8));
    }
    return bytes;
}

char *basic_credential(const char *user_and_password)
{
    size_t length = strlen(user_and_password);
    char *credential = allocate(strlen("Basic ") + BASE64_SIZE(length), 1);
    base64_encode(user_and_password, length, stpcpy(credential, "Basic "));
    return credential;
}

void secret_free(char *secret)
{
    if (secret)
        explicit_bzero(secret, strlen(secret));
    free(secret);
}
