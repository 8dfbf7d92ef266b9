/* Calls that are themselves wrong get DTYPEC_BAD_INPUT and a message that says why. */
#include <stdlib.h>
#include <string.h>

#include "tests/builder/random_calls.h"

static dtypec_error error;

#define EXPECT_REFUSED(call, words)                                   \
    do {                                                              \
        cr_expect_eq(call, DTYPEC_BAD_INPUT);                         \
        cr_expect(strstr(error.message, words), "%s", error.message); \
    } while (0)

static dtypec_status try_op(dtypec_builder *builder, const char *op,
                            const dtypec_argument *arguments, size_t count) {
    dtypec_result result = {.value = 1};
    dtypec_status status =
        dtypec_builder_apply(builder, 0, op, arguments, count, &result, 1, &error);
    cr_expect(status != DTYPEC_BAD_INPUT || !result.value);
    return status;
}

#define EXPECT_BAD_OP(words, op, ...) EXPECT_REFUSED(try_op(b, op, ARGUMENTS(__VA_ARGS__)), words)

Test(bad_input, arguments) {
    dtypec_builder *b = new_builder(DT_TORCH);
    dtypec_argument x = {DTYPEC_VALUE(INPUT(b, "x", DT_F32, 2))};
    dtypec_size n;
    cr_assert(!dtypec_builder_dim(b, "n", 0, 9, &n, NULL));
    EXPECT_BAD_OP("no op named \"dt_relu\"", "dt_relu", x);
    EXPECT_BAD_OP("no op named \"merge\"", "merge", x, x);
    EXPECT_BAD_OP("no op named", NULL, x);
    EXPECT_BAD_OP("relu(x) cannot take 2 arguments", "relu", x, x);
    EXPECT_BAD_OP("softmax(x, axis) has no parameter named \"dim\"", "softmax", x,
                  {DTYPEC_INTEGER(0), .name = "dim"});
    EXPECT_BAD_OP("its `x` twice", "softmax", x, {DTYPEC_INTEGER(0), .name = "x"});
    EXPECT_BAD_OP("no parameter for argument 2", "softmax", {DTYPEC_INTEGER(0), .name = "axis"}, x);
    EXPECT_BAD_OP("`axis`: it must be an integer, but is a real", "softmax", x, {DTYPEC_REAL(1)});
    EXPECT_BAD_OP("n is known only at run time", "softmax", x, {DTYPEC_SIZE(n)});
    EXPECT_BAD_OP("n is known only at run time", "sum", x, {DTYPEC_SIZES(n)});
    EXPECT_BAD_OP("no constant named \"DT_AVERAGE\"", "mse_loss", x, x,
                  {DTYPEC_STRING("DT_AVERAGE")});
    EXPECT_BAD_OP("no dtype named \"f33\"", "cast", x, {DTYPEC_STRING("f33")});
    EXPECT_BAD_OP("of an unknown kind", "relu", {(dtypec_argument_kind)99});
    EXPECT_BAD_OP("items are NULL", "reshape", x, {DTYPEC_ARGUMENT_SIZES, 2});
    EXPECT_BAD_OP("count is negative", "concat", {DTYPEC_ARGUMENT_LIST, -1, .items = &x});
    EXPECT_BAD_OP("it is NULL", "output", {DTYPEC_STRING(NULL)}, x);
    EXPECT_REFUSED(try_op(b, "relu", NULL, 1), "are NULL");
    EXPECT_REFUSED(dtypec_builder_apply(b, 0, "relu", &x, 1, NULL, 1, &error), "results is NULL");
    cr_expect_eq(dtypec_report_count(finish_and_report(b)), 0);
}

Test(bad_input, handles) {
    dtypec_builder *b = new_builder(DT_TORCH), *other = new_builder(DT_TORCH);
    dtypec_value own = INPUT(b, "x", DT_F32, 2), foreign = INPUT(other, "x", DT_F32, 2);
    dtypec_size n, foreign_n;
    cr_assert(!dtypec_builder_dim(b, "n", 0, 9, &n, NULL));
    cr_assert(!dtypec_builder_dim(other, "n", 0, 9, &foreign_n, NULL));
    const dtypec_value wrong[] = {0, 1, foreign, own + 1, site_on_line(b, 1), UINT64_MAX};
    for (int i = 0; i < COUNT_OF(wrong); i++)
        EXPECT_BAD_OP("not a value of this builder", "relu", {DTYPEC_VALUE(wrong[i])});
    EXPECT_BAD_OP("not a size of this builder", "expand", {DTYPEC_VALUE(own)},
                  {DTYPEC_SIZES(foreign_n)});
    EXPECT_BAD_OP("not a site of this builder", "relu", {DTYPEC_VALUE(own), .site = own});
    EXPECT_REFUSED(dtypec_builder_rewind(b, own, &error), "not a mark");

    dtypec_result result;
    dtypec_value unknown = ASK(b, "not", {DTYPEC_VALUE(own)}).results[0].value;
    EXPECT_REFUSED(dtypec_builder_recover(b, own, DT_F32, NULL, 0, &result, &error), "already has");
    EXPECT_REFUSED(dtypec_builder_recover(b, unknown, DT_NO_DTYPE, NULL, 0, &result, &error),
                   "dtype");
    EXPECT_REFUSED(dtypec_builder_recover(b, unknown, DT_F32, &n, 9, &result, &error), "not 9");
    EXPECT_REFUSED(
        dtypec_builder_recover(b, unknown, DT_F32, &(dtypec_size){-2}, 1, &result, &error),
        "no tensor can have this type");
    cr_expect_eq(dtypec_report_count(finish_and_report(b)), 1);
}

Test(bad_input, sizes_and_sites) {
    dtypec_builder *b = new_builder(DT_TORCH);
    dtypec_size n;
    EXPECT_REFUSED(dtypec_builder_dim(b, "", 0, 1, &n, &error), "not empty");
    EXPECT_REFUSED(dtypec_builder_dim(b, "n", 2, 1, &n, &error), "low <= high");
    cr_assert(!dtypec_builder_dim(b, "n", 0, 9, &n, NULL));
    EXPECT_REFUSED(dtypec_builder_dim(b, "n", 10, 11, &n, &error), "earlier bounds");
    EXPECT_REFUSED(dtypec_builder_calculate(b, DTYPEC_SIZE_DIVIDE, n, 0, &n, &error), "by zero");
    EXPECT_REFUSED(dtypec_builder_calculate(b, DTYPEC_SIZE_ADD, INT64_MAX, 1, &n, &error),
                   "overflows");
    EXPECT_REFUSED(dtypec_builder_calculate(b, (dtypec_size_op)-1, 1, 1, &n, &error), "no size op");

    dtypec_site site = site_on_line(b, 1);
    EXPECT_REFUSED(dtypec_builder_source(b, "model.c", "", 0, &error), "before the first site");
    EXPECT_REFUSED(dtypec_builder_site(b, &(dtypec_location){0}, &site, &error), "DTYPEC_LOCATION");
    EXPECT_REFUSED(
        dtypec_builder_site(b, &(dtypec_location){DTYPEC_LOCATION, .line = -1}, &site, &error),
        "negative");
    int depth = 0;
    while (!dtypec_builder_site(b, &(dtypec_location){DTYPEC_HERE, .caller = site}, &site, &error))
        depth++;
    cr_expect_eq(depth, 1000, "%s", error.message);
}

Test(bad_input, options_and_stages) {
    dtypec_builder *b;
    EXPECT_REFUSED(dtypec_builder_create(NULL, NULL, &error), "NULL");
    EXPECT_REFUSED(dtypec_builder_create(&(dtypec_builder_options){0}, &b, &error),
                   "must start with");
    EXPECT_REFUSED(
        dtypec_builder_create(
            &(dtypec_builder_options){DTYPEC_BUILDER_OPTIONS, .rules = (dt_rules)99}, &b, &error),
        "no rule set");
    EXPECT_REFUSED(dtypec_builder_create(
                       &(dtypec_builder_options){DTYPEC_BUILDER_OPTIONS, .rank = 1}, &b, &error),
                   "no rank 1");
    struct {
        dtypec_builder_options options;
        int64_t later;
    } newer = {{sizeof newer}, 1};
    cr_expect_eq(dtypec_builder_create(&newer.options, &b, NULL), DTYPEC_UNSUPPORTED);
    cr_expect_null(b);
    EXPECT_REFUSED(dtypec_builder_finish(NULL, &error), "builder is NULL");
    dtypec_builder_free(NULL);

    b = new_builder(DT_TORCH);
    dtypec_model *model;
    EXPECT_REFUSED(dtypec_builder_model(b, &model, &error), "dtypec_builder_finish first");
    cr_assert(!dtypec_builder_finish(b, NULL));
    EXPECT_REFUSED(dtypec_builder_finish(b, &error), "is finished");
    EXPECT_BAD_OP("is finished", "float", {DTYPEC_REAL(1)});
}

/* ---- Random misuse ------------------------------------------------------------------------ */

static int64_t pick(Generator *generator, int64_t low, int64_t high) {
    return random_between(&generator->random, low, high);
}

static int64_t awkward_integer(Generator *generator) {
    const int64_t integers[] = {0,
                                -1,
                                9,
                                1 << 30,
                                INT32_MAX,
                                INT32_MIN,
                                INT64_C(1) << 40,
                                DTYPEC_LEAST_CONSTANT,
                                INT64_MAX,
                                INT64_MIN,
                                generator->n};
    return integers[pick(generator, 0, COUNT_OF(integers) - 1)];
}

/* Pointers stay valid, since no library could tell that they are not. */
static void spoil(Generator *generator, dtypec_argument *argument) {
    static const double reals[] = {0, -1, 1e308, __builtin_inf(), __builtin_nan("")};
    int count = (int)pick(generator, 0, DTYPEC_MAX_RANK + 1);
    dtypec_size *sizes = NEW_ARRAY(test_arena(), dtypec_size, count);
    for (int i = 0; i < count; i++)
        sizes[i] = awkward_integer(generator);
    switch (pick(generator, 0, 5)) {
    case 0:
        *argument = (dtypec_argument){DTYPEC_REAL(reals[pick(generator, 0, COUNT_OF(reals) - 1)])};
        break;
    case 1: *argument = (dtypec_argument){DTYPEC_ARGUMENT_SIZES, count, .sizes = sizes}; break;
    case 2: *argument = (dtypec_argument){DTYPEC_STRING(count % 2 ? "%s\xff" : "")}; break;
    case 3:
        *argument =
            (dtypec_argument){(dtypec_argument_kind)pick(generator, 0, DTYPEC_ARGUMENT_DTYPE_OF),
                              .integer = awkward_integer(generator)};
        break;
    default:
        if (argument->kind == DTYPEC_ARGUMENT_SIZES && argument->count)
            ((dtypec_size *)argument->sizes)[pick(generator, 0, argument->count - 1)] =
                awkward_integer(generator);
        else
            *argument = (dtypec_argument){DTYPEC_INTEGER(awkward_integer(generator))};
    }
}

/* The file has two lines, so most of these lie outside it. */
static dtypec_site random_site(Generator *generator, dtypec_site caller) {
    static const int numbers[] = {0, 1, 1, 2, 2, 3, 5, 40, INT32_MAX};
    dtypec_location location = {DTYPEC_LOCATION, pick(generator, 0, 3) ? "f.py" : NULL,
                                .caller = caller};
    int *fields[] = {&location.line, &location.column, &location.end_line, &location.end_column};
    for (int i = 0; i < COUNT_OF(fields); i++)
        *fields[i] = numbers[pick(generator, 0, COUNT_OF(numbers) - 1)];
    dtypec_site site;
    if (dtypec_builder_site(generator->builder, &location, &site, &error))
        give_up("%s", error.message);
    return site;
}

/* With `undoes_errors`, the graph stays valid. */
static void make_random_call(Generator *generator, bool undoes_errors) {
    dtypec_builder *b = generator->builder;
    RandomCall call = random_call(generator, (Op)pick(generator, 0, OP_COUNT - 1));
    if (!strcmp(call.op, "set_state") && undoes_errors)
        return;
    for (size_t i = 0; i < call.count; i++) {
        if (!pick(generator, 0, 4))
            spoil(generator, &call.arguments[i]);
        call.arguments[i].site = random_site(generator, 0);
    }
    dtypec_mark mark;
    dtypec_result result = {0};
    dtypec_site site = random_site(generator, random_site(generator, 0));
    dtypec_status status = dtypec_builder_mark(b, &mark, &error);
    if (!status)
        status =
            dtypec_builder_apply(b, site, call.op, call.arguments, call.count, &result, 1, &error);
    if (status == DTYPEC_BAD_MODEL && undoes_errors) {
        result.value = 0;
        status = dtypec_builder_rewind(b, mark, &error);
    } else if (status == DTYPEC_BAD_MODEL && result.value && pick(generator, 0, 3)) {
        status = dtypec_builder_recover(b, result.value, DT_F16, &generator->n, 1, &result, &error);
    }
    if (status > DTYPEC_BAD_INPUT)
        give_up("%s: %s", call.text, error.message);
    if (status != DTYPEC_BAD_INPUT && result.value)
        PUSH(test_arena(), &generator->values, result.value);
}

/* DTYPEC_BUILDER_SEEDS asks for a longer run. */
Test(bad_input, random_misuse) {
    enum { CALLS = 400 };
    static const char source[] = "y = f(x, w)\n\tz\xc3\xa9 = y + 1";
    const char *wanted = getenv("DTYPEC_BUILDER_SEEDS");
    for (long seed = 0; seed < (wanted ? strtol(wanted, NULL, 10) : 14); seed++) {
        Generator generator = generator_new((dt_rules)(seed % (DT_TORCH_2_16 + 1)), (uint64_t)seed);
        dtypec_builder *b = generator.builder;
        bool undoes_errors = seed % 2;
        cr_assert(!dtypec_builder_source(b, "f.py", source, strlen(source), NULL));
        for (int i = 0; i < CALLS; i++)
            make_random_call(&generator, undoes_errors);

        const char *text;
        dtypec_report *report = (dtypec_report *)finish_and_report(b);
        for (dtypec_format format = 0; format <= DTYPEC_FORMAT_GITHUB; format++)
            cr_assert(!dtypec_report_render(report, format, &text, &error), "%s", error.message);
        dtypec_model *model;
        dtypec_status status = dtypec_builder_model(b, &model, &error);
        dtypec_model_free(model);
        cr_assert_eq(status, undoes_errors ? DTYPEC_OK : DTYPEC_BAD_MODEL, "seed %ld: %s", seed,
                     error.message);
        arena_free(test_arena());
    }
}
