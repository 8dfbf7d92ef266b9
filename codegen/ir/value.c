#include "codegen/ir/value.h"

#include <math.h>
#include <string.h>

#include "codegen/ir/call.h"

/* A kernel takes a pointer for each part, so a longer list becomes a tree of concatenations. */
enum { MAX_CONCAT_PARTS = 16 };

DType compute_dtype(DType dtype) {
    if (dtype_bytes(dtype) >= 4)
        return dtype;
    return dtype_is_float(dtype) ? DT_F32 : DT_I32;
}

ValueClass value_class(const Value *value) {
    switch (value->kind) { /* with no default, so that the compiler asks about a new kind */
    case VALUE_SOURCE:
    case VALUE_VARIABLE: return CLASS_MEMORY;
    case VALUE_LITERAL:
    case VALUE_SIZE:
    case VALUE_POSITION:
    case VALUE_RESHAPE:
    case VALUE_VIEW: return CLASS_FREE;
    case VALUE_COPY:
    case VALUE_MAP:
    case VALUE_FMA:
    case VALUE_CAST:
    case VALUE_BITCAST: return CLASS_ELEMENTWISE;
    case VALUE_RANDOM:
    case VALUE_CHECK_INDEX:
    case VALUE_CHECK_NONZERO:
    case VALUE_CONCAT:
    case VALUE_GATHER:
    case VALUE_REDUCE: return CLASS_FUSIBLE;
    case VALUE_WRITE:
    case VALUE_TOP_K:
    case VALUE_SCAN:
    case VALUE_SCATTER: return CLASS_KERNEL_ROOT;
    case VALUE_CALL:
    case VALUE_SECOND:
    case VALUE_COLLECTIVE:
    case VALUE_REINTERPRET: return CLASS_EXTERNAL;
    case VALUE_ASSIGN:
    case VALUE_KEEP:
    case VALUE_BARRIER:
    case VALUE_REQUIRE:
    case VALUE_LET:
    case VALUE_STATEMENT: break;
    }
    return CLASS_EFFECT;
}

bool value_is_free(const Value *value) {
    return value_class(value) == CLASS_FREE;
}

bool value_is_fusible(const Value *value) {
    ValueClass class = value_class(value);
    return class == CLASS_FREE || class == CLASS_ELEMENTWISE || class == CLASS_FUSIBLE;
}

Value *value_owner(Value *value) {
    while (value->kind == VALUE_WRITE || value->kind == VALUE_SCATTER ||
           value->kind == VALUE_REINTERPRET || (value->call && value->call->in_place))
        value = value->operands[0];
    return value;
}

Value *value_aliased(const Value *value) {
    if (value->call)
        return value->call->in_place ? value->operands[0] : value->call->alternative;
    if (value->kind == VALUE_WRITE || value->kind == VALUE_SCATTER)
        return value->group ? value->operands[0] : NULL;
    return value->kind == VALUE_REINTERPRET ? value->operands[0] : value->overwrites;
}

const char *node_label(Arena *arena, const Node *node) {
    const char *name = op_name((node->composite ? node->composite : node)->op);
    Location at = node->location;
    return at.file ? arena_format(arena, "%s:%d:%d: %s", at.file, at.line, at.column, name) : name;
}

static bool is_fixed(const Size *size) {
    return !size || size_is_constant(size);
}

static bool is_fixed_call(const Call *call) {
    bool fixed = true;
    for (int i = 0; i < call->size_count; i++)
        fixed &= is_fixed(call->sizes[i]);
    for (const Strided *x = call->operands; x < call->operands + MAX_CALL_OPERANDS; x++) {
        fixed &= is_fixed(x->offset);
        for (int axis = 0; axis < x->shape.rank; axis++)
            fixed &= is_fixed(x->shape.sizes[axis]);
    }
    return fixed;
}

static bool is_invariant(const Value *value) {
    switch (value->kind) {
    case VALUE_SOURCE:
        if (value->node->op != OP_PARAM && value->node->op != OP_CONSTANT)
            return false;
        break;
    case VALUE_VARIABLE:
    case VALUE_RANDOM:
    case VALUE_CHECK_INDEX: /* a fault belongs to the run, and the branch, that meets it */
    case VALUE_CHECK_NONZERO:
    case VALUE_COLLECTIVE:
    case VALUE_BARRIER:
    case VALUE_ASSIGN:
    case VALUE_LET:
    case VALUE_REQUIRE:
    case VALUE_STATEMENT: return false;
    default: break;
    }
    bool invariant = is_fixed(value->size) && !value->when;
    for (int i = 0; i < value->shape.rank; i++)
        invariant &= is_fixed(value->shape.sizes[i]);
    for (int i = 0; value->view && i < MAX_RANK; i++)
        invariant &= is_fixed(value->view->offsets[i]);
    for (int i = 0; i < value->operand_count; i++)
        invariant &= value->operands[i]->invariant;
    return invariant && (!value->call || is_fixed_call(value->call));
}

Value *value_create(IrProgram *program, Value draft, Value *const *operands, int count) {
    Value *value = arena_copy(program->arena, &draft, sizeof draft);
    value->operands = arena_copy(program->arena, operands, (size_t)count * sizeof *operands);
    value->operand_count = count;
    value->node = program->node;
    value->id = program->values.count;
    value->region = program->region;
    value->when = program->when;
    value->conditional = program->depth > 0;
    value->invariant = is_invariant(value);
    program->can_fault |= draft.kind == VALUE_CHECK_INDEX || draft.kind == VALUE_CHECK_NONZERO;
    PUSH(program->arena, &program->values, value);
    return value;
}

/* ---- Elementwise -------------------------------------------------------------------------- */

Value *value_elementwise(IrProgram *program, Value draft, Value *const *operands, int count) {
    const Value *permuted = NULL;
    for (int i = 0; i < count; i++)
        if (operands[i]->view && operands[i]->view->is_contagious &&
            shape_identical(&operands[i]->shape, &draft.shape))
            permuted = operands[i];
    if (!permuted)
        return value_create(program, draft, operands, count);

    int order[MAX_RANK] = {0};
    for (int axis = 0; axis < draft.shape.rank; axis++)
        order[permuted->view->axis[axis]] = axis;
    Value **in_order = NEW_ARRAY(program->arena, Value *, count);
    for (int i = 0; i < count; i++) {
        Value *x = operands[i];
        in_order[i] = x->shape.rank
                          ? value_permute(program, value_expand(program, x, &draft.shape), order)
                          : x;
    }
    draft.shape = permuted->operands[0]->shape;
    return value_view(program, value_create(program, draft, in_order, count), &permuted->shape,
                      permuted->view);
}

Value *value_literal(IrProgram *program, DType dtype, const void *element) {
    Value draft = {VALUE_LITERAL, dtype};
    memcpy(&draft.bits, element, (size_t)dtype_bytes(dtype));
    return value_create(program, draft, NULL, 0);
}

Value *value_real(IrProgram *program, DType dtype, double number) {
    char element[DTYPE_MAX_BYTES];
    dtype_store_real(dtype, element, number);
    return value_literal(program, dtype, element);
}

Value *value_integer(IrProgram *program, DType dtype, int64_t number) {
    char element[DTYPE_MAX_BYTES];
    dtype_store_integer(dtype, element, number);
    return value_literal(program, dtype, element);
}

Value *value_size(IrProgram *program, const Size *size) {
    if (size_is_constant(size))
        return value_integer(program, DT_I64, size->constant);
    return value_create(program, (Value){VALUE_SIZE, DT_I64, .size = size}, NULL, 0);
}

Value *value_copy(IrProgram *program, Value *x) {
    return value_create(program, (Value){VALUE_COPY, x->dtype, x->shape}, &x, 1);
}

/* Whether every value of `narrow` is also one of `wide`. */
static bool widens(DType narrow, DType wide) {
    const DTypeTraits *from = dtype_traits(narrow), *to = dtype_traits(wide);
    return from->kind == KIND_FLOAT && to->kind == KIND_FLOAT && to->bytes > from->bytes &&
           to->bytes >= 4;
}

Value *value_cast(IrProgram *program, Value *x, DType dtype) {
    if (x->kind == VALUE_CAST && x->operands[0]->dtype == dtype && widens(dtype, x->dtype))
        return x->operands[0];
    if (x->dtype == dtype)
        return x;
    if (x->kind == VALUE_LITERAL) {
        uint64_t bits = 0;
        dtype_convert(dtype, &bits, x->dtype, &x->bits);
        return value_literal(program, dtype, &bits);
    }
    return value_elementwise(program, (Value){VALUE_CAST, dtype, x->shape}, &x, 1);
}

Value *value_map(IrProgram *program, Op op, Value *const *operands, int count) {
    DType dtype =
        op_traits(op)->signature == SIGNATURE_PREDICATE ? DT_BOOL : operands[count - 1]->dtype;
    Value draft = {VALUE_MAP, dtype, .op = op};
    for (int i = 0; i < count; i++)
        draft.shape = shape_broadcast(&draft.shape, &operands[i]->shape);
    return value_elementwise(program, draft, operands, count);
}

Value *value_unary(IrProgram *program, Op op, Value *x) {
    /* A bool is held as 0 or 1, whose complements are both true. */
    if (op == OP_NOT && x->dtype == DT_BOOL)
        return value_binary(program, OP_EQ, x, value_integer(program, DT_BOOL, 0));
    return value_map(program, op, &x, 1);
}

Value *value_binary(IrProgram *program, Op op, Value *a, Value *b) {
    return value_map(program, op, (Value *[]){a, b}, 2);
}

Value *value_where(IrProgram *program, Value *condition, Value *a, Value *b) {
    return value_map(program, OP_WHERE, (Value *[]){condition, a, b}, 3);
}

Value *value_check_index(IrProgram *program, Value *index, const Size *extent, bool from_end) {
    /* A u64 past the largest i64 must not come out negative, and so count from the end. */
    if (index->dtype == DT_U64)
        index = value_binary(program, OP_MINIMUM, index, value_integer(program, DT_U64, INT64_MAX));
    index = value_cast(program, index, DT_I64);
    Value draft = {VALUE_CHECK_INDEX, DT_I64, index->shape, .size = extent, .from_end = from_end};
    return value_create(program, draft, &index, 1);
}

Value *value_iota(IrProgram *program, int rank, int axis, const Size *extent) {
    Value draft = {VALUE_POSITION, DT_I64, {rank}};
    for (int i = 0; i < rank; i++)
        draft.shape.sizes[i] = i == axis ? extent : size_constant(program->sizes, 1);
    return value_create(program, draft, NULL, 0);
}

/* ---- Layout ------------------------------------------------------------------------------- */

Shape shape_broadcast(const Shape *a, const Shape *b) {
    const Shape *shorter = a->rank < b->rank ? a : b;
    Shape shape = a->rank < b->rank ? *b : *a;
    for (int axis = 0; axis < shorter->rank; axis++) {
        const Size **size = &shape.sizes[shape.rank - shorter->rank + axis];
        const Size *offered = shorter->sizes[axis];
        if (size_is(*size, 1) || (size_is_constant(offered) && !size_is(offered, 1)))
            *size = offered;
    }
    return shape;
}

Shape shape_merge(SizePool *sizes, const Shape *shape, int first, int last) {
    const Size *merged = size_constant(sizes, 1);
    Shape rest = {0};
    for (int axis = 0; axis < shape->rank; axis++) {
        if (axis >= first && axis < last)
            merged = size_multiply(sizes, merged, shape->sizes[axis]);
        else
            rest.sizes[rest.rank++] = shape->sizes[axis];
    }
    return shape_insert(&rest, first, merged);
}

Shape shape_insert(const Shape *shape, int axis, const Size *size) {
    if (shape->rank >= MAX_RANK)
        bail(DTYPEC_UNSUPPORTED, "it needs more than %d axes to run", MAX_RANK);
    Shape longer = {shape->rank + 1};
    for (int i = 0; i < longer.rank; i++)
        longer.sizes[i] = i == axis ? size : shape->sizes[i - (i > axis)];
    return longer;
}

Value *value_reshape(IrProgram *program, Value *x, const Shape *shape) {
    if (x->kind == VALUE_RESHAPE)
        x = x->operands[0];
    if (shape_identical(&x->shape, shape))
        return x;
    return value_create(program, (Value){VALUE_RESHAPE, x->dtype, *shape}, &x, 1);
}

Value *value_view(IrProgram *program, Value *x, const Shape *shape, const View *view) {
    Value draft = {VALUE_VIEW, x->dtype, *shape};
    draft.view = arena_copy(program->arena, view, sizeof *view);
    return value_create(program, draft, &x, 1);
}

Value *value_expand(IrProgram *program, Value *x, const Shape *shape) {
    if (shape_identical(&x->shape, shape))
        return x;
    View view = {0};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        int place = shape->rank - x->shape.rank + axis;
        view.axis[place] = axis;
        view.stride[place] = !size_is(x->shape.sizes[axis], 1);
    }
    return value_view(program, x, shape, &view);
}

Value *value_permute(IrProgram *program, Value *x, const int *order) {
    int composed[MAX_RANK] = {0};
    if (x->view && x->view->permutes) {
        for (int axis = 0; axis < x->shape.rank; axis++)
            composed[axis] = x->view->axis[order[axis]];
        order = composed;
        x = x->operands[0];
    }
    Shape shape = {x->shape.rank};
    View view = {.permutes = true};
    int latest = -1;
    bool in_order = true; /* but for axes of size 1 */
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.sizes[axis] = x->shape.sizes[order[axis]];
        view.axis[axis] = order[axis];
        view.stride[axis] = 1;
        if (!size_is(shape.sizes[axis], 1)) {
            in_order &= order[axis] > latest;
            latest = order[axis];
        }
    }
    return in_order ? value_reshape(program, x, &shape) : value_view(program, x, &shape, &view);
}

Value *value_move_axis(IrProgram *program, Value *x, int from, int to) {
    int order[MAX_RANK] = {0};
    for (int axis = 0, next = 0; axis < x->shape.rank; axis++) {
        next += next == from;
        order[axis] = axis == to ? from : next++;
    }
    return value_permute(program, x, order);
}

Value *value_move_to_end(IrProgram *program, Value *x, unsigned axes) {
    int order[MAX_RANK] = {0}, count = 0;
    for (unsigned moved = 0; moved <= 1; moved++)
        for (int axis = 0; axis < x->shape.rank; axis++)
            if ((axes >> axis & 1) == moved)
                order[count++] = axis;
    return value_permute(program, x, order);
}

Value *value_slice(IrProgram *program, Value *x, int axis, const Size *start, const Size *count,
                   int64_t step) {
    if (size_is(start, 0) && step == 1 && count == x->shape.sizes[axis])
        return x;
    Shape shape = x->shape;
    shape.sizes[axis] = count;
    View view = {0};
    for (int i = 0; i < shape.rank; i++) {
        view.axis[i] = i;
        view.stride[i] = i == axis && !size_is(count, 1) ? step : 1;
    }
    view.offsets[axis] = start;
    return value_view(program, x, &shape, &view);
}

Value *value_concat(IrProgram *program, Value *const *parts, int count, int axis) {
    if (count > MAX_CONCAT_PARTS) {
        Value *runs[MAX_CONCAT_PARTS];
        int length = (count - 1) / MAX_CONCAT_PARTS + 1, run_count = 0;
        for (int first = 0; first < count; first += length) {
            int taken = count - first < length ? count - first : length;
            runs[run_count++] = value_concat(program, parts + first, taken, axis);
        }
        return value_concat(program, runs, run_count, axis);
    }
    Value *kept[MAX_CONCAT_PARTS];
    int kept_count = 0;
    const Size *total = size_constant(program->sizes, 0);
    for (int i = 0; i < count; i++) {
        if (!size_is(parts[i]->shape.sizes[axis], 0))
            kept[kept_count++] = parts[i];
        total = size_add(program->sizes, total, parts[i]->shape.sizes[axis]);
    }
    if (kept_count < 2)
        return kept_count ? kept[0] : parts[0];
    Value draft = {VALUE_CONCAT, kept[0]->dtype, kept[0]->shape, .axis = axis};
    draft.shape.sizes[axis] = total;
    return value_create(program, draft, kept, kept_count);
}

Value *value_pad(IrProgram *program, Value *x, int axis, const Size *before, const Size *after,
                 Value *fill) {
    Shape front = x->shape, back = x->shape;
    front.sizes[axis] = before;
    back.sizes[axis] = after;
    Value *parts[3] = {value_expand(program, fill, &front), x};
    parts[2] = value_expand(program, fill, &back);
    return value_concat(program, parts, 3, axis);
}

/* ---- Across elements ---------------------------------------------------------------------- */

uint64_t reduction_identity(Op op, DType dtype) {
    uint64_t bits = 0;
    const DTypeTraits *traits = dtype_traits(dtype);
    if (op == OP_AND)
        dtype_store_integer(dtype, &bits, -1);
    else if (op == OP_MUL)
        dtype_store_integer(dtype, &bits, 1);
    else if (op == OP_MAXIMUM)
        dtype_store_real(dtype, &bits, dtype_is_float(dtype) ? -INFINITY : traits->lowest);
    else if (op == OP_MINIMUM)
        dtype_store_real(dtype, &bits, dtype_is_float(dtype) ? INFINITY : traits->highest);
    return bits;
}

Value *value_reduce(IrProgram *program, Op op, Value *x, unsigned axes) {
    Shape result = x->shape;
    int kept = 0;
    for (int axis = 0; axis < result.rank; axis++) {
        if (axes >> axis & 1)
            result.sizes[axis] = size_constant(program->sizes, 1);
        else
            kept++;
    }
    if (shape_identical(&result, &x->shape))
        return x;
    if (size_is(shape_count(program->sizes, &x->shape), 0)) {
        uint64_t identity = reduction_identity(op, x->dtype);
        return value_expand(program, value_literal(program, x->dtype, &identity), &result);
    }
    x = value_move_to_end(program, x, axes);
    Shape rows = shape_merge(program->sizes, &x->shape, kept, result.rank);
    x = value_reshape(program, x, &rows);
    rows.rank--;
    Value *reduced = value_create(program, (Value){VALUE_REDUCE, x->dtype, rows, .op = op}, &x, 1);
    return value_reshape(program, reduced, &result);
}

Value *value_gather(IrProgram *program, Value *x, int axis, Value *index) {
    Value draft = {VALUE_GATHER, x->dtype, index->shape, .axis = axis};
    return value_create(program, draft, (Value *[]){x, index}, 2);
}

/* `axis` is moved last in the index and the source. Writes from one row may then collide, and are
 * done in order, but writes from different rows never do. */
Value *value_scatter(IrProgram *program, Value *x, int axis, Value *index, Value *source,
                     bool accumulate) {
    int last = x->shape.rank - 1;
    Value *operands[3] = {x};
    operands[1] = value_move_axis(program, index, axis, last);
    operands[2] = value_move_axis(program, source, axis, last);
    Value draft = {VALUE_SCATTER, x->dtype, x->shape, .axis = axis, .accumulate = accumulate};
    return value_create(program, draft, operands, 3);
}

Value *value_write(IrProgram *program, Value *x, int axis, Value *start, Value *update) {
    Value draft = {VALUE_WRITE, x->dtype, x->shape, .axis = axis};
    return value_create(program, draft, (Value *[]){x, start, update}, 3);
}

Value *value_write_block(IrProgram *program, Value *x, const Size *const offsets[MAX_RANK],
                         Value *block) {
    View *view = NEW(program->arena, View);
    memcpy(view->offsets, offsets, sizeof view->offsets);
    Value *operands[] = {x, value_integer(program, DT_I64, 0), block};
    return value_create(program, (Value){VALUE_WRITE, x->dtype, x->shape, .view = view}, operands,
                        3);
}

Value *value_store(IrProgram *program, Value *x) {
    if (x->kind == VALUE_RESHAPE)
        x = x->operands[0];
    return value_is_free(x) ? value_copy(program, x) : x;
}

Value *value_pin(IrProgram *program, Value *x) {
    Value *stored = value_store(program, x);
    return value_create(program, (Value){VALUE_REINTERPRET, x->dtype, x->shape}, &stored, 1);
}

void value_materialize(IrProgram *program, Value *x) {
    while (x->kind == VALUE_RESHAPE || x->kind == VALUE_VIEW)
        x = x->operands[0];
    if (!value_is_free(x))
        value_create(program, (Value){VALUE_KEEP}, &x, 1);
}
