/* The comments that silence findings. In any language, these mean the same:
 *
 *     dtypec: allow(code, code)        dtypec: ignore[code, code]
 *
 * Without its list, either silences every code. A comment holds for an expression if it stands on
 * any of the expression's lines. */
#ifndef ANALYZER_SILENCE_H
#define ANALYZER_SILENCE_H

#include "analyzer/finding.h"

/* Whether a comment silences the code at the site, or at a call that led to it. */
bool site_is_silenced(const Source *sources, const Site *site, const char *code);

/* Whether one does so at the finding's site or at its cause. */
bool is_silenced(const Source *sources, const Finding *finding);

/* For a finding that was not silenced: adds a remark if such a comment names an unknown
 * code, or asks for an error to be silenced where none can be. */
void explain_ineffective_comment(const Source *sources, Finding *finding);

#endif
