/* A kernel as C loops that clang vectorises. The runtime divides the rows and columns into tiles,
 * and calls the function once for each. A kernel that reduces along its rows becomes
 *
 *     for each row of the tile
 *         for each pass
 *             the preheader
 *             for each column: the body (see cpu_loop.c)
 *
 * Carried values go to a scratch row, which stays in cache between passes. An outer reduction
 * instead takes a strip of columns through all its steps. */
#include "base/integer.h"
#include "codegen/emit/cpu_loop.h"
#include "codegen/emit/cpu_transpose.h"
#include "codegen/emit/emit.h"
#include "codegen/schedule/cpu_passes.h"

/* Up to this length, a row is not split among threads: a constant trip count is worth more. */
enum { LONGEST_WHOLE_ROW = 8192 };

enum { EXP_WORK = 16 }; /* in plain ops */

/* An outer reduction takes as many columns at a time as keeps its accumulators in the first-level
 * cache. */
enum { ACCUMULATOR_BYTES = 16384, MIN_ACCUMULATED_COLUMNS = 16 };

/* An outer reduction adds in order, so a long one flushes its sums to f64 totals after every block
 * of steps. */
enum { MAX_PLAIN_STEPS = 512, STEP_BLOCK = 128 };

static void print_instructions(Printer *printer, const Instructions *instructions) {
    for (int i = 0; i < instructions->count; i++)
        print_instruction(printer, instructions->items[i]);
}

static void close_loops(Printer *printer, int count) {
    while (count--)
        print_line(printer, "}");
}

static bool has_long_rows(const Kernel *kernel) {
    return size_range(kernel->columns).high >= 2 * (int64_t)BLOCK && !kernel->group->serial;
}

/* ---- Rows --------------------------------------------------------------------------------- */

/* Passes over carried values leave memory idle, so the one with the most arithmetic prefetches the
 * next row. */
static int busiest_pass(const Passes *all) {
    int busiest = 0, most = 0;
    for (int number = 1; number < all->passes.count; number++) {
        const Instructions *loop = &all->passes.items[number].body;
        int work = 0;
        for (int i = 0; i < loop->count; i++)
            work += loop->items[i]->kind == INSTRUCTION_MAP && loop->items[i]->op == OP_EXP
                        ? EXP_WORK
                        : 1;
        if (work > most) {
            busiest = number;
            most = work;
        }
    }
    return busiest;
}

/* `columns` has the settings that all the loops share. */
static void print_passes(Printer *printer, const Passes *all, ColumnLoop columns) {
    const Kernel *kernel = printer->kernel;
    for (int number = 0; number < all->passes.count; number++) {
        ColumnLoop loop = columns;
        loop.pass = &all->passes.items[number];
        print_instructions(printer, &loop.pass->preheader);
        if (!loop.pass->body.count && !loop.pass->reductions.count)
            continue;
        /* A first pass that only reduces is not cut into blocks, so that its sums stay in
         * registers. */
        bool gains = number || !loop.pass->reductions.count || loop_streams(kernel, &loop);
        if (has_long_rows(kernel) && !loop.staged && number == busiest_pass(all) && gains) {
            loop.fetched = all->passes.items;
            loop.along = number ? kernel->row : NULL;
        }
        print_column_loop(printer, &loop);
    }
}

/* ---- Outer reductions --------------------------------------------------------------------- */

static bool has_total(const Kernel *kernel, const Instruction *carried) {
    return carried->kind == INSTRUCTION_REDUCE && carried->op == OP_ADD &&
           dtype_is_float(carried->dtype) && size_range(kernel->steps).high > MAX_PLAIN_STEPS;
}

static void print_steps(Printer *printer, const ColumnLoop *loop, const char *first,
                        const char *end) {
    print_line(printer, "for (Index step = %s; step < %s; step++) {", first, end);
    print_instructions(printer, &loop->pass->each_step);
    print_column_loop(printer, loop);
    print_line(printer, "}");
}

static void print_blocks_of_steps(Printer *printer, const ColumnLoop *loop, const Strings *sums) {
    const char *steps = extent_text(printer, printer->kernel->steps);
    for (int i = 0; i < sums->count; i++)
        print_line(printer, "f64 %s_total[%d];", sums->items[i], (int)larger(loop->max, 1));
    print_line(printer, "for (Index block = 0; block < %s; block += %d) {", steps, STEP_BLOCK);
    print_line(printer, "const Index stop = smaller(block + %d, %s);", STEP_BLOCK, steps);
    print_steps(printer, loop, "block", "stop");
    for (int i = 0; i < sums->count; i++)
        print_line(printer,
                   "add_to_totals(%s_total, %s_carried, right - left, block == 0, stop == %s);",
                   sums->items[i], sums->items[i], steps);
    print_line(printer, "}");
}

static void print_outer_pass(Printer *printer, const Pass *pass, int width) {
    const Kernel *kernel = printer->kernel;
    ColumnLoop loop = {pass, "left", "right", smaller(width, size_range(kernel->columns).high)};
    if (!pass->has_steps) {
        print_instructions(printer, &pass->each_step);
        print_column_loop(printer, &loop);
        return;
    }
    if (has_long_rows(kernel)) {
        loop.fetched = pass;
        loop.along = kernel->step;
    }
    Strings sums = {0};
    for (int i = 0; i < pass->reductions.count; i++)
        if (has_total(kernel, pass->reductions.items[i]))
            PUSH(kernel->arena, &sums, instruction_text(printer, pass->reductions.items[i]));
    if (sums.count)
        print_blocks_of_steps(printer, &loop, &sums);
    else
        print_steps(printer, &loop, "0", extent_text(printer, kernel->steps));
}

static void print_outer_reduction(Printer *printer, ColumnLoop columns) {
    Passes all = outer_reduction_passes(printer->kernel);
    int bytes = 0;
    for (int i = 0; i < all.carried.count; i++)
        bytes += dtype_bytes(all.carried.items[i]->dtype);
    int width = ACCUMULATOR_BYTES;
    while (width > MIN_ACCUMULATED_COLUMNS && width * bytes > ACCUMULATOR_BYTES)
        width /= 2;

    print_instructions(printer, &all.passes.items->preheader);
    print_line(printer, "for (Index left = %s; left < %s; left += %d) {", columns.first,
               columns.end, width);
    print_line(printer, "const Index right = smaller(left + %d, %s);", width, columns.end);
    for (int i = 0; i < all.carried.count; i++) {
        print_line(printer, "_Alignas(64) %s %s_carried[%d];",
                   type_text(all.carried.items[i]->dtype),
                   instruction_text(printer, all.carried.items[i]), width);
        print_line(printer, "for (Index column = left; column < right; column++) {");
        print_accumulator_start(printer, all.carried.items[i], "column - left");
        print_line(printer, "}");
    }
    for (int i = 0; i < all.passes.count; i++)
        print_outer_pass(printer, &all.passes.items[i], width);
    print_line(printer, "}");
}

/* ---- The function ------------------------------------------------------------------------- */

/* clang honours `restrict` only on parameters, so the loops get a function of their own. */
static const char *wrap(Printer *printer, const Instructions *carried, int *scratch_per_column) {
    Arena *arena = printer->text.arena;
    Text parameters = {arena}, call = {arena}, text = {arena};
    text_put(&parameters, print_parameters(printer, "Index", ",\n        "));
    for (int i = 0; i < printer->arguments.count; i++) {
        const Argument *argument = &printer->arguments.items[i];
        bool is_pointer = argument_is_tensor(argument) || argument->kind == ARGUMENT_FAULT;
        text_format(&call, ",\n        arguments[%d].%s", i, is_pointer ? "pointer" : "number");
    }
    for (int i = 0; i < carried->count; i++) {
        text_format(&parameters, ",\n        %s *__restrict %s_carried",
                    type_text(carried->items[i]->dtype),
                    instruction_text(printer, carried->items[i]));
        text_format(&call, ",\n        scratch_row(tile, %d)", *scratch_per_column);
        *scratch_per_column += dtype_bytes(carried->items[i]->dtype);
    }
    text_format(&text, "static void " NAME_MARK "_loops(Tile tile,\n        %s) {\n%s}\n\n",
                parameters.bytes, printer->text.bytes);
    text_format(&text,
                "void " NAME_MARK "(const Argument *arguments, const Tile *tile) {\n"
                "    " NAME_MARK "_loops(*tile%s);\n    finish_streams(tile);\n}\n",
                text_string(&call));
    return text.bytes;
}

KernelVariant emit_c(const Kernel *kernel) {
    Printer printer = printer_new(kernel);
    Passes all = kernel->steps ? (Passes){0} : cpu_passes(kernel);
    Transposition tiles = transposition_of(kernel);
    ColumnLoop columns = {
        .first = "0", .end = "tile.end_column", .max = size_range(kernel->columns).high};
    bool is_long_map = !kernel->group->columns && columns.max > LONGEST_WHOLE_ROW;
    KernelVariant variant = {.splits_rows =
                                 kernel->steps || is_long_map || kernel->group->is_epilogue,
                             .row_grain = tiles.height};
    if (variant.splits_rows)
        columns.first = "tile.first_column";
    columns.is_exact = !variant.splits_rows && size_is_constant(kernel->columns);
    if (columns.is_exact)
        columns.end = extent_text(&printer, kernel->columns);
    columns.may_stream = !kernel->steps && has_long_rows(kernel);

    if (tiles.height) {
        int loops = open_transposition(&printer, &tiles, columns.first, columns.end);
        ColumnLoop part = {NULL, "left", "right", tiles.width, .staged = tiles.staged};
        part.is_exact = columns.is_exact && columns.max % tiles.width == 0;
        part.may_stream = columns.may_stream;
        print_passes(&printer, &all, part);
        close_loops(&printer, loops);
    } else {
        print_line(&printer, "for (Index row = tile.first_row; row < tile.end_row; row++) {");
        if (kernel->steps)
            print_outer_reduction(&printer, columns);
        else
            print_passes(&printer, &all, columns);
        print_line(&printer, "}");
    }
    variant.text = wrap(&printer, &all.carried, &variant.scratch_per_column);
    variant.arguments = printer.arguments;
    return variant;
}
