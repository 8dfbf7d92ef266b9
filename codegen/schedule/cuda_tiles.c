/* The variants of an elementwise CUDA kernel that transposes.
 *
 * As one flat row, such a kernel has a load whose stride is 1 in a higher digit of the position.
 * For images from [batch, 64 channels, 196 pixels] to channels-last, that is
 *
 *     x[position / 12544 * 12544 + position % 64 * 196 + position / 64 % 196]
 *
 * So it is rebuilt over [row, across, column] = [batch, 196, 64], where the load is contiguous
 * along `across` and the stores along `column`. A block then takes a tile of those two axes, and
 * "stages" the load through shared memory. The tile grows until it keeps enough loads in flight, or
 * fills shared memory. */
#include "base/integer.h"
#include "codegen/schedule/cuda_internal.h"

enum {
    MAX_STAGED = 4,
    SMALLEST_MATRIX = 256, /* elements; several smaller ones share a warp's cache lines anyway */
    MAX_TILE_BYTES = 47 << 10, /* with padding: the shared memory that needs no opt-in */
    MIN_TILE_BYTES = 8 << 10,  /* that keep enough loads in flight */
    ALIGNED_LINE_BYTES = 128,
    UNALIGNED_LINE_BYTES = 384, /* at which the sectors that its ends share cost 8% */
    LONGEST_WHOLE = 256,
};

/* What a variant assumes, and guards, about an axis whose extent or strides are run-time sizes. The
 * last two are upper bounds of the extent. */
typedef enum { ASSUME_NOTHING, ASSUME_ALIGNED, ASSUME_THIN = 16, ASSUME_SHORT = 128 } Assumption;

/* ---- Finding the axes --------------------------------------------------------------------- */

static bool has_stride(const Kernel *kernel, const Instruction *access, const Index *variable,
                       const Size *wanted) {
    return index_stride(kernel->indices, access->index, variable) == wanted;
}

static bool is_staged(const Kernel *kernel, const Instruction *load) {
    const Size *one = size_constant(kernel->indices->sizes, 1);
    return load->kind == INSTRUCTION_LOAD && load->index->variance & VARIES_BY_COLUMN &&
           has_stride(kernel, load, kernel->step, one) &&
           !has_stride(kernel, load, kernel->column, one);
}

/* The kernel over the axes that `digit` of its flat position divides it into, or NULL. */
static Kernel *build_across(const Kernel *flat, const IndexAtom *digit) {
    SizePool *sizes = flat->indices->sizes;
    const Size *lines = size_exact_quotient(sizes, flat->columns, digit->divisor);
    const Size *across = digit->modulus ? digit->modulus : lines;
    const Size *rows = lines ? size_exact_quotient(sizes, lines, across) : NULL;
    if (!rows || size_range(size_multiply(sizes, across, digit->divisor)).high < SMALLEST_MATRIX)
        return NULL;
    Arrangement arrangement = {rows, digit->divisor, NULL, 1, .across = across};
    Kernel *kernel = kernel_build_as(flat->arena, sizes, flat->group, arrangement);
    bool transposes = false;
    for (int id = 0; id < kernel->instructions.count; id++) {
        const Instruction *access = kernel->instructions.items[id];
        if (access->kind == INSTRUCTION_STORE && !kernel_is_sequential(kernel, access))
            return NULL;
        transposes |= is_staged(kernel, access);
    }
    return transposes ? kernel : NULL;
}

static bool has_strided_load(const Kernel *kernel) {
    for (int id = 0; id < kernel->instructions.count; id++) {
        const Instruction *load = kernel->instructions.items[id];
        if (load->kind == INSTRUCTION_LOAD && load->index->variance & VARIES_BY_COLUMN &&
            !has_stride(kernel, load, kernel->column, size_constant(kernel->indices->sizes, 1)))
            return true;
    }
    return false;
}

/* Whether the index may be a transposition: it has the position's lowest digit with a stride that
 * is not 1, or lacks that digit and has several others. */
static bool crosses(const Kernel *flat, const Index *index) {
    for (const IndexTerm *term = index->terms; term < index->terms + index->count; term++)
        if (term->atom->base == flat->column && size_is(term->atom->divisor, 1))
            return !size_is(term->stride, 1);
    return index->count > 1;
}

static Kernel *find_transposition(const Kernel *kernel) {
    SizePool *sizes = kernel->indices->sizes;
    if (kernel->group->columns || !has_strided_load(kernel))
        return NULL;
    Arrangement row = {size_constant(sizes, 1), kernel->group->count, NULL, 1};
    const Kernel *flat = kernel_build_as(kernel->arena, sizes, kernel->group, row);
    for (int id = 0; id < flat->instructions.count; id++) {
        const Instruction *load = flat->instructions.items[id];
        if (load->kind != INSTRUCTION_LOAD || !crosses(flat, load->index))
            continue;
        for (int i = 0; i < load->index->count; i++) {
            IndexTerm term = load->index->terms[i];
            Kernel *tiled = NULL;
            if (term.atom->base == flat->column && size_is(term.stride, 1) &&
                !size_is(term.atom->divisor, 1))
                tiled = build_across(flat, term.atom);
            if (tiled)
                return tiled;
        }
    }
    return NULL;
}

/* ---- Tiles -------------------------------------------------------------------------------- */

static int staged_bytes(const TileShape *tiling) {
    int bytes = 0;
    for (int i = 0; i < tiling->staged.count; i++)
        bytes += dtype_bytes(tiling->staged.items[i]->dtype);
    return bytes;
}

/* The inner axis is the one with the shorter lines. */
bool tile_is_across_inner(const TileShape *tiling) {
    if (tiling->across.walk == WALK_WHOLE || tiling->along.walk == WALK_WHOLE)
        return tiling->across.walk == WALK_WHOLE;
    return tiling->across.walk == WALK_VECTORS || tiling->along.walk != WALK_VECTORS;
}

bool tile_is_banked(const TileShape *tiling) {
    return tiling->across.walk == WALK_VECTORS || tiling->along.walk == WALK_VECTORS;
}

int tile_pitch(const TileShape *tiling, const Instruction *load) {
    int length = tile_is_across_inner(tiling) ? tiling->across.length : tiling->along.length;
    int word = (int)divide_up(4, dtype_bytes(load->dtype));
    return tile_is_banked(tiling) ? length : (int)(divide_up(length, word) | 1) * word;
}

static bool fits(const TileShape *tiling) {
    int lines = tile_is_across_inner(tiling) ? tiling->along.length : tiling->across.length;
    int bytes = 0;
    for (int i = 0; i < tiling->staged.count; i++) {
        const Instruction *load = tiling->staged.items[i];
        bytes += lines * tile_pitch(tiling, load) * dtype_bytes(load->dtype);
    }
    return bytes + (tile_is_banked(tiling) ? bytes / 8 : 0) <= MAX_TILE_BYTES;
}

/* Vectors along `variable`, if every one of the `accesses` then takes whole sectors; else NULL. */
static const Lanes *whole_sectors(Schedule *schedule, const Instructions *accesses,
                                  const Index *variable, const Size *extent, bool may_assume) {
    const Kernel *kernel = schedule->lanes->kernel;
    int widest = 1;
    for (int i = 0; i < accesses->count; i++)
        widest = (int)larger(widest, dtype_bytes(accesses->items[i]->dtype));
    Lanes *sectors = lanes_find((Lanes){kernel, SECTOR_BYTES / widest, variable, NULL, may_assume});
    bool is_aligned = lanes_divide(sectors, extent);
    for (int i = 0; i < accesses->count; i++)
        is_aligned &= sectors->patterns[accesses->items[i]->id] == LANES_ALIGNED;
    if (!is_aligned)
        return NULL;
    schedule_guard_assumed(schedule, sectors);
    Lanes *vectors = lanes_find((Lanes){kernel, VECTOR_BYTES / widest, variable, NULL, may_assume});
    schedule_guard_assumed(schedule, vectors);
    return vectors;
}

/* Chooses how to traverse one axis, and starts with the smallest tile length that allows it. */
static TileAxis choose_walk(Schedule *schedule, const Instructions *accesses, bool is_across,
                            Assumption assumption) {
    const Kernel *kernel = schedule->lanes->kernel;
    const Index *variable = is_across ? kernel->step : kernel->column;
    TileAxis axis = {WALK_VECTORS, is_across ? kernel->across : kernel->columns,
                     .anchor = accesses->items[0]};
    int bytes = staged_bytes(&schedule->tiling);
    axis.lanes =
        whole_sectors(schedule, accesses, variable, axis.extent, assumption == ASSUME_ALIGNED);
    int64_t longest = size_range(axis.extent).high;
    if (axis.lanes) {
        axis.length = 2 * axis.lanes->width;
        while (2 * axis.length * bytes <= ALIGNED_LINE_BYTES && axis.length < longest)
            axis.length *= 2;
        return axis;
    }
    axis.lanes = lanes_find((Lanes){kernel, 1, variable});
    if (assumption >= ASSUME_THIN && schedule_guard(schedule, axis.extent, 0, assumption))
        longest = smaller(longest, assumption);
    bool is_dense =
        has_stride(kernel, axis.anchor, is_across ? kernel->column : kernel->step, axis.extent);
    bool is_whole =
        longest <=
        (is_dense ? smaller(LONGEST_WHOLE, 2 * (int64_t)LONGEST_WHOLE / larger(bytes, 1)) : WARP);
    axis.walk = is_whole ? WALK_WHOLE : WALK_LINES;
    axis.length = is_whole ? (int)larger(longest, 1) : SECTOR_ELEMENTS;
    return axis;
}

static bool try_growing(TileShape *tiling, TileAxis *axis) {
    int bytes = tiling->across.length * tiling->along.length * staged_bytes(tiling);
    bool has_short_lines = axis->walk == WALK_LINES &&
                           axis->length * dtype_bytes(axis->anchor->dtype) < UNALIGNED_LINE_BYTES;
    const TileAxis *other = axis == &tiling->along ? &tiling->across : &tiling->along;
    bool waits = axis->walk == WALK_VECTORS && other->walk == WALK_LINES &&
                 other->length < size_range(other->extent).high;
    if (axis->walk == WALK_WHOLE || axis->length >= size_range(axis->extent).high || waits ||
        (bytes >= MIN_TILE_BYTES && !has_short_lines))
        return false;
    int length = axis->length;
    axis->length += axis->walk == WALK_LINES ? SECTOR_ELEMENTS : length;
    if (!fits(tiling))
        axis->length = length;
    return axis->length > length;
}

/* False if no tile fits. */
static bool choose_tiling(Schedule *schedule, Assumption across, Assumption along) {
    const Kernel *kernel = schedule->lanes->kernel;
    TileShape *tiling = &schedule->tiling;
    Instructions stores = {0};
    for (int id = 0; id < kernel->instructions.count; id++) {
        Instruction *access = kernel->instructions.items[id];
        if (access->kind == INSTRUCTION_STORE)
            PUSH(kernel->arena, &stores, access);
        else if (is_staged(kernel, access) && tiling->staged.count < MAX_STAGED)
            PUSH(kernel->arena, &tiling->staged, access);
    }
    if (!tiling->staged.count || !stores.count)
        return false;
    tiling->across = choose_walk(schedule, &tiling->staged, true, across);
    tiling->along = choose_walk(schedule, &stores, false, along);
    if (!fits(tiling) && tiling->along.walk == WALK_WHOLE) {
        tiling->along.walk = WALK_LINES;
        tiling->along.length = SECTOR_ELEMENTS;
    }
    for (bool grows = fits(tiling); grows;) {
        grows = try_growing(tiling, &tiling->along);
        grows |= try_growing(tiling, &tiling->across);
    }
    schedule->lanes = tiling->along.lanes;
    schedule->width = schedule->lanes->width;
    return fits(tiling);
}

void add_tile_schedules(const Kernel *kernel, Schedules *schedules) {
    static const Assumption assumptions[][2] = {{ASSUME_ALIGNED, ASSUME_ALIGNED},
                                                {ASSUME_THIN, ASSUME_NOTHING},
                                                {ASSUME_NOTHING, ASSUME_THIN},
                                                {ASSUME_SHORT, ASSUME_NOTHING},
                                                {ASSUME_NOTHING, ASSUME_SHORT}};
    const Kernel *tiled = find_transposition(kernel);
    if (!tiled)
        return;
    Schedule blank = {LAYOUT_TILES, 1, tiled->rows, tiled->columns,
                      lanes_find((Lanes){tiled, 1, tiled->column})};
    Schedule general = blank;
    if (!choose_tiling(&general, ASSUME_NOTHING, ASSUME_NOTHING))
        return;
    for (int i = 0; i < COUNT_OF(assumptions); i++) {
        Schedule variant = blank;
        if (choose_tiling(&variant, assumptions[i][0], assumptions[i][1]) &&
            (variant.tiling.across.walk != general.tiling.across.walk ||
             variant.tiling.along.walk != general.tiling.along.walk) &&
            schedule_for_large_launches(&variant))
            PUSH(kernel->arena, schedules, variant);
    }
    PUSH(kernel->arena, schedules, general);
}
