#include "codegen/schedule/segments.h"

#include <stdlib.h>

/* Segments that cannot be this long cost more than they save. */
enum {
    SHORTEST_DIGIT_RUN = 8,
    SHORTEST_COMPARED_ROW = 512, /* a comparison does vectorise, only in lanes of 64 bits */
};

/* ---- How scalars move along a segment ----------------------------------------------------- */

static const Size *constant(const Segments *segments, int64_t value) {
    return size_constant(segments->kernel->indices->sizes, value);
}

static const Size *slope_of(const Segments *segments, const Scalar *scalar) {
    bool varies = scalar && scalar->variance & VARIES_BY_COLUMN;
    return varies ? segments->slopes[scalar->id] : constant(segments, 0);
}

bool segments_hold_still(const Segments *segments, const Scalar *scalar) {
    return slope_of(segments, scalar) == constant(segments, 0);
}

static const Size *index_slope(const Segments *segments, const Index *index) {
    SizePool *sizes = segments->kernel->indices->sizes;
    const Size *total = constant(segments, 0);
    for (int i = 0; i < index->count; i++) {
        IndexTerm term = index->terms[i];
        const Scalar *scalar = kernel_atom(segments->kernel, term.atom);
        const Size *slope = scalar ? slope_of(segments, scalar)
                                   : constant(segments, term.atom->variance == VARIES_BY_COLUMN);
        if (!slope)
            return NULL;
        total = size_add(sizes, total, size_multiply(sizes, slope, term.stride));
    }
    return total;
}

const Size *segments_stride(const Segments *segments, const Scalar *access) {
    return index_slope(segments, access->index);
}

/* The slope if it is a constant, and else 0. */
static int64_t steady(const Size *slope) {
    return slope && size_is_constant(slope) ? slope->constant : 0;
}

static bool inputs_hold_still(const Segments *segments, const Scalar *scalar) {
    for (int i = 0; i < scalar->inputs.count; i++)
        if (!segments_hold_still(segments, scalar->inputs.items[i]))
            return false;
    return !scalar->index || index_slope(segments, scalar->index) == constant(segments, 0);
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
static const Size *map_slope(const Segments *segments, const Scalar *map) {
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

static const Size *find_slope(const Segments *segments, const Scalar *scalar) {
    if (scalar->kind == SCALAR_STORE || scalar->kind == SCALAR_SCAN)
        return NULL;
    if (inputs_hold_still(segments, scalar))
        return constant(segments, 0);
    switch (scalar->kind) {
    case SCALAR_INDEX: return index_slope(segments, scalar->index);
    case SCALAR_DIGIT: return digit_slope(segments, scalar->atom);
    case SCALAR_MAP: return map_slope(segments, scalar);
    case SCALAR_INSIDE:
        if (segments_hold_still(segments, scalar->guard) &&
            steady(index_slope(segments, scalar->index)))
            return constant(segments, 0);
        return NULL;
    default: return NULL;
    }
}

/* Whether its slope holds only as far as a seam of its own. */
static bool has_seam(const Segments *segments, const Scalar *scalar) {
    return segments->slopes[scalar->id] && !inputs_hold_still(segments, scalar) &&
           (scalar->kind == SCALAR_DIGIT || segments_hold_still(segments, scalar));
}

/* ---- Pointers ----------------------------------------------------------------------------- */

bool segments_allow_vectors(const Segments *segments, const Scalar *access) {
    int64_t stride = steady(segments_stride(segments, access));
    return stride && llabs(stride) <= LONGEST_VECTOR_STRIDE &&
           segments_hold_still(segments, access->guard);
}

static bool is_literal(const Scalar *scalar, uint64_t bits) {
    return scalar->kind == SCALAR_LITERAL && scalar->bits == bits;
}

static bool is_zero(const Scalar *scalar) {
    return is_literal(scalar, 0);
}

static bool is_still_choice(const Segments *segments, const Scalar *scalar) {
    return scalar->kind == SCALAR_MAP && op_traits(scalar->op)->signature == SIGNATURE_CHOICE &&
           segments_hold_still(segments, scalar->operands[0]);
}

static const Size *find_pointer_stride(const Segments *segments, const Scalar *scalar) {
    if (scalar->kind == SCALAR_LOAD && scalar->guard && segments_allow_vectors(segments, scalar))
        return segments_stride(segments, scalar);
    if (!is_still_choice(segments, scalar))
        return NULL;
    const Size *a = segments->pointer_strides[scalar->operands[1]->id];
    const Size *b = segments->pointer_strides[scalar->operands[2]->id];
    if (is_zero(scalar->operands[1]))
        return b;
    return a == b || is_zero(scalar->operands[2]) ? a : NULL;
}

/* ---- The head and the body ---------------------------------------------------------------- */

static bool has_effect(const Scalar *scalar) {
    return scalar->kind == SCALAR_STORE || scalar->kind == SCALAR_SCAN ||
           scalar->kind == SCALAR_CHECK_INDEX || scalar->kind == SCALAR_CHECK_NONZERO;
}

static void want_inputs(bool *wanted, const Scalar *scalar) {
    for (int i = 0; i < scalar->inputs.count; i++)
        wanted[scalar->inputs.items[i]->id] = true;
}

static bool comes_from_head(const Segments *segments, const Scalar *scalar) {
    return segments->pointer_strides[scalar->id] ||
           (scalar->kind == SCALAR_DIGIT && segments->slopes[scalar->id]);
}

static void deal_scalars(Segments *segments, const Pass *pass) {
    Arena *arena = segments->kernel->arena;
    bool *in_head = NEW_ARRAY(arena, bool, segments->kernel->scalars.count);
    bool *in_body = NEW_ARRAY(arena, bool, segments->kernel->scalars.count);
    for (int i = 0; i < pass->kept.count; i++)
        in_body[pass->kept.items[i]->id] = true;
    for (int i = 0; i < pass->reductions.count; i++)
        want_inputs(in_body, pass->reductions.items[i]);
    for (int i = pass->sweep.count - 1; i >= 0; i--) {
        const Scalar *scalar = pass->sweep.items[i];
        bool is_still = segments_hold_still(segments, scalar);
        in_head[scalar->id] |= is_still || comes_from_head(segments, scalar);
        in_body[scalar->id] = !is_still && (in_body[scalar->id] || has_effect(scalar));
        if (in_head[scalar->id])
            want_inputs(in_head, scalar);
        if (in_body[scalar->id] && !comes_from_head(segments, scalar))
            want_inputs(in_body, scalar);
    }
    for (int i = 0; i < pass->sweep.count; i++) {
        Scalar *scalar = pass->sweep.items[i];
        if (in_head[scalar->id])
            PUSH(arena, &segments->head, scalar);
        if (in_body[scalar->id])
            PUSH(arena, &segments->body, scalar);
    }
}

/* A sweep that only feeds a reduction may pass over where it would feed it the op's identity. */
static void find_premises(Segments *segments, const Pass *pass) {
    if (pass->reductions.count != 1 || pass->kept.count)
        return;
    for (int i = 0; i < segments->body.count; i++)
        if (has_effect(segments->body.items[i]))
            return;
    const Scalar *reduction = pass->reductions.items[0];
    uint64_t identity = reduction_identity(reduction->op, reduction->dtype);
    for (const Scalar *x = reduction->operands[0]; is_still_choice(segments, x);) {
        bool must_hold = is_literal(x->operands[2], identity);
        if (!must_hold && !is_literal(x->operands[1], identity))
            return;
        PUSH(segments->kernel->arena, &segments->premises, (Premise){x->operands[0], must_hold});
        x = x->operands[must_hold ? 1 : 2];
    }
}

Segments segments_of(const Kernel *kernel, const Pass *pass) {
    Segments segments = {kernel};
    segments.slopes = NEW_ARRAY(kernel->arena, const Size *, kernel->scalars.count);
    segments.pointer_strides = NEW_ARRAY(kernel->arena, const Size *, kernel->scalars.count);
    for (int i = 0; i < pass->sweep.count; i++) {
        const Scalar *scalar = pass->sweep.items[i];
        segments.slopes[scalar->id] = find_slope(&segments, scalar);
        segments.pointer_strides[scalar->id] = find_pointer_stride(&segments, scalar);
        segments.has_seams |= has_seam(&segments, scalar) || segments_hold_still(&segments, scalar);
        segments.reads_zeros |= segments.pointer_strides[scalar->id] != NULL;
    }
    deal_scalars(&segments, pass);
    find_premises(&segments, pass);
    return segments;
}

/* ---- Printing ----------------------------------------------------------------------------- */

/* The distance to the seam, and how much of it each column covers. A falling index is mirrored. */
static const char *seam_text(Printer *printer, const Segments *segments, const Scalar *scalar) {
    Arena *arena = printer->text.arena;
    if (scalar->kind == SCALAR_MAP) {
        int moving = segments_hold_still(segments, scalar->operands[0]);
        long long slope = steady(slope_of(segments, scalar->operands[moving]));
        const char *mirror = slope < 0 ? "~" : "";
        const char *a = scalar_text(printer, scalar->operands[moving]);
        return arena_format(arena, "until_order_changes(%s%s, %s%s), %lld", mirror, a, mirror,
                            scalar_text(printer, scalar->operands[!moving]), llabs(slope));
    }
    long long slope = steady(index_slope(segments, scalar->index));
    const char *index = index_text(printer, scalar->index);
    if (scalar->kind == SCALAR_DIGIT)
        return arena_format(arena, "until_carry(%s, %s), %lld", index,
                            extent_text(printer, period_of(scalar->atom)), slope);
    const char *extent = extent_text(printer, scalar->extent);
    if (slope < 0)
        index = arena_format(arena, "%s - 1 - (%s)", extent, index);
    return arena_format(arena, "until_edge(%s, %s), %lld", index, extent, llabs(slope));
}

static const char *pointer_name(Printer *printer, const Scalar *scalar) {
    return is_zero(scalar)
               ? "ZEROS"
               : arena_format(printer->text.arena, "%s_from", scalar_text(printer, scalar));
}

static void print_pointer(Printer *printer, const Scalar *scalar) {
    bool is_load = scalar->kind == SCALAR_LOAD;
    const char *test = scalar_text(printer, is_load ? scalar->guard : scalar->operands[0]);
    const char *a = is_load ? address_text(printer, scalar, "first")
                            : pointer_name(printer, scalar->operands[1]);
    const char *b = is_load ? "ZEROS" : pointer_name(printer, scalar->operands[2]);
    print_line(printer, "const %s *%s = %s ? %s : %s;", type_text(scalar->dtype),
               pointer_name(printer, scalar), test, a, b);
}

void print_segment_head(Printer *printer, const Segments *segments) {
    for (int i = 0; i < segments->head.count; i++) {
        const Scalar *scalar = segments->head.items[i];
        if (segments->pointer_strides[scalar->id]) {
            print_pointer(printer, scalar);
            continue;
        }
        printer->column = "first";
        print_scalar(printer, scalar);
        if (has_seam(segments, scalar))
            print_line(printer, "end = cut(first, end, %s);", seam_text(printer, segments, scalar));
        printer->column = "column";
        if (scalar->kind == SCALAR_DIGIT && !segments_hold_still(segments, scalar))
            print_line(printer, "const Index %s_first = %s;", scalar_text(printer, scalar),
                       scalar_text(printer, scalar));
    }
}

static const char *distance_text(Printer *printer, const Size *stride) {
    return size_is(stride, 1) ? "column - first"
                              : arena_format(printer->text.arena, "(column - first) * %s",
                                             extent_text(printer, stride));
}

void print_in_segment(Printer *printer, const Segments *segments, const Scalar *scalar) {
    if (!comes_from_head(segments, scalar)) {
        print_scalar(printer, scalar);
        return;
    }
    const char *name = scalar_text(printer, scalar);
    if (scalar->kind == SCALAR_DIGIT)
        print_line(printer, "Index %s = %s_first + %s;", name, name,
                   distance_text(printer, segments->slopes[scalar->id]));
    else
        print_line(printer, "%s %s = %s_from[%s];", type_text(scalar->dtype), name, name,
                   distance_text(printer, segments->pointer_strides[scalar->id]));
}
