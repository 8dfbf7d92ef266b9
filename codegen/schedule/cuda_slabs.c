/* The variant in which a block copies a slab of rows to or from shared memory in one contiguous
 * run, and does its work there. It serves two kinds of kernel whose own accesses would waste
 * sectors:
 *
 * - Short rows made of several parts that are not whole sectors, such as the two halves of a rotary
 *   embedding with a head dimension of 100. Together the parts cover their tensor.
 * - A window that slides along the columns, as in a channels-first depthwise convolution. It reads
 *   each element many times, at every alignment. */
#include "base/integer.h"
#include "codegen/schedule/cuda_internal.h"

enum { SLAB_BYTES = 32 << 10, LONGEST_PART = 256, WINDOW_SLAB_PLACES = 2048 };

static bool touches(const Instruction *access, const Value *value) {
    return (access->kind == INSTRUCTION_LOAD || access->kind == INSTRUCTION_STORE) &&
           access->value == value;
}

static int count_accesses(const Kernel *kernel, const Value *value) {
    int count = 0;
    for (int id = 0; id < kernel->instructions.count; id++)
        count += touches(kernel->instructions.items[id], value);
    return count;
}

/* How many parts the value's rows have, if the kernel touches each of them whole and nothing else
 * of the value; otherwise 0. */
static int count_parts(const Kernel *kernel, const Value *value) {
    int64_t columns = kernel->columns->constant;
    int parts = count_accesses(kernel, value);
    for (int id = 0; id < kernel->instructions.count; id++) {
        const Instruction *access = kernel->instructions.items[id];
        if (!touches(access, value))
            continue;
        const Size *stride = index_stride(kernel->indices, access->index, kernel->row);
        const Size *offset = access->index->offset;
        if (access->guard || access->index->count != 2 || !kernel_is_sequential(kernel, access) ||
            !stride || !size_is(stride, parts * columns) || !size_is_constant(offset) ||
            offset->constant % columns || offset->constant < 0 ||
            offset->constant >= parts * columns)
            return 0;
    }
    return value->overwritten_by || value->overwrites ? 0 : parts;
}

/* find_parts and find_window return how many rows a block should take, or 0. Those rows are whole
 * sectors. */
static int find_parts(const Kernel *kernel, Slabs *slabs) {
    int columns = (int)kernel->columns->constant, row_bytes = 0;
    for (int id = 0; id < kernel->instructions.count && columns < LONGEST_PART; id++) {
        const Instruction *access = kernel->instructions.items[id];
        if (!touches(access, access->value) || !size_is(access->index->offset, 0))
            continue;
        int parts = count_parts(kernel, access->value);
        int bytes = columns * dtype_bytes(access->dtype);
        if (parts > 1 && bytes % SECTOR_BYTES) {
            PUSH(kernel->arena, slabs, (Slab){access, parts * columns});
            row_bytes += parts * bytes;
        }
    }
    return row_bytes ? SLAB_BYTES / row_bytes / SECTOR_ELEMENTS * SECTOR_ELEMENTS : 0;
}

/* For a load that is at the kernel's own position plus a window's offset: the largest such offset.
 * Otherwise 0. */
static int64_t window_span(const Kernel *kernel, const Instruction *load) {
    const Size *stride = index_stride(kernel->indices, load->index, kernel->row);
    const Size *along = index_stride(kernel->indices, load->index, kernel->column);
    if (stride != kernel->columns || !along || !size_is(along, 1))
        return 0;
    int64_t span = 0;
    for (int i = 0; i < load->index->count; i++) {
        IndexTerm term = load->index->terms[i];
        if (term.atom->variance & (VARIES_BY_ROW | VARIES_BY_COLUMN))
            continue;
        SizeRange strides = size_range(term.stride);
        int64_t extent = size_range(term.atom->extent).high;
        if (strides.low < 0 || strides.high > SLAB_BYTES || extent < 1 || extent > SLAB_BYTES)
            return 0;
        span += strides.high * (extent - 1);
    }
    return span;
}

static int find_window(const Kernel *kernel, Slabs *slabs) {
    int64_t columns = kernel->columns->constant;
    int64_t rows = larger(WINDOW_SLAB_PLACES / columns / SECTOR_ELEMENTS, 1) * SECTOR_ELEMENTS;
    for (int id = 0; id < kernel->instructions.count; id++) {
        const Instruction *load = kernel->instructions.items[id];
        int64_t span = load->kind == INSTRUCTION_LOAD ? window_span(kernel, load) : 0;
        if (!span || !size_is_constant(load->index->offset) ||
            count_accesses(kernel, load->value) > 1)
            continue;
        int64_t offset = load->index->offset->constant;
        if (offset > 0 || offset < -span || span > rows * columns ||
            (rows * columns + span) * dtype_bytes(load->dtype) > SLAB_BYTES)
            continue;
        int before = (int)divide_up(-offset, SECTOR_ELEMENTS) * SECTOR_ELEMENTS;
        int after = (int)divide_up(span + offset, SECTOR_ELEMENTS) * SECTOR_ELEMENTS;
        PUSH(kernel->arena, slabs, (Slab){load, (int)columns, before, after});
        return (int)rows;
    }
    return 0;
}

void use_slabs(Schedule *schedule) {
    const Kernel *kernel = schedule->lanes->kernel;
    if (schedule->layout != LAYOUT_VECTORS || schedule->is_peeled ||
        !size_is_constant(kernel->columns) || kernel->columns->constant < 1 ||
        kernel->columns->constant > SLAB_BYTES)
        return;
    if (!kernel->steps)
        schedule->slab_rows = find_parts(kernel, &schedule->slabs);
    else if (schedule->width == 1 && !kernel->group->serial)
        schedule->slab_rows = find_window(kernel, &schedule->slabs);
    if (schedule->slab_rows)
        schedule->layout = LAYOUT_SLABS;
}
