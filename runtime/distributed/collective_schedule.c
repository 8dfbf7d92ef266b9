#include "runtime/distributed/collective_schedule.h"

#include <inttypes.h>

enum { MAX_CURSOR_STEPS = 1 << 20 };

bool is_collective(const Node *node) {
    return op_traits(node->op)->family == FAMILY_COLLECTIVE;
}

bool collective_includes(const Node *collective, int rank) {
    Ints group = collective->attributes.group;
    for (int i = 0; i < group.count; i++)
        if (group.items[i] == rank)
            return true;
    return !group.count;
}

static const Size *condition_of(const Node *node) {
    return node->operands[0]->op == OP_SIZE ? node->operands[0]->attributes.value : NULL;
}

CollectiveSchedule collective_schedule_of(Arena *arena, const Graph *graph) {
    CollectiveSchedule schedule = {0};
    int open = -1, last_collective = -1;
    for (int id = 0; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        Op op = node->op;
        bool opens = op == OP_IF || op == OP_LOOP, closes = op == OP_END_IF || op == OP_END_LOOP;
        if (!opens && !closes && op != OP_ELSE && op != OP_WHILE && !is_collective(node))
            continue;
        int item = schedule.count;
        PUSH(arena, &schedule, (ScheduleItem){node, open});
        open = opens ? item : open;
        if (is_collective(node))
            last_collective = item;
        if (op == OP_IF || op == OP_WHILE)
            schedule.items[open].condition = condition_of(node);
        if (op == OP_ELSE || op == OP_WHILE)
            schedule.items[open].middle = item;
        if (closes) {
            schedule.items[open].closing = item;
            schedule.count = last_collective < open ? open : schedule.count;
            open = schedule.items[open].opening;
        }
    }
    return schedule;
}

bool collective_schedule_mentions(const CollectiveSchedule *schedule, const Symbol *symbol) {
    for (int i = 0; i < schedule->count; i++) {
        const ScheduleItem *item = &schedule->items[i];
        if (item->condition && size_mentions(item->condition, symbol))
            return true;
        const Node *operand = is_collective(item->node) ? node_operand(item->node, 0) : NULL;
        for (int axis = 0; operand && axis < operand->shape.rank; axis++)
            if (size_mentions(operand->shape.sizes[axis], symbol))
                return true;
    }
    return false;
}

/* ---- In words ----------------------------------------------------------------------------- */

static void print_type(Text *text, const Node *node, const int64_t *symbols) {
    text_format(text, " of %s[", dtype_name(node->dtype));
    for (int axis = 0; axis < node->shape.rank; axis++) {
        int64_t size;
        text_put(text, axis ? ", " : "");
        if (symbols && size_evaluate(node->shape.sizes[axis], symbols, &size))
            text_format(text, "%" PRId64, size);
        else
            size_print(text, node->shape.sizes[axis]);
    }
    text_put(text, "]");
}

const char *collective_string(Arena *arena, const Graph *graph, const Node *collective,
                              const int64_t *symbols) {
    static const char *const reductions[] = {
        [DT_SUM] = "sum", [DT_MEAN] = "mean", [DT_MAX] = "max", [DT_MIN] = "min"};
    const Attributes *attributes = &collective->attributes;
    Text text = {arena};
    text_put(&text, op_name(collective->op));
    if (collective->op == OP_ALL_REDUCE || collective->op == OP_REDUCE_SCATTER)
        text_format(&text, " (%s)", reductions[attributes->reduction]);
    if (collective->operand_count)
        print_type(&text, collective->operands[0], symbols);
    if (collective->op == OP_BROADCAST)
        text_format(&text, " from rank %d", attributes->root);
    int count = attributes->group.count < graph->world_size ? attributes->group.count : 0;
    for (int rank = 0, listed = 0; listed < count; rank++)
        if (collective_includes(collective, rank))
            text_format(&text, "%s %d", listed++ ? "," : " among ranks", rank);
    return text.bytes;
}

const char *collective_place(Arena *arena, const Node *collective) {
    Location at = collective->location;
    return at.file ? arena_format(arena, "%s:%d:%d", at.file, at.line, at.column) : NULL;
}

const char *collective_schedule_item_string(Arena *arena, const Graph *graph,
                                            const CollectiveSchedule *schedule, int item) {
    Text text = {arena};
    text_put(&text, collective_string(arena, graph, schedule->items[item].node, NULL));
    for (int open = schedule->items[item].opening; open >= 0;
         open = schedule->items[open].opening) {
        const ScheduleItem *opening = &schedule->items[open];
        bool is_loop = opening->node->op == OP_LOOP;
        text_put(&text, is_loop ? ", in a loop" : ", in a branch");
        if (!opening->condition)
            continue;
        text_put(&text, is_loop ? " while " : item < opening->middle ? " if " : " unless ");
        size_print(&text, opening->condition);
    }
    return text.bytes;
}

/* ---- Cursors ------------------------------------------------------------------------------ */

static bool fails(ScheduleCursor *cursor, const Size *condition) {
    int64_t holds = true;
    cursor->gave_up |= condition && !size_evaluate(condition, cursor->symbols, &holds);
    return !holds;
}

static void count_trip(ScheduleCursor *cursor, const Node *loop, bool is_first) {
    const Symbol *trip = loop->attributes.value ? size_as_symbol(loop->attributes.value) : NULL;
    if (trip)
        cursor->symbols[trip->index] = is_first ? 0 : cursor->symbols[trip->index] + 1;
}

/* The index of the item that runs after this control-flow node. */
static int pass_bracket(ScheduleCursor *cursor, int at) {
    const ScheduleItem *items = cursor->schedule->items, *item = &items[at];
    switch (item->node->op) {
    case OP_IF: return (fails(cursor, item->condition) ? item->middle : at) + 1;
    case OP_LOOP: count_trip(cursor, item->node, true); return at + 1;
    default: break;
    }
    const ScheduleItem *opening = &items[item->opening];
    switch (item->node->op) {
    case OP_ELSE: return (opening->condition ? opening->closing : at) + 1;
    case OP_WHILE: return (fails(cursor, opening->condition) ? opening->closing : at) + 1;
    case OP_END_LOOP:
        count_trip(cursor, opening->node, false);
        return (opening->condition ? item->opening : at) + 1;
    default: return at + 1;
    }
}

const Node *schedule_cursor_next(ScheduleCursor *cursor) {
    while (cursor->next < cursor->schedule->count && !cursor->gave_up) {
        const Node *node = cursor->schedule->items[cursor->next].node;
        cursor->gave_up = ++cursor->steps > MAX_CURSOR_STEPS;
        if (is_collective(node)) {
            cursor->next++;
            return node;
        }
        cursor->next = pass_bracket(cursor, cursor->next);
    }
    return NULL;
}
