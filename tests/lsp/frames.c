/* frame_parse, on its own. Each input lies in a block of its exact size, for AddressSanitizer. */
#include <criterion/criterion.h>
#include <string.h>

#include "base/text.h"
#include "lsp/frame.h"
#include "tests/support/harness.h"
#include "tests/support/random.h"

static Frame parse_bytes(const char *bytes, size_t length) {
    Arena arena = {0};
    Frame frame = frame_parse(arena_copy(&arena, bytes, length), length);
    arena_free(&arena);
    return frame;
}

static Frame parse(const char *text) {
    return parse_bytes(text, strlen(text));
}

Test(frames, a_message_is_incomplete_until_its_last_byte) {
    static const char *const headers[] = {
        "Content-Length: 2\r\n\r\n",
        "content-length:2 \r\nX-Other:\r\n\r\n",
        "Content-Type: a/b; charset=\"UTF-8\"; c=d\r\nContent-Length: 002\r\n\r\n",
    };
    for (int i = 0; i < COUNT_OF(headers); i++) {
        const char *text = arena_format(test_arena(), "%s{}Content-", headers[i]);
        for (size_t length = 0; length <= strlen(text); length++) {
            Frame frame = parse_bytes(text, length);
            bool is_whole = length >= strlen(headers[i]) + 2;
            cr_assert_eq(frame.kind, is_whole ? FRAME_MESSAGE : FRAME_INCOMPLETE);
            cr_assert_eq(frame.header_length, is_whole ? strlen(headers[i]) : 0);
            cr_assert_eq(frame.content_length, is_whole ? 2 : 0);
        }
    }
}

Test(frames, the_limits_are_exact) {
    Arena *arena = test_arena();
    for (int excess = 0; excess <= 1; excess++) {
        Frame frame = parse(
            arena_format(arena, "Content-Length: %d\r\n\r\n", FRAME_LARGEST_CONTENT + excess));
        cr_expect_eq(frame.kind, excess ? FRAME_REFUSED : FRAME_INCOMPLETE);
        int padding = FRAME_LARGEST_HEADER - (int)strlen("Content-Length:\r\n\r\n") + excess;
        frame = parse(arena_format(arena, "Content-Length:%*d\r\n\r\n", padding, 0));
        cr_expect_eq(frame.kind, excess ? FRAME_GARBLED : FRAME_MESSAGE);
    }
}

Test(frames, garbage_ends_where_a_header_may_begin) {
    cr_expect_eq(parse("}}Content-Length: 0\r\n\r\n").header_length, 2);
    cr_expect_eq(parse("xyzContent-Length: 0\r\n\r\n").header_length, 3);
    cr_expect_eq(parse("} Content-Le").header_length, 2);
    cr_expect_eq(parse("} Content-Lx").header_length, 12);
    cr_expect_eq(parse("Content-Length: 1\r\nContent-Length: 1\r\n\r\nx").kind, FRAME_GARBLED);
}

Test(frames, any_bytes_get_an_answer_within_them) {
    static const char *const pieces[] = {"Content-Length:",
                                         "Content-Type:",
                                         "charset=",
                                         "\r\n",
                                         "\r\n\r\n",
                                         "\r",
                                         "\n",
                                         " ",
                                         "1",
                                         "Content-Length: 3\r\n",
                                         "999999999",
                                         "-",
                                         ";",
                                         "\"",
                                         "utf-8",
                                         "\xff",
                                         "x"};
    Random random = {1};
    int seen[FRAME_GARBLED + 1] = {0};
    for (int trial = 0; trial < 20000; trial++) {
        Arena arena = {0};
        Text text = {&arena};
        for (int64_t count = random_between(&random, 1, 12); count; count--)
            text_put(&text, pieces[random_between(&random, 0, COUNT_OF(pieces) - 1)]);
        if (trial % 4 == 0 && text.bytes)
            text.bytes[random_between(&random, 0, (int64_t)text.length - 1)] =
                (char)(trial % 8 ? random_bits(&random) : 0);
        Frame frame = parse_bytes(text_string(&text), text.length);
        seen[frame.kind]++;
        uint64_t end = frame.header_length + (frame.kind == FRAME_MESSAGE) * frame.content_length;
        if (end > text.length || (frame.kind != FRAME_INCOMPLETE && !frame.header_length))
            cr_assert_fail("trial %d", trial);
        arena_free(&arena);
    }
    cr_expect(seen[FRAME_INCOMPLETE] && seen[FRAME_MESSAGE] && seen[FRAME_GARBLED]);
}
