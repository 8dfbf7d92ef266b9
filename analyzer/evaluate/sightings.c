#include "analyzer/evaluate/sightings.h"

enum { MOST_GLIMPSES = 1 << 20 };

/* A sighting as it is first noted. Most are repeats, and a trial trip's are taken back. */
typedef struct Glimpse {
    SightingKind kind;
    const Span *span;
    const Site *call;
    const Edge *edge;
} Glimpse;

void sightings_add(Machine *machine, SightingKind kind, const Span *span, const Edge *edge) {
    if (span->path && edge->wire && machine->glimpses.count < MOST_GLIMPSES)
        PUSH(machine->glimpse_arena, &machine->glimpses,
             (Glimpse){kind, span, machine->frame->call, edge});
}

/* Sizes are interned, so their addresses tell shapes apart. */
static bool is_repeat(Map *seen, const Glimpse *glimpse) {
    const Shape *shape = edge_shape(glimpse->edge);
    uintptr_t key[3 + MAX_RANK] = {
        (uintptr_t)glimpse->span, (uintptr_t)(glimpse->call ? glimpse->call->tree : NULL),
        (uintptr_t)glimpse->edge->dtype << 8 | glimpse->kind << 1 | glimpse->edge->weak};
    for (int axis = 0; axis < shape->rank; axis++)
        key[3 + axis] = (uintptr_t)shape->sizes[axis];
    size_t length = (size_t)(3 + shape->rank) * sizeof *key;
    if (map_get(seen, key, length))
        return true;
    map_put(seen, key, length, seen);
    return false;
}

/* All that a macro expands to has the macro's span. The whole is evaluated after its parts. */
static void find_wholes(Map *wholes, const Glimpse *glimpses, int count) {
    for (int i = 0; i < count; i++) {
        const Span *span = glimpses[i].span;
        uintptr_t place[] = {(uintptr_t)span->path, (uintptr_t)span->begin, (uintptr_t)span->end};
        map_put(wholes, place, sizeof place, (void *)span);
    }
}

static bool is_whole(const Map *wholes, const Span *span) {
    uintptr_t place[] = {(uintptr_t)span->path, (uintptr_t)span->begin, (uintptr_t)span->end};
    return map_get(wholes, place, sizeof place) == span;
}

void sightings_finish(Machine *machine) {
    Run *run = machine->run;
    Glimpse *glimpses = machine->glimpses.items;
    Map seen = {machine->glimpse_arena}, wholes = {machine->glimpse_arena};
    int count = 0;
    for (int i = 0; i < machine->glimpses.count; i++)
        if (!is_repeat(&seen, &glimpses[i]))
            glimpses[count++] = glimpses[i];
    find_wholes(&wholes, glimpses, count);

    for (const Glimpse *glimpse = glimpses; count--; glimpse++) {
        if (!is_whole(&wholes, glimpse->span))
            continue;
        const Site *call = glimpse->call;
        PUSH(run->sightings_arena, run->sightings,
             (Sighting){glimpse->kind, glimpse->span, call ? &call->tree->span : NULL,
                        call ? call->function->name : NULL, glimpse->edge->dtype,
                        glimpse->edge->weak, *edge_shape(glimpse->edge)});
    }
}
