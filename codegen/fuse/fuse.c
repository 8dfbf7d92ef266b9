/* Fusion goes through the values from last to first, so that it has seen all the readers of a value
 * before it decides about that value. Each read is a Use: a kernel, and the index at which that
 * kernel reads. For each value, it takes the first of these choices that is possible:
 *
 * 1. Inline it into its readers. Its operands inherit the uses, with the indices mapped through it.
 * 2. Store it, as an extra output of the first kernel that reads it.
 * 3. Store it, as an extra output of a kernel that reads the same input in the same order
 *    (horizontal fusion).
 * 4. Store it, as the root of a new kernel.
 *
 * Take y = x / sum(x), where x is [rows, 8] and the sum is over each row. y is an output, so it
 * starts a kernel over positions p, which reads x at p and the sum at p / 8. That is one sum for
 * every 8 consecutive elements, and 8 is the length that is summed. So the sum is inlined, and the
 * kernel becomes a loop over rows of 8. Had it read the sum at p % 8, the sum would have needed a
 * kernel of its own.
 *
 * No pattern of ops is matched by name: the indices alone decide. */
#include "codegen/fuse/fuse.h"

#include "codegen/fuse/reductions.h"
#include "codegen/fuse/uses.h"
#include "codegen/ir/access.h"

enum {
    MAX_KERNEL_OPERANDS = 256, /* bounds a kernel's arguments and its compile time */
    MAX_ACCESSES = 4,          /* indices at which one kernel may recompute one value */
    SHARED_ROW = 16,           /* a value reused for this many elements may be any op */
    SHORT_RUN = 64,            /* a CPU's loop should not have to stop as often as this */
    SHORT_PART = 16,           /* a concatenation's row under this fills no vector of a part */
    SIBLING_DEPTH = 6,         /* how far back two stored values are searched for a common input */
    SIBLING_REDUCTIONS = 8,    /* how many later kernels are tried for a reduction to join */
};

static const Index *variable(Fusion *fusion, const Size *extent) {
    return index_variable(fusion->indices, (IndexAtom){.extent = extent});
}

static void require_in_memory(Fusion *fusion, const Value *value, const Value *user) {
    Uses *uses = uses_of(fusion, value);
    if (!uses->first_memory_use || user->id < uses->first_memory_use)
        uses->first_memory_use = user->id;
    /* A user that aliases this memory may itself be read at any later time. */
    int until = value_owner((Value *)user) == user ? user->id : INT_MAX;
    if (until > uses->last_memory_use)
        uses->last_memory_use = until;
}

static void add_use(Fusion *fusion, const Value *value, FusionGroup *group, Access access,
                    bool repeated) {
    if (!value->operand_count && value_is_free(value))
        return;
    Uses *uses = uses_of(fusion, value);
    const Index *position = access_position(fusion->indices, value, &access);
    const void *key[] = {value, group, position, access.condition};
    const int *place = map_get(&fusion->use_indices, key, sizeof key);
    if (place) {
        uses->reads.items[*place].repeated &= repeated;
        return;
    }
    map_put(&fusion->use_indices, key, sizeof key,
            arena_copy(fusion->use_indices.arena, &uses->reads.count, sizeof(int)));
    PUSH(fusion->program->arena, &uses->reads, (Use){group, access, position, repeated});
}

/* ---- Whether a value can be inlined ------------------------------------------------------- */

/* A lookup of long slices is as cheap as a load. One of single elements is not. */
static bool gathers_short_runs(const Value *gather) {
    double run = 1;
    for (int axis = gather->axis + 1; axis < gather->shape.rank; axis++)
        run *= (double)size_range(gather->shape.sizes[axis]).high;
    return run < SHARED_ROW;
}

static bool is_costly(const Value *value) {
    if (value->kind == VALUE_GATHER)
        return gathers_short_runs(value);
    if (value->kind != VALUE_MAP)
        return value->kind == VALUE_RANDOM;
    return op_traits(value->op)->signature == SIGNATURE_FLOATING || value->op == OP_POW ||
           op_traits(value->op)->divides;
}

/* Whether the position stays the same over a long enough run of elements for the value to be
 * computed once for that run. */
static bool is_invariant_along_run(const FusionGroup *group, const Index *position) {
    for (int i = 0; i < position->count; i++) {
        const IndexAtom *atom = position->terms[i].atom;
        bool is_row = group->row && group->row->count && group->row->terms->atom == atom;
        if (!is_row && !(atom->divisor && size_range(atom->divisor).high >= SHARED_ROW))
            return false;
    }
    return true;
}

static bool has_runs_under(const Index *position, int length) {
    for (int i = 0; i < position->count; i++) {
        const Size *divisor = position->terms[i].atom->divisor;
        if (divisor && !size_is(divisor, 1) && size_range(divisor).high < length)
            return true;
    }
    return false;
}

/* Whether it is a small table that a CPU kernel can read as vectors only if it is stored. A group
 * norm of a channels-last image reads scale[channel], which is made from rstd[channel / 4]. */
static bool breaks_vectors(Fusion *fusion, const Value *value, const Use *use) {
    const IrProgram *program = fusion->program;
    if (program->target.cuda || value->kind != VALUE_MAP ||
        has_runs_under(use->position, SHORT_RUN))
        return false;
    const Size *reads =
        size_exact_quotient(program->sizes, use->group->count, count_of(fusion, value));
    for (int i = 0; reads && size_range(reads).high >= SHARED_ROW && i < value->operand_count;
         i++) {
        Access access = access_operand(fusion->indices, value, &use->access, i, NULL);
        const Value *x = value->operands[i];
        for (; x->kind == VALUE_RESHAPE || x->kind == VALUE_VIEW; x = x->operands[0])
            access = access_operand(fusion->indices, x, &access, 0, NULL);
        if (has_runs_under(access_position(fusion->indices, x, &access), SHORT_RUN))
            return true;
    }
    return false;
}

/* Whether a CPU kernel would compute a maths function one element at a time, because it is in a
 * short part of a concatenation, as in a positional encoding's concat(sin(x), cos(x)). */
static bool is_costly_short_part(const Fusion *fusion, const Value *value, const Use *use) {
    return !fusion->program->target.cuda && use->access.condition && value->kind == VALUE_MAP &&
           is_costly(value) && !op_traits(value->op)->divides &&
           has_runs_under(use->position, SHORT_PART);
}

static const Size *row_length(const Value *reduce) {
    const Shape *shape = &reduce->operands[0]->shape;
    return shape->sizes[shape->rank - 1];
}

/* Whether the kernel needs exactly one result of the reduction for each of its rows, or could be
 * given such rows. */
static bool fits_rows(Fusion *fusion, const Value *reduce, const Use *use) {
    const FusionGroup *group = use->group;
    const Size *length = row_length(reduce);
    if (group->serial || use->access.condition)
        return false;
    if (group->columns)
        return group->columns == length && use->position == group->row;
    if (use->position == group->position)
        return true;
    return size_exact_quotient(fusion->program->sizes, group->count, length) &&
           use->position == index_divide(fusion->indices, group->position, length);
}

static bool can_inline(Fusion *fusion, const Value *value, const Use *use) {
    const FusionGroup *group = use->group;
    if (group->operand_count + value->operand_count > MAX_KERNEL_OPERANDS)
        return false;
    if (value_is_free(value))
        return true;
    if (value->region != group->root->region || !value_is_fusible(value))
        return false;
    if (value->kind == VALUE_REDUCE)
        return fits_rows(fusion, value, use);
    if (is_costly_short_part(fusion, value, use))
        return false;
    if (!use->repeated || is_invariant_along_run(group, use->position))
        return true;
    return !is_costly(value) && !breaks_vectors(fusion, value, use);
}

/* Whether every reader should recompute it. A widening cast qualifies: its operand is cheaper to
 * load than its result. */
static bool is_worth_repeating(const Value *value) {
    if (value->kind == VALUE_CAST)
        return dtype_bytes(value->dtype) > dtype_bytes(value->operands[0]->dtype);
    return value_is_free(value);
}

static bool can_inline_everywhere(Fusion *fusion, const Value *value) {
    const Uses *uses = uses_of(fusion, value);
    bool repeatable = is_worth_repeating(value);
    int max_accesses = value->kind == VALUE_REDUCE ? 1 : MAX_ACCESSES;
    if (uses->first_memory_use || (!repeatable && uses->reads.count > max_accesses))
        return false;
    for (int i = 0; i < uses->reads.count; i++) {
        const Use *use = &uses->reads.items[i];
        if (!can_inline(fusion, value, use) ||
            (!repeatable && use->group != uses->reads.items->group))
            return false;
    }
    return true;
}

/* ---- Joining a kernel --------------------------------------------------------------------- */

/* The first reduction that is inlined decides a kernel's rows. Either they divide the elements that
 * it stores, as in a softmax, or each of those elements becomes a row, as in a sum. */
static void set_rows(Fusion *fusion, const Use *use, const Size *length) {
    FusionGroup *group = use->group;
    SizePool *sizes = fusion->program->sizes;
    group->columns = length;
    group->row = use->position;
    if (use->position != group->position) {
        group->rows = size_exact_quotient(sizes, group->count, length);
        group->column = index_remainder(fusion->indices, group->position, length);
        return;
    }
    for (int i = 0; i < group->stores.count; i++)
        group->stores.items[i].per_row = true;
    PUSH(fusion->program->arena, &fusion->reducing, group);
    group->rows = group->count;
    group->count = size_multiply(sizes, group->rows, length);
    group->column = variable(fusion, length);
    group->position = index_add(fusion->indices, group->column, group->row, length);
}

/* Whether the value may read one element of this operand more than once. */
static bool repeats_operand(const Fusion *fusion, const Value *value, int index) {
    if (value->kind == VALUE_GATHER)
        return index == 0;
    if (value->kind == VALUE_RESHAPE || value->kind == VALUE_CONCAT || value->kind == VALUE_REDUCE)
        return false;
    return !size_proves_at_most(fusion->program->sizes, count_of(fusion, value),
                                count_of(fusion, value->operands[index]));
}

/* Has the use's kernel compute the value, and so read the value's operands. */
static void inline_value(Fusion *fusion, const Value *value, const Use *use) {
    FusionGroup *group = use->group;
    const Index *chosen = NULL;
    bool repeated = use->repeated;
    if (value->kind == VALUE_REDUCE) {
        if (!group->columns)
            set_rows(fusion, use, row_length(value));
        chosen = group->column;
        repeated = false;
    } else if (value->kind == VALUE_GATHER) {
        chosen = variable(fusion, value->operands[0]->shape.sizes[value->axis]);
    }
    group->operand_count += value->operand_count;
    group->has_checks |= value->kind == VALUE_CHECK_INDEX || value->kind == VALUE_CHECK_NONZERO;
    for (int i = 0; i < value->operand_count; i++)
        add_use(fusion, value->operands[i], group,
                access_operand(fusion->indices, value, &use->access, i, chosen),
                repeated || repeats_operand(fusion, value, i));
}

static void store_in(Fusion *fusion, Value *value, FusionGroup *group, bool per_row) {
    value->group = group;
    PUSH(fusion->program->arena, &group->stores, (Store){value, per_row});
    const Index *position = per_row ? group->row : group->position;
    inline_value(fusion, value,
                 &(Use){group, access_at(fusion->indices, value, position), position});
}

/* Whether `group` could store the value in time for all its other readers. */
static bool runs_in_time(const Fusion *fusion, const Value *value, const FusionGroup *group) {
    const Uses *uses = uses_of(fusion, value);
    for (int i = 0; i < uses->reads.count; i++)
        if (uses->reads.items[i].group->root->id < group->root->id)
            return false;
    return !group->serial && group->root->invariant == value->invariant &&
           (!uses->first_memory_use || group->root->id < uses->first_memory_use);
}

/* The length of the rows whose results the value is, if the group has room for their reduction. */
static const Size *reduced_length(const Fusion *fusion, const Value *value,
                                  const FusionGroup *group) {
    const Value *reduce = reduction_beneath(fusion->program->sizes, fusion->readers, value);
    bool has_room = reduce == value || group->operand_count < MAX_KERNEL_OPERANDS / 2;
    return reduce && has_room ? row_length(reduce) : NULL;
}

/* Whether the kernel reads one element of the value for each of its rows. One that has no rows yet
 * is given those of the reduction beneath the value, if they fit. */
static bool is_per_row(Fusion *fusion, const Value *value, const Use *use) {
    const FusionGroup *group = use->group;
    const Size *count = count_of(fusion, value);
    const Size *length = group->columns ? NULL : reduced_length(fusion, value, group);
    if (length && use->position != group->position &&
        size_multiply(fusion->program->sizes, count, length) == group->count &&
        use->position == index_divide(fusion->indices, group->position, length))
        set_rows(fusion, use, length);
    return group->columns && use->position == group->row && count == group->rows;
}

/* Makes the value an extra output of the first kernel that reads it. In
 *
 *     sum = x + residual;  normed = rms_norm(sum)
 *
 * where both are outputs, the norm's kernel computes every element of `sum` anyway, so it stores
 * them too. That works only if the kernel reads the value at one index, unconditionally, and that
 * index covers the value exactly: it is either the kernel's own position or its row. So a norm that
 * saves its statistics for the backward pass is still one kernel. */
static bool store_in_first_reader(Fusion *fusion, Value *value) {
    const Uses *uses = uses_of(fusion, value);
    const Use *first = NULL;
    bool alone = true; /* it has one use: a second could read what is not stored yet */
    for (int i = 0; i < uses->reads.count; i++) {
        const Use *use = &uses->reads.items[i];
        if (first && use->group->root->id > first->group->root->id)
            continue;
        alone = !first || use->group != first->group;
        first = use;
    }
    if (!first || !alone || first->access.condition || !runs_in_time(fusion, value, first->group) ||
        !can_inline(fusion, value, first))
        return false;

    FusionGroup *group = first->group;
    bool per_row = is_per_row(fusion, value, first);
    if (!per_row && (first->position != group->position || count_of(fusion, value) != group->count))
        return false;
    store_in(fusion, value, group, per_row);
    return true;
}

/* Horizontal fusion. Finds a kernel with as many elements as `value` that reads one of its inputs
 * in the same order, looking back through `depth` elementwise ops. That kernel can store the value
 * too, and the input is read once. */
static FusionGroup *find_sibling(Fusion *fusion, const Value *value, const Value *input,
                                 int depth) {
    const Uses *uses = uses_of(fusion, input);
    const Size *count = count_of(fusion, value);
    if (count_of(fusion, input) != count)
        return NULL;
    for (int i = 0; input != value && i < uses->reads.count; i++) {
        FusionGroup *group = uses->reads.items[i].group;
        Use whole = {group, .position = group->position};
        if (group->count == count && uses->reads.items[i].position == group->position &&
            runs_in_time(fusion, value, group) && !is_read_by(fusion, value, group) &&
            can_inline(fusion, value, &whole))
            return group;
    }
    bool in_order = input->kind == VALUE_RESHAPE || value_class(input) == CLASS_ELEMENTWISE;
    FusionGroup *group = NULL;
    for (int i = 0; depth && in_order && !group && i < input->operand_count; i++)
        group = find_sibling(fusion, value, input->operands[i], depth - 1);
    return group;
}

/* The same for reductions: a norm's sum(g * x) joins the kernel of its sum(g). */
static FusionGroup *find_reducing_sibling(Fusion *fusion, const Value *value) {
    for (int back = 1; back <= SIBLING_REDUCTIONS && back <= fusion->reducing.count; back++) {
        FusionGroup *group = fusion->reducing.items[fusion->reducing.count - back];
        Use each_row = {group, .position = group->row};
        if (group->rows == count_of(fusion, value) &&
            group->columns == reduced_length(fusion, value, group) &&
            runs_in_time(fusion, value, group) && !is_read_by(fusion, value, group) &&
            can_inline(fusion, value, &each_row) &&
            are_alike_reductions(fusion->program->sizes, value, group->root))
            return group;
    }
    return NULL;
}

/* And for a function of a row's result, such as a statistic that is saved in another dtype. */
static FusionGroup *find_row_sibling(Fusion *fusion, const Value *value) {
    if (value_class(value) != CLASS_ELEMENTWISE || value->operand_count != 1)
        return NULL;
    const Value *result = value->operands[0];
    const Uses *uses = uses_of(fusion, result);
    if (fusion->readers[result->id] != 2 || uses->reads.count != 1)
        return NULL;
    const Use *use = uses->reads.items;
    FusionGroup *group = use->group;
    if (use->access.condition || !runs_in_time(fusion, value, group) ||
        is_read_by(fusion, value, group) || !can_inline(fusion, value, use) ||
        !can_inline(fusion, result, use))
        return NULL;
    return is_per_row(fusion, result, use) ? group : NULL;
}

/* ---- New kernels -------------------------------------------------------------------------- */

static void start_serial_group(Fusion *fusion, Value *root, FusionGroup *group) {
    const Value *walked = root->operands[root->operand_count - 1];
    SizePool *sizes = fusion->program->sizes;
    int last = walked->shape.rank - 1;
    group->serial = true;
    group->rows = shape_merge(sizes, &walked->shape, 0, last).sizes[0];
    group->columns = walked->shape.sizes[last];
    if (root->kind == VALUE_TOP_K) /* one "column" selects from the whole row */
        group->columns = size_minimum(sizes, root->shape.sizes[last], size_constant(sizes, 1));
    group->row = variable(fusion, group->rows);
    group->column = variable(fusion, group->columns);
    group->position = index_add(fusion->indices, group->column, group->row, group->columns);
    root->group = group;
    PUSH(fusion->program->arena, &group->stores, (Store){root});

    bool takes_memory = root->kind != VALUE_SCAN;
    if (takes_memory)
        require_in_memory(fusion, root->operands[0], root);
    for (int i = takes_memory; i < root->operand_count; i++)
        add_use(fusion, root->operands[i], group,
                access_at(fusion->indices, walked, group->position), false);
}

/* The kernel iterates over the update, not over the tensor that it is written into. */
static void start_write_group(Fusion *fusion, Value *root, FusionGroup *group) {
    Value *start = root->operands[1], *update = root->operands[2];
    group->count = count_of(fusion, update);
    group->position = variable(fusion, group->count);
    root->group = group;
    PUSH(fusion->program->arena, &group->stores, (Store){root});
    require_in_memory(fusion, root->operands[0], root);
    add_use(fusion, start, group, (Access){0}, true);
    add_use(fusion, update, group, access_at(fusion->indices, update, group->position), false);
}

static void start_group(Fusion *fusion, Value *root) {
    FusionGroup *group = NEW(fusion->program->arena, FusionGroup);
    *group = (FusionGroup){root, .count = count_of(fusion, root)};
    if (root->kind == VALUE_WRITE) {
        start_write_group(fusion, root, group);
    } else if (value_class(root) == CLASS_KERNEL_ROOT) {
        start_serial_group(fusion, root, group);
    } else {
        group->position = variable(fusion, group->count);
        store_in(fusion, root, group, false);
    }
}

/* ---- The order of decisions --------------------------------------------------------------- */

static void decide_value(Fusion *fusion, Value *value) {
    Uses *uses = uses_of(fusion, value);
    ValueClass class = value_class(value);
    if (!uses->first_memory_use && !uses->reads.count && class != CLASS_EFFECT)
        return; /* dead code */
    if (class == CLASS_MEMORY || class == CLASS_EXTERNAL || class == CLASS_EFFECT) {
        value->stored = true;
        for (int i = 0; i < value->operand_count; i++)
            require_in_memory(fusion, value->operands[i], value);
    } else if (size_is(count_of(fusion, value), 0)) {
        value->stored = true; /* it is empty, so no kernel is needed */
    } else if (can_inline_everywhere(fusion, value)) {
        for (int i = 0; i < uses->reads.count; i++)
            inline_value(fusion, value, &uses->reads.items[i]);
    } else {
        value->stored = true;
        if (store_in_first_reader(fusion, value))
            return;
        FusionGroup *sibling = find_sibling(fusion, value, value, SIBLING_DEPTH);
        if (sibling)
            store_in(fusion, value, sibling, false);
        else if ((sibling = find_reducing_sibling(fusion, value)) ||
                 (sibling = find_row_sibling(fusion, value)))
            store_in(fusion, value, sibling, true);
        else
            start_group(fusion, value);
    }
}

void fuse(IrProgram *program) {
    Fusion fusion = {program, index_pool_new(program->arena, program->sizes)};
    fusion.use_indices = (Map){arena_child(program->arena)};
    fusion.uses = NEW_ARRAY(program->arena, Uses, program->values.count);
    fusion.readers = count_readers(program);
    for (int id = program->values.count - 1; id >= 0; id--)
        decide_value(&fusion, program->values.items[id]);
    plan_overwrites(&fusion);
    arena_free(fusion.use_indices.arena);
}
