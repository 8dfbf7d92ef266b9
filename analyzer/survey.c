#include "analyzer/survey.h"

#include "analyzer/evaluate/run.h"

enum { DEFAULT_WORLD_SIZE = 2 };

typedef struct {
    Survey *survey;
    Arena *scratch; /* freed after each run */
    Arena *shared;  /* freed after each configuration */
    Settings settings;
    const TensorFile *weights;
    int world_size;
    bool met_limit;
} Surveyor;

static bool has_errors(const Findings *findings) {
    for (int i = 0; i < findings->all.count; i++)
        if (findings->all.items[i]->diagnostic.severity == SEVERITY_ERROR)
            return true;
    return false;
}

/* Runs as the first of the waiting ranks, and gives its trace to all that behave alike. */
static void run_leader(Surveyor *surveyor, SizePool *sizes, Findings *findings, Ranks waiting,
                       const Trace **traces) {
    Survey *survey = surveyor->survey;
    bool keeps_graph = survey->options->keep_graphs;
    Arena *scratch = surveyor->scratch;
    Findings found = {findings->arena};
    Sightings sightings = {0};
    Run run = {
        .arena = scratch,
        .options = survey->options,
        .program = survey->program,
        .entry = survey->entry,
        .weights = surveyor->weights,
        .settings = &surveyor->settings,
        .world_size = surveyor->world_size,
        .peers = {arena_copy(scratch, waiting.items, (size_t)waiting.count * sizeof(int)),
                  waiting.count},
        .graph = graph_new(arena_child(keeps_graph ? survey->arena : scratch), sizes,
                           survey->entry->function->name),
        .findings = &found,
        .trace = NEW(surveyor->shared, Trace),
        .sightings = survey->options->keep_sightings ? &sightings : NULL,
        .sightings_arena = survey->arena,
    };
    run.graph->rank = waiting.items[0];
    run_graph(&run);
    surveyor->met_limit |= run.met_limit;
    for (int i = 0; i < run.peers.count; i++)
        traces[run.peers.items[i]] = run.trace;
    for (int i = 0; i < found.all.count; i++) {
        /* Only the first finding at a place is shown, so this is seen only if rank 0 lacks it. */
        if (waiting.items[0])
            finding_remark(found.all.items[i], "This is found on rank %d, and not on rank 0",
                           waiting.items[0]);
        PUSH(findings->arena, &findings->all, found.all.items[i]);
    }
    PUSH(survey->arena, &survey->variants,
         (Variant){survey->entry->function->name, .rank = waiting.items[0],
                   .graph = keeps_graph ? run.graph : NULL, .sightings = sightings});
    arena_free(scratch);
}

static void run_ranks(Surveyor *surveyor, Findings *findings) {
    Survey *survey = surveyor->survey;
    int world_size = surveyor->world_size;
    bool keeps_shapes = survey->options->keep_graphs || survey->options->keep_sightings;
    SizePool *sizes = size_pool_new(keeps_shapes ? survey->arena : surveyor->shared);
    const Trace **traces = NEW_ARRAY(surveyor->shared, const Trace *, world_size);
    Ranks waiting = {NEW_ARRAY(surveyor->shared, int, world_size), world_size};
    for (int rank = 0; rank < world_size; rank++)
        waiting.items[rank] = rank;
    while (waiting.count && !surveyor->met_limit) {
        run_leader(surveyor, sizes, findings, waiting, traces);
        int kept = 0;
        for (int i = 0; i < waiting.count; i++)
            if (!traces[waiting.items[i]])
                waiting.items[kept++] = waiting.items[i];
        waiting.count = kept;
    }
    if (!waiting.count)
        traces_compare(findings, surveyor->shared, sizes, traces, world_size);
}

static void run_configuration(Surveyor *surveyor) {
    Survey *survey = surveyor->survey;
    int first_variant = survey->variants.count;
    Outcome outcome = {.findings = {arena_child(survey->arena)}};
    run_ranks(surveyor, &outcome.findings);
    arena_free(surveyor->shared);

    if (survey->options->weights.count > 1)
        PUSH(survey->arena, &outcome.configuration, (Setting){"weights", surveyor->weights->path});
    settings_describe(&surveyor->settings, &outcome.configuration);
    PUSH(survey->arena, &survey->outcomes, outcome);
    bool failed = has_errors(&outcome.findings);
    for (int i = first_variant; i < survey->variants.count; i++) {
        survey->variants.items[i].configuration = outcome.configuration;
        survey->variants.items[i].failed = failed;
    }
}

static void report_too_many(Surveyor *surveyor, int most, const char *things) {
    Survey *survey = surveyor->survey;
    const Settings *settings = &surveyor->settings;
    Site site = {settings->decisions.items[0]->tree, survey->entry->function};
    for (int i = 0; i < survey->outcomes.count; i++)
        finding_fix(report(&survey->outcomes.items[i].findings, CODE_LIMIT_EXCEEDED, &site,
                           "this graph has more than %d %s, and was not checked to the end", most,
                           things),
                    "fix some of its choices and flags with --set");
    surveyor->met_limit = true;
}

void survey_graph(Survey *survey) {
    const CheckOptions *options = survey->options;
    Surveyor surveyor = {
        .survey = survey,
        .scratch = arena_child(survey->arena),
        .shared = arena_child(survey->arena),
        .settings = {survey->arena, &options->settings, survey->setting_was_used,
                     .by_name = {survey->arena}},
        .world_size = options->world_size ? options->world_size : DEFAULT_WORLD_SIZE,
    };
    for (int i = 0; (!i || i < options->weights.count) && !surveyor.met_limit; i++) {
        surveyor.weights = options->weights.count ? options->weights.items[i] : NULL;
        int count = 0;
        do {
            if (count++ == MOST_CONFIGURATIONS)
                report_too_many(&surveyor, MOST_CONFIGURATIONS, "configurations");
            else
                run_configuration(&surveyor);
            if (!surveyor.met_limit && settings_count_open(&surveyor.settings) > MOST_OPEN_SETTINGS)
                report_too_many(&surveyor, MOST_OPEN_SETTINGS, "choices and flags");
        } while (!surveyor.met_limit && settings_advance(&surveyor.settings));
    }
}
