/* What graph_add infers and refuses. The reference's tests hold every op's constant shapes to
 * PyTorch's, so most here are symbolic. */
#include <criterion/criterion.h>

#include "tests/support/graph_text.h"
#include "tests/support/harness.h"

typedef struct {
    const char *text, *expected;
} Case;

static const char declarations[] =
    "world(4); dim(n, 1); dim(m, 1, 512); p: bool; x: f32[n, 6]; y: f32[m, 6]; v: f32[6];"
    "h: f16[n, 6]; i: i64[n]; image: f32[n, 4, m, 9]; nothing: f32[0];";

/* The last node's type, and then its requirements. */
static const char *describe_last(const Graph *graph) {
    const Node *node = graph->nodes.items[graph->nodes.count - 1];
    Text text = {test_arena()};
    text_put(&text, type_string(test_arena(), node->dtype, &node->shape));
    for (const Requirement *wanted = node->requirements; wanted; wanted = wanted->next)
        text_format(&text, " if %s %s %s", size_string(test_arena(), wanted->left),
                    wanted->relation == REQUIRE_EQUAL ? "==" : "<=",
                    size_string(test_arena(), wanted->right));
    return text_string(&text);
}

static void expect_types(const Case *cases, int count) {
    for (int i = 0; i < count; i++) {
        const char *type =
            describe_last(graph_of(test_arena(), "%s%s", declarations, cases[i].text));
        cr_expect_str_eq(type, cases[i].expected, "%s gives %s", cases[i].text, type);
    }
}

static void expect_refusals(const Case *cases, int count) {
    for (int i = 0; i < count; i++) {
        const char *text = arena_format(test_arena(), "%s%s", declarations, cases[i].text);
        Graph *graph;
        Error error = {.message = "no refusal"};
        Status status = graph_parse(test_arena(), text, &graph, &error);
        cr_expect(status == DTYPEC_BAD_MODEL && strstr(error.message, cases[i].expected),
                  "%s gives: %s", cases[i].text, error.message);
    }
}

Test(infer, follows_symbolic_sizes) {
    static const Case cases[] = {
        {"add(x, v)", "f32[n, 6]"},
        {"lt(reshape(x, [n, 1, 6]), y)", "bool[n, m, 6]"},
        {"bitcast(x, u8)", "u8[n, 24]"},
        {"abs(c128(x))", "f64[n, 6]"},
        {"sum(image, axes=[-1, 1], keep)", "f32[n, 1, m, 1]"},
        {"argmax(x, axis=0)", "i64[6]"},
        {"linear(x, y)", "f32[n, m]"},
        {"matmul(h, transpose(h, axes=[0, 1]), f32)", "f32[n, n]"},
        {"layer_norm(h, v, v)", "f16[n, 6]"},
        {"conv(image, full(f32[8, 2, 3, 3]), stride=2, padding=1, groups=2)",
         "f32[n, 8, (m + 1) / 2, 5]"},
        {"conv_transpose(image, full(f32[4, 3, 3, 3]), stride=2, padding=1, groups=2)",
         "f32[n, 6, 2 * m - 1, 17]"},
        {"interpolate(image, scale_factor=[2, 0.7])", "f32[n, 4, 2 * m, 6]"},
        {"adaptive_pool(image, size=[n])", "f32[n, 4, n, n]"},
        {"attention(image, slice(image, axis=1, stop=2), slice(image, axis=1, stop=2))",
         "f32[n, 4, m, 9]"},
        {"cross_entropy(x, i, reduction=none)", "f32[n]"},
        {"reshape(image, [-1, 3, 3])", "f32[4 * n * m, 3, 3]"},
        {"reshape(image, [n, -1, m])", "f32[n, 36, m]"},
        {"expand(v, [n, -1])", "f32[n, 6]"},
        {"slice(x, start=1)", "f32[n - 1, 6]"},
        {"slice(x, start=-1)", "f32[1, 6]"},
        {"slice(x, step=2)", "f32[(n + 1) / 2, 6]"},
        {"slice(x, start=-1, step=-1)", "f32[n, 6]"},
        {"slice(full(f32[512]), stop=m)", "f32[m]"},
        {"slice(x, stop=4)", "f32[min(n, 4), 6]"},
        {"concat(x, nothing, y, x)", "f32[2 * n + m, 6]"},
        {"pad(y, after=512 - m)", "f32[512, 6]"},
        {"embedding(y, i)", "f32[n, 6]"},
        {"all_gather(x)", "f32[4 * n, 6]"},
        {"all_gather(x, group=[1, 3])", "f32[2 * n, 6]"},
        {"reduce_scatter(all_gather(x))", "f32[n, 6]"},
    };
    expect_types(cases, COUNT_OF(cases));
}

Test(infer, leaves_to_the_run_what_it_cannot_prove) {
    static const Case cases[] = {
        {"add(x, y)", "f32[n, 6] if n == m"},
        {"add(x, full(f32[3, 6]))", "f32[3, 6] if n == 3"},
        {"reshape(i, [-1, 2])", "i64[n / 2, 2] if n == 2 * (n / 2)"},
        {"topk(x, value=3)", "f32[3, 6] if 3 <= n"},
        {"full(f32[n - 2])", "f32[n - 2] if 0 <= n - 2"},
        {"pool(image, window=[3, 3])", "f32[n, 4, m / 3, 3] if 3 <= m"},
        {"update_slice(x, i64(0), y)", "f32[n, 6] if m <= n"},
        {"if(p); else; end_if; merge(x, y)", "f32[n, 6] if n == m"},
    };
    expect_types(cases, COUNT_OF(cases));
}

Test(infer, refuses_wrong_dtypes_and_operands) {
    static const Case cases[] = {
        {"add(x, h)", "add needs one dtype, but was given f32 and f16"},
        {"add(x, x, f16)", "add of f32 gives f32, not f16"},
        {"add(x)", "cannot take 1 operand"},
        {"add(x, none)", "cannot do without operand 2"},
        {"exp(i)", "needs a float or complex dtype, not i64"},
        {"and(x, x)", "needs an integer or bool"},
        {"where(x, x, x)", "needs bool for its condition"},
        {"lt(x, x, f32)", "needs bool for its result"},
        {"embedding(x, v)", "needs an integer dtype for its ids"},
        {"cast(x); full([2])", "not DT_NO_DTYPE"},
        {"randn(i32[2])", "needs a float or complex dtype"},
        {"neg(output(x))", "the result of output, which has none"},
        {"clamp(x)", "needs a low bound"},
        {"elu(i)", "elu needs a float or complex dtype, not i64"},
        {"celu(x)", "celu needs an alpha other than 0"},
        {"hardtanh(x, low=2, high=1)", "low bound, 2, to be at most its high bound, 1"},
        {"topk_indices(topk(x, value=1), f32)", "needs an integer dtype for its result"},
    };
    expect_refusals(cases, COUNT_OF(cases));
}

Test(infer, refuses_shapes_that_provably_disagree) {
    static const Case cases[] = {
        {"add(x, full(f32[4]))", "add cannot broadcast [n, 6] with [4]"},
        {"add(x, pad(x, after=1))", "cannot broadcast [n, 6] with [n + 1, 6]"},
        {"add(y, full(f32[513, 6]))", "cannot broadcast"},
        {"glu(image, axis=3)", "glu cannot halve axis 3 of [n, 4, m, 9]"},
        {"prelu(image, v)", "one for each channel of [n, 4, m, 9], but has [6]"},
        {"argmin(nothing)", "argmin has nothing to choose from"},
        {"in_place(v, x)", "cannot write [n, 6] into [6]"},
        {"bitcast(image, f64)", "a multiple of 2"},
        {"full(f32[-1])", "negative size"},
        {"full(f32[4294967296, 4294967296])", "too large"},
        {"constant(f32[n])", "known before the run"},
        {"sum(x, axes=2)", "has only axes -2 to 1"},
        {"sum(x, axes=[1, -1])", "axis 1 twice"},
        {"max(nothing)", "nothing to choose from"},
        {"topk(v, value=7)", "cannot take 7"},
        {"rms_norm(image, v)", "needs a weight of shape [9]"},
        {"group_norm(image, groups=3)", "4 channels into 3 groups"},
        {"group_norm(image)", "into 0 groups"},
        {"linear(image, x)", "of width 9"},
        {"matmul(image, v)", "inner sizes are 9 and 6"},
        {"attention(x, x, x)", "to have 4 axes"},
        {"k = slice(image, axis=1, stop=3); attention(image, k, k)", "cannot share 3 key heads"},
        {"conv(image, full(f32[8, 3, 1, 1]))", "with 4 channels"},
        {"conv_transpose(image, full(f32[8, 4, 1, 1]))", "with 4 channels"},
        {"conv_transpose(image, full(f32[4, 4, 1, 1]), output_padding=1)", "below its stride"},
        {"conv_transpose(image, full(f32[4, 4, 1, 1]), padding=[0, 5])", "leaves nothing"},
        {"interpolate(image)", "either a size or a scale factor"},
        {"interpolate(image, size=[1, 2, 3])", "1 or 2 sizes"},
        {"interpolate(image, scale_factor=0.7)", "cannot scale the run-time size m"},
        {"interpolate(image, size=[2], antialias)", "only with DT_LINEAR or DT_CUBIC"},
        {"adaptive_pool(image, size=[0])", "a spatial axis is empty"},
        {"instance_norm(image, v)", "needs a weight of shape [4]"},
        {"histc(x, value=4, low=1)", "needs a finite range"},
        {"bincount(i, v, value=-1, f32)", "cannot have -1 bins"},
        {"dropout(x, probability=2)", "from 0 to 1"},
        {"conv(image, full(f32[8, 4, 1, 10]))", "cannot fit a window of 10"},
        {"conv(image, full(f32[8, 4, 1, 1]), stride=[1, 2, 3])", "1 or 2 values"},
        {"conv(image, full(f32[8, 4, 1, 1]), padding=9223372036854775807)", "overflow"},
        {"pool(image, window=2, padding=2)", "half its window"},
        {"pool(image, window=2, reduction=none)", "cannot reduce with DT_NO_REDUCTION"},
        {"cross_entropy(image, i)", "needs a target of shape [n, m, 9]"},
        {"reshape(x, [7])", "it has 6 * n elements, not 7"},
        {"reshape(x, [-1, -1])", "only one size"},
        {"reshape(nothing, [-1, 0])", "could be anything"},
        {"expand(v, [12])", "only a size of 1 can grow"},
        {"permute(x, axes=[0, 0])", "axis 0 twice"},
        {"concat(x, image)", "cannot join"},
        {"pad(v, before=-4, after=-3)", "cannot crop 7"},
        {"gather(x, i)", "its index to have 2 axes"},
        {"index_add(x, i, v)", "needs a source of shape [n, 6]"},
        {"index_put(v, lt(x, x), 1)", "to match the first axes"},
        {"update_slice(v, i64(0), pad(v, after=1))", "cannot fit [7] into [6]"},
        {"reduce_scatter(v)", "evenly among 4 ranks"},
        {"all_reduce(v, group=[0, 4])", "the world size is 4"},
        {"broadcast(v, root=2, group=[0, 1])", "has root 2"},
    };
    expect_refusals(cases, COUNT_OF(cases));
}

Test(infer, refuses_broken_control_flow_and_names) {
    static const Case cases[] = {
        {"else", "no open if"},
        {"if(p); end_if", "no open else"},
        {"if(p); else", "still open"},
        {"if(lt(v, v))", "a condition of one element"},
        {"if(p); a = neg(x); else; neg(a)", "that has ended"},
        {"if(p); else; a = neg(x); end_if; neg(a)", "that has ended"},
        {"if(p); a = neg(x); else; end_if; merge(x, a)", "its false path does not have"},
        {"if(p); else; end_if; merge(x, h)", "needs one dtype"},
        {"if(p); else; end_if; merge(x, v)", "one shape on both paths"},
        {"if(p); else; end_if; neg(x); merge(x, x)", "right after an end_if"},
        {"carry(x); neg(x)", "between a carry and its loop"},
        {"loop; end_loop", "no open while"},
        {"loop; if(p); while(p)", "no open loop"},
        {"loop; while(p); a = neg(x); end_loop; neg(a)", "that has ended"},
        {"c = carry(x); loop; while(p); next(c, v)", "cannot change a loop's value"},
        {"c = carry(x); loop; while(p); next(c, x); next(c, x)", "twice"},
        {"c = carry(x); loop; while(p); loop; while(p); next(c, x)", "the innermost loop"},
        {"loop(value=n)", "cannot count its trips in n"},
        {"loop(value=t); z: f32[t]", "changes as a loop goes round"},
        {"loop(value=t); while(p); loop(value=t)", "an outer loop"},
        {"loop(value=t); while(p); end_loop; dim(t, 1); loop(value=t)", "its trips in t"},
        {"x: f16[n, 6]", "\"x\" is declared as f32[n, 6], but also as f16[n, 6]"},
        {"set_state(x, \"s\")", "no dt_state declares it"},
        {"s = state(f32[6]); set_state(x, \"s\")", "is set to f32[n, 6]"},
    };
    expect_refusals(cases, COUNT_OF(cases));
}

Test(graph, is_unchanged_by_a_refusal_and_can_be_rewound) {
    Graph *graph = graph_of(test_arena(), "p: bool; if(p); a = not(p); else; end_if");
    const Node *inside = graph->nodes.items[2];
    Node use = {OP_NOT, DT_BOOL, .operand_count = 1, .operands = &inside};
    cr_expect_eq(graph_add(graph, &use, NULL, NULL), DTYPEC_BAD_MODEL);
    cr_expect_eq(graph->nodes.count, 5);

    graph_rewind(graph, 3);
    cr_expect_eq(graph_add(graph, &use, NULL, NULL), DTYPEC_OK);
    cr_expect_eq(graph_finish(graph, NULL), DTYPEC_BAD_MODEL);
    graph_rewind(graph, 1);
    cr_expect_eq(graph_add(graph, &use, NULL, NULL), DTYPEC_BAD_MODEL);
    cr_expect_eq(graph_finish(graph, NULL), DTYPEC_OK);
}

/* Python's slice.indices, but for DT_END, which goes all the way in either direction. */
static int64_t clamp_end(int64_t end, int64_t length, int64_t step) {
    if (end == DT_END && step < 0)
        return -1;
    int64_t low = step < 0 ? -1 : 0;
    end += end < 0 ? length : 0;
    return end < low ? low : end > length + low ? length + low : end;
}

static bool slices_as_python_does(const Graph *graph, int64_t length, int64_t start, int64_t stop) {
    const Node *slice = graph->nodes.items[1];
    int64_t step = slice->attributes.step;
    int64_t first = clamp_end(start, length, step);
    int64_t count = 0;
    for (int64_t at = first; (clamp_end(stop, length, step) - at) * step > 0; at += step)
        count++;
    int64_t values[] = {length, start, stop};
    int64_t inferred[2];
    return size_evaluate(slice->shape.sizes[0], values, &inferred[0]) && inferred[0] == count &&
           size_evaluate(node_slice_start(graph->sizes, slice), values, &inferred[1]) &&
           inferred[1] == first;
}

Test(infer, slices_as_python_does_whatever_is_symbolic) {
    static const int64_t ends[] = {-7, -3, -1, 0, 1, 2, 6, DT_END};
    static const int steps[] = {-2, -1, 1, 3};
    for (int i = 0; i < (COUNT_OF(ends) - 1) * COUNT_OF(ends) * COUNT_OF(steps) * 4; i++) {
        int symbolic = i % 4;
        int step = steps[i / 4 % COUNT_OF(steps)];
        int64_t stop = ends[i / 4 / COUNT_OF(steps) % COUNT_OF(ends)];
        int64_t start = ends[i / 4 / COUNT_OF(steps) / COUNT_OF(ends)];
        Arena arena = {0};
        const char *slice = arena_format(
            &arena, "slice(x, start=%s, stop=%s, step=%d)",
            symbolic & 1 ? "a" : arena_format(&arena, "%lld", (long long)start),
            symbolic & 2 && stop != DT_END ? "b" : arena_format(&arena, "%lld", (long long)stop),
            step);
        Graph *graph =
            graph_of(&arena, "dim(n); dim(a, -9, 9); dim(b, -9, 9); x: u8[n]; %s", slice);
        int64_t length = 0;
        while (length < 8 && slices_as_python_does(graph, length, start, stop))
            length++;
        cr_assert_eq(length, 8, "%s from %lld of %lld", slice, (long long)start, (long long)length);
        arena_free(&arena);
    }
}
