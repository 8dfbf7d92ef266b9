#include "cli/source.h"

#include <string.h>

#include "cli/escape.h"

enum { LARGEST_SOURCE = 1 << 30 };

Bytes source_find(Map *sources, const char *path) {
    Bytes *source = map_get_string(sources, path);
    if (!source) {
        source = NEW(sources->arena, Bytes);
        if (file_read(sources->arena, path, LARGEST_SOURCE, source, NULL))
            *source = (Bytes){"", 0};
        map_put_string(sources, path, source);
    }
    return *source;
}

bool source_of_span(Map *sources, const Span *span, Bytes *source) {
    if (!span->path)
        return false;
    *source = source_find(sources, span->path);
    return source->length && span->begin >= 0 && span->begin <= span->end &&
           (size_t)span->end <= source->length;
}

static bool starts_with(Bytes source, const char *prefix) {
    return source.length >= strlen(prefix) && memcmp(source.bytes, prefix, strlen(prefix)) == 0;
}

size_t source_mark_length(Bytes source) {
    static const char mark[] = "\xef\xbb\xbf";
    return starts_with(source, mark) ? sizeof mark - 1 : 0;
}

bool source_is_wide(Bytes source) {
    return starts_with(source, "\xff\xfe") || starts_with(source, "\xfe\xff") ||
           (source.length >= 2 && memchr(source.bytes, 0, 2));
}

static bool ends_line(char byte) {
    return byte == '\n' || byte == '\r';
}

size_t source_line_begin(Bytes source, size_t offset) {
    size_t first = source_mark_length(source);
    while (offset > first && !ends_line(source.bytes[offset - 1]))
        offset--;
    return offset;
}

size_t source_line_end(Bytes source, size_t offset) {
    while (offset < source.length && !ends_line(source.bytes[offset]))
        offset++;
    return offset;
}

int source_line(Bytes source, size_t offset) {
    int line = 1;
    for (size_t at = 0; at < offset; at++)
        line +=
            source.bytes[at] == '\n' ||
            (source.bytes[at] == '\r' && (at + 1 == source.length || source.bytes[at + 1] != '\n'));
    return line;
}

int source_column(Bytes source, size_t offset) {
    size_t begin = source_line_begin(source, offset);
    return 1 + (int)escape_count_characters(source.bytes + begin, offset - begin);
}

bool source_is_where_told(Bytes source, const Span *span) {
    const Location *told = &span->location;
    return told->file && strcmp(told->file, span->path) == 0 &&
           told->line == source_line(source, (size_t)span->begin);
}
