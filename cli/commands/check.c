/* dtypec check */
#include "base/memory.h"
#include "cli/checker.h"
#include "cli/console.h"
#include "driver/depfile.h"
#include "driver/fix.h"
#include "driver/search.h"
#include "report/render.h"

typedef struct {
    Checker checker;
    ModelFiles models;
    Strings failures; /* no message twice */
    Map said;
} Check;

static void add_failure(Check *check, const char *message) {
    if (map_get_string(&check->said, message))
        return;
    message = arena_format(check->said.arena, "%s", message);
    map_put_string(&check->said, message, check);
    PUSH(check->said.arena, &check->failures, message);
}

static Status check_models(Check *check, Invocation *invocation, Error *error) {
    Arena *arena = invocation->arena;
    const Arguments *arguments = &invocation->arguments;
    ModelFiles models;
    TRY(search_models(arena, arguments, &models, error));
    TRY(batch_check(arena, arguments, &(Drafts){0}, &models, error));
    Status status = arguments->fix ? fix_models(arena, arguments, &models, error) : DTYPEC_OK;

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

/* ---- Closing words ------------------------------------------------------------------------ */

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
        text_format(text, "; --fix would try to mend %d", fixable);
    if (unchecked) {
        write_count(text, "; ", unchecked, "file");
        text_put(text, " could not be checked");
    }
    text_put(text, "\n");
}

static void report_closing_words(const Check *check) {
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

/* Even after a failure, so that a reader never meets half a document, or none. */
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
    Check check = {.said = {invocation->arena}};
    TRY(checker_begin(&check.checker, invocation, error));
    if (check_models(&check, invocation, error))
        add_failure(&check, error->message);
    Status verdict = checker_finish(&check.checker, error);
    if (verdict && verdict != DTYPEC_BAD_MODEL && !check.failures.count)
        add_failure(&check, error->message);

    TRY(print_document(&check, error));
    report_closing_words(&check);
    if (check.failures.count)
        return fail(&check.failures, error);
    TRY(verdict);
    TRY(depfile_write(&check.checker, error));
    const char *stamp = invocation->arguments.output;
    return stamp ? file_write(invocation->arena, stamp, NULL, 0, error) : DTYPEC_OK;
}
