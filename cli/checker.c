#include "cli/checker.h"

#include <string.h>

#include "cli/compile_commands.h"
#include "cli/report.h"
#include "cli/variant.h"

static bool contains(const char *const *strings, int count, const char *wanted) {
    for (int i = 0; i < count; i++)
        if (strcmp(strings[i], wanted) == 0)
            return true;
    return false;
}

bool checker_admit(const Arguments *arguments, Diagnostic *diagnostic) {
    if (diagnostic->severity == SEVERITY_ERROR)
        return true;
    if (arguments->warnings_are_errors)
        diagnostic->severity = SEVERITY_ERROR;
    const Strings *silenced = &arguments->silenced_codes;
    return !contains(silenced->items, silenced->count, diagnostic->code);
}

Status checker_begin(Checker *checker, Invocation *invocation, Error *error) {
    Arena *arena = invocation->arena;
    const Arguments *arguments = &invocation->arguments;
    *checker = (Checker){
        .invocation = invocation,
        .options = {.graph = arguments->graph,
                    .settings = arguments->settings,
                    .weights_prefix = arguments->weights_prefix,
                    .world_size = (int)arguments->world_size,
                    .keep_graphs = arguments->command->bit != FOR_CHECK},
        .settings_used = NEW_ARRAY(arena, bool, arguments->settings.count),
    };
    for (int i = 0; i < arguments->weights.count; i++) {
        TensorFile *weights;
        TRY(tensor_file_open(arena, arguments->weights.items[i], &weights, error));
        TRY(arguments_protect_tensors(arguments, weights, error));
        PUSH(arena, &checker->options.weights, weights);
    }
    return DTYPEC_OK;
}

/* The command line outranks the database: the first folder wins, and the last definition. */
static Status add_compiler_flags(Invocation *invocation, CheckOptions *options, Error *error) {
    Arena *arena = invocation->arena;
    const Arguments *arguments = &invocation->arguments;
    Strings flags = {0};
    for (int i = 0; i < arguments->include_folders.count; i++)
        PUSH(arena, &flags, arena_format(arena, "-I%s", arguments->include_folders.items[i]));
    if (arguments->build_folder)
        TRY(compile_commands_flags(arena, arguments->build_folder, options->path, &flags, error));
    for (int i = 0; i < arguments->macros.count; i++)
        PUSH(arena, &flags, arena_format(arena, "-D%s", arguments->macros.items[i]));
    for (int i = 0; i < flags.count; i++)
        PUSH(arena, &options->compiler_flags, flags.items[i]);
    return DTYPEC_OK;
}

Status checker_analyze(Checker *checker, const char *path, Analysis *analysis, Error *error) {
    Invocation *invocation = checker->invocation;
    CheckOptions options = checker->options;
    options.path = path;
    TRY(add_compiler_flags(invocation, &options, error));
    TRY(analyze(invocation->arena, &options, analysis, error));

    for (int i = 0; i < analysis->diagnostics.count; i++) {
        Diagnostic diagnostic = analysis->diagnostics.items[i];
        if (!checker_admit(&invocation->arguments, &diagnostic))
            continue;
        PUSH(invocation->arena, &checker->diagnostics, diagnostic);
        invocation->model_errors += diagnostic.severity == SEVERITY_ERROR;
    }
    if (!analysis->variants.count)
        return DTYPEC_OK;
    checker->met_a_graph = true;
    for (int i = 0; i < options.settings.count; i++)
        if (!contains(analysis->unused_settings.items, analysis->unused_settings.count,
                      options.settings.items[i].name))
            checker->settings_used[i] = true;
    return DTYPEC_OK;
}

static const char *unused_setting(const Checker *checker) {
    for (int i = 0; checker->met_a_graph && i < checker->options.settings.count; i++)
        if (!checker->settings_used[i])
            return arena_format(checker->invocation->arena,
                                "--set %s matches no choice, flag or size of the model",
                                checker->options.settings.items[i].name);
    return NULL;
}

Status checker_finish(Checker *checker, Error *error) {
    Invocation *invocation = checker->invocation;
    if (invocation->arguments.format == FORMAT_TEXT) {
        Text text = {invocation->arena};
        report_text(&text, &checker->diagnostics, console_palette());
        console_report(&text);
    }
    const char *complaint = unused_setting(checker);
    if (!invocation->model_errors)
        return complaint ? FAIL(error, DTYPEC_BAD_INPUT, "%s", complaint) : DTYPEC_OK;
    /* Only a warning, since an error may have kept the analyzer from reaching the name. */
    if (complaint)
        console_say(invocation->arena, "warning: %s", complaint);
    return FAIL(error, DTYPEC_BAD_MODEL, "the model has errors");
}

Status checker_sole_graph(Checker *checker, const Graph **graph, Error *error) {
    const char *path = checker->invocation->arguments.files.items[0];
    Analysis analysis;
    TRY(checker_analyze(checker, path, &analysis, error));
    TRY(checker_finish(checker, error));
    TRY(variant_require_one(checker->invocation->arena, path, &analysis, error));
    *graph = analysis.variants.items[0].graph;
    return DTYPEC_OK;
}
