#include "analyzer/c/evaluate/located_types.h"

enum { MAX_PENDING_TYPES = 1 << 20, RECENT_BITS = 13 };

/* A located type as it is first noted. Those of a trial trip are taken back. */
typedef struct PendingType {
    const Span *span;
    const Site *call;
    const Wire *wire;
    LocatedTypeKind kind;
    DType dtype;
    bool weak;
} PendingType;

static const Span *call_span(const PendingType *pending) {
    return pending->call ? pending->call->span : NULL;
}

static bool are_alike(const PendingType *a, const PendingType *b) {
    return a->span == b->span && call_span(a) == call_span(b) && a->kind == b->kind &&
           a->dtype == b->dtype && a->weak == b->weak &&
           shape_identical(&a->wire->node->shape, &b->wire->node->shape);
}

/* Sizes are interned, so their addresses tell shapes apart. */
static size_t recent_slot(const PendingType *pending) {
    const uint64_t golden = 0x9e3779b97f4a7c15;
    uint64_t hash = ((uintptr_t)pending->span + pending->dtype) * golden;
    hash = (hash ^ (uintptr_t)call_span(pending)) * golden;
    const Shape *shape = &pending->wire->node->shape;
    for (int axis = 0; axis < shape->rank; axis++)
        hash = (hash ^ (uintptr_t)shape->sizes[axis]) * golden;
    return hash >> (64 - RECENT_BITS);
}

/* Every layer repeats the first. A cache of indices catches that, and needs no rewinding: an
 * index that has gone stale only fails to match. */
void located_types_add(Machine *machine, LocatedTypeKind kind, const Span *span, const Edge *edge) {
    if (!span->path || !edge->wire || machine->pending_types.count == MAX_PENDING_TYPES)
        return;
    if (!machine->recent_pending_types)
        machine->recent_pending_types = NEW_ARRAY(machine->pending_arena, int, 1 << RECENT_BITS);
    PendingType pending = {span, machine->frame->call, edge->wire, kind, edge->dtype, edge->weak};
    int *recent = &machine->recent_pending_types[recent_slot(&pending)];
    if (*recent < machine->pending_types.count &&
        are_alike(&machine->pending_types.items[*recent], &pending))
        return;
    *recent = machine->pending_types.count;
    PUSH(machine->pending_arena, &machine->pending_types, pending);
}

/* All that a macro expands to has the macro's span. Of the expressions with one span, the whole one
 * is the last to be seen for the first time, since its parts are evaluated before it. */
static void find_wholes(Map *wholes, const PendingType *pending_types, int count) {
    Map met = {wholes->arena};
    for (int i = 0; i < count; i++) {
        const Span *span = pending_types[i].span;
        if (map_get(&met, &span, sizeof span))
            continue;
        map_put(&met, &span, sizeof span, &met);
        uintptr_t place[] = {(uintptr_t)span->path, (uintptr_t)span->begin, (uintptr_t)span->end};
        map_put(wholes, place, sizeof place, (void *)span);
    }
}

static bool is_whole(const Map *wholes, const Span *span) {
    uintptr_t place[] = {(uintptr_t)span->path, (uintptr_t)span->begin, (uintptr_t)span->end};
    return map_get(wholes, place, sizeof place) == span;
}

static int id_in(const Graph *graph, const Node *node) {
    return node->id < graph->nodes.count && graph->nodes.items[node->id] == node ? node->id : -1;
}

void located_types_finish(Machine *machine) {
    Run *run = machine->run;
    Map wholes = {machine->pending_arena};
    find_wholes(&wholes, machine->pending_types.items, machine->pending_types.count);
    for (int i = 0; i < machine->pending_types.count; i++) {
        const PendingType *pending = &machine->pending_types.items[i];
        const Site *call = pending->call;
        if (is_whole(&wholes, pending->span))
            PUSH(run->located_types_arena, run->located_types,
                 (LocatedType){pending->kind, pending->span, call ? call->span : NULL,
                               call ? call->function : NULL, pending->dtype, pending->weak,
                               pending->wire->node->shape, id_in(run->graph, pending->wire->node)});
    }
}
