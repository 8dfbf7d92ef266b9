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
    bool is_exact;           /* there are exactly `max` */

    /* For software prefetching, the loop runs in blocks. Before each it prefetches what the pass
     * `fetched` will load at the next value of `along`, or a few blocks later if `along` is
     * NULL. */
    const Pass *fetched;
    const Index *along;
    bool may_stream; /* a large result may use non-temporal stores */

    /* By instruction id, or NULL: the loads that read a transposed tile. See
     * schedule/cpu_transpose.h. */
    const bool *staged;
} ColumnLoop;

/* An outer reduction's accumulators and a transposed tile start at the column `left`. Any other
 * kernel's reductions are declared here, and are complete afterwards. */
void print_column_loop(Printer *printer, const ColumnLoop *columns);

/* Whether the loop has a store that may be non-temporal. */
bool loop_streams(const Kernel *kernel, const ColumnLoop *columns);

#endif
