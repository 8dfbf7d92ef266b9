/* The layouts in which threads do not cooperate. Neighbouring threads take neighbouring vectors, so
 * each warp's access is coalesced. In an outer reduction, a thread then loops over all the steps
 * for its vector. */
#include "codegen/emit/cuda_emitter.h"

enum {
    STEP_UNROLLING = 8,  /* there are few threads, so each must keep several loads in flight */
    MAX_UNROLLED = 16,   /* steps that are all unrolled, as a 3 x 3 window's are */
    MAX_PLAIN_SUM = 256, /* terms that are added in order; more are compensated */
};

/* ---- Outer reductions --------------------------------------------------------------------- */

static void open_lanes(Emitter *emitter) {
    print_line(&emitter->printer, "#pragma unroll");
    print_line(&emitter->printer, "for (int lane = 0; lane < %d; lane++) {",
               emitter->schedule->width);
}

/* If the steps are a 2-D window, the length of its lines: the modulus of the step's lowest digit,
 * if that is small. Otherwise 0. */
static int window_line(const Kernel *kernel) {
    for (int id = 0; id < kernel->instructions.count && size_is_constant(kernel->steps); id++) {
        const IndexAtom *digit = kernel->instructions.items[id]->atom;
        if (digit && digit->base == kernel->step && size_is(digit->divisor, 1) &&
            size_is_constant(digit->modulus) && digit->modulus->constant <= MAX_UNROLLED &&
            kernel->steps->constant % digit->modulus->constant == 0)
            return (int)digit->modulus->constant;
    }
    return 0;
}

static void emit_step(Emitter *emitter, const Pass *pass) {
    emit_instructions(emitter, &pass->each_step);
    emit_vector(emitter, pass, "0");
    print_line(&emitter->printer, "}");
}

/* A line at a time, unrolled, so that the step's digits need no division. */
static void emit_window(Emitter *emitter, const Pass *pass, int line) {
    Printer *printer = &emitter->printer;
    const Kernel *kernel = emitter->kernel;
    for (int id = 0; id < kernel->instructions.count; id++) {
        const IndexAtom *digit = kernel->instructions.items[id]->atom;
        if (digit && digit->base == kernel->step && size_is(digit->divisor, 1) &&
            size_is(digit->modulus, line))
            emitter->substitutes[id] = "within";
        if (digit && digit->base == kernel->step && size_is(digit->divisor, line) &&
            !digit->modulus)
            emitter->substitutes[id] = "line";
    }
    print_line(printer, "#pragma unroll 1");
    print_line(printer, "for (int line = 0; line < %s / %d; line++) {",
               extent_text(printer, kernel->steps), line);
    print_line(printer, "#pragma unroll");
    print_line(printer, "for (int within = 0; within < %d; within++) {", line);
    print_line(printer, "const Index step = line * %d + within;", line);
    emit_step(emitter, pass);
    print_line(printer, "}");
}

static bool is_compensated(const Emitter *emitter, const Instruction *reduction) {
    return reduction->op == OP_ADD && dtype_is_float(reduction->dtype) &&
           size_range(emitter->kernel->steps).high > MAX_PLAIN_SUM;
}

/* A few steps at a time are added plainly, and those sums with Kahan compensation. */
static void emit_long_outer_pass(Emitter *emitter, const Pass *pass) {
    Printer *printer = &emitter->printer;
    const char *steps = extent_text(printer, emitter->kernel->steps);
    Instructions sums = {0};
    for (int i = 0; i < pass->reductions.count; i++)
        if (is_compensated(emitter, pass->reductions.items[i]))
            PUSH(emitter->arena, &sums, pass->reductions.items[i]);
    for (int i = 0; i < sums.count; i++)
        print_line(printer, "Compensated<%s> %s_sum[%d] = {};", type_text(sums.items[i]->dtype),
                   instruction_text(printer, sums.items[i]), emitter->schedule->width);
    print_line(printer, "#pragma unroll 1");
    print_line(printer, "for (Index start = 0; start < %s; start += %d) {", steps, STEP_UNROLLING);
    print_line(printer, "const Index end = min(start + %d, (Index)%s);", STEP_UNROLLING, steps);
    print_line(printer, "#pragma unroll %d", STEP_UNROLLING);
    print_line(printer, "for (Index step = start; step < end; step++) {");
    emit_step(emitter, pass);
    open_lanes(emitter);
    for (int i = 0; i < sums.count; i++) {
        const char *name = instruction_text(printer, sums.items[i]);
        print_line(printer,
                   "%s_carried[lane] = add_compensated(%s_sum[lane], %s_carried[lane], end == %s);",
                   name, name, name, steps);
    }
    print_line(printer, "}");
    print_line(printer, "}");
}

static void emit_outer_pass(Emitter *emitter, const Pass *pass) {
    Printer *printer = &emitter->printer;
    const Size *steps = emitter->kernel->steps;
    bool is_long = false, is_short = size_is_constant(steps) && steps->constant <= MAX_UNROLLED;
    for (int i = 0; i < pass->reductions.count; i++)
        is_long |= is_compensated(emitter, pass->reductions.items[i]);
    if (!pass->has_steps) {
        print_line(printer, "{");
        emit_step(emitter, pass);
    } else if (is_long) {
        emit_long_outer_pass(emitter, pass);
    } else if (!is_short && steps->constant <= MAX_PLAIN_SUM && window_line(emitter->kernel)) {
        emit_window(emitter, pass, window_line(emitter->kernel));
    } else {
        print_line(printer, "#pragma unroll %d", is_short ? MAX_UNROLLED : STEP_UNROLLING);
        print_line(printer, "for (Index step = 0; step < %s; step++) {",
                   extent_text(printer, steps));
        emit_step(emitter, pass);
    }
}

static void emit_outer_reduction(Emitter *emitter, const Passes *all) {
    Printer *printer = &emitter->printer;
    for (int i = 0; i < all->carried.count; i++) {
        print_line(printer, "%s %s_carried[%d];", type_text(all->carried.items[i]->dtype),
                   instruction_text(printer, all->carried.items[i]), emitter->schedule->width);
        open_lanes(emitter);
        print_accumulator_start(printer, all->carried.items[i], "lane");
        print_line(printer, "}");
    }
    for (int i = 0; i < all->passes.count; i++)
        emit_outer_pass(emitter, &all->passes.items[i]);
}

/* ---- Layouts ------------------------------------------------------------------------------ */

/* Finding where a row's vectors are takes some work, so each warp has several slots of them. */
static void emit_peeled_row(Emitter *emitter, const Pass *pass) {
    Printer *printer = &emitter->printer;
    print_line(printer, "const int team = %d, member = threadIdx.x %% team;", WARP);
    print_line(printer, "const Index start = (place - member) * %d;", emitter->schedule->slots);
    emit_peeling(emitter);
    emit_member_work(emitter, pass);
}

void emit_own_vector(Emitter *emitter) {
    const Kernel *kernel = emitter->kernel;
    Passes all = kernel->steps ? outer_reduction_passes(kernel) : kernel_passes(kernel, false);
    emit_instructions(emitter, &all.passes.items->preheader);
    if (emitter->schedule->is_peeled)
        emit_peeled_row(emitter, all.passes.items);
    else if (kernel->steps)
        emit_outer_reduction(emitter, &all);
    else
        emit_vector(emitter, all.passes.items, "0");
}

void emit_vectors_layout(Emitter *emitter) {
    Printer *printer = &emitter->printer;
    const Kernel *kernel = emitter->kernel;
    const Schedule *schedule = emitter->schedule;
    bool is_flat = size_is(kernel->rows, 1);
    print_line(printer, "const Index %s = (Index)blockIdx.x * %d + (Index)threadIdx.x;",
               is_flat ? "place" : "thread", BLOCK_THREADS);
    if (!is_flat) {
        const Size *threads = schedule->row_threads;
        print_line(printer, "const Index row = %s;", quotient_text(emitter, "thread", threads));
        print_line(printer, "const Index place = %s;", remainder_text(emitter, "thread", threads));
        print_line(printer, "if (row >= %s) return;", extent_text(printer, kernel->rows));
    }
    if (!schedule->is_peeled)
        print_line(printer, "const Index first = place * %d;", schedule->width);
    if (!schedule->is_peeled && is_flat)
        print_line(printer, "if (first >= %s) return;", extent_text(printer, kernel->columns));

    emit_own_vector(emitter);
}

void emit_serial_layout(Emitter *emitter) {
    Printer *printer = &emitter->printer;
    const Pass *pass = kernel_passes(emitter->kernel, false).passes.items;
    print_line(printer, "const Index row = (Index)blockIdx.x * %d + (Index)threadIdx.x;",
               BLOCK_THREADS);
    print_line(printer, "if (row >= %s) return;", extent_text(printer, emitter->kernel->rows));
    emit_instructions(emitter, &pass->preheader);
    print_scan_starts(printer, &pass->body);
    print_line(printer, "for (Index column = 0; column < %s; column++) {",
               extent_text(printer, emitter->kernel->columns));
    emit_element(emitter, pass, "0");
    print_line(printer, "}");
}
