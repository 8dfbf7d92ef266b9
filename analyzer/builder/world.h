/* Several finished builders, as the ranks of one or more configurations. */
#ifndef ANALYZER_BUILDER_WORLD_H
#define ANALYZER_BUILDER_WORLD_H

#include "analyzer/builder/state.h"

/* All the ranks of one configuration. */
typedef struct {
    const char *configuration; /* "" if it has no name */
    int size;
    dtypec_builder **ranks;
} World;

typedef ARRAY(World *) Worlds;

/* Sorts a caller's builders by configuration, in the order in which those first come. Fails unless
 * all are finished, and each world has each of its ranks once. */
Status gather_worlds(Arena *arena, dtypec_builder *const *builders, size_t count, Worlds *worlds,
                     Error *error);

/* What is wrong between the ranks' collectives. It points into the builders, and leaves them as
 * they are. */
const Findings *match_world(Arena *arena, const World *world);

#endif
