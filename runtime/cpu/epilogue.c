#include "runtime/cpu/epilogue.h"

void cpu_run_epilogue(const Cpu *cpu, const BoundCall *bound, int64_t first_row, int64_t end_row,
                      int64_t first_column, int64_t end_column) {
    const Launch *launch = bound->epilogue;
    if (!launch)
        return;
    CpuFunction *function = cpu->functions[launch->variant->function->index];
    bool channels_last = bound->call->kind == CALL_CONVOLUTION && !bound->call->window.in_planes;
    int64_t columns = bound->result.sizes[channels_last ? 1 : bound->result.rank - 1];
    if (launch->columns == columns) {
        function(launch->arguments, &(Tile){first_row, end_row, first_column, end_column});
        return;
    }
    /* The kernel takes the whole result as one row. Whole rows of the result are one run in it. */
    int64_t together = end_column - first_column == columns ? end_row - first_row : 1;
    for (int64_t row = first_row; row < end_row; row += together)
        function(launch->arguments, &(Tile){0, 1, row * columns + first_column,
                                            (row + together - 1) * columns + end_column});
}
