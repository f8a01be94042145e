/*
 * --service: a port of the space's loopback that leads to one TCP server of the user's choice.
 * The rules hold them as `services`, each as PORT:HOST:PORT.
 */
#pragma once

#include <jansson.h>

#include "policy/name.h"
#include "policy/space_spec.h"

#define MAX_SERVICES 32

struct service {
    uint16_t port; /* in the space */
    struct target target;
};

/* These take [PORT:][HOST:]PORT, and record "invalid_service". */
int services_add(json_t *rules, const char *text);
int services_remove(json_t *rules, const char *text); /* by its port in the space */

size_t services_count(const json_t *rules);
/* False for an entry that cannot be read, which leads nowhere. */
bool service_at(const json_t *rules, size_t index, struct service *service);
/* The index of the one on that port of the space, or -1. */
int service_find(const json_t *rules, uint16_t port, struct service *service);

/* -p would offer the service to the host's other accounts, or lead it back to itself. */
int services_check_unpublished(const struct space_spec *spec);
