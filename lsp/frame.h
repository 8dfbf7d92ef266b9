/* The base protocol's framing: header fields, an empty line, and Content-Length bytes. */
#ifndef LSP_FRAME_H
#define LSP_FRAME_H

#include <stddef.h>
#include <stdint.h>

/* docs/editors.md states these. */
enum { FRAME_LARGEST_HEADER = 8 << 10, FRAME_LARGEST_CONTENT = 64 << 20 };

typedef enum {
    FRAME_INCOMPLETE, /* more bytes are needed to tell */
    FRAME_MESSAGE,    /* all of the content is there */
    FRAME_REFUSED,    /* the content is to be skipped, and need not have arrived yet */
    FRAME_GARBLED,    /* the "header" is all that precedes the next place where one may begin */
} FrameKind;

typedef struct {
    FrameKind kind;
    size_t header_length; /* from 1 to the length given, unless the frame is incomplete */
    uint64_t content_length;
    const char *problem; /* a constant, if it is refused or garbled */
} Frame;

/* Reads the frame that the bytes start with. They may be any bytes, and need no NUL. It keeps no
 * state, allocates nothing, and never waits for more than the two limits allow. */
Frame frame_parse(const char *bytes, size_t length);

#endif
