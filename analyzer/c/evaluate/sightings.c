#include "analyzer/c/evaluate/sightings.h"

enum { MOST_GLIMPSES = 1 << 20, RECENT_BITS = 13 };

/* A sighting as it is first noted. Those of a trial trip are taken back. */
typedef struct Glimpse {
    const Span *span;
    const Site *call;
    const Wire *wire;
    SightingKind kind;
    DType dtype;
    bool weak;
} Glimpse;

static const Span *call_span(const Glimpse *glimpse) {
    return glimpse->call ? glimpse->call->span : NULL;
}

static bool are_alike(const Glimpse *a, const Glimpse *b) {
    return a->span == b->span && call_span(a) == call_span(b) && a->kind == b->kind &&
           a->dtype == b->dtype && a->weak == b->weak &&
           shape_identical(&a->wire->node->shape, &b->wire->node->shape);
}

/* Sizes are interned, so their addresses tell shapes apart. */
static size_t recent_slot(const Glimpse *glimpse) {
    const uint64_t golden = 0x9e3779b97f4a7c15;
    uint64_t hash = ((uintptr_t)glimpse->span + glimpse->dtype) * golden;
    hash = (hash ^ (uintptr_t)call_span(glimpse)) * golden;
    const Shape *shape = &glimpse->wire->node->shape;
    for (int axis = 0; axis < shape->rank; axis++)
        hash = (hash ^ (uintptr_t)shape->sizes[axis]) * golden;
    return hash >> (64 - RECENT_BITS);
}

/* Every layer repeats the first. A cache of indices catches that, and needs no rewinding: an
 * index that has gone stale only fails to match. */
void sightings_add(Machine *machine, SightingKind kind, const Span *span, const Edge *edge) {
    if (!span->path || !edge->wire || machine->glimpses.count == MOST_GLIMPSES)
        return;
    if (!machine->recent_glimpses)
        machine->recent_glimpses = NEW_ARRAY(machine->glimpse_arena, int, 1 << RECENT_BITS);
    Glimpse glimpse = {span, machine->frame->call, edge->wire, kind, edge->dtype, edge->weak};
    int *recent = &machine->recent_glimpses[recent_slot(&glimpse)];
    if (*recent < machine->glimpses.count && are_alike(&machine->glimpses.items[*recent], &glimpse))
        return;
    *recent = machine->glimpses.count;
    PUSH(machine->glimpse_arena, &machine->glimpses, glimpse);
}

/* All that a macro expands to has the macro's span. The whole is first met after its parts. */
static void find_wholes(Map *wholes, const Glimpse *glimpses, int count) {
    Map met = {wholes->arena};
    for (int i = 0; i < count; i++) {
        const Span *span = glimpses[i].span;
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

void sightings_finish(Machine *machine) {
    Run *run = machine->run;
    Map wholes = {machine->glimpse_arena};
    find_wholes(&wholes, machine->glimpses.items, machine->glimpses.count);
    for (int i = 0; i < machine->glimpses.count; i++) {
        const Glimpse *glimpse = &machine->glimpses.items[i];
        const Site *call = glimpse->call;
        if (is_whole(&wholes, glimpse->span))
            PUSH(run->sightings_arena, run->sightings,
                 (Sighting){glimpse->kind, glimpse->span, call ? call->span : NULL,
                            call ? call->function : NULL, glimpse->dtype, glimpse->weak,
                            glimpse->wire->node->shape, id_in(run->graph, glimpse->wire->node)});
    }
}
