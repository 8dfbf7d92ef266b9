#include "codegen/schedule/cpu_arrange.h"

#include "codegen/schedule/cpu_segments.h"
#include "codegen/schedule/cpu_transpose.h"

/* The length of an innermost axis that is too short to be a row, or 0. */
static int short_period(const Kernel *kernel) {
    for (int i = 0; i < kernel->instructions.count; i++) {
        const IndexAtom *digit = kernel->instructions.items[i]->atom;
        const Size *stride =
            digit ? index_stride(kernel->indices, digit->base, kernel->column) : NULL;
        if (!stride || !size_is(stride, 1))
            continue;
        const Size *period = digit_period(digit);
        if (size_is_constant(period) && period->constant > 1 &&
            period->constant <= LONGEST_VECTOR_STRIDE &&
            size_exact_quotient(kernel->indices->sizes, kernel->columns, period))
            return (int)period->constant;
    }
    return 0;
}

/* Unrolls a short innermost axis, such as a pixel's three channels, so that one column does all of
 * it. Then no index needs a division, and clang interleaves the vectors as it stores them. */
static Kernel *interleave(Kernel *kernel) {
    SizePool *sizes = kernel->indices->sizes;
    int parts = short_period(kernel);
    if (!parts || size_multiply(sizes, kernel->rows, kernel->columns) != kernel->group->count)
        return kernel;
    const Size *columns = size_exact_quotient(sizes, kernel->columns, size_constant(sizes, parts));
    return kernel_build_as(
        kernel->arena, sizes, kernel->group,
        (Arrangement){kernel->rows, columns, .parts = parts, .interleaved = true});
}

/* A norm of a transposed tensor reads across its rows and writes along them. As an outer reduction
 * it would store single elements, so it goes row by row instead, if its loads can be transposed in
 * tiles. */
static Kernel *as_inner_reduction(Kernel *outer) {
    const FusionGroup *group = outer->group;
    Kernel *kernel = kernel_build_as(outer->arena, outer->indices->sizes, group,
                                     (Arrangement){group->rows, group->columns, .parts = 1});
    bool stores_rows = false;
    for (int i = 0; i < kernel->instructions.count; i++) {
        const Instruction *store = kernel->instructions.items[i];
        stores_rows |= store->kind == INSTRUCTION_STORE && kernel_is_sequential(kernel, store);
    }
    return stores_rows && transposition_of(kernel).height ? kernel : outer;
}

Kernel *kernel_arrange_for_cpu(Kernel *kernel) {
    if (kernel->group->serial || kernel->group->is_epilogue)
        return kernel;
    if (kernel->steps)
        return as_inner_reduction(kernel);
    return kernel->group->columns ? kernel : interleave(kernel);
}
