/* Annotations: the ranges in open documents that have a tensor's type to show.
 *
 * An annotation is {"begin": offset, "end": offset, "hover": text}. On a variable that is declared
 * or assigned it also has a "hint", which is shown at its end. */
#ifndef LSP_ANNOTATIONS_H
#define LSP_ANNOTATIONS_H

#include "lsp/check_job.h"

/* An object of arrays by URI. */
json_t *annotations_of(CheckJob *job, const Analysis *analysis);

Extent annotation_extent(const json_t *annotation);

/* Shifts an array's annotations with an edit, and drops those that the edit changes. The rest stay
 * useful while the code is half typed and cannot be checked. */
void annotations_shift(json_t *annotations, Splice splice);

#endif
