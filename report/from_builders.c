/* The reports of finished builders. Builders whose configurations have one name are the ranks of
 * one world, whose findings are grouped by cause together. */
#include "analyzer/builder/world.h"
#include "analyzer/causes/causes.h"
#include "report/report.h"

typedef struct {
    Arena arena;
    dtypec_builder *const *builders;
    size_t count;
    dtypec_report **report;
    bool is_alone; /* one builder, whatever its world size */
} Request;

static BuilderRun run_of(Arena *arena, const World *world) {
    BuilderRun run = {.graph = world->ranks[0]->options.name,
                      .between_ranks = match_world(arena, world)};
    PUSH(arena, &run.configuration, (Setting){"configuration", world->configuration});
    for (int rank = 0; rank < world->size; rank++)
        PUSH(arena, &run.ranks, &world->ranks[rank]->findings);
    return run;
}

/* So that the report quotes the very text that the sites refer to. */
static Status copy_sources(const Request *request, dtypec_report *report, Error *error) {
    Map copied = {&report->rendering};
    for (size_t i = 0; report->entries.count && i < request->count; i++) {
        for (const Source *source = request->builders[i]->sources; source; source = source->next) {
            if (map_get_string(&copied, source->path))
                continue;
            map_put_string(&copied, source->path, report);
            TRY(dtypec_report_set_source(report, source->path, source->text, (size_t)source->length,
                                         error));
        }
    }
    return DTYPEC_OK;
}

static Status make_report(void *context, Error *error) {
    Request *request = context;
    Arena *arena = &request->arena;
    ARRAY(BuilderRun) runs = {0};
    Worlds worlds = {0};
    if (request->is_alone) {
        dtypec_builder *builder = request->builders[0];
        TRY(builder_check(builder, STAGE_FINISHED, error));
        PUSH(arena, &runs, run_of(arena, &(World){"", 1, &builder}));
    } else {
        TRY(gather_worlds(arena, request->builders, request->count, &worlds, error));
    }
    for (int i = 0; i < worlds.count; i++)
        PUSH(arena, &runs, run_of(arena, worlds.items[i]));
    Causes causes = group_by_cause(arena, runs.items, runs.count);
    TRY(report_create(&causes.diagnostics, request->report, error));
    (*request->report)->silenced = (size_t)causes.silenced;
    return copy_sources(request, *request->report, error);
}

static Status submit(Request request, Error *error) {
    if (!request.report)
        return FAIL(error, DTYPEC_BAD_INPUT, "the place for the report is NULL");
    *request.report = NULL;
    Status status = guard(make_report, &request, error);
    arena_free(&request.arena);
    if (status) {
        dtypec_report_free(*request.report);
        *request.report = NULL;
    }
    return status;
}

Status dtypec_builders_report(dtypec_builder *const *builders, size_t count, dtypec_report **report,
                              Error *error) {
    return submit((Request){.builders = builders, count, report}, error);
}

Status dtypec_builder_report(dtypec_builder *builder, dtypec_report **report, Error *error) {
    return submit((Request){.builders = &builder, 1, report, .is_alone = true}, error);
}
