#include <criterion/criterion.h>

#include "gatekeeper/io/buffer.h"
#include "policy/frame_json.h"
#include "policy/worker_protocol.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "tests/unit/random.h"

static const struct worker_spec *spec(void)
{
    static struct worker_spec read;
    static json_t *json;
    if (json)
        return &read;
    json =
        json_pack("{ss ss sb s{ss} s[s] s{si si si si si s{si si si}}}", "workspaceId", "w", "kind",
                  "tool", "executionGranted", 1, "component", "id", "c", "supportedSchemas", "e",
                  "limits", "messageBytes", 100000, "outputBytes", 1, "wallClockMs", 1, "cpuMs", 1,
                  "concurrency", 1, "queue", "capacity", 1, "high", 1, "low", 0);
    cr_assert_eq(worker_spec_read(json, &read), 0, "%s", last_error()->message);
    return &read;
}

static void add_frame(struct buffer *stream, const char *schema, size_t sequence,
                      const char *payload)
{
    scoped_free char *body = text_format(
        "{\"protocol\":\"spacerun/1\",\"messageId\":\"m%zu\",\"correlationId\":null,\"sentAt\":"
        "\"t\",\"workspaceId\":\"w\",\"sequence\":%zu,\"payloadSchema\":\"%s\",\"payload\":%s}",
        sequence, sequence, schema, payload);
    char header[FRAME_HEADER_SIZE];
    buffer_add(stream, header, frame_header(strlen(body), header));
    buffer_add_text(stream, body);
}

static void add_hello(struct buffer *stream)
{
    add_frame(stream, "hello", 0,
              "{\"component\":{\"id\":\"c\"},\"supportedSchemas\":[\"e\"],\"capabilities\":[],"
              "\"maxMessageBytes\":100000}");
}

static int drain(struct frame_reader *reader, struct worker_protocol *protocol, struct buffer *out)
{
    struct frame frame;
    int found;
    while ((found = frame_reader_next(reader, protocol->max_body, &frame)) > 0) {
        scoped(envelope_free) struct envelope envelope;
        int verdict = worker_protocol_accept(protocol, &frame, &envelope);
        if (verdict < 0)
            return -1;
        char header[FRAME_HEADER_SIZE];
        if (verdict != FRAME_DUPLICATE) {
            buffer_add(out, header, frame_header(frame.length, header));
            buffer_add(out, frame.body, frame.length);
        }
    }
    return found;
}

/* The frames that pass, then the fault's code if there is one. Reads have 1 to `most` bytes. */
static char *judge(const char *bytes, size_t length, struct random *random, size_t most)
{
    scoped(frame_reader_free) struct frame_reader reader = {0};
    scoped(worker_protocol_free) struct worker_protocol protocol;
    scoped(buffer_free) struct buffer out = {0};
    worker_protocol_init(&protocol, spec());
    int result = 0;
    for (size_t at = 0, room; at < length && result == 0;) {
        char *into = frame_reader_room(&reader, &room);
        size_t piece = random ? 1 + random_below(random, most) : room;
        piece = piece < room ? piece : room;
        piece = piece < length - at ? piece : length - at;
        memcpy(into, bytes + at, piece);
        frame_reader_add(&reader, piece);
        at += piece;
        result = drain(&reader, &protocol, &out);
    }
    if (result < 0 || frame_reader_finish(&reader) < 0)
        buffer_add_text(&out, last_error()->code);
    return text_format("%.*s", (int)buffer_length(&out), buffer_bytes(&out));
}

static void add_random_frames(struct buffer *stream, struct random *random)
{
    static const char *const pieces[] = {"é", "€", "😀", "a", "\\\"", "\\r\\n\\r\\n", "[", "}"};
    add_hello(stream);
    for (size_t sequence = 1, count = random_below(random, 12); sequence <= count; sequence++) {
        scoped(buffer_free) struct buffer payload = {0};
        buffer_add_text(&payload, "\r\n\r\n\"");
        for (size_t left = random_below(random, 60); left > 0; left--)
            buffer_add_text(&payload, pieces[random_below(random, COUNT(pieces))]);
        buffer_add(&payload, "\"", 2);
        add_frame(stream, "e", sequence, buffer_bytes(&payload));
    }
}

Test(frames, a_valid_stream_passes_unchanged_however_it_is_cut)
{
    static const size_t longest_reads[] = {1, 3, 50, 5000};
    struct random random = random_seeded(1);
    for (int round = 0; round < 300; round++) {
        scoped(buffer_free) struct buffer stream = {0};
        add_random_frames(&stream, &random);
        size_t length = buffer_length(&stream);
        buffer_add(&stream, "", 1);
        for (size_t i = 0; i < COUNT(longest_reads); i++) {
            scoped_free char *got = judge(buffer_bytes(&stream), length, &random, longest_reads[i]);
            cr_assert_str_eq(got, buffer_bytes(&stream));
        }
    }
}

Test(frames, a_damaged_stream_has_one_verdict_however_it_is_cut)
{
    struct random random = random_seeded(2);
    for (int round = 0; round < 1000; round++) {
        scoped(buffer_free) struct buffer stream = {0};
        add_random_frames(&stream, &random);
        char *bytes = buffer_bytes(&stream);
        size_t length = buffer_length(&stream);
        bytes[random_below(&random, length)] = (char)random_next(&random);
        scoped_free char *whole = judge(bytes, length, NULL, 0);
        scoped_free char *cut = judge(bytes, length, &random, 9);
        cr_assert_str_eq(cut, whole);
    }
}

Test(frames, each_bad_header_has_its_code)
{
    static const char *const cases[][2] = {
        {"\r\n\r\n", "frame_length_required"},
        {"Content-Type: x\r\n\r\n", "frame_length_required"},
        {"Content-Length : 2\r\n\r\n{}", "frame_length_required"},
        {"Content-Length: 2\r\nContent-Length: 2\r\n\r\n{}", "frame_header_invalid"},
        {"starting up\nContent-Length: 2\r\n\r\n{}", "frame_header_invalid"},
        {"Content-Length: -1\r\n\r\n", "frame_length_invalid"},
        {"Content-Length: +2\r\n\r\n", "frame_length_invalid"},
        {"Content-Length: 02\r\n\r\n", "frame_length_invalid"},
        {"Content-Length: 2.0\r\n\r\n", "frame_length_invalid"},
        {"Content-Length: \r\n\r\n", "frame_length_invalid"},
        {"Content-Length: 100001\r\n\r\n", "frame_message_limit"},
        {"Content-Length: 18446744073709551618\r\n\r\n{}", "frame_message_limit"},
        {"Content-Length: 100000\r\n\r\n", "frame_truncated"},
        {"Content-Length: 0\r\n\r\n", "frame_json_invalid"},
        {"cOnTeNt-lEnGtH:2\r\n\r\n{}", "envelope_schema_invalid"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        scoped_free char *code = judge(cases[i][0], strlen(cases[i][0]), NULL, 0);
        cr_expect_str_eq(code, cases[i][1], "%s gave %s", cases[i][0], code);
    }
}

Test(frames, the_header_limit_is_exact)
{
    for (int extra = 0; extra <= 1; extra++) {
        scoped_free char *stream = text_format("Content-Length:%*d\r\n\r\n{}", 4077 + extra, 2);
        scoped_free char *code = judge(stream, strlen(stream), NULL, 0);
        cr_expect_str_eq(code, extra ? "frame_header_limit" : "envelope_schema_invalid");
    }
}

static bool is_json(const char *text)
{
    const struct frame frame = {text, strlen(text)};
    json_auto_t *value = frame_json(&frame), *outline = frame_json_outline(&frame);
    cr_assert_eq(!value, !outline, "the two readings differ on %s", text);
    return value != NULL;
}

Test(frames, json_has_a_depth_limit_and_no_limit_on_integers)
{
    for (size_t depth = 64; depth <= 65; depth++) {
        char text[131] = {0};
        memset((char *)memset(text, '[', depth) + depth, ']', depth);
        cr_expect_eq(is_json(text), depth == 64);
    }
    cr_expect(is_json("[18446744073709551616, \"\\u0000\"]"));
    cr_expect_not(is_json("[{\"a\":1,\"\\u0061\":2}]"));
    cr_expect_not(is_json("[\"\xc3\"]"));
    cr_expect_null(frame_json(&(struct frame){"[1\0]", 4}));
}

Test(frames, an_outline_is_as_strict_as_a_whole_parse)
{
    static const char *const tokens[] = {"[", "[", "]",  "]",      "{",    "}",        ",",
                                         ",", "1", "{}", "\"a\":", "true", "\"]\\\"\""};
    struct random random = random_seeded(3);
    int valid = 0;
    for (int round = 0; round < 40000; round++) {
        scoped(buffer_free) struct buffer text = {0};
        buffer_add_text(&text, "[");
        for (size_t left = random_below(&random, 7); left > 0; left--) {
            buffer_add_text(&text, tokens[random_below(&random, COUNT(tokens))]);
            if (random_below(&random, 40) == 0) { /* enough to end a run */
                memset(buffer_reserve(&text, 4100), ' ', 4100);
                text.end += 4100;
            }
        }
        buffer_add(&text, "]", 2);
        valid += is_json(buffer_bytes(&text));
    }
    cr_expect_gt(valid, 1000);
}

Test(frames, a_repeat_is_dropped_while_its_id_is_remembered)
{
    for (size_t count = REMEMBERED_IDS; count <= REMEMBERED_IDS + 1; count++) {
        scoped(buffer_free) struct buffer stream = {0};
        add_hello(&stream);
        for (size_t sequence = 1; sequence <= count; sequence++)
            add_frame(&stream, "e", sequence, "0");
        size_t before = buffer_length(&stream);
        add_frame(&stream, "e", 1, "0");
        scoped_free char *got = judge(buffer_bytes(&stream), buffer_length(&stream), NULL, 0);
        cr_expect_str_eq(got + before, count == REMEMBERED_IDS ? "" : "sequence_gap");
    }
}

Test(frames, the_protocols_own_schemas_are_reserved)
{
    static const char *const own[] = {"cancel", "hello", "ready", "result"};
    for (size_t i = 0; i < COUNT(own); i++)
        cr_expect(schema_is_reserved(own[i]), "%s", own[i]);
    cr_expect_not(schema_is_reserved("results"));
}
