/* The reports of finished builders. Builders whose configurations have one name are the ranks of
 * one world, whose findings are grouped by cause together. */
#include <limits.h>

#include "analyzer/builder/state.h"
#include "analyzer/causes/causes.h"
#include "report/report.h"

typedef struct {
    Arena arena;
    dtypec_builder *const *builders;
    int count;
    dtypec_report **report;
} Request;

static const char *configuration_of(const dtypec_builder *builder) {
    return builder->options.configuration ? builder->options.configuration : "";
}

static bool same_world(const dtypec_builder *a, const dtypec_builder *b) {
    return strcmp(configuration_of(a), configuration_of(b)) == 0;
}

/* The builders of one world, by rank. */
static Status gather_world(Request *request, const dtypec_builder *first, dtypec_builder ***world,
                           Error *error) {
    int size = first->options.world_size;
    dtypec_builder **ranks = *world = NEW_ARRAY(&request->arena, dtypec_builder *, size);
    for (int i = 0; i < request->count; i++) {
        dtypec_builder *builder = request->builders[i];
        if (!same_world(builder, first))
            continue;
        if (builder->options.world_size != size)
            return FAIL(error, DTYPEC_BAD_INPUT, "one configuration has worlds of %d and of %d",
                        size, builder->options.world_size);
        if (ranks[builder->options.rank])
            return FAIL(error, DTYPEC_BAD_INPUT, "one configuration has two builders of rank %d",
                        builder->options.rank);
        ranks[builder->options.rank] = builder;
    }
    for (int rank = 0; rank < size; rank++)
        if (!ranks[rank])
            return FAIL(error, DTYPEC_BAD_INPUT, "a world of %d has no builder for rank %d", size,
                        rank);
    return DTYPEC_OK;
}

static Status make_run(Request *request, const dtypec_builder *first, BuilderRun *run,
                       Error *error) {
    Arena *arena = &request->arena;
    dtypec_builder **ranks;
    TRY(gather_world(request, first, &ranks, error));
    PUSH(arena, &run->configuration, (Setting){"configuration", configuration_of(first)});
    for (int rank = 0; rank < first->options.world_size; rank++)
        PUSH(arena, &run->ranks, &ranks[rank]->findings);
    return DTYPEC_OK;
}

/* So that the report quotes the very text that the sites refer to. */
static Status copy_sources(const Request *request, dtypec_report *report, Error *error) {
    Map copied = {&report->rendering};
    for (int i = 0; report->findings.count && i < request->count; i++) {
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
    ARRAY(BuilderRun) runs = {0};
    Map seen = {&request->arena};
    for (int i = 0; i < request->count; i++) {
        const dtypec_builder *builder = request->builders[i];
        if (map_get_string(&seen, configuration_of(builder)))
            continue;
        map_put_string(&seen, configuration_of(builder), &seen);
        BuilderRun run = {0};
        TRY(make_run(request, builder, &run, error));
        PUSH(&request->arena, &runs, run);
    }
    Causes causes = group_by_cause(&request->arena, runs.items, runs.count);
    for (int i = 0; i < causes.diagnostics.count; i++)
        causes.diagnostics.items[i].graph = request->builders[0]->options.name;
    TRY(report_create(&causes.diagnostics, request->report, error));
    (*request->report)->silenced = (size_t)causes.silenced;
    return copy_sources(request, *request->report, error);
}

static Status do_nothing(dtypec_builder *builder, void *context, Error *error) {
    (void)builder, (void)context, (void)error;
    return DTYPEC_OK;
}

Status dtypec_builders_report(dtypec_builder *const *builders, size_t count, dtypec_report **report,
                              Error *error) {
    if (!report)
        return FAIL(error, DTYPEC_BAD_INPUT, "the place for the report is NULL");
    *report = NULL;
    if (!builders || !count || count > INT_MAX)
        return FAIL(error, DTYPEC_BAD_INPUT, "there are no builders to report on");
    for (size_t i = 0; i < count; i++)
        TRY(builder_enter(builders[i], STAGE_FINISHED, do_nothing, NULL, error));
    Request request = {.builders = builders, (int)count, report};
    Status status = guard(make_report, &request, error);
    arena_free(&request.arena);
    if (status) {
        dtypec_report_free(*report);
        *report = NULL;
    }
    return status;
}

Status dtypec_builder_report(dtypec_builder *builder, dtypec_report **report, Error *error) {
    return dtypec_builders_report(&builder, 1, report, error);
}
