#include "analyzer/builder/world.h"

#include <limits.h>

#include "analyzer/ranks/match.h"
#include "analyzer/ranks/messages.h"
#include "formats/dtg.h"

/* ---- Gathering ---------------------------------------------------------------------------- */

static const char *describe(Arena *arena, const World *world) {
    return *world->configuration
               ? arena_format(arena, "the configuration \"%s\"", world->configuration)
               : "the unnamed configuration";
}

static Status add_rank(Arena *arena, World *world, dtypec_builder *builder, Error *error) {
    const dtypec_builder_options *options = &builder->options;
    if (options->world_size != world->size)
        return FAIL(error, DTYPEC_BAD_INPUT, "%s has builders of world sizes %d and %d",
                    describe(arena, world), world->size, options->world_size);
    if (world->ranks[options->rank])
        return FAIL(error, DTYPEC_BAD_INPUT, "%s has two builders for rank %d",
                    describe(arena, world), options->rank);
    world->ranks[options->rank] = builder;
    return DTYPEC_OK;
}

static Status check_complete(Arena *arena, const World *world, Error *error) {
    for (int rank = 0; rank < world->size; rank++)
        if (!world->ranks[rank])
            return FAIL(error, DTYPEC_BAD_INPUT, "%s has %d ranks, but no builder for rank %d",
                        describe(arena, world), world->size, rank);
    return DTYPEC_OK;
}

Status gather_worlds(Arena *arena, dtypec_builder *const *builders, size_t count, Worlds *worlds,
                     Error *error) {
    if (!builders || !count || count > INT_MAX)
        return FAIL(error, DTYPEC_BAD_INPUT, "there are no builders");
    *worlds = (Worlds){0};
    Map by_name = {arena};
    for (size_t i = 0; i < count; i++) {
        TRY(builder_check(builders[i], STAGE_FINISHED, error));
        const dtypec_builder_options *options = &builders[i]->options;
        const char *name = options->configuration ? options->configuration : "";
        World *world = map_get_string(&by_name, name);
        if (!world) {
            world = NEW(arena, World);
            *world = (World){name, options->world_size,
                             NEW_ARRAY(arena, dtypec_builder *, options->world_size)};
            map_put_string(&by_name, name, world);
            PUSH(arena, worlds, world);
        }
        TRY(add_rank(arena, world, builders[i], error));
    }
    for (int i = 0; i < worlds->count; i++)
        TRY(check_complete(arena, worlds->items[i], error));
    return DTYPEC_OK;
}

/* ---- Matching ----------------------------------------------------------------------------- */

/* Sizes and groups are compared by address, and each builder has interned its own. So a trace is
 * copied, with those that the whole world shares. */
static const Trace *shared_trace(Arena *arena, SizePool *sizes, Groups *groups,
                                 const dtypec_builder *builder) {
    int rank = builder->options.rank;
    Trace *trace = arena_copy(arena, &builder->trace, sizeof *trace);
    trace->events.items =
        arena_copy(arena, trace->events.items, (size_t)trace->events.count * sizeof(Event));
    for (int i = 0; i < trace->events.count; i++) {
        Event *event = &trace->events.items[i];
        event->condition = event->condition ? size_copy(sizes, event->condition) : NULL;
        event->trip = event->trip ? size_copy(sizes, event->trip) : NULL;
        for (int axis = 0; axis < event->shape.rank; axis++)
            event->shape.sizes[axis] = size_copy(sizes, event->shape.sizes[axis]);
        if (!event->group)
            continue;
        int root = event->op == OP_BROADCAST ? group_root_on_rank(event->group, rank) : NO_ROOT;
        event->group =
            group_of_ranks(groups, sizes, group_on_rank(event->group, rank)->ranks, root);
    }
    return trace;
}

const Findings *match_world(Arena *arena, const World *world) {
    Findings *findings = arena_copy(arena, &(Findings){arena}, sizeof *findings);
    if (world->size == 1)
        return findings;
    SizePool *sizes = size_pool_new(arena);
    Groups groups = groups_new(arena, world->size);
    const Trace **traces = NEW_ARRAY(arena, const Trace *, world->size);
    for (int rank = 0; rank < world->size; rank++)
        traces[rank] = shared_trace(arena, sizes, &groups, world->ranks[rank]);
    match_collectives(findings, arena, sizes, traces, &groups);
    if (!findings->all.count)
        match_messages(findings, arena, sizes, traces, &groups);
    return findings;
}

/* ---- Asking for the rank ------------------------------------------------------------------ */

typedef struct {
    dtypec_site site;
    int *rank;
} RankRequest;

static Status ask_rank(dtypec_builder *builder, void *context, Error *error) {
    const RankRequest *request = context;
    if (!request->rank)
        return FAIL(error, DTYPEC_BAD_INPUT, "the place for the rank is NULL");
    const SiteEntry *entry;
    TRY(site_look_up(builder, request->site, &entry, error));
    if (request->site && !builder->trace.rank_query)
        builder->trace.rank_query = &entry->site;
    *request->rank = builder->options.rank;
    return DTYPEC_OK;
}

dtypec_status dtypec_builder_rank(dtypec_builder *builder, dtypec_site site, int *rank,
                                  dtypec_error *error) {
    return builder_enter(builder, STAGE_BUILDING, ask_rank, &(RankRequest){site, rank}, error);
}

/* ---- Serializing -------------------------------------------------------------------------- */

typedef struct {
    Arena arena;
    dtypec_builder *const *builders;
    size_t count;
    Bytes bytes;
} SerializeRequest;

static Status serialize_world(void *context, Error *error) {
    SerializeRequest *request = context;
    Arena *arena = &request->arena;
    Worlds worlds;
    TRY(gather_worlds(arena, request->builders, request->count, &worlds, error));
    if (worlds.count != 1)
        return FAIL(error, DTYPEC_BAD_INPUT, "a model has one configuration, but these have %d",
                    worlds.count);
    const World *world = worlds.items[0];
    Graphs graphs = {0};
    for (int rank = 0; rank < world->size; rank++) {
        Status status = builder_complete_graph(world->ranks[rank], error);
        if (status) {
            error_prefix(error, "on rank %d: ", rank);
            return status;
        }
        if (trace_has_messages(&world->ranks[rank]->trace))
            return FAIL(error, DTYPEC_BAD_INPUT, "rank %d has a send or recv, which cannot run",
                        rank);
        PUSH(arena, &graphs, world->ranks[rank]->core.graph);
    }
    dtypec_builder *owner = request->builders[0];
    const Findings *between_ranks = match_world(arena, world);
    if (between_ranks->all.count)
        return fail_at_finding(owner, between_ranks->all.items[0], error);
    request->bytes = dtg_encode_model(&owner->arena, graphs);
    return DTYPEC_OK;
}

dtypec_status dtypec_builders_serialize(dtypec_builder *const *builders, size_t count,
                                        const void **bytes, size_t *length, dtypec_error *error) {
    if (!bytes || !length)
        return FAIL(error, DTYPEC_BAD_INPUT, "the place for the bytes or their length is NULL");
    SerializeRequest request = {.builders = builders, count};
    Status status = guard(serialize_world, &request, error);
    arena_free(&request.arena);
    *bytes = request.bytes.bytes;
    *length = request.bytes.length;
    return status;
}
