/* The layout in which a block works on a slab of rows in shared memory. Inside the loop, each such
 * tensor's name is shadowed by an Excerpt that points into its slab, so the code for a vector is
 * the same as in any other layout. */
#include "codegen/emit/cuda_emitter.h"

static int capacity(const Schedule *schedule, Slab slab) {
    return slab.before + schedule->slab_rows * slab.pitch + slab.after;
}

/* Also declares the slab's first element in the tensor, and its length. */
static void declare_slab(Emitter *emitter, Slab slab) {
    Printer *printer = &emitter->printer;
    const char *name = pointer_text(printer, slab.access);
    const Size *all = shape_count(emitter->kernel->indices->sizes, &slab.access->value->shape);
    print_line(printer, "alignas(%d) __shared__ %s %s_slab[%d];", VECTOR_BYTES,
               type_text(slab.access->dtype), name, capacity(emitter->schedule, slab));
    print_line(printer, "const Index %s_first = max(first_row * %d - %d, (Index)0);", name,
               slab.pitch, slab.before);
    print_line(printer, "const Index %s_count = min(end_row * %d + %d, (Index)%s) - %s_first;",
               name, slab.pitch, slab.after, extent_text(printer, all), name);
}

static void emit_moves(Emitter *emitter, InstructionKind kind) {
    Printer *printer = &emitter->printer;
    const Schedule *schedule = emitter->schedule;
    for (int i = 0; i < schedule->slabs.count; i++) {
        Slab slab = schedule->slabs.items[i];
        if (slab.access->kind != kind)
            continue;
        const char *name = pointer_text(printer, slab.access);
        const char *near = arena_format(emitter->arena, "%s_slab", name);
        const char *far = arena_format(emitter->arena, "&%s[%s_first]", name, name);
        print_line(printer, "copy_run<%d, %d>(%s, %s, max(%s_count, (Index)0));", BLOCK_THREADS,
                   capacity(schedule, slab), kind == INSTRUCTION_LOAD ? near : far,
                   kind == INSTRUCTION_LOAD ? far : near, name);
    }
}

static void emit_work(Emitter *emitter) {
    Printer *printer = &emitter->printer;
    const Schedule *schedule = emitter->schedule;
    const char *vectors = extent_text(printer, schedule->row_threads);
    print_line(
        printer,
        "for (u32 place = threadIdx.x; place < (u32)(end_row - first_row) * %s; place += %d) {",
        vectors, BLOCK_THREADS);
    for (int i = 0; i < schedule->slabs.count; i++) {
        Slab slab = schedule->slabs.items[i];
        const char *name = pointer_text(printer, slab.access);
        print_line(printer, "const Excerpt<%s, Index> %s = {%s_slab, %s_first};",
                   type_text(slab.access->dtype), name, name, name);
    }
    print_line(printer, "const Index row = first_row + place / %s, first = place %% %s * %d;",
               vectors, vectors, schedule->width);
    emit_own_vector(emitter);
    print_line(printer, "}");
}

void emit_slabs_layout(Emitter *emitter) {
    Printer *printer = &emitter->printer;
    const Schedule *schedule = emitter->schedule;
    print_line(printer, "const Index first_row = (Index)blockIdx.x * %d;", schedule->slab_rows);
    print_line(printer, "const Index end_row = min((Index)%s, first_row + %d);",
               extent_text(printer, schedule->rows), schedule->slab_rows);
    for (int i = 0; i < schedule->slabs.count; i++)
        declare_slab(emitter, schedule->slabs.items[i]);
    emit_moves(emitter, INSTRUCTION_LOAD);
    print_line(printer, "__syncthreads();");
    emit_work(emitter);
    print_line(printer, "__syncthreads();");
    emit_moves(emitter, INSTRUCTION_STORE);
}
