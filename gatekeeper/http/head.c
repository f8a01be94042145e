#include "gatekeeper/http/head.h"

#include <inttypes.h>
#include <strings.h>

#include "runtime/base/scope.h"
#include "runtime/base/text.h"

struct http_string {
    struct http_string *next;
    char text[];
};

static const char *const hop_headers[] = {
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
};

static const char *keep_text(struct http_head *head, const char *text)
{
    size_t size = strlen(text) + 1;
    struct http_string *string = reallocate(NULL, 1, sizeof *string + size);
    string->next = head->strings;
    head->strings = string;
    return memcpy(string->text, text, size);
}

const char *http_header(const struct http_head *head, const char *name)
{
    for (size_t i = 0; i < head->count; i++)
        if (strcasecmp(head->headers[i].name, name) == 0)
            return head->headers[i].value;
    return NULL;
}

void http_remove_headers_if(struct http_head *head,
                            bool (*unwanted)(const struct http_header *header, void *context),
                            void *context)
{
    size_t kept = 0;
    for (size_t i = 0; i < head->count; i++)
        if (!unwanted(&head->headers[i], context))
            head->headers[kept++] = head->headers[i];
    head->count = kept;
}

static bool is_named(const struct http_header *header, void *name)
{
    return strcasecmp(header->name, name) == 0;
}

void http_remove_header(struct http_head *head, const char *name)
{
    http_remove_headers_if(head, is_named, (void *)name);
}

void http_append_header(struct http_head *head, struct http_header header)
{
    if (head->count == head->capacity) {
        head->capacity = head->capacity ? head->capacity * 2 : 16;
        head->headers = reallocate(head->headers, head->capacity, sizeof header);
    }
    head->headers[head->count++] = header;
}

bool http_add_header(struct http_head *head, const char *name, const char *value)
{
    if (!*name || strpbrk(name, "\r\n\t :") || strpbrk(value, "\r\n"))
        return false;
    http_append_header(head, (struct http_header){keep_text(head, name), keep_text(head, value)});
    return true;
}

bool http_set_header(struct http_head *head, const char *name, const char *value)
{
    http_remove_header(head, name);
    return http_add_header(head, name, value);
}

bool http_set_target(struct http_head *head, const char *target)
{
    if (!*target || strpbrk(target, "\r\n\t "))
        return false;
    head->target = keep_text(head, target);
    return true;
}

static bool list_has(const char *list, const char *word)
{
    size_t wanted = strlen(word);
    while (*(list += strspn(list, ", \t"))) {
        size_t length = strcspn(list, ", \t");
        if (length == wanted && strncasecmp(list, word, length) == 0)
            return true;
        list += length;
    }
    return false;
}

static bool is_hop_header(const struct http_header *header, void *named_by_connection)
{
    for (size_t i = 0; i < COUNT(hop_headers); i++)
        if (strcasecmp(header->name, hop_headers[i]) == 0)
            return true;
    return list_has(named_by_connection, header->name);
}

bool http_remove_hop_headers(struct http_head *head)
{
    /* Each header is looked up in this list, so its size bounds the work. */
    char named[512] = "";
    size_t used = 0;
    for (size_t i = 0; i < head->count; i++) {
        if (!is_named(&head->headers[i], "connection"))
            continue;
        size_t length = strlen(head->headers[i].value);
        if (length + 2 > sizeof named - used)
            return false;
        memcpy(named + used, head->headers[i].value, length);
        used += length;
        named[used++] = ',';
    }
    http_remove_headers_if(head, is_hop_header, named);
    return true;
}

void http_write_head(const struct http_head *head, struct buffer *out)
{
    if (head->method) {
        buffer_add_text(out, head->method);
        buffer_add_text(out, " ");
        buffer_add_text(out, head->target);
        buffer_add_text(out, " HTTP/1.1\r\n");
    } else {
        char start[32];
        text_put(start, sizeof start, "HTTP/1.1 %03d ", head->status);
        buffer_add_text(out, start);
        buffer_add_text(out, head->reason);
        buffer_add_text(out, "\r\n");
    }
    for (size_t i = 0; i < head->count; i++) {
        if (is_named(&head->headers[i], "content-length"))
            continue;
        buffer_add_text(out, head->headers[i].name);
        buffer_add_text(out, ": ");
        buffer_add_text(out, head->headers[i].value);
        buffer_add_text(out, "\r\n");
    }
}

void http_write_framing(const struct http_head *head, bool as_chunks, struct buffer *out)
{
    char line[48];
    if (as_chunks) {
        buffer_add_text(out, "Transfer-Encoding: chunked\r\n");
    } else if (head->has_length) {
        text_put(line, sizeof line, "Content-Length: %" PRIu64 "\r\n", head->length);
        buffer_add_text(out, line);
    }
}

void http_head_reset(struct http_head *head)
{
    while (head->strings) {
        scoped_free struct http_string *string = head->strings;
        head->strings = string->next;
    }
    buffer_clear(&head->text);
    *head = (struct http_head){
        .headers = head->headers, .capacity = head->capacity, .text = head->text};
}

void http_head_free(struct http_head *head)
{
    http_head_reset(head);
    free(head->headers);
    buffer_free(&head->text);
    *head = (struct http_head){0};
}
