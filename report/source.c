#include "report/source.h"

#include <string.h>

#include "base/escape.h"

typedef struct {
    Bytes text;
    bool is_given;          /* by source_set */
    LineStarts line_starts; /* empty until a line is asked for */
    int *columns;           /* by offset; NULL until one is asked for */
} SourceFile;

static SourceFile *find_file(Map *sources, const char *path) {
    SourceFile *file = map_get_string(sources, path);
    if (!file) {
        file = NEW(sources->arena, SourceFile);
        if (file_read(sources->arena, path, SOURCE_MAX_BYTES, &file->text, NULL))
            file->text = (Bytes){"", 0};
        map_put_string(sources, path, file);
    }
    return file;
}

Bytes source_find(Map *sources, const char *path) {
    return find_file(sources, path)->text;
}

void source_set(Map *sources, const char *path, Bytes text) {
    SourceFile file = {text, true};
    map_put_string(sources, path, arena_copy(sources->arena, &file, sizeof file));
}

Bytes source_as_saved(Map *sources, const char *path) {
    const SourceFile *file = find_file(sources, path);
    Bytes saved;
    return file->is_given && !file_read(sources->arena, path, SOURCE_MAX_BYTES, &saved, NULL)
               ? saved
               : file->text;
}

bool source_of_span(Map *sources, const Span *span, Bytes *source) {
    if (!span->path)
        return false;
    *source = source_find(sources, span->path);
    return source->length && span->begin >= 0 && span->begin <= span->end &&
           (size_t)span->end <= source->length;
}

static const LineStarts *find_line_starts(Map *sources, const char *path) {
    SourceFile *file = find_file(sources, path);
    if (!file->line_starts.count)
        file->line_starts = line_starts_index(sources->arena, file->text);
    return &file->line_starts;
}

int source_line(Map *sources, const char *path, size_t offset) {
    return 1 + line_starts_find(find_line_starts(sources, path), offset);
}

/* As source_offset, but -1 if the file has no such line. */
static int find_offset(Map *sources, const char *path, int line, int column) {
    const LineStarts *starts = find_line_starts(sources, path);
    Bytes text = source_find(sources, path);
    if (line < 1 || line > starts->count || starts->items[line - 1] == text.length)
        return -1;
    return (int)source_offset(text, starts, line, column);
}

Span source_span(Map *sources, const dtypec_span *location) {
    const char *path = location->file;
    int line = location->line, column = location->column;
    Span span = {
        {path, line, column}, .end_line = location->end_line, .end_column = location->end_column};
    int begin = path ? find_offset(sources, path, line, column > 0 ? column : 1) : -1;
    if (begin < 0)
        return span;
    int end_line = location->end_line || !location->end_column ? location->end_line : line;
    int end = column > 0 ? find_offset(sources, path, end_line, location->end_column)
                         : find_offset(sources, path, line, 0);
    span.path = path;
    span.begin = begin;
    span.end = end > begin ? end : begin;
    return span;
}

/* All at once, since generated code may have thousands of findings on one line. */
static int *index_columns(Arena *arena, Bytes text) {
    int *columns = NEW_ARRAY(arena, int, text.length + 1), column = 1;
    size_t at = 0;
    while (at < source_mark_length(text))
        columns[at++] = column;
    while (at < text.length) {
        uint32_t code;
        for (size_t end = at + escape_read_character(text.bytes + at, text.length - at, &code);
             at < end; at++)
            columns[at] = column;
        column = code == '\n' || code == '\r' ? 1 : column + 1;
    }
    columns[at] = column;
    return columns;
}

int source_column(Map *sources, const char *path, size_t offset) {
    SourceFile *file = find_file(sources, path);
    if (!file->columns)
        file->columns = index_columns(sources->arena, file->text);
    return file->columns[offset < file->text.length ? offset : file->text.length];
}

bool source_matches_location(Map *sources, const Span *span) {
    const Location *told = &span->location;
    return told->file && strcmp(told->file, span->path) == 0 &&
           told->line == source_line(sources, span->path, (size_t)span->begin);
}
