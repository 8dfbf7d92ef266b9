#include "analyzer/c/outcome.h"

#include "analyzer/c/evaluate/run.h"
#include "analyzer/ranks/match.h"

enum { DEFAULT_WORLD_SIZE = 2 };

typedef struct {
    const Subject *subject;
    Settings *settings;
    int world_size;
    size_t max_bytes;
    Arena *arena;   /* the outcome's */
    Arena *shared;  /* freed after the last run */
    Arena *scratch; /* freed after each */
    SizePool *sizes;
    Partition partition;
    Groups groups;
    const Trace **traces; /* by rank; NULL for one that is still waiting */
    Outcome outcome;
} World;

/* Runs as this rank, and gives its trace to all that behave alike. */
static void run_leader(World *world, int rank) {
    const Subject *subject = world->subject;
    const char *name = subject->entry->function->name;
    bool keeps_graph = subject->options->keep_graphs;
    Outcome *outcome = &world->outcome;
    Arena *scratch = world->scratch;
    Findings found = {outcome->findings.arena};
    LocatedTypes located_types = {0};
    Run run = {
        .arena = scratch,
        .options = subject->options,
        .program = subject->program,
        .entry = subject->entry,
        .weights = subject->weights,
        .settings = world->settings,
        .world_size = world->world_size,
        .max_bytes = world->max_bytes,
        .leader = rank,
        .partition = &world->partition,
        .groups = &world->groups,
        .graph = graph_new(arena_child(keeps_graph ? world->arena : scratch), world->sizes, name),
        .findings = &found,
        .trace = NEW(world->shared, Trace),
        .located_types = subject->options->keep_located_types ? &located_types : NULL,
        .located_types_arena = world->arena,
    };
    run.graph->rank = rank;
    run_graph(&run);

    Ranks peers = world->partition.classes[rank];
    for (int i = 0; i < peers.count; i++)
        world->traces[peers.items[i]] = run.trace;
    for (int i = 0; i < found.all.count; i++) {
        finding_remark_rank(found.all.items[i], rank);
        PUSH(outcome->findings.arena, &outcome->findings.all, found.all.items[i]);
    }
    PUSH(world->arena, &outcome->variants,
         (Variant){name, .rank = rank, .graph = keeps_graph ? run.graph : NULL,
                   .located_types = located_types});
    outcome->met_limit |= run.met_limit;
    outcome->steps += run.steps + peers.count;
    if (run_bytes(&run) > outcome->peak_bytes)
        outcome->peak_bytes = run_bytes(&run);
    arena_free(scratch);
}

static void run_ranks(World *world) {
    for (int rank = 0; rank < world->world_size; rank++) {
        if (world->traces[rank])
            continue;
        if (world->outcome.met_limit || world->outcome.steps > world->subject->max_steps)
            return;
        run_leader(world, rank);
    }
    match_collectives(&world->outcome.findings, world->shared, world->sizes, world->traces,
                      &world->groups);
}

static bool has_errors(const Findings *findings) {
    for (int i = 0; i < findings->all.count; i++)
        if (findings->all.items[i]->diagnostic.severity == SEVERITY_ERROR)
            return true;
    return false;
}

Outcome run_configuration(Arena *arena, const Subject *subject, Settings *settings,
                          size_t max_bytes) {
    const CheckOptions *options = subject->options;
    World world = {
        .subject = subject,
        .settings = settings,
        .world_size = options->world_size ? options->world_size : DEFAULT_WORLD_SIZE,
        .max_bytes = max_bytes,
        .arena = arena,
        .shared = arena_child(arena),
        .scratch = arena_child(arena),
        .outcome = {.findings = {arena_child(arena)}},
    };
    bool keeps_shapes = options->keep_graphs || options->keep_located_types;
    world.sizes = size_pool_new(keeps_shapes ? arena : world.shared);
    world.traces = NEW_ARRAY(world.shared, const Trace *, world.world_size);
    world.partition = partition_new(world.shared, world.world_size);
    world.groups = groups_new(arena_child(world.shared), world.world_size);
    run_ranks(&world);
    arena_free(world.shared);

    Outcome outcome = world.outcome;
    if (options->weights.count > 1)
        PUSH(arena, &outcome.configuration, (Setting){"weights", subject->weights->path});
    settings_describe(settings, &outcome.configuration);
    bool failed = has_errors(&outcome.findings);
    for (int i = 0; i < outcome.variants.count; i++) {
        outcome.variants.items[i].configuration = outcome.configuration;
        outcome.variants.items[i].failed = failed;
    }
    return outcome;
}
