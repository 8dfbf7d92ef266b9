/* Ops in which the order of a row matters: running sums and top-k. Each is a call that divides its
 * rows among threads, or else a generated kernel with a thread for each row. */
#include "codegen/ir/row_calls.h"
#include "codegen/lower/lowering.h"

enum {
    FUSED_ROW = 32,        /* a scan of rows this short gains more by fusing than by vectors */
    FEW_ROWS = 16,         /* too few for each of a processor's threads to have its own */
    VECTOR_COLUMNS = 8,    /* side by side, these fill a vector or a sector */
    CUDA_COLUMNS = 2048,   /* and these keep a GPU busy */
    CUDA_FUSED_STEPS = 256 /* down columns this short, a transposition costs more than it saves */
};

static bool is_at_most(const Size *size, int64_t most) {
    return size_range(size).high <= most;
}

/* `x` as [rows, length], with `axis` along the rows. */
static Value *as_rows(IrProgram *program, Value *x, int axis) {
    int last = x->shape.rank - 1;
    x = value_move_axis(program, x, axis, last);
    Shape rows = shape_merge(program->sizes, &x->shape, 0, last);
    return value_reshape(program, x, &rows);
}

/* The reverse, for rows that may have another length than they had in `x`. */
static Value *from_rows(IrProgram *program, Value *rows, const Value *x, int axis) {
    Shape shape = x->shape;
    for (int i = axis; i < shape.rank - 1; i++)
        shape.sizes[i] = shape.sizes[i + 1];
    shape.sizes[shape.rank - 1] = rows->shape.sizes[1];
    return value_move_axis(program, value_reshape(program, rows, &shape), shape.rank - 1, axis);
}

/* ---- Running sums ------------------------------------------------------------------------- */

static bool is_better_as_call(IrProgram *program, const Value *x, int axis) {
    SizePool *sizes = program->sizes;
    Shape shape = shape_merge(sizes, &x->shape, axis + 1, x->shape.rank);
    shape = shape_merge(sizes, &shape, 0, axis);
    const Size *length = shape.sizes[1], *inner = shape.sizes[2];
    const Size *rows = size_multiply(sizes, shape.sizes[0], inner);
    if (!target_has(program->target, FEATURE_SCAN) || is_at_most(length, 1))
        return false;
    if (!program->target.cuda)
        return !is_at_most(length, FUSED_ROW) && is_at_most(inner, VECTOR_COLUMNS - 1) &&
               (is_f32_or_half(x->dtype) ||
                (dtype_bytes(x->dtype) == 8 && size_range(rows).low < FEW_ROWS));
    if (size_is(inner, 1))
        return !is_at_most(length, FUSED_ROW) || !is_at_most(rows, FUSED_ROW);
    const Size *columns = size_is_constant(shape.sizes[0]) ? rows : inner; /* a batch may be 1 */
    return is_at_most(inner, VECTOR_COLUMNS - 1) ||
           (is_at_most(columns, CUDA_COLUMNS - 1) && !is_at_most(length, CUDA_FUSED_STEPS));
}

/* What `x` was widened from, if the call can do that as it reads. */
static Value *before_widening(const IrProgram *program, Value *x) {
    while (x->kind == VALUE_CAST && (program->target.cuda || is_f32_or_half(x->dtype))) {
        Value *narrow = x->operands[0];
        bool is_exact = dtype_is_float(x->dtype)
                            ? x->dtype == DT_F32 && dtype_is_float(narrow->dtype)
                            : dtype_bytes(x->dtype) >= 4 && !dtype_is_float(narrow->dtype);
        if (!is_exact || dtype_bytes(narrow->dtype) >= dtype_bytes(x->dtype) ||
            (!program->target.cuda && !is_f32_or_half(narrow->dtype)))
            break;
        x = narrow;
    }
    return x;
}

/* `x` is in its compute dtype. A call for dt_cumsum rounds to the node's dtype as it writes. */
Value *running_sum(IrProgram *program, Value *x, int axis) {
    int last = x->shape.rank - 1;
    if (last < 0)
        return x;
    if (is_better_as_call(program, x, axis)) {
        const Node *node = program->node;
        bool rounds =
            node->op == OP_CUMSUM && (program->target.cuda || is_f32_or_half(node->dtype));
        Value *rows = as_rows(program, before_widening(program, x), axis);
        Call call = {CALL_SCAN, {dense_operand(program, rows, NULL)}};
        rows = value_call(program, &call, rounds ? node->dtype : x->dtype, &rows->shape, NULL);
        return from_rows(program, rows, x, axis);
    }
    x = value_move_axis(program, x, axis, last);
    x = value_create(program, (Value){VALUE_SCAN, x->dtype, x->shape}, &x, 1);
    return value_move_axis(program, x, last, axis);
}

/* ---- Top-k -------------------------------------------------------------------------------- */

static bool can_call_top_k(Target target, const Value *x, int axis) {
    return target_has(target, FEATURE_TOP_K) && (target.cuda || is_f32_or_half(x->dtype)) &&
           !has_too_many_places(x->shape.sizes[axis]);
}

/* The indices, as [rows, k]. */
static Value *call_top_k(IrProgram *program, Value *x, int axis, const Size *k) {
    Value *rows = as_rows(program, x, axis);
    Call call = {CALL_TOP_K, {dense_operand(program, rows, NULL)}};
    Value *places =
        value_call(program, &call, DT_I64, &(Shape){2, {rows->shape.sizes[0], k}}, NULL);
    value_second_result(program, places, x->dtype);
    return places;
}

/* The same indices, from a generated kernel. */
static Value *top_k_serially(IrProgram *program, Value *x, int axis, const Size *k) {
    Value *rows = value_pin(program, as_rows(program, widen(program, x), axis));
    Value draft = {VALUE_TOP_K, DT_I64, {2, {rows->shape.sizes[0], k}}};
    return value_create(program, draft, &rows, 1);
}

Value *lower_top_k(Lowering *lowering) {
    Value *x = operand_value(lowering, 0);
    const Node *node = lowering->node;
    IrProgram *program = lowering->program;
    int axis = node->attributes.axis;
    if (!x->shape.rank) {
        set_extra_result(lowering, 1, value_integer(program, DT_I64, 0));
        return x;
    }
    const Size *k = node->shape.sizes[axis];
    bool is_call = can_call_top_k(program->target, x, axis);
    Value **top_k = memo_slot(lowering, OP_TOPK, x, k, size_constant(program->sizes, axis));
    if (!*top_k)
        *top_k = (is_call ? call_top_k : top_k_serially)(program, x, axis, k);
    Value *indices = from_rows(program, *top_k, x, axis);
    set_extra_result(lowering, 1, indices);
    return is_call ? from_rows(program, (*top_k)->call->second.value, x, axis)
                   : value_gather(program, x, axis, indices);
}
