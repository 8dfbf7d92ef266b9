/* Every other test trusts the comparisons, so they are shown to fail when they should. */
#include <criterion/criterion.h>
#include <math.h>
#include <unistd.h>

#include "tests/support/compare.h"
#include "tests/support/graph_text.h"
#include "tests/support/harness.h"
#include "tests/support/random.h"

Test(support, comparisons_tell_tensors_apart) {
    static const struct {
        const char *actual, *expected;
        bool same_bits, within_a_step, within_a_percent;
    } cases[] = {
        {"f32[3] = 1, nan, -inf", "f32[3] = 1, -nan, -inf", true, true, true},
        {"f32[0]", "f32[0]", true, true, true},
        {"f32 = -0.0", "f32 = 0", false, true, true},
        {"bf16 = 129", "bf16 = 128", false, true, true},
        {"bf16 = 130", "bf16 = 128", false, false, false},
        {"f32[2] = 100, 1.5", "f32[2] = 100, 1", false, false, true},
        {"f32[2] = inf, 1.5", "f32[2] = inf, 1", false, false, false},
        {"f64 = -1", "f64 = 1", false, false, false},
        {"f32 = 1e-9", "f32 = 0", false, false, false},
        {"f32 = nan", "f32 = 1", false, false, false},
        {"f32 = 1", "f32 = nan", false, false, false},
        {"f32 = -inf", "f32 = inf", false, false, false},
        {"i64 = 9007199254740993", "i64 = 9007199254740992", false, false, false},
        {"f16 = 1", "f32 = 1", false, false, false},
        {"f32[2, 1]", "f32[1, 2]", false, false, false},
    };
    Arena *arena = test_arena();
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Tensor actual = tensor_of(arena, "a", "%s", cases[i].actual);
        Tensor expected = tensor_of(arena, "a", "%s", cases[i].expected);
        cr_expect_eq(!compare_bits(arena, &actual, &expected), cases[i].same_bits, "%d", i);
        cr_expect_eq(!compare_steps(arena, &actual, &expected, 1), cases[i].within_a_step, "%d", i);
        cr_expect_eq(!compare_relative(arena, &actual, &expected, 0.01), cases[i].within_a_percent,
                     "%d", i);
    }
}

Test(support, a_difference_is_located_and_measured) {
    Tensor actual = tensor_of(test_arena(), "y", "f32[2, 2] = 1, 2.5, 4, 8");
    Tensor expected = tensor_of(test_arena(), "y", "f32[2, 2] = 1, 2, 3, 8");
    cr_expect_str_eq(compare_relative(test_arena(), &actual, &expected, 0),
                     "y, f32[2, 2], is wrong in 2 of 4 elements: at [1, 0] it is 4, not 3 "
                     "(relative error 0.125)");
}

Test(support, random_inputs_follow_their_seed) {
    Graph *graph = graph_of(test_arena(), "x: bf16[2 * n, m]");
    Tensor drawn[3];
    for (int i = 0; i < 3; i++)
        drawn[i] = random_inputs(test_arena(), graph, "n=3, m = 5", (uint64_t)i / 2).items[0];
    cr_expect_str_eq(tensor_type_string(test_arena(), &drawn[0]), "bf16[6, 5]");
    cr_expect_null(compare_bits(test_arena(), &drawn[0], &drawn[1]));
    cr_expect_not_null(compare_bits(test_arena(), &drawn[0], &drawn[2]));
}

Test(support, awkward_tensors_have_the_special_values) {
    Tensor tensor = tensor_of(test_arena(), "x", "f32[300]");
    fill_awkward(&tensor, &(Random){1});
    unsigned classes = 0;
    for (int i = 0; i < 300; i++)
        classes |= 1U << fpclassify((float)tensor_real(&tensor, i));
    cr_expect_eq(__builtin_popcount(classes), 5);
}

Test(support, a_temporary_folder_goes_with_its_arena) {
    Arena arena = {0};
    const char *folder = arena_format(test_arena(), "%s", temporary_folder(&arena));
    cr_expect_eq(access(put_text(&arena, folder, "a/b", "text"), R_OK), 0);
    arena_free(&arena);
    cr_expect_neq(access(folder, F_OK), 0);
}
