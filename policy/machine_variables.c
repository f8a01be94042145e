#include "policy/machine_variables.h"

#include <sys/sysinfo.h>

#include "policy/certificates.h"

static void add_authorities(const struct space_spec *space, json_t *env)
{
    json_auto_t *path = json_string(SPACE_AUTHORITIES);
    json_object_set(env, "SSL_CERT_FILE", path);
    json_object_set(env, "NODE_EXTRA_CA_CERTS", path);
    /* An image's is among ours, and would outrank them. The user's is meant to. */
    json_object_del(env, "CURL_CA_BUNDLE");
    if (!json_object_get(space->env, "CURL_CA_BUNDLE"))
        json_object_set(env, "REQUESTS_CA_BUNDLE", path);
}

void machine_variables_add(const struct space_spec *space, json_t *env)
{
    if (space->authorities)
        add_authorities(space, env);

    /* nproc, OpenMP and Go before 1.25 count the CPUs that they may run on, whatever the quota. */
    if (space->limits.cpus > 0) {
        json_auto_t *count = json_sprintf("%d", limits_cpu_count(&space->limits, get_nprocs()));
        json_object_set(env, "OMP_NUM_THREADS", count);
        json_object_set(env, "GOMAXPROCS", count);
    }
}
