/* The text of files that diagnostics point into. */
#ifndef REPORT_SOURCE_H
#define REPORT_SOURCE_H

#include <dtypec/report.h>

#include "analyzer/diagnostic.h"
#include "base/lines.h"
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

/* Both count from 1. A column counts characters; so does a byte that is not UTF-8. */
int source_line(Map *sources, const char *path, size_t offset);
int source_column(Map *sources, const char *path, size_t offset);

/* Whether the span's text is where its location says. After #line it is not. */
bool source_matches_location(Map *sources, const Span *span);

#endif
