/* Builds a kernel's instructions from a fusion group.
 *
 * It starts at each store and asks for one element of the value. An element of a value that another
 * kernel stores is a load. Any other is computed from elements of its operands, whose indices
 * access.h gives. Equal instructions are built once (value numbering), so a subexpression that is
 * used twice is computed once. For bf16 y = relu(x + bias), where x is [rows, 64]:
 *
 *     v0 = load x[row * 64 + column]      v4 = v1 + v3
 *     v1 = cast v0 to f32                 v5 = cast v4 to bf16
 *     v2 = load bias[column]              v6 = cast v5 to f32
 *     v3 = cast v2 to f32                 v7 = relu v6 ... store
 *
 * The casts at v5 and v6 are deliberate. Every op rounds to its own dtype, as it would unfused. */
#include "codegen/fuse/kernel.h"

#include <math.h>

#include "codegen/ir/access.h"

typedef struct {
    Kernel *kernel;
    /* The fusion group's row, and the position in it. They are the kernel's row and column, unless
     * the arrangement is unrolled, transposes, or is an outer reduction. */
    const Index *line, *place;

    Map instructions; /* by their fields, for value numbering */
    Map elements;     /* by value and access */
    Map gathered;     /* from a gather's index to its variable */
} Builder;

bool instructions_contain(const Instructions *instructions, const Instruction *instruction) {
    for (int i = 0; i < instructions->count; i++)
        if (instructions->items[i] == instruction)
            return true;
    return false;
}

Instruction *kernel_atom(const Kernel *kernel, const IndexAtom *atom) {
    return atom->instruction ? atom->instruction : map_get(&kernel->digits, &atom, sizeof atom);
}

bool kernel_is_sequential(const Kernel *kernel, const Instruction *access) {
    if (access->kind != INSTRUCTION_LOAD && access->kind != INSTRUCTION_STORE)
        return false;
    if (access->guard && access->guard->variance & VARIES_BY_COLUMN)
        return false;
    if (access->kind == INSTRUCTION_STORE && access->op != OP_COUNT)
        return false;
    const Size *stride = index_stride(kernel->indices, access->index, kernel->column);
    return stride && size_is(stride, 1);
}

/* ---- Instructions ------------------------------------------------------------------------- */

static Instruction *add(Builder *builder, Instruction draft);

static void add_input(Kernel *kernel, Instruction *instruction, Instruction *input) {
    if (!input)
        return;
    PUSH(kernel->arena, &instruction->inputs, input);
    instruction->variance |= input->variance;
    if (input->level > instruction->level)
        instruction->level = input->level;
}

static Instruction *instruction_of_atom(Builder *builder, const IndexAtom *atom) {
    if (!atom->base)
        return atom->instruction;
    Instruction *digit =
        add(builder, (Instruction){INSTRUCTION_DIGIT, DT_I64, .index = atom->base, .atom = atom});
    map_put(&builder->kernel->digits, &atom, sizeof atom, digit);
    return digit;
}

static bool nan_fits_bf16(const Instruction *instruction) {
    if (instruction->dtype == DT_BF16 || !dtype_is_float(instruction->dtype))
        return true;
    if (instruction->kind == INSTRUCTION_LITERAL)
        return !isnan(dtype_load_real(instruction->dtype, &instruction->bits));
    bool nan_fits_bf16 = instruction->kind != INSTRUCTION_LOAD &&
                         instruction->kind != INSTRUCTION_BITCAST && instruction->dtype == DT_F32;
    for (int i = 0; i < instruction->operand_count; i++)
        nan_fits_bf16 &= instruction->operands[i]->nan_fits_bf16;
    return nan_fits_bf16;
}

static Instruction *add(Builder *builder, Instruction draft) {
    Kernel *kernel = builder->kernel;
    _Static_assert(offsetof(Instruction, operands) == 4 * sizeof(int), "the key has no padding");
    size_t key_length = offsetof(Instruction, inputs);
    Instruction *instruction = map_get(&builder->instructions, &draft, key_length);
    if (instruction)
        return instruction;

    instruction = arena_copy(kernel->arena, &draft, sizeof draft);
    for (int i = 0; i < draft.operand_count; i++)
        add_input(kernel, instruction, draft.operands[i]);
    add_input(kernel, instruction, draft.guard);
    for (int i = 0; draft.index && i < draft.index->count; i++)
        add_input(kernel, instruction, instruction_of_atom(builder, draft.index->terms[i].atom));
    instruction->variance |= draft.index ? draft.index->variance : 0;
    if (draft.kind == INSTRUCTION_REDUCE) {
        instruction->variance = VARIES_BY_ROW | (kernel->steps ? VARIES_BY_COLUMN : 0);
        instruction->level++;
        kernel->reduces = !kernel->steps;
    } else if (draft.kind == INSTRUCTION_SCAN ||
               (draft.kind == INSTRUCTION_STORE && kernel->group->serial)) {
        instruction->variance |= VARIES_BY_COLUMN | (kernel->steps ? VARIES_BY_STEP : 0);
    }
    instruction->nan_fits_bf16 = nan_fits_bf16(instruction);
    instruction->id = kernel->instructions.count;
    PUSH(kernel->arena, &kernel->instructions, instruction);
    map_put(&builder->instructions, &draft, key_length, instruction);
    return instruction;
}

static Instruction *cast(Builder *builder, Instruction *x, DType dtype) {
    if (x->dtype == dtype)
        return x;
    if (x->kind != INSTRUCTION_LITERAL)
        return add(builder,
                   (Instruction){INSTRUCTION_CAST, dtype, .operand_count = 1, .operands = {x}});
    Instruction draft = {INSTRUCTION_LITERAL, dtype};
    dtype_convert(dtype, &draft.bits, x->dtype, &x->bits);
    return add(builder, draft);
}

/* Every conversion starts from a compute dtype, or ends in one. */
static Instruction *convert(Builder *builder, Instruction *x, DType dtype) {
    x = cast(builder, x, compute_dtype(x->dtype));
    if (dtype_is_float(dtype))
        x = cast(builder, x, compute_dtype(dtype));
    else if (dtype_is_float(x->dtype) && dtype != DT_BOOL && dtype != DT_U64)
        x = cast(builder, x, DT_I64);
    return cast(builder, x, dtype);
}

/* The result is rounded to its dtype, whatever comes next. */
static Instruction *map(Builder *builder, Op op, DType dtype, Instruction *const *operands,
                        int count) {
    const OpTraits *traits = op_traits(op);
    bool moves_bits = traits->signature == SIGNATURE_CHOICE;
    Instruction draft = {INSTRUCTION_MAP, dtype, op, count};
    for (int i = 0; i < draft.operand_count; i++)
        draft.operands[i] = moves_bits
                                ? operands[i]
                                : cast(builder, operands[i], compute_dtype(operands[i]->dtype));
    if (!moves_bits && traits->signature != SIGNATURE_PREDICATE)
        draft.dtype = compute_dtype(dtype);
    return cast(builder, add(builder, draft), dtype);
}

/* The predicate for a condition. NULL if it always holds. */
static Instruction *test(Builder *builder, const Condition *condition) {
    if (!condition)
        return NULL;
    return add(builder,
               (Instruction){INSTRUCTION_INSIDE, DT_BOOL, .guard = test(builder, condition->rest),
                             .index = condition->index, .extent = condition->extent});
}

/* Turns an index that was loaded and checked into a variable that coordinates can use. */
static const Index *gathered_coordinate(Builder *builder, Instruction *index, const Size *extent) {
    const void *key[] = {index, extent};
    const Index *variable = map_get(&builder->gathered, key, sizeof key);
    if (!variable) {
        IndexAtom draft = {.variance = index->variance, .extent = extent, .instruction = index};
        variable = index_variable(builder->kernel->indices, draft);
        map_put(&builder->gathered, key, sizeof key, (void *)variable);
    }
    return variable;
}

/* ---- Elements of values ------------------------------------------------------------------- */

static Instruction *element(Builder *builder, const Value *value, const Access *access);

static Instruction *operand_element(Builder *builder, const Value *value, const Access *access,
                                    int operand, const Index *chosen) {
    Access inner = access_operand(builder->kernel->indices, value, access, operand, chosen);
    return element(builder, value->operands[operand], &inner);
}

/* Whether `x` is a load, widened or not, which is 0 unless `test` holds. */
static bool is_zero_unless(const Instruction *x, const Instruction *test) {
    x = x->kind == INSTRUCTION_CAST ? x->operands[0] : x;
    const Instruction *guard = x->kind == INSTRUCTION_LOAD ? x->guard : NULL;
    while (guard && guard != test)
        guard = guard->guard;
    return guard != NULL;
}

/* A concatenation is a chain of selects, with the last part as the default. A part that equals the
 * default, as the front of a padding does, needs no select. Nor does a guarded load when the
 * default is 0, since that is what the load gives when its guard is false. */
static Instruction *concat_element(Builder *builder, const Value *value, const Access *access) {
    IndexPool *indices = builder->kernel->indices;
    Instruction *result = NULL, *last = NULL;
    for (int part = value->operand_count - 1; part >= 0; part--) {
        Access inner = access_operand(indices, value, access, part, NULL);
        bool is_only_part_left = !part && !result;
        if (condition_never_holds(indices, inner.condition) && !is_only_part_left)
            continue;
        Instruction *own = element(builder, value->operands[part], &inner);
        if (own == last)
            continue;
        Instruction *operands[] = {result ? test(builder, inner.condition) : NULL, own, result};
        bool is_chosen = !operands[0] || (result->kind == INSTRUCTION_LITERAL && !result->bits &&
                                          is_zero_unless(own, operands[0]));
        result = is_chosen ? own : map(builder, OP_WHERE, value->dtype, operands, 3);
        last = last ? last : own;
    }
    return result;
}

static Instruction *gather_element(Builder *builder, const Value *value, const Access *access) {
    Instruction *index = operand_element(builder, value, access, 1, NULL);
    const Size *extent = value->operands[0]->shape.sizes[value->axis];
    return operand_element(builder, value, access, 0, gathered_coordinate(builder, index, extent));
}

static Instruction *compute(Builder *builder, const Value *value, const Access *access,
                            const Index *position) {
    Kernel *kernel = builder->kernel;
    if (value->kind == VALUE_CONCAT)
        return concat_element(builder, value, access);
    if (value->kind == VALUE_CAST)
        return convert(builder, operand_element(builder, value, access, 0, NULL), value->dtype);
    if (value->kind == VALUE_GATHER)
        return gather_element(builder, value, access);

    Instruction draft = {INSTRUCTION_LITERAL, value->dtype, value->op, value->operand_count};
    for (int i = 0; i < value->operand_count; i++)
        draft.operands[i] = operand_element(builder, value, access, i, builder->place);
    switch (value->kind) {
    case VALUE_LITERAL: draft.bits = value->bits; break;
    case VALUE_SIZE:
        position = index_of_size(kernel->indices, value->size);
        return add(builder, (Instruction){INSTRUCTION_INDEX, DT_I64, .index = position});
    case VALUE_POSITION:
        return add(builder, (Instruction){INSTRUCTION_INDEX, DT_I64, .index = position});
    case VALUE_RANDOM:
        return add(builder, (Instruction){INSTRUCTION_RANDOM, value->dtype, value->op,
                                          .index = position, .value = value});
    case VALUE_MAP:
        if (value->bits) {
            draft.kind = INSTRUCTION_MAP;
            draft.bits = value->bits;
            break;
        }
        return map(builder, value->op, value->dtype, draft.operands, draft.operand_count);
    case VALUE_FMA: draft.kind = INSTRUCTION_FMA; break;
    case VALUE_BITCAST: draft.kind = INSTRUCTION_BITCAST; break;
    case VALUE_REDUCE: draft.kind = INSTRUCTION_REDUCE; break;
    case VALUE_CHECK_INDEX:
    case VALUE_CHECK_NONZERO:
        draft.kind =
            value->kind == VALUE_CHECK_INDEX ? INSTRUCTION_CHECK_INDEX : INSTRUCTION_CHECK_NONZERO;
        draft.guard = test(builder, access->condition);
        draft.extent = value->size;
        draft.value = value;
        break;
    default: return draft.operands[0]; /* views and copies */
    }
    return add(builder, draft);
}

static Instruction *element(Builder *builder, const Value *value, const Access *access) {
    const Index *position = access_position(builder->kernel->indices, value, access);
    if (value->stored && value->group != builder->kernel->group)
        return add(builder,
                   (Instruction){INSTRUCTION_LOAD, value->dtype, .index = position, .value = value,
                                 .guard = test(builder, access->condition)});
    const void *key[] = {value, position, access->condition};
    Instruction *instruction = map_get(&builder->elements, key, sizeof key);
    if (!instruction) {
        instruction = compute(builder, value, access, position);
        map_put(&builder->elements, key, sizeof key, instruction);
    }
    return instruction;
}

/* ---- Stores ------------------------------------------------------------------------------- */

static Instruction store_of(const Value *value, Instruction *x, const Index *position) {
    return (Instruction){INSTRUCTION_STORE, value->dtype,  OP_COUNT, 1, {x},
                         .index = position, .value = value};
}

static Instruction store_scatter(Builder *builder, const Value *scatter, const Index *position) {
    IndexPool *indices = builder->kernel->indices;
    Access from = access_at(indices, scatter->operands[2], position);
    const Size *extent = scatter->shape.sizes[scatter->axis];
    const Index *chosen =
        gathered_coordinate(builder, element(builder, scatter->operands[1], &from), extent);

    Coordinates to = {0};
    for (int axis = 0; axis < scatter->shape.rank; axis++)
        to.at[axis] =
            axis == scatter->axis ? chosen : from.coordinates.at[axis - (axis > scatter->axis)];
    Instruction store = store_of(scatter, element(builder, scatter->operands[2], &from),
                                 index_flatten(indices, &to, &scatter->shape));
    store.op = scatter->accumulate ? OP_ADD : OP_COUNT;
    /* A faulty index writes to element 0 instead, if there is one. */
    store.guard =
        test(builder, index_require_inside(indices, NULL, index_of_constant(indices, 0), extent));
    return store;
}

static Instruction store_update(Builder *builder, const Value *write, const Index *position) {
    IndexPool *indices = builder->kernel->indices;
    const Value *start = write->operands[1];
    Access access = access_at(indices, write->operands[2], position);
    Instruction *x = element(builder, write->operands[2], &access);
    for (int axis = 0; axis < write->shape.rank; axis++) {
        const Index *offset = NULL, **moved = &access.coordinates.at[axis];
        if (write->view && write->view->offsets[axis])
            offset = index_of_size(indices, write->view->offsets[axis]);
        else if (!write->view && axis == write->axis)
            offset = gathered_coordinate(builder, element(builder, start, &(Access){0}),
                                         write->shape.sizes[axis]);
        if (offset)
            *moved = index_add(indices, *moved, offset, size_constant(indices->sizes, 1));
    }
    return store_of(write, x, access_position(indices, write, &access));
}

static Instruction store_top_k(Builder *builder, const Value *top_k) {
    IndexPool *indices = builder->kernel->indices;
    const Value *rows = top_k->operands[0];
    int last = rows->shape.rank - 1;
    const Index *zero = index_of_constant(indices, 0);
    Instruction first = {INSTRUCTION_LOAD, rows->dtype, .value = rows};
    first.index = index_add(indices, zero, builder->line, rows->shape.sizes[last]);
    Instruction store = store_of(top_k, add(builder, first),
                                 index_add(indices, zero, builder->line, top_k->shape.sizes[last]));
    store.op = OP_TOPK;
    store.extent = rows->shape.sizes[last];
    return store;
}

static Instruction store_scan(Builder *builder, const Value *scan, const Index *position) {
    Access access = access_at(builder->kernel->indices, scan, position);
    Instruction *x = element(builder, scan->operands[0], &access);
    /* Summed in order, a long row would drift in f32. */
    x = cast(builder, x, x->dtype == DT_F32 ? DT_F64 : x->dtype);
    x = add(builder, (Instruction){INSTRUCTION_SCAN, x->dtype, OP_ADD, 1, {x}});
    return store_of(scan, cast(builder, x, scan->dtype), position);
}

/* Adds all that the store needs, and returns a draft of the store itself. */
static Instruction prepare_store(Builder *builder, Store wanted) {
    Kernel *kernel = builder->kernel;
    const Value *value = wanted.value;
    const Index *position = builder->line;
    if (!wanted.per_row)
        position = index_add(kernel->indices, builder->place, builder->line,
                             kernel->steps ? kernel->steps : kernel->columns);
    switch (value->kind) {
    case VALUE_WRITE: return store_update(builder, value, position);
    case VALUE_TOP_K: return store_top_k(builder, value);
    case VALUE_SCAN: return store_scan(builder, value, position);
    case VALUE_SCATTER: return store_scatter(builder, value, position);
    default: break;
    }
    Access access = access_at(kernel->indices, value, position);
    return store_of(value, element(builder, value, &access), position);
}

/* States are written last, after every read of their old values. */
static void build_stores(Builder *builder) {
    const FusionGroup *group = builder->kernel->group;
    ARRAY(Instruction) last = {0};
    for (int i = group->stores.count - 1; i >= 0; i--) {
        Instruction store = prepare_store(builder, group->stores.items[i]);
        if (store.value->skips_after_fault)
            store.guard =
                add(builder, (Instruction){INSTRUCTION_NO_FAULT, DT_BOOL, .guard = store.guard});
        if (store.value->overwrites)
            PUSH(builder->kernel->arena, &last, store);
        else
            add(builder, store);
    }
    for (int i = 0; i < last.count; i++)
        add(builder, last.items[i]);
}

static const Index *variable(Kernel *kernel, Variance variance, const Size *extent,
                             const char *name) {
    IndexAtom draft = {.variance = variance, .extent = extent, .name = name};
    return index_variable(kernel->indices, draft);
}

Kernel *kernel_build_as(Arena *arena, SizePool *sizes, const FusionGroup *group,
                        Arrangement arrangement) {
    const Size *rows = arrangement.rows, *columns = arrangement.columns, *steps = arrangement.steps;
    Kernel *kernel = NEW(arena, Kernel);
    *kernel = (Kernel){arena, group, rows, columns, steps, index_pool_new(arena, sizes)};
    kernel->digits = (Map){arena};
    kernel->row = variable(kernel, VARIES_BY_ROW, rows, "row");
    kernel->column = variable(kernel, VARIES_BY_COLUMN, columns, "column");
    Builder builder = {kernel, kernel->row, kernel->column, {arena}, {arena}, {arena}};
    if (steps) {
        builder.line = index_add(kernel->indices, kernel->column, kernel->row, columns);
        builder.place = kernel->step = variable(kernel, VARIES_BY_STEP, steps, "step");
    }
    if (arrangement.across) {
        kernel->across = arrangement.across;
        kernel->step = variable(kernel, VARIES_BY_STEP, kernel->across, "across");
        builder.line = index_add(kernel->indices, kernel->step, kernel->row, kernel->across);
    }
    const Size *parts = size_constant(sizes, arrangement.parts);
    for (int part = 0; part < arrangement.parts; part++) {
        const Index *own = index_of_constant(kernel->indices, part);
        if (arrangement.interleaved) {
            builder.line = index_add(kernel->indices, index_of_constant(kernel->indices, 0),
                                     kernel->row, parts);
            builder.place = index_add(kernel->indices, own, kernel->column, parts);
        } else if (arrangement.parts > 1) {
            builder.line = index_add(kernel->indices, own, kernel->row, parts);
        }
        build_stores(&builder);
    }
    return kernel;
}

Kernel *kernel_build_element(Arena *arena, SizePool *sizes, const Value *value,
                             const IndexAtom *coordinates, Instruction **result) {
    Kernel *kernel = NEW(arena, Kernel);
    *kernel = (Kernel){arena, NEW(arena, FusionGroup), .indices = index_pool_new(arena, sizes),
                       .digits = {arena}};
    Access access = {0};
    for (int axis = 0; axis < value->shape.rank; axis++)
        access.coordinates.at[axis] = variable(kernel, coordinates[axis].variance,
                                               value->shape.sizes[axis], coordinates[axis].name);
    Builder builder = {kernel, NULL, NULL, {arena}, {arena}, {arena}};
    *result = element(&builder, value, &access);
    return kernel;
}
