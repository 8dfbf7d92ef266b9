/* A forward pass gives each instruction a slope: how much it grows from one column to the next,
 * within a segment.
 *
 *     column * 2      2
 *     column % 64     1, with a boundary where it wraps
 *     column / 64     0, with the same boundary
 *     column < 100    0, with a boundary at 100
 *     x[column]       none
 *
 * A backward pass then puts whatever has slope 0 in the head, and the rest in the body. */
#include "codegen/schedule/cpu_segments.h"

#include <stdlib.h>

/* Segments that cannot be this long cost more than they save. */
enum {
    SHORTEST_DIGIT_RUN = 8,
    SHORTEST_COMPARED_ROW = 512, /* a comparison vectorises anyway, but in 64-bit lanes */
};

/* ---- Slopes ------------------------------------------------------------------------------- */

static const Size *constant(const Segments *segments, int64_t value) {
    return size_constant(segments->kernel->indices->sizes, value);
}

const Size *segments_slope(const Segments *segments, const Instruction *instruction) {
    bool varies = instruction && instruction->variance & VARIES_BY_COLUMN;
    return varies ? segments->slopes[instruction->id] : constant(segments, 0);
}

bool segments_is_invariant(const Segments *segments, const Instruction *instruction) {
    return segments_slope(segments, instruction) == constant(segments, 0);
}

const Size *segments_index_slope(const Segments *segments, const Index *index) {
    SizePool *sizes = segments->kernel->indices->sizes;
    const Size *total = constant(segments, 0);
    for (int i = 0; i < index->count; i++) {
        IndexTerm term = index->terms[i];
        const Instruction *instruction = kernel_atom(segments->kernel, term.atom);
        const Size *slope = instruction
                                ? segments_slope(segments, instruction)
                                : constant(segments, term.atom->variance == VARIES_BY_COLUMN);
        if (!slope)
            return NULL;
        total = size_add(sizes, total, size_multiply(sizes, slope, term.stride));
    }
    return total;
}

const Size *segments_stride(const Segments *segments, const Instruction *access) {
    return segments_index_slope(segments, access->index);
}

int64_t constant_slope(const Size *slope) {
    return slope && size_is_constant(slope) ? slope->constant : 0;
}

static bool inputs_are_invariant(const Segments *segments, const Instruction *instruction) {
    for (int i = 0; i < instruction->inputs.count; i++)
        if (!segments_is_invariant(segments, instruction->inputs.items[i]))
            return false;
    return !instruction->index ||
           segments_index_slope(segments, instruction->index) == constant(segments, 0);
}

static const Size *digit_slope(const Segments *segments, const IndexAtom *digit) {
    int64_t slope = constant_slope(segments_index_slope(segments, digit->base));
    if (slope <= 0 || size_range(digit_period(digit)).high / slope < SHORTEST_DIGIT_RUN)
        return NULL;
    return constant(segments, size_is(digit->divisor, 1) ? slope : 0);
}

/* For sums and comparisons of positions, which make a causal mask or a one-hot vector. */
static const Size *map_slope(const Segments *segments, const Instruction *map) {
    SizePool *sizes = segments->kernel->indices->sizes;
    if (map->operand_count != 2 || map->operands[0]->dtype != DT_I64)
        return NULL;
    const Size *a = segments_slope(segments, map->operands[0]),
               *b = segments_slope(segments, map->operands[1]);
    if (!a || !b || !((constant_slope(a) && size_is(b, 0)) || (constant_slope(b) && size_is(a, 0))))
        return NULL;
    if (map->op == OP_ADD || map->op == OP_SUB)
        return (map->op == OP_ADD ? size_add : size_subtract)(sizes, a, b);
    bool is_long = size_range(segments->kernel->columns).high >= SHORTEST_COMPARED_ROW;
    bool compares = op_traits(map->op)->signature == SIGNATURE_PREDICATE;
    return compares && is_long ? constant(segments, 0) : NULL;
}

static const Size *find_slope(const Segments *segments, const Instruction *instruction) {
    if (instruction->kind == INSTRUCTION_STORE || instruction->kind == INSTRUCTION_SCAN)
        return NULL;
    if (inputs_are_invariant(segments, instruction))
        return constant(segments, 0);
    switch (instruction->kind) {
    case INSTRUCTION_INDEX: return segments_index_slope(segments, instruction->index);
    case INSTRUCTION_DIGIT: return digit_slope(segments, instruction->atom);
    case INSTRUCTION_MAP: return map_slope(segments, instruction);
    case INSTRUCTION_INSIDE:
        if (segments_is_invariant(segments, instruction->guard) &&
            constant_slope(segments_index_slope(segments, instruction->index)))
            return constant(segments, 0);
        return NULL;
    default: return NULL;
    }
}

bool segments_has_boundary(const Segments *segments, const Instruction *instruction) {
    return segments->slopes[instruction->id] && !inputs_are_invariant(segments, instruction) &&
           (instruction->kind == INSTRUCTION_DIGIT || segments_is_invariant(segments, instruction));
}

/* ---- Pointers ----------------------------------------------------------------------------- */

bool segments_allow_vectors(const Segments *segments, const Instruction *access) {
    int64_t stride = constant_slope(segments_stride(segments, access));
    return stride && llabs(stride) <= LONGEST_VECTOR_STRIDE &&
           segments_is_invariant(segments, access->guard);
}

static bool is_zero(const Instruction *instruction) {
    return instruction_is_literal(instruction, 0);
}

static bool is_invariant_select(const Segments *segments, const Instruction *instruction) {
    return instruction->kind == INSTRUCTION_MAP &&
           op_traits(instruction->op)->signature == SIGNATURE_CHOICE &&
           segments_is_invariant(segments, instruction->operands[0]);
}

static const Size *find_pointer_stride(const Segments *segments, const Instruction *instruction) {
    if (instruction->kind == INSTRUCTION_LOAD && instruction->guard &&
        segments_allow_vectors(segments, instruction))
        return segments_stride(segments, instruction);
    if (!is_invariant_select(segments, instruction))
        return NULL;
    const Size *a = segments->pointer_strides[instruction->operands[1]->id];
    const Size *b = segments->pointer_strides[instruction->operands[2]->id];
    if (is_zero(instruction->operands[1]))
        return b;
    return a == b || is_zero(instruction->operands[2]) ? a : NULL;
}

/* ---- The head and the body ---------------------------------------------------------------- */

static bool has_effect(const Instruction *instruction) {
    return instruction->kind == INSTRUCTION_STORE || instruction->kind == INSTRUCTION_SCAN ||
           instruction->kind == INSTRUCTION_CHECK_INDEX ||
           instruction->kind == INSTRUCTION_CHECK_NONZERO;
}

static void want_inputs(bool *wanted, const Instruction *instruction) {
    for (int i = 0; i < instruction->inputs.count; i++)
        wanted[instruction->inputs.items[i]->id] = true;
}

bool segments_from_head(const Segments *segments, const Instruction *instruction) {
    return segments->pointer_strides[instruction->id] ||
           (instruction->kind == INSTRUCTION_DIGIT && segments->slopes[instruction->id]);
}

static void partition_instructions(Segments *segments, const Pass *pass) {
    Arena *arena = segments->kernel->arena;
    bool *in_head = NEW_ARRAY(arena, bool, segments->kernel->instructions.count);
    bool *in_body = NEW_ARRAY(arena, bool, segments->kernel->instructions.count);
    for (int i = 0; i < pass->live_out.count; i++)
        in_body[pass->live_out.items[i]->id] = true;
    for (int i = 0; i < pass->reductions.count; i++)
        want_inputs(in_body, pass->reductions.items[i]);
    for (int i = pass->body.count - 1; i >= 0; i--) {
        const Instruction *instruction = pass->body.items[i];
        bool is_invariant = segments_is_invariant(segments, instruction);
        in_head[instruction->id] |= is_invariant || segments_from_head(segments, instruction);
        in_body[instruction->id] =
            !is_invariant && (in_body[instruction->id] || has_effect(instruction));
        if (in_head[instruction->id])
            want_inputs(in_head, instruction);
        if (in_body[instruction->id] && !segments_from_head(segments, instruction))
            want_inputs(in_body, instruction);
    }
    for (int i = 0; i < pass->body.count; i++) {
        Instruction *instruction = pass->body.items[i];
        if (in_head[instruction->id])
            PUSH(arena, &segments->head, instruction);
        if (in_body[instruction->id])
            PUSH(arena, &segments->body, instruction);
    }
}

/* A loop that only feeds a reduction may skip segments in which it would feed it the identity. */
static void find_preconditions(Segments *segments, const Pass *pass) {
    if (pass->reductions.count != 1 || pass->live_out.count)
        return;
    for (int i = 0; i < segments->body.count; i++)
        if (has_effect(segments->body.items[i]))
            return;
    const Instruction *reduction = pass->reductions.items[0];
    uint64_t identity = reduction_identity(reduction->op, reduction->dtype);
    for (const Instruction *x = reduction->operands[0]; is_invariant_select(segments, x);) {
        bool must_hold = instruction_is_literal(x->operands[2], identity);
        if (!must_hold && !instruction_is_literal(x->operands[1], identity))
            return;
        PUSH(segments->kernel->arena, &segments->preconditions,
             (Precondition){x->operands[0], must_hold});
        x = x->operands[must_hold ? 1 : 2];
    }
}

Segments segments_of(const Kernel *kernel, const Pass *pass) {
    Segments segments = {kernel};
    segments.slopes = NEW_ARRAY(kernel->arena, const Size *, kernel->instructions.count);
    segments.pointer_strides = NEW_ARRAY(kernel->arena, const Size *, kernel->instructions.count);
    for (int i = 0; i < pass->body.count; i++) {
        const Instruction *instruction = pass->body.items[i];
        segments.slopes[instruction->id] = find_slope(&segments, instruction);
        segments.pointer_strides[instruction->id] = find_pointer_stride(&segments, instruction);
        segments.has_boundaries |= segments_has_boundary(&segments, instruction) ||
                                   segments_is_invariant(&segments, instruction);
        segments.reads_zeros |= segments.pointer_strides[instruction->id] != NULL;
    }
    partition_instructions(&segments, pass);
    find_preconditions(&segments, pass);
    return segments;
}
