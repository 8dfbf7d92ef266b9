/* Chooses a CUDA kernel's vector width, and which variants it has.
 *
 * A thread should access 16 bytes at a time. That is 8 elements of bf16. For x + bias:
 *
 *     [n, 4096]    every row is aligned: vectors of 8
 *     [n, 4099]    long, unaligned rows: peel the ends, and use vectors of 8 in between
 *     [n, 100]     short, unaligned rows: treat the tensor as one flat row
 *
 * If none of those works, the vectors are made narrower.
 *
 * With run-time sizes, the general variant accepts them all and is compiled with the model.
 * Variants that speculate, for example that the row length is a multiple of 8, are guarded and
 * compiled lazily. */
#include "codegen/schedule/cuda_internal.h"

enum {
    SHORTEST_PEELED_ROW = 256, /* in a shorter one the ends are too much of the work */
    SHORTEST_PEELED_TEAM = 64, /* but a row that is reduced has a warp anyway */
    FEW_INSTRUCTIONS = 24,     /* whose code can be repeated for four slots */
    MAX_UNALIGNED_WIDTH = 8,   /* so that a warp is enough for the ends */
};

/* ---- Guards ------------------------------------------------------------------------------- */

bool schedule_guard(Schedule *schedule, const Size *size, int64_t min, int64_t max) {
    SizeRange range = size_range(size);
    if ((range.low < min && min > 0) || range.high > max) {
        Arena *arena = schedule->lanes->kernel->arena;
        schedule->guards.capacity = schedule->guards.count; /* a copy may share the items */
        PUSH(arena, &schedule->guards, (SizeGuard){size, min, max, 1});
    }
    return range.high >= min && range.low <= max;
}

void schedule_guard_assumed(Schedule *schedule, const Lanes *lanes) {
    for (int i = 0; i < lanes->assumed.count; i++)
        PUSH(lanes->kernel->arena, &schedule->guards,
             (SizeGuard){lanes->assumed.items[i], INT64_MIN, INT64_MAX, lanes->width});
}

bool schedule_for_large_launches(Schedule *schedule) {
    schedule->is_lazy = true;
    return schedule_guard(schedule, schedule->lanes->kernel->group->count, LARGE_LAUNCH, INT64_MAX);
}

void schedule_keep(Arena *arena, Schedule *schedule) {
    schedule->guards.items = arena_copy(arena, schedule->guards.items,
                                        (size_t)schedule->guards.count * sizeof(SizeGuard));
    schedule->index_spans.items =
        arena_copy(arena, schedule->index_spans.items,
                   (size_t)schedule->index_spans.count * sizeof(IndexSpan));
    schedule->lanes = NULL;
}

/* ---- Vectors ------------------------------------------------------------------------------ */

/* Whether the access is to a large tensor. One that every row shares stays in cache, and matters
 * less. */
static bool is_large(const Kernel *kernel, const Instruction *access) {
    if (kernel->steps)
        return access->variance & VARIES_BY_STEP;
    return access->variance & VARIES_BY_ROW || size_is(kernel->rows, 1);
}

static bool is_large_and_contiguous(const Lanes *lanes, const Instruction *access) {
    LanePattern pattern = lanes->patterns[access->id];
    return (pattern == LANES_ALIGNED || pattern == LANES_UNALIGNED) &&
           access->kind != INSTRUCTION_DIGIT && is_large(lanes->kernel, access);
}

/* The widest of the large tensors moves 16 bytes at a time. */
static int natural_width(const Kernel *kernel, bool may_assume) {
    const Lanes *pairs = lanes_find((Lanes){kernel, 2, kernel->column, NULL, may_assume});
    int widest = 0;
    for (int id = 0; id < kernel->instructions.count; id++) {
        const Instruction *access = kernel->instructions.items[id];
        if (is_large_and_contiguous(pairs, access) && dtype_bytes(access->dtype) > widest)
            widest = dtype_bytes(access->dtype);
    }
    return widest ? VECTOR_BYTES / widest : 1;
}

/* Whether a contiguous access that narrower vectors could take whole is taken lane by lane, which
 * wastes sectors. */
static bool scalarizes_contiguous_access(const Lanes *lanes) {
    const Kernel *kernel = lanes->kernel;
    const Lanes *pairs = lanes_find((Lanes){kernel, 2, kernel->column, NULL, lanes->may_assume});
    for (int id = 0; id < kernel->instructions.count; id++) {
        const Instruction *access = kernel->instructions.items[id];
        if (is_large_and_contiguous(pairs, access) && lanes->patterns[id] == LANES_VARYING)
            return true;
    }
    return false;
}

static Schedule schedule_of(const Lanes *lanes, bool is_peeled) {
    const Kernel *kernel = lanes->kernel;
    SizePool *sizes = kernel->indices->sizes;
    Schedule schedule = {kernel->reduces ? LAYOUT_ROWS : LAYOUT_VECTORS,
                         lanes->width,
                         kernel->rows,
                         kernel->columns,
                         lanes,
                         is_peeled};
    schedule_guard_assumed(&schedule, lanes);
    schedule.row_threads = size_divide(sizes, kernel->columns, size_constant(sizes, lanes->width));
    if (is_peeled && !kernel->reduces) {
        schedule.slots = size_is(kernel->rows, 1)                        ? 1
                         : kernel->instructions.count > FEW_INSTRUCTIONS ? 2
                                                                         : 4;
        const Size *one = size_constant(sizes, 1);
        const Size *last =
            size_subtract(sizes, size_maximum(sizes, schedule.row_threads, one), one);
        const Size *warps = size_add(
            sizes, size_divide(sizes, last, size_constant(sizes, (int64_t)WARP * schedule.slots)),
            one);
        schedule.row_threads = size_multiply(sizes, warps, size_constant(sizes, WARP));
    }
    return schedule;
}

/* The widest aligned vectors, up to `width`. Buffers are aligned, so a vector is aligned if the
 * offset and the strides that lead to it are. */
static Schedule aligned_schedule(const Kernel *kernel, int width, bool may_assume) {
    for (;; width /= 2) {
        Lanes *lanes = lanes_find((Lanes){kernel, width, kernel->column, NULL, may_assume});
        if (width == 1 ||
            (lanes_divide(lanes, kernel->columns) && !lanes_have_unaligned_access(lanes) &&
             !scalarizes_contiguous_access(lanes)))
            return schedule_of(lanes, false);
    }
}

static bool is_known_before_reductions(const Kernel *kernel, const Index *index) {
    for (int i = 0; i < index->count; i++) {
        const Instruction *instruction = kernel_atom(kernel, index->terms[i].atom);
        if (instruction && instruction->level)
            return false;
    }
    return true;
}

/* The access to which a peeled row is aligned, or NULL. A store cannot be unaligned, so it is
 * preferred. Its address must not depend on a reduction. */
static const Instruction *find_anchor(const Kernel *kernel) {
    const Instruction *anchor = NULL;
    for (int id = 0; id < kernel->instructions.count && !kernel->steps; id++) {
        const Instruction *access = kernel->instructions.items[id];
        bool is_store = access->kind == INSTRUCTION_STORE;
        if (kernel_is_sequential(kernel, access) && is_large(kernel, access) &&
            is_known_before_reductions(kernel, access->index) &&
            (!anchor || (is_store && anchor->kind != INSTRUCTION_STORE)))
            anchor = access;
    }
    return anchor;
}

static Schedule peeled_schedule(const Kernel *kernel, int width, const Instruction *anchor) {
    const Lanes *lanes = lanes_find((Lanes){kernel, width, kernel->column, anchor->index});
    if (width > MAX_UNALIGNED_WIDTH && lanes_have_unaligned_access(lanes))
        return peeled_schedule(kernel, MAX_UNALIGNED_WIDTH, anchor);
    return schedule_of(lanes, true);
}

/* An elementwise kernel rebuilt as one row. NULL if any access but a broadcast load would then go
 * lane by lane. */
static const Kernel *flatten(const Kernel *kernel) {
    SizePool *sizes = kernel->indices->sizes;
    if (kernel->group->columns || size_is(kernel->rows, 1))
        return NULL;
    Arrangement row = {size_constant(sizes, 1), kernel->group->count, NULL, 1};
    const Kernel *flat = kernel_build_as(kernel->arena, sizes, kernel->group, row);
    for (int id = 0; id < flat->instructions.count; id++) {
        const Instruction *access = flat->instructions.items[id];
        if ((access->kind != INSTRUCTION_LOAD && access->kind != INSTRUCTION_STORE) ||
            !(access->variance & VARIES_BY_COLUMN) || kernel_is_sequential(flat, access))
            continue;
        if (access->kind == INSTRUCTION_STORE || access->guard || access->index->count > 1 ||
            !access->index->terms->atom->base || !size_is(access->index->terms->stride, 1))
            return NULL;
    }
    return flat;
}

/* Peeling also pays for rows that are whole vectors but not whole sectors, where each warp would
 * fetch an extra sector. */
static bool wants_peeling(const Schedule *aligned, int natural) {
    if (aligned->width < natural)
        return true;
    return aligned->layout == LAYOUT_ROWS && natural > 1 && !size_is(aligned->rows, 1) &&
           !is_multiple(aligned->columns, 2 * natural) &&
           size_range(aligned->columns).high >= SHORTEST_PEELED_ROW;
}

static int64_t shortest_peeled_row(const Kernel *kernel) {
    if (kernel->reduces)
        return SHORTEST_PEELED_TEAM;
    return size_is(kernel->rows, 1) ? 0 : SHORTEST_PEELED_ROW;
}

/* The best schedule that accepts any sizes, given that rows have at most `longest` columns. */
static Schedule general_schedule(const Kernel *kernel, int64_t longest) {
    int natural = natural_width(kernel, false);
    Schedule aligned = aligned_schedule(kernel, natural, false);
    if (!wants_peeling(&aligned, natural))
        return aligned;
    const Instruction *anchor = find_anchor(kernel);
    if (anchor && longest >= shortest_peeled_row(kernel)) {
        Schedule peeled = peeled_schedule(kernel, natural, anchor);
        return scalarizes_contiguous_access(peeled.lanes) ? aligned : peeled;
    }
    const Kernel *flat = flatten(kernel);
    return flat ? general_schedule(flat, INT64_MAX) : aligned;
}

/* ---- Variants ----------------------------------------------------------------------------- */

static void add_variants(Schedule schedule, Schedules *schedules) {
    use_slabs(&schedule);
    if (schedule.layout == LAYOUT_ROWS)
        add_row_schedules(schedule, schedules);
    else
        PUSH(schedule.lanes->kernel->arena, schedules, schedule);
}

static bool has_better_lanes(const Schedule *speculative, const Schedule *general) {
    if (speculative->lanes->kernel != general->lanes->kernel ||
        speculative->width != general->width)
        return speculative->width >= general->width;
    bool is_better = false;
    for (int id = 0; id < speculative->lanes->kernel->instructions.count; id++)
        is_better |= speculative->lanes->patterns[id] < general->lanes->patterns[id];
    return is_better;
}

Schedules schedules_for(const Kernel *kernel) {
    Schedules schedules = {0};
    if (kernel->group->serial && !kernel->steps) {
        Schedule serial = aligned_schedule(kernel, 1, false);
        serial.layout = LAYOUT_SERIAL;
        serial.row_threads = size_constant(kernel->indices->sizes, 1);
        PUSH(kernel->arena, &schedules, serial);
        return schedules;
    }
    add_tile_schedules(kernel, &schedules);
    if (schedules.count)
        return schedules;

    Schedule general = general_schedule(kernel, size_range(kernel->columns).high);
    Schedule speculative = aligned_schedule(kernel, natural_width(kernel, true), true);
    if (speculative.guards.count && has_better_lanes(&speculative, &general) &&
        schedule_for_large_launches(&speculative))
        add_variants(speculative, &schedules);

    int64_t longest = shortest_peeled_row(kernel) - 1;
    if (general.is_peeled && longest > 0 && size_range(kernel->columns).low <= longest) {
        Schedule short_rows = general_schedule(kernel, longest);
        /* A launch of few rows takes no longer for having idle threads. */
        if (general.lanes->kernel == kernel &&
            schedule_guard(&short_rows, kernel->columns, 0, longest) &&
            schedule_guard(&short_rows, kernel->rows, LARGE_LAUNCH / 2, INT64_MAX)) {
            short_rows.is_lazy = true;
            add_variants(short_rows, &schedules);
        }
    }
    add_variants(general, &schedules);
    return schedules;
}
