/* A baseline: the findings that a repository has accepted for now, so that only new ones fail.
 * docs/baseline.md has the file's format, and says when two findings are the same. */
#ifndef REPORT_BASELINE_H
#define REPORT_BASELINE_H

#include "analyzer/diagnostic.h"
#include "base/map.h"
#include "base/text.h"

/* All strings are UTF-8, and never NULL. Paths are relative to the baseline's folder. */
typedef struct {
    /* These identify the finding. */
    const char *code, *graph, *file, *source, *library, *cause_file, *cause_source;

    const char *message;
    int count;       /* how many such findings one check may have */
    Strings checked; /* the names of the checks that found it */

    int found; /* the most that one check has had since the file was read */
} BaselineEntry;

typedef ARRAY(BaselineEntry *) BaselineEntries;

typedef struct {
    Arena *arena;
    const char *path;
    const char *folder; /* absolute, and free of links */
    BaselineEntries entries;
    Map by_identity; /* to BaselineEntries */
    Map finished;    /* a set of the names of checks */
    int accepted;    /* findings that it has dropped or recorded */
} Baseline;

/* ---- baseline_file.c ---------------------------------------------------------------------- */

/* With `to_write`, a file that is missing or empty has no entries. */
Status baseline_read(Arena *arena, const char *path, bool to_write, Baseline **baseline,
                     Error *error);

Status baseline_write(const Baseline *baseline, Error *error);

/* Appends the entry as a JSON object. */
void baseline_entry_json(Text *text, const BaselineEntry *entry);

/* ---- baseline.c --------------------------------------------------------------------------- */

void baseline_add(Baseline *baseline, BaselineEntry *entry);

/* The name of the check of a model file or a script. That of a module is "-m package.train", and
 * that of a test is its file's, followed by "::" and anything. */
const char *baseline_name_of_file(const Baseline *baseline, const char *path);

/* Whether it is an error that may end the evaluation of a model file. The rest of the file is then
 * unchecked, which a baseline must not hide. */
bool baseline_refuses(const Diagnostic *diagnostic);

/* For each of one check's diagnostics, whether the baseline accepts it. `sources` is as for
 * source_find. */
const bool *baseline_match(Baseline *baseline, const Diagnostics *diagnostics, Map *sources);

/* Removes those for which `accepted` is true. */
void baseline_drop(Diagnostics *diagnostics, const bool *accepted);

/* Notes that the check has seen all of its code, so what it has not found is gone. */
void baseline_finish(Baseline *baseline, const char *name);

/* Those of which fewer were found than they allow, by all the checks that they name. */
BaselineEntries baseline_stale(const Baseline *baseline);

/* Makes the diagnostics entries of that check, which must have seen all of its code. The first call
 * for a name drops the entries that it had. Says which were taken, as baseline_match does. */
const bool *baseline_record(Baseline *baseline, const char *name, const Diagnostics *diagnostics,
                            Map *sources);

/* Drops the entries of checks whose files no longer exist. */
void baseline_prune(Baseline *baseline);

#endif
