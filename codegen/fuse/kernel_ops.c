/* Names the graph ops whose work a kernel does, for function names, comments and the plan. */
#include "codegen/fuse/kernel.h"

typedef struct {
    const FusionGroup *group;
    Map seen;
    int first_node[OP_COUNT]; /* id + 1 of the earliest node with each op */
} OpSearch;

static void find_ops(OpSearch *search, const Value *value) {
    if (map_get(&search->seen, &value, sizeof value) ||
        (value->stored && value->group != search->group))
        return;
    map_put(&search->seen, &value, sizeof value, search);
    int *first = &search->first_node[value->node->op];
    bool does_work = !value_is_free(value) && !value->node->implicit && value->kind != VALUE_COPY;
    if (does_work && (!*first || value->node->id < *first))
        *first = value->node->id + 1;
    for (int i = 0; i < value->operand_count; i++)
        find_ops(search, value->operands[i]);
}

const char *kernel_ops(const Kernel *kernel, const char *separator, int most) {
    OpSearch search = {kernel->group, {kernel->arena}};
    for (int i = 0; i < kernel->group->stores.count; i++)
        find_ops(&search, kernel->group->stores.items[i].value);

    Text text = {kernel->arena};
    for (int *first = search.first_node; most; most--) {
        int next = OP_COUNT;
        for (int op = 0; op < OP_COUNT; op++)
            if (first[op] && (next == OP_COUNT || first[op] < first[next]))
                next = op;
        if (next == OP_COUNT)
            break;
        text_format(&text, "%s%s", text.length ? separator : "", op_name((Op)next));
        first[next] = 0;
    }
    return text.length ? text.bytes : "copy";
}
