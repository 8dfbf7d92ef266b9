/* A kernel as loops that clang vectorises. Held values go to a row of scratch, which stays in
 * the cache between sweeps. */
#include "codegen/emit.h"

/* Up to this length, it is worth more that the compiler knows the length than that threads can
 * share a row. */
enum { LONGEST_WHOLE_ROW = 8192 };

enum {
    BLOCK = 256,   /* columns between two rounds of prefetches */
    EXP_WORK = 16, /* in plain ops */
    SQUARE = 32,   /* the side of one, in a transposition */
};

/* A fold takes as many columns at a time as keeps its accumulators in the first-level cache. */
enum { FOLD_BYTES = 16384, FEWEST_FOLD_COLUMNS = 16 };

/* A float maximum does not vectorise, but one over integers in the same order does. */
static bool uses_keys(const Scalar *reduction) {
    return dtype_is_float(reduction->dtype) && reduction->op != OP_ADD;
}

static const char *key_sign(const Scalar *reduction) {
    return reduction->op == OP_MINIMUM ? "-" : "";
}

static void start_reduction(Printer *printer, const Scalar *reduction) {
    const char *name = scalar_text(printer, reduction), *type = type_text(reduction->dtype);
    if (uses_keys(reduction))
        print_line(printer, "i%d %s_key = order_key((%s)-INFINITY);",
                   8 * dtype_bytes(reduction->dtype), name, type);
    else
        print_line(printer, "%s %s = %s;", type, name,
                   literal_text(printer->text.arena, reduction->dtype,
                                reduction_identity(reduction->op, reduction->dtype)));
}

static void feed_reduction(Printer *printer, const Scalar *reduction) {
    const char *name = scalar_text(printer, reduction);
    const char *x = scalar_text(printer, reduction->operands[0]);
    if (uses_keys(reduction))
        print_line(printer, "%s_key = larger(%s_key, order_key(%s%s));", name, name,
                   key_sign(reduction), x);
    else if (dtype_is_float(reduction->dtype))
        print_line(printer, "%s = add_in_any_order(%s, %s);", name, name, x);
    else
        print_line(printer, "%s = %s;", name,
                   formula_text(printer->text.arena, reduction->op, reduction->dtype,
                                (const char *[]){name, x}));
}

static void finish_reduction(Printer *printer, const Scalar *reduction) {
    const char *name = scalar_text(printer, reduction);
    if (uses_keys(reduction))
        print_line(printer, "%s %s = %sfrom_order_key(%s_key);", type_text(reduction->dtype), name,
                   key_sign(reduction), name);
}

static void for_each(Printer *printer, const Scalars *scalars,
                     void (*print)(Printer *, const Scalar *)) {
    for (int i = 0; i < scalars->count; i++)
        print(printer, scalars->items[i]);
}

static void recall(Printer *printer, const Scalar *scalar) {
    print_recall(printer, scalar, "column");
}

static void keep(Printer *printer, const Scalar *scalar) {
    const char *name = scalar_text(printer, scalar);
    print_line(printer, "%s_held[column] = %s;", name, name);
}

/* Opens a loop in which `first` and `end` bound a block of columns. */
static void open_blocks(Printer *printer, const char *first, const char *end, int width) {
    print_line(printer, "for (Index first = %s; first < %s; first += %d) {", first, end, width);
    print_line(printer, "const Index end = first + %d < %s ? first + %d : %s;", width, end, width,
               end);
}

static void print_sweep(Printer *printer, const Pass *pass, const char *first, const char *end) {
    print_line(printer, "for (Index column = %s; column < %s; column++) {", first, end);
    for_each(printer, &pass->recalled, recall);
    for_each(printer, &pass->sweep, print_scalar);
    for_each(printer, &pass->kept, keep);
    for_each(printer, &pass->reductions, feed_reduction);
    print_line(printer, "}");
}

/* ---- Fetching ahead ----------------------------------------------------------------------- */

/* Sweeps over held values leave memory idle. So the busiest of them goes in blocks, and asks as it
 * goes for the next row's inputs, and for the lines that later sweeps will write. */
static int busiest_later_pass(const Kernel *kernel, const Passes *all) {
    int busiest = -1, most = 0;
    for (int number = 1; number < all->passes.count; number++) {
        const Scalars *sweep = &all->passes.items[number].sweep;
        int work = 0;
        for (int i = 0; i < sweep->count; i++)
            work +=
                sweep->items[i]->kind == SCALAR_MAP && sweep->items[i]->op == OP_EXP ? EXP_WORK : 1;
        if (work > most) {
            busiest = number;
            most = work;
        }
    }
    return size_range(kernel->columns).high >= 2 * (int64_t)BLOCK ? busiest : -1;
}

static void print_prefetches(Printer *printer, const Passes *all, int busiest) {
    const Kernel *kernel = printer->kernel;
    printer->column = "first";
    for (int number = 0; number < all->passes.count; number++) {
        const Scalars *sweep = &all->passes.items[number].sweep;
        for (int i = 0; i < sweep->count; i++) {
            const Scalar *access = sweep->items[i];
            if (!kernel_is_sequential(kernel, access))
                continue;
            const Size *stride = index_stride(kernel->indices, access->index, kernel->row);
            if (!stride || size_is(stride, 0) ||
                (number == busiest && access->kind == SCALAR_STORE))
                continue;
            const char *pointer = pointer_text(printer, access),
                       *index = index_text(printer, access->index);
            print_line(printer, "prefetch(%s + %s + %s, %d);", pointer, index,
                       number <= busiest ? extent_text(printer, stride) : "0",
                       BLOCK * dtype_bytes(access->dtype));
        }
    }
    printer->column = "column";
}

static void print_passes(Printer *printer, const Passes *all, const char *first, const char *end) {
    int busiest = busiest_later_pass(printer->kernel, all);
    for (int number = 0; number < all->passes.count; number++) {
        const Pass *pass = &all->passes.items[number];
        for_each(printer, &pass->before, print_scalar);
        if (!pass->sweep.count && !pass->reductions.count)
            continue;
        for_each(printer, &pass->reductions, start_reduction);
        print_scan_starts(printer, &pass->sweep);
        if (number == busiest) {
            open_blocks(printer, first, end, BLOCK);
            print_prefetches(printer, all, busiest);
            print_sweep(printer, pass, "first", "end");
            print_line(printer, "}");
        } else {
            print_sweep(printer, pass, first, end);
        }
        for_each(printer, &pass->reductions, finish_reduction);
    }
}

/* ---- Folds -------------------------------------------------------------------------------- */

#define FOLD_LOOP "for (Index column = first; column < end; column++) {"
#define FOLD_PLACE "column - first"

static void print_fold_pass(Printer *printer, const Pass *pass) {
    if (pass->has_steps)
        print_line(printer, "for (Index step = 0; step < %s; step++) {",
                   extent_text(printer, printer->kernel->steps));
    for_each(printer, &pass->each_step, print_scalar);
    print_line(printer, FOLD_LOOP);
    for (int i = 0; i < pass->recalled.count; i++)
        print_recall(printer, pass->recalled.items[i], FOLD_PLACE);
    for (int i = 0; i < pass->sweep.count; i++) {
        if (pass->sweep.items[i]->kind == SCALAR_SCAN)
            print_fold_step(printer, pass->sweep.items[i], FOLD_PLACE);
        else
            print_scalar(printer, pass->sweep.items[i]);
    }
    for (int i = 0; i < pass->reductions.count; i++)
        print_fold_step(printer, pass->reductions.items[i], FOLD_PLACE);
    print_line(printer, "}");
    if (pass->has_steps)
        print_line(printer, "}");
}

static void print_fold(Printer *printer, const char *first, const char *end) {
    Passes all = fold_passes(printer->kernel);
    int bytes = 0;
    for (int i = 0; i < all.held.count; i++)
        bytes += dtype_bytes(all.held.items[i]->dtype);
    int width = FOLD_BYTES;
    while (width > FEWEST_FOLD_COLUMNS && width * bytes > FOLD_BYTES)
        width /= 2;

    for_each(printer, &all.passes.items->before, print_scalar);
    open_blocks(printer, first, end, width);
    for (int i = 0; i < all.held.count; i++) {
        print_line(printer, "_Alignas(64) %s %s_held[%d];", type_text(all.held.items[i]->dtype),
                   scalar_text(printer, all.held.items[i]), width);
        print_line(printer, FOLD_LOOP);
        print_fold_start(printer, all.held.items[i], FOLD_PLACE);
        print_line(printer, "}");
    }
    for (int i = 0; i < all.passes.count; i++)
        print_fold_pass(printer, &all.passes.items[i]);
    print_line(printer, "}");
}

/* ---- Transposition ------------------------------------------------------------------------ */

/* Whether it reads down the rows what it writes along the columns. */
static bool is_crosswise(const Kernel *kernel) {
    for (int i = 0; !kernel->group->columns && i < kernel->scalars.count; i++) {
        const Scalar *load = kernel->scalars.items[i];
        const Size *stride = load->kind == SCALAR_LOAD
                                 ? index_stride(kernel->indices, load->index, kernel->column)
                                 : NULL;
        if (stride && size_range(stride).high >= SQUARE && load->variance & VARIES_BY_ROW)
            return true;
    }
    return false;
}

/* In squares, so that each line that is fetched serves many rows before it is dropped. */
static void print_squares(Printer *printer, const Passes *all, const char *first, const char *end) {
    print_line(printer, "for (Index top = tile.first_row; top < tile.end_row; top += %d) {",
               SQUARE);
    open_blocks(printer, first, end, SQUARE);
    print_line(printer, "for (Index row = top; row < top + %d && row < tile.end_row; row++) {",
               SQUARE);
    print_passes(printer, all, "first", "end");
    for (int loops = 0; loops < 3; loops++)
        print_line(printer, "}");
}

/* ---- The function ------------------------------------------------------------------------- */

/* clang honours `restrict` only on parameters, so the loops get a function of their own. */
static const char *wrap(Printer *printer, const Scalars *held, int *scratch_per_column) {
    Arena *arena = printer->text.arena;
    Text parameters = {arena}, call = {arena}, text = {arena};
    text_put(&parameters, print_parameters(printer, "Index", ",\n        "));
    for (int i = 0; i < printer->arguments.count; i++) {
        ArgumentKind kind = printer->arguments.items[i].kind;
        bool is_pointer = kind <= ARGUMENT_OUTPUT || kind == ARGUMENT_FAULT;
        text_format(&call, ",\n        arguments[%d].%s", i, is_pointer ? "pointer" : "number");
    }
    for (int i = 0; i < held->count; i++) {
        text_format(&parameters, ",\n        %s *__restrict %s_held",
                    type_text(held->items[i]->dtype), scalar_text(printer, held->items[i]));
        text_format(&call, ",\n        scratch_row(tile, %d)", *scratch_per_column);
        *scratch_per_column += dtype_bytes(held->items[i]->dtype);
    }
    text_format(&text, "static void " NAME_MARK "_loops(Tile tile,\n        %s) {\n%s}\n\n",
                parameters.bytes, printer->text.bytes);
    text_format(&text,
                "void " NAME_MARK "(const Argument *arguments, const Tile *tile) {\n"
                "    " NAME_MARK "_loops(*tile%s);\n}\n",
                text_string(&call));
    return text.bytes;
}

Version emit_c(const Kernel *kernel) {
    Printer printer = printer_new(kernel);
    Passes all = kernel->steps ? (Passes){0} : kernel_passes(kernel, true);
    bool is_long = size_range(kernel->columns).high > LONGEST_WHOLE_ROW;
    Version version = {.splits_rows = kernel->steps || (!kernel->group->columns && is_long)};
    const char *first = version.splits_rows ? "tile.first_column" : "0";
    const char *end = version.splits_rows || !size_is_constant(kernel->columns)
                          ? "tile.end_column"
                          : extent_text(&printer, kernel->columns);

    if (is_crosswise(kernel)) {
        print_squares(&printer, &all, first, end);
    } else {
        print_line(&printer, "for (Index row = tile.first_row; row < tile.end_row; row++) {");
        if (kernel->steps)
            print_fold(&printer, first, end);
        else
            print_passes(&printer, &all, first, end);
        print_line(&printer, "}");
    }
    version.text = wrap(&printer, &all.held, &version.scratch_per_column);
    version.arguments = printer.arguments;
    return version;
}
