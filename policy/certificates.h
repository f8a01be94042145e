/* A set of certificates: a JSON object whose keys are their base64. Nothing else gets into one. */
#pragma once

#include <jansson.h>

/* Where a space finds the authorities that its host trusts. */
#define SPACE_AUTHORITIES "/etc/spacerun-authorities.pem"

#define CERTIFICATES_LIMIT (16U << 20)

/* Where systems keep their authorities, and the variables that name more. Both end with NULL. */
extern const char *const system_bundles[5];
extern const char *const authority_variables[5];

/* From PEM text, or from a Java key store that is not encrypted. */
void certificates_from_pem(json_t *set, const char *text);
void certificates_from_java(json_t *set, const void *store, size_t length);

/* Each gives memory to free, and its length. */
char *certificates_as_pem(json_t *set, size_t *length);
char *certificates_as_java(json_t *set, size_t *length);
