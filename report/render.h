/* Diagnostics in each format. docs/command-line.md describes them. */
#ifndef REPORT_RENDER_H
#define REPORT_RENDER_H

#include "analyzer/analyzer.h"
#include "base/map.h"
#include "base/text.h"
#include "report/palette.h"

/* Those that are `in_library`, or those that are not. */
Diagnostics report_select(Arena *arena, const Diagnostics *diagnostics, bool in_library);

/* Here and below, `sources` is as for source_find. */
void report_text(Text *text, const Diagnostics *diagnostics, const Palette *palette, Map *sources);

void report_text_diagnostic(Text *text, const Diagnostic *diagnostic, const Palette *palette,
                            Map *sources);

/* The lines that have no location. Before the notes: its module and, in Python, its configurations.
 * After them: where else it holds, the help and the remarks. */
void report_text_context(Text *text, const Diagnostic *diagnostic);
void report_text_closing_lines(Text *text, const Diagnostic *diagnostic, const Palette *palette);

/* Appends "model.c:3:7", and returns how many columns that takes. */
size_t report_text_location(Text *text, Location location);

/* Appends "dtype=bf16, causal=true". */
void report_text_configuration(Text *text, const Configuration *configuration);

/* Appends "fails with dtype=bf16; fine with dtype=f32". `when` must name a setting. */
void report_text_where_it_holds(Text *text, const Diagnostic *diagnostic);

/* Appends "forward (dtype=bf16), rank 1". */
void report_text_variant(Text *text, const Variant *variant);

/* A whole document, and its member `"diagnostics": [...]`. `more` is further members, each after a
 * comma. */
void report_json_document(Text *text, const Diagnostics *diagnostics, const char *more);
void report_json(Text *text, const Diagnostics *diagnostics);

void report_json_location(Text *text, Location location); /* the members file, line and column */
void report_json_configuration(Text *text, const Configuration *configuration); /* an object */

/* A whole log. `failures` says why files could not be checked. */
void report_sarif(Text *text, const Diagnostics *diagnostics, const Strings *failures,
                  Map *sources);

void report_github(Text *text, const Diagnostics *diagnostics, Map *sources);

/* An annotation that says why a file, which may be NULL, was not checked. */
void report_github_failure(Text *text, const char *file, const char *reason);

#endif
