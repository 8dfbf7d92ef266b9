/* How composites are expanded, and how later results are selected. What they compute is tested in
 * backends/. */
#include <criterion/criterion.h>

#include "formats/dtg.h"
#include "graph/composite.h"
#include "tests/support/graph_text.h"
#include "tests/support/harness.h"

static const Graph *expand(const Graph *graph) {
    Error error;
    cr_assert_eq(graph_expand(test_arena(), graph, &graph, &error), DTYPEC_OK, "%s", error.message);
    return graph;
}

static int count_nodes(const Graph *graph, Op op, DType dtype) {
    int count = 0;
    for (int i = 0; i < graph->nodes.count; i++)
        count += graph->nodes.items[i]->op == op && graph->nodes.items[i]->dtype == dtype;
    return count;
}

Test(composite, a_graph_without_one_is_not_copied) {
    const Graph *graph = graph_of(test_arena(), "x: f32[4]; output(exp(x))");
    cr_expect_eq(expand(graph), graph);
}

Test(composite, computes_in_f32_rounds_once_and_keeps_its_name_and_place) {
    const Graph *graph = graph_of(test_arena(), "x: bf16[n]; output(mish(x))");
    const Node *mish = graph->nodes.items[1];
    graph = expand(graph);
    int last = graph->nodes.count - 2;
    cr_expect_eq(graph->nodes.items[last]->op, OP_CAST);
    for (int i = 1; i <= last; i++) {
        const Node *node = graph->nodes.items[i];
        cr_expect_eq(node->dtype, i == last ? DT_BF16 : DT_F32);
        cr_expect(node->composite->op == OP_MISH && node->location.column == mish->location.column);
    }
}

Test(composite, stays_only_to_check_sizes_at_run_time) {

    cr_expect_eq(
        count_nodes(expand(graph_of(test_arena(), "x: f32[2 * n]; glu(x)")), OP_GLU, DT_F32), 0);
    cr_expect_eq(count_nodes(expand(graph_of(test_arena(), "x: f32[n]; glu(x)")), OP_GLU, DT_F32),
                 1);
}

Test(composite, is_stored_as_one_node_with_its_attributes) {
    Graph *graph = graph_of(test_arena(), "x: f16[n]; output(hardtanh(x, low=-2, high=0.5))");
    cr_assert_eq(dtg_decode(test_arena(), dtg_encode(test_arena(), graph), &graph, NULL), 0);
    const Node *node = graph->nodes.items[1];
    cr_expect(node->op == OP_HARDTANH && node->attributes.low == -2 &&
              node->attributes.high == 0.5);
}

Test(results, each_later_one_has_a_row_and_selects_only_from_its_op) {
    for (Op op = 0; op < OP_COUNT; op++)
        for (int i = 1; i < op_result_count(op); i++)
            cr_expect_neq(op_selecting(op, i), op, "%s lacks a RESULT row", op_name(op));

    Graph *graph = graph_of(test_arena(), "x: f32[4]; v = topk(x, value=2); topk_indices(v)");
    cr_expect_eq(count_nodes(graph, OP_TOPK, DT_F32), 1);
    Node draft = {OP_TOPK_INDICES, DT_I64, .operand_count = 1, .operands = graph->nodes.items};
    Error error;
    cr_assert_eq(graph_add(graph, &draft, NULL, &error), DTYPEC_BAD_MODEL);
    cr_expect_str_eq(error.message, "topk_indices selects a result of topk, not of input");
}
