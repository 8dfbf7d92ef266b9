/* Marks: the places in open documents that have a tensor's type to show.
 *
 * A mark is {"begin": offset, "end": offset, "hover": text}. On a variable that is declared or
 * assigned it has a "hint" too, which goes at its end. */
#ifndef LSP_MARKS_H
#define LSP_MARKS_H

#include "lsp/review.h"

/* An object of arrays by URI. */
json_t *marks_of(Review *review, const Analysis *analysis);

Extent mark_extent(const json_t *mark);

/* Moves an array's marks with the text, and drops those that the splice changes. They then serve
 * while the code is half typed and cannot be checked. */
void marks_follow(json_t *marks, Splice splice);

#endif
