/* Our results under the names that Docker's templates use. Each is a docker_view. */
#pragma once

#include <jansson.h>

json_t *docker_listed(const json_t *space);    /* space_summary(), with the spec's shown fields */
json_t *docker_inspected(const json_t *space); /* space_details() */
json_t *docker_stats(const json_t *usage);     /* space_usage(), with cpuPercent */
json_t *docker_image_listed(const json_t *image); /* with one of its names as `name` */
json_t *docker_image_inspected(const json_t *image);
