/* Elementwise kernels with one formula, which share a function and a launch. */
#include "codegen/plan/plan.h"
#include "tests/backends/cases.h"
#include "tests/backends/devices.h"
#include "tests/backends/sessions.h"
#include "tests/support/graph_text.h"
#include "tests/support/harness.h"
#include "tests/support/random.h"

static const char *const shapes[] = {"[3, 5]", "[n]", "[64, 33]", "[1]", "[2, n, 7]", "[1031]"};

/* The text once for each of `count` tensors, with its number for `#` and a shape for `%`. */
static const char *for_each_tensor(int count, const char *pattern) {
    Text text = {test_arena()};
    for (int i = 0; i < count; i++) {
        for (const char *c = pattern; *c; c++) {
            if (*c == '#')
                text_format(&text, "%d", i);
            else if (*c == '%')
                text_put(&text, shapes[i % COUNT_OF(shapes)]);
            else
                text_append(&text, c, 1);
        }
    }
    return text.bytes;
}

/* Each tensor has a count of steps, by which its two other states are updated. */
static const char update[] =
    "g#: $%; t# = add(state(f32, \"t#\"), 1); set_state(t#, \"t#\");"
    "m# = add(mul(state($%, \"m#\"), 0.5), g#); set_state(m#, \"m#\");"
    "p# = sub(state($%, \"p#\"), div(m#, $(sqrt(t#)))); set_state(p#, \"p#\");";

static void expect_agreement(dtypec_device device, const char *dtypes, const char *runs,
                             const char *statements, const char *results) {
    Case item = {"many tensors", dtypes, EXACT, TYPICAL, runs, statements, results};
    const char *fault = compare_case(test_arena(), &item, device);
    cr_expect_null(fault, "%s", fault);
}

ON_BOTH(multi_tensor, updates_states) {
    const char *runs = device == DTYPEC_DEVICE_CPU ? "n=9001 | n=9001" : "n=301 | n=301";
    const char *results = for_each_tensor(7, "neg(p#);");
    expect_agreement(device, "f32 bf16", runs, for_each_tensor(7, update), results);
    compare_through(EXECUTABLES_EXAMPLES);
    expect_agreement(device, "f32", runs, for_each_tensor(7, update), results);
}

/* More than one table holds on CUDA. */
ON_BOTH(multi_tensor, takes_hundreds_of_tensors_and_empty_ones) {
    expect_agreement(device, "i8", "n=0 | n=5", for_each_tensor(200, "x#: $%;"),
                     for_each_tensor(200, "add(x#, 3);"));
}

/* A kernel must not move before one that makes its input, or that reads the state it overwrites. */
ON_BOTH(multi_tensor, keeps_dependences) {
    const char *statements =
        for_each_tensor(5, "x#: $[n, 9]; s# = state($[n, 9], \"s#\"); old# = sum(s#, axes=0);"
                           "set_state(add(s#, x#), \"s#\"); y# = add(cumsum(x#, axis=1), x#);");
    expect_agreement(device, "i32", "n=6 | n=6 | n=6", statements, for_each_tensor(5, "old#; y#;"));
}

static void expect_plan(Target target, const char *text, int functions, int launches) {
    const Case item = {.statements = text, .results = ""};
    const Graph *graph = graph_of(test_arena(), "%s", case_text(test_arena(), &item, "f32"));
    Plan *plan;
    cr_assert_eq(plan_build(test_arena(), graph, target, &plan, &(Error){0}), DTYPEC_OK);
    cr_expect_eq(plan->functions.count, functions);
    for (int i = 0; i < plan->steps.count; i++)
        launches -= plan->steps.items[i].kind == STEP_KERNEL && plan->steps.items[i].members < 2;
    cr_expect_eq(launches, 0);
}

/* One for the steps, one for the tensors, and one for the tensors of a single element. */
Test(multi_tensor, has_a_function_and_a_launch_for_each_formula) {
    expect_plan(target_for_cpu(), for_each_tensor(300, update), 3, 3);
    expect_plan(target_for_cuda(80), for_each_tensor(300, update), 3, 3);
}

/* The tables hold 170 of the steps, or 85 of the other members. */
Test(multi_tensor, updates_300_tensors_in_six_launches_of_a_cuda_graph) {
    const Case item = {.statements = for_each_tensor(300, update), .results = ""};
    const Graph *graph = graph_of(test_arena(), "%s", case_text(test_arena(), &item, "f32"));
    Tensors inputs = random_inputs(test_arena(), graph, "n=3", 1);
    dtypec_options options = {.device = use_device(DTYPEC_DEVICE_CUDA)};
    dtypec_session *session;
    cr_assert_eq(session_open(test_arena(), graph, options, &session, NULL), DTYPEC_OK);
    for (int run = 0; run < 3; run++) {
        SIMULATOR(gpusim_reset_counters)();
        cr_assert(!dtypec_session_run(session, inputs.items, (size_t)inputs.count, NULL));
    }
    gpusim_counters counters;
    SIMULATOR(gpusim_read_counters)(&counters);
    cr_expect_eq(counters.launches, 6);
    cr_expect_eq(counters.graph_launches, 1);
}
