#include "lsp/channel.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "lsp/frame.h"

/* An arena only grows, so what is left of the input moves to a new one. */
static void drop_taken(Channel *channel) {
    Arena old = channel->arena;
    Text buffer = channel->buffer;
    channel->arena = (Arena){0};
    channel->buffer = (Text){&channel->arena};
    text_append(&channel->buffer, text_string(&buffer) + channel->taken,
                buffer.length - channel->taken);
    channel->taken = 0;
    arena_free(&old);
}

bool channel_fill(Channel *channel) {
    char chunk[64 << 10];
    ssize_t count = read(channel->descriptor, chunk, sizeof chunk);
    if (count <= 0)
        return count < 0 && (errno == EINTR || errno == EAGAIN);
    channel->buffer.arena = &channel->arena;
    text_append(&channel->buffer, chunk, (size_t)count);
    return true;
}

static void skip_unread(Channel *channel) {
    size_t left = channel->buffer.length - channel->taken;
    size_t skipped = channel->unread < left ? (size_t)channel->unread : left;
    channel->taken += skipped;
    channel->unread -= skipped;
}

static Message parse_content(Arena *arena, char *content, size_t length) {
    json_error_t problem;
    json_t *value = value_parse(content, length, &problem);
    return value ? (Message){value_keep(arena, value)}
                 : (Message){.problem = arena_format(arena, "this is not JSON: %s", problem.text)};
}

bool channel_take(Channel *channel, Arena *arena, Message *message) {
    for (skip_unread(channel); channel->taken < channel->buffer.length;) {
        char *next = channel->buffer.bytes + channel->taken;
        Frame frame = frame_parse(next, channel->buffer.length - channel->taken);
        if (frame.kind == FRAME_INCOMPLETE)
            break;
        channel->taken += frame.header_length;
        channel->unread = frame.content_length;
        if (frame.kind == FRAME_GARBLED && channel->is_lost)
            continue;
        channel->is_lost = frame.kind == FRAME_GARBLED;
        *message = frame.kind == FRAME_MESSAGE
                       ? parse_content(arena, next + frame.header_length, frame.content_length)
                       : (Message){NULL, frame.problem, frame.kind == FRAME_REFUSED};
        return true;
    }
    if (channel->taken)
        drop_taken(channel);
    return false;
}

bool channel_send(int descriptor, json_t *value) {
    char *content = json_dumps(value, JSON_COMPACT);
    json_decref(value);
    if (!content)
        bail(DTYPEC_OUT_OF_MEMORY, "out of memory");
    /* In one write, or the reader would wake for the header and then wait for the rest. */
    char *message;
    int length = asprintf(&message, "Content-Length: %zu\r\n\r\n%s", strlen(content), content);
    free(content);
    if (length < 0)
        bail(DTYPEC_OUT_OF_MEMORY, "out of memory");
    bool arrived = !file_put(descriptor, (Bytes){message, (size_t)length});
    free(message);
    return arrived;
}
