/* Ops that read or write through an index tensor. An index is checked first, unless it is known to
 * be in range.
 *
 * Every read becomes a VALUE_GATHER. A write becomes one of these:
 *
 *     update_slice of a state, in place   VALUE_WRITE, which touches only the update
 *     update_slice at a known size        a concatenation, which fuses
 *     any other update_slice              where(inside the slice, gather(update), x), likewise
 *     index_put with a boolean mask       where(mask, values, x), likewise
 *     the other scatters                  CALL_SCATTER if that is faster, or else VALUE_SCATTER
 *
 * state.c finds the writes that can be in place. Any other scatter writes into a copy of x. */
#include "codegen/lower/lowering.h"
#include "codegen/lower/scatter_call.h"

/* A list of indices into `axis` of x, broadcast across x's other axes. */
static Value *across_slices(IrProgram *program, const Value *x, int axis, Value *list) {
    Shape alone = {x->shape.rank}, slices = x->shape;
    slices.sizes[axis] = shape_count(program->sizes, &list->shape);
    for (int i = 0; i < alone.rank; i++)
        alone.sizes[i] = i == axis ? slices.sizes[i] : size_constant(program->sizes, 1);
    return value_expand(program, value_reshape(program, list, &alone), &slices);
}

/* An index that is known to be in range is not checked. A check makes a session's run wait for the
 * device, and stops a gather of weights from being done once at start-up. */
static Value *checked_index(IrProgram *program, Value *index, const Size *extent) {
    if (program->node->indices_in_range)
        return value_cast(program, index, DT_I64);
    return value_check_index(program, index, extent, true);
}

static Value *select_slices(IrProgram *program, Value *x, int axis, Value *list) {
    list = checked_index(program, list, x->shape.sizes[axis]);
    return value_gather(program, x, axis, across_slices(program, x, axis, list));
}

/* A composite's indices are a small table for many elements, so they are computed once. Images
 * that are channels-last are gathered that way, a whole pixel at a time. */
static Value *resample(Lowering *lowering, Value *x, int axis, Value *table) {
    IrProgram *program = lowering->program;
    table = value_pin(program, table);
    if (axis < 2 || !is_channels_last(lowering, x))
        return select_slices(program, x, axis, table);
    x = select_slices(program, channels_to_end(program, x), axis - 1, table);
    return channels_from_end(program, x);
}

/* Whether it reads each pixel of a channels-last image several times, as an interpolation's
 * gradient does. The image is then stored first: what it is computed from may lie in planes. */
static bool rereads_pixels(Lowering *lowering, Value *x, int axis, const Value *list) {
    SizePool *sizes = lowering->program->sizes;
    const Size *twice = size_add(sizes, x->shape.sizes[axis], x->shape.sizes[axis]);
    return lowering->node->op == OP_INDEX_SELECT && axis >= 2 && is_channels_last(lowering, x) &&
           size_proves_at_most(sizes, twice, shape_count(sizes, &list->shape));
}

Value *lower_gather(Lowering *lowering) {
    IrProgram *program = lowering->program;
    int axis = lowering->node->attributes.axis;
    Value *x = operand_value(lowering, 0), *index = operand_value(lowering, 1);
    if (lowering->node->op == OP_INDEX_SELECT && lowering->node->indices_in_range)
        return resample(lowering, x, axis, index);
    if (rereads_pixels(lowering, x, axis, index))
        x = channels_from_end(program, value_pin(program, channels_to_end(program, x)));
    if (lowering->node->op != OP_GATHER)
        return select_slices(program, x, axis, index);
    index = checked_index(program, index, x->shape.sizes[axis]);
    return value_gather(program, x, axis, index);
}

/* ---- Writes ------------------------------------------------------------------------------- */

/* The corner of `source` that a scatter's index covers. */
static Value *crop(IrProgram *program, Value *source, const Shape *shape) {
    const Size *zero = size_constant(program->sizes, 0);
    for (int axis = 0; axis < source->shape.rank; axis++)
        source = value_slice(program, source, axis, zero, shape->sizes[axis], 1);
    return value_expand(program, source, shape);
}

/* A negative start counts from the end, and only then must the update fit. */
static Value *check_start(IrProgram *program, Value *start, const Size *length, const Size *taken) {
    SizePool *sizes = program->sizes;
    start = value_reshape(program, start, &(Shape){0});
    if (dtype_traits(start->dtype)->kind == KIND_SIGNED) {
        Value *zero = value_integer(program, DT_I64, 0);
        start = value_cast(program, start, DT_I64);
        Value *wrapped = value_binary(program, OP_ADD, start, value_size(program, length));
        Value *wraps = value_binary(program, OP_AND, value_binary(program, OP_LT, start, zero),
                                    value_binary(program, OP_GE, wrapped, zero));
        start = value_where(program, wraps, wrapped, start);
    }
    const Size *room = size_subtract(sizes, length, taken);
    return value_check_index(program, start, size_add(sizes, room, size_constant(sizes, 1)), false);
}

/* The start, if it is a size at which the update is sure to fit; or NULL. The graph has required
 * that it fits at 0. */
static const Size *known_start(SizePool *sizes, const Value *start, const Size *room) {
    const Size *first = NULL;
    if (start->kind == VALUE_SIZE)
        first = start->size;
    else if (start->kind == VALUE_LITERAL && start->dtype == DT_I64)
        first = size_constant(sizes, (int64_t)start->bits);
    bool fits = first && size_range(first).low >= 0 &&
                (size_is(first, 0) || size_proves_at_most(sizes, first, room));
    return fits ? first : NULL;
}

/* Every layer of a decoder writes its cache at the same place, which is checked once. */
static Value *update_state(Lowering *lowering, Value *x, int axis) {
    IrProgram *program = lowering->program;
    Value *update = operand_before_write(lowering, 2);
    const Node *given = lowering->node->operands[1];
    const Size *length = x->shape.sizes[axis], *taken = update->shape.sizes[axis];
    Shape shape = x->shape;
    shape.sizes[axis] = taken;
    update = value_expand(program, update, &shape);
    const Size *offsets[MAX_RANK] = {0}, *room = size_subtract(program->sizes, length, taken);
    offsets[axis] = known_start(program->sizes, operand_value(lowering, 1), room);
    if (offsets[axis])
        return value_write_block(program, x, offsets, update);

    bool is_size = given->op == OP_SIZE && given->dtype == DT_I64;
    const void *subject =
        is_size ? (const void *)given->attributes.value : operand_value(lowering, 1);
    Value **start = memo_slot(lowering, OP_UPDATE_SLICE, subject, length, taken);
    if (!*start)
        *start =
            value_pin(program, check_start(program, operand_value(lowering, 1), length, taken));
    return value_write(program, x, axis, *start, update);
}

static Value *splice(IrProgram *program, Value *x, int axis, const Size *first, Value *update) {
    SizePool *sizes = program->sizes;
    Shape shape = x->shape;
    shape.sizes[axis] = update->shape.sizes[axis];
    const Size *end = size_add(sizes, first, shape.sizes[axis]);
    Value *parts[3] = {value_slice(program, x, axis, size_constant(sizes, 0), first, 1)};
    parts[1] = value_expand(program, update, &shape);
    parts[2] =
        value_slice(program, x, axis, end, size_subtract(sizes, x->shape.sizes[axis], end), 1);
    return value_concat(program, parts, 3, axis);
}

/* Each element of x looks up its position in the update. That makes it a gather, which fuses,
 * rather than a scatter. */
static Value *update_slice(IrProgram *program, Value *x, int axis, Value *start, Value *update) {
    const Size *length = x->shape.sizes[axis], *taken = update->shape.sizes[axis];
    const Size *first =
        known_start(program->sizes, start, size_subtract(program->sizes, length, taken));
    if (first)
        return splice(program, x, axis, first, update);
    Value *zero = value_integer(program, DT_I64, 0);
    start = check_start(program, start, length, taken);
    Value *place = value_iota(program, x->shape.rank, axis, length);
    place = value_binary(program, OP_SUB, place, start);
    Value *inside = value_binary(program, OP_LT, place, value_size(program, taken));
    inside = value_binary(program, OP_AND, inside, value_binary(program, OP_GE, place, zero));
    place = value_expand(program, value_where(program, inside, place, zero), &x->shape);
    return value_where(program, inside, value_gather(program, update, axis, place), x);
}

/* The nth true element of the mask takes the nth row of `values`; the others read a spare row.
 * If the counts differ, every element asks for a row that is not there. */
static Value *rows_for_true_elements(IrProgram *program, Value *mask, Value *values) {
    SizePool *sizes = program->sizes;
    const Size *rows = values->shape.sizes[0], *one = size_constant(sizes, 1);
    Value *ones = value_cast(program, mask, DT_I64);
    Value *row = running_sum(program, ones, 0);
    row = value_binary(program, OP_SUB, row, ones);
    Value *count = value_reduce(program, OP_ADD, ones, axis_bit(0));
    Value *agrees = value_binary(program, OP_EQ, count, value_size(program, rows));
    row = value_where(program, agrees, row, value_size(program, size_add(sizes, rows, one)));

    Value *zero = value_integer(program, values->dtype, 0);
    values = value_pad(program, values, 0, size_constant(sizes, 0), one, zero);
    return select_slices(program, values, 0, row);
}

static Value *put_by_mask(IrProgram *program, Value *x, Value *mask, Value *values) {
    Shape rows = shape_merge(program->sizes, &x->shape, 0, mask->shape.rank);
    mask = value_reshape(program, mask, &(Shape){1, {rows.sizes[0]}});
    if (values->shape.rank == rows.rank && !size_is(values->shape.sizes[0], 1))
        values = rows_for_true_elements(program, mask, values);

    Shape column = mask->shape;
    while (column.rank < rows.rank)
        column.sizes[column.rank++] = size_constant(program->sizes, 1);
    mask = value_reshape(program, mask, &column);
    return value_where(program, mask, values, value_reshape(program, x, &rows));
}

/* The rows that x[index] selects, in the shape of `index` with x's other axes. */
static Value *spread_over_rows(IrProgram *program, const Value *x, const Value *index,
                               Value *values) {
    Shape selection = index->shape;
    for (int axis = 1; axis < x->shape.rank; axis++)
        selection = shape_insert(&selection, selection.rank, x->shape.sizes[axis]);
    Shape rows = shape_merge(program->sizes, &selection, 0, index->shape.rank);
    return value_reshape(program, value_expand(program, values, &selection), &rows);
}

/* The list that `index` repeats across all the other axes of x, as a graph network's edges are
 * repeated across its features; or NULL. */
static Value *repeated_list(IrProgram *program, const Value *x, int axis, Value *index) {
    const Size *zero = size_constant(program->sizes, 0), *one = size_constant(program->sizes, 1);
    Strided found;
    if (x->shape.rank < 2 || !find_strides(program, index, &found))
        return NULL;
    for (int i = 0; i < x->shape.rank; i++) {
        const Size *size = index->shape.sizes[i];
        if (i == axis)
            continue;
        if (size != x->shape.sizes[i] || !(size_is(size, 1) || size_is(found.strides[i], 0)))
            return NULL;
        index = value_slice(program, index, i, zero, one, 1);
    }
    return index;
}

/* A generated kernel adds the updates in order, so one element may get too many for f32 to be
 * accurate. If they can outnumber the elements, as in a histogram, an f64 copy costs little beside
 * them. */
static DType dtype_of_sums(const Scatter *scatter) {
    enum { MAX_PLAIN_UPDATES = 256 };
    int64_t updates = size_range(scatter->source->shape.sizes[scatter->axis]).high;
    int64_t places = size_range(scatter->x->shape.sizes[scatter->axis]).low;
    DType dtype = compute_dtype(scatter->x->dtype);
    return dtype == DT_F32 && updates > MAX_PLAIN_UPDATES && updates >= places ? DT_F64 : dtype;
}

static Value *scatter_serially(IrProgram *program, const Scatter *scatter) {
    Value *x = scatter->x;
    if (!scatter->in_place) {
        if (scatter->adds)
            x = value_cast(program, widen(program, x), dtype_of_sums(scatter));
        x = value_copy(program, x);
        x->invariant = false; /* each run writes over it */
    }
    Value *source = value_cast(program, scatter->source, x->dtype);
    return value_scatter(program, x, scatter->axis, scatter->index, source, scatter->adds);
}

static Value *scatter(Lowering *lowering, Value *x, bool in_place) {
    IrProgram *program = lowering->program;
    Op op = lowering->node->op;
    int axis = op == OP_INDEX_PUT ? 0 : lowering->node->attributes.axis;
    Value *index = operand_value(lowering, 1), *source = operand_before_write(lowering, 2);
    if (op == OP_INDEX_PUT)
        source = spread_over_rows(program, x, index, source);
    Value *list =
        op == OP_INDEX_PUT || op == OP_INDEX_ADD ? index : repeated_list(program, x, axis, index);
    index = checked_index(program, list ? list : index, x->shape.sizes[axis]);
    if (in_place)
        index = value_pin(program, index); /* so that a fault is known before any write */

    Scatter scatter = {x, axis, list ? index : NULL, .in_place = in_place};
    scatter.index = list ? across_slices(program, x, axis, index) : index;
    scatter.source = crop(program, source, &scatter.index->shape);
    scatter.adds = op == OP_SCATTER_ADD || op == OP_INDEX_ADD;
    Value *called = scatter_by_call(program, &scatter);
    return called ? called : scatter_serially(program, &scatter);
}

Value *lower_scatter(Lowering *lowering) {
    IrProgram *program = lowering->program;
    const Node *node = lowering->node;
    int axis = node->attributes.axis;
    Value *x = operand_value(lowering, 0), *index = operand_value(lowering, 1),
          *source = operand_value(lowering, 2);
    bool in_place = is_in_place(lowering);
    if (node->op == OP_INDEX_PUT && index->dtype == DT_BOOL)
        return put_by_mask(program, x, index, source);
    if (node->op == OP_UPDATE_SLICE && !in_place)
        return update_slice(program, x, axis, index, source);

    Value *written = node->op == OP_UPDATE_SLICE ? update_state(lowering, x, axis)
                                                 : scatter(lowering, x, in_place);
    written->overwrites = in_place ? value_owner(x) : NULL;
    return written;
}
