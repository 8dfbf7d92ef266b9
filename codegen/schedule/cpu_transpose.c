#include "codegen/schedule/cpu_transpose.h"

#include "base/integer.h"
#include "codegen/schedule/cpu_segments.h"

enum {
    TILE_BYTES = 32768, /* of all that is staged */
    RUN_BYTES = 512,    /* along a row of a tile */
    LOWEST_TILE = 8,
    HIGHEST_TILE = 128,
    MAX_STAGED = 4,
    LINE_BYTES = 64,
};

static bool is_crosswise(const Kernel *kernel, const Instruction *load) {
    if (load->kind != INSTRUCTION_LOAD || !(load->variance & VARIES_BY_ROW))
        return false;
    const Size *stride = index_stride(kernel->indices, load->index, kernel->column);
    return stride && size_range(stride).high > LONGEST_VECTOR_STRIDE;
}

/* The row itself counts as a digit of the row. */
static bool is_digit_of_row(const Kernel *kernel, const IndexAtom *atom) {
    return atom->base ? atom->base == kernel->row : !atom->instruction;
}

static const Size *divisor_of(const Kernel *kernel, const IndexAtom *digit) {
    return digit->base ? digit->divisor : size_constant(kernel->indices->sizes, 1);
}

/* The number of rows after which the digit wraps, or NULL if it never does. */
static const Size *cycle_of(const Kernel *kernel, const IndexAtom *digit) {
    return digit->modulus ? size_multiply(kernel->indices->sizes, digit->divisor, digit->modulus)
                          : NULL;
}

static bool is_below(const Kernel *kernel, const IndexAtom *low, const IndexAtom *high) {
    const Size *cycle = cycle_of(kernel, low);
    return cycle && size_exact_quotient(kernel->indices->sizes, divisor_of(kernel, high), cycle);
}

/* The digit of the row in which the load has stride 1, if it can count up while the rest of the
 * index stays the same. NULL otherwise. */
static const IndexAtom *running_digit(const Kernel *kernel, const Instruction *load) {
    const Index *index = load->index;
    const IndexAtom *running = NULL;
    for (int i = 0; i < index->count; i++)
        if (size_is(index->terms[i].stride, 1) && index->terms[i].atom->variance & VARIES_BY_ROW)
            running = index->terms[i].atom;
    for (int i = 0; running && i < index->count; i++) {
        const IndexAtom *atom = index->terms[i].atom;
        if (!atom->variance || atom == kernel->column->terms->atom)
            continue;
        if (!is_digit_of_row(kernel, atom) || !is_digit_of_row(kernel, running) ||
            (atom != running && !is_below(kernel, atom, running) &&
             !is_below(kernel, running, atom)))
            return NULL;
    }
    return running && size_range(running->extent).high >= LOWEST_TILE ? running : NULL;
}

static bool reads_only_digits(const Instruction *load) {
    for (int i = 0; i < load->inputs.count; i++)
        if (load->inputs.items[i]->kind != INSTRUCTION_DIGIT ||
            load->inputs.items[i]->variance != VARIES_BY_ROW)
            return false;
    return true;
}

Transposition transposition_of(const Kernel *kernel) {
    Transposition tiles = {.spacing = size_constant(kernel->indices->sizes, 1)};
    tiles.staged = NEW_ARRAY(kernel->arena, bool, kernel->instructions.count);
    if (kernel->steps || kernel->group->serial)
        return tiles;
    bool has_far_loads = false;
    int bytes = 0, widest = 2;
    for (int id = 0; id < kernel->instructions.count; id++) {
        Instruction *load = kernel->instructions.items[id];
        if (!is_crosswise(kernel, load))
            continue;
        const Size *stride = index_stride(kernel->indices, load->index, kernel->column);
        widest = (int)larger(widest, dtype_bytes(load->dtype));
        has_far_loads |= size_range(stride).high >= LINE_BYTES / dtype_bytes(load->dtype);
        const IndexAtom *digit = reads_only_digits(load) ? running_digit(kernel, load) : NULL;
        if (!digit || tiles.loads.count == MAX_STAGED ||
            (tiles.loads.count && divisor_of(kernel, digit) != tiles.spacing))
            continue;
        tiles.spacing = divisor_of(kernel, digit);
        tiles.staged[id] = true;
        PUSH(kernel->arena, &tiles.loads, load);
        bytes += dtype_bytes(load->dtype);
    }
    /* A kernel that reduces needs whole rows. */
    int64_t columns = size_range(kernel->columns).high;
    int64_t width = kernel->group->columns ? columns : smaller(columns, RUN_BYTES / widest);
    int64_t height = TILE_BYTES / larger(bytes, widest) / larger(width, 1);
    if (height >= LOWEST_TILE &&
        (tiles.loads.count || (has_far_loads && !kernel->group->columns))) {
        tiles.width = (int)width;
        tiles.height = (int)smaller(height / LOWEST_TILE * LOWEST_TILE, HIGHEST_TILE);
    }
    return tiles;
}

const Size *transposition_cycle(const Kernel *kernel, const Instruction *load) {
    return cycle_of(kernel, running_digit(kernel, load));
}
