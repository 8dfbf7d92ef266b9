/* The language server's framing. */
#include <string.h>

#include "lsp/frame.h"
#include "tests/fuzz/fuzz.h"

static Samples make_samples(Arena *arena) {
    static const char *const streams[] = {
        "Content-Length: 2\r\n\r\n{}content-length:4\r\n\r\nnull",
        "Content-Type: application/vscode-jsonrpc; charset=\"utf-8\"\r\nContent-Length: 0\r\n\r\n",
        "noise\nContent-Length: 1\r\nContent-Type: a; charset=latin1\r\n\r\n1"};
    Samples samples = {0};
    for (int i = 0; i < COUNT_OF(streams); i++)
        PUSH(arena, &samples, (Bytes){streams[i], strlen(streams[i])});
    return samples;
}

static bool feed(Arena *arena, Bytes input) {
    (void)arena;
    bool has_message = false;
    for (Frame frame; (frame = frame_parse(input.bytes, input.length)).kind != FRAME_INCOMPLETE;) {
        PROMISE(frame.header_length >= 1 && frame.header_length <= input.length);
        PROMISE((frame.kind == FRAME_MESSAGE) == !frame.problem);
        uint64_t length = frame.header_length + frame.content_length;
        if (frame.kind == FRAME_MESSAGE) {
            has_message = true;
            PROMISE(length <= input.length);
            PROMISE(frame_parse(input.bytes, length).kind == FRAME_MESSAGE);
            PROMISE(frame_parse(input.bytes, length - 1).kind == FRAME_INCOMPLETE);
            PROMISE(frame_parse(input.bytes, length / 2).kind == FRAME_INCOMPLETE);
        }
        if (length > input.length)
            break;
        input = (Bytes){input.bytes + length, input.length - length};
    }
    return has_message;
}

const FuzzTarget fuzz_frames = {"frames", make_samples, feed, mutate_text};
