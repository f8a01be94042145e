#include "policy/services.h"

#include "policy/address.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define KEY "services"

/* A server of the user's own network often has one label, or an underscore as in Compose. */
static bool host_valid(const char *host)
{
    if (address_parse(host, &(struct address){0}))
        return true;
    scoped_free char *name = text_format("a.%s", host);
    for (char *at = name; (at = strchr(at, '_'));)
        *at = 'a';
    return name_valid(name);
}

static bool parse(const char *text, struct service *service)
{
    size_t digits = strspn(text, DIGITS);
    bool has_own_port = digits > 0 && text[digits] == ':';
    const char *rest = has_own_port ? text + digits + 1 : text;
    scoped_free char *target = text_format("%s%s", strchr(rest, ':') ? "" : "localhost:", rest);
    if (!target_split(target, strlen(target), &service->target) ||
        !host_valid(service->target.host) || (strchr(service->target.host, ':') && *rest != '['))
        return false;
    service->port = service->target.port;
    return !has_own_port || port_parse(text, digits, &service->port);
}

static int read_service(const char *text, struct service *service)
{
    if (text && parse(text, service))
        return 0;
    /* Not quoted: a database's URL may hold its password. */
    if (!text || strpbrk(text, "@/"))
        error_set(ERR_INVALID_SERVICE, "a service is a TCP port, with no URL, path or user");
    else
        error_set(ERR_INVALID_SERVICE, "\"%.300s\" is not [PORT:][HOST:]PORT", text);
    return fail_hint("Write 5432, db.example.org:5432 or [fd12::5]:5432. For another port in the "
                     "space, put that first: 6000:5432.");
}

size_t services_count(const json_t *rules)
{
    return json_array_size(json_object_get(rules, KEY));
}

bool service_at(const json_t *rules, size_t index, struct service *service)
{
    const char *text = json_string_value(json_array_get(json_object_get(rules, KEY), index));
    return text && parse(text, service);
}

int service_find(const json_t *rules, uint16_t port, struct service *service)
{
    for (size_t i = 0; i < services_count(rules); i++)
        if (service_at(rules, i, service) && service->port == port)
            return (int)i;
    return -1;
}

int services_add(json_t *rules, const char *text)
{
    struct service service, earlier;
    char authority[AUTHORITY_SIZE];
    if (read_service(text, &service) < 0)
        return -1;
    if (name_always_refused(service.target.host))
        return fail(ERR_INVALID_SERVICE,
                    "%s is always refused: an agent could get credentials there",
                    service.target.host);
    if (service_find(rules, service.port, &earlier) >= 0) {
        if (target_equal(&earlier.target, &service.target))
            return 0;
        target_format(&earlier.target, 0, authority);
        error_set(ERR_INVALID_SERVICE, "port %u of the space leads to %s already", service.port,
                  authority);
        return fail_hint("Give this one another port in the space, as PORT:HOST:PORT.");
    }
    if (services_count(rules) >= MAX_SERVICES)
        return fail(ERR_INVALID_SERVICE, "a space has at most %d services", MAX_SERVICES);
    if (services_count(rules) == 0)
        json_object_set_new(rules, KEY, json_array());
    target_format(&service.target, 0, authority);
    return json_array_append_new(json_object_get(rules, KEY),
                                 json_sprintf("%u:%s", service.port, authority));
}

int services_remove(json_t *rules, const char *text)
{
    struct service service;
    if (read_service(text, &service) < 0)
        return -1;
    int index = service_find(rules, service.port, &service);
    return index < 0 ? 0 : json_array_remove(json_object_get(rules, KEY), (size_t)index);
}

int services_check_unpublished(const struct space_spec *spec)
{
    struct service service;
    for (size_t i = 0; i < spec->port_count; i++) {
        if (service_find(spec->network.rules, (uint16_t)spec->ports[i].port, &service) >= 0) {
            error_set(ERR_INVALID_SERVICE, "port %u of the space is published with -p",
                      service.port);
            return fail_hint("Give the service another port in the space, as PORT:HOST:PORT.");
        }
    }
    return 0;
}
