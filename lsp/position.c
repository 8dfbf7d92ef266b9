#include "lsp/position.h"

#include <stdint.h>

size_t utf8_length(const char *bytes, size_t length) {
    const unsigned char *units = (const unsigned char *)bytes;
    unsigned char first = units[0];
    if (first < 0x80)
        return 1;
    size_t size = first < 0xc2 ? 0 : first < 0xe0 ? 2 : first < 0xf0 ? 3 : first < 0xf5 ? 4 : 0;
    if (!size || size > length)
        return 0;
    /* The second byte's range rules out overlong forms, surrogates and what is past U+10FFFF. */
    int lowest = first == 0xe0 ? 0xa0 : first == 0xf0 ? 0x90 : 0x80;
    int highest = first == 0xed ? 0x9f : first == 0xf4 ? 0x8f : 0xbf;
    if (units[1] < lowest || units[1] > highest)
        return 0;
    for (size_t i = 2; i < size; i++)
        if ((units[i] & 0xc0) != 0x80)
            return 0;
    return size;
}

Lines lines_index(Arena *arena, Bytes text, Encoding encoding) {
    return (Lines){text, encoding, line_starts_index(arena, text)};
}

int lines_find(const Lines *lines, size_t offset) {
    return line_starts_find(&lines->starts, offset);
}

size_t lines_end(const Lines *lines, int line) {
    if (line + 1 == lines->starts.count)
        return lines->text.length;
    size_t end = lines->starts.items[line + 1] - 1;
    return end - (end > lines->starts.items[line] && lines->text.bytes[end - 1] == '\r');
}

/* Goes over whole characters from `*offset`, up to `end` or to `most` units, and counts them. */
static json_int_t walk(const Lines *lines, size_t *offset, size_t end, json_int_t most) {
    json_int_t count = 0;
    while (*offset < end) {
        size_t size = utf8_length(lines->text.bytes + *offset, end - *offset);
        size += !size;
        json_int_t units = lines->encoding == ENCODING_UTF8    ? (json_int_t)size
                           : lines->encoding == ENCODING_UTF16 ? 1 + (size == 4)
                                                               : 1;
        if (units > most - count)
            break;
        count += units;
        *offset += size;
    }
    return count;
}

static bool read_count(const json_t *position, const char *key, json_int_t *count) {
    const json_t *value = json_object_get(position, key);
    *count = json_integer_value(value);
    return json_is_integer(value) && *count >= 0;
}

bool position_read(const Lines *lines, const json_t *position, size_t *offset) {
    json_int_t line, character;
    if (!read_count(position, "line", &line) || !read_count(position, "character", &character))
        return false;
    *offset = lines->text.length;
    if (line < lines->starts.count) {
        *offset = lines->starts.items[line];
        (void)walk(lines, offset, lines_end(lines, (int)line), character);
    }
    return true;
}

bool range_read(const Lines *lines, const json_t *range, Extent *extent) {
    return position_read(lines, json_object_get(range, "start"), &extent->begin) &&
           position_read(lines, json_object_get(range, "end"), &extent->end) &&
           extent->begin <= extent->end;
}

json_t *position_value(const Lines *lines, size_t offset) {
    int line = lines_find(lines, offset);
    size_t start = lines->starts.items[line], end = lines_end(lines, line);
    json_int_t character = walk(lines, &start, offset < end ? offset : end, INT32_MAX);
    return value_pack("{si sI}", "line", line, "character", character);
}

json_t *range_value(const Lines *lines, Extent extent) {
    return value_pack("{so so}", "start", position_value(lines, extent.begin), "end",
                      position_value(lines, extent.end));
}
