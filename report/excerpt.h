/* Lines of source, with marks and labels beneath them. */
#ifndef REPORT_EXCERPT_H
#define REPORT_EXCERPT_H

#include "analyzer/diagnostic.h"
#include "base/map.h"
#include "base/text.h"
#include "report/palette.h"

typedef struct {
    Text *text; /* where excerpts go */
    const Palette *palette;
    Map *sources; /* as for source_find */
} Excerpter;

/* Quotes the line where `span` starts, and those of the labels in the same file. It marks the
 * labels, or the span if there are none. A span whose text cannot be read gives nothing. */
void excerpt_write(Excerpter *excerpter, const Span *span, const Label *labels, int label_count);

#endif
