#include "analyzer/analyzer.h"

#include <string.h>

#include "analyzer/c/errors.h"
#include "analyzer/c/evaluate/run.h"
#include "analyzer/c/fixes.h"
#include "analyzer/c/parse/headers.h"
#include "analyzer/c/parse/libclang.h"
#include "analyzer/c/parse/parse.h"
#include "analyzer/c/sweep.h"
#include "base/memory.h"
#include "base/thread.h"

typedef struct {
    Arena *arena;
    const CheckOptions *options;
    Analysis *analysis;
    Error *error;
    Status status;
    long countdown; /* memory_fail_after's, which goes where the work goes */
} Job;

static void check_graph(const Job *job, const TranslationUnit *program, const GraphEntry *entry,
                        bool *setting_was_used) {
    Sweep sweep = {job->arena, job->options, program, entry, setting_was_used};
    sweep_graph(&sweep);
    Diagnostics diagnostics = sweep_diagnostics(&sweep);
    for (int i = 0; i < diagnostics.count; i++)
        PUSH(job->arena, &job->analysis->diagnostics, diagnostics.items[i]);
    for (int i = 0; i < sweep.outcomes.count; i++)
        for (int j = 0; j < sweep.outcomes.items[i].variants.count; j++)
            PUSH(job->arena, &job->analysis->variants, sweep.outcomes.items[i].variants.items[j]);
}

static Status check_file(void *context, Error *error) {
    const Job *job = context;
    const CheckOptions *options = job->options;
    const TranslationUnit *program;
    TRY(parse(job->arena, options, &program, error));
    c_errors_report(job->arena, program, options->path, &job->analysis->diagnostics);
    for (const Source *source = program->sources; source; source = source->next)
        if (!header_is_built_in(source->path))
            PUSH(job->arena, &job->analysis->files, source->path);

    bool *setting_was_used = NEW_ARRAY(job->arena, bool, options->settings.count);
    Text names = {job->arena};
    for (const GraphEntry *entry = program->graphs; entry; entry = entry->next) {
        text_format(&names, "%s%s", names.length ? ", " : "; it has ", entry->function->name);
        if (!options->graph || strcmp(options->graph, entry->function->name) == 0)
            check_graph(job, program, entry, setting_was_used);
    }
    if (options->graph && !program->errors && !job->analysis->variants.count)
        return FAIL(error, DTYPEC_BAD_INPUT, "%s has no graph named %s%s", options->path,
                    options->graph, text_string(&names));
    if (!options->trust_fixes)
        verify_fixes(job->arena, options, program, &job->analysis->diagnostics);
    for (int i = 0; i < options->settings.count; i++)
        if (!setting_was_used[i])
            PUSH(job->arena, &job->analysis->unused_settings, options->settings.items[i].name);
    return DTYPEC_OK;
}

static void *work(void *context) {
    Job *job = context;
    (void)memory_fail_after(job->countdown);
    job->status = guard(check_file, job, job->error);
    job->countdown = memory_fail_after(0);
    return NULL;
}

/* The evaluator recurses as the model does, so it gets a stack of a known size. */
Status analyze(Arena *arena, const CheckOptions *options, Analysis *analysis, Error *error) {
    *analysis = (Analysis){0};
    Job job = {arena, options, analysis, error, .countdown = memory_fail_after(0)};
    pthread_t thread;
    int failure = thread_start(&thread, RUN_STACK_BYTES, work, &job);
    if (failure)
        return FAIL(error, DTYPEC_OUT_OF_MEMORY, "cannot start the analyzer: %s",
                    strerror(failure));
    (void)pthread_join(thread, NULL);
    (void)memory_fail_after(job.countdown);
    return job.status;
}

void analyzer_warm_up(void) {
    libclang_warm_up();
}
