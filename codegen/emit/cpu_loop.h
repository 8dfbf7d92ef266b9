/* The CPU's inner loop: one pass of a kernel over some columns of a row, as C that vectorises. */
#ifndef CODEGEN_EMIT_CPU_LOOP_H
#define CODEGEN_EMIT_CPU_LOOP_H

#include "codegen/emit/print.h"
#include "codegen/schedule/passes.h"

enum { BLOCK = 256 }; /* columns between two rounds of prefetches */

typedef struct {
    const Pass *pass;
    const char *first, *end; /* the columns, as text */
    int64_t max;             /* how many there can be */
    bool is_exact;           /* there are just so many */

    /* To keep memory busy, it may go in blocks. Before each it asks for what `fetched` will load
     * one value of `along` later, or with no such variable a few blocks later. */
    const Pass *fetched;
    const Index *along;
    bool may_stream; /* a large result is written past the cache */

    /* By instruction id, or NULL: the loads that are read from a transposed tile. See
     * codegen/emit/cpu_transpose.h.
     */
    const bool *staged;
} ColumnLoop;

/* An outer reduction's accumulators and a transposed tile start at the column `left`. Any other
 * kernel's reductions are declared here, and are complete afterwards. */
void print_column_loop(Printer *printer, const ColumnLoop *loop);

/* Whether the sweep has a store that it would stream. */
bool loop_streams(const Kernel *kernel, const ColumnLoop *loop);

#endif
