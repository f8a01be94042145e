#include "policy/certificates.h"

#include <arpa/inet.h>
#include <sha1.h>
#include <stdio.h>

#include "policy/encoding.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define BEGIN "-----BEGIN CERTIFICATE-----"
#define END "-----END CERTIFICATE-----"
#define PEM_WIDTH 64

const char *const system_bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt", /* Debian, Arch, NixOS */
    "/etc/pki/tls/certs/ca-bundle.crt",   /* Fedora */
    "/etc/ssl/ca-bundle.pem",             /* openSUSE */
    "/etc/ssl/cert.pem",                  /* Alpine */
    NULL,
};

const char *const authority_variables[] = {"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS",
                                           "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", NULL};

/* The size of the header of a DER sequence that fits, or 0. A certificate's are never short. */
static size_t sequence_at(const unsigned char *der, size_t available, size_t *whole)
{
    size_t header = available < 4 || der[0] != 0x30 ? 0
                    : der[1] == 0x81                ? 3
                    : der[1] == 0x82                ? 4
                                                    : 0;
    *whole = header + (header == 3 ? der[2] : header == 4 ? (size_t)der[2] << 8 | der[3] : 0);
    return *whole <= available ? header : 0;
}

/*
 * The length of the certificate that starts here, or 0. It opens with a second sequence, and that
 * with a version or a serial number. No form of private key does, whatever its label says.
 */
static size_t certificate_at(const unsigned char *der, size_t available)
{
    size_t whole, signed_part, outer = sequence_at(der, available, &whole);
    size_t inner = outer ? sequence_at(der + outer, whole - outer, &signed_part) : 0;
    if (!inner || signed_part == inner)
        return 0;
    return der[outer + inner] == 0xa0 || der[outer + inner] == 0x02 ? whole : 0;
}

static size_t add(json_t *set, const unsigned char *der, size_t available)
{
    size_t length = certificate_at(der, available);
    scoped_free char *text = allocate(BASE64_SIZE(length), 1);
    base64_encode(der, length, text);
    if (length)
        json_object_set_new(set, text, json_true());
    return length;
}

void certificates_from_pem(json_t *set, const char *text)
{
    while ((text = strstr(text, BEGIN))) {
        text += strlen(BEGIN);
        size_t span = strcspn(text, "-"), length;
        scoped_free unsigned char *der = base64_decode(text, span, &length);
        if (text_after(text + span, END))
            add(set, der, length);
    }
}

/* JKS and PKCS #12 both hold each certificate whole, right after its length. */
void certificates_from_java(json_t *set, const void *store, size_t length)
{
    const unsigned char *bytes = store;
    for (size_t at = 2; at < length; at++) {
        size_t stated = (size_t)bytes[at - 2] << 8 | bytes[at - 1];
        if (stated && certificate_at(bytes + at, length - at) == stated)
            at += add(set, bytes + at, length - at);
    }
}

char *certificates_as_pem(json_t *set, size_t *length)
{
    char *text = NULL;
    FILE *out = open_memstream(&text, length);
    if (!out)
        return NULL;
    for (void *each = json_object_iter(set); each; each = json_object_iter_next(set, each)) {
        fputs(BEGIN "\n", out);
        for (const char *rest = json_object_iter_key(each); *rest; rest += strnlen(rest, PEM_WIDTH))
            fprintf(out, "%.*s\n", PEM_WIDTH, rest);
        fputs(END "\n", out);
    }
    fclose(out);
    return text;
}

static void put_number(FILE *out, size_t number)
{
    fwrite(&(uint32_t){htonl((uint32_t)number)}, sizeof(uint32_t), 1, out);
}

static void put_name(FILE *out, const char *name)
{
    fprintf(out, "%c%c%s", 0, (int)strlen(name), name);
}

/* JKS, which every Java reads. Its checksum starts with the usual password, in UTF-16. */
char *certificates_as_java(json_t *set, size_t *length)
{
    enum {
        VERSION = 2,
        TRUSTED_CERTIFICATE = 2
    };
    static const char salt[] = "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite";
    char *store = NULL;
    FILE *out = open_memstream(&store, length);
    if (!out)
        return NULL;
    put_number(out, 0xfeedfeed);
    put_number(out, VERSION);
    put_number(out, json_object_size(set));
    size_t index = 0, size;
    for (void *each = json_object_iter(set); each; each = json_object_iter_next(set, each)) {
        const char *text = json_object_iter_key(each);
        scoped_free unsigned char *der = base64_decode(text, strlen(text), &size);
        scoped_free char *alias = text_format("authority-%zu", ++index);
        put_number(out, TRUSTED_CERTIFICATE);
        put_name(out, alias);
        fwrite(&(uint64_t){0}, sizeof(uint64_t), 1, out); /* its date */
        put_name(out, "X.509");
        put_number(out, size);
        fwrite(der, 1, size, out);
    }
    fflush(out);
    SHA1_CTX sum;
    uint8_t digest[SHA1_DIGEST_LENGTH];
    SHA1Init(&sum);
    SHA1Update(&sum, (const uint8_t *)salt, sizeof salt - 1);
    SHA1Update(&sum, (const uint8_t *)store, *length);
    SHA1Final(digest, &sum);
    fwrite(digest, 1, sizeof digest, out);
    fclose(out);
    return store;
}
