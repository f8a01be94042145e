#include "policy/worker_protocol.h"

#include <sha2.h>

#include "policy/frame_json.h"
#include "runtime/base/text.h"

#define KEPT_BODY_LIMIT 512

/* Of one size, so that bodies of changing lengths cannot fragment the heap. */
struct fingerprint {
    size_t length;
    uint8_t bytes[KEPT_BODY_LIMIT]; /* the body, or the digest of a longer one */
};

void worker_protocol_init(struct worker_protocol *protocol, const struct worker_spec *spec)
{
    *protocol = (struct worker_protocol){
        .spec = spec,
        .max_body = spec->message_bytes,
        .seen = json_object(),
        .fingerprints = allocate(REMEMBERED_IDS, sizeof(struct fingerprint)),
    };
}

void worker_protocol_free(struct worker_protocol *protocol)
{
    json_decref(protocol->schemas);
    json_decref(protocol->capabilities);
    json_decref(protocol->seen);
    free(protocol->fingerprints);
}

static const char *first_missing(const json_t *wanted, const json_t *from)
{
    for (size_t i = 0; i < json_array_size(wanted); i++) {
        const char *text = json_string_value(json_array_get(wanted, i));
        if (!text_list_has(from, text))
            return text;
    }
    return NULL;
}

/* Adds from the spec's list, so that its length and not the worker's bounds the result. */
static void add_shared(json_t *shared, const json_t *ours, const json_t *theirs)
{
    for (size_t i = 0; i < json_array_size(ours); i++) {
        const char *text = json_string_value(json_array_get(ours, i));
        if (text_list_has(theirs, text) && !text_list_has(shared, text))
            json_array_append_new(shared, json_string(text));
    }
}

static int accept_hello(struct worker_protocol *protocol, const json_t *hello)
{
    const struct worker_spec *spec = protocol->spec;
    const char *component =
        envelope_text(json_object_get(json_object_get(hello, "component"), "id"));
    const json_t *schemas = json_object_get(hello, "supportedSchemas");
    const json_t *capabilities = json_object_get(hello, "capabilities");
    double max_body = json_number_value(json_object_get(hello, "maxMessageBytes"));
    if (!component || !envelope_text_list(schemas) || !envelope_text_list(capabilities) ||
        max_body < 1)
        return fail(ERR_ENVELOPE_SCHEMA_INVALID,
                    "a hello's payload must be {component: {id}, supportedSchemas: [...], "
                    "capabilities: [...], maxMessageBytes}");

    const char *missing = first_missing(spec->required_schemas, schemas);
    if (missing)
        return fail(ERR_HANDSHAKE_SCHEMA_MISMATCH, "the worker lacks the required schema \"%s\"",
                    missing);
    if (!text_equal(component, spec->component_id))
        return fail(ERR_HANDSHAKE_IDENTITY_MISMATCH, "the worker calls itself \"%s\", not \"%s\"",
                    component, spec->component_id);
    const char *extra = first_missing(capabilities, spec->allowed_capabilities);
    if (extra)
        return fail(ERR_HANDSHAKE_CAPABILITY_ESCALATION,
                    "the worker asks for the capability \"%s\", which the spec does not allow",
                    extra);

    protocol->schemas = json_array();
    add_shared(protocol->schemas, spec->supported_schemas, schemas);
    add_shared(protocol->schemas, spec->required_schemas, schemas);
    protocol->capabilities = json_array();
    add_shared(protocol->capabilities, spec->allowed_capabilities, capabilities);
    if (max_body < (double)protocol->max_body)
        protocol->max_body = (size_t)max_body;
    return FRAME_HELLO;
}

static int check_address(const struct worker_protocol *protocol, const struct envelope *envelope)
{
    if (!text_equal(envelope->protocol, WORKER_PROTOCOL))
        return fail(
            protocol->schemas ? ERR_ENVELOPE_SCHEMA_INVALID : ERR_HANDSHAKE_PROTOCOL_MISMATCH,
            "a frame's protocol is \"%s\", not \"" WORKER_PROTOCOL "\"", envelope->protocol);
    if (!text_equal(envelope->workspace_id, protocol->spec->workspace_id))
        return fail(ERR_ENVELOPE_WORKSPACE_MISMATCH, "a frame is for workspace \"%s\", not \"%s\"",
                    envelope->workspace_id, protocol->spec->workspace_id);
    return 0;
}

static int check_schema(const struct worker_protocol *protocol, const char *schema)
{
    if (!protocol->schemas && !text_equal(schema, "hello"))
        return fail(ERR_ENVELOPE_SCHEMA_INVALID, "the first frame is \"%s\", not \"hello\"",
                    schema);
    if (protocol->schemas && !text_list_has(protocol->schemas, schema))
        return fail(ERR_ENVELOPE_SCHEMA_INVALID, "the schema \"%s\" was not agreed", schema);
    return 0;
}

/* A short body is cheaper to keep than to hash. */
static void take_fingerprint(const struct frame *frame, struct fingerprint *print)
{
    print->length = frame->length;
    if (frame->length <= KEPT_BODY_LIMIT) {
        memcpy(print->bytes, frame->body, frame->length);
        return;
    }
    SHA2_CTX context; /* SHA-512 is faster than SHA-256 on 64-bit machines */
    SHA512Init(&context);
    SHA512Update(&context, (const uint8_t *)frame->body, frame->length);
    SHA512Final(print->bytes, &context);
}

static bool has_fingerprint(const struct frame *frame, const struct fingerprint *known)
{
    struct fingerprint print;
    take_fingerprint(frame, &print);
    size_t used = print.length <= KEPT_BODY_LIMIT ? print.length : SHA512_DIGEST_LENGTH;
    return print.length == known->length && memcmp(print.bytes, known->bytes, used) == 0;
}

/* A repeat of a forgotten id still cannot pass: its sequence is no longer the next. */
static void remember(struct worker_protocol *protocol, const char *id, const struct frame *frame)
{
    json_t *seen = protocol->seen;
    size_t slot = protocol->next_sequence % REMEMBERED_IDS;
    if (json_object_size(seen) == REMEMBERED_IDS)
        json_object_del(seen, json_object_iter_key(json_object_iter(seen)));
    json_object_set_new_nocheck(seen, id, json_integer((json_int_t)slot));
    take_fingerprint(frame, &protocol->fingerprints[slot]);
}

static int count_row(struct worker_protocol *protocol, const struct frame *frame)
{
    const struct worker_spec *spec = protocol->spec;
    if (++protocol->rows > spec->probe_rows)
        return fail(ERR_PROBE_ROW_LIMIT, "the inspection sent more than probe.rows, %ju frames",
                    (uintmax_t)spec->probe_rows);
    protocol->bytes += frame->length;
    if (protocol->bytes > spec->probe_bytes)
        return fail(ERR_PROBE_BYTE_LIMIT, "the inspection sent more than probe.bytes, %ju bytes",
                    (uintmax_t)spec->probe_bytes);
    return FRAME_MESSAGE;
}

int worker_protocol_accept(struct worker_protocol *protocol, const struct frame *frame,
                           struct envelope *envelope)
{
    if (envelope_parse(frame, envelope) < 0 || check_address(protocol, envelope) < 0)
        return -1;
    const json_t *known = json_object_get(protocol->seen, envelope->message_id);
    if (known && has_fingerprint(frame, &protocol->fingerprints[json_integer_value(known)]))
        return FRAME_DUPLICATE;
    if (known)
        return fail(ERR_MESSAGE_ID_CONFLICT, "the id \"%s\" came again with other bytes",
                    envelope->message_id);
    if (check_schema(protocol, envelope->schema) < 0)
        return -1;
    if (envelope->sequence != protocol->next_sequence)
        return fail(ERR_SEQUENCE_GAP, "a frame has sequence %ju where %ju is next",
                    (uintmax_t)envelope->sequence, (uintmax_t)protocol->next_sequence);
    remember(protocol, envelope->message_id, frame);
    protocol->next_sequence++;

    if (protocol->schemas)
        return protocol->spec->inspection ? count_row(protocol, frame) : FRAME_MESSAGE;
    if (frame->length > FRAME_WHOLE_LIMIT)
        return fail(ERR_FRAME_MESSAGE_LIMIT, "the hello is longer than %d bytes",
                    FRAME_WHOLE_LIMIT);
    return accept_hello(protocol, envelope->payload);
}

json_t *worker_protocol_ready(const struct worker_protocol *protocol, const char *grade,
                              const char *digest)
{
    return json_pack("{sO s{ss ss* ss*} sO sI ss}", "schemas", protocol->schemas, "component", "id",
                     protocol->spec->component_id, "path", protocol->spec->component_path, "digest",
                     digest, "capabilities", protocol->capabilities, "maxMessageBytes",
                     (json_int_t)protocol->max_body, "grade", grade);
}

int worker_protocol_check_request(const struct worker_protocol *protocol, const struct frame *frame,
                                  struct envelope *envelope)
{
    if (envelope_parse(frame, envelope) < 0 || check_address(protocol, envelope) < 0)
        return -1;
    if (schema_is_reserved(envelope->schema) && !text_equal(envelope->schema, "cancel"))
        return fail(ERR_ENVELOPE_SCHEMA_INVALID, "the schema \"%s\" is reserved", envelope->schema);
    return 0;
}
