#include "policy/envelope.h"

#include "policy/frame_json.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define FIELD_COUNT 8
#define LARGEST_EXACT_INTEGER 9007199254740991.0

const char *envelope_text(const json_t *value)
{
    const char *text = json_string_value(value);
    size_t length = json_string_length(value);
    return length > 0 && length <= ENVELOPE_TEXT_LIMIT && strlen(text) == length ? text : NULL;
}

bool envelope_text_list(const json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!envelope_text(json_array_get(value, i)))
            return false;
    return json_is_array(value);
}

bool text_list_has(const json_t *list, const char *text)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (text_equal(json_string_value(json_array_get(list, i)), text))
            return true;
    return false;
}

bool schema_is_reserved(const char *schema)
{
    static const char *const reserved[] = {"hello", "ready", "cancel", "result"};
    for (size_t i = 0; i < COUNT(reserved); i++)
        if (text_equal(schema, reserved[i]))
            return true;
    return false;
}

static int bad_field(const char *name, const char *form)
{
    return fail(ERR_ENVELOPE_SCHEMA_INVALID, "an envelope's \"%s\" is missing or is not %s", name,
                form);
}

static int read_sequence(const json_t *value, uint64_t *sequence)
{
    double number = json_is_number(value) ? json_number_value(value) : -1;
    if (number < 0 || number > LARGEST_EXACT_INTEGER || number != (double)(uint64_t)number)
        return bad_field("sequence", "a whole number from 0 up");
    *sequence = (uint64_t)number;
    return 0;
}

int envelope_parse(const struct frame *frame, struct envelope *envelope)
{
    json_t *root = frame_json(frame);
    *envelope = (struct envelope){.root = root};
    if (!root)
        return -1;
    const struct {
        const char *name, **text;
    } texts[] = {
        {"protocol", &envelope->protocol},
        {"messageId", &envelope->message_id},
        {"workspaceId", &envelope->workspace_id},
        {"payloadSchema", &envelope->schema},
    };
    for (size_t i = 0; i < COUNT(texts); i++) {
        *texts[i].text = envelope_text(json_object_get(root, texts[i].name));
        if (!*texts[i].text)
            return bad_field(texts[i].name, "a string of 1 to 256 bytes");
    }
    const json_t *sent_at = json_object_get(root, "sentAt");
    if (!envelope_text(sent_at) && !json_is_number(sent_at))
        return bad_field("sentAt", "a number or a string of 1 to 256 bytes");
    const json_t *correlation = json_object_get(root, "correlationId");
    envelope->correlation_id = envelope_text(correlation);
    bool empty = json_is_string(correlation) && json_string_length(correlation) == 0;
    if (!envelope->correlation_id && !empty && !json_is_null(correlation))
        return bad_field("correlationId", "null or a string of up to 256 bytes");
    if (read_sequence(json_object_get(root, "sequence"), &envelope->sequence) < 0)
        return -1;
    envelope->payload = json_object_get(root, "payload");
    if (!envelope->payload)
        return bad_field("payload", "a JSON value");
    /* Some decoders match keys in any letter case, so "PayloadSchema" could forge a result. */
    if (json_object_size(root) != FIELD_COUNT)
        return fail(ERR_ENVELOPE_SCHEMA_INVALID, "an envelope has a field beyond the protocol's %d",
                    FIELD_COUNT);
    return 0;
}

void envelope_free(struct envelope *envelope)
{
    json_decref(envelope->root);
    envelope->root = NULL;
}

char *envelope_format(const struct envelope *envelope)
{
    json_auto_t *root = json_pack(
        "{ss ss ss? ss sI ss ss sO}", "protocol", WORKER_PROTOCOL, "messageId",
        envelope->message_id, "correlationId", envelope->correlation_id, "workspaceId",
        envelope->workspace_id, "sequence", (json_int_t)envelope->sequence, "sentAt",
        envelope->sent_at, "payloadSchema", envelope->schema, "payload", envelope->payload);
    return json_dumps(root, JSON_COMPACT);
}
