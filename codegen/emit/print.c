#include "codegen/emit/print.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

Printer printer_new(const Kernel *kernel) {
    Printer printer = {kernel, {kernel->arena}, .depth = 1, .column = "column"};
    printer.names = NEW_ARRAY(kernel->arena, const char *, kernel->instructions.count);
    return printer;
}

void print_line(Printer *printer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    Text *text = &printer->text;
    printer->depth -= format[0] == '}';
    for (int i = 0; format[0] != '#' && i < printer->depth; i++)
        text_put(text, "    ");
    text_vformat(text, format, arguments);
    va_end(arguments);
    printer->depth += text->bytes[text->length - 1] == '{';
    text_put(text, "\n");
}

/* ---- Arguments ---------------------------------------------------------------------------- */

const char *argument_name(Printer *printer, Argument wanted) {
    static const char *const stems[] = {"in",    "out",     "size",     "key", "site",
                                        "fault", "inverse", "partials", "pass"};
    int same_kind = 0;
    for (int i = 0; i < printer->arguments.count; i++) {
        const Argument *known = &printer->arguments.items[i];
        if (known->kind == wanted.kind && known->value == wanted.value &&
            known->size == wanted.size)
            return known->name;
        same_kind += known->kind == wanted.kind;
    }
    Arena *arena = printer->text.arena;
    bool is_alone = wanted.kind == ARGUMENT_FAULT || wanted.kind == ARGUMENT_PARTIALS ||
                    wanted.kind == ARGUMENT_PASS;
    wanted.name =
        is_alone ? stems[wanted.kind] : arena_format(arena, "%s%d", stems[wanted.kind], same_kind);
    PUSH(arena, &printer->arguments, wanted);
    return wanted.name;
}

static const char *parameter_type(Arena *arena, const Argument *argument, const char *index_type) {
    switch (argument->kind) {
    case ARGUMENT_INPUT:
        return arena_format(arena, "const %s *__restrict ", type_text(argument->value->dtype));
    case ARGUMENT_OUTPUT:
        return arena_format(arena, "%s *__restrict ", type_text(argument->value->dtype));
    case ARGUMENT_SIZE: return arena_format(arena, "%s ", index_type);
    case ARGUMENT_FAULT: return "Fault *";
    case ARGUMENT_PARTIALS: return "u64 *";
    case ARGUMENT_PASS: return "int ";
    default: return "u64 ";
    }
}

const char *print_parameters(Printer *printer, const char *index_type, const char *separator) {
    Arena *arena = printer->text.arena;
    KernelArguments sorted = {0};
    Text list = {arena};
    for (ArgumentKind kind = ARGUMENT_INPUT; kind <= ARGUMENT_PASS; kind++) {
        for (int i = 0; i < printer->arguments.count; i++) {
            const Argument *next = &printer->arguments.items[i];
            if (next->kind != kind)
                continue;
            text_format(&list, "%s%s%s", sorted.count ? separator : "",
                        parameter_type(arena, next, index_type), next->name);
            PUSH(arena, &sorted, *next);
        }
    }
    printer->arguments = sorted;
    return text_string(&list);
}

const char *pointer_text(Printer *printer, const Instruction *access) {
    /* A state that is updated in place is read and written through one pointer. */
    const Value *next = access->value->overwritten_by;
    if (next && next->group == printer->kernel->group)
        return argument_name(printer, (Argument){ARGUMENT_OUTPUT, next});
    ArgumentKind kind = access->kind == INSTRUCTION_STORE ? ARGUMENT_OUTPUT : ARGUMENT_INPUT;
    return argument_name(printer, (Argument){kind, access->value});
}

const char *address_text(Printer *printer, const Instruction *access, const char *column) {
    printer->column = column;
    const char *index = index_text(printer, access->index);
    printer->column = "column";
    return arena_format(printer->text.arena, "&%s[%s]", pointer_text(printer, access), index);
}

/* ---- Names and numbers -------------------------------------------------------------------- */

const char *type_text(DType dtype) {
    return dtype == DT_BOOL ? "b8" : dtype_name(dtype);
}

static const char *real_text(Arena *arena, DType dtype, double number) {
    if (isinf(number))
        return arena_format(arena, "(%s)%sINFINITY", type_text(dtype), number < 0 ? "-" : "");
    char *digits = arena_format(arena, "%.*g", dtype == DT_F32 ? 9 : 17, number);
    /* The host program may have set a locale with a decimal comma. */
    Text text = {arena};
    size_t whole = strspn(digits, "-0123456789");
    const char *rest = digits + whole + strcspn(digits + whole, "e0123456789");
    text_format(&text, "%.*s.%s%s%s", (int)whole, digits, isdigit((unsigned char)*rest) ? "" : "0",
                rest, dtype == DT_F32 ? "f" : "");
    return signbit(number) ? arena_format(arena, "(%s)", text.bytes) : text.bytes;
}

const char *literal_text(Arena *arena, DType dtype, uint64_t bits) {
    const char *type = type_text(dtype);
    if (dtype == DT_F32 || dtype == DT_F64) {
        double number = dtype_load_real(dtype, &bits);
        if (!isnan(number))
            return real_text(arena, dtype, number);
        return arena_format(arena, "%s_from_bits(0x%" PRIx64 "u)", type, bits);
    }
    if (dtype_is_float(dtype) || bits > INT32_MAX)
        return arena_format(arena, "(%s)0x%" PRIx64 "u", type, bits);
    if (dtype == DT_I32)
        return arena_format(arena, "%" PRIu64, bits);
    return arena_format(arena, "(%s)%" PRIu64, type, bits);
}

const char *instruction_text(Printer *printer, const Instruction *instruction) {
    Arena *arena = printer->text.arena;
    const char **name = &printer->names[instruction->id];
    if (!*name && instruction->kind == INSTRUCTION_LITERAL)
        *name = literal_text(arena, instruction->dtype, instruction->bits);
    if (!*name)
        *name = arena_format(arena, "v%d", printer->name_count++);
    return *name;
}

const char *extent_text(Printer *printer, const Size *size) {
    if (size_is_constant(size))
        return arena_format(printer->text.arena, "%" PRId64, size->constant);
    return argument_name(printer, (Argument){ARGUMENT_SIZE, .size = size});
}

static const char *atom_text(Printer *printer, const IndexAtom *atom) {
    const Instruction *instruction = kernel_atom(printer->kernel, atom);
    if (instruction)
        return instruction_text(printer, instruction);
    return atom->variance == VARIES_BY_COLUMN ? printer->column : atom->name;
}

const char *index_text(Printer *printer, const Index *index) {
    Text text = {printer->text.arena};
    for (int i = 0; i < index->count; i++) {
        IndexTerm term = index->terms[i];
        text_format(&text, "%s%s", i ? " + " : "", atom_text(printer, term.atom));
        if (!size_is(term.stride, 1))
            text_format(&text, " * %s", extent_text(printer, term.stride));
    }
    if (!index->count || !size_is(index->offset, 0))
        text_format(&text, "%s%s", index->count ? " + " : "", extent_text(printer, index->offset));
    return text.bytes;
}

/* ---- Expressions -------------------------------------------------------------------------- */

const char *formula_text(Arena *arena, Op op, DType dtype, const char *const *operands) {
    const OpTraits *traits = op_traits(op);
    const char *formula = dtype_is_float(dtype) ? traits->real_formula : traits->integer_formula;
    Text text = {arena};
    while (*formula) {
        size_t length = 0;
        while (isalnum((unsigned char)formula[length]) || formula[length] == '_')
            length++;
        if (length == 1 && *formula >= 'a' && *formula <= 'c')
            text_put(&text, operands[*formula - 'a']);
        else if (length == 1 && *formula == 'T')
            text_put(&text, type_text(dtype));
        else if (length == 1 && *formula == 'U')
            text_format(&text, "u%d", 8 * dtype_bytes(dtype));
        else
            text_append(&text, formula, length ? length : 1);
        formula += length ? length : 1;
    }
    return text_string(&text);
}

static const char *cast_text(Arena *arena, DType from, DType to, const char *x) {
    if (from == DT_BOOL || to == DT_BOOL)
        return arena_format(arena, "%s != 0", x);
    bool is_narrow = dtype_bytes(from) < 4 || dtype_bytes(to) < 4;
    if (dtype_is_float(from) && (is_narrow || !dtype_is_float(to)))
        return arena_format(arena, "%s_from_%s(%s)", type_text(to), type_text(from), x);
    return arena_format(arena, "(%s)%s", type_text(to), x);
}

static const char *bitcast_text(Arena *arena, DType from, DType to, const char *x) {
    if (from == DT_F32 || from == DT_F64)
        x = arena_format(arena, "bits_of(%s)", x);
    if (to == DT_F32 || to == DT_F64)
        return arena_format(arena, "%s_from_bits(%s)", type_text(to), x);
    return arena_format(arena, "(%s)%s", type_text(to), x);
}

/* A divisor is 0 only where a tensor is empty, and then the digit goes unused. */
static const char *divisor_text(Printer *printer, const Size *divisor) {
    SizePool *sizes = printer->kernel->indices->sizes;
    return extent_text(printer, size_maximum(sizes, divisor, size_constant(sizes, 1)));
}

static const char *digit_text(Printer *printer, const IndexAtom *digit) {
    Text text = {printer->text.arena};
    const char *base = index_text(printer, digit->base);
    text_format(&text, strchr(base, '+') ? "(%s)" : "%s", base);
    if (!size_is(digit->divisor, 1))
        text_format(&text, " / %s", divisor_text(printer, digit->divisor));
    if (digit->modulus)
        text_format(&text, " %% %s", divisor_text(printer, digit->modulus));
    return text.bytes;
}

const char *run_time_check_text(Printer *printer, const Instruction *check, const char *x) {
    Arena *arena = printer->text.arena;
    const char *fault = argument_name(printer, (Argument){ARGUMENT_FAULT});
    const char *site = argument_name(printer, (Argument){ARGUMENT_SITE, check->value});
    if (check->kind == INSTRUCTION_CHECK_NONZERO)
        return arena_format(arena, "check_%s(%s, %s, %s)",
                            check->value->node->op == OP_ASSERT ? "nonzero" : "divisor", x, fault,
                            site);
    const char *extent = extent_text(printer, check->extent);
    return arena_format(arena, "check_index(%s, %s, %d, %s, %s)", x, extent, check->value->from_end,
                        fault, site);
}

static const char *random_function(const Instruction *draw) {
    if (draw->op == OP_RANDN)
        return "random_normal";
    return draw->dtype == DT_F64 ? "random_uniform_f64" : "random_uniform_f32";
}

static const char *expression_text(Printer *printer, const Instruction *instruction) {
    Arena *arena = printer->text.arena;
    const char *operands[] = {"", "", ""};
    DType from = DT_NO_DTYPE;
    for (int i = 0; i < instruction->operand_count; i++) {
        operands[i] = instruction_text(printer, instruction->operands[i]);
        from = instruction->operands[i]->dtype;
    }
    const char *index = instruction->index && instruction->kind != INSTRUCTION_DIGIT
                            ? index_text(printer, instruction->index)
                            : "";
    switch (instruction->kind) {
    case INSTRUCTION_INDEX: return index;
    case INSTRUCTION_DIGIT: return digit_text(printer, instruction->atom);
    case INSTRUCTION_INSIDE:
        return arena_format(arena, "IS_INSIDE(%s, %s)", index,
                            extent_text(printer, instruction->extent));
    case INSTRUCTION_NO_FAULT:
        return arena_format(arena, "!%s->site", argument_name(printer, (Argument){ARGUMENT_FAULT}));
    case INSTRUCTION_LOAD:
        return arena_format(arena, "%s[%s]", pointer_text(printer, instruction), index);
    case INSTRUCTION_RANDOM:
        return arena_format(arena, "%s(%s, %s)", random_function(instruction),
                            argument_name(printer, (Argument){ARGUMENT_KEY, instruction->value}),
                            index);
    case INSTRUCTION_MAP: return formula_text(arena, instruction->op, from, operands);
    case INSTRUCTION_FMA:
        return arena_format(arena, "fmaf(%s, %s, %s)", operands[0], operands[1], operands[2]);
    case INSTRUCTION_CAST:
        if (instruction->dtype == DT_BF16 && instruction->operands[0]->nan_fits_bf16)
            return arena_format(arena, "bf16_from_f32_unchecked(%s)", operands[0]);
        return cast_text(arena, from, instruction->dtype, operands[0]);
    case INSTRUCTION_BITCAST: return bitcast_text(arena, from, instruction->dtype, operands[0]);
    default: return run_time_check_text(printer, instruction, operands[0]);
    }
}

/* ---- Statements --------------------------------------------------------------------------- */

static void print_top_k(Printer *printer, const Instruction *store, const char *place) {
    const Instruction *first = store->operands[0];
    const Shape *shape = &store->value->shape;
    const char *row = expression_text(printer, first);
    const char *length = extent_text(printer, store->extent);
    print_line(printer, "rank_row(&%s, %s, &%s, %s);", row, length, place,
               extent_text(printer, shape->sizes[shape->rank - 1]));
}

static void print_store(Printer *printer, const Instruction *store) {
    Arena *arena = printer->text.arena;
    const char *pointer = pointer_text(printer, store);
    const char *place = arena_format(arena, "%s[%s]", pointer, index_text(printer, store->index));
    if (store->op == OP_TOPK) {
        print_top_k(printer, store, place);
        return;
    }
    const char *x = instruction_text(printer, store->operands[0]);
    if (store->op == OP_ADD)
        x = formula_text(arena, OP_ADD, store->dtype, (const char *[]){place, x});
    if (store->guard)
        print_line(printer, "if (%s) %s = %s;", instruction_text(printer, store->guard), place, x);
    else
        print_line(printer, "%s = %s;", place, x);
}

void print_instruction(Printer *printer, const Instruction *instruction) {
    if (instruction->kind == INSTRUCTION_STORE) {
        print_store(printer, instruction);
        return;
    }
    const char *name = instruction_text(printer, instruction);
    if (instruction->kind == INSTRUCTION_SCAN) {
        const char *operands[] = {name, instruction_text(printer, instruction->operands[0])};
        print_line(printer, "%s = %s;", name,
                   formula_text(printer->text.arena, OP_ADD, instruction->dtype, operands));
        return;
    }
    const char *type =
        instruction->kind == INSTRUCTION_DIGIT ? "Index" : type_text(instruction->dtype);
    const char *expression = expression_text(printer, instruction);
    /* An unused divisor must still be safe to divide by. */
    if (instruction->guard)
        print_line(printer, "%s %s = %s ? %s : %d;", type, name,
                   instruction_text(printer, instruction->guard), expression,
                   instruction->kind == INSTRUCTION_CHECK_NONZERO);
    else
        print_line(printer, "%s %s = %s;", type, name, expression);
}

void print_scan_starts(Printer *printer, const Instructions *instructions) {
    for (int i = 0; i < instructions->count; i++)
        if (instructions->items[i]->kind == INSTRUCTION_SCAN)
            print_line(printer, "%s %s = 0;", type_text(instructions->items[i]->dtype),
                       instruction_text(printer, instructions->items[i]));
}

void print_accumulator_start(Printer *printer, const Instruction *accumulator, const char *place) {
    uint64_t identity = reduction_identity(accumulator->op, accumulator->dtype);
    print_line(printer, "%s_carried[%s] = %s;", instruction_text(printer, accumulator), place,
               literal_text(printer->text.arena, accumulator->dtype, identity));
}

void print_accumulator_update(Printer *printer, const Instruction *accumulator, const char *place) {
    Arena *arena = printer->text.arena;
    const char *operands[2] = {
        arena_format(arena, "%s_carried[%s]", instruction_text(printer, accumulator), place)};
    operands[1] = instruction_text(printer, accumulator->operands[0]);
    print_line(printer, "%s = %s;", operands[0],
               formula_text(arena, accumulator->op, accumulator->dtype, operands));
    if (accumulator->kind == INSTRUCTION_SCAN)
        print_restore(printer, accumulator, place);
}

void print_restore(Printer *printer, const Instruction *carried, const char *place) {
    const char *name = instruction_text(printer, carried);
    print_line(printer, "%s %s = %s_carried[%s];", type_text(carried->dtype), name, name, place);
}
