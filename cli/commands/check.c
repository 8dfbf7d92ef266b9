/* dtypec check */
#include "base/memory.h"
#include "cli/checker.h"
#include "cli/console.h"
#include "driver/fix.h"
#include "driver/search.h"
#include "report/render.h"

typedef struct {
    Checker checker;
    ModelFiles models;
    Strings failures; /* no message twice */
    Map seen_failures;
} Check;

static void add_failure(Check *check, const char *message) {
    if (map_get_string(&check->seen_failures, message))
        return;
    message = arena_format(check->seen_failures.arena, "%s", message);
    map_put_string(&check->seen_failures, message, check);
    PUSH(check->seen_failures.arena, &check->failures, message);
}

static Status apply_fixes(Arena *arena, const DriverOptions *driver, ModelFiles *models,
                          Error *error) {
    FixedFiles saved = {0};
    Status status = fix_models(arena, driver, models, &saved, error);
    for (int i = 0; i < saved.count; i++) {
        FixedFile file = saved.items[i];
        console_say(arena, "made %d fix%s in %s", file.fixes, file.fixes == 1 ? "" : "es",
                    file.path);
    }
    return status;
}

static Status check_models(Check *check, Invocation *invocation, Error *error) {
    Arena *arena = invocation->arena;
    const Arguments *arguments = &invocation->arguments;
    const DriverOptions *driver = &check->checker.driver;
    ModelFiles models;
    TRY(search_models(arena, driver, arguments->files, &models, error));
    TRY(batch_check(arena, driver, &(UnsavedTexts){0}, &models, error));
    Status status = arguments->fix ? apply_fixes(arena, driver, &models, error) : DTYPEC_OK;

    check->models = models;
    for (const ModelFile *model = models.items; model < models.items + models.count; model++) {
        const Analysis *analysis = &model->analysis;
        checker_add(&check->checker, analysis);
        if (model->failure)
            add_failure(check, model->failure);
        else if (model->named && !analysis->variants.count && !analysis->diagnostics.count)
            console_say(arena, "warning: %s has no DT_GRAPH", model->path);
    }
    return status;
}

/* ---- The summary -------------------------------------------------------------------------- */

static void list_variants(Text *text, const ModelFile *model) {
    for (int i = 0; i < model->analysis.variants.count; i++) {
        const Variant *variant = &model->analysis.variants.items[i];
        report_text_location(text, (Location){model->path});
        text_put(text, ": ");
        report_text_variant(text, variant);
        text_put(text, variant->failed ? ": failed\n" : ": passed\n");
    }
}

static void write_count(Text *text, const char *before, int count, const char *noun) {
    text_format(text, "%s%d %s%s", before, count, noun, count == 1 ? "" : "s");
}

static void summarize(Text *text, const Check *check) {
    const Invocation *invocation = check->checker.invocation;
    const Diagnostics *diagnostics = &check->checker.diagnostics;
    int checked = 0, unchecked = 0, fixable = 0;
    for (int i = 0; i < check->models.count; i++) {
        const ModelFile *model = &check->models.items[i];
        checked += model->analysis.variants.count || model->analysis.diagnostics.count;
        unchecked += model->failure != NULL;
    }
    for (int i = 0; i < diagnostics->count; i++)
        fixable += fix_of(&diagnostics->items[i]) != NULL;

    write_count(text, "dtypec: checked ", checked, "file");
    write_count(text, ": ", invocation->model_errors, "error");
    write_count(text, ", ", diagnostics->count - invocation->model_errors, "warning");
    if (fixable && !invocation->arguments.fix)
        text_format(text, "; --fix would try to fix %d", fixable);
    if (unchecked) {
        write_count(text, "; ", unchecked, "file");
        text_put(text, " could not be checked");
    }
    text_put(text, "\n");
}

static void report_summary(const Check *check) {
    const Invocation *invocation = check->checker.invocation;
    Text text = {invocation->arena};
    bool searched = false;
    for (int i = 0; i < check->models.count; i++) {
        searched |= !check->models.items[i].named;
        if (invocation->arguments.verbose)
            list_variants(&text, &check->models.items[i]);
    }
    if (searched)
        summarize(&text, check);
    console_report(&text);
}

/* Printed even after a failure, so that a program always gets one whole document. */
static Status print_document(const Check *check, Error *error) {
    const Invocation *invocation = check->checker.invocation;
    const Diagnostics *diagnostics = &check->checker.diagnostics;
    Text text = {invocation->arena};
    Map sources = {invocation->arena};
    if (invocation->arguments.format == FORMAT_JSON)
        report_json_document(&text, diagnostics);
    else if (invocation->arguments.format == FORMAT_SARIF)
        report_sarif(&text, diagnostics, &check->failures, &sources);
    else if (invocation->arguments.format == FORMAT_GITHUB)
        report_github(&text, diagnostics, &sources);
    return console_print(&text, error);
}

/* The last failure is returned, and any before it are reported here. */
static Status fail(const Strings *failures, Error *error) {
    for (int i = 0; i < failures->count; i++) {
        if (i)
            console_report_failure(error);
        error_set(error, DTYPEC_BAD_INPUT, "%s", failures->items[i]);
    }
    return DTYPEC_BAD_INPUT;
}

Status command_check(Invocation *invocation, Error *error) {
    memory_keep_freed();
    Check check = {.seen_failures = {invocation->arena}};
    TRY(checker_begin(&check.checker, invocation, error));
    if (check_models(&check, invocation, error))
        add_failure(&check, error->message);
    Status status = checker_finish(&check.checker, error);
    if (status && status != DTYPEC_BAD_MODEL && !check.failures.count)
        add_failure(&check, error->message);

    TRY(print_document(&check, error));
    report_summary(&check);
    if (check.failures.count)
        return fail(&check.failures, error);
    TRY(status);
    TRY(checker_write_depfile(&check.checker, error));
    const char *stamp = invocation->arguments.output;
    return stamp ? file_write(invocation->arena, stamp, NULL, 0, error) : DTYPEC_OK;
}
