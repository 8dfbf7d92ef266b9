/* Compiles an attention mask to a function that the attention kernel calls, so that the mask is
 * never stored.
 *
 * The mask's expression is copied for as far down as it is cheap to compute for every score. The
 * values below that are stored as usual, and the function loads them. So `arange(keys) <=
 * arange(queries)[:, None] + start` loads only `start`, a mask that also looks up padding loads the
 * [batch, keys] that were looked up, and a mask that is given as a tensor is a single load.
 *
 * The copy is printed twice: once for one score, and once in interval arithmetic for a whole tile,
 * so that the kernel can skip tiles that are fully masked. See kernels/mask.h.
 *
 * This is the only lowering that uses later stages. It has to, because the code decides the call's
 * operands. */
#include <math.h>

#include "codegen/emit/emit.h"
#include "codegen/ir/attention.h"

extern const char kernels_mask[];

_Static_assert(ATTENTION_MASK_TENSORS + MAX_MASK_TENSORS <= MAX_CALL_OPERANDS &&
                   MAX_CALL_SIZES - MAX_MASK_SIZES >= 0,
               "a call has room for a mask's arguments");

enum { MAX_COPIES = 96 }; /* of values: an expression with more is not cheap */

typedef struct {
    Value value; /* first, so that a leaf leads back to its original */
    Value *original;
} Copy;

typedef struct {
    IrProgram *program;
    Arena *arena;
    const Size *pairs; /* the number of (query, key) pairs */
    bool computes;     /* if not, only views are copied */
    Map copies;        /* by original */
    bool crosses_control_flow, reads_variable;
} MaskExpression;

/* ---- Which values are computed for each score --------------------------------------------- */

/* Whether it may have an element for each query and key, which is too many to store. */
static bool is_large(const MaskExpression *expression, const Value *value) {
    SizePool *sizes = expression->program->sizes;
    return size_exact_quotient(sizes, shape_count(sizes, &value->shape), expression->pairs) != NULL;
}

static const Value *under_views(const Value *value) {
    while (value->kind == VALUE_VIEW || value->kind == VALUE_RESHAPE)
        value = value->operands[0];
    return value;
}

static bool is_computed_inline(const MaskExpression *expression, const Value *value) {
    if (value_is_free(value) || !expression->computes)
        return value_is_free(value);
    switch (value->kind) {
    case VALUE_CAST:
    case VALUE_BITCAST: return true;
    case VALUE_CONCAT: return is_large(expression, value);
    case VALUE_GATHER: /* its index is checked, and so stored */
        return is_large(expression, value) &&
               !is_large(expression, under_views(value->operands[1]));
    case VALUE_MAP:
        if (op_traits(value->op)->divides)
            return is_large(expression, value);
        return value->op == OP_DIV ||
               (op_traits(value->op)->signature != SIGNATURE_FLOATING && value->op != OP_POW);
    default: return false;
    }
}

static Value *copy_expression(MaskExpression *expression, Value *value) {
    Copy *copy = map_get(&expression->copies, &value, sizeof value);
    if (copy)
        return &copy->value;
    copy = arena_copy(expression->arena, &(Copy){*value, value}, sizeof *copy);
    map_put(&expression->copies, &value, sizeof value, copy);
    copy->value.stored = !is_computed_inline(expression, value) ||
                         (expression->copies.count > MAX_COPIES && !value_is_free(value));
    if (copy->value.stored) {
        expression->reads_variable |= value_owner(value)->kind == VALUE_VARIABLE;
        return &copy->value;
    }
    expression->crosses_control_flow |=
        !value_is_free(value) && value->region != expression->program->region;
    copy->value.operands = NEW_ARRAY(expression->arena, Value *, value->operand_count);
    for (int i = 0; i < value->operand_count; i++)
        copy->value.operands[i] = copy_expression(expression, value->operands[i]);
    return &copy->value;
}

/* ---- The mask over a tile ----------------------------------------------------------------- */

/* An integer or a bool has the range of its values. A float bias is tracked as a bool instead: its
 * range is [1, 1] if it is always 0, [0, 0] if it is always -inf, and otherwise [0, 1]. */

static bool has_range(DType dtype) {
    return dtype == DT_BOOL || dtype == DT_I32 || dtype == DT_I64;
}

static const char *any_range(DType dtype) {
    return dtype == DT_BOOL || dtype_is_float(dtype) ? "range(0, 1)" : "ANY_INTEGER";
}

static const char *range_text(Printer *printer, const Instruction *instruction) {
    Arena *arena = printer->text.arena;
    const char *name = instruction_text(printer, instruction);
    if (instruction->variance)
        return name;
    if (instruction->dtype == DT_BOOL)
        name = arena_format(arena, "%s != 0", name);
    if (has_range(instruction->dtype))
        return arena_format(arena, "range(%s, %s)", name, name);
    if (instruction->kind != INSTRUCTION_LITERAL || !dtype_is_float(instruction->dtype))
        return any_range(instruction->dtype);
    double bias = dtype_load_real(instruction->dtype, &instruction->bits);
    return arena_format(arena, "range(%d, %d)", bias == 0, bias != -INFINITY);
}

/* Each of these three returns NULL if it knows nothing. */
static const char *index_range(Printer *printer, const Index *index) {
    const IndexTerm *term = index->terms;
    if (index->count != 1 || !term->atom->name || !size_is(term->stride, 1))
        return NULL;
    const char *offset = extent_text(printer, index->offset);
    return arena_format(printer->text.arena, "range(%s.low + %s, %s.high + %s)", term->atom->name,
                        offset, term->atom->name, offset);
}

static const char *cast_range(Printer *printer, const Instruction *x, DType to) {
    const char *range = range_text(printer, x);
    if (dtype_is_float(x->dtype) && dtype_is_float(to))
        return dtype_bytes(to) > 1 ? range : NULL; /* an fp8 may have no infinity */
    if (!has_range(x->dtype) || !has_range(to))
        return NULL;
    return to == DT_BOOL ? arena_format(printer->text.arena, "range_ne(%s, range(0, 0))", range)
                         : range;
}

static const char *map_range(Printer *printer, const Instruction *map) {
    static const bool is_known[OP_COUNT] = {
        [OP_ADD] = true, [OP_SUB] = true, [OP_ABS] = true, [OP_LT] = true,
        [OP_LE] = true,  [OP_GT] = true,  [OP_GE] = true,  [OP_EQ] = true,
        [OP_NE] = true,  [OP_AND] = true, [OP_OR] = true};
    Text text = {printer->text.arena};
    if (op_traits(map->op)->signature == SIGNATURE_CHOICE)
        text_put(&text, "range_where");
    else if (map->op == OP_ADD && dtype_is_float(map->dtype))
        text_put(&text, "range_and"); /* either bias can hide a key */
    else if (is_known[map->op] && has_range(map->operands[0]->dtype))
        text_format(&text, "range_%s", op_name(map->op));
    else
        return NULL;
    for (int i = 0; i < map->operand_count; i++)
        text_format(&text, "%s%s", i ? ", " : "(", range_text(printer, map->operands[i]));
    text_put(&text, ")");
    return text.bytes;
}

/* Whether it loads one flag for each key, at an index that depends on no other instruction. */
static bool is_flag_of_key(const Instruction *instruction) {
    if (instruction->kind != INSTRUCTION_LOAD || instruction->variance != VARIES_BY_COLUMN ||
        instruction->guard || !has_range(instruction->dtype))
        return false;
    for (int i = 0; i < instruction->index->count; i++)
        if (!instruction->index->terms[i].atom->name)
            return false;
    return true;
}

/* Scans the tile's flags, so that a tile with no padding costs no more than one without a mask. */
static void print_range_of_keys(Printer *printer, const Instruction *load) {
    const char *name = instruction_text(printer, load);
    print_line(printer, "int %s_zeros = 1, %s_ones = 1;", name, name);
    print_line(printer, "FOR_EACH_KEY(at, key) {");
    print_line(printer, "const Index key = (Index)at;");
    print_instruction(printer, load);
    print_line(printer, "%s_zeros &= %s == 0, %s_ones &= %s == 1;", name, name, name, name);
    print_line(printer, "}");
    print_line(printer, "Range %s = range_of_keys(%s_zeros, %s_ones, %s);", name, name, name,
               any_range(load->dtype));
}

static void print_range(Printer *printer, const Instruction *instruction) {
    if (is_flag_of_key(instruction)) {
        print_range_of_keys(printer, instruction);
        return;
    }
    const char *range = NULL;
    if (instruction->kind == INSTRUCTION_INDEX)
        range = index_range(printer, instruction->index);
    else if (instruction->kind == INSTRUCTION_CAST)
        range = cast_range(printer, instruction->operands[0], instruction->dtype);
    else if (instruction->kind == INSTRUCTION_MAP)
        range = map_range(printer, instruction);
    if (range && instruction->dtype == DT_I32)
        range = arena_format(printer->text.arena, "range_as_i32(%s)", range);
    print_line(printer, "Range %s = %s;", instruction_text(printer, instruction),
               range ? range : any_range(instruction->dtype));
}

/* ---- The code ----------------------------------------------------------------------------- */

static const char *print_body(Printer *printer, const Instruction *result, bool as_ranges) {
    const Instructions *instructions = &printer->kernel->instructions;
    printer->text = (Text){printer->text.arena};
    for (int i = 0; i < instructions->count; i++) {
        if (as_ranges && instructions->items[i]->variance)
            print_range(printer, instructions->items[i]);
        else if (instructions->items[i]->kind != INSTRUCTION_LITERAL)
            print_instruction(printer, instructions->items[i]);
    }
    if (as_ranges)
        print_line(printer, "return %s;", range_text(printer, result));
    else
        print_line(printer, "return %s%s;", instruction_text(printer, result),
                   result->dtype == DT_BOOL ? " ? 0.0f : -INFINITY" : "");
    return printer->text.bytes;
}

/* Adds what the code reads to the call, and returns the lines that declare it. NULL if there are
 * too many arguments. */
static const char *pass_arguments(IrProgram *program, Printer *printer, Call *call) {
    Value *tensors[MAX_MASK_TENSORS];
    int count = 0;
    call->size_count = 0;
    printer->text = (Text){printer->text.arena};
    for (int i = 0; i < printer->arguments.count; i++) {
        const Argument *argument = &printer->arguments.items[i];
        if (argument->kind == ARGUMENT_SIZE && call->size_count < MAX_MASK_SIZES) {
            print_line(printer, "const i64 %s = arguments->sizes[%d];", argument->name,
                       call->size_count);
            call->sizes[call->size_count++] = argument->size;
        } else if (argument->kind == ARGUMENT_INPUT && count < MAX_MASK_TENSORS) {
            const char *type = type_text(argument->value->dtype);
            print_line(printer, "const %s *%s = (const %s *)arguments->tensors[%d];", type,
                       argument->name, type, count);
            tensors[count++] = ((const Copy *)argument->value)->original;
        } else {
            return NULL;
        }
    }
    for (int i = 0; i < count; i++)
        call->operands[ATTENTION_MASK_TENSORS + i] = dense_operand(program, tensors[i], NULL);
    return text_string(&printer->text);
}

static bool loads_for_each_score(const Kernel *kernel) {
    const unsigned both = VARIES_BY_ROW | VARIES_BY_COLUMN;
    for (int i = 0; i < kernel->instructions.count; i++) {
        const Instruction *instruction = kernel->instructions.items[i];
        if (instruction->kind == INSTRUCTION_LOAD && (instruction->variance & both) == both)
            return true;
    }
    return false;
}

/* NULL if the mask cannot be compiled with these settings. */
static const char *print_mask(MaskExpression expression, Value *mask, Call *call,
                              Attention *attention) {
    static const IndexAtom coordinates[] = {{.name = "batch"},
                                            {.name = "head", .variance = VARIES_BY_STEP},
                                            {.name = "query", .variance = VARIES_BY_ROW},
                                            {.name = "key", .variance = VARIES_BY_COLUMN}};
    IrProgram *program = expression.program;
    expression.copies = (Map){expression.arena};
    Value *copy = copy_expression(&expression, mask);
    if (expression.crosses_control_flow && expression.reads_variable)
        return NULL; /* the variable may have changed since the mask was computed */
    Value bias = {VALUE_CAST, mask->dtype == DT_BOOL ? DT_BOOL : DT_F32, mask->shape, 1, &copy};

    Instruction *result;
    Printer printer = printer_new(kernel_build_element(expression.arena, program->sizes,
                                                       bias.dtype == mask->dtype ? copy : &bias,
                                                       coordinates, &result));
    attention->loads_biases = loads_for_each_score(printer.kernel);
    printer.column = "key";
    const char *at = print_body(&printer, result, false);
    const char *over = print_body(&printer, result, true);
    const char *names = pass_arguments(program, &printer, call);
    if (!names)
        return NULL;
    const char *name = program->target.cuda ? "mask" : NAME_MARK;
    return arena_format(expression.arena,
                        "FUNCTION f32 %s_at(const MaskArguments *arguments,\n"
                        "        Index batch, Index head, Index query, Index key) {\n%s%s}\n\n"
                        "FUNCTION Range %s_over(const MaskArguments *arguments,\n"
                        "        Index batch, Range head, Range query, Range key) {\n%s%s}\n",
                        name, names, at, name, names, over);
}

void attention_set_mask(IrProgram *program, Value *mask, Call *call, Attention *attention) {
    const Size *const *sizes = mask->shape.sizes;
    MaskExpression expression = {
        program, arena_child(program->arena),
        size_multiply(program->sizes, sizes[AXIS_LENGTH], sizes[AXIS_DEPTH]), .computes = true};
    /* If the expression cannot be compiled, its values are stored and only views are inlined. The
     * last resort is one load from a dense copy. */
    const char *code = print_mask(expression, mask, call, attention);
    expression.computes = false;
    code = code ? code : print_mask(expression, mask, call, attention);
    code = code ? code : print_mask(expression, value_copy(program, mask), call, attention);

    attention->is_additive = mask->dtype != DT_BOOL;
    if (program->target.cuda)
        attention->cuda_mask = arena_format(program->arena, "%s", code);
    else
        call->text = arena_format(program->arena, "%s\n%s\nMASK_FILLER(" NAME_MARK ")\n",
                                  kernels_mask, code);
    arena_free(expression.arena);
}
