/* The text of files that diagnostics point into. Lines end in LF, CRLF or CR, as for clang. */
#ifndef REPORT_SOURCE_H
#define REPORT_SOURCE_H

#include <dtypec/report.h>

#include "analyzer/diagnostic.h"
#include "base/file.h"
#include "base/map.h"

enum { SOURCE_MAX_BYTES = 1 << 30 };

/* `sources` keeps the files read so far: start with (Map){arena}. Empty if it cannot be read. */
Bytes source_find(Map *sources, const char *path);

/* Has source_find give this text, which must outlast `sources`, in place of the file's. */
void source_set(Map *sources, const char *path, Bytes text);

/* The file's bytes even after source_set, unless it cannot be read. */
Bytes source_as_saved(Map *sources, const char *path);

/* The span of an expression, with offsets if its file can be read and has that place. An expression
 * whose column is unknown gets the whole of its line. */
Span source_span(Map *sources, const dtypec_span *location);

/* The text of the file in which the span lies. False if there is none, or it does not fit. */
bool source_of_span(Map *sources, const Span *span, Bytes *source);

/* The length of the UTF-8 byte order mark that it starts with, or 0. */
size_t source_mark_length(Bytes source);

/* Whether it looks like UTF-16 or UTF-32. */
bool source_is_wide(Bytes source);

/* Where the line that holds `offset` begins and ends, without a byte order mark or line end. */
size_t source_line_begin(Bytes source, size_t offset);
size_t source_line_end(Bytes source, size_t offset);

typedef ARRAY(size_t) LineStarts; /* at least one */

LineStarts line_starts_index(Arena *arena, Bytes text);
int line_starts_find(const LineStarts *starts, size_t offset); /* counts from 0 */

/* Both count from 1. A column counts characters; so does a byte that is not UTF-8. */
int source_line(Map *sources, const char *path, size_t offset);
int source_column(Map *sources, const char *path, size_t offset);

/* Whether the span's text lies where its location says, which after #line it does not. */
bool source_is_where_told(Map *sources, const Span *span);

#endif
