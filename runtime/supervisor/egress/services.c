/*
 * --service: listeners on the space's loopback. The corridor accepts on them, and asks by the port
 * alone, so it cannot choose where a service leads. The supervisor keeps a copy of each, to end it.
 */
#include <netinet/in.h>

#include "runtime/base/confined.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/supervisor/egress/state.h"

static int socket_in_space(const struct egress *egress, int family)
{
    int ends[2];
    if (channel_pair(ends) < 0)
        return -1;
    scoped_fd ours = ends[0];
    int asked = egress->setup.ask_inside(egress->setup.context, family, ends[1]);
    close(ends[1]);
    scoped(message_close) struct message answer = {0};
    if (asked < 0 || message_receive(ours, &answer, NULL, 0) < 0)
        return -1;
    errno = EAFNOSUPPORT;
    return answer.fd_count ? fd_take(&answer.fds[0]) : -1;
}

static int listen_in_space(const struct egress *egress, const char *host, uint16_t port)
{
    struct address address;
    struct sockaddr_storage at;
    address_parse(host, &address);
    socklen_t length = address_to_socket(&address, port, &at);
    scoped_fd listener = socket_in_space(egress, at.ss_family);
    if (listener < 0 || set_nonblocking(listener) < 0 ||
        setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(listener, (struct sockaddr *)&at, length) < 0 || listen(listener, SOMAXCONN) < 0)
        return -1;
    return fd_take(&listener);
}

static int open_service(struct egress *egress, uint16_t port)
{
    scoped_fd ipv4 = listen_in_space(egress, "127.0.0.1", port);
    scoped_fd ipv6 = ipv4 < 0 ? -1 : listen_in_space(egress, "::1", port);
    /* A kernel may have no IPv6. */
    if (ipv4 < 0 || (ipv6 < 0 && errno != EAFNOSUPPORT && errno != EADDRNOTAVAIL)) {
        error_set_errno(ERR_LISTEN_FAILED, "cannot serve port %u in the space", port);
        return fail_hint("End the program that listens there, or give the service another port in "
                         "the space, as PORT:HOST:PORT.");
    }
    struct open_service *service = allocate(1, sizeof *service);
    *service = (struct open_service){.port = port, .listeners = {fd_take(&ipv4), fd_take(&ipv6)}};
    LIST_INSERT_HEAD(&egress->services, service, link);
    egress_channel_send(&egress->corridor.channel, CORRIDOR_SERVICE, NULL, 0, service->listeners,
                        service->listeners[1] < 0 ? 1 : 2);
    return 0;
}

static void close_service(struct open_service *service)
{
    for (size_t i = 0; i < COUNT(service->listeners); i++) {
        shutdown(service->listeners[i], SHUT_RD);
        confined_close(&service->listeners[i]);
    }
    LIST_REMOVE(service, link);
    free(service);
}

static bool is_open(const struct egress *egress, uint16_t port)
{
    const struct open_service *service = LIST_FIRST(&egress->services);
    while (service && service->port != port)
        service = LIST_NEXT(service, link);
    return service;
}

int services_follow_rules(struct egress *egress)
{
    const json_t *rules = egress->corridor.channel.fd < 0 ? NULL : egress->rules;
    struct service wanted;
    for (struct open_service *each = LIST_FIRST(&egress->services), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (service_find(rules, each->port, &wanted) < 0)
            close_service(each);
    }
    for (size_t i = 0; i < services_count(rules); i++)
        if (service_at(rules, i, &wanted) && !is_open(egress, wanted.port) &&
            open_service(egress, wanted.port) < 0)
            return -1;
    return 0;
}

struct ruling service_ruling(const struct connection *connection)
{
    const json_t *rules = connection->gate->egress->rules;
    struct service service;
    if (service_find(rules, connection->service_port, &service) < 0 ||
        !target_equal(&service.target, &connection->target))
        return (struct ruling){.refusal = "deny:no-service"};
    if (rules_deny(rules, service.target.host))
        return (struct ruling){.refusal = "deny:always-refused"};
    return (struct ruling){.listed_exactly = true};
}
