/* One forward pass over the instructions: each one's pattern follows from those of its inputs. With
 * a width of 8, and a first column that is a multiple of 8:
 *
 *     column / 64                  uniform, because 8 divides 64
 *     column % 64                  aligned
 *     x[row * 4096 + column % 64]  aligned, and so one vector load
 *     x[row * 4099 + column]       unaligned
 *     x[column * 2], column / 7    varying
 *
 * If the row is peeled so that row * 4099 + column is the anchor, the fourth is aligned, and
 * bias[column] is unaligned. */
#include "codegen/schedule/cuda_lanes.h"

static bool may_divide(const Lanes *lanes, const Size *size) {
    return is_multiple(size, lanes->width) || (lanes->may_assume && !size_is_constant(size));
}

bool lanes_divide(Lanes *lanes, const Size *size) {
    if (!may_divide(lanes, size))
        return false;
    bool is_known = is_multiple(size, lanes->width);
    for (int i = 0; i < lanes->assumed.count; i++)
        is_known |= lanes->assumed.items[i] == size;
    if (!is_known)
        PUSH(lanes->kernel->arena, &lanes->assumed, size);
    return true;
}

/* Assumes nothing if a constant already rules the index out. */
static bool divides_index(Lanes *lanes, const Index *index) {
    bool divides = may_divide(lanes, index->offset);
    for (int i = 0; i < index->count; i++)
        divides &= may_divide(lanes, index->terms[i].stride);
    for (int i = 0; divides && i < index->count; i++)
        lanes_divide(lanes, index->terms[i].stride);
    return divides && lanes_divide(lanes, index->offset);
}

static LanePattern atom_pattern(const Lanes *lanes, const IndexAtom *atom) {
    if (!(atom->variance & lanes->along->variance))
        return LANES_UNIFORM;
    const Instruction *instruction = kernel_atom(lanes->kernel, atom);
    if (!instruction)
        return LANES_ALIGNED;
    LanePattern pattern = lanes->patterns[instruction->id];
    return instruction->kind == INSTRUCTION_DIGIT || pattern == LANES_UNIFORM ? pattern
                                                                              : LANES_VARYING;
}

static LanePattern index_pattern(Lanes *lanes, const Index *index) {
    IndexPool *pool = lanes->kernel->indices;
    const IndexTerm *moving = NULL;
    for (const IndexTerm *term = index->terms; term < index->terms + index->count; term++) {
        LanePattern pattern = atom_pattern(lanes, term->atom);
        if (pattern == LANES_UNIFORM)
            continue;
        if (moving || pattern != LANES_ALIGNED || !size_is(term->stride, 1))
            return LANES_VARYING;
        moving = term;
    }
    if (!moving)
        return LANES_UNIFORM;
    const Index *aligned = moving->atom->base ? index_of_atom(pool, moving->atom) : lanes->anchor;
    const Index *rest = index_add(pool, index, aligned, size_constant(pool->sizes, -1));
    return divides_index(lanes, rest) ? LANES_ALIGNED : LANES_UNALIGNED;
}

static LanePattern digit_pattern(Lanes *lanes, const IndexAtom *digit) {
    LanePattern base = index_pattern(lanes, digit->base);
    if (base != LANES_ALIGNED)
        return base == LANES_UNIFORM ? LANES_UNIFORM : LANES_VARYING;
    if (size_is(digit->divisor, 1))
        return lanes_divide(lanes, digit->modulus) ? LANES_ALIGNED : LANES_VARYING;
    return lanes_divide(lanes, digit->divisor) ? LANES_UNIFORM : LANES_VARYING;
}

/* Whether the guard holds for one run of consecutive lanes, which can be found from the first
 * lane's index. */
static bool holds_for_one_run(Lanes *lanes, const Instruction *guard) {
    if (guard->kind != INSTRUCTION_INSIDE ||
        (guard->guard && lanes->patterns[guard->guard->id] != LANES_UNIFORM))
        return false;
    LanePattern pattern = index_pattern(lanes, guard->index);
    return pattern == LANES_ALIGNED || pattern == LANES_UNALIGNED;
}

static LanePattern instruction_pattern(Lanes *lanes, const Instruction *instruction) {
    if (!(instruction->variance & lanes->along->variance))
        return LANES_UNIFORM;
    if (instruction->kind == INSTRUCTION_DIGIT)
        return digit_pattern(lanes, instruction->atom);
    if (instruction->kind == INSTRUCTION_REDUCE || instruction->kind == INSTRUCTION_SCAN)
        return LANES_VARYING;
    if (instruction->guard && lanes->patterns[instruction->guard->id] != LANES_UNIFORM) {
        bool is_vector = instruction->kind == INSTRUCTION_LOAD &&
                         holds_for_one_run(lanes, instruction->guard) &&
                         index_pattern(lanes, instruction->index) == LANES_ALIGNED;
        return is_vector ? LANES_ALIGNED : LANES_VARYING;
    }

    LanePattern place =
        instruction->index ? index_pattern(lanes, instruction->index) : LANES_UNIFORM;
    if (instruction->kind == INSTRUCTION_LOAD)
        return place;
    if (instruction->kind == INSTRUCTION_STORE)
        return instruction->op == OP_COUNT && place != LANES_UNIFORM ? place : LANES_VARYING;
    if (instruction->kind == INSTRUCTION_INSIDE && place == LANES_ALIGNED)
        return lanes_divide(lanes, instruction->extent) ? LANES_UNIFORM : LANES_VARYING;
    bool is_same = place == LANES_UNIFORM;
    for (int i = 0; i < instruction->operand_count; i++)
        is_same &= lanes->patterns[instruction->operands[i]->id] == LANES_UNIFORM;
    return is_same ? LANES_UNIFORM : LANES_VARYING;
}

Lanes *lanes_find(Lanes draft) {
    const Kernel *kernel = draft.kernel;
    Lanes *lanes = arena_copy(kernel->arena, &draft, sizeof draft);
    lanes->anchor = draft.anchor ? draft.anchor : draft.along;
    lanes->patterns = NEW_ARRAY(kernel->arena, LanePattern, kernel->instructions.count);
    for (int id = 0; id < kernel->instructions.count; id++)
        lanes->patterns[id] = instruction_pattern(lanes, kernel->instructions.items[id]);
    return lanes;
}

bool lanes_have_unaligned_access(const Lanes *lanes) {
    for (int id = 0; id < lanes->kernel->instructions.count; id++)
        if (lanes->patterns[id] == LANES_UNALIGNED)
            return true;
    return false;
}
