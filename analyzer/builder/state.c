/* A builder's life: creating, entering, finishing and freeing it. */
#include "analyzer/builder/state.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "analyzer/causes/hints.h"
#include "analyzer/typing/interface.h"
#include "base/memory.h"
#include "formats/dtg.h"

/* ---- Entering ----------------------------------------------------------------------------- */

typedef struct {
    dtypec_builder *builder;
    BuilderWork *work;
    void *context;
    bool has_returned;
} Entry;

static Status run_entry(void *context, Error *error) {
    Entry *entry = context;
    Status status = entry->work(entry->builder, entry->context, error);
    entry->has_returned = true;
    return status;
}

Status builder_check(const dtypec_builder *builder, Stage stage, Error *error) {
    if (!builder)
        return FAIL(error, DTYPEC_BAD_INPUT, "the builder is NULL");
    if (builder->breakdown.status)
        return FAIL(error, builder->breakdown.status, "%s", builder->breakdown.message);
    if (stage == STAGE_BUILDING && builder->is_finished)
        return FAIL(error, DTYPEC_BAD_INPUT, "the builder is finished, and cannot be changed");
    if (stage == STAGE_FINISHED && !builder->is_finished)
        return FAIL(error, DTYPEC_BAD_INPUT, "call dtypec_builder_finish first");
    return DTYPEC_OK;
}

Status builder_enter(dtypec_builder *builder, Stage stage, BuilderWork *work, void *context,
                     Error *error) {
    TRY(builder_check(builder, stage, error));
    Error own;
    error = error ? error : &own;
    Entry entry = {builder, work, context};
    Status status = guard(run_entry, &entry, error);
    if (!entry.has_returned)
        builder->breakdown = *error;
    return status;
}

/* ---- Handles ------------------------------------------------------------------------------ */

/* They fill 62 bits, so that a size's handle fits below DTYPEC_LEAST_CONSTANT. */
enum { INDEX_BITS = 32, SERIAL_BITS = 28 };

uint64_t handle_new(const dtypec_builder *builder, HandleKind kind, int index) {
    return ((uint64_t)kind << SERIAL_BITS | builder->serial) << INDEX_BITS | (uint32_t)index;
}

Status handle_index(const dtypec_builder *builder, HandleKind kind, uint64_t handle, int count,
                    int *index, Error *error) {
    static const char *const nouns[] = {"size", "site", "value", "mark"};
    uint64_t offset = handle - handle_new(builder, kind, 0);
    if (offset >= (uint64_t)count)
        return FAIL(error, DTYPEC_BAD_INPUT, "%#" PRIx64 " is not a %s of this builder", handle,
                    nouns[kind]);
    *index = (int)offset;
    return DTYPEC_OK;
}

static uint32_t next_serial(void) {
    static atomic_uint count;
    return atomic_fetch_add(&count, 1) % ((1U << SERIAL_BITS) - 1) + 1;
}

/* ---- Creating and freeing ----------------------------------------------------------------- */

static Status check_options(const dtypec_builder_options *options, Error *error) {
    enum { MAX_WORLD_SIZE = 1 << 20 };
    if ((unsigned)options->rules > DT_TORCH_2_16)
        return FAIL(error, DTYPEC_BAD_INPUT, "there is no rule set number %d", (int)options->rules);
    if ((unsigned)options->language > DTYPEC_LANGUAGE_PYTHON)
        return FAIL(error, DTYPEC_BAD_INPUT, "there is no language number %d",
                    (int)options->language);
    if (options->world_size < 1 || options->world_size > MAX_WORLD_SIZE)
        return FAIL(error, DTYPEC_BAD_INPUT, "the world size must be from 1 to %d, not %d",
                    MAX_WORLD_SIZE, options->world_size);
    if (options->rank < 0 || options->rank >= options->world_size)
        return FAIL(error, DTYPEC_BAD_INPUT, "a world of %d has no rank %d", options->world_size,
                    options->rank);
    if (options->name && !*options->name)
        return FAIL(error, DTYPEC_BAD_INPUT, "the name of the graph is empty");
    return DTYPEC_OK;
}

static Status set_up(dtypec_builder *builder, void *context, Error *error) {
    dtypec_builder_options *options = &builder->options;
    if (context)
        TRY(read_sized_struct(context, options, sizeof *options, "DTYPEC_BUILDER_OPTIONS", error));
    if (!options->world_size)
        options->world_size = 1;
    TRY(check_options(options, error));
    Arena *arena = &builder->arena;
    SizePool *sizes = size_pool_new(arena);
    Graph *graph = graph_new(arena, sizes, options->name ? options->name : "graph");
    options->name = graph->name;
    if (options->configuration)
        options->configuration = arena_format(arena, "%s", options->configuration);
    graph->rank = options->rank;
    graph->world_size = options->world_size;
    builder->groups = groups_new(arena, options->world_size);
    builder->findings = (Findings){arena, .hints = hints_new(arena)};
    builder->files = (Map){arena};
    builder->core = (Builder){.arena = arena,
                              .rules = options->rules,
                              .graph = graph,
                              .sizes = sizes,
                              .findings = &builder->findings,
                              .trace = &builder->trace,
                              .groups = &builder->groups,
                              .per_rank_sites = {arena},
                              .declarations = {arena}};
    return DTYPEC_OK;
}

dtypec_status dtypec_builder_create(const dtypec_builder_options *options, dtypec_builder **builder,
                                    dtypec_error *error) {
    if (!builder)
        return FAIL(error, DTYPEC_BAD_INPUT, "the place for the builder is NULL");
    *builder = memory_allocate(sizeof **builder);
    if (!*builder)
        return FAIL(error, DTYPEC_OUT_OF_MEMORY, "out of memory");
    **builder = (dtypec_builder){.serial = next_serial(), .error_code = ""};
    Status status = builder_enter(*builder, STAGE_ANY, set_up, (void *)options, error);
    if (status) {
        dtypec_builder_free(*builder);
        *builder = NULL;
    }
    return status;
}

void dtypec_builder_free(dtypec_builder *builder) {
    if (!builder)
        return;
    arena_free(&builder->arena);
    memory_free(builder);
}

/* ---- Finishing ---------------------------------------------------------------------------- */

static Status require_no_errors(dtypec_builder *builder, Error *error) {
    const Finding *first = first_error_since(builder, 0);
    return first ? fail_at_finding(builder, first, error) : DTYPEC_OK;
}

static Status finish(dtypec_builder *builder, void *context, Error *error) {
    (void)context;
    TRY(check_brackets_closed(builder, error));
    interface_check(&builder->core);
    builder->is_finished = true;
    return require_no_errors(builder, error);
}

dtypec_status dtypec_builder_finish(dtypec_builder *builder, dtypec_error *error) {
    return builder_enter(builder, STAGE_BUILDING, finish, NULL, error);
}

static Status complete_graph(dtypec_builder *builder, void *context, Error *error) {
    (void)context;
    TRY(require_no_errors(builder, error));
    if (!builder->is_pruned)
        builder_prune(&builder->core);
    builder->is_pruned = true;
    return graph_finish(builder->core.graph, error);
}

Status builder_complete_graph(dtypec_builder *builder, Error *error) {
    return builder_enter(builder, STAGE_FINISHED, complete_graph, NULL, error);
}

static Status serialize(dtypec_builder *builder, void *context, Error *error) {
    if (builder->options.world_size > 1)
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "this is one rank of %d: give all of them to dtypec_builders_model or "
                    "dtypec_builders_serialize",
                    builder->options.world_size);
    if (builder->serialized.length)
        return DTYPEC_OK;
    TRY(complete_graph(builder, context, error));
    const Graph *graph = builder->core.graph;
    builder->serialized = dtg_encode_model(&builder->arena, (Graphs){&graph, 1, 1});
    return DTYPEC_OK;
}

dtypec_status dtypec_builder_serialize(dtypec_builder *builder, const void **bytes, size_t *length,
                                       dtypec_error *error) {
    if (!bytes || !length)
        return FAIL(error, DTYPEC_BAD_INPUT, "the place for the bytes or their length is NULL");
    *bytes = NULL;
    *length = 0;
    TRY(builder_enter(builder, STAGE_FINISHED, serialize, NULL, error));
    *bytes = builder->serialized.bytes;
    *length = builder->serialized.length;
    return DTYPEC_OK;
}
