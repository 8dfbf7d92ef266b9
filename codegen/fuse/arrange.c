/* Chooses a kernel's rows and columns, by building it and looking at the indices that result.
 *
 * An elementwise kernel starts as one long row, which is split wherever that removes a division.
 * For x[n, 64] + bias[64], the flat kernel loads bias[column % 64], so it is rebuilt with rows of
 * 64 and loads bias[column].
 *
 * A reduction starts with the reduced axis as its columns. If its largest access then strides
 * through memory, it is rebuilt as an outer reduction. */
#include <math.h>
#include <stdlib.h>

#include "codegen/fuse/kernel.h"

enum {
    SHORTEST_ROW = 8,   /* a shorter one costs more in loops than its plain indices save */
    LONGEST_STRIDE = 4, /* at which neighbouring columns still share cache lines */
    MAX_PARTS = 4,
    TYPICAL_SIZE = 1024, /* what a larger or unknown size counts as, in comparing tensors */
};

/* A shorter row along which some digit of the column would no longer need a division. */
static const Size *row_without_division(const Kernel *kernel) {
    SizePool *sizes = kernel->indices->sizes;
    for (int i = 0; i < kernel->instructions.count; i++) {
        const IndexAtom *digit = kernel->instructions.items[i]->atom;
        const Size *stride =
            digit ? index_stride(kernel->indices, digit->base, kernel->column) : NULL;
        if (!stride || !size_is(stride, 1))
            continue;
        const Size *length = digit_period(digit);
        if (length != kernel->columns && size_range(length).high >= SHORTEST_ROW &&
            size_exact_quotient(sizes, kernel->columns, length))
            return length;
    }
    return NULL;
}

/* For `count` independent elements, which may be divided into rows in any way. */
static Kernel *build_without_divisions(Arena *arena, SizePool *sizes, const FusionGroup *group,
                                       const Size *count, const Size *steps) {
    Kernel *kernel = kernel_build_as(arena, sizes, group,
                                     (Arrangement){size_constant(sizes, 1), count, steps, 1});
    for (const Size *columns; (columns = row_without_division(kernel));) {
        const Size *rows = size_exact_quotient(sizes, kernel->columns, columns);
        rows = size_multiply(sizes, kernel->rows, rows);
        kernel = kernel_build_as(arena, sizes, group, (Arrangement){rows, columns, steps, 1});
    }
    return kernel;
}

/* The first test of which part of a concatenation a column lies in, or NULL. */
static const Instruction *find_part_test(const Kernel *kernel) {
    for (int i = 0; i < kernel->instructions.count; i++) {
        const Instruction *test = kernel->instructions.items[i];
        if (test->kind == INSTRUCTION_INSIDE && test->variance & VARIES_BY_COLUMN)
            return test;
    }
    return NULL;
}

/* Unrolls a row that is a concatenation of a few equal parts, as a rotary embedding's is, so that
 * each column does one element of every part. Then nothing is tested, every access is a vector, and
 * shared inputs are loaded once. */
static Kernel *unroll_parts(Kernel *kernel) {
    SizePool *sizes = kernel->indices->sizes;
    const Instruction *boundary = find_part_test(kernel);
    const Size *parts =
        boundary ? size_exact_quotient(sizes, kernel->columns, boundary->extent) : NULL;
    if (!parts || !size_is_constant(parts) || parts->constant < 2 || parts->constant > MAX_PARTS ||
        size_range(boundary->extent).high < SHORTEST_ROW)
        return kernel;
    Arrangement arrangement = {kernel->rows, boundary->extent, NULL, (int)parts->constant};
    Kernel *unrolled = kernel_build_as(kernel->arena, sizes, kernel->group, arrangement);
    return find_part_test(unrolled) ? kernel : unrolled;
}

static double typical_bytes(const Instruction *access) {
    double bytes = dtype_bytes(access->dtype);
    for (int i = 0; i < access->index->count; i++) {
        const Size *extent = access->index->terms[i].atom->extent;
        double most = (double)size_range(extent).high;
        bytes *= size_is_constant(extent) ? most : fmin(most, TYPICAL_SIZE);
    }
    return bytes;
}

/* Whether the largest load or store is contiguous along the columns, or nearly so. */
static bool follows_memory(const Kernel *kernel) {
    const Instruction *largest = NULL;
    for (int i = 0; i < kernel->instructions.count; i++) {
        const Instruction *access = kernel->instructions.items[i];
        if ((access->kind == INSTRUCTION_LOAD || access->kind == INSTRUCTION_STORE) &&
            (!largest || typical_bytes(access) > typical_bytes(largest)))
            largest = access;
    }
    const Size *stride =
        largest ? index_stride(kernel->indices, largest->index, kernel->column) : NULL;
    return stride && size_is_constant(stride) && stride->constant &&
           llabs(stride->constant) <= LONGEST_STRIDE;
}

Kernel *kernel_build(Arena *arena, SizePool *sizes, const FusionGroup *group) {
    if (!group->columns)
        return unroll_parts(build_without_divisions(arena, sizes, group, group->count, NULL));
    Kernel *kernel =
        kernel_build_as(arena, sizes, group, (Arrangement){group->rows, group->columns, NULL, 1});
    if (follows_memory(kernel) || group->root->kind == VALUE_TOP_K ||
        size_range(group->rows).high < SHORTEST_ROW)
        return kernel;
    Kernel *outer = build_without_divisions(arena, sizes, group, group->rows, group->columns);
    return follows_memory(outer) ? outer : kernel;
}
