#include "cli/checker.h"

#include <string.h>

#include "base/path.h"
#include "cli/commands/job.h"
#include "cli/console.h"
#include "cli/progress.h"
#include "driver/depfile.h"
#include "driver/variant.h"
#include "report/render.h"

Status checker_begin(Checker *checker, Invocation *invocation, Error *error) {
    Arena *arena = invocation->arena;
    const Arguments *arguments = &invocation->arguments;
    *checker = (Checker){
        .invocation = invocation,
        .driver = arguments_for_driver(arguments),
        .sources = {arena},
        .seen = {arena},
        .settings_used = NEW_ARRAY(arena, bool, arguments->settings.count),
    };
    if (arguments->command->takes != TAKES_MODEL)
        return DTYPEC_OK;
    return setup_make(arena, &checker->driver, arguments->files.items[0], true, &checker->setup,
                      error);
}

static bool is_new(Checker *checker, const char *key) {
    if (map_get_string(&checker->seen, key))
        return false;
    map_put_string(&checker->seen, key, checker);
    return true;
}

/* Only diagnostics outside any graph can repeat: C errors in a shared header, and Python's in code
 * that two scripts share. Two graphs' diagnostics at one place are both kept, because their notes
 * differ. */
static bool is_repeat(Checker *checker, const Diagnostic *diagnostic) {
    Arena *arena = checker->invocation->arena;
    const Span *span = &diagnostic->span;
    if (diagnostic->graph || !span->path)
        return false;
    Text key = {arena};
    text_format(&key, "%d %s %s", span->begin, path_absolute(arena, span->path),
                diagnostic->message);
    for (int i = 0; diagnostic->is_python && i < diagnostic->notes.count; i++)
        if (diagnostic->notes.items[i].kind != NOTE_CALL)
            report_text_location(&key, diagnostic->notes.items[i].span.location);
    return !is_new(checker, key.bytes);
}

static void note_used_settings(Checker *checker, const Analysis *analysis) {
    const Configuration *settings = &checker->invocation->arguments.settings;
    checker->met_a_graph = true;
    for (int i = 0; i < settings->count; i++) {
        bool used = true;
        for (int j = 0; j < analysis->unused_settings.count; j++)
            used &= strcmp(analysis->unused_settings.items[j], settings->items[i].name) != 0;
        checker->settings_used[i] |= used;
    }
}

void checker_add_file(Checker *checker, const char *path) {
    path = path_absolute(checker->invocation->arena, path);
    if (is_new(checker, path))
        PUSH(checker->invocation->arena, &checker->files, path);
}

void checker_add(Checker *checker, const Analysis *analysis) {
    Invocation *invocation = checker->invocation;
    for (int i = 0; i < analysis->diagnostics.count; i++) {
        const Diagnostic *diagnostic = &analysis->diagnostics.items[i];
        if (is_repeat(checker, diagnostic))
            continue;
        PUSH(invocation->arena, &checker->diagnostics, *diagnostic);
        invocation->model_errors += diagnostic->severity == SEVERITY_ERROR;
    }
    for (int i = 0; i < analysis->files.count; i++)
        checker_add_file(checker, analysis->files.items[i]);
    if (analysis->variants.count)
        note_used_settings(checker, analysis);
}

Status checker_analyze(Checker *checker, Analysis *analysis, Error *error) {
    progress_begin("checking");
    Status status = setup_analyze(checker->invocation->arena, &checker->setup, analysis, error);
    progress_end();
    if (!status)
        checker_add(checker, analysis);
    return status;
}

static const char *unused_setting(const Checker *checker) {
    const Configuration *settings = &checker->invocation->arguments.settings;
    for (int i = 0; checker->met_a_graph && i < settings->count; i++)
        if (!checker->settings_used[i])
            return arena_format(checker->invocation->arena,
                                "--set %s matches no choice, flag or size of the model",
                                settings->items[i].name);
    return NULL;
}

Status checker_finish(Checker *checker, Error *error) {
    Invocation *invocation = checker->invocation;
    const Arguments *arguments = &invocation->arguments;
    if (arguments->format == FORMAT_TEXT || arguments->format == FORMAT_DOT) {
        Text text = {invocation->arena};
        report_text(&text, &checker->diagnostics, console_palette(), &checker->sources);
        job_report(invocation->job, &text);
    }
    for (int i = 0; i < checker->files.count; i++)
        TRY(driver_protect(&checker->driver, checker->files.items[i], error));
    const char *complaint = unused_setting(checker);
    if (!invocation->model_errors)
        return complaint ? FAIL(error, DTYPEC_BAD_INPUT, "%s", complaint) : DTYPEC_OK;
    /* Only a warning, since an error may have kept the analyzer from reaching the name. */
    if (complaint)
        console_say(invocation->arena, "warning: %s", complaint);
    return FAIL(error, DTYPEC_BAD_MODEL, "the model has errors");
}

Status checker_write_depfile(const Checker *checker, Error *error) {
    const Arguments *arguments = &checker->invocation->arguments;
    if (!arguments->depfile)
        return DTYPEC_OK;
    return depfile_write(checker->invocation->arena, arguments->depfile, arguments->output,
                         checker->files, error);
}

Status checker_sole_graph(Checker *checker, Graphs *graphs, Error *error) {
    Analysis analysis;
    TRY(checker_analyze(checker, &analysis, error));
    TRY(checker_finish(checker, error));
    TRY(variant_require_one(checker->invocation->arena, checker->setup.options.path, &analysis,
                            error));
    *graphs = (Graphs){0};
    for (int i = 0; i < analysis.variants.count; i++)
        PUSH(checker->invocation->arena, graphs, analysis.variants.items[i].graph);
    return DTYPEC_OK;
}
