/* Which states are written in place, and that they are then right. */
#include "codegen/plan/plan.h"
#include "tests/backends/cases.h"
#include "tests/backends/devices.h"
#include "tests/support/graph_text.h"
#include "tests/support/harness.h"

#define GIVEN "x: i32[2, n]; s = state(i32[6, n], \"s\");"
#define ROWS(first, end) "slice(s, axis=0, start=" #first ", stop=" #end ")"

// clang-format off
static const struct {
    const char *statements; /* they make t, the next value of s */
    bool is_in_place;
} writes[] = {
    {GIVEN "t = concat(x, x, x, axis=0)", true},
    {GIVEN "t = update_slice(s, i64(3), x, axis=0)", true},
    {GIVEN "t = update_slice(s, i64(1), add(" ROWS(0, 2) ", x), axis=0)", true},
    {GIVEN "u = update_slice(s, i64(0), add(" ROWS(1, 3) ", x), axis=0);"
           "t = update_slice(u, i64(1), slice(u, axis=0, start=0, stop=2), axis=0)", true},
    {GIVEN "t = scatter(s, expand(i64(1), [2, n]), add(" ROWS(0, 2) ", x), axis=0)", true},
    {GIVEN "t = reshape(update_slice(reshape(s, [3, 2, n]), i64(1), reshape(x, [1, 2, n]), axis=0),"
           "[6, n])", true},
    {GIVEN "old = " ROWS(0, 2) "; t = update_slice(s, i64(1), add(old, x), axis=0);"
           "output(neg(old), \"old\")", false},
    {GIVEN "u = update_slice(s, i64(0), x, axis=0);"
           "t = update_slice(u, i64(2), " ROWS(0, 2) ", axis=0)", false},
};
// clang-format on

static Case case_of(int index) {
    const char *text =
        arena_format(test_arena(), "%s; set_state(t, \"s\")", writes[index].statements);
    return (Case){text, "i32", EXACT, TYPICAL, "n=70 | n=70 | n=70", text, "neg(t)"};
}

Test(states, are_written_in_place_unless_the_old_value_is_needed) {
    for (int i = 0; i < COUNT_OF(writes); i++) {
        const Graph *graph = graph_of(test_arena(), "%s", case_of(i).statements);
        Plan *plan;
        cr_assert_eq(plan_build(test_arena(), graph, target_for_cpu(), &plan, &(Error){0}), 0);
        const Value *next = plan->steps.items[plan->steps.count - 1].value->operands[0];
        cr_expect_eq(next->buffer->value->kind == VALUE_SOURCE, writes[i].is_in_place, "%s",
                     writes[i].statements);
    }
}

ON_BOTH(states, agree_with_the_reference) {
    for (int i = 0; i < COUNT_OF(writes); i++) {
        Case item = case_of(i);
        const char *fault = compare_case(test_arena(), &item, device);
        cr_expect_null(fault, "%s", fault);
    }
}
