#include "analyzer/c/evaluate/partition.h"

typedef ARRAY(int) Part;
typedef ARRAY(Part *) Parts;

Partition partition_new(Arena *arena, int world_size) {
    Partition partition = {arena, NEW_ARRAY(arena, Ranks, world_size), {arena}};
    partition.classes[0] = (Ranks){NEW_ARRAY(arena, int, world_size), world_size};
    for (int rank = 0; rank < world_size; rank++)
        partition.classes[0].items[rank] = rank;
    return partition;
}

void partition_isolate(Partition *partition, int leader) {
    Ranks *peers = &partition->classes[leader];
    if (peers->count > 1)
        partition->classes[peers->items[1]] = (Ranks){peers->items + 1, peers->count - 1};
    peers->count = 1;
}

static bool contains(Ranks outer, Ranks inner) {
    return outer.items <= inner.items && inner.items + inner.count <= outer.items + outer.count;
}

static Parts sort_by_value(Arena *scratch, Ranks ranks, const void *formula, ValueOnRank *value_on,
                           void *context) {
    Parts parts = {0};
    Map by_value = {scratch};
    for (int i = 0; i < ranks.count; i++) {
        const void *value = value_on(context, formula, ranks.items[i]);
        Part *part = map_get(&by_value, &value, sizeof value);
        if (!part) {
            map_put(&by_value, &value, sizeof value, part = NEW(scratch, Part));
            PUSH(scratch, &parts, part);
        }
        PUSH(scratch, part, ranks.items[i]);
    }
    return parts;
}

/* A later run meets the same formulas again on its way to new ones. Remembering the largest part
 * spares it a pass over its class for each, as in a loop that tests `dt_rank() == i`. */
void partition_refine(Partition *partition, int leader, const void *formula, ValueOnRank *value_on,
                      void *context) {
    Ranks whole = partition->classes[leader];
    Ranks *uniform = map_get(&partition->uniform, &formula, sizeof formula);
    if (whole.count == 1 || (uniform && contains(*uniform, whole)))
        return;
    if (!uniform)
        map_put(&partition->uniform, &formula, sizeof formula,
                uniform = NEW(partition->arena, Ranks));

    Arena *scratch = arena_child(partition->arena);
    Parts parts = sort_by_value(scratch, whole, formula, value_on, context);
    int *place = whole.items;
    for (int i = 0; i < parts.count; i++) {
        Ranks part = {place, parts.items[i]->count};
        memcpy(place, parts.items[i]->items, (size_t)part.count * sizeof *place);
        place += part.count;
        partition->classes[part.items[0]] = part;
        if (part.count > uniform->count)
            *uniform = part;
    }
    arena_free(scratch);
}
