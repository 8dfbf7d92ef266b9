/* JSON messages in frames, over a pipe: to and from the editor, and from a worker. */
#ifndef LSP_CHANNEL_H
#define LSP_CHANNEL_H

#include <stdint.h>

#include "base/text.h"
#include "lsp/value.h"

/* The reading end. Start with (Channel){descriptor}, and free its arena at the end. */
typedef struct {
    int descriptor;
    Arena arena;
    Text buffer;
    size_t taken;    /* of the buffer */
    uint64_t unread; /* of a refused frame's content */
    bool is_lost;    /* it is looking for a header, and has said so */
} Channel;

typedef struct {
    json_t *value;       /* NULL if it could not be read */
    const char *problem; /* then why */
    bool was_refused;    /* its frame was refused, so it was not parsed */
} Message;

/* Reads once, so it does not block after poll(). False at the end of the input. */
bool channel_fill(Channel *channel);

/* False if no whole message has been read yet. The message lasts as long as `arena`. */
bool channel_take(Channel *channel, Arena *arena, Message *message);

/* Takes over the reference. False if the reader has gone. */
bool channel_send(int descriptor, json_t *value);

#endif
