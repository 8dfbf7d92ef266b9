/* Finds the steps that can share a launch. At each GEMM that may have few rows, it takes the kernel
 * before it as a prologue, the following GEMMs that have the same left operand, and the next kernel
 * as an epilogue. It then groups the independent elementwise kernels that come before the next
 * GEMM. */
#include "codegen/schedule/cuda_decoding.h"

#include "base/integer.h"
#include "codegen/ir/gemm.h"

enum {
    STAGED_BYTES = 88 << 10, /* of a prologue's result: what the smallest shared memory leaves */
    MAX_BLOCKS = 512,        /* that repeat a prologue of one or two rows */
    SMALL_KERNELS = 1 << 17, /* elements, up to which a launch costs more than the work */
};

typedef struct {
    const IrProgram *program;
    SizePool *sizes;
    Arena *scratch;
    ARRAY(const Value *) steps; /* what a run does, in order, without its checks of sizes */
} Finder;

static const Size *constant(const Finder *finder, int64_t value) {
    return size_constant(finder->sizes, value);
}

static const Size *at_most(const Finder *finder, const Size *size, int64_t most) {
    return size_less(finder->sizes, size, constant(finder, most + 1));
}

static const Size *divided_up(const Finder *finder, const Size *a, const Size *b) {
    SizePool *sizes = finder->sizes;
    return size_divide(sizes, size_add(sizes, a, size_subtract(sizes, b, constant(finder, 1))), b);
}

/* ---- GEMMs -------------------------------------------------------------------------------- */

static const Strided *left_of(const Value *gemm) {
    return &gemm->call->operands[0];
}

static int64_t columns_of(const Value *gemm) {
    return gemm->shape.sizes[COLUMNS]->constant;
}

static bool is_decoding_gemm(const Finder *finder, int step) {
    const Value *value = step < finder->steps.count ? finder->steps.items[step] : NULL;
    return value && value->call && value->call->kind == CALL_GEMM && !value->when &&
           size_range(value->shape.sizes[ROWS]).low <= MAX_DECODED_ROWS &&
           weight_suits_decoding(finder->program->target, &value->call->operands[1]) &&
           matrix_has_whole_vectors(left_of(value), COLUMNS);
}

/* Constant weights cannot be the result of an earlier step of the same launch. */
static bool has_constant_weights(const Value *gemm) {
    const Value *bias = gemm->call->operands[2].value;
    return gemm->call->operands[1].value->invariant && (!bias || bias->invariant);
}

static bool share_left_operand(const Value *a, const Value *b) {
    const Strided *x = left_of(a), *y = left_of(b);
    return x->value == y->value && x->offset == y->offset &&
           shape_identical(&x->shape, &y->shape) && x->strides[ROWS] == y->strides[ROWS] &&
           a->dtype == b->dtype;
}

int64_t decoding_tiles(const DecodingLaunch *launch) {
    if (launch->part_count == 2)
        return divide_up(launch->epilogue->columns->constant, HALF_TILE);
    int64_t tiles = 0;
    for (int i = 0; i < launch->gemm_count; i++)
        tiles += divide_up(columns_of(launch->gemms[i]), 2 * (int64_t)HALF_TILE);
    return tiles;
}

/* ---- Kernels ------------------------------------------------------------------------------ */

/* The kernel at this step, if there is one that runs at every size and in any order. An
 * assertion keeps its own launch, so that its fault comes before those of what it guards. */
static const FusionGroup *group_at(const Finder *finder, int step) {
    const Value *root = step >= 0 && step < finder->steps.count ? finder->steps.items[step] : NULL;
    if (!root || !root->group || root->node->op == OP_ASSERT)
        return NULL;
    return !root->group->serial && !root->when ? root->group : NULL;
}

static bool writes_state(const FusionGroup *group) {
    for (int i = 0; i < group->stores.count; i++)
        if (group->stores.items[i].value->overwrites)
            return true;
    return false;
}

static const Value *memory_of(const Value *value) {
    value = value_owner((Value *)value);
    return value->overwrites ? value->overwrites : value;
}

/* Whether the kernel loads or stores any memory that the group stores. */
static bool touches(const Kernel *kernel, const FusionGroup *group) {
    for (int i = 0; i < kernel->instructions.count; i++) {
        const Instruction *access = kernel->instructions.items[i];
        for (int j = 0; j < group->stores.count; j++)
            if ((access->kind == INSTRUCTION_LOAD || access->kind == INSTRUCTION_STORE) &&
                memory_of(access->value) == memory_of(group->stores.items[j].value))
                return true;
    }
    return false;
}

static Kernel *build_rows(const Finder *finder, const FusionGroup *group, const Size *rows,
                          const Size *columns) {
    return kernel_build_as(finder->scratch, finder->sizes, group,
                           (Arrangement){rows, columns, NULL, 1});
}

/* The kernel before a GEMM, if it makes the whole left operand a row at a time. */
static const Kernel *find_prologue(const Finder *finder, const FusionGroup *group,
                                   const Value *gemm) {
    const Strided *x = left_of(gemm);
    const Size *rows = x->shape.sizes[ROWS], *columns = x->shape.sizes[COLUMNS];
    const Value *made = x->value->kind == VALUE_REINTERPRET ? x->value->operands[0] : x->value;
    if (!group || made->group != group || made->dtype != x->value->dtype ||
        !value_is_fusible(group->root) || writes_state(group) || !size_is(x->offset, 0) ||
        x->strides[ROWS] != columns ||
        group->count != size_multiply(finder->sizes, rows, columns) ||
        shape_count(finder->sizes, &made->shape) != group->count ||
        (group->columns && group->columns != columns))
        return NULL;
    int64_t row_bytes = columns->constant * dtype_bytes(made->dtype);
    if (larger(size_range(rows).low, 1) * row_bytes > STAGED_BYTES)
        return NULL;
    return build_rows(finder, group, rows, columns);
}

/* Records the load in `parts` if it reads a GEMM's result. False if it reads anything but a run of
 * columns in the kernel's own row. */
static bool note_part(DecodingLaunch *launch, const Kernel *kernel, const Instruction *load) {
    for (int i = 0; load->kind == INSTRUCTION_LOAD && i < launch->gemm_count; i++) {
        if (memory_of(load->value) != launch->gemms[i])
            continue;
        const Index *index = load->index;
        const Size *row_stride = index_stride(kernel->indices, index, kernel->row);
        if (load->value != launch->gemms[i] || launch->part_count == 2 || load->guard ||
            !kernel_is_sequential(kernel, load) || !size_is_constant(index->offset) ||
            index->count != 1 + kernel->row->count ||
            (kernel->row->count && !(row_stride && size_is(row_stride, columns_of(load->value)))))
            return false;
        launch->parts[launch->part_count++] = (ResultSlice){i, index->offset->constant, load};
    }
    return true;
}

/* Whether the parts, of `columns` columns each, cover the GEMMs' results exactly once. */
static bool parts_cover(const DecodingLaunch *launch, int64_t columns) {
    int64_t total = 0;
    for (int i = 0; i < launch->gemm_count; i++)
        total += columns_of(launch->gemms[i]);
    for (const ResultSlice *part = launch->parts; part < launch->parts + launch->part_count; part++)
        if (part->first < 0 || part->first % columns ||
            part->first + columns > columns_of(launch->gemms[part->gemm]))
            return false;
    return total == launch->part_count * columns;
}

static void find_epilogue(const Finder *finder, const FusionGroup *group, DecodingLaunch *launch) {
    const Size *rows = launch->gemms[0]->shape.sizes[ROWS];
    const Size *columns = group ? size_exact_quotient(finder->sizes, group->count, rows) : NULL;
    if (!columns || !size_is_constant(columns) || columns->constant < 2 || group->columns ||
        !value_is_fusible(group->root) || writes_state(group))
        return;
    const Kernel *kernel = build_rows(finder, group, rows, columns);
    bool suits = !launch->prologue || !touches(kernel, launch->prologue->group);
    for (int i = 0; suits && i < kernel->instructions.count; i++)
        suits = note_part(launch, kernel, kernel->instructions.items[i]);
    if (suits && parts_cover(launch, columns->constant))
        launch->epilogue = kernel;
    else
        launch->part_count = 0;
}

/* ---- Launches ----------------------------------------------------------------------------- */

static void count_bytes(const Finder *finder, DecodingLaunch *launch, const Size *count,
                        DType dtype) {
    const Size *bytes = size_multiply(finder->sizes, count, constant(finder, dtype_bytes(dtype)));
    launch->traffic = size_add(finder->sizes, launch->traffic, bytes);
}

static void add_ops(const Finder *finder, DecodingLaunch *launch, const char *ops) {
    launch->ops =
        arena_format(finder->program->arena, "%s%s%s", launch->ops, *launch->ops ? "; " : "", ops);
}

static void account_for(const Finder *finder, DecodingLaunch *launch, const Kernel *kernel) {
    if (!kernel)
        return;
    add_ops(finder, launch, kernel_ops(kernel, ", ", OP_COUNT));
    const Size *count = size_multiply(finder->sizes, kernel->rows, kernel->columns);
    for (int i = 0; i < kernel->instructions.count; i++) {
        const Instruction *access = kernel->instructions.items[i];
        if ((access->kind == INSTRUCTION_LOAD || access->kind == INSTRUCTION_STORE) &&
            access->variance & VARIES_BY_COLUMN)
            count_bytes(finder, launch, count, access->dtype);
    }
}

static DecodingLaunch *new_launch(const Finder *finder) {
    DecodingLaunch *launch = NEW(finder->program->arena, DecodingLaunch);
    launch->shared_bytes = launch->traffic = constant(finder, 0);
    launch->ops = "";
    return launch;
}

/* Each block repeats the prologue, so the more rows that has, the fewer blocks there are. They all
 * take the same number of tiles, or one less. */
static void size_launch(const Finder *finder, DecodingLaunch *launch) {
    SizePool *sizes = finder->sizes;
    const Strided *x = left_of(launch->gemms[0]);
    const Size *rows = x->shape.sizes[ROWS];
    int64_t max_rows = MAX_DECODED_ROWS;
    launch->blocks = constant(finder, decoding_tiles(launch));
    if (launch->prologue) {
        int64_t row_bytes = x->shape.sizes[COLUMNS]->constant * dtype_bytes(x->value->dtype);
        max_rows = smaller(max_rows, STAGED_BYTES / row_bytes);
        launch->shared_bytes = size_multiply(sizes, rows, constant(finder, row_bytes));
        const Size *pairs = divided_up(finder, rows, constant(finder, 2));
        pairs = size_minimum(sizes, size_maximum(sizes, pairs, constant(finder, 1)),
                             constant(finder, MAX_DECODED_ROWS / 2));
        const Size *most = size_divide(sizes, constant(finder, MAX_BLOCKS), pairs);
        launch->blocks =
            divided_up(finder, launch->blocks, divided_up(finder, launch->blocks, most));
    }
    launch->when = size_multiply(sizes, at_most(finder, rows, max_rows),
                                 size_less(sizes, constant(finder, 0), rows));
}

/* Fuses from the GEMM at `*step` on. The step before may be the prologue, unless it is below
 * `taken`. */
static DecodingLaunch *fuse_gemms(const Finder *finder, int *step, int taken) {
    const Value *const *steps = finder->steps.items;
    DecodingLaunch *launch = new_launch(finder);
    if (*step > taken && has_constant_weights(steps[*step]))
        launch->prologue = find_prologue(finder, group_at(finder, *step - 1), steps[*step]);
    launch->first = steps[*step - (launch->prologue != NULL)];
    account_for(finder, launch, launch->prologue);
    do {
        const Value *gemm = launch->gemms[launch->gemm_count++] = steps[(*step)++];
        const Strided *weight = &gemm->call->operands[1];
        add_ops(finder, launch, op_name(gemm->node->op));
        count_bytes(finder, launch, shape_count(finder->sizes, &weight->shape),
                    weight->value->dtype);
    } while (launch->gemm_count < MAX_FUSED_GEMMS && is_decoding_gemm(finder, *step) &&
             share_left_operand(steps[*step], launch->gemms[0]) &&
             has_constant_weights(steps[*step]));
    find_epilogue(finder, group_at(finder, *step), launch);
    account_for(finder, launch, launch->epilogue);
    *step += launch->epilogue != NULL;
    launch->last = steps[*step - 1];
    size_launch(finder, launch);
    return launch;
}

static bool depends_on(const Kernel *later, const Kernel *earlier) {
    const FusionGroup *a = earlier->group, *b = later->group;
    return touches(later, a) || touches(earlier, b) || (a->has_checks && writes_state(b)) ||
           (b->has_checks && writes_state(a));
}

/* The elementwise kernels from `*step` to `end` that can run side by side, or NULL for just one. */
static DecodingLaunch *fuse_kernels(const Finder *finder, int *step, int end, const Size *when) {
    DecodingLaunch *launch = new_launch(finder);
    const Size *count = constant(finder, 0);
    launch->blocks = count;
    for (const FusionGroup *group; *step < end && launch->kernel_count < MAX_FUSED_KERNELS &&
                                   (group = group_at(finder, *step)) && !group->columns;) {
        const Kernel *kernel = kernel_build(finder->scratch, finder->sizes, group);
        bool is_independent = true;
        for (int i = 0; i < launch->kernel_count; i++)
            is_independent &= !depends_on(kernel, launch->kernels[i]);
        if (!is_independent)
            break;
        launch->kernels[launch->kernel_count++] = kernel;
        launch->last = finder->steps.items[(*step)++];
        account_for(finder, launch, kernel);
        count = size_add(finder->sizes, count,
                         size_multiply(finder->sizes, kernel->rows, kernel->columns));
    }
    if (launch->kernel_count < 2)
        return NULL;
    launch->first = launch->kernels[0]->group->root;
    launch->blocks = size_maximum(finder->sizes, constant(finder, 1),
                                  divided_up(finder, count, constant(finder, DECODING_THREADS)));
    launch->when = size_multiply(finder->sizes, when, at_most(finder, count, SMALL_KERNELS));
    return size_is(launch->when, 0) ? NULL : launch;
}

DecodingLaunches find_decoding_launches(const IrProgram *program, Arena *scratch) {
    Finder finder = {program, program->sizes, scratch};
    DecodingLaunches launches = {0};
    for (int id = 0; target_has(program->target, FEATURE_DECODING) && id < program->values.count;
         id++)
        if (value_is_step(program->values.items[id]) &&
            program->values.items[id]->kind != VALUE_REQUIRE)
            PUSH(scratch, &finder.steps, program->values.items[id]);

    for (int step = 0, taken = 0; step < finder.steps.count;) {
        if (!is_decoding_gemm(&finder, step)) {
            step++;
            continue;
        }
        DecodingLaunch *gemms = fuse_gemms(&finder, &step, taken);
        taken = step;
        PUSH(scratch, &launches, gemms);

        /* The last kernel before the next GEMM may be its prologue. */
        int end = step;
        while (group_at(&finder, end))
            end++;
        for (end -= is_decoding_gemm(&finder, end);
             step < end && !group_at(&finder, step)->columns;) {
            DecodingLaunch *kernels = fuse_kernels(&finder, &step, end, gemms->when);
            if (kernels)
                PUSH(scratch, &launches, kernels);
            taken = step;
        }
    }
    return launches;
}
