/* A kernel as a CUDA C++ function. Its indices are 32 bits wide. If some run-time sizes could
 * overflow them, their type is the macro LAUNCH_INDEX, and a launch with such sizes compiles the
 * function again with 64-bit indices. */
#include <math.h>

#include "codegen/emit/cuda_emitter.h"

static double magnitude(const Size *size) {
    SizeRange range = size_range(size);
    return fmax(fabs((double)range.low), fabs((double)range.high));
}

/* Ends the bound whose terms start at `first`, and drops it if it can never overflow. */
static void close_span(Schedule *schedule, int first) {
    double most = 0;
    for (int i = first; i < schedule->index_spans.count; i++)
        most += magnitude(schedule->index_spans.items[i].stride) *
                magnitude(schedule->index_spans.items[i].extent);
    schedule->index_spans.items[schedule->index_spans.count - 1].is_last = true;
    if (most <= MAX_NARROW_INDEX)
        schedule->index_spans.count = first;
}

static void add_span(Arena *arena, Schedule *schedule, const Size *stride, const Size *extent) {
    PUSH(arena, &schedule->index_spans, (IndexSpan){stride, extent});
    close_span(schedule, schedule->index_spans.count - 1);
}

static void find_index_spans(const Emitter *emitter, Schedule *schedule) {
    const Kernel *kernel = emitter->kernel;
    Arena *arena = emitter->arena;
    const Size *one = size_constant(kernel->indices->sizes, 1);
    const Size *each[] = {kernel->rows, kernel->columns, kernel->steps, kernel->group->count};
    for (int i = 0; i < COUNT_OF(each); i++)
        add_span(arena, schedule, each[i] ? each[i] : one, one);
    if (schedule->layout == LAYOUT_VECTORS)
        add_span(arena, schedule, kernel->rows, schedule->row_threads);

    const KernelArguments *arguments = &emitter->printer.arguments;
    for (int i = 0; i < arguments->count; i++)
        if (arguments->items[i].size)
            add_span(arena, schedule, arguments->items[i].size, one);

    Map seen = {arena};
    for (int id = 0; id < kernel->instructions.count; id++) {
        const Index *index = kernel->instructions.items[id]->index;
        if (!index || map_get(&seen, &index, sizeof index))
            continue;
        map_put(&seen, &index, sizeof index, schedule);
        int first = schedule->index_spans.count;
        PUSH(arena, &schedule->index_spans, (IndexSpan){index->offset, one});
        for (const IndexTerm *term = index->terms; term < index->terms + index->count; term++)
            PUSH(arena, &schedule->index_spans, (IndexSpan){term->stride, term->atom->extent});
        close_span(schedule, first);
    }
}

static int max_threads(const Schedule *schedule) {
    if (schedule->layout != LAYOUT_ROWS)
        return BLOCK_THREADS;
    int team = schedule_team(schedule, size_range(schedule->columns).high);
    return team > BLOCK_THREADS ? team : BLOCK_THREADS;
}

KernelVariant emit_cuda(const Kernel *kernel, const Schedule *schedule) {
    static void (*const layouts[])(Emitter *) = {[LAYOUT_VECTORS] = emit_vectors_layout,
                                                 [LAYOUT_ROWS] = emit_rows_layout,
                                                 [LAYOUT_SERIAL] = emit_serial_layout,
                                                 [LAYOUT_TILES] = emit_tiles_layout,
                                                 [LAYOUT_SLABS] = emit_slabs_layout};
    Emitter emitter = emitter_new(schedule);
    layouts[schedule->layout](&emitter);

    KernelVariant variant = {.schedule = *schedule};
    find_index_spans(&emitter, &variant.schedule);
    const char *index_type = variant.schedule.index_spans.count ? "LAUNCH_INDEX" : "i32";
    const char *parameters = print_parameters(&emitter.printer, index_type, ",\n        ");
    variant.arguments = emitter.printer.arguments;
    variant.text =
        arena_format(kernel->arena,
                     "extern \"C\" __global__ void __launch_bounds__(%d) " NAME_MARK
                     "(\n        %s) {\n    typedef %s Index;\n%s}\n",
                     max_threads(schedule), parameters, index_type, emitter.printer.text.bytes);
    return variant;
}
