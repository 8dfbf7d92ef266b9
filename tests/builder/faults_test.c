/* Memory that runs out in the middle of any call. */
#include <string.h>

#include "base/memory.h"
#include "tests/builder/client.h"

typedef struct {
    dtypec_builder *builder;
    dtypec_report *report;
    dtypec_model *model;
    dtypec_error error;
} Made;

/* A layer that is refused, recovered from and taken back, and then one that is accepted. */
static dtypec_status add_layer(dtypec_builder *b, dtypec_result *x, dtypec_error *error) {
    dtypec_site site;
    dtypec_mark mark;
    dtypec_result y;
    TRY(dtypec_builder_site(b, &(dtypec_location){DTYPEC_LOCATION, "f.c", 1, 1}, &site, error));
    TRY(dtypec_builder_mark(b, &mark, error));
    dtypec_status status =
        dtypec_builder_apply(b, site, "not", ARGUMENTS({DTYPEC_VALUE(x->value)}), &y, 1, error);
    if (status != DTYPEC_BAD_MODEL)
        return status;
    TRY(dtypec_builder_recover(b, y.value, DT_BOOL, x->shape, x->rank, &y, error));
    TRY(dtypec_builder_rewind(b, mark, error));
    return dtypec_builder_apply(b, site, "mul",
                                ARGUMENTS({DTYPEC_VALUE(x->value)}, {DTYPEC_REAL(2)}), x, 1, error);
}

static dtypec_status build(Made *made, int layers) {
    dtypec_error *error = &made->error;
    dtypec_size n;
    dtypec_result x;
    TRY(dtypec_builder_create(NULL, &made->builder, error));
    dtypec_builder *b = made->builder;
    TRY(dtypec_builder_source(b, "f.c", "x;\n", 3, error));
    TRY(dtypec_builder_dim(b, "n", 0, 9, &n, error));
    TRY(dtypec_builder_calculate(b, DTYPEC_SIZE_ADD, n, 1, &n, error));
    TRY(dtypec_builder_apply(
        b, 0, "input", ARGUMENTS({DTYPEC_STRING("x")}, {DTYPEC_DTYPE(DT_F32)}, {DTYPEC_SIZES(n)}),
        &x, 1, error));
    for (int i = 0; i < layers; i++)
        TRY(add_layer(b, &x, error));
    TRY(dtypec_builder_apply(
        b, 0, "output", ARGUMENTS({DTYPEC_STRING("y")}, {DTYPEC_VALUE(x.value)}), NULL, 0, error));
    TRY(dtypec_builder_finish(b, error));
    TRY(dtypec_builder_report(b, &made->report, error));
    return dtypec_builder_model(b, &made->model, error);
}

/* Under AddressSanitizer, which is what sees a leak, every item in an arena is an allocation. In
 * other builds it takes many layers for the arena to need more blocks. */
Test(faults, every_allocation_may_fail) {
    long number = 1;
    for (bool was_reached = true; was_reached; number++) {
        Made made = {0};
        (void)memory_fail_after(number);
        dtypec_status status = build(&made, number < 64 ? 200 : 2);
        was_reached = !memory_fail_after(0);
        cr_assert_eq(status, was_reached ? DTYPEC_OUT_OF_MEMORY : DTYPEC_OK, "allocation %ld: %s",
                     number, made.error.message);
        cr_assert(!was_reached || strstr(made.error.message, "out of memory"));

        /* A call that was cut short must not leave a builder that passes for whole. */
        dtypec_mark mark;
        if (was_reached && made.builder)
            cr_assert(dtypec_builder_mark(made.builder, &mark, NULL));
        dtypec_model_free(made.model);
        dtypec_report_free(made.report);
        dtypec_builder_free(made.builder);
    }
    cr_expect_gt(number, 8);
}
