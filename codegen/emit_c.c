/* A kernel as loops that clang vectorises. Held values go to a row of scratch, which stays in
 * the cache between sweeps. */
#include "codegen/emit.h"

/* Up to this length, it is worth more that the compiler knows the length than that threads can
 * share a row. */
enum { LONGEST_WHOLE_ROW = 8192 };

enum {
    BLOCK = 256, /* columns between two rounds of prefetches */
    AHEAD_BYTES = 2048,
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

/* A store that goes past the cache, if the run is large: see stream() in kernels/cpu.h. */
static bool may_stream(const Kernel *kernel, const Scalar *store) {
    double most = (double)size_range(kernel->rows).high * (double)size_range(kernel->columns).high;
    return store->kind == SCALAR_STORE && !store->guard && !store->value->state && !kernel->steps &&
           !kernel->group->serial && kernel_is_sequential(kernel, store) &&
           most * dtype_bytes(store->dtype) >= STREAMED_BYTES;
}

static void print_sweep(Printer *printer, const Pass *pass, const char *first, const char *end,
                        bool in_block) {
    print_line(printer, "for (Index column = %s; column < %s; column++) {", first, end);
    for_each(printer, &pass->recalled, recall);
    for (int i = 0; i < pass->sweep.count; i++) {
        const Scalar *scalar = pass->sweep.items[i];
        if (in_block && may_stream(printer->kernel, scalar))
            print_line(printer, "%s_to[column - first] = %s;", scalar_text(printer, scalar),
                       scalar_text(printer, scalar->operands[0]));
        else
            print_scalar(printer, scalar);
    }
    for_each(printer, &pass->kept, keep);
    for_each(printer, &pass->reductions, feed_reduction);
    print_line(printer, "}");
}

/* ---- Keeping memory busy ------------------------------------------------------------------ */

/* A long sweep goes in blocks. Before each it asks for what will be read later, and after each it
 * sends on what it has made. */
static bool goes_in_blocks(const Kernel *kernel) {
    return size_range(kernel->columns).high >= 2 * (int64_t)BLOCK && !kernel->group->serial;
}

/* Sweeps over held values leave memory idle, so the busiest of them fetches the next row. */
static int busiest_pass(const Passes *all) {
    int busiest = 0, most = 0;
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
    return busiest;
}

/* For the loads of a pass that move on with `variable`: what they read one value of it later. With
 * no variable, it is what they read a few blocks later. */
static void print_prefetches(Printer *printer, const Pass *pass, const char *column,
                             const Index *variable) {
    const Kernel *kernel = printer->kernel;
    for (int i = 0; i < pass->sweep.count; i++) {
        const Scalar *load = pass->sweep.items[i];
        if (load->kind != SCALAR_LOAD || !kernel_is_sequential(kernel, load))
            continue;
        int width = dtype_bytes(load->dtype);
        const Size *ahead = variable ? index_stride(kernel->indices, load->index, variable)
                                     : size_constant(kernel->indices->sizes, AHEAD_BYTES / width);
        bool is_shared = !size_is(kernel->rows, 1) && load->variance == VARIES_BY_COLUMN;
        if (!ahead || size_is(ahead, 0) || is_shared)
            continue;
        const char *address = address_text(printer, load, column);
        print_line(printer, "prefetch(%s + %s, %d);", address, extent_text(printer, ahead),
                   BLOCK * width);
    }
}

static Scalars streamed_stores(const Kernel *kernel, const Pass *pass) {
    Scalars stores = {0};
    for (int i = 0; i < pass->sweep.count; i++)
        if (may_stream(kernel, pass->sweep.items[i]))
            PUSH(kernel->arena, &stores, pass->sweep.items[i]);
    return stores;
}

/* Blocks end where a streamed store's lines do. `fetched` is the pass to prefetch for, or NULL. */
static void print_blocks(Printer *printer, const Pass *pass, Scalars stores, const Pass *fetched,
                         const char *first, const char *end) {
    print_line(printer, "for (Index first = %s, end; first < %s; first = end) {", first, end);
    if (stores.count)
        print_line(printer, "end = first + %d - past_line(%s, %d);", BLOCK,
                   address_text(printer, stores.items[0], "first"),
                   dtype_bytes(stores.items[0]->dtype));
    else
        print_line(printer, "end = first + %d;", BLOCK);
    print_line(printer, "end = end < %s ? end : %s;", end, end);
    if (fetched)
        print_prefetches(printer, fetched, "first", fetched == pass ? NULL : printer->kernel->row);
    for (int i = 0; i < stores.count; i++) {
        const char *name = scalar_text(printer, stores.items[i]);
        print_line(printer, "_Alignas(64) %s %s_block[%d];", type_text(stores.items[i]->dtype),
                   name, BLOCK);
        print_line(printer, "%s *%s_to = tile.streams ? %s_block : %s;",
                   type_text(stores.items[i]->dtype), name, name,
                   address_text(printer, stores.items[i], "first"));
    }
    print_sweep(printer, pass, "first", "end", true);
    for (int i = 0; i < stores.count; i++)
        print_line(printer, "if (tile.streams) stream(%s, %s_block, (end - first) * %d);",
                   address_text(printer, stores.items[i], "first"),
                   scalar_text(printer, stores.items[i]), dtype_bytes(stores.items[i]->dtype));
    print_line(printer, "}");
}

static void print_passes(Printer *printer, const Passes *all, const char *first, const char *end,
                         bool in_blocks) {
    for (int number = 0; number < all->passes.count; number++) {
        const Pass *pass = &all->passes.items[number];
        for_each(printer, &pass->before, print_scalar);
        if (!pass->sweep.count && !pass->reductions.count)
            continue;
        for_each(printer, &pass->reductions, start_reduction);
        print_scan_starts(printer, &pass->sweep);
        Scalars stores = streamed_stores(printer->kernel, pass);
        const Pass *fetched = number == busiest_pass(all) ? all->passes.items : NULL;
        /* A first sweep that only reduces is better left whole: its sums stay in vectors. */
        bool gains = stores.count || (number ? fetched != NULL : !pass->reductions.count);
        if (in_blocks && gains)
            print_blocks(printer, pass, stores, fetched, first, end);
        else
            print_sweep(printer, pass, first, end, false);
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
    bool in_blocks = pass->has_steps && goes_in_blocks(printer->kernel);
    if (in_blocks) {
        print_line(printer, "for (Index block = first; block < end; block += %d) {", BLOCK);
        print_prefetches(printer, pass, "block", printer->kernel->step);
        print_line(printer, "const Index stop = block + %d < end ? block + %d : end;", BLOCK,
                   BLOCK);
    }
    print_line(printer,
               in_blocks ? "for (Index column = block; column < stop; column++) {" : FOLD_LOOP);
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
    for (int loops = 1 + in_blocks + pass->has_steps; loops; loops--)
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
    print_passes(printer, all, "first", "end", false);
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
                "    " NAME_MARK "_loops(*tile%s);\n    finish_streams(tile);\n}\n",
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
            print_passes(&printer, &all, first, end, goes_in_blocks(kernel));
        print_line(&printer, "}");
    }
    version.text = wrap(&printer, &all.held, &version.scratch_per_column);
    version.arguments = printer.arguments;
    return version;
}
