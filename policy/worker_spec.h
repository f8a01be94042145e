/* What a controller allows one worker, and the reasons to refuse it before anything runs. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "policy/space_spec.h"

/* Points into the JSON that it was read from. The lists are arrays of strings, or NULL for none. */
struct worker_spec {
    const char *workspace_id;
    const char *component_id, *component_path, *component_digest; /* the last two may be NULL */
    const json_t *required_schemas, *supported_schemas, *allowed_capabilities;
    bool high_risk;
    uint64_t message_bytes, output_bytes, wall_clock_ms, cpu_ms, concurrency;
    uint64_t queue_capacity, queue_high, queue_low;
    uint64_t grace_ms, signal_grace_ms;
    bool inspection;
    uint64_t probe_rows, probe_bytes;
};

/* Even on failure `workspace_id` is set, to "" at worst, for the result frame. */
int worker_spec_read(const json_t *json, struct worker_spec *spec);

int worker_spec_check_grade(const struct worker_spec *spec, const char *grade);

/* The rules of an inspection, against its space. */
int worker_spec_check_space(const struct worker_spec *spec, const struct space_spec *space);

/* Adds the workspace's id and a window URL for each of the space's grants. */
int worker_spec_add_environment(const struct worker_spec *spec, struct space_spec *space);
