/* What is behind a dtypec_report. The public functions are in report.c.
 *
 * A report keeps its findings in their public form. The renderers read Diagnostics, which the
 * command has anyway, so convert.c goes between the two. */
#ifndef REPORT_REPORT_H
#define REPORT_REPORT_H

#include <dtypec/report.h>

#include "analyzer/diagnostic.h"
#include "base/file.h"
#include "base/map.h"

typedef struct {
    const char *file;
    Bytes text;
} GivenSource;

/* A dtypec_finding has no fields for labels or edits, so those of a builder's are kept beside it.
 */
typedef struct {
    dtypec_finding finding;
    Labels labels;
    const Edits *edits; /* for each fix, or NULL */
} ReportEntry;

struct dtypec_report {
    Arena arena;
    Arena rendering; /* holds the text that was rendered last */
    ARRAY(ReportEntry *) entries;
    ARRAY(GivenSource) sources;
    Strings failures;
    size_t silenced;
};

/* Makes a report of copies of the diagnostics. */
Status report_create(const Diagnostics *diagnostics, dtypec_report **report, Error *error);

/* Each result points to the strings of its argument. `sources` is as for source_find. */
dtypec_finding finding_from_diagnostic(Arena *arena, const Diagnostic *diagnostic);
Diagnostic diagnostic_from_entry(Arena *arena, const ReportEntry *entry, Map *sources);

#endif
