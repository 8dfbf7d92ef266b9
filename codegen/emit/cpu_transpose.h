/* Prints the tile loops that schedule/cpu_transpose.h describes. */
#ifndef CODEGEN_EMIT_CPU_TRANSPOSE_H
#define CODEGEN_EMIT_CPU_TRANSPOSE_H

#include "codegen/emit/print.h"
#include "codegen/schedule/cpu_transpose.h"

/* Opens loops down to the one over a tile's rows, in which `left` and `right` bound its columns.
 * Returns how many. */
int open_transposition(Printer *printer, const Transposition *tiles, const char *first,
                       const char *end);

#endif
