/* Diagnostics as text and as JSON. docs/command-line.md has both formats. */
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include "analyzer/analyzer.h"
#include "cli/console.h"

void report_text(Text *text, const Diagnostics *diagnostics, const Palette *palette);

/* Appends "model.c:3:7", and returns how many columns that takes. */
size_t report_text_location(Text *text, Location location);

/* Appends "dtype=bf16, causal=true". */
void report_text_configuration(Text *text, const Configuration *configuration);

/* Appends "fails with dtype=bf16; fine with dtype=f32". `when` must name a setting. */
void report_text_where_it_holds(Text *text, const Diagnostic *diagnostic);

/* Appends "forward (dtype=bf16), rank 1". */
void report_text_variant(Text *text, const Variant *variant);

/* The member `"diagnostics": [...]`. */
void report_json(Text *text, const Diagnostics *diagnostics);

void report_json_location(Text *text, Location location); /* the members file, line and column */
void report_json_configuration(Text *text, const Configuration *configuration); /* an object */

#endif
