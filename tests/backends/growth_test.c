/* Plans and workspaces of sizes that only work in about linear time can finish. */
#include <criterion/criterion.h>
#include <sys/resource.h>

#include "codegen/plan/plan.h"
#include "runtime/packing.h"
#include "tests/support/graph_text.h"
#include "tests/support/harness.h"
#include "tests/support/random.h"

/* Of processor time, which a busy machine does not stretch. Each test needs about a second, and
 * would need minutes if the work were quadratic. */
static void limit_time(void) {
    cr_assert(!setrlimit(RLIMIT_CPU, &(struct rlimit){30, 30}));
}

TestSuite(growth, .init = limit_time);

static void add(Graph *graph, Op op, const Node *const *operand) {
    Node draft = {op, .operand_count = operand != NULL, .operands = operand};
    if (graph_add(graph, &draft, NULL, NULL))
        cr_assert_fail("%s was refused", op_name(op));
}

Test(growth, of_a_plan_with_nested_early_exits) {
    enum { EXITS = 60000 };
    Graph *graph = graph_of(test_arena(), "p: bool");
    const Node *condition = graph->nodes.items[0];
    for (int i = 0; i < EXITS; i++) {
        add(graph, OP_IF, &condition);
        add(graph, OP_ELSE, NULL);
    }
    for (int i = 0; i < EXITS; i++)
        add(graph, OP_END_IF, NULL);
    Plan *plan;
    cr_assert(!plan_build(test_arena(), graph, target_for_cpu(), &plan, NULL));
    cr_assert_eq(plan->steps.count, 2 * EXITS);
    cr_expect_eq(plan->steps.items[1].target, 2 * EXITS);
}

Test(growth, of_a_workspace_with_outputs_among_temporaries) {
    enum { COUNT = 300000 };
    Placement *placements = NEW_ARRAY(test_arena(), Placement, COUNT);
    for (int i = 0; i < COUNT; i++)
        placements[i] = (Placement){i, i / 2, i % 2 ? COUNT / 2 : i / 2, i % 2 ? 256 : 512};
    cr_expect_eq(pack_buffers(test_arena(), placements, COUNT), 512 + (size_t)COUNT / 2 * 256);
}

static bool collides(const Placement *a, size_t offset, const Placement *b) {
    return a->first_step <= b->last_step && b->first_step <= a->last_step &&
           offset < b->offset + b->bytes && b->offset < offset + a->bytes;
}

static bool is_free(const Placement *placements, int index, size_t offset) {
    for (int i = 0; i < index; i++)
        if (collides(&placements[index], offset, &placements[i]))
            return false;
    return true;
}

static Placement *pack_random(uint64_t seed, int count, int longest_life) {
    Random random = {seed};
    Placement *placements = NEW_ARRAY(test_arena(), Placement, count);
    for (int i = 0; i < count; i++) {
        int first = (int)random_between(&random, 0, count);
        placements[i] = (Placement){i, first, first + (int)random_between(&random, 0, longest_life),
                                    (size_t)random_between(&random, 0, 9)};
    }
    size_t total = pack_buffers(test_arena(), placements, count);
    for (int i = 0; i < count; i++)
        if (placements[i].offset + placements[i].bytes > total ||
            !is_free(placements, i, placements[i].offset))
            cr_assert_fail("seed %d: buffer %d has no room", (int)seed, placements[i].buffer);
    return placements;
}

Test(packing, takes_the_lowest_gap_from_the_largest_down) {
    for (uint64_t seed = 0; seed < 200; seed++) {
        const Placement *placements = pack_random(seed, 50, 20);
        for (int i = 0; i < 50; i++)
            for (size_t lower = 0; lower < placements[i].offset; lower++)
                if (is_free(placements, i, lower))
                    cr_assert_fail("seed %d: %zu was free", (int)seed, lower);
    }
}

Test(packing, never_overlaps_however_scattered_the_gaps) {
    (void)pack_random(1, 3000, 3000);
}
