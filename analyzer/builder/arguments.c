#include "analyzer/builder/arguments.h"

#include <string.h>

#include "analyzer/typing/interface.h"
#include "graph/brackets.h"

/* ---- Numbers ------------------------------------------------------------------------------ */

static Status wrong_kind(const dtypec_argument *argument, const char *wanted, Error *error) {
    static const char *const kinds[] = {
        [DTYPEC_ARGUMENT_ABSENT] = "absent",
        [DTYPEC_ARGUMENT_VALUE] = "a value",
        [DTYPEC_ARGUMENT_BOOL] = "a bool",
        [DTYPEC_ARGUMENT_INTEGER] = "an integer",
        [DTYPEC_ARGUMENT_REAL] = "a real",
        [DTYPEC_ARGUMENT_SIZE] = "a size",
        [DTYPEC_ARGUMENT_DTYPE] = "a dtype",
        [DTYPEC_ARGUMENT_DTYPE_OF] = "the dtype of a value",
        [DTYPEC_ARGUMENT_STRING] = "a string",
        [DTYPEC_ARGUMENT_SIZES] = "a list of sizes",
        [DTYPEC_ARGUMENT_REALS] = "a list of reals",
        [DTYPEC_ARGUMENT_LIST] = "a list of arguments",
    };
    bool is_known = (unsigned)argument->kind < (unsigned)COUNT_OF(kinds);
    return FAIL(error, DTYPEC_BAD_INPUT, "it must be %s, but is %s", wanted,
                is_known ? kinds[argument->kind] : "of an unknown kind");
}

/* The constants of model.h that an op may take, other than the dtypes. */
static Status read_constant_name(const char *name, int64_t *value, Error *error) {
    static const struct {
        const char *name;
        int64_t value;
    } constants[] = {
#define CONSTANT(name) {#name, name}
        CONSTANT(DT_END),           CONSTANT(DT_DEFAULT_REDUCTION),
        CONSTANT(DT_SUM),           CONSTANT(DT_MEAN),
        CONSTANT(DT_MAX),           CONSTANT(DT_MIN),
        CONSTANT(DT_NO_REDUCTION),  CONSTANT(DT_NEAREST),
        CONSTANT(DT_NEAREST_EXACT), CONSTANT(DT_LINEAR),
        CONSTANT(DT_CUBIC),
    };
    for (int i = 0; name && i < COUNT_OF(constants); i++) {
        if (strcmp(constants[i].name, name) == 0) {
            *value = constants[i].value;
            return DTYPEC_OK;
        }
    }
    return FAIL(error, DTYPEC_BAD_INPUT, "model.h has no constant named \"%s\"", name ? name : "");
}

static Status read_number(ArgumentReader *reader, const dtypec_argument *argument, Number *number,
                          Error *error) {
    *number = (Number){0};
    const Size *size;
    switch (argument->kind) {
    case DTYPEC_ARGUMENT_ABSENT: break;
    case DTYPEC_ARGUMENT_BOOL: number->integer = argument->integer != 0; break;
    case DTYPEC_ARGUMENT_INTEGER: number->integer = argument->integer; break;
    case DTYPEC_ARGUMENT_REAL: *number = (Number){.is_real = true, .real = argument->real}; break;
    case DTYPEC_ARGUMENT_STRING:
        return read_constant_name(argument->string, &number->integer, error);
    case DTYPEC_ARGUMENT_SIZE:
        TRY(size_look_up(reader->builder, argument->size, &size, error));
        *number =
            size_is_constant(size) ? (Number){.integer = size->constant} : (Number){.size = size};
        break;
    default: return wrong_kind(argument, "a number", error);
    }
    return DTYPEC_OK;
}

static Status refuse_run_time_size(ArgumentReader *reader, const Size *size, Error *error) {
    return FAIL(error, DTYPEC_BAD_INPUT, "it must be constant, but %s is known only at run time",
                size_string(&reader->builder->arena, size));
}

static Status read_size(ArgumentReader *reader, const dtypec_argument *argument, const Size **size,
                        Error *error) {
    Number number;
    TRY(read_number(reader, argument, &number, error));
    if (number.is_real)
        return wrong_kind(argument, "an integer", error);
    *size = number.size ? number.size : size_constant(reader->builder->core.sizes, number.integer);
    return DTYPEC_OK;
}

static Status read_integer(ArgumentReader *reader, const dtypec_argument *argument,
                           int64_t *integer, Error *error) {
    const Size *size;
    TRY(read_size(reader, argument, &size, error));
    *integer = size->constant;
    return size_is_constant(size) ? DTYPEC_OK : refuse_run_time_size(reader, size, error);
}

static Status read_real(ArgumentReader *reader, const dtypec_argument *argument, double *real,
                        Error *error) {
    Number number;
    TRY(read_number(reader, argument, &number, error));
    *real = number.is_real ? number.real : (double)number.integer;
    return number.size ? refuse_run_time_size(reader, number.size, error) : DTYPEC_OK;
}

/* The number of a dt_bool, dt_int or dt_float is converted as C would convert it. That of a `full`
 * or a `pad` becomes a double, unless it is an integer that a double would round. */
static Status read_fill(ArgumentReader *reader, const dtypec_argument *argument, Number *number,
                        Error *error) {
    const int64_t exact = INT64_C(1) << 53;
    TRY(read_number(reader, argument, number, error));
    SizePool *sizes = reader->builder->core.sizes;
    DType dtype = reader->function->literal;
    if (dtype == DT_I64)
        return number->is_real ? wrong_kind(argument, "an integer", error) : DTYPEC_OK;
    if (dtype == DT_BOOL && number->size) {
        SizeRange range = size_range(number->size);
        const Size *zero = size_constant(sizes, 0);
        if (range.low < 0 || range.high > 1)
            number->size = size_equal(sizes, size_equal(sizes, number->size, zero), zero);
        if (size_pool_take_fault(sizes))
            return FAIL(error, DTYPEC_BAD_INPUT, "its formula has too many terms");
    } else if (dtype == DT_BOOL) {
        *number = (Number){.integer = number->is_real ? number->real != 0 : number->integer != 0};
    } else if (!number->size && !number->is_real &&
               (dtype == DT_F64 || (number->integer >= -exact && number->integer <= exact))) {
        *number = (Number){.is_real = true, .real = (double)number->integer};
    }
    return DTYPEC_OK;
}

/* ---- Tensors and dtypes ------------------------------------------------------------------- */

static Status read_value(ArgumentReader *reader, dtypec_value value, const Edge **edge,
                         Error *error) {
    ValueEntry entry;
    TRY(value_look_up(reader->builder, value, &entry, error));
    if (!reader->failure)
        reader->failure = entry.failure;
    *edge = entry.edge;
    return DTYPEC_OK;
}

static Status require_visible(const ArgumentReader *reader, const Edge **edge, Error *error) {
    Builder *core = &reader->builder->core;
    const Wire *wire = (*edge)->wire;
    if (!wire || brackets_is_visible(core->graph, wire->node))
        return DTYPEC_OK;
    *edge = interface_redeclare(core, reader->site, *edge);
    if (*edge)
        return DTYPEC_OK;
    Location place = wire->node->location;
    return FAIL(error, DTYPEC_BAD_INPUT,
                "it was made at %s:%d, in an arm or a loop body that has ended", place.file,
                place.line);
}

Status read_tensor_argument(ArgumentReader *reader, const dtypec_argument *argument,
                            TensorArgument *tensor, Error *error) {
    const SiteEntry *written;
    TRY(site_look_up(reader->builder, argument->site, &written, error));
    *tensor = (TensorArgument){.spelling = argument->site ? &written->spelling : NULL};
    DType dtype;
    switch (argument->kind) {
    case DTYPEC_ARGUMENT_ABSENT: return DTYPEC_OK;
    case DTYPEC_ARGUMENT_VALUE:
        TRY(read_value(reader, argument->value, &tensor->edge, error));
        return require_visible(reader, &tensor->edge, error);
    case DTYPEC_ARGUMENT_BOOL: dtype = DT_BOOL; break;
    case DTYPEC_ARGUMENT_INTEGER:
    case DTYPEC_ARGUMENT_SIZE: dtype = DT_I64; break;
    case DTYPEC_ARGUMENT_REAL: dtype = DT_F64; break;
    default: return wrong_kind(argument, "a value or a number", error);
    }
    Number number;
    TRY(read_number(reader, argument, &number, error));
    tensor->edge = builder_literal(&reader->builder->core, reader->site, dtype, number);
    return DTYPEC_OK;
}

static Status read_dtype(ArgumentReader *reader, const dtypec_argument *argument, int64_t *dtype,
                         Error *error) {
    switch (argument->kind) {
    case DTYPEC_ARGUMENT_ABSENT: *dtype = DT_NO_DTYPE; return DTYPEC_OK;
    case DTYPEC_ARGUMENT_INTEGER:
    case DTYPEC_ARGUMENT_DTYPE: *dtype = argument->integer; return DTYPEC_OK;
    case DTYPEC_ARGUMENT_DTYPE_OF:
        TRY(read_value(reader, argument->value, &reader->dtype_of, error));
        *dtype = reader->dtype_of->poisoned
                     ? DT_NO_DTYPE
                     : settled_dtype(&reader->builder->core, reader->dtype_of);
        return DTYPEC_OK;
    case DTYPEC_ARGUMENT_STRING: {
        const char *name = argument->string ? argument->string : "";
        *dtype = dtype_parse(name);
        if (!*dtype && strcmp(name, "DT_NO_DTYPE") != 0)
            return FAIL(error, DTYPEC_BAD_INPUT, "there is no dtype named \"%s\"", name);
        return DTYPEC_OK;
    }
    default: return wrong_kind(argument, "a dtype", error);
    }
}

/* ---- Lists and strings -------------------------------------------------------------------- */

/* An absent list is empty, and an empty list of any kind will do. */
static Status count_items(const dtypec_argument *argument, dtypec_argument_kind kind,
                          const char *wanted, int *count, Error *error) {
    *count = argument->kind == DTYPEC_ARGUMENT_ABSENT ? 0 : argument->count;
    bool is_list =
        argument->kind == DTYPEC_ARGUMENT_ABSENT ||
        (argument->kind >= DTYPEC_ARGUMENT_SIZES && argument->kind <= DTYPEC_ARGUMENT_LIST);
    if (argument->kind != kind && (!is_list || *count))
        return wrong_kind(argument, wanted, error);
    if (*count < 0 || (*count && !argument->items))
        return FAIL(error, DTYPEC_BAD_INPUT, "its count is negative, or its items are NULL");
    return DTYPEC_OK;
}

/* As in model.h, an absent tensor ends the list. */
static Status read_tensors(ArgumentReader *reader, const dtypec_argument *argument,
                           OpArgument *read, Error *error) {
    int count;
    TRY(count_items(argument, DTYPEC_ARGUMENT_LIST, "a list of tensors", &count, error));
    TensorArgument *items = NEW_ARRAY(&reader->builder->arena, TensorArgument, count);
    read->tensors.items = items;
    for (int i = 0; i < count && argument->items[i].kind != DTYPEC_ARGUMENT_ABSENT; i++) {
        TRY(read_tensor_argument(reader, &argument->items[i], &items[i], error));
        read->tensors.count++;
    }
    return DTYPEC_OK;
}

static Status read_sizes(ArgumentReader *reader, const dtypec_argument *argument, OpArgument *read,
                         Error *error) {
    TRY(count_items(argument, DTYPEC_ARGUMENT_SIZES, "a list of sizes", &read->sizes.count, error));
    const Size **items = NEW_ARRAY(&reader->builder->arena, const Size *, read->sizes.count);
    read->sizes.items = items;
    for (int i = 0; i < read->sizes.count; i++)
        TRY(size_look_up(reader->builder, argument->sizes[i], &items[i], error));
    return DTYPEC_OK;
}

static Status read_ints(ArgumentReader *reader, const dtypec_argument *argument, Ints *ints,
                        Error *error) {
    OpArgument read;
    TRY(read_sizes(reader, argument, &read, error));
    int64_t *items = NEW_ARRAY(&reader->builder->arena, int64_t, read.sizes.count);
    for (int i = 0; i < read.sizes.count; i++) {
        if (!size_is_constant(read.sizes.items[i]))
            return refuse_run_time_size(reader, read.sizes.items[i], error);
        items[i] = read.sizes.items[i]->constant;
    }
    *ints = (Ints){read.sizes.count, items};
    return DTYPEC_OK;
}

static Status read_reals(const dtypec_argument *argument, Reals *reals, Error *error) {
    TRY(count_items(argument, DTYPEC_ARGUMENT_REALS, "a list of reals", &reals->count, error));
    reals->items = reals->count ? argument->reals : NULL;
    return DTYPEC_OK;
}

static Status read_string(ArgumentReader *reader, const dtypec_argument *argument,
                          const char **string, Error *error) {
    if (argument->kind != DTYPEC_ARGUMENT_STRING)
        return wrong_kind(argument, "a string", error);
    if (!argument->string)
        return FAIL(error, DTYPEC_BAD_INPUT, "it is NULL");
    *string = arena_string(&reader->builder->arena, argument->string, strlen(argument->string));
    return DTYPEC_OK;
}

/* ---- Matching arguments to parameters ----------------------------------------------------- */

static Status read_argument(ArgumentReader *reader, ParameterKind kind,
                            const dtypec_argument *argument, OpArgument *read, Error *error) {
    *read = (OpArgument){.number = {0}, .is_omitted = argument->kind == DTYPEC_ARGUMENT_ABSENT};
    switch (kind) {
    case PARAMETER_TENSOR:
    case PARAMETER_INT_LITERAL: return read_tensor_argument(reader, argument, &read->tensor, error);
    case PARAMETER_TENSORS: return read_tensors(reader, argument, read, error);
    case PARAMETER_DTYPE: return read_dtype(reader, argument, &read->integer, error);
    case PARAMETER_SHAPE:
    case PARAMETER_SIZES: return read_sizes(reader, argument, read, error);
    case PARAMETER_LENGTH:
    case PARAMETER_SIZE: return read_size(reader, argument, &read->size, error);
    case PARAMETER_BOOL:
    case PARAMETER_INT:
    case PARAMETER_INT64:
    case PARAMETER_ITEM: return read_integer(reader, argument, &read->integer, error);
    case PARAMETER_REAL: return read_real(reader, argument, &read->real, error);
    case PARAMETER_STRING: return read_string(reader, argument, &read->string, error);
    case PARAMETER_INTS: return read_ints(reader, argument, &read->ints, error);
    case PARAMETER_REALS:
    case PARAMETER_ELEMENTS: return read_reals(argument, &read->reals, error);
    case PARAMETER_FILL: return read_fill(reader, argument, &read->number, error);
    }
    return DTYPEC_OK;
}

/* "linear(x, weight, bias)" */
static const char *prototype(const ArgumentReader *reader) {
    const ModelFunction *function = reader->function;
    Text text = {&reader->builder->arena};
    text_format(&text, "%s(", function->name);
    for (int i = 0; i < function->parameter_count; i++)
        text_format(&text, "%s%s", i ? ", " : "", function->parameters[i].name);
    text_put(&text, ")");
    return text_string(&text);
}

static int parameter_named(const ModelFunction *function, const char *name) {
    for (int i = 0; i < function->parameter_count; i++)
        if (strcmp(function->parameters[i].name, name) == 0)
            return i;
    return -1;
}

/* Fills in `given`, by parameter. */
static Status match_arguments(ArgumentReader *reader, const dtypec_argument *arguments,
                              size_t count, const dtypec_argument **given, Error *error) {
    const ModelFunction *function = reader->function;
    int parameter = -1;
    for (size_t i = 0; i < count; i++) {
        const char *name = arguments[i].name;
        parameter = name ? parameter_named(function, name) : parameter + 1;
        if (parameter < 0)
            return FAIL(error, DTYPEC_BAD_INPUT, "%s has no parameter named \"%s\"",
                        prototype(reader), name);
        if (parameter == function->parameter_count)
            return FAIL(error, DTYPEC_BAD_INPUT, "%s has no parameter for argument %zu",
                        prototype(reader), i + 1);
        if (given[parameter])
            return FAIL(error, DTYPEC_BAD_INPUT, "%s is given its `%s` twice", prototype(reader),
                        function->parameters[parameter].name);
        given[parameter] = &arguments[i];
        reader->parameter_of[i] = parameter;
    }
    return DTYPEC_OK;
}

Status read_arguments(ArgumentReader *reader, const dtypec_argument *arguments, size_t count,
                      Error *error) {
    static const dtypec_argument absent = {DTYPEC_ARGUMENT_ABSENT};
    const ModelFunction *function = reader->function;
    if (count && !arguments)
        return FAIL(error, DTYPEC_BAD_INPUT, "the arguments of %s are NULL", function->name);
    if (count > (size_t)function->parameter_count)
        return FAIL(error, DTYPEC_BAD_INPUT, "%s cannot take %zu arguments", prototype(reader),
                    count);
    const dtypec_argument *given[MAX_PARAMETERS] = {0};
    TRY(match_arguments(reader, arguments, count, given, error));
    for (int i = 0; i < function->parameter_count; i++) {
        const Parameter *parameter = &function->parameters[i];
        Status status = read_argument(reader, parameter->kind, given[i] ? given[i] : &absent,
                                      &reader->arguments[i], error);
        if (status) {
            error_prefix(error, "%s cannot take its `%s`: ", function->name, parameter->name);
            return status;
        }
    }
    return DTYPEC_OK;
}
