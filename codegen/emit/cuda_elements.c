/* One CUDA thread's work on an element or a vector. For a vector, it computes what is uniform,
 * loads whole vectors, loops over the lanes, and stores whole vectors:
 *
 *     auto v0_lanes = load<8>(&in0[first]);
 *     Vector<f32, 8> v1_lanes;
 *     for (int lane = 0; lane < 8; lane++) {
 *         ...
 *         v1_lanes.at[lane] = v3;
 *     }
 *     store(&out0[first], bf16_from_f32(v1_lanes));
 */
#include "codegen/emit/cuda_emitter.h"

static bool is_half(DType dtype) {
    return dtype == DT_F16 || dtype == DT_BF16;
}

/* The 16-bit float that the instruction is widened from, or NULL. */
static const Instruction *widened_half(const Instruction *instruction) {
    bool widens = instruction->kind == INSTRUCTION_CAST && instruction->dtype == DT_F32;
    return widens && is_half(instruction->operands[0]->dtype) ? instruction->operands[0] : NULL;
}

/* Finds the activations whose input is widened from a 16-bit float and whose result is only rounded
 * back to it. kernels/cuda.cuh has cheaper formulas for those. */
static DType *find_fast_math(const Kernel *kernel) {
    DType *fast_for = NEW_ARRAY(kernel->arena, DType, kernel->instructions.count);
    for (int id = 0; id < kernel->instructions.count; id++) {
        const Instruction *instruction = kernel->instructions.items[id];
        Op op = instruction->kind == INSTRUCTION_MAP ? instruction->op : OP_COUNT;
        bool has_formula = op == OP_SIGMOID || op == OP_SILU || op == OP_GELU || op == OP_GELU_TANH;
        const Instruction *half = has_formula ? widened_half(instruction->operands[0]) : NULL;
        fast_for[id] = half ? half->dtype : op == OP_EXP ? (DType)instruction->bits : DT_NO_DTYPE;
        for (int i = 0; i < instruction->operand_count; i++) {
            const Instruction *used = instruction->operands[i];
            if (!used->bits &&
                (instruction->kind != INSTRUCTION_CAST || instruction->dtype != fast_for[used->id]))
                fast_for[used->id] = DT_NO_DTYPE;
        }
    }
    return fast_for;
}

Emitter emitter_new(const Schedule *schedule) {
    const Kernel *kernel = schedule->lanes->kernel;
    Emitter emitter = {printer_new(kernel), kernel->arena, kernel, schedule};
    emitter.substitutes = NEW_ARRAY(kernel->arena, const char *, kernel->instructions.count);
    emitter.preloaded = NEW_ARRAY(kernel->arena, const char *, kernel->instructions.count);
    emitter.fast_for = find_fast_math(kernel);
    return emitter;
}

/* ---- Instructions ------------------------------------------------------------------------- */

/* A divisor is 0 only where a tensor is empty, and then the result goes unused. */
static const char *division_text(Emitter *emitter, const char *function, const char *dividend,
                                 const Size *divisor) {
    Printer *printer = &emitter->printer;
    SizePool *sizes = emitter->kernel->indices->sizes;
    divisor = size_maximum(sizes, divisor, size_constant(sizes, 1));
    const char *number = extent_text(printer, divisor);
    if (size_is_constant(divisor))
        return arena_format(emitter->arena, "%s<Index>(%s, %s)", function, dividend, number);
    const char *inverse = argument_name(printer, (Argument){ARGUMENT_INVERSE, .size = divisor});
    return arena_format(emitter->arena, "%s<Index>(%s, %s, %s)", function, dividend, number,
                        inverse);
}

const char *quotient_text(Emitter *emitter, const char *dividend, const Size *divisor) {
    return size_is(divisor, 1) ? dividend
                               : division_text(emitter, "quotient_of", dividend, divisor);
}

const char *remainder_text(Emitter *emitter, const char *dividend, const Size *divisor) {
    return division_text(emitter, "remainder_of", dividend, divisor);
}

static const char *digit_text(Emitter *emitter, const IndexAtom *digit) {
    const char *base = index_text(&emitter->printer, digit->base);
    const char *quotient = quotient_text(emitter, base, digit->divisor);
    return digit->modulus ? remainder_text(emitter, quotient, digit->modulus) : quotient;
}

void emit_instruction(Emitter *emitter, const Instruction *instruction) {
    Printer *printer = &emitter->printer;
    const char *value = emitter->substitutes[instruction->id];
    if (!value && instruction->kind == INSTRUCTION_DIGIT)
        value = digit_text(emitter, instruction->atom);
    else if (!value && is_half(emitter->fast_for[instruction->id]))
        value = arena_format(emitter->arena, "fast_%s<%d>(%s)", op_name(instruction->op),
                             emitter->fast_for[instruction->id] == DT_F16 ? 11 : 8,
                             instruction_text(printer, instruction->operands[0]));
    if (value)
        print_line(printer, "%s %s = %s;",
                   instruction->kind == INSTRUCTION_DIGIT ? "Index" : type_text(instruction->dtype),
                   instruction_text(printer, instruction), value);
    else
        print_instruction(printer, instruction);
}

void emit_instructions(Emitter *emitter, const Instructions *instructions) {
    for (int i = 0; i < instructions->count; i++)
        emit_instruction(emitter, instructions->items[i]);
}

const char *combination_text(Emitter *emitter, const Instruction *reduction, const char *a,
                             const char *b) {
    if (reduction->dtype == DT_F32 && (reduction->op == OP_MAXIMUM || reduction->op == OP_MINIMUM))
        return arena_format(emitter->arena, "%s_or_nan(%s, %s)", op_name(reduction->op), a, b);
    return formula_text(emitter->arena, reduction->op, reduction->dtype, (const char *[]){a, b});
}

/* ---- Vectors ------------------------------------------------------------------------------ */

static LanePattern pattern_of(const Emitter *emitter, const Instruction *instruction) {
    return emitter->schedule->lanes->patterns[instruction->id];
}

/* An unaligned vector load reads up to one vector too far. Only a contiguous load of a peeled row
 * leaves room for that. */
static bool is_unaligned_load(const Emitter *emitter, const Instruction *load) {
    return load->kind == INSTRUCTION_LOAD && pattern_of(emitter, load) == LANES_UNALIGNED &&
           emitter->schedule->is_peeled && kernel_is_sequential(emitter->kernel, load) &&
           emitter->schedule->width * dtype_bytes(load->dtype) >= 4 && !load->value->overwritten_by;
}

static bool is_vector(const Emitter *emitter, const Instruction *access) {
    return (access->kind == INSTRUCTION_LOAD || access->kind == INSTRUCTION_STORE) &&
           !emitter->substitutes[access->id] && emitter->schedule->width > 1 &&
           (pattern_of(emitter, access) == LANES_ALIGNED || is_unaligned_load(emitter, access));
}

/* A constant offset that is added to the pointer becomes an immediate in the machine
 * instruction. */
static const char *vector_address(Emitter *emitter, const Instruction *access) {
    if (!emitter->has_base || !kernel_is_sequential(emitter->kernel, access))
        return address_text(&emitter->printer, access, "first");
    return arena_format(emitter->arena, "%s + offset",
                        address_text(&emitter->printer, access, "base"));
}

const char *guarded_load_text(Emitter *emitter, const Instruction *load, const char *function,
                              const Lanes *lanes, const char *address) {
    Printer *printer = &emitter->printer;
    const Instruction *guard = load->guard;
    if (guard && lanes->patterns[guard->id] != LANES_UNIFORM) {
        printer->column = lanes->along == emitter->kernel->column ? "first" : "column";
        const char *index = index_text(printer, guard->index);
        printer->column = "column";
        address = arena_format(emitter->arena, "%s, (Index)(%s), (Index)%s", address, index,
                               extent_text(printer, guard->extent));
        function = "load_inside";
        guard = guard->guard;
    }
    const char *text = arena_format(emitter->arena, "%s<%d>(%s)", function, lanes->width, address);
    if (!guard)
        return text;
    return arena_format(emitter->arena, "%s ? %s : Vector<%s, %d>{}",
                        instruction_text(printer, guard), text, type_text(load->dtype),
                        lanes->width);
}

const char *vector_load_text(Emitter *emitter, const Instruction *load) {
    bool is_cached = !(load->variance & VARIES_BY_ROW) && !size_is(emitter->kernel->rows, 1);
    const char *function = !is_unaligned_load(emitter, load) ? "load"
                           : is_cached                       ? "load_unaligned"
                                                             : "load_unaligned_once";
    return guarded_load_text(emitter, load, function, emitter->schedule->lanes,
                             vector_address(emitter, load));
}

/* What a store's lanes are filled with. Floats are rounded to 16 bits two at a time, afterwards. */
static const Instruction *lane_value(const Instruction *store) {
    const Instruction *x = store->operands[0];
    bool narrows = x->kind == INSTRUCTION_CAST && is_half(x->dtype);
    return narrows && x->operands[0]->dtype == DT_F32 ? x->operands[0] : x;
}

static const Instruction *stored_lane(const Pass *pass, const Instruction *store) {
    return instructions_contain(&pass->body, store->operands[0]) ? lane_value(store)
                                                                 : store->operands[0];
}

static void open_vector(Emitter *emitter, const Pass *pass, const Instruction *access) {
    Printer *printer = &emitter->printer;
    const char *name = instruction_text(printer, access), *fetched = emitter->preloaded[access->id];
    if (access->kind == INSTRUCTION_STORE)
        print_line(printer, "Vector<%s, %d> %s_lanes;", type_text(stored_lane(pass, access)->dtype),
                   emitter->schedule->width, name);
    else
        print_line(printer, "auto %s_lanes = %s;", name,
                   fetched ? fetched : vector_load_text(emitter, access));
}

static void close_vector(Emitter *emitter, const Pass *pass, const Instruction *store) {
    Printer *printer = &emitter->printer;
    const char *address = vector_address(emitter, store);
    const char *lanes = arena_format(emitter->arena, "%s_lanes", instruction_text(printer, store));
    if (stored_lane(pass, store) != store->operands[0])
        lanes = arena_format(emitter->arena, "%s_from_f32(%s)", type_text(store->dtype), lanes);
    if (store->guard)
        print_line(printer, "if (%s) store(%s, %s);", instruction_text(printer, store->guard),
                   address, lanes);
    else
        print_line(printer, "store(%s, %s);", address, lanes);
}

/* The product of two 16-bit floats is exact in f32, so a fused multiply-add rounds no
 * differently. */
static bool adds_exact_product(const Pass *pass, const Instruction *reduction) {
    const Instruction *term = reduction->operands[0];
    return reduction->op == OP_ADD && term->kind == INSTRUCTION_MAP && term->op == OP_MUL &&
           widened_half(term->operands[0]) && widened_half(term->operands[1]) &&
           instructions_contain(&pass->body, term);
}

static void emit_accumulation(Emitter *emitter, const Pass *pass, const Instruction *reduction,
                              const char *place) {
    Printer *printer = &emitter->printer;
    const char *total = instruction_text(printer, reduction);
    if (emitter->kernel->steps)
        total = arena_format(emitter->arena, "%s_carried[%s]", total, place);
    const Instruction *term = reduction->operands[0];
    if (adds_exact_product(pass, reduction))
        print_line(printer, "%s = fma(%s, %s, %s);", total,
                   instruction_text(printer, term->operands[0]),
                   instruction_text(printer, term->operands[1]), total);
    else
        print_line(printer, "%s = %s;", total,
                   combination_text(emitter, reduction, total, instruction_text(printer, term)));
}

static bool widens_a_vector(const Emitter *emitter, const Pass *pass,
                            const Instruction *instruction) {
    const Instruction *half = widened_half(instruction);
    return half && half->dtype == DT_BF16 && is_vector(emitter, half) &&
           instructions_contain(&pass->body, half);
}

static void emit_lane(Emitter *emitter, const Pass *pass, const char *place, bool in_vector) {
    Printer *printer = &emitter->printer;
    for (int i = 0; i < pass->live_in.count; i++)
        print_restore(printer, pass->live_in.items[i], place);
    for (int i = 0; i < pass->body.count; i++) {
        const Instruction *instruction = pass->body.items[i];
        if (in_vector && pattern_of(emitter, instruction) == LANES_UNIFORM)
            continue;
        if (emitter->kernel->steps && instruction->kind == INSTRUCTION_SCAN)
            print_accumulator_update(printer, instruction, place);
        else if (in_vector && widens_a_vector(emitter, pass, instruction))
            print_line(printer, "f32 %s = f32_from_bf16(%s_lanes, lane);",
                       instruction_text(printer, instruction),
                       instruction_text(printer, instruction->operands[0]));
        else if (!in_vector || !is_vector(emitter, instruction))
            emit_instruction(emitter, instruction);
        else if (instruction->kind == INSTRUCTION_STORE)
            print_line(printer, "%s_lanes.at[lane] = %s;", instruction_text(printer, instruction),
                       instruction_text(printer, stored_lane(pass, instruction)));
        else
            print_line(printer, "%s %s = %s_lanes.at[lane];", type_text(instruction->dtype),
                       instruction_text(printer, instruction),
                       instruction_text(printer, instruction));
    }
    for (int i = 0; i < pass->live_out.count; i++) {
        const char *name = instruction_text(printer, pass->live_out.items[i]);
        print_line(printer, "%s_carried[%s] = %s;", name, place, name);
    }
    for (int i = 0; i < pass->reductions.count; i++)
        emit_accumulation(emitter, pass, pass->reductions.items[i], place);
}

void emit_element(Emitter *emitter, const Pass *pass, const char *place) {
    emit_lane(emitter, pass, place, false);
}

/* The uniform instructions, and the first lane's digits, from which the vectors' addresses
 * follow. */
static void emit_first_lane(Emitter *emitter, const Pass *pass, const char *place) {
    emitter->printer.column = "first";
    for (int i = 0; i < pass->live_in.count; i++)
        if (pattern_of(emitter, pass->live_in.items[i]) == LANES_UNIFORM)
            print_restore(&emitter->printer, pass->live_in.items[i], place);
    for (int i = 0; i < pass->body.count; i++) {
        const Instruction *instruction = pass->body.items[i];
        LanePattern pattern = pattern_of(emitter, instruction);
        if (pattern == LANES_UNIFORM ||
            (pattern == LANES_ALIGNED && instruction->kind == INSTRUCTION_DIGIT))
            emit_instruction(emitter, instruction);
    }
    emitter->printer.column = "column";
}

void emit_vector(Emitter *emitter, const Pass *pass, const char *slot) {
    Printer *printer = &emitter->printer;
    int width = emitter->schedule->width;
    if (width == 1) {
        print_line(printer, "const Index column = first;");
        emit_element(emitter, pass, slot);
        return;
    }
    const char *place = arena_format(emitter->arena, "%s * %d", slot, width);
    emit_first_lane(emitter, pass, place);
    for (int i = 0; i < pass->body.count; i++)
        if (is_vector(emitter, pass->body.items[i]))
            open_vector(emitter, pass, pass->body.items[i]);
    print_line(printer, "#pragma unroll");
    print_line(printer, "for (int lane = 0; lane < %d; lane++) {", width);
    print_line(printer, "const Index column = first + lane;");
    emit_lane(emitter, pass, arena_format(emitter->arena, "%s + lane", place), true);
    print_line(printer, "}");
    for (int i = 0; i < pass->body.count; i++) {
        const Instruction *store = pass->body.items[i];
        if (store->kind == INSTRUCTION_STORE && is_vector(emitter, store))
            close_vector(emitter, pass, store);
    }
}

void emit_peeling(Emitter *emitter) {
    Printer *printer = &emitter->printer;
    const Kernel *kernel = emitter->kernel;
    const Lanes *lanes = emitter->schedule->lanes;
    const Index *start = index_add(kernel->indices, lanes->anchor, kernel->column,
                                   size_constant(kernel->indices->sizes, -1));
    const char *start_text = index_text(printer, start);
    print_line(printer, "const auto peeled = peel<%d, %d, Index>(%s, %s);", lanes->width,
               lanes_have_unaligned_access(lanes) ? lanes->width : 0, start_text,
               extent_text(printer, kernel->columns));
}
