#include "base/lines.h"

#include <string.h>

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

LineStarts line_starts_index(Arena *arena, Bytes text) {
    LineStarts starts = {0};
    PUSH(arena, &starts, 0);
    for (size_t next = 1; next <= text.length; next++) {
        char byte = text.bytes[next - 1];
        if (byte == '\n' || (byte == '\r' && (next == text.length || text.bytes[next] != '\n')))
            PUSH(arena, &starts, next);
    }
    return starts;
}

int line_starts_find(const LineStarts *starts, size_t offset) {
    int low = 0, high = starts->count;
    while (high - low > 1) {
        int middle = low + (high - low) / 2;
        if (starts->items[middle] <= offset)
            low = middle;
        else
            high = middle;
    }
    return low;
}

size_t source_offset(Bytes source, const LineStarts *starts, int line, int column) {
    size_t begin = line > 1 ? starts->items[line - 1] : source_mark_length(source);
    size_t end = line < starts->count ? starts->items[line] : source.length;
    while (end > begin && ends_line(source.bytes[end - 1]))
        end--;
    return column > 0 && (size_t)column - 1 < end - begin ? begin + (size_t)column - 1 : end;
}
