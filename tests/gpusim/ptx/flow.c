/* Decides where diverged lanes meet again.
 *
 * A warp always runs the lanes whose instruction has the lowest rank. The ranks are a topological
 * order of the flow graph without its back edges, in which a loop comes before whatever follows it,
 * so lanes wait at a join until all the others have come. The order of the text would not do:
 * the compiler moves cold blocks to the end, and the sectors of a split warp count twice. */
#include "machine/control.h"
#include "ptx/parser.h"

struct node {
    uint32_t edges_seen;
    uint32_t finish; /* its place in postorder, from 1; 0 if it cannot be reached */
    uint32_t loop_depth;
    uint32_t last_header; /* the finish of the last loop header found to enclose it */
    uint32_t edges_awaited;
    bool is_discovered;
    bool is_header;
};

struct flow {
    struct kernel *kernel;
    struct node *nodes;
    uint32_t *postorder;
    uint32_t reached;
    uint32_t *stack;
};

#define NO_SUCCESSOR UINT32_MAX

static uint32_t successor(const struct flow *flow, uint32_t index, uint32_t edge) {
    const struct instruction *instruction = &flow->kernel->code.items[index];
    bool is_branch = instruction->execute == execute_branch;
    uint32_t jumps = is_branch ? 1 : instruction->target_count;
    if (edge < jumps)
        return is_branch ? instruction->target
                         : flow->kernel->tables.items[instruction->target + edge];
    bool falls_through =
        instruction->guard != ROW_SINK || (!jumps && instruction->execute != execute_exit);
    return edge == jumps && falls_through ? index + 1 : NO_SUCCESSOR;
}

#define FOR_EACH_SUCCESSOR(next, flow, index) \
    for (uint32_t edge = 0, next; ((next) = successor(flow, index, edge)) != NO_SUCCESSOR; edge++)

static bool is_back_edge(const struct flow *flow, uint32_t from, uint32_t to) {
    return flow->nodes[to].finish >= flow->nodes[from].finish;
}

static void search_depth_first(struct flow *flow) {
    size_t height = 0;
    flow->stack[height++] = 0;
    flow->nodes[0].is_discovered = true;
    while (height) {
        uint32_t index = flow->stack[height - 1];
        uint32_t next = successor(flow, index, flow->nodes[index].edges_seen++);
        if (next == NO_SUCCESSOR) {
            flow->postorder[flow->reached++] = index;
            flow->nodes[index].finish = flow->reached;
            height--;
        } else if (!flow->nodes[next].is_discovered) {
            flow->nodes[next].is_discovered = true;
            flow->stack[height++] = next;
        }
    }
}

/* The loop is whatever finishes before its header and leads back to it by forward edges. The rest
 * of an inner loop may be missed, but is deep enough on that loop's account. */
static void deepen_loop(struct flow *flow, uint32_t header) {
    uint32_t mark = flow->nodes[header].finish;
    for (uint32_t i = 0; i < mark; i++) {
        uint32_t index = flow->postorder[i];
        struct node *node = &flow->nodes[index];
        FOR_EACH_SUCCESSOR(next, flow, index) {
            if (node->last_header != mark &&
                (next == header || flow->nodes[next].last_header == mark)) {
                node->last_header = mark;
                node->loop_depth++;
            }
        }
    }
}

static void find_loops(struct flow *flow) {
    for (uint32_t i = 0; i < flow->reached; i++) {
        uint32_t index = flow->postorder[i];
        FOR_EACH_SUCCESSOR(next, flow, index) {
            if (is_back_edge(flow, index, next))
                flow->nodes[next].is_header = true;
            else
                flow->nodes[next].edges_awaited++;
        }
    }
    for (uint32_t i = 0; i < flow->reached; i++)
        if (flow->nodes[flow->postorder[i]].is_header)
            deepen_loop(flow, flow->postorder[i]);
}

/* Of the instructions whose predecessors all have a rank, the deepest in loops goes next. */
static void assign_ranks(struct flow *flow) {
    uint32_t *ready = flow->stack;
    size_t count = 0;
    ready[count++] = 0;
    for (uint32_t rank = 0; count; rank++) {
        size_t best = 0;
        for (size_t i = 1; i < count; i++)
            if (flow->nodes[ready[i]].loop_depth >= flow->nodes[ready[best]].loop_depth)
                best = i;
        uint32_t index = ready[best];
        ready[best] = ready[--count];
        flow->kernel->code.items[index].rank = rank;
        FOR_EACH_SUCCESSOR(next, flow, index) {
            if (!is_back_edge(flow, index, next) && --flow->nodes[next].edges_awaited == 0)
                ready[count++] = next;
        }
    }
}

bool rank_instructions(struct kernel *kernel) {
    size_t count = kernel->code.count;
    struct flow flow = {kernel, .nodes = calloc(count, sizeof(struct node)),
                        .postorder = calloc(count, sizeof(uint32_t)),
                        .stack = calloc(count, sizeof(uint32_t))};
    bool has_memory = flow.nodes && flow.postorder && flow.stack;
    if (has_memory) {
        search_depth_first(&flow);
        find_loops(&flow);
        assign_ranks(&flow);
    }
    free(flow.nodes);
    free(flow.postorder);
    free(flow.stack);
    return has_memory;
}
