/* One pass over the instructions, each of which follows from its inputs. With a width of 8, and a
 * first column that is a multiple of it:
 *
 *     column / 64                  is the same in every lane, as 8 divides 64
 *     column % 64                  is aligned
 *     x[row * 4096 + column % 64]  is aligned, and so is one access
 *     x[row * 4099 + column]       is shifted
 *     x[column * 2], column / 7    are apart
 *
 * If the anchor is row * 4099 + column instead, the fourth is aligned, and bias[column] shifted. */
#include "codegen/schedule/lanes.h"

bool is_multiple(const Size *size, int factor) {
    uint64_t bits = (uint64_t)size->constant;
    for (int i = 0; i < size->term_count; i++)
        bits |= (uint64_t)size->terms[i].coefficient;
    return bits % (uint64_t)factor == 0;
}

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

/* Nothing is assumed of an index that a constant rules out. */
static bool divides_index(Lanes *lanes, const Index *index) {
    bool divides = may_divide(lanes, index->offset);
    for (int i = 0; i < index->count; i++)
        divides &= may_divide(lanes, index->terms[i].stride);
    for (int i = 0; divides && i < index->count; i++)
        lanes_divide(lanes, index->terms[i].stride);
    return divides && lanes_divide(lanes, index->offset);
}

static Spread atom_spread(const Lanes *lanes, const IndexAtom *atom) {
    if (!(atom->variance & lanes->along->variance))
        return LANES_SAME;
    const Instruction *instruction = kernel_atom(lanes->kernel, atom);
    if (!instruction)
        return LANES_ALIGNED;
    Spread spread = lanes->spreads[instruction->id];
    return instruction->kind == INSTRUCTION_DIGIT || spread == LANES_SAME ? spread : LANES_APART;
}

static Spread index_spread(Lanes *lanes, const Index *index) {
    IndexPool *pool = lanes->kernel->indices;
    const IndexTerm *moving = NULL;
    for (const IndexTerm *term = index->terms; term < index->terms + index->count; term++) {
        Spread spread = atom_spread(lanes, term->atom);
        if (spread == LANES_SAME)
            continue;
        if (moving || spread != LANES_ALIGNED || !size_is(term->stride, 1))
            return LANES_APART;
        moving = term;
    }
    if (!moving)
        return LANES_SAME;
    const Index *aligned = moving->atom->base ? index_of_atom(pool, moving->atom) : lanes->anchor;
    const Index *rest = index_add(pool, index, aligned, size_constant(pool->sizes, -1));
    return divides_index(lanes, rest) ? LANES_ALIGNED : LANES_SHIFTED;
}

static Spread digit_spread(Lanes *lanes, const IndexAtom *digit) {
    Spread base = index_spread(lanes, digit->base);
    if (base != LANES_ALIGNED)
        return base == LANES_SAME ? LANES_SAME : LANES_APART;
    if (size_is(digit->divisor, 1))
        return lanes_divide(lanes, digit->modulus) ? LANES_ALIGNED : LANES_APART;
    return lanes_divide(lanes, digit->divisor) ? LANES_SAME : LANES_APART;
}

/* Whether the lanes for which a guard holds are a run, which is found from the first one's index.
 */
static bool passes_a_run(Lanes *lanes, const Instruction *guard) {
    if (guard->kind != INSTRUCTION_INSIDE ||
        (guard->guard && lanes->spreads[guard->guard->id] != LANES_SAME))
        return false;
    Spread spread = index_spread(lanes, guard->index);
    return spread == LANES_ALIGNED || spread == LANES_SHIFTED;
}

static Spread instruction_spread(Lanes *lanes, const Instruction *instruction) {
    if (!(instruction->variance & lanes->along->variance))
        return LANES_SAME;
    if (instruction->kind == INSTRUCTION_DIGIT)
        return digit_spread(lanes, instruction->atom);
    if (instruction->kind == INSTRUCTION_REDUCE || instruction->kind == INSTRUCTION_SCAN)
        return LANES_APART;
    if (instruction->guard && lanes->spreads[instruction->guard->id] != LANES_SAME) {
        bool is_vector = instruction->kind == INSTRUCTION_LOAD &&
                         passes_a_run(lanes, instruction->guard) &&
                         index_spread(lanes, instruction->index) == LANES_ALIGNED;
        return is_vector ? LANES_ALIGNED : LANES_APART;
    }

    Spread place = instruction->index ? index_spread(lanes, instruction->index) : LANES_SAME;
    if (instruction->kind == INSTRUCTION_LOAD)
        return place;
    if (instruction->kind == INSTRUCTION_STORE)
        return instruction->op == OP_COUNT && place != LANES_SAME ? place : LANES_APART;
    if (instruction->kind == INSTRUCTION_INSIDE && place == LANES_ALIGNED)
        return lanes_divide(lanes, instruction->extent) ? LANES_SAME : LANES_APART;
    bool is_same = place == LANES_SAME;
    for (int i = 0; i < instruction->operand_count; i++)
        is_same &= lanes->spreads[instruction->operands[i]->id] == LANES_SAME;
    return is_same ? LANES_SAME : LANES_APART;
}

Lanes *lanes_find(Lanes draft) {
    const Kernel *kernel = draft.kernel;
    Lanes *lanes = arena_copy(kernel->arena, &draft, sizeof draft);
    lanes->anchor = draft.anchor ? draft.anchor : draft.along;
    lanes->spreads = NEW_ARRAY(kernel->arena, Spread, kernel->instructions.count);
    for (int id = 0; id < kernel->instructions.count; id++)
        lanes->spreads[id] = instruction_spread(lanes, kernel->instructions.items[id]);
    return lanes;
}

bool lanes_have_shifted_access(const Lanes *lanes) {
    for (int id = 0; id < lanes->kernel->instructions.count; id++)
        if (lanes->spreads[id] == LANES_SHIFTED)
            return true;
    return false;
}
