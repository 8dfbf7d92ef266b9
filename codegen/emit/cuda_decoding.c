/* Each kernel of a decoding launch becomes a device function. The entry point either passes them as
 * lambdas to multiply_few_rows in kernels/decoding.cuh, or, if there is no GEMM, divides its
 * threads among them. */
#include "codegen/emit/cuda_decoding.h"

#include <inttypes.h>

#include "base/integer.h"
#include "codegen/ir/gemm.h"

typedef struct {
    Arena *arena;
    const DecodingLaunch *launch;
    Text functions; /* that go before the entry point */
    Printer entry;
} Emitter;

/* ---- The entry point's arguments ---------------------------------------------------------- */

/* Makes a device function's argument an argument of the entry point, and returns its name there. */
static const char *pass_on(Emitter *emitter, Argument wanted) {
    return argument_name(&emitter->entry, (Argument){wanted.kind, wanted.value, wanted.size});
}

/* The first element of an operand of a GEMM. */
static const char *start_of(Emitter *emitter, const Strided *x) {
    const char *pointer = pass_on(emitter, (Argument){ARGUMENT_INPUT, x->value});
    if (size_is(x->offset, 0))
        return pointer;
    return arena_format(emitter->arena, "(%s + %s)", pointer,
                        extent_text(&emitter->entry, x->offset));
}

/* Only constants may be __restrict. The compiler loads those through the read-only cache, and might
 * do so before the wait for the kernel that writes them. */
static const char *parameters_of(Printer *printer) {
    static const char *const types[] = {[ARGUMENT_SIZE] = "Index ",
                                        [ARGUMENT_KEY] = "u64 ",
                                        [ARGUMENT_SITE] = "u64 ",
                                        [ARGUMENT_FAULT] = "Fault *"};
    print_parameters(printer, "Index", ""); /* which puts them in order */
    Text text = {printer->text.arena};
    for (int i = 0; i < printer->arguments.count; i++) {
        const Argument *argument = &printer->arguments.items[i];
        text_put(&text, i ? ",\n        " : "");
        if (!argument_is_tensor(argument))
            text_put(&text, types[argument->kind]);
        else if (argument->value->invariant)
            text_format(&text, "const %s *__restrict ", type_text(argument->value->dtype));
        else
            text_format(&text, "%s *", type_text(argument->value->dtype));
        text_put(&text, argument->name);
    }
    return text_string(&text);
}

/* Adds what `printer` holds as a function, whose first parameters are `leading`. Returns what a
 * call to it passes after those. */
static const char *add_function(Emitter *emitter, Printer *printer, const char *name,
                                const char *leading) {
    const char *parameters = parameters_of(printer);
    text_format(&emitter->functions, "FUNCTION void " NAME_MARK "_%s(%s,\n        %s) {\n%s}\n\n",
                name, leading, parameters, text_string(&printer->text));
    Text arguments = {emitter->arena};
    for (int i = 0; i < printer->arguments.count; i++)
        text_format(&arguments, ", %s", pass_on(emitter, printer->arguments.items[i]));
    return text_string(&arguments);
}

/* ---- Elementwise kernels ------------------------------------------------------------------ */

static bool is_part(const DecodingLaunch *launch, const Instruction *instruction) {
    return instruction == launch->parts[0].load || instruction == launch->parts[1].load;
}

/* The code for the element at `row` and `column`. An epilogue gets the GEMMs' results as
 * parameters. */
static void print_element(const Emitter *emitter, Printer *printer) {
    Passes all = kernel_passes(printer->kernel, false);
    const Instructions *lists[] = {&all.passes.items->preheader, &all.passes.items->body};
    for (int list = 0; list < COUNT_OF(lists); list++)
        for (int i = 0; i < lists[list]->count; i++)
            if (printer->kernel != emitter->launch->epilogue ||
                !is_part(emitter->launch, lists[list]->items[i]))
                print_instruction(printer, lists[list]->items[i]);
}

static void print_side_by_side(Emitter *emitter) {
    Printer *entry = &emitter->entry;
    print_line(entry, "start_next_kernel();");
    print_line(entry, "wait_for_earlier_kernels();");
    print_line(entry, "u32 element = blockIdx.x * %d + threadIdx.x;", DECODING_THREADS);
    for (int i = 0; i < emitter->launch->kernel_count; i++) {
        const Kernel *kernel = emitter->launch->kernels[i];
        Printer printer = printer_new(kernel);
        print_element(emitter, &printer);
        const char *name = arena_format(emitter->arena, "part%d", i);
        const char *arguments = add_function(emitter, &printer, name, "Index row, Index column");
        const char *columns = extent_text(entry, kernel->columns);
        const char *count = extent_text(
            entry, size_multiply(kernel->indices->sizes, kernel->rows, kernel->columns));
        print_line(entry, "if (element < %s)", count);
        print_line(entry, "    return " NAME_MARK "_%s(element / (u32)%s, element %% (u32)%s%s);",
                   name, columns, columns, arguments);
        if (i + 1 < emitter->launch->kernel_count)
            print_line(entry, "element -= %s;", count);
    }
}

/* ---- The prologue ------------------------------------------------------------------------- */

/* Whether a load or store moves whole, aligned vectors. */
static bool is_vector(const Kernel *kernel, const Instruction *access, int width) {
    if (access->guard || !kernel_is_sequential(kernel, access))
        return false;
    bool is_aligned = is_multiple(access->index->offset, width);
    for (int i = 0; i < access->index->count; i++)
        is_aligned &= access->index->terms[i].atom->variance & VARIES_BY_COLUMN ||
                      is_multiple(access->index->terms[i].stride, width);
    return is_aligned;
}

/* Every block computes the whole prologue, and only the first one stores it. */
static void print_once(Printer *printer, const Instruction *instruction, const char *condition) {
    if (instruction->kind == INSTRUCTION_STORE)
        print_line(printer, "if (%s) {", condition);
    print_instruction(printer, instruction);
    if (instruction->kind == INSTRUCTION_STORE)
        print_line(printer, "}");
}

static void print_lane(Printer *printer, const Pass *pass, int width) {
    for (int i = 0; i < pass->body.count; i++) {
        const Instruction *instruction = pass->body.items[i];
        if (!is_vector(printer->kernel, instruction, width))
            print_once(printer, instruction, "team.stores");
        else if (instruction->kind == INSTRUCTION_STORE)
            print_line(printer, "%s_lanes[slot].at[lane] = %s;",
                       instruction_text(printer, instruction),
                       instruction_text(printer, instruction->operands[0]));
        else
            print_line(printer, "%s %s = %s_lanes[slot].at[lane];", type_text(instruction->dtype),
                       instruction_text(printer, instruction),
                       instruction_text(printer, instruction));
    }
    for (int i = 0; i < pass->reductions.count; i++) {
        const Instruction *total = pass->reductions.items[i];
        const char *operands[2] = {instruction_text(printer, total)};
        operands[1] = instruction_text(printer, total->operands[0]);
        print_line(printer, "%s = %s;", operands[0],
                   formula_text(printer->text.arena, total->op, total->dtype, operands));
    }
}

static void open_slots(Printer *printer, int slots, int width) {
    print_line(printer, "#pragma unroll");
    print_line(printer, "for (int slot = 0; slot < %d; slot++) {", slots);
    print_line(printer, "const int first = start + slot * team.size * %d;", width);
    print_line(printer, "if (first >= %s) break;", extent_text(printer, printer->kernel->columns));
}

static void print_vector_store(Printer *printer, const Instruction *store, const Value *staged) {
    const char *name = instruction_text(printer, store);
    print_line(printer, "if (team.stores) store(%s, %s_lanes[slot]);",
               address_text(printer, store, "first"), name);
    if (store->value == staged)
        print_line(printer,
                   "if (team.has_row) store(&staged[team.row * %s + first], %s_lanes[slot]);",
                   extent_text(printer, printer->kernel->columns), name);
}

/* A thread loads several vectors before it works on any, so that it waits for memory less often. */
static void print_column_loop(Printer *printer, const Pass *pass, const Value *staged) {
    const Kernel *kernel = printer->kernel;
    int width = VECTOR_BYTES / dtype_bytes(staged->dtype);
    int slots = kernel->columns->constant > (int64_t)DECODING_THREADS * width ? 4 : 1;
    Instructions vectors[2] = {0}; /* loads, and stores */
    print_line(printer, "#pragma unroll 1");
    print_line(printer, "for (int start = team.member * %d; start < %s; start += team.size * %d) {",
               width, extent_text(printer, kernel->columns), slots * width);
    for (int i = 0; i < pass->body.count; i++) {
        Instruction *access = pass->body.items[i];
        if (!is_vector(kernel, access, width))
            continue;
        PUSH(kernel->arena, &vectors[access->kind == INSTRUCTION_STORE], access);
        print_line(printer, "Vector<%s, %d> %s_lanes[%d];", type_text(access->dtype), width,
                   instruction_text(printer, access), slots);
    }
    open_slots(printer, slots, width);
    for (int i = 0; i < vectors[0].count; i++)
        print_line(printer, "%s_lanes[slot] = load<%d>(%s);",
                   instruction_text(printer, vectors[0].items[i]), width,
                   address_text(printer, vectors[0].items[i], "first"));
    print_line(printer, "}");

    open_slots(printer, slots, width);
    print_line(printer, "#pragma unroll");
    print_line(printer, "for (int lane = 0; lane < %d; lane++) {", width);
    print_line(printer, "const Index column = first + lane;");
    print_lane(printer, pass, width);
    print_line(printer, "}");
    for (int i = 0; i < vectors[1].count; i++)
        print_vector_store(printer, vectors[1].items[i], staged);
    print_line(printer, "}");
    print_line(printer, "}");
}

static void print_prologue(Printer *printer, const Value *staged) {
    Arena *arena = printer->text.arena;
    Passes all = kernel_passes(printer->kernel, false);
    print_line(printer, "const Index row = team.row;");
    for (const Pass *pass = all.passes.items; pass < all.passes.items + all.passes.count; pass++) {
        for (int i = 0; i < pass->preheader.count; i++)
            print_once(printer, pass->preheader.items[i], "team.stores && !team.member");
        for (int i = 0; i < pass->reductions.count; i++) {
            const Instruction *total = pass->reductions.items[i];
            print_line(
                printer, "%s %s = %s;", type_text(total->dtype), instruction_text(printer, total),
                literal_text(arena, total->dtype, reduction_identity(total->op, total->dtype)));
        }
        if (pass->body.count || pass->reductions.count)
            print_column_loop(printer, pass, staged);
        for (int i = 0; i < pass->reductions.count; i++) {
            const Instruction *total = pass->reductions.items[i];
            const char *name = instruction_text(printer, total), *type = type_text(total->dtype);
            print_line(printer, "%s = team.reduce(%s, [](%s a, %s b) { return %s; });", name, name,
                       type, type,
                       formula_text(arena, total->op, total->dtype, (const char *[]){"a", "b"}));
        }
    }
}

/* ---- GEMMs -------------------------------------------------------------------------------- */

/* Prints a lambda that runs the prologue, if any, and returns where the left operand is. */
static void print_prepare(Emitter *emitter, const char *rows) {
    Printer *entry = &emitter->entry;
    const Strided *x = &emitter->launch->gemms[0]->call->operands[0];
    const char *type = type_text(x->value->dtype), *start = "staged";
    print_line(entry, "auto prepare = [&] {");
    if (emitter->launch->prologue) {
        Printer printer = printer_new(emitter->launch->prologue);
        print_prologue(&printer, value_owner(x->value));
        const char *leading = arena_format(emitter->arena, "RowTeam team, %s *staged", type);
        const char *arguments = add_function(emitter, &printer, "prologue", leading);
        print_line(entry, "%s *staged = (%s *)dynamic_shared;", type, type);
        print_line(entry, NAME_MARK "_prologue(RowTeam(%s), staged%s);", rows, arguments);
        print_line(entry, "__syncthreads();");
    } else {
        start = start_of(emitter, x);
    }
    print_line(entry, "return Lines<%s>{%s, %s};", type, start,
               extent_text(entry, x->strides[ROWS]));
    print_line(entry, "};");
}

/* An initializer for the Columns of a GEMM from `first`, an expression, up to `end`. */
static const char *columns_text(Emitter *emitter, const Value *gemm, const char *first,
                                int64_t end) {
    const Strided *weight = &gemm->call->operands[1], *bias = &gemm->call->operands[2];
    const char *weights = start_of(emitter, weight);
    const char *leading = extent_text(&emitter->entry, weight->strides[COLUMNS]);
    const char *biases = bias->value ? start_of(emitter, bias) : "nullptr";
    return arena_format(emitter->arena, "{{%s, %s}, %s, %s, %" PRId64 ", %s, %" PRId64 "}", weights,
                        leading, biases, pass_on(emitter, (Argument){ARGUMENT_OUTPUT, gemm}),
                        gemm->shape.sizes[COLUMNS]->constant, first, end);
}

/* The lambda that says which columns a half of a tile is. */
static void print_locate(Emitter *emitter) {
    const DecodingLaunch *launch = emitter->launch;
    Printer *entry = &emitter->entry;
    print_line(entry, "auto locate = [&](int tile, int half) -> Columns<%s, %s> {",
               type_text(launch->gemms[0]->call->operands[1].value->dtype),
               type_text(launch->gemms[0]->dtype));
    for (int half = 0; launch->part_count == 2 && half < 2; half++) {
        const ResultSlice *part = &launch->parts[half];
        const char *first =
            arena_format(emitter->arena, "%" PRId64 " + tile * %d", part->first, HALF_TILE);
        print_line(entry, "%sreturn %s;", half ? "" : "if (half == 0) ",
                   columns_text(emitter, launch->gemms[part->gemm], first,
                                part->first + launch->epilogue->columns->constant));
    }
    const char *first = arena_format(emitter->arena, "(tile * 2 + half) * %d", HALF_TILE);
    for (int i = 0; launch->part_count < 2 && i < launch->gemm_count; i++) {
        int64_t end = launch->gemms[i]->shape.sizes[COLUMNS]->constant;
        int64_t tiles = divide_up(end, 2 * (int64_t)HALF_TILE);
        const char *columns = columns_text(emitter, launch->gemms[i], first, end);
        if (i + 1 == launch->gemm_count) {
            print_line(entry, "return %s;", columns);
        } else {
            print_line(entry, "if (tile < %" PRId64 ") return %s;", tiles, columns);
            print_line(entry, "tile -= %" PRId64 ";", tiles);
        }
    }
    print_line(entry, "};");
}

/* The lambda that is given each result, or each pair of them. */
static void print_finish(Emitter *emitter) {
    const DecodingLaunch *launch = emitter->launch;
    const char *type = type_text(launch->gemms[0]->dtype);
    const char *leading =
        arena_format(emitter->arena, "Index row, Index column, %s first, %s second", type, type);
    print_line(&emitter->entry, "auto finish = [&](%s) {", leading);
    if (launch->epilogue) {
        Printer printer = printer_new(launch->epilogue);
        for (int i = 0; i < launch->part_count; i++)
            printer.names[launch->parts[i].load->id] = i ? "second" : "first";
        print_element(emitter, &printer);
        print_line(&emitter->entry, NAME_MARK "_epilogue(row, column, first, second%s);",
                   add_function(emitter, &printer, "epilogue", leading));
    }
    print_line(&emitter->entry, "};");
}

static const char *format_text(DType dtype) {
    return dtype == DT_F32 ? "F32Sums" : dtype == DT_F16 ? "F16Sums" : "BF16Sums";
}

static void print_gemms(Emitter *emitter) {
    const DecodingLaunch *launch = emitter->launch;
    const Value *gemm = launch->gemms[0];
    const Strided *weight = &gemm->call->operands[1];
    const char *rows = extent_text(&emitter->entry, gemm->shape.sizes[ROWS]);
    print_prepare(emitter, rows);
    print_locate(emitter);
    print_finish(emitter);
    print_line(&emitter->entry,
               "multiply_few_rows<%s, %s, %" PRId64 ", %d, %d>(%s, %" PRId64
               ", prepare, locate, finish);",
               format_text(weight->value->dtype), format_text(gemm->dtype),
               weight->shape.sizes[ROWS]->constant, launch->part_count == 2,
               weight->value->invariant, rows, decoding_tiles(launch));
}

KernelVariant emit_decoding(Arena *arena, const DecodingLaunch *launch) {
    Emitter emitter = {arena, launch, {arena}, {.text = {arena}, .depth = 1}};
    if (launch->gemm_count)
        print_gemms(&emitter);
    else
        print_side_by_side(&emitter);
    const char *parameters = parameters_of(&emitter.entry);
    const char *text = arena_format(
        arena,
        "%sextern \"C\" __global__ void __launch_bounds__(%d, 2) " NAME_MARK
        "(\n        %s) {\n%s}\n",
        text_string(&emitter.functions), DECODING_THREADS, parameters, emitter.entry.text.bytes);
    return (KernelVariant){text, emitter.entry.arguments};
}
