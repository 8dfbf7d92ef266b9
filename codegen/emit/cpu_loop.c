/* One pass is at most two loops deep. The outer loop goes from segment to segment (see
 * schedule/cpu_segments.h), and also stops at the end of each block, for prefetching, streaming or
 * accurate sums. The inner loop is the hot one, and has a pragma that tells clang to vectorise it,
 * unless something in it cannot be.
 *
 * A scalar remainder loop would take longer than all the rest of a short row. So the remainder is a
 * vector too, which ends where the segment does and overlaps what has been done. Of 49 columns, the
 * main loop takes 0 to 31, and the tail takes 32 to 47 and then 33 to 48. Doing a column twice is
 * harmless, except in a sum or an in-place update, which test `is_new`. */
#include "codegen/emit/cpu_loop.h"

#include "base/integer.h"
#include "codegen/emit/cpu_segments.h"
#include "codegen/emit/emit.h"

enum {
    AHEAD_BYTES = 2048,
    LANES = 32,     /* that a hot loop takes at once */
    MAX_LANES = 64, /* for long dependency chains, which must overlap to keep a core busy */
    LONG_CHAIN = 3,
    MAX_TAIL_LANES = 16,
    MIN_TAIL_LANES = 4,
    PLAIN_LANES = 8, /* of a loop that cannot have a tail */
    SHORT_ROW = 128,

    /* Each lane of a vector sums in order, and so loses a unit in the last place for every few
     * terms. A row with more for each lane is summed a block at a time, and the blocks in f64. */
    MAX_PLAIN_TERMS = 128,
    BLOCK_TERMS = 32,
};

typedef struct {
    Printer *printer;
    const Kernel *kernel;
    const ColumnLoop *columns;
    Segments segments;
    Instructions streamed;
    int lanes;     /* the fewest that the inner loop has */
    int limit;     /* the most columns that a segment should have, or 0 */
    bool in_place; /* it overwrites what it reads */
    bool in_tail;  /* the tail is being printed */
} Loop;

/* ---- Reductions along the row ------------------------------------------------------------- */

/* A float maximum does not vectorise, but a maximum of integer keys that sort the same way does. */
static bool uses_keys(const Instruction *reduction) {
    return dtype_is_float(reduction->dtype) &&
           (reduction->op == OP_MAXIMUM || reduction->op == OP_MINIMUM);
}

static const char *key_sign(const Instruction *reduction) {
    return reduction->op == OP_MINIMUM ? "-" : "";
}

static bool sums_in_blocks(const Loop *loop, const Instruction *reduction) {
    return !loop->kernel->steps && dtype_is_float(reduction->dtype) && reduction->op == OP_ADD &&
           loop->columns->max > (int64_t)MAX_PLAIN_TERMS * loop->lanes;
}

static void start_reduction(const Loop *loop, const Instruction *reduction) {
    Printer *printer = loop->printer;
    const char *name = instruction_text(printer, reduction), *type = type_text(reduction->dtype);
    if (uses_keys(reduction))
        print_line(printer, "i%d %s_key = order_key((%s)-INFINITY);",
                   8 * dtype_bytes(reduction->dtype), name, type);
    else if (sums_in_blocks(loop, reduction))
        print_line(printer, "f64 %s_total = 0;", name);
    else
        print_line(printer, "%s %s = %s;", type, name,
                   literal_text(printer->text.arena, reduction->dtype,
                                reduction_identity(reduction->op, reduction->dtype)));
}

static void start_block_sum(const Loop *loop, const Instruction *reduction) {
    if (sums_in_blocks(loop, reduction))
        print_line(loop->printer, "%s %s = 0;", type_text(reduction->dtype),
                   instruction_text(loop->printer, reduction));
}

static void feed_reduction(const Loop *loop, const Instruction *reduction) {
    Printer *printer = loop->printer;
    Arena *arena = printer->text.arena;
    const char *name = instruction_text(printer, reduction);
    const char *x = instruction_text(printer, reduction->operands[0]);
    if (loop->in_tail && (reduction->op == OP_ADD || reduction->op == OP_MUL))
        x = arena_format(arena, "(is_new ? %s : %d)", x, reduction->op == OP_MUL);
    if (loop->kernel->steps)
        name = arena_format(arena, "%s_carried[column - left]", name);
    if (loop->kernel->steps || !dtype_is_float(reduction->dtype) || reduction->op == OP_MUL)
        print_line(printer, "%s = %s;", name,
                   formula_text(arena, reduction->op, reduction->dtype, (const char *[]){name, x}));
    else if (uses_keys(reduction))
        print_line(printer, "%s_key = larger(%s_key, order_key(%s%s));", name, name,
                   key_sign(reduction), x);
    else
        print_line(printer, "%s = add_in_any_order(%s, %s);", name, name, x);
}

static void finish_block_sum(const Loop *loop, const Instruction *reduction) {
    const char *name = instruction_text(loop->printer, reduction);
    if (sums_in_blocks(loop, reduction))
        print_line(loop->printer, "%s_total += %s;", name, name);
}

static void finish_reduction(const Loop *loop, const Instruction *reduction) {
    const char *name = instruction_text(loop->printer, reduction),
               *type = type_text(reduction->dtype);
    if (uses_keys(reduction))
        print_line(loop->printer, "%s %s = %sfrom_order_key(%s_key);", type, name,
                   key_sign(reduction), name);
    else if (sums_in_blocks(loop, reduction))
        print_line(loop->printer, "%s %s = (%s)%s_total;", type, name, type, name);
}

static void for_each(const Loop *loop, const Instructions *instructions,
                     void (*print)(const Loop *, const Instruction *)) {
    for (int i = 0; i < instructions->count; i++)
        print(loop, instructions->items[i]);
}

/* ---- Keeping memory busy ------------------------------------------------------------------ */

/* Whether the store is non-temporal when the result is large: see stream() in kernels/cpu.h. */
static bool is_streamed(const Kernel *kernel, const ColumnLoop *columns, const Instruction *store) {
    double most = (double)size_range(kernel->rows).high * (double)size_range(kernel->columns).high;
    return columns->may_stream && store->kind == INSTRUCTION_STORE && !store->guard &&
           !store->value->overwrites && kernel_is_sequential(kernel, store) &&
           most * dtype_bytes(store->dtype) >= STREAMED_BYTES;
}

static Instructions streamed_stores(const Kernel *kernel, const ColumnLoop *columns) {
    Instructions stores = {0};
    for (int i = 0; i < columns->pass->body.count; i++)
        if (is_streamed(kernel, columns, columns->pass->body.items[i]))
            PUSH(kernel->arena, &stores, columns->pass->body.items[i]);
    return stores;
}

bool loop_streams(const Kernel *kernel, const ColumnLoop *columns) {
    return streamed_stores(kernel, columns).count;
}

static void start_stream(const Loop *loop, const Instruction *store) {
    Printer *printer = loop->printer;
    const char *name = instruction_text(printer, store), *type = type_text(store->dtype);
    print_line(printer, "_Alignas(64) %s %s_block[%d];", type, name, BLOCK + LANES);
    print_line(printer, "%s *%s_to = tile.streams ? %s_block : %s;", type, name, name,
               address_text(printer, store, "first"));
}

static void finish_stream(const Loop *loop, const Instruction *store) {
    Printer *printer = loop->printer;
    print_line(printer, "if (tile.streams) stream(%s, %s_block, (end - first) * %d);",
               address_text(printer, store, "first"), instruction_text(printer, store),
               dtype_bytes(store->dtype));
}

/* The prefetch distance of a load, in elements, or NULL if it should not be prefetched. */
static const Size *fetch_distance(const Loop *loop, const Instruction *load) {
    const Kernel *kernel = loop->kernel;
    bool is_shared = !size_is(kernel->rows, 1) && load->variance == VARIES_BY_COLUMN;
    if (load->kind != INSTRUCTION_LOAD || !kernel_is_sequential(kernel, load) || is_shared)
        return NULL;
    const Index *along = loop->columns->along;
    const Size *ahead =
        along ? index_stride(kernel->indices, load->index, along)
              : size_constant(kernel->indices->sizes, AHEAD_BYTES / dtype_bytes(load->dtype));
    return ahead && !size_is(ahead, 0) ? ahead : NULL;
}

/* Where a kernel reads several tensors, the processor's own prefetcher does better. */
static bool gains_by_prefetching(const Loop *loop) {
    const Pass *fetched = loop->columns->fetched;
    int loads = 0;
    for (int i = 0; fetched && i < fetched->body.count; i++)
        loads += fetch_distance(loop, fetched->body.items[i]) != NULL;
    return loads == 1;
}

static void print_prefetch(const Loop *loop, const Instruction *load) {
    const Size *ahead = fetch_distance(loop, load);
    if (!ahead)
        return;
    const char *address = address_text(loop->printer, load, "first");
    print_line(loop->printer, "prefetch(%s + %s, %d);", address, extent_text(loop->printer, ahead),
               BLOCK * dtype_bytes(load->dtype));
}

/* ---- The inner loop ----------------------------------------------------------------------- */

static bool is_staged(const Loop *loop, const Instruction *load) {
    return loop->columns->staged && loop->columns->staged[load->id];
}

/* Whether it is a call to libm, or a division that no instruction set has for vectors. */
static bool is_library_call(const Instruction *map) {
    DType dtype = map->operands[0]->dtype;
    if (op_traits(map->op)->divides)
        return true;
    if (map->op == OP_POW)
        return dtype != DT_F32;
    return dtype == DT_F64 && op_traits(map->op)->signature == SIGNATURE_FLOATING &&
           map->op != OP_DIV && map->op != OP_SQRT;
}

static bool prevents_vectorisation(const Loop *loop, const Instruction *instruction) {
    switch (instruction->kind) {
    case INSTRUCTION_LOAD:
    case INSTRUCTION_STORE:
        return !is_staged(loop, instruction) &&
               !segments_allow_vectors(&loop->segments, instruction);
    case INSTRUCTION_DIGIT: return !loop->segments.slopes[instruction->id];
    case INSTRUCTION_MAP: return is_library_call(instruction);
    case INSTRUCTION_SCAN: return !loop->kernel->steps;
    case INSTRUCTION_CHECK_INDEX:
    case INSTRUCTION_CHECK_NONZERO: return true;
    default: return false;
    }
}

static bool is_strided(const Loop *loop, const Instruction *instruction) {
    const Size *stride = loop->segments.pointer_strides[instruction->id];
    if (instruction->kind == INSTRUCTION_STORE ||
        (instruction->kind == INSTRUCTION_LOAD && !is_staged(loop, instruction)))
        stride = segments_stride(&loop->segments, instruction);
    return stride && !size_is(stride, 1);
}

static bool cannot_repeat(const Loop *loop, const Instruction *instruction) {
    (void)loop;
    return instruction->kind == INSTRUCTION_SCAN ||
           (instruction->kind == INSTRUCTION_STORE &&
            (instruction->guard || instruction->op != OP_COUNT));
}

static bool is_in_place(const Loop *loop, const Instruction *store) {
    (void)loop;
    return store->kind == INSTRUCTION_STORE && store->value->overwrites;
}

static bool is_costly(const Loop *loop, const Instruction *map) {
    (void)loop;
    return map->kind == INSTRUCTION_MAP && op_traits(map->op)->signature == SIGNATURE_FLOATING;
}

static bool body_has(const Loop *loop, bool (*test)(const Loop *, const Instruction *)) {
    for (int i = 0; i < loop->segments.body.count; i++)
        if (test(loop, loop->segments.body.items[i]))
            return true;
    return false;
}

/* A chain of divisions and roots, as in an optimizer, is so long that more lanes pay even where
 * they spill. */
static bool has_long_chain(const Loop *loop) {
    int divisions = 0;
    for (int i = 0; i < loop->segments.body.count; i++) {
        const Instruction *map = loop->segments.body.items[i];
        divisions += map->kind == INSTRUCTION_MAP && (map->op == OP_DIV || map->op == OP_SQRT);
    }
    return divisions >= LONG_CHAIN;
}

static void restore(const Loop *loop, const Instruction *instruction) {
    print_restore(loop->printer, instruction, loop->kernel->steps ? "column - left" : "column");
}

static void save(const Loop *loop, const Instruction *instruction) {
    const char *name = instruction_text(loop->printer, instruction);
    print_line(loop->printer, "%s_carried[column] = %s;", name, name);
}

static void print_masked_store(const Loop *loop, const Instruction *store) {
    Printer *printer = loop->printer;
    const char *pointer = pointer_text(printer, store), *index = index_text(printer, store->index);
    print_line(printer, "%s[%s] = is_new ? %s : %s[%s];", pointer, index,
               instruction_text(printer, store->operands[0]), pointer, index);
}

static void print_element(const Loop *loop, const Instruction *instruction) {
    Printer *printer = loop->printer;
    if (loop->streamed.count && is_streamed(loop->kernel, loop->columns, instruction))
        print_line(printer, "%s_to[column - first] = %s;", instruction_text(printer, instruction),
                   instruction_text(printer, instruction->operands[0]));
    else if (instruction->kind == INSTRUCTION_STORE && loop->in_tail && loop->in_place)
        print_masked_store(loop, instruction);
    else if (is_staged(loop, instruction))
        print_line(printer, "%s %s = %s_tile[line][column - left];", type_text(instruction->dtype),
                   instruction_text(printer, instruction), instruction_text(printer, instruction));
    else if (instruction->kind == INSTRUCTION_SCAN && loop->kernel->steps)
        print_accumulator_update(printer, instruction, "column - left");
    else
        print_in_segment(printer, &loop->segments, instruction);
}

static void print_body(const Loop *loop) {
    const Pass *pass = loop->columns->pass;
    for_each(loop, &pass->live_in, restore);
    for_each(loop, &loop->segments.body, print_element);
    for_each(loop, &pass->live_out, save);
    for_each(loop, &pass->reductions, feed_reduction);
    print_line(loop->printer, "}");
}

static void print_loop(const Loop *loop, const char *mark, const char *first, const char *end) {
    if (mark)
        print_line(loop->printer, "%s", mark);
    print_line(loop->printer, "for (Index column = %s; column < %s; column++) {", first, end);
    print_body(loop);
}

/* A vector loop with a scalar remainder. It counts from 0, because only then can clang prove that a
 * strided address does not wrap, and load whole vectors. */
static void print_plain_vectors(const Loop *loop, const char *first, const char *end) {
    print_line(loop->printer, "VECTORISE_BY(%d)", PLAIN_LANES);
    print_line(loop->printer, "for (Index done = 0; done < %s - %s; done++) {", end, first);
    print_line(loop->printer, "const Index column = %s + done;", first);
    print_body(loop);
}

/* The columns from `first` to `end`, where there are at least `lanes` up to `end`. */
static void print_tail(const Loop *loop, int lanes, const char *first, const char *end) {
    Printer *printer = loop->printer;
    Loop tail = *loop;
    tail.in_tail = true;
    print_line(printer, "for (Index done = %s; done < %s; done += %d) {", first, end, lanes);
    print_line(printer, "const Index from = smaller(done, %s - %d);", end, lanes);
    print_line(printer, "VECTORISE_BY(%d)", lanes);
    print_line(printer, "for (int lane = 0; lane < %d; lane++) {", lanes);
    print_line(printer, "const Index column = from + lane;");
    print_line(printer, "const b8 is_new = lane >= (int)(done - from);");
    print_body(&tail);
    print_line(printer, "}");
}

/* The tail's width: enough for the remainder, if that is known, and no more than there are
 * columns. */
static int tail_lanes(int64_t left_over, int64_t columns) {
    int lanes = MAX_TAIL_LANES;
    while (lanes > MIN_TAIL_LANES && (lanes / 2 >= left_over || lanes > columns))
        lanes /= 2;
    return lanes;
}

static int min_lanes(const Loop *loop) {
    const ColumnLoop *columns = loop->columns;
    if (columns->max < MIN_TAIL_LANES || body_has(loop, prevents_vectorisation))
        return 1;
    bool is_plain = body_has(loop, is_strided) || body_has(loop, cannot_repeat) ||
                    (loop->in_place && columns->pass->reductions.count);
    return is_plain ? PLAIN_LANES : LANES;
}

/* If it may, clang unrolls a small loop before it vectorises, and cannot vectorise a sum after. */
static bool would_sum_in_scalars(const Loop *loop) {
    const Instructions *reductions = &loop->columns->pass->reductions;
    bool sums = false;
    for (int i = 0; i < reductions->count; i++)
        sums |= reductions->items[i]->op == OP_ADD;
    return sums && loop->columns->max < SHORT_ROW / 2 && !body_has(loop, is_costly);
}

/* kernels/cpu.h defines the VECTORISE pragmas. */
static void print_columns(const Loop *loop, const char *first, const char *end) {
    Printer *printer = loop->printer;
    const ColumnLoop *columns = loop->columns;
    if (loop->lanes == 1) {
        print_loop(loop, NULL, first, end);
        return;
    }
    if (loop->lanes == PLAIN_LANES) {
        print_plain_vectors(loop, first, end);
        return;
    }
    bool is_wide = columns->max >= BLOCK && body_has(loop, is_costly);
    bool is_short =
        columns->is_exact && columns->max <= SHORT_ROW && !loop->segments.has_boundaries;
    int granule = is_wide ? MAX_LANES : is_short ? MAX_TAIL_LANES : LANES;
    const char *mark = is_wide ? "VECTORISE_WIDELY" : is_short ? "VECTORISE_UNROLLED" : "VECTORISE";
    if (is_wide && has_long_chain(loop))
        mark = "VECTORISE_BY(64)";
    if (is_short && would_sum_in_scalars(loop))
        mark = arena_format(printer->text.arena, "VECTORISE_BY(%d)", granule);
    bool is_known = columns->is_exact && !loop->segments.has_boundaries &&
                    (!loop->limit || (!loop->streamed.count && columns->max % granule == 0));
    int64_t left_over = is_known ? columns->max % granule : granule;
    int lanes = tail_lanes(left_over, columns->max);
    if (!left_over) {
        print_loop(loop, mark, first, end);
        return;
    }
    const char *whole = arena_format(printer->text.arena, "end_of_vectors(%s, %s, %d, %d)", first,
                                     end, granule, lanes);
    if (!is_known || columns->max >= granule)
        print_loop(loop, mark, first, whole);
    print_tail(loop, lanes, whole, end);
}

/* Loop unswitching. A store may have an invariant guard, as a state's does if a check can fail. The
 * loop is then printed twice, and clang drops the test from each copy. */
static void print_unswitched(const Loop *loop, const char *first, const char *end) {
    const Instruction *guard = NULL;
    for (int i = 0; !guard && i < loop->segments.body.count; i++) {
        const Instruction *store = loop->segments.body.items[i];
        if (store->kind == INSTRUCTION_STORE && segments_allow_vectors(&loop->segments, store))
            guard = store->guard;
    }
    if (guard) {
        print_line(loop->printer, "if (%s) {", instruction_text(loop->printer, guard));
        print_columns(loop, first, end);
        print_line(loop->printer, "} else {");
    }
    print_columns(loop, first, end);
    if (guard)
        print_line(loop->printer, "}");
}

/* ---- The outer loop ----------------------------------------------------------------------- */

/* The most columns that a segment may have, or 0 if there is no limit. */
static int segment_limit(const Loop *loop) {
    const ColumnLoop *columns = loop->columns;
    if (gains_by_prefetching(loop) || loop->streamed.count)
        return BLOCK;
    for (int i = 0; i < columns->pass->reductions.count; i++)
        if (sums_in_blocks(loop, columns->pass->reductions.items[i]))
            return BLOCK_TERMS * loop->lanes;
    return loop->segments.reads_zeros && columns->max > LONGEST_SEGMENT ? LONGEST_SEGMENT - LANES
                                                                        : 0;
}

/* Blocks end where a streamed store's cache lines do. */
static void open_segments(const Loop *loop) {
    Printer *printer = loop->printer;
    const char *end = loop->columns->end;
    const Instruction *store = loop->streamed.count ? loop->streamed.items[0] : NULL;
    print_line(printer, "for (Index first = %s, end; first < %s; first = end) {",
               loop->columns->first, end);
    if (store)
        print_line(printer, "end = end_of_block(first + %d - past_line(tile, %s, %d), %s);",
                   loop->limit, address_text(printer, store, "first"), dtype_bytes(store->dtype),
                   end);
    else if (loop->limit)
        print_line(printer, "end = end_of_block(first + %d, %s);", loop->limit, end);
    else
        print_line(printer, "end = %s;", end);
}

static void print_segment(const Loop *loop, const char *first, const char *end) {
    Printer *printer = loop->printer;
    const ColumnLoop *columns = loop->columns;
    print_segment_head(printer, &loop->segments);
    for (int i = 0; i < loop->segments.preconditions.count; i++) {
        Precondition precondition = loop->segments.preconditions.items[i];
        print_line(printer, "if (%s%s) {", precondition.outcome ? "" : "!",
                   instruction_text(printer, precondition.test));
    }
    if (gains_by_prefetching(loop))
        for_each(loop, &columns->fetched->body, print_prefetch);
    for_each(loop, &loop->streamed, start_stream);
    for_each(loop, &columns->pass->reductions, start_block_sum);
    print_unswitched(loop, first, end);
    for_each(loop, &columns->pass->reductions, finish_block_sum);
    for_each(loop, &loop->streamed, finish_stream);
    for (int i = 0; i < loop->segments.preconditions.count; i++)
        print_line(printer, "}");
}

void print_column_loop(Printer *printer, const ColumnLoop *columns) {
    const Kernel *kernel = printer->kernel;
    Loop loop = {printer, kernel, columns, segments_of(kernel, columns->pass)};
    loop.in_place = body_has(&loop, is_in_place);
    loop.streamed = loop.in_place ? (Instructions){0} : streamed_stores(kernel, columns);
    loop.lanes = min_lanes(&loop);
    loop.limit = segment_limit(&loop);
    if (!kernel->steps) {
        for_each(&loop, &columns->pass->reductions, start_reduction);
        print_scan_starts(printer, &columns->pass->body);
    }
    if (loop.limit || loop.segments.has_boundaries) {
        open_segments(&loop);
        print_segment(&loop, "first", "end");
        print_line(printer, "}");
    } else if (loop.segments.head.count) {
        print_line(printer, "{");
        print_line(printer, "const Index first = %s;", columns->first);
        print_segment(&loop, "first", columns->end);
        print_line(printer, "}");
    } else {
        print_segment(&loop, columns->first, columns->end);
    }
    if (!kernel->steps)
        for_each(&loop, &columns->pass->reductions, finish_reduction);
}
