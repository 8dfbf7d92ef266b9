/* What no single PyTorch op shows: control flow, state, sizes, random numbers and failures. */
#include <criterion/criterion.h>
#include <math.h>

#include "graph/random.h"
#include "tests/reference/reference.h"
#include "tests/support/compare.h"
#include "tests/support/graph_text.h"
#include "tests/support/harness.h"
#include "tests/support/random.h"

static Reference *reference_of(const char *text) {
    return reference_new(test_arena(), graph_of(test_arena(), "%s", text), 7);
}

/* "x: f32[2] = 1, 2; y: bool = 1" */
static Tensors tensors_of(const char *text) {
    Tensors tensors = {0};
    char *rest = arena_format(test_arena(), "%s", text);
    for (char *item; (item = strsep(&rest, ";")) && *item;) {
        const char *name = strsep(&item, ":");
        PUSH(test_arena(), &tensors, tensor_of(test_arena(), name + strspn(name, " "), "%s", item));
    }
    return tensors;
}

static Tensors run(Reference *reference, const char *inputs) {
    Tensors given = tensors_of(inputs);
    Tensors outputs;
    Error error;
    Status status = reference_run(reference, given.items, given.count, &outputs, &error);
    cr_assert_eq(status, DTYPEC_OK, "%s", error.message);
    return outputs;
}

static void expect_outputs(Reference *reference, const char *inputs, const char *outputs) {
    Tensors actual = run(reference, inputs);
    Tensors expected = tensors_of(outputs);
    cr_expect_eq(actual.count, expected.count, "%d outputs for %s", actual.count, outputs);
    for (int i = 0; i < expected.count; i++) {
        const Tensor *output = tensors_find(&actual, expected.items[i].name);
        cr_assert_not_null(output, "%s is missing", expected.items[i].name);
        const char *difference = compare_bits(test_arena(), output, &expected.items[i]);
        cr_expect_null(difference, "with %s: %s", inputs, difference);
    }
}

static void expect_failure(Reference *reference, const char *inputs, Status status,
                           const char *words) {
    Tensors given = tensors_of(inputs);
    Tensors outputs;
    Error error = {0};
    cr_expect_eq(reference_run(reference, given.items, given.count, &outputs, &error), status,
                 "with %s: %s", inputs, error.message);
    cr_expect_not_null(strstr(error.message, words), "\"%s\" lacks \"%s\"", error.message, words);
    cr_expect_eq(outputs.count, 0);
}

Test(reference, rounds_every_edge) {
    expect_outputs(reference_of("x: bf16[2]; y = sub(add(x, 256), 256); output(y)"),
                   "x: bf16[2] = 1, 3", "y: bf16[2] = 0, 4");
}

Test(reference, rounds_a_sum_once_and_after_the_bias) {
    expect_outputs(reference_of("x: bf16[3]; output(sum(x))"), "x: bf16[3] = 256, 1, 1",
                   "out: bf16 = 258");
    expect_outputs(reference_of("x: bf16[2]; w = param(bf16[1, 2]); output(linear(x, w, 1))"),
                   "x: bf16[2] = 256, 1; w: bf16[1, 2] = 1", "out: bf16[1] = 258");
    expect_outputs(reference_of("x: bf16[1]; output(scatter_add(x, full(i64[2]), 1))"),
                   "x: bf16[1] = 256", "out: bf16[1] = 258");
}

Test(reference, takes_one_path_of_each_branch) {
    Reference *reference = reference_of("p: bool; q: bool[1]; x: i32;"
                                        "if(p); if(q); a = add(x, 1); else; b = add(x, 2); end_if;"
                                        "  c = merge(a, b); inner = output(c);"
                                        "else; if(q); else; end_if; d = neg(x); end_if;"
                                        "y = merge(c, d); z = merge(x, d); output(y); output(z)");
    expect_outputs(reference, "p: bool = 1; q: bool[1] = 1; x: i32 = 10",
                   "inner: i32 = 11; y: i32 = 11; z: i32 = 10");
    expect_outputs(reference, "p: bool = 1; q: bool[1] = 0; x: i32 = 10",
                   "inner: i32 = 12; y: i32 = 12; z: i32 = 10");
    expect_outputs(reference, "p: bool = 0; q: bool[1] = 1; x: i32 = 10",
                   "y: i32 = -10; z: i32 = -10");
}

Test(reference, sees_an_input_from_a_branch_that_was_not_taken) {
    expect_outputs(reference_of("p: bool; if(p); x: i8; else; end_if; output(x)"),
                   "p: bool = 0; x: i8 = 5", "x: i8 = 5");
}

Test(reference, advances_all_carries_at_once) {
    Reference *fibonacci =
        reference_of("x: i64[n]; zero = i64(0); one = i64(1);"
                     "a = carry(zero); b = carry(one); loop(value=i);"
                     "trips = size(i64, value=i); while(size(bool, value=i < n));"
                     "c = add(a, b); next(b, c); next(a, b); end_loop;"
                     "output(a); output(trips)");
    expect_outputs(fibonacci, "x: i64[10]", "a: i64 = 55; trips: i64 = 10");
    expect_outputs(fibonacci, "x: i64[0]", "a: i64 = 0; trips: i64 = 0");
}

Test(reference, restarts_an_inner_loop_and_follows_growing_shapes) {
    expect_outputs(
        reference_of("x: i32[3]; zero = i32(0); outer = carry(zero); loop(value=i);"
                     "while(size(bool, value=i < 4));"
                     "  inner = carry(outer); loop(value=j); while(size(bool, value=j < i));"
                     "    prefix = output(slice(x, stop=j + 1)); s = sum(slice(x, stop=j + 1));"
                     "  next(inner, add(inner, s)); end_loop;"
                     "next(outer, inner); end_loop; output(outer)"),
        "x: i32[3] = 1, 10, 100", "outer: i32 = 136; prefix: i32[3] = 1, 10, 100");
}

Test(reference, keeps_state_between_runs_but_not_from_a_failed_one) {
    Reference *reference = reference_of("d: i32; s = state(i32[2]); set_state(add(s, d), \"s\");"
                                        "output(s); q = output(floor_div(i32(6), d))");
    expect_outputs(reference, "d: i32 = 2", "s: i32[2] = 0; q: i32 = 3");
    expect_outputs(reference, "d: i32 = -4", "s: i32[2] = 2; q: i32 = -2");
    expect_failure(reference, "d: i32 = 0", DTYPEC_BAD_INPUT, "by zero");
    expect_outputs(reference, "d: i32 = 1", "s: i32[2] = -2; q: i32 = 6");
}

Test(reference, reads_sizes_off_its_inputs) {
    Reference *reference = reference_of("y: u8[2 * m + n]; x: u8[n]; output(size(i32, value=m))");
    expect_outputs(reference, "x: u8[3]; y: u8[11]", "out: i32 = 4");
    expect_failure(reference, "x: u8[3]; y: u8[10]", DTYPEC_BAD_INPUT, "size m");

    reference = reference_of("dim(n, 1, 4); output(arange(f16[n]))");
    expect_failure(reference, "", DTYPEC_BAD_INPUT, "size n");
    cr_expect_eq(reference_set_size(reference, "n", 5, NULL), DTYPEC_BAD_INPUT);
    cr_expect_eq(reference_set_size(reference, "n", 3, NULL), DTYPEC_OK);
    expect_outputs(reference, "", "out: f16[3] = 0, 1, 2");
}

Test(reference, refuses_inputs_that_do_not_fit) {
    Reference *reference = reference_of("dim(n, 1, 4); x: f32[n, 2]; y: f32[m]; output(add(x, y))");
    expect_failure(reference, "x: f32[1, 2]", DTYPEC_BAD_INPUT, "\"y\" is missing");
    expect_failure(reference, "x: f16[1, 2]; y: f32[2]", DTYPEC_BAD_INPUT, "not f16[1, 2]");
    expect_failure(reference, "x: f32[1, 3]; y: f32[2]", DTYPEC_BAD_INPUT, "not f32[1, 3]");
    expect_failure(reference, "x: f32[5, 2]; y: f32[2]", DTYPEC_BAD_INPUT, "n cannot be 5");
    expect_failure(reference, "x: f32[1, 2]; y: f32[1]", DTYPEC_BAD_INPUT, "add needs 2 == m");
}

Test(reference, wraps_negative_indices_and_refuses_those_out_of_range) {
    static const struct {
        const char *op, *at_minus_one;
    } cases[] = {
        {"reshape(embedding(reshape(x, [3, 1]), i), [1])", "out: i32[1] = 3"},
        {"index_select(x, i)", "out: i32[1] = 3"},
        {"gather(x, i)", "out: i32[1] = 3"},
        {"scatter(x, i, 9)", "out: i32[3] = 1, 2, 9"},
        {"scatter_add(x, i, 9)", "out: i32[3] = 1, 2, 12"},
        {"index_add(x, i, full(i32[1], data=9))", "out: i32[3] = 1, 2, 12"},
        {"index_put(x, i, 9)", "out: i32[3] = 1, 2, 9"},
        {"update_slice(x, i, full(i32[1], data=9))", "out: i32[3] = 1, 2, 9"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Reference *reference = reference_of(
            arena_format(test_arena(), "x = constant(i32[3], data=[1, 2, 3]); i: i8[1]; output(%s)",
                         cases[i].op));
        expect_outputs(reference, "i: i8[1] = -1", cases[i].at_minus_one);
        expect_failure(reference, "i: i8[1] = 3", DTYPEC_BAD_INPUT, "index 3, out of range");
        expect_failure(reference, "i: i8[1] = -4", DTYPEC_BAD_INPUT, "index -4, out of range");
    }
    expect_failure(reference_of("x: f32[3]; i: u64; output(index_select(x, i))"),
                   "x: f32[3]; i: u64 = 18446744073709551615", DTYPEC_BAD_INPUT, "out of range");
    expect_failure(reference_of("x: f32[3]; output(update_slice(x, i64(2), slice(x, stop=2)))"),
                   "x: f32[3]", DTYPEC_BAD_INPUT, "out of range");
    expect_failure(reference_of("x: f32[3]; output(cross_entropy(x, i64(-1)))"), "x: f32[3]",
                   DTYPEC_BAD_INPUT, "class -1");
    expect_failure(reference_of("x: f32[3]; m: bool[3]; output(index_put(x, m, x))"),
                   "x: f32[3]; m: bool[3] = 1, 0, 1", DTYPEC_BAD_INPUT, "selects 2");
}

Test(reference, lets_the_last_duplicate_index_and_the_first_tie_win) {
    expect_outputs(reference_of("x: i8[2]; i: i64[3]; v: i8[3]; a = output(scatter(x, i, v));"
                                "b = output(index_put(x, i, v));"
                                "c = output(topk_indices(i, value=3)); d = output(argmax(i))"),
                   "x: i8[2]; i: i64[3] = 1, -1, 1; v: i8[3] = 4, 5, 6",
                   "a: i8[2] = 0, 6; b: i8[2] = 0, 6; c: i64[3] = 0, 2, 1; d: i64 = 0");
}

Test(reference, knows_the_ends_of_64_bit_integers) {
    expect_outputs(reference_of("x: i64; q = output(floor_div(x, -1)); r = output(mod(x, -1))"),
                   "x: i64 = -9223372036854775808", "q: i64 = -9223372036854775808; r: i64 = 0");
    expect_outputs(reference_of("x: u64; q = output(floor_div(x, 2)); g = output(gt(x, 1));"
                                "p = output(pow(u64(2), x)); m = output(relu(x))"),
                   "x: u64 = 18446744073709551615",
                   "q: u64 = 9223372036854775807; g: bool = 1; p: u64 = 0;"
                   "m: u64 = 18446744073709551615");
}

Test(reference, refuses_what_cannot_run) {
    expect_failure(reference_of("world(2); output(all_reduce(f32(1)))"), "", DTYPEC_UNSUPPORTED,
                   "all_reduce");
    expect_failure(reference_of("mine = opaque(f32[1])"), "", DTYPEC_UNSUPPORTED, "opaque");
    expect_failure(reference_of("output(c64(1))"), "", DTYPEC_UNSUPPORTED, "c64");
}

/* graph/random.h's own words, in f64. */
static double normal_at(uint64_t key, uint64_t index) {
    uint64_t bits = random_mix(key + (index + 1) * RANDOM_STEP);
    return sqrt(-2 * log(ldexp((double)(bits >> 40) + 1, -24))) *
           cos(2 * M_PI * ldexp((double)(bits % (1 << 24)), -24));
}

Test(reference, draws_by_seed_run_node_and_trip) {
    Reference *reference = reference_of("a = output(randn(f32[4])); loop(value=i);"
                                        "while(size(bool, value=i < 3));"
                                        "b = output(randn(f64[4])); end_loop");
    for (uint64_t number = 0; number < 2; number++) {
        Tensors outputs = run(reference, "");
        for (int i = 0; i < 4; i++) {
            cr_expect_float_eq(tensor_real(tensors_find(&outputs, "a"), i),
                               normal_at(random_key(7, number, 0, 0), (uint64_t)i), 1e-5);
            cr_expect_float_eq(tensor_real(tensors_find(&outputs, "b"), i),
                               normal_at(random_key(7, number, 1, 3), (uint64_t)i), 1e-5);
        }
    }
}

Test(reference, draws_from_the_standard_normal) {
    Tensors moments = run(reference_of("x = randn(f32[40000]); a = output(mean(x));"
                                       "b = output(mean(pow(x, 2))); c = output(mean(pow(x, 4)))"),
                          "");
    /* Four standard errors each. */
    cr_expect_float_eq(tensor_real(&moments.items[0], 0), 0, 0.02);
    cr_expect_float_eq(tensor_real(&moments.items[1], 0), 1, 0.03);
    cr_expect_float_eq(tensor_real(&moments.items[2], 0), 3, 0.2);
}

Test(reference, accepts_random_inputs) {
    Graph *graph = graph_of(test_arena(),
                            "ids: i32[n]; table = param(f16[5, 4]); d: u8[n]; at: i64; t: i64[n];"
                            "x = embedding(table, ids); a = output(mod(d, d));"
                            "b = output(update_slice(x, at, slice(x, stop=2)));"
                            "c = output(cross_entropy(x, t))");
    for (uint64_t seed = 0; seed < 20; seed++) {
        Tensors inputs = random_inputs(test_arena(), graph, "n=30", seed);
        Tensors outputs;
        Error error;
        Reference *reference = reference_new(test_arena(), graph, seed);
        cr_assert_eq(reference_run(reference, inputs.items, inputs.count, &outputs, &error),
                     DTYPEC_OK, "%s", error.message);
    }
}

/* The first output is whether a product of ones sums to anything. */
Test(reference, runs_every_real_dtype_and_empty_tensors) {
    for (DType dtype = DT_BOOL; dtype <= DT_F64; dtype++) {
        const char *layers =
            "f = output(softmax(layer_norm(x, eps=1), axis=2));"
            "g = output(attention(x, y, y, causal)); h = output(group_norm(x, groups=2))";
        Graph *graph = graph_of(
            test_arena(),
            "x = expand(%s(1), [1, 2, n, 3]); y = transpose(transpose(x, axes=[2, 3]), axes=[2, "
            "3]);"
            "i: i32[n]; a = output(i64(gt(sum(matmul(transpose(y, axes=[2, 3]), x)), 0)));"
            "b = output(index_add(x, i, index_select(x, i, axis=2), axis=2));"
            "c = output(pool(conv(pad(x, axis=2, after=1), full(%s[1, 2, 1, 1])), window=1));"
            "d = output(cumsum(concat(x, slice(y, axis=2, step=-1), axis=2), axis=2));"
            "e = output(topk(linear(x, full(%s[2, 3])), value=n, axis=2)); %s",
            dtype_name(dtype), dtype_name(dtype), dtype_name(dtype),
            dtype_is_float(dtype) ? layers : "");
        Reference *reference = reference_new(test_arena(), graph, 0);
        cr_expect_eq(tensor_integer(run(reference, "i: i32[2] = 1, 0").items, 0), 1);
        cr_expect_eq(tensor_integer(run(reference, "i: i32[0]").items, 0), 0);
    }
}
