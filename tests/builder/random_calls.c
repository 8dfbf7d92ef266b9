#include "tests/builder/random_calls.h"

#include <inttypes.h>

enum { LONGEST_LIST = 4, ELEMENT_COUNT = 16 };

static int pick(Generator *generator, int low, int high) {
    return (int)random_between(&generator->random, low, high);
}

static void write_sizes(const Generator *generator, Text *text, const dtypec_argument *list) {
    text_put(text, list->count ? "dt_shape(" : "DT_SCALAR");
    for (int i = 0; i < list->count; i++) {
        if (list->sizes[i] == generator->n)
            text_put(text, "n");
        else
            text_format(text, "%" PRId64, list->sizes[i]);
        text_put(text, i + 1 < list->count ? ", " : ")");
    }
}

static void declare(Generator *generator, DType dtype, dtypec_argument shape) {
    int index = generator->values.count;
    const char *name = arena_format(test_arena(), "v%d", index);
    dtypec_value value =
        value_of(ask(generator->builder, 1, "input",
                     ARGUMENTS({DTYPEC_STRING(name)}, {DTYPEC_DTYPE(dtype)}, shape)));
    PUSH(test_arena(), &generator->values, value);
    text_format(&generator->declarations, " dt_tensor %s = dt_input(\"%s\", %s, ", name, name,
                dtype_traits(dtype)->enumerator);
    write_sizes(generator, &generator->declarations, &shape);
    text_put(&generator->declarations, ");");
}

Generator generator_new(dt_rules rules, uint64_t seed) {
    Generator generator = {new_builder(rules), {seed}, .declarations = {test_arena()}};
    cr_assert(!dtypec_builder_dim(generator.builder, "n", 0, INT64_MAX, &generator.n, NULL));
    text_put(&generator.declarations, "int64_t n = dt_dim(\"n\");");
    static const DType dtypes[] = {DT_F32, DT_F32, DT_F16, DT_I64, DT_BOOL};
    for (int i = 0; i < COUNT_OF(dtypes); i++) {
        declare(&generator, dtypes[i], (dtypec_argument){DTYPEC_SIZES(4)});
        declare(&generator, dtypes[i], (dtypec_argument){DTYPEC_SIZES(i ? 4 : generator.n, 4)});
        if (dtype_is_float(dtypes[i]))
            declare(&generator, dtypes[i], (dtypec_argument){DTYPEC_SIZES(4, 4, 4, 4)});
    }
    declare(&generator, DT_I64, (dtypec_argument){DTYPEC_ARGUMENT_SIZES});
    return generator;
}

/* ---- One function for each kind of parameter ---------------------------------------------- */

static dtypec_argument random_tensor(Generator *generator, Text *text, bool may_be_absent) {
    int choice = pick(generator, 0, 23);
    if (may_be_absent && choice >= 12) {
        text_put(text, "DT_NONE");
        return (dtypec_argument){0};
    }
    switch (choice) {
    case 0: text_put(text, "dt_float(0.5)"); return (dtypec_argument){DTYPEC_REAL(0.5)};
    case 1: text_put(text, "dt_int(3)"); return (dtypec_argument){DTYPEC_INTEGER(3)};
    case 2: text_put(text, "dt_bool(true)"); return (dtypec_argument){DTYPEC_BOOL(true)};
    case 3: text_put(text, "dt_int(n)"); return (dtypec_argument){DTYPEC_SIZE(generator->n)};
    default: break;
    }
    /* The inputs, which come first, suit each other best. */
    enum { INPUTS = 14 };
    int index = pick(generator, 0, (choice % 4 ? INPUTS : generator->values.count) - 1);
    text_format(text, "v%d", index);
    return (dtypec_argument){DTYPEC_VALUE(generator->values.items[index])};
}

static dtypec_argument random_tensors(Generator *generator, Text *text) {
    int count = pick(generator, 1, LONGEST_LIST);
    dtypec_argument *items = NEW_ARRAY(test_arena(), dtypec_argument, count);
    text_put(text, "dt_list(");
    for (int i = 0; i < count; i++) {
        items[i] = random_tensor(generator, text, i);
        text_put(text, i + 1 < count ? ", " : ")");
    }
    return (dtypec_argument){DTYPEC_ARGUMENT_LIST, count, .items = items};
}

static dtypec_argument random_dtype(Generator *generator, Text *text) {
    static const DType usual[] = {DT_NO_DTYPE, DT_F32, DT_F32, DT_I32};
    int choice = pick(generator, 0, COUNT_OF(usual) + 1);
    if (choice == COUNT_OF(usual)) {
        int index = pick(generator, 0, generator->values.count - 1);
        text_format(text, "dt_dtype_of(v%d)", index);
        return (dtypec_argument){DTYPEC_ARGUMENT_DTYPE_OF, .value = generator->values.items[index]};
    }
    int dtype = choice < COUNT_OF(usual) ? (int)usual[choice] : pick(generator, 1, DTYPE_COUNT);
    text_format(text, "%d", dtype);
    return (dtypec_argument){DTYPEC_DTYPE(dtype)};
}

static dtypec_argument random_sizes(Generator *generator, Text *text, bool is_shape) {
    static const int counts[] = {0, 0, 1, 1, 2, 2, 2, LONGEST_LIST};
    const dtypec_size sizes[] = {4, 4, 2, -1, generator->n}, integers[] = {1, 1, 0, 2, -1};
    int count = counts[pick(generator, 0, COUNT_OF(counts) - 1)];
    dtypec_size *items = NEW_ARRAY(test_arena(), dtypec_size, count);
    for (int i = 0; i < count; i++)
        items[i] = (is_shape ? sizes : integers)[pick(generator, 0, COUNT_OF(sizes) - 1)];
    dtypec_argument list = {DTYPEC_ARGUMENT_SIZES, count, .sizes = items};
    write_sizes(generator, text, &list);
    return list;
}

static dtypec_argument random_reals(Generator *generator, Text *text, int count) {
    double *items = NEW_ARRAY(test_arena(), double, count);
    text_put(text, count ? "(const double[]){" : "0");
    for (int i = 0; i < count; i++) {
        items[i] = pick(generator, 1, 8) / 2.0;
        text_format(text, "%g%s", items[i], i + 1 < count ? ", " : "}");
    }
    return (dtypec_argument){DTYPEC_ARGUMENT_REALS, count, .reals = items};
}

static dtypec_argument random_integer(Generator *generator, Text *text, bool may_be_size) {
    static const int integers[] = {0, 0, 0, 1, 1, 2, -1};
    if (may_be_size && !pick(generator, 0, 3)) {
        text_put(text, "n");
        return (dtypec_argument){DTYPEC_SIZE(generator->n)};
    }
    int integer = integers[pick(generator, 0, COUNT_OF(integers) - 1)];
    text_format(text, "%d", integer);
    return (dtypec_argument){DTYPEC_INTEGER(integer)};
}

static dtypec_argument random_argument(Generator *generator, const Parameter *parameter,
                                       Text *text) {
    switch (parameter->kind) {
    case PARAMETER_TENSOR: return random_tensor(generator, text, parameter->optional);
    case PARAMETER_INT_LITERAL: return random_tensor(generator, text, true);
    case PARAMETER_TENSORS: return random_tensors(generator, text);
    case PARAMETER_DTYPE: return random_dtype(generator, text);
    case PARAMETER_SHAPE:
    case PARAMETER_SIZES: return random_sizes(generator, text, true);
    case PARAMETER_INTS: return random_sizes(generator, text, false);
    case PARAMETER_REALS: return random_reals(generator, text, 2 * pick(generator, 0, 1));
    case PARAMETER_ELEMENTS: return random_reals(generator, text, ELEMENT_COUNT);
    case PARAMETER_LENGTH:
    case PARAMETER_SIZE: return random_integer(generator, text, true);
    case PARAMETER_REAL: {
        double real = pick(generator, 0, 4) / 4.0;
        text_format(text, "%g", real);
        return (dtypec_argument){DTYPEC_REAL(real)};
    }
    case PARAMETER_STRING: {
        const char *name = arena_format(test_arena(), "name%d", generator->names++);
        text_format(text, "\"%s\"", name);
        return (dtypec_argument){DTYPEC_STRING(name)};
    }
    default: return random_integer(generator, text, false);
    }
}

RandomCall random_call(Generator *generator, Op op) {
    const OpTraits *traits = op_traits(op);
    if (traits->parameter_count > MAX_PARAMETERS)
        give_up("%s has more than MAX_PARAMETERS", traits->name);
    RandomCall call = {traits->name, .count = (size_t)traits->parameter_count};
    Text text = {test_arena()};
    text_format(&text, "dt_%s(", traits->name);
    for (int i = 0; i < traits->parameter_count; i++) {
        text_put(&text, i ? ", " : "");
        call.arguments[i] = random_argument(generator, &traits->parameters[i], &text);
    }
    text_put(&text, ")");
    call.text = text_string(&text);
    return call;
}
