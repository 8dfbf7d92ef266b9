/* The CPU's own GEMMs and convolutions, at each instruction set. */
#include <criterion/criterion.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "runtime/cpu/isa.h"
#include "tests/backends/cases.h"
#include "tests/backends/sessions.h"
#include "tests/support/graph_text.h"
#include "tests/support/harness.h"
#include "tests/support/random.h"

// clang-format off
static const Case products[] = {
    {"rows and columns left over", "bf16 f32", ONE_ROUNDING, TYPICAL, "m=2 | m=21 | m=23 | m=0",
     "x: $[m, 37]; w: $[150, 37]; c: $[150]; u: $[37, 45]; v: $[37, 7]; t: $[37, m]",
     "linear(x, w, c); matmul(x, u); matmul(x, v); matmul(permute(t, axes=[1, 0]), u);"
     "linear(permute(t, axes=[1, 0]), w)"},
    {"several blocks of the depth", "bf16 f16 f32", ONE_ROUNDING, TYPICAL, "m=19, k=801 | m=3, k=1666 | m=17, k=1031",
     "x: $[m, k]; w: $[70, k]; c: $[70]; u: $[k, 33]; t: $[k, m]",
     "linear(x, w, c); matmul(x, u); matmul(permute(t, axes=[1, 0]), u)"},
    {"a few rows", "bf16 f16 f32", ONE_ROUNDING, TYPICAL, "m=2 | m=3 | m=7 | m=13",
     "x: $[m, 131]; w = param($[601, 131]); c = param($[601]); q: $[3, m, 128]; k: $[3, 5, 128];"
     "u = param($[131, 601])",
     "linear(x, w, c); matmul(x, u); matmul(q, permute(k, axes=[0, 2, 1]))"},
    {"narrow weights", "bf16 f16", ONE_ROUNDING, TYPICAL, "m=3 | m=18",
     "x: f32[m, 139]; w = param($[50, 139]); u = param($[139, 21])",
     "linear(x, f32(w)); matmul(x, f32(u))"},
    {"offsets and two batch axes", "bf16 f32", ONE_ROUNDING, TYPICAL, "b=3, m=13",
     "x: $[b, m, 2, 40]; y: $[b, 35, 2, 40]; w: $[2, 40, 30]; h = permute(x, axes=[0, 2, 1, 3])",
     "matmul(h, permute(y, axes=[0, 2, 3, 1])); matmul(h, w);"
     "matmul(slice(h, axis=3, start=3, stop=34), slice(w, axis=1, start=5, stop=36))"},
    {"many tiles, and what follows them", "f32", ONE_ROUNDING, TYPICAL, "m=790, n=40 | m=7, n=2100",
     "x: $[m, 9]; w: $[n, 9]; c: $[n]; r: $[m, n]", "relu(add(linear(x, w, c), r))"},
    {"a bias in f64", "f64", ONE_ROUNDING, TYPICAL, "m=9",
     "x: $[m, 20]; w: $[30, 20]; c: $[30]; r: $[m, 30]", "add(linear(x, w, c), r)"},
};

static const Case convolutions[] = {
    {"few channels", "bf16 f32", ONE_ROUNDING, TYPICAL, "b=2, h=9 | b=1, h=1 | b=0, h=4",
     "x: $[b, 3, h, 11]; w = param($[20, 3, 7, 7]); c = param($[20]); u: $[5, 3, 1, 2]",
     "conv(x, w, c, stride=2, padding=3); conv(x, u, padding=4); conv(x, u, dilation=3)"},
    {"long windows", "bf16 f32", ONE_ROUNDING, TYPICAL, "n=300",
     "s: $[1, 5, n]; w = param($[3, 5, 171]); x: $[1, 802, 4]; u = param($[17, 802, 2]);"
     "y: $[1, 50, 5, 4]; v = param($[66, 50, 3, 3])",
     "conv(s, w, stride=19, padding=40); conv(x, u, padding=1); conv(y, v, stride=2, padding=1)"},
    {"volumes", "f32", ONE_ROUNDING, TYPICAL, "b=2, d=4",
     "x: $[b, 18, d, 3, 5]; w = param($[7, 18, 2, 3, 2]); e = param($[18, 1, 3, 2, 3])",
     "conv(x, w, stride=[2, 1, 2], padding=[1, 1, 0], dilation=[1, 1, 2]);"
     "conv(x, e, groups=18, padding=1)"},
    {"more padding than window", "f32", ONE_ROUNDING, TYPICAL, "h=1",
     "x: $[1, 4, h, 1]; w = param($[4, 4, 2, 2]); e = param($[4, 1, 3, 3]); c = param($[4])",
     "conv(x, w, c, padding=5); conv(x, e, c, groups=4, padding=5)"},
    {"depthwise", "f32", ONE_ROUNDING, TYPICAL, "b=2, h=5, n=19 | b=1, h=1, n=2 | b=1, h=2, n=27",
     "x: $[b, 21, h, n]; three = param($[21, 1, 3, 3]); five: $[21, 1, 2, 5]; c = param($[21]);"
     "seven = param($[21, 1, 7, 7]); thrice = param($[63, 1, 1, 4])",
     "conv(x, three, c, groups=21, padding=1); conv(x, three, groups=21, padding=5, stride=2);"
     "conv(x, five, groups=21, padding=2); conv(x, five, groups=21, padding=2, stride=2);"
     "conv(x, seven, groups=21, padding=3); conv(x, seven, groups=21, padding=3, stride=2);"
     "conv(x, three, groups=21, padding=2, dilation=2); conv(x, thrice, groups=21, padding=2, stride=3)"},
    {"groups", "f32", ONE_ROUNDING, TYPICAL, "b=2, h=3, n=10 | b=1, h=2, n=16",
     "x: $[b, 48, h, n]; four = param($[48, 4, 3, 3]); three = param($[80, 3, 3, 3]);"
     "fewer = param($[12, 8, 1, 1]); wide = param($[38, 24, 3, 3]); c = param($[38])",
     "conv(x, four, groups=12, padding=1); conv(x, three, groups=16, padding=1, stride=2);"
     "conv(x, fewer, groups=6); relu(conv(x, wide, c, groups=2, padding=1))"},
    {"Winograd's tiles", "f32", ONE_ROUNDING, TYPICAL, "b=2, h=5, n=7 | b=1, h=3, n=3 | b=1, h=8, n=6",
     "x: $[b, 35, h, n]; w = param($[70, 35, 3, 3]); c = param($[70]); u = param($[32, 35, 3, 3])",
     "relu(conv(x, w, c, padding=1)); conv(x, u, padding=[0, 4])"},
    {"Winograd's blocks", "f32", ONE_ROUNDING, TYPICAL, NULL,
     "x: $[1, 390, 5, 8]; w = param($[33, 390, 3, 3])", "conv(x, w, padding=1)"},
    {"Winograd with weights that change", "f32", ONE_ROUNDING, TYPICAL, "h=3, n=5 | h=17, n=17",
     "x: $[1, 33, h, n]; w: $[34, 33, 3, 3]; y: $[4, 70, 2, 2]; u: $[70, 67, 3, 3]",
     "relu(conv(x, w, padding=1)); neg(conv_transpose(y, u, padding=1))"},
    {"transposed calls", "bf16 f32", ONE_ROUNDING, TYPICAL, "b=2, n=4 | b=0, n=1",
     "x: $[b, 6, 3, n]; w: $[6, 19, 3, 2]; c: $[19]; one: $[6, 1, 3, 3]; g: $[6, 20, 1, 3];"
     "deep: $[1, 131, 3]; v: $[131, 67, 4]; p: $[6, 5, 1, 1]; k = param($[6, 3, 3, 2])",
     "relu(conv_transpose(x, w, c, stride=[2, 3], padding=[1, 0], output_padding=1));"
     "conv_transpose(x, w, dilation=2, padding=[3, 1]); conv_transpose(deep, v, stride=2);"
     "conv_transpose(x, one, groups=6, stride=2, padding=1); conv_transpose(x, one, groups=3);"
     "conv_transpose(x, g, groups=2, stride=2); conv_transpose(x, p); conv_transpose(x, k, stride=2)"},
    {"weights' gradients", "bf16 f32", ONE_ROUNDING, TYPICAL, "b=2 | b=0",
     "x: $[b, 35, 3, 4]; dy: $[b, 66, 3, 4]; few: $[b, 3, 45, 46]; dz: $[b, 2, 23, 23];"
     "each: $[b, 3, 23, 23]; wide: $[1, 260, 3]; dw: $[1, 7, 3]",
     "neg(conv_weight_gradient(x, dy, size=[3, 3], padding=1)); conv_weight_gradient(wide, dw, size=[1]);"
     "neg(conv_weight_gradient(few, dz, size=[5, 5], stride=2, padding=2));"
     "conv_weight_gradient(few, each, size=[3, 3], stride=2, padding=1, groups=3);"
     "conv_weight_gradient(wide, wide, size=[3], padding=1, groups=260)"},
};

/* Nothing here feeds another convolution. */
static const Case planar_convolutions[] = {
    {"depthwise planes", "f32", ONE_ROUNDING, TYPICAL, "b=2, h=11, n=19 | b=1, h=3, n=5 | b=0, h=9, n=16",
     "x: $[b, 3, h, n]; three = param($[3, 1, 3, 3]); five: $[3, 1, 5, 2]; c = param($[3]);"
     "seven = param($[3, 1, 7, 7]); five_each = param($[15, 1, 3, 4])",
     "conv(x, three, c, groups=3, padding=1); conv(x, five, groups=3, padding=2, stride=[1, 2]);"
     "conv(x, seven, groups=3, padding=9); conv(x, three, groups=3, padding=2, dilation=2);"
     "conv(x, five_each, groups=3, padding=2, stride=3); conv(x, five_each, groups=3, padding=1)"},
    {"planes in several tiles", "bf16 f32", ONE_ROUNDING, TYPICAL, NULL,
     "x: $[1, 28, 19, 110]; w = param($[10, 14, 3, 3]); c = param($[10]); u = param($[1, 28, 3, 1]);"
     "s: $[2, 20, 2000]; v = param($[5, 20, 3])",
     "relu(conv(x, w, c, groups=2, padding=1, stride=[1, 2])); neg(conv(x, u));"
     "neg(conv(s, v, padding=7, dilation=5, stride=2))"},
};
// clang-format on

static void compare_at(const char *isa, const Case *table, int count) {
    cr_assert_eq(setenv("DTYPEC_CPU_ISA", isa, 1), 0);
    for (int i = 0; i < count; i++) {
        const char *fault = compare_case(test_arena(), &table[i], DTYPEC_DEVICE_CPU);
        cr_expect_null(fault, "%s", fault);
    }
}

static void compare_convolutions_at(const char *isa) {
    compare_at(isa, planar_convolutions, COUNT_OF(planar_convolutions));
    cr_assert_eq(setenv("DTYPEC_DISABLE", "planar", 1), 0);
    compare_at(isa, convolutions, COUNT_OF(convolutions));
}

/* A processor that lacks an instruction set runs the best that it has. */
Test(cpu_products, agree_with_avx512_bf16) {
    compare_at("avx512-bf16", products, COUNT_OF(products));
    compare_convolutions_at("avx512-bf16");
}

Test(cpu_products, agree_with_avx2) {
    compare_at("avx2", products, COUNT_OF(products));
    compare_convolutions_at("avx2");
}

Test(cpu_products, agree_with_avx512_alone) {
    compare_at("avx512", products, 1);
}

Test(cpu_products, agree_with_openblas) {
    compare_at("baseline", &products[3], 3);
}

/* ---- Sessions ----------------------------------------------------------------------------- */

typedef struct {
    const Graph *graph;
    Tensors tensors;
    dtypec_session *session;
} Trial;

static Trial trial_of(const char *text) {
    const Graph *graph = graph_of(test_arena(), "%s", text);
    return (Trial){graph, random_inputs(test_arena(), graph, NULL, 1)};
}

/* The weights come from a file, if there is a path. */
static void start(Trial *trial, int threads, const char *path) {
    dtypec_options options = {.device = DTYPEC_DEVICE_CPU, .threads = threads, .weights = path};
    if (path) {
        cr_assert(!tensor_file_write(test_arena(), path, trial->tensors.items, trial->tensors.count,
                                     NULL));
    } else {
        options.params = trial->tensors.items;
        options.param_count = (size_t)trial->tensors.count;
    }
    Error error;
    cr_assert(!session_open(test_arena(), trial->graph, options, &trial->session, &error), "%s",
              error.message);
}

static void run(const Trial *trial) {
    Error error;
    cr_assert(!dtypec_session_run(trial->session, trial->tensors.items,
                                  (size_t)trial->tensors.count, &error),
              "%s", error.message);
}

static Tensor output(const Trial *trial, const char *name) {
    Tensor result;
    size_t bytes;
    cr_assert(!dtypec_session_output(trial->session, name, &result, NULL) &&
              tensor_bytes(&result, &bytes));
    result.data = arena_copy(test_arena(), result.data, bytes);
    return result;
}

static bool have_same_bits(Tensor a, Tensor b) {
    return !memcmp(a.data, b.data, (size_t)(tensor_count(&a) * dtype_bytes(a.dtype)));
}

static const char *new_path(void) {
    return arena_format(test_arena(), "%s/weights", temporary_folder(test_arena()));
}

static void skip_without_avx2(void) {
    Isa isa;
    cr_assert(!cpu_choose_isa(&isa, NULL));
    if (isa < ISA_AVX2)
        cr_skip_test("this processor has no AVX2");
}

/* The second run is the first to use the packed weights of GEMMs. */
Test(cpu_products, give_the_same_bits_in_every_run_and_on_any_threads) {
    skip_without_avx2();
    Trial trial = trial_of(
        "x: f32[2, 70, 11, 14]; w = param(f32[150, 70, 3, 3]); d = param(f32[150, 1, 5, 5]);"
        "u = param(f32[300, 150, 2, 2]); v = param(f32[333, 300]); t = param(f32[333, 200]);"
        "h = param(bf16[201, 200]); y = relu(conv(x, w, padding=1));"
        "z = relu(conv(conv(y, d, groups=150, padding=2), u));"
        "z = matmul(relu(linear(permute(z, axes=[0, 2, 3, 1]), v)), t);"
        "output(linear(bf16(z), h), \"narrow\"); output(z, \"wide\")");
    start(&trial, 1, NULL);
    run(&trial);
    Tensor wide = output(&trial, "wide"), narrow = output(&trial, "narrow");
    for (int threads = 1; threads < 30; threads *= 5) {
        start(&trial, threads, new_path());
        for (int i = 0; i < 3; i++) {
            run(&trial);
            cr_expect(have_same_bits(output(&trial, "wide"), wide), "%d threads, run %d", threads,
                      i);
            cr_expect(have_same_bits(output(&trial, "narrow"), narrow), "%d threads, run %d",
                      threads, i);
        }
    }
}

/* In KB, of the mapping of this file. */
static long resident_size(const char *path) {
    FILE *maps = fopen("/proc/self/smaps", "r");
    cr_assert_not_null(maps);
    char line[512];
    bool is_found = false;
    while (fgets(line, sizeof line, maps) && !(is_found && !strncmp(line, "Rss:", 4)))
        is_found |= strstr(line, path) != NULL;
    cr_assert(!fclose(maps) && is_found);
    return strtol(line + 4, NULL, 10);
}

Test(cpu_products, let_go_of_the_pages_of_a_weight_that_they_have_packed) {
    skip_without_avx2();
    Trial trial = trial_of("x: f32[20, 1024]; output(linear(x, param(f32[2048, 1024], \"w\")))");
    const char *path = new_path();
    start(&trial, 1, path);
    run(&trial);
    cr_expect_geq(resident_size(path), 8192);
    memory_fail_after(LONG_MAX);
    run(&trial);
    cr_expect_eq(memory_fail_after(0), LONG_MAX, "a later run allocates nothing");
    cr_expect_lt(resident_size(path), 1024);
}

/* Only a constant weight is transformed. This one also comes as an input, for the plain sum. */
static Trial start_both_ways(float planted) {
    skip_without_avx2();
    Trial trial =
        trial_of("x: f32[1, 256, 8, 8]; w = param(f32[32, 256, 3, 3]);"
                 "u = param(f32[32, 256, 3, 3]);"
                 "output(conv(x, w, padding=1), \"winograd\");"
                 "volume = reshape(x, [1, 256, 1, 8, 8]); cube = reshape(u, [32, 256, 1, 3, 3]);"
                 "output(reshape(conv(volume, cube, padding=[0, 1, 1]), [1, 32, 8, 8]), \"plain\");"
                 "output(conv(f64(x), f64(u), padding=1), \"exact\")");
    tensors_find(&trial.tensors, "u")->data = tensors_find(&trial.tensors, "w")->data;
    *(float *)tensor_element(tensors_find(&trial.tensors, "x"), 27) = planted;
    start(&trial, 0, NULL);
    run(&trial);
    return trial;
}

static double squared_error(const Trial *trial, const char *name) {
    Tensor found = output(trial, name), exact = output(trial, "exact");
    double sum = 0;
    for (int64_t i = 0; i < tensor_count(&exact); i++)
        sum += pow(tensor_real(&found, i) - tensor_real(&exact, i), 2);
    return sum;
}

Test(cpu_products, by_winograd_lose_no_more_than_plain_sums) {
    Trial trial = start_both_ways(1);
    cr_expect(!have_same_bits(output(&trial, "winograd"), output(&trial, "plain")));
    double winograd = squared_error(&trial, "winograd"), plain = squared_error(&trial, "plain");
    cr_expect_leq(winograd, plain, "%g against %g", winograd, plain);
}

Test(cpu_products, by_winograd_leave_extreme_values_to_plain_sums) {
    const float extremes[] = {INFINITY, NAN, -3e38F};
    for (int i = 0; i < COUNT_OF(extremes); i++) {
        Trial trial = start_both_ways(extremes[i]);
        cr_expect(have_same_bits(output(&trial, "winograd"), output(&trial, "plain")), "%g",
                  extremes[i]);
    }
}
