/* It must be the value that GitHub's upload action would work out, or that warns of a difference:
 * a polynomial hash of the 100 UTF-16 units from the line's start on, without spaces and tabs, and
 * then how many lines so far have had that hash. */
#include "report/fingerprint.h"

#include <inttypes.h>

#include "base/escape.h"
#include "base/map.h"

enum { WINDOW = 100, RADIX = 37, END_OF_FILE = 0xffff };

typedef struct {
    ARRAY(uint16_t) units; /* every line end is one \n */
    ARRAY(int) line_starts;
} Stripped;

static Stripped strip(Arena *arena, Bytes source) {
    Stripped text = {0};
    PUSH(arena, &text.line_starts, 0);
    for (uint32_t code = 0, previous = 0; source.length; previous = code) {
        size_t length = escape_read_character(source.bytes, source.length, &code);
        source = (Bytes){source.bytes + length, source.length - length};
        if (code == ' ' || code == '\t' || (code == '\n' && previous == '\r'))
            continue;
        if (code > 0xffff) {
            PUSH(arena, &text.units, (uint16_t)(0xd800 + ((code - 0x10000) >> 10)));
            PUSH(arena, &text.units, (uint16_t)(0xdc00 + (code & 0x3ff)));
            continue;
        }
        PUSH(arena, &text.units, code == '\r' ? '\n' : (uint16_t)code);
        if (code == '\r' || code == '\n')
            PUSH(arena, &text.line_starts, text.units.count);
    }
    PUSH(arena, &text.units, END_OF_FILE);
    return text;
}

Strings fingerprint_lines(Arena *arena, Bytes source) {
    Arena *scratch = arena_child(arena);
    Stripped text = strip(scratch, source);
    Map counts = {scratch};
    Strings fingerprints = {0};
    for (int line = 0; line < text.line_starts.count; line++) {
        uint64_t hash = 0;
        for (int i = 0, at = text.line_starts.items[line]; i < WINDOW; i++, at++)
            hash = hash * RADIX + (at < text.units.count ? text.units.items[at] : 0);
        int *count = map_get(&counts, &hash, sizeof hash);
        if (!count)
            map_put(&counts, &hash, sizeof hash, count = NEW(scratch, int));
        ++*count;
        PUSH(arena, &fingerprints, arena_format(arena, "%" PRIx64 ":%d", hash, *count));
    }
    arena_free(scratch);
    return fingerprints;
}
