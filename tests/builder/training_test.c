/* The calls of dtypec/training.h. tests/python/test_optimizers.py holds their rules to PyTorch. */
#include <dtypec/training.h>

#include "tests/builder/client.h"

static dtypec_step adam_step(dtypec_builder *builder, dt_dtype dtype, dtypec_argument *state) {
    dtypec_value weight = INPUT(builder, "weight", dtype, 4);
    return (dtypec_step){DTYPEC_STEP,
                         .site = site_on_line(builder, 9),
                         .algorithm = "adam",
                         .name = "weight",
                         .parameter = weight,
                         .gradient = weight,
                         .states = state,
                         .state_count = 1,
                         .constructor = site_on_line(builder, 2)};
}

Test(training, a_fused_step_takes_bf16_states_only_in_the_later_release) {
    for (int is_later = 0; is_later < 2; is_later++) {
        dtypec_builder *builder = new_builder(is_later ? DT_TORCH_2_16 : DT_TORCH);
        dtypec_argument state = {DTYPEC_VALUE(INPUT(builder, "m", DT_BF16, 4)), .name = "exp_avg"};
        dtypec_step step = adam_step(builder, DT_F32, &state);
        step.kernel = DTYPEC_KERNEL_FUSED;
        cr_expect_eq(dtypec_builder_step(builder, &step, NULL),
                     is_later ? DTYPEC_OK : DTYPEC_BAD_MODEL);
    }
}

Test(training, a_sample_decides_whether_a_step_is_lost_and_a_rewind_takes_it_back) {
    const double sizes[] = {1, 0.001, 1};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        dtypec_builder *builder = new_builder(DT_TORCH);
        dtypec_argument state = {DTYPEC_VALUE(INPUT(builder, "m", DT_BF16, 4)), .name = "exp_avg"};
        dtypec_step step = adam_step(builder, DT_BF16, &state);
        step.lr = 1e-4;
        dtypec_stored stored = {DTYPEC_STORED,           step.parameter, "weight",
                                DTYPEC_STORED_PARAMETER, &sizes[i],      1};
        dtypec_mark mark;
        cr_assert(!dtypec_builder_hint_stored(builder, &stored, NULL));
        cr_assert(!dtypec_builder_mark(builder, &mark, NULL));
        cr_assert(!dtypec_builder_step(builder, &step, NULL));
        cr_assert(i < 2 || !dtypec_builder_rewind(builder, mark, NULL));
        cr_expect_eq(dtypec_report_count(finish_and_report(builder)), i == 0);
    }
}

Test(training, wrong_calls_are_refused_and_add_nothing) {
    dtypec_builder *builder = new_builder(DT_TORCH);
    dtypec_value x = INPUT(builder, "x", DT_F16, 4),
                 one = APPLY(builder, "float", {DTYPEC_REAL(1)});
    dtypec_argument state = {DTYPEC_VALUE(x), .name = "exp_avg"}, nameless = {DTYPEC_VALUE(x)};
    dtypec_step good = adam_step(builder, DT_F32, &state), bad[8];
    for (int i = 0; i < COUNT_OF(bad); i++)
        bad[i] = good;
    bad[0].struct_size = 0;
    bad[1].algorithm = NULL;
    bad[2].kernel = 3;
    bad[3].states = NULL;
    bad[4].states = &nameless;
    bad[5].parameter = one;
    bad[6].gradient = 0;
    bad[7].constructor = x;
    for (int i = 0; i < COUNT_OF(bad); i++)
        cr_expect_eq(dtypec_builder_step(builder, &bad[i], NULL), DTYPEC_BAD_INPUT, "%d", i);
    good.algorithm = "lion";
    cr_expect_eq(dtypec_builder_step(builder, &good, NULL), DTYPEC_UNSUPPORTED);
    cr_expect_eq(dtypec_builder_step(builder, NULL, NULL), DTYPEC_BAD_INPUT);
    cr_expect_eq(dtypec_builder_unscale(builder, 0, NULL, x, x, 0, NULL), DTYPEC_BAD_INPUT);
    cr_expect_eq(dtypec_builder_hint_skipped(builder, 0, 1, NULL), DTYPEC_BAD_INPUT);

    const dtypec_stored stored[] = {
        {DTYPEC_STORED, x},
        {DTYPEC_STORED, one, "x"},
        {DTYPEC_STORED, x, "x", 3},
        {DTYPEC_STORED, x, "x", .sample_count = 1},
    };
    for (int i = 0; i < COUNT_OF(stored); i++)
        cr_expect_eq(dtypec_builder_hint_stored(builder, &stored[i], NULL), DTYPEC_BAD_INPUT);
    cr_expect_eq(dtypec_report_count(finish_and_report(builder)), 0);
}
