#include "report/excerpt.h"

#include <string.h>

#include "base/escape.h"
#include "report/source.h"

enum {
    MAX_MARKS = 8,
    MAX_LINE_BYTES = 160, /* in bytes: of a longer line, only so much is quoted */
    LEAD_IN = 40,         /* and so much of that comes before the mark */
    TAB_WIDTH = 4,
};

typedef struct {
    size_t begin, end; /* byte offsets */
    const char *label; /* or NULL */
    char head;         /* what its underline starts with, or NUL for none at all */
    size_t column, width;
} Mark;

/* The part of one line that is quoted. */
typedef struct {
    size_t begin, end;
    bool cut_before, cut_after;
} Window;

static bool lies_in(const Span *span, const char *path, Bytes source) {
    return span->path && strcmp(span->path, path) == 0 && span->begin >= 0 &&
           span->begin <= span->end && (size_t)span->end <= source.length;
}

static size_t character_start(Bytes source, size_t offset, size_t least) {
    while (offset > least && (source.bytes[offset] & 0xc0) == 0x80)
        offset--;
    return offset;
}

static Window window_at(Bytes source, size_t offset) {
    /* A line that goes on beyond this is cut anyway, and may be megabytes long. */
    size_t reach = (size_t)2 * MAX_LINE_BYTES, from = offset > reach ? offset - reach : 0;
    Bytes near = {source.bytes + from,
                  (source.length - offset > reach ? offset + reach : source.length) - from};
    Window window = {from + source_line_begin(near, offset - from),
                     from + source_line_end(near, offset - from)};
    window.cut_before =
        window.end - window.begin > MAX_LINE_BYTES && offset - window.begin > LEAD_IN;
    if (window.cut_before)
        window.begin = character_start(source, offset - LEAD_IN, window.begin);
    window.cut_after = window.end - window.begin > MAX_LINE_BYTES;
    if (window.cut_after)
        window.end = character_start(source, window.begin + MAX_LINE_BYTES, offset);
    return window;
}

/* Appends the window as far as `end`, and returns the column that it reaches. */
static size_t quote(Text *text, Bytes source, Window window, size_t end) {
    size_t column = window.cut_before ? escape_string(text, "...") : 0;
    for (size_t at = window.begin; at < end;) {
        const char *tab = memchr(source.bytes + at, '\t', end - at);
        size_t length = tab ? (size_t)(tab - source.bytes) - at : end - at;
        column += escape_bytes(text, source.bytes + at, length);
        if (tab)
            column += escape_bytes(text, "    ", TAB_WIDTH - column % TAB_WIDTH);
        at += length + 1;
    }
    return column;
}

static void measure(Arena *arena, Bytes source, Window window, Mark *mark) {
    Text discarded = {arena};
    mark->column = quote(&discarded, source, window, mark->begin);
    size_t end = quote(&discarded, source, window, mark->end < window.end ? mark->end : window.end);
    mark->width = end > mark->column ? end - mark->column : 1;
}

/* A row beneath the source, written from left to right. */
typedef struct {
    Text *text;
    size_t column;
} Row;

static Row row_begin(Excerpter *excerpter) {
    const Palette *palette = excerpter->palette;
    text_format(excerpter->text, "%s      |%s %s", palette->gutter, palette->reset,
                palette->marker);
    return (Row){excerpter->text, 0};
}

/* Does nothing if the row is already past the column. */
static void row_put(Row *row, size_t column, char character) {
    if (column < row->column)
        return;
    text_format(row->text, "%*c", (int)(column - row->column) + 1, character);
    row->column = column + 1;
}

static void row_end(Excerpter *excerpter, Row row, size_t column, const char *label) {
    if (label) {
        if (column > row.column)
            row_put(&row, column - 1, ' ');
        escape_string(excerpter->text, label);
    }
    text_format(excerpter->text, "%s\n", excerpter->palette->reset);
}

/* The last label follows its underline. The others hang below, each tied to its own by a bar. */
static void write_marks(Excerpter *excerpter, const Mark *marks, int count) {
    Row row = row_begin(excerpter);
    for (int i = 0; i < count; i++) {
        row_put(&row, marks[i].column, marks[i].head);
        for (size_t offset = 1; offset < marks[i].width; offset++)
            row_put(&row, marks[i].column + offset, '~');
    }
    row_end(excerpter, row, row.column + 1, marks[count - 1].label);

    for (int hanging = count - 2; hanging >= 0; hanging--) {
        row = row_begin(excerpter);
        for (int i = 0; i < hanging && marks[i].column < marks[hanging].column; i++)
            row_put(&row, marks[i].column, '|');
        row_end(excerpter, row, marks[hanging].column, marks[hanging].label);
    }
}

/* Quotes the line of the first mark. Returns how many of the marks were on it. */
static int write_line(Excerpter *excerpter, const char *path, const Mark *marks, int count) {
    Bytes source = source_find(excerpter->sources, path);
    Text *text = excerpter->text;
    Window window = window_at(source, marks[0].begin);
    text_format(text, "%s%5d |%s ", excerpter->palette->gutter,
                source_line(excerpter->sources, path, window.begin), excerpter->palette->reset);
    quote(text, source, window, window.end);
    text_put(text, window.cut_after ? "...\n" : "\n");

    Mark visible[MAX_MARKS + 1];
    int taken = 0, visible_count = 0;
    do {
        if (marks[taken].head) {
            visible[visible_count] = marks[taken];
            measure(text->arena, source, window, &visible[visible_count++]);
        }
        taken++;
    } while (taken < count && marks[taken].begin < window.end);
    if (visible_count)
        write_marks(excerpter, visible, visible_count);
    return taken;
}

/* Keeps the marks in order of their beginnings, and equals in the order in which they came. */
static void insert_mark(Mark *marks, int *count, const Span *span, const char *label, char head) {
    int place = (*count)++;
    for (; place > 0 && marks[place - 1].begin > (size_t)span->begin; place--)
        marks[place] = marks[place - 1];
    marks[place] = (Mark){(size_t)span->begin, (size_t)span->end, label, head};
}

/* After #line, the heading names another place than the one whose text is quoted. */
static void write_real_place(Excerpter *excerpter, const Span *span) {
    if (source_matches_location(excerpter->sources, span))
        return;
    text_format(excerpter->text, "%s    -->%s ", excerpter->palette->gutter,
                excerpter->palette->reset);
    escape_string(excerpter->text, span->path);
    text_format(excerpter->text, ":%d\n",
                source_line(excerpter->sources, span->path, (size_t)span->begin));
}

void excerpt_write(Excerpter *excerpter, const Span *span, const Label *labels, int label_count) {
    Bytes source;
    if (!source_of_span(excerpter->sources, span, &source))
        return;

    Mark marks[MAX_MARKS + 1];
    int count = 0;
    for (int i = 0; i < label_count && count < MAX_MARKS; i++)
        if (lies_in(&labels[i].span, span->path, source))
            insert_mark(marks, &count, &labels[i].span, labels[i].text, count ? '~' : '^');
    insert_mark(marks, &count, span, NULL, count || !span->location.column ? '\0' : '^');

    write_real_place(excerpter, span);
    for (int done = 0; done < count;)
        done += write_line(excerpter, span->path, marks + done, count - done);
}
