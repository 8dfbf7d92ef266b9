/* The layout that transposes. A block goes through its tile in two phases: along `across`, copying
 * the staged loads to shared memory, and then along `column`, doing the rest of the work.
 *
 *          x, contiguous along `across`         the result, contiguous along `column`
 *              column 0  [a b c]                     across 0  [a d]
 *              column 1  [d e f]                     across 1  [b e]
 *                                                    across 2  [c f]
 *
 * A phase runs in rounds, in each of which a thread has a few slots. A line is a run along the
 * phase's contiguous axis. `near` is the position in a line, within the tile, and `far` counts
 * lines. */
#include "base/integer.h"
#include "codegen/emit/cuda_emitter.h"

enum { WARPS = BLOCK_THREADS / WARP, VECTOR_SLOTS = 4, ELEMENT_SLOTS = 16 };

/* One of the two phases. */
typedef struct {
    const TileAxis *near, *far;
    const char *near_name, *far_name;
    const Index *near_variable, *far_variable;
    Instructions work; /* what the phase needs, of all that varies within the tile */
    int slots;         /* in a round */

    /* For WALK_LINES. A line has a warp, or the whole block if there are too few for that. */
    int line_threads, line_slots, round_lines;
} Phase;

/* The number of elements in a sector of the phase's anchor. */
static int grain(const Phase *phase) {
    return SECTOR_BYTES / dtype_bytes(phase->near->anchor->dtype);
}

static Phase plan_phase(const Emitter *emitter, bool is_across) {
    const TileShape *tiling = &emitter->schedule->tiling;
    const Kernel *kernel = emitter->kernel;
    Phase phase = {&tiling->along, &tiling->across, "column",
                   "across",       kernel->column,  kernel->step};
    if (is_across)
        phase = (Phase){phase.far, phase.near, "across", "column", kernel->step, kernel->column};
    int elements = phase.near->length * phase.far->length, width = phase.near->lanes->width;
    if (phase.near->walk == WALK_LINES) {
        phase.line_threads = phase.far->length < WARPS ? BLOCK_THREADS : WARP;
        phase.line_slots =
            (int)divide_up(phase.near->length + grain(&phase) - 1, phase.line_threads);
        int at_once = BLOCK_THREADS / phase.line_threads;
        int lines = (int)smaller(divide_up(ELEMENT_SLOTS, phase.line_slots),
                                 divide_up(phase.far->length, at_once));
        phase.slots = lines * phase.line_slots;
        phase.round_lines = lines * at_once;
    } else {
        int64_t slots =
            divide_up(elements / width + (width > 1 ? 0 : grain(&phase)), BLOCK_THREADS);
        int64_t rounds = divide_up(slots, width > 1 ? VECTOR_SLOTS : ELEMENT_SLOTS);
        phase.slots = (int)divide_up(slots, rounds);
    }
    return phase;
}

static bool varies_in_tile(const Instruction *instruction) {
    return instruction->variance & (VARIES_BY_COLUMN | VARIES_BY_STEP);
}

/* The `wanted` instructions and their inputs, in order. One that has a substitute needs no
 * inputs. */
static Instructions find_work(const Emitter *emitter, bool *wanted) {
    const Instructions *all = &emitter->kernel->instructions;
    for (int id = all->count - 1; id >= 0; id--)
        for (int i = 0; wanted[id] && !emitter->substitutes[id] && i < all->items[id]->inputs.count;
             i++)
            wanted[all->items[id]->inputs.items[i]->id] = true;
    Instructions work = {0};
    for (int id = 0; id < all->count; id++)
        if (wanted[id] && varies_in_tile(all->items[id]))
            PUSH(emitter->arena, &work, all->items[id]);
    return work;
}

/* ---- Shared memory ------------------------------------------------------------------------ */

static const char *tile_element(Emitter *emitter, const Instruction *load, const char *across,
                                const char *column) {
    const TileShape *tiling = &emitter->schedule->tiling;
    bool is_inner = tile_is_across_inner(tiling);
    const char *place = arena_format(emitter->arena, "%s * %d + %s", is_inner ? column : across,
                                     tile_pitch(tiling, load), is_inner ? across : column);
    if (tile_is_banked(tiling))
        place = arena_format(emitter->arena, "banked<%s>(%s)", type_text(load->dtype), place);
    return arena_format(emitter->arena, "%s_tile[%s]", instruction_text(&emitter->printer, load),
                        place);
}

static void declare_tile(Emitter *emitter, const Instruction *load) {
    const TileShape *tiling = &emitter->schedule->tiling;
    const char *type = type_text(load->dtype), *name = instruction_text(&emitter->printer, load);
    int lines = tile_is_across_inner(tiling) ? tiling->along.length : tiling->across.length;
    if (!tile_is_banked(tiling))
        print_line(&emitter->printer, "__shared__ %s %s_tile[%d];", type, name,
                   lines * tile_pitch(tiling, load));
    else
        print_line(&emitter->printer, "__shared__ %s %s_tile[banked<%s>(%d)];", type, name, type,
                   lines * tile_pitch(tiling, load));
}

/* ---- Walks -------------------------------------------------------------------------------- */

/* How far into its sector the anchor is at the start of a line, or of a whole run. */
static const char *skew_text(Emitter *emitter, const Phase *phase) {
    IndexPool *pool = emitter->kernel->indices;
    const Size *minus_one = size_constant(pool->sizes, -1);
    const Index *start =
        index_add(pool, phase->near->anchor->index, phase->near_variable, minus_one);
    const char *first = arena_format(emitter->arena, "first_%s", phase->near_name);
    if (phase->near->walk == WALK_WHOLE) {
        const Size *stride = index_stride(pool, start, phase->far_variable);
        if (stride != phase->near->extent)
            return "0";
        start = index_add(pool, start, phase->far_variable,
                          size_multiply(pool->sizes, stride, minus_one));
        first = arena_format(emitter->arena, "first_%s * %s", phase->far_name,
                             extent_text(&emitter->printer, stride));
    }
    return arena_format(emitter->arena, "(%s + %s) & %d", index_text(&emitter->printer, start),
                        first, grain(phase) - 1);
}

static void open_rounds(Emitter *emitter, const Phase *phase) {
    Printer *printer = &emitter->printer;
    const char *end = arena_format(emitter->arena, "%s_count", phase->far_name);
    int round = phase->slots * BLOCK_THREADS;
    print_line(printer, "{");
    if (phase->near->walk == WALK_LINES) {
        round = phase->round_lines;
    } else if (phase->near->walk == WALK_VECTORS) {
        end = arena_format(emitter->arena, "%s * %d", end,
                           phase->near->length / phase->near->lanes->width);
    } else {
        print_line(printer, "const int skew = %s;", skew_text(emitter, phase));
        end = arena_format(emitter->arena, "%s * %s_count + skew", end, phase->near_name);
    }
    print_line(printer, "#pragma unroll 1");
    print_line(printer, "for (int start = 0; start < %s; start += %d) {", end, round);
}

static void close_rounds(Emitter *emitter) {
    print_line(&emitter->printer, "}");
    print_line(&emitter->printer, "}");
}

/* Computes `far` for each slot, and `near` too unless the walk is WALK_LINES. There a slot is one
 * `piece` of a line. */
static void open_lines(Emitter *emitter, const Phase *phase) {
    Printer *printer = &emitter->printer;
    const TileAxis *near = phase->near;
    int width = near->lanes->width;
    print_line(printer, "#pragma unroll");
    if (near->walk == WALK_LINES) {
        print_line(printer, "for (int line = 0; line < %d; line++) {",
                   phase->slots / phase->line_slots);
        print_line(printer, "const int far = computed_once(start + line * %d + threadIdx.x / %d);",
                   BLOCK_THREADS / phase->line_threads, phase->line_threads);
        return;
    }
    print_line(printer, "for (int slot = 0; slot < %d; slot++) {", phase->slots);
    if (near->walk == WALK_VECTORS) {
        print_line(printer, "const u32 place = start + slot * %d + threadIdx.x;", BLOCK_THREADS);
        print_line(printer, "const int far = place / %d, near = place %% %d * %d;",
                   near->length / width, near->length / width, width);
    } else {
        print_line(printer, "const int place = start + slot * %d + threadIdx.x - skew;",
                   BLOCK_THREADS);
        print_line(printer, "if (place < 0) continue;");
        print_line(printer, "const int far = %s, near = place - far * %s_count;",
                   quotient_text(emitter, "place", near->extent), phase->near_name);
    }
}

/* Opens the loop over a round's slots, and does the work that is the same all along a line. */
static void open_slots(Emitter *emitter, const Phase *phase) {
    Printer *printer = &emitter->printer;
    open_lines(emitter, phase);
    print_line(printer, "if (far >= %s_count) continue;", phase->far_name);
    print_line(printer, "const Index %s = first_%s + far;", phase->far_name, phase->far_name);
    for (int i = 0; i < phase->work.count; i++)
        if (!(phase->work.items[i]->variance & phase->near_variable->variance))
            emit_instruction(emitter, phase->work.items[i]);
    if (phase->near->walk == WALK_LINES) {
        print_line(printer, "const int nearest = computed_once(threadIdx.x %% %d - (%s));",
                   phase->line_threads, skew_text(emitter, phase));
        print_line(printer, "#pragma unroll");
        print_line(printer, "for (int piece = 0; piece < %d; piece++) {", phase->line_slots);
        print_line(printer, "const int slot = line * %d + piece, near = nearest + piece * %d;",
                   phase->line_slots, phase->line_threads);
    }
    if (phase->near->walk != WALK_WHOLE)
        print_line(printer, "if ((u32)near >= (u32)%s_count) continue;", phase->near_name);
}

static void close_slots(Emitter *emitter, const Phase *phase) {
    print_line(&emitter->printer, "}");
    if (phase->near->walk == WALK_LINES)
        print_line(&emitter->printer, "}");
}

/* The part of the phase's work that varies along a line. */
static Instructions work_along_lines(const Emitter *emitter, const Phase *phase) {
    Instructions rest = {0};
    for (int i = 0; i < phase->work.count; i++)
        if (phase->work.items[i]->variance & phase->near_variable->variance)
            PUSH(emitter->arena, &rest, phase->work.items[i]);
    return rest;
}

/* ---- The two phases ----------------------------------------------------------------------- */

static void emit_fetch(Emitter *emitter, const Instruction *load, int width) {
    Printer *printer = &emitter->printer;
    const char *name = instruction_text(printer, load);
    if (width == 1) {
        emit_instruction(emitter, load);
        print_line(printer, "%s_slots[slot].at[0] = %s;", name, name);
    } else {
        print_line(printer, "%s_slots[slot] = %s;", name,
                   guarded_load_text(emitter, load, "load", emitter->schedule->tiling.across.lanes,
                                     address_text(printer, load, "column")));
    }
}

/* A thread issues all of a round's loads before it writes the first to shared memory. */
static void emit_staging(Emitter *emitter) {
    Printer *printer = &emitter->printer;
    const TileShape *tiling = &emitter->schedule->tiling;
    const Instructions *staged = &tiling->staged;
    int width = tiling->across.lanes->width;
    bool *wanted = NEW_ARRAY(emitter->arena, bool, emitter->kernel->instructions.count);
    for (int i = 0; i < staged->count; i++)
        wanted[staged->items[i]->id] = true;
    Phase phase = plan_phase(emitter, true);
    phase.work = find_work(emitter, wanted);

    open_rounds(emitter, &phase);
    for (int i = 0; i < staged->count; i++)
        print_line(printer, "Vector<%s, %d> %s_slots[%d];", type_text(staged->items[i]->dtype),
                   width, instruction_text(printer, staged->items[i]), phase.slots);
    open_slots(emitter, &phase);
    print_line(printer, "const Index across = first_across + near;");
    Instructions rest = work_along_lines(emitter, &phase);
    for (int i = 0; i < rest.count; i++) {
        if (instructions_contain(&tiling->staged, rest.items[i]))
            emit_fetch(emitter, rest.items[i], width);
        else
            emit_instruction(emitter, rest.items[i]);
    }
    close_slots(emitter, &phase);

    open_slots(emitter, &phase);
    print_line(printer, "#pragma unroll");
    print_line(printer, "for (int lane = 0; lane < %d; lane++) {", width);
    for (int i = 0; i < staged->count; i++)
        print_line(printer, "%s = %s_slots[slot].at[lane];",
                   tile_element(emitter, staged->items[i], "(near + lane)", "far"),
                   instruction_text(printer, staged->items[i]));
    print_line(printer, "}");
    close_slots(emitter, &phase);
    close_rounds(emitter);
}

static void emit_results(Emitter *emitter) {
    const Kernel *kernel = emitter->kernel;
    const Instructions *staged = &emitter->schedule->tiling.staged;
    for (int i = 0; i < staged->count; i++) {
        const Instruction *load = staged->items[i];
        bool by_lane = emitter->schedule->width > 1 &&
                       emitter->schedule->lanes->patterns[load->id] != LANES_UNIFORM;
        emitter->substitutes[load->id] =
            tile_element(emitter, load, "far", by_lane ? "(near + lane)" : "near");
    }
    bool *wanted = NEW_ARRAY(emitter->arena, bool, kernel->instructions.count);
    for (int id = 0; id < kernel->instructions.count; id++)
        wanted[id] = instruction_has_effect(kernel->instructions.items[id]);
    Phase phase = plan_phase(emitter, false);
    phase.work = find_work(emitter, wanted);

    open_rounds(emitter, &phase);
    open_slots(emitter, &phase);
    print_line(&emitter->printer, "const Index first = first_column + near;");
    emit_vector(emitter, &(Pass){.body = work_along_lines(emitter, &phase)}, "slot");
    close_slots(emitter, &phase);
    close_rounds(emitter);
}

/* Declares the tile's start and length on one axis, which is the lowest digit of `tile`. Returns
 * the remaining digits. */
static const char *emit_bounds(Emitter *emitter, const TileAxis *axis, const char *name,
                               const char *tile) {
    Printer *printer = &emitter->printer;
    SizePool *sizes = emitter->kernel->indices->sizes;
    const char *extent = extent_text(printer, axis->extent);
    if (axis->walk == WALK_WHOLE) {
        print_line(printer, "const Index first_%s = 0;", name);
        print_line(printer, "const int %s_count = %s;", name, extent);
        return tile;
    }
    const Size *tiles = size_add(sizes, axis->extent, size_constant(sizes, axis->length - 1));
    tiles = size_divide(sizes, tiles, size_constant(sizes, axis->length));
    print_line(printer, "const Index first_%s = %s * %d;", name,
               remainder_text(emitter, tile, tiles), axis->length);
    if (size_exact_quotient(sizes, axis->extent, size_constant(sizes, axis->length)))
        print_line(printer, "const int %s_count = %d;", name, axis->length);
    else
        print_line(printer, "const int %s_count = min(%s - first_%s, (Index)%d);", name,
                   arena_format(emitter->arena, "(Index)%s", extent), name, axis->length);
    return quotient_text(emitter, tile, tiles);
}

void emit_tiles_layout(Emitter *emitter) {
    Printer *printer = &emitter->printer;
    const TileShape *tiling = &emitter->schedule->tiling;
    const char *tile = emit_bounds(emitter, &tiling->along, "column", "blockIdx.x");
    tile = emit_bounds(emitter, &tiling->across, "across", tile);
    print_line(printer, "const Index row = %s;", tile);
    const Instructions *before = &kernel_passes(emitter->kernel, false).passes.items->preheader;
    for (int i = 0; i < before->count; i++)
        if (!varies_in_tile(before->items[i]))
            emit_instruction(emitter, before->items[i]);
    for (int i = 0; i < tiling->staged.count; i++)
        declare_tile(emitter, tiling->staged.items[i]);
    emit_staging(emitter);
    print_line(printer, "__syncthreads();");
    emit_results(emitter);
}
