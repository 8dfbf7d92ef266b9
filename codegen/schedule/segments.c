#include "codegen/schedule/segments.h"

#include <stdlib.h>

/* Segments that cannot be this long cost more than they save. */
enum {
    SHORTEST_DIGIT_RUN = 8,
    SHORTEST_COMPARED_ROW = 512, /* a comparison does vectorise, only in lanes of 64 bits */
};

/* ---- How instructions move along a segment -----------------------------------------------------
 */

static const Size *constant(const Segments *segments, int64_t value) {
    return size_constant(segments->kernel->indices->sizes, value);
}

static const Size *slope_of(const Segments *segments, const Instruction *instruction) {
    bool varies = instruction && instruction->variance & VARIES_BY_COLUMN;
    return varies ? segments->slopes[instruction->id] : constant(segments, 0);
}

bool segments_hold_still(const Segments *segments, const Instruction *instruction) {
    return slope_of(segments, instruction) == constant(segments, 0);
}

static const Size *index_slope(const Segments *segments, const Index *index) {
    SizePool *sizes = segments->kernel->indices->sizes;
    const Size *total = constant(segments, 0);
    for (int i = 0; i < index->count; i++) {
        IndexTerm term = index->terms[i];
        const Instruction *instruction = kernel_atom(segments->kernel, term.atom);
        const Size *slope = instruction
                                ? slope_of(segments, instruction)
                                : constant(segments, term.atom->variance == VARIES_BY_COLUMN);
        if (!slope)
            return NULL;
        total = size_add(sizes, total, size_multiply(sizes, slope, term.stride));
    }
    return total;
}

const Size *segments_stride(const Segments *segments, const Instruction *access) {
    return index_slope(segments, access->index);
}

/* The slope if it is a constant, and else 0. */
static int64_t steady(const Size *slope) {
    return slope && size_is_constant(slope) ? slope->constant : 0;
}

static bool inputs_hold_still(const Segments *segments, const Instruction *instruction) {
    for (int i = 0; i < instruction->inputs.count; i++)
        if (!segments_hold_still(segments, instruction->inputs.items[i]))
            return false;
    return !instruction->index ||
           index_slope(segments, instruction->index) == constant(segments, 0);
}

/* How far a digit's base goes before the digit carries. */
static const Size *period_of(const IndexAtom *digit) {
    return size_is(digit->divisor, 1) ? digit->modulus : digit->divisor;
}

static const Size *digit_slope(const Segments *segments, const IndexAtom *digit) {
    int64_t slope = steady(index_slope(segments, digit->base));
    if (slope <= 0 || size_range(period_of(digit)).high / slope < SHORTEST_DIGIT_RUN)
        return NULL;
    return constant(segments, size_is(digit->divisor, 1) ? slope : 0);
}

/* Positions are added up and compared, as a causal mask or a one-hot vector is made. */
static const Size *map_slope(const Segments *segments, const Instruction *map) {
    SizePool *sizes = segments->kernel->indices->sizes;
    if (map->operand_count != 2 || map->operands[0]->dtype != DT_I64)
        return NULL;
    const Size *a = slope_of(segments, map->operands[0]), *b = slope_of(segments, map->operands[1]);
    if (!a || !b || !((steady(a) && size_is(b, 0)) || (steady(b) && size_is(a, 0))))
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
    if (inputs_hold_still(segments, instruction))
        return constant(segments, 0);
    switch (instruction->kind) {
    case INSTRUCTION_INDEX: return index_slope(segments, instruction->index);
    case INSTRUCTION_DIGIT: return digit_slope(segments, instruction->atom);
    case INSTRUCTION_MAP: return map_slope(segments, instruction);
    case INSTRUCTION_INSIDE:
        if (segments_hold_still(segments, instruction->guard) &&
            steady(index_slope(segments, instruction->index)))
            return constant(segments, 0);
        return NULL;
    default: return NULL;
    }
}

/* Whether its slope holds only as far as a seam of its own. */
static bool has_seam(const Segments *segments, const Instruction *instruction) {
    return segments->slopes[instruction->id] && !inputs_hold_still(segments, instruction) &&
           (instruction->kind == INSTRUCTION_DIGIT || segments_hold_still(segments, instruction));
}

/* ---- Pointers ----------------------------------------------------------------------------- */

bool segments_allow_vectors(const Segments *segments, const Instruction *access) {
    int64_t stride = steady(segments_stride(segments, access));
    return stride && llabs(stride) <= LONGEST_VECTOR_STRIDE &&
           segments_hold_still(segments, access->guard);
}

static bool is_literal(const Instruction *instruction, uint64_t bits) {
    return instruction->kind == INSTRUCTION_LITERAL && instruction->bits == bits;
}

static bool is_zero(const Instruction *instruction) {
    return is_literal(instruction, 0);
}

static bool is_still_choice(const Segments *segments, const Instruction *instruction) {
    return instruction->kind == INSTRUCTION_MAP &&
           op_traits(instruction->op)->signature == SIGNATURE_CHOICE &&
           segments_hold_still(segments, instruction->operands[0]);
}

static const Size *find_pointer_stride(const Segments *segments, const Instruction *instruction) {
    if (instruction->kind == INSTRUCTION_LOAD && instruction->guard &&
        segments_allow_vectors(segments, instruction))
        return segments_stride(segments, instruction);
    if (!is_still_choice(segments, instruction))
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

static bool comes_from_head(const Segments *segments, const Instruction *instruction) {
    return segments->pointer_strides[instruction->id] ||
           (instruction->kind == INSTRUCTION_DIGIT && segments->slopes[instruction->id]);
}

static void deal_instructions(Segments *segments, const Pass *pass) {
    Arena *arena = segments->kernel->arena;
    bool *in_head = NEW_ARRAY(arena, bool, segments->kernel->instructions.count);
    bool *in_body = NEW_ARRAY(arena, bool, segments->kernel->instructions.count);
    for (int i = 0; i < pass->kept.count; i++)
        in_body[pass->kept.items[i]->id] = true;
    for (int i = 0; i < pass->reductions.count; i++)
        want_inputs(in_body, pass->reductions.items[i]);
    for (int i = pass->sweep.count - 1; i >= 0; i--) {
        const Instruction *instruction = pass->sweep.items[i];
        bool is_still = segments_hold_still(segments, instruction);
        in_head[instruction->id] |= is_still || comes_from_head(segments, instruction);
        in_body[instruction->id] =
            !is_still && (in_body[instruction->id] || has_effect(instruction));
        if (in_head[instruction->id])
            want_inputs(in_head, instruction);
        if (in_body[instruction->id] && !comes_from_head(segments, instruction))
            want_inputs(in_body, instruction);
    }
    for (int i = 0; i < pass->sweep.count; i++) {
        Instruction *instruction = pass->sweep.items[i];
        if (in_head[instruction->id])
            PUSH(arena, &segments->head, instruction);
        if (in_body[instruction->id])
            PUSH(arena, &segments->body, instruction);
    }
}

/* A sweep that only feeds a reduction may pass over where it would feed it the op's identity. */
static void find_premises(Segments *segments, const Pass *pass) {
    if (pass->reductions.count != 1 || pass->kept.count)
        return;
    for (int i = 0; i < segments->body.count; i++)
        if (has_effect(segments->body.items[i]))
            return;
    const Instruction *reduction = pass->reductions.items[0];
    uint64_t identity = reduction_identity(reduction->op, reduction->dtype);
    for (const Instruction *x = reduction->operands[0]; is_still_choice(segments, x);) {
        bool must_hold = is_literal(x->operands[2], identity);
        if (!must_hold && !is_literal(x->operands[1], identity))
            return;
        PUSH(segments->kernel->arena, &segments->premises, (Premise){x->operands[0], must_hold});
        x = x->operands[must_hold ? 1 : 2];
    }
}

Segments segments_of(const Kernel *kernel, const Pass *pass) {
    Segments segments = {kernel};
    segments.slopes = NEW_ARRAY(kernel->arena, const Size *, kernel->instructions.count);
    segments.pointer_strides = NEW_ARRAY(kernel->arena, const Size *, kernel->instructions.count);
    for (int i = 0; i < pass->sweep.count; i++) {
        const Instruction *instruction = pass->sweep.items[i];
        segments.slopes[instruction->id] = find_slope(&segments, instruction);
        segments.pointer_strides[instruction->id] = find_pointer_stride(&segments, instruction);
        segments.has_seams |=
            has_seam(&segments, instruction) || segments_hold_still(&segments, instruction);
        segments.reads_zeros |= segments.pointer_strides[instruction->id] != NULL;
    }
    deal_instructions(&segments, pass);
    find_premises(&segments, pass);
    return segments;
}

/* ---- Printing ----------------------------------------------------------------------------- */

/* The distance to the seam, and how much of it each column covers. A falling index is mirrored. */
static const char *seam_text(Printer *printer, const Segments *segments,
                             const Instruction *instruction) {
    Arena *arena = printer->text.arena;
    if (instruction->kind == INSTRUCTION_MAP) {
        int moving = segments_hold_still(segments, instruction->operands[0]);
        long long slope = steady(slope_of(segments, instruction->operands[moving]));
        const char *mirror = slope < 0 ? "~" : "";
        const char *a = instruction_text(printer, instruction->operands[moving]);
        return arena_format(arena, "until_order_changes(%s%s, %s%s), %lld", mirror, a, mirror,
                            instruction_text(printer, instruction->operands[!moving]),
                            llabs(slope));
    }
    long long slope = steady(index_slope(segments, instruction->index));
    const char *index = index_text(printer, instruction->index);
    if (instruction->kind == INSTRUCTION_DIGIT)
        return arena_format(arena, "until_carry(%s, %s), %lld", index,
                            extent_text(printer, period_of(instruction->atom)), slope);
    const char *extent = extent_text(printer, instruction->extent);
    if (slope < 0)
        index = arena_format(arena, "%s - 1 - (%s)", extent, index);
    return arena_format(arena, "until_edge(%s, %s), %lld", index, extent, llabs(slope));
}

static const char *pointer_name(Printer *printer, const Instruction *instruction) {
    return is_zero(instruction) ? "ZEROS"
                                : arena_format(printer->text.arena, "%s_from",
                                               instruction_text(printer, instruction));
}

static void print_pointer(Printer *printer, const Instruction *instruction) {
    bool is_load = instruction->kind == INSTRUCTION_LOAD;
    const char *test =
        instruction_text(printer, is_load ? instruction->guard : instruction->operands[0]);
    const char *a = is_load ? address_text(printer, instruction, "first")
                            : pointer_name(printer, instruction->operands[1]);
    const char *b = is_load ? "ZEROS" : pointer_name(printer, instruction->operands[2]);
    print_line(printer, "const %s *%s = %s ? %s : %s;", type_text(instruction->dtype),
               pointer_name(printer, instruction), test, a, b);
}

void print_segment_head(Printer *printer, const Segments *segments) {
    for (int i = 0; i < segments->head.count; i++) {
        const Instruction *instruction = segments->head.items[i];
        if (segments->pointer_strides[instruction->id]) {
            print_pointer(printer, instruction);
            continue;
        }
        printer->column = "first";
        print_instruction(printer, instruction);
        if (has_seam(segments, instruction))
            print_line(printer, "end = cut(first, end, %s);",
                       seam_text(printer, segments, instruction));
        printer->column = "column";
        if (instruction->kind == INSTRUCTION_DIGIT && !segments_hold_still(segments, instruction))
            print_line(printer, "const Index %s_first = %s;",
                       instruction_text(printer, instruction),
                       instruction_text(printer, instruction));
    }
}

static const char *distance_text(Printer *printer, const Size *stride) {
    return size_is(stride, 1) ? "column - first"
                              : arena_format(printer->text.arena, "(column - first) * %s",
                                             extent_text(printer, stride));
}

void print_in_segment(Printer *printer, const Segments *segments, const Instruction *instruction) {
    if (!comes_from_head(segments, instruction)) {
        print_instruction(printer, instruction);
        return;
    }
    const char *name = instruction_text(printer, instruction);
    if (instruction->kind == INSTRUCTION_DIGIT)
        print_line(printer, "Index %s = %s_first + %s;", name, name,
                   distance_text(printer, segments->slopes[instruction->id]));
    else
        print_line(printer, "%s %s = %s_from[%s];", type_text(instruction->dtype), name, name,
                   distance_text(printer, segments->pointer_strides[instruction->id]));
}
