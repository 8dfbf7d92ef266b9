/* Images that stay channels-last between convolutions. */
#include <string.h>

#include "codegen/plan/plan.h"
#include "tests/backends/cases.h"
#include "tests/backends/devices.h"
#include "tests/support/graph_text.h"
#include "tests/support/harness.h"

/* In f32, since a narrower dtype would round between the layers. */
// clang-format off
static const Case networks[] = {
    {"elementwise ops and pools", "f32", WHOLE_MODEL, TYPICAL, "b=2, h=7 | b=1, h=4 | b=0, h=3",
     "x: $[b, 3, h, 6]; w = param($[16, 3, 3, 3]); u = param($[16, 16, 1, 1]); c = param($[16]);"
     "y = relu(batch_norm(conv(x, w, padding=1), c, add(abs(c), 1), c, c, eps=1e-5));"
     "z = add(conv(y, u, c), y); gate = sigmoid(conv(mean(z, axes=[2, 3], keep), u, c))",
     "mul(z, gate); pool(z, window=[3, 3], stride=[2, 2], padding=[1, 1]);"
     "pool(y, window=[2, 2], reduction=mean); sub(z, mean(z, axes=1, keep)); max(z, axes=[1, 3]);"
     "sum(y, axes=[0, 2]); conv(slice(concat(y, z, axis=1), axis=1, start=8, stop=24), u);"
     "softmax(z, axis=1); layer_norm(permute(z, axes=[0, 2, 3, 1]), c, c, eps=1e-5)"},
    {"joined parts after a layer", "f32", WHOLE_MODEL, TYPICAL, NULL,
     "x: $[16, 32]; w = param($[64, 32]); a: $[512]; b: $[8, 64]; image: $[1, 8, 3, 3]; c: $[1, 32, 1, 1];"
     "flat = add(reshape(linear(x, w), [1024]), concat(a, neg(a), axis=0));"
     "rows = add(reshape(linear(neg(x), w), [8, 128]), concat(b, neg(b), axis=1));"
     "place = add(conv(image, param($[64, 8, 3, 3], \"filters\")), concat(c, neg(c), axis=1))",
     "flat; rows; place"},
    {"group norms", "f32", WHOLE_MODEL, TYPICAL, "b=2, h=40 | b=1, h=1",
     "x: $[b, 2, h, 9]; w = param($[12, 2, 3, 3]); c = param($[12]); y = conv(x, w, c, padding=1)",
     "silu(group_norm(y, c, c, groups=4, eps=1e-5)); group_norm(add(y, 100), groups=1, eps=1e-5)"},
    {"depthwise convolutions", "f32", WHOLE_MODEL, TYPICAL, "b=2, h=7",
     "x: $[b, 2, h, 6]; w = param($[8, 2, 2, 2]); d = param($[8, 1, 3, 3]); c = param($[8]);"
     "twice = param($[16, 1, 3, 1]); y = conv(x, w); s: $[b, 2, h]; t = param($[8, 2, 2])",
     "conv(y, d, c, groups=8, padding=1); conv(y, twice, groups=8, stride=2, dilation=2, padding=2);"
     "conv(conv(s, t), reshape(d, [8, 1, 9]), groups=8, padding=4)"},
    {"depthwise convolutions of planes", "bf16 f32", ONE_ROUNDING, TYPICAL, "b=2, h=7",
     "x: $[b, 4, h, 6]; d = param($[4, 1, 3, 3]); twice = param($[8, 1, 3, 2]); c = param($[8]);"
     "volume: $[4, 3, 4, 5]; cube = param($[8, 1, 2, 2, 2])",
     "conv(x, d, groups=4, padding=1); conv(x, twice, c, groups=4, stride=2);"
     "conv(volume, cube, c, groups=4, padding=1)"},
};
// clang-format on

ON_BOTH(layouts, agree_with_the_reference) {
    for (int i = 0; i < COUNT_OF(networks); i++) {
        const char *fault = compare_case(test_arena(), &networks[i], device);
        cr_expect_null(fault, "%s", fault);
    }
}

static void expect_steps(const char *text, Target target, int kernels, int calls) {
    const Graph *graph = graph_of(test_arena(), "%s", text);
    Plan *plan;
    Error error;
    cr_assert_eq(plan_build(test_arena(), graph, target, &plan, &error), DTYPEC_OK);
    for (int i = 0; i < plan->steps.count; i++) {
        kernels -= plan->steps.items[i].kind == STEP_KERNEL;
        calls -= plan->steps.items[i].kind == STEP_CALL;
    }
    cr_expect_eq(kernels, 0);
    cr_expect_eq(calls, 0);
}

/* One kernel brings the input into the layout, and one follows each of three convolutions. */
Test(layouts, need_no_transposition_between_layers) {
    const char *text =
        "x: f32[b, 3, 32, 32]; first = param(f32[16, 3, 3, 3]); w = param(f32[16, 16, 3, 3]);"
        "u = param(f32[16, 16, 1, 1]); c = param(f32[16]);"
        "y = relu(batch_norm(conv(x, first, padding=1), c, c, c, c, eps=1e-5));"
        "z = relu(batch_norm(conv(y, w, padding=1), c, c, c, c, eps=1e-5));"
        "z = relu(add(batch_norm(conv(z, u), c, c, c, c, eps=1e-5), y));"
        "output(permute(conv(z, w), axes=[0, 2, 3, 1]))";
    expect_steps(text, target_for_cpu(), 4, 4);
    expect_steps(text, target_for_cuda(80), 4, 4);
}

Test(layouts, stay_as_they_are_for_a_lone_convolution) {
    expect_steps("x: f32[b, 3, 32, 32]; w = param(f32[16, 3, 3, 3]); output(conv(x, w, padding=1))",
                 target_for_cpu(), 0, 1);
    expect_steps("x: f32[b, 512, 64, 64]; w = param(f32[16, 512, 1, 1]); output(conv(x, w))",
                 target_for_cpu(), 0, 1);
}
