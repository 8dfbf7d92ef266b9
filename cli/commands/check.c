/* dtypec check */
#include "cli/commands/check.h"

#include "base/memory.h"
#include "cli/console.h"
#include "cli/progress.h"
#include "driver/fix.h"

static void add_failure(Check *check, const char *message) {
    if (map_get_string(&check->seen_failures, message))
        return;
    message = arena_format(check->seen_failures.arena, "%s", message);
    map_put_string(&check->seen_failures, message, check);
    PUSH(check->seen_failures.arena, &check->failures, message);
}

/* ---- Model files -------------------------------------------------------------------------- */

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

static void add_model(Check *check, ModelFile *model) {
    const Analysis *analysis = &model->analysis;
    if (model->failure)
        add_failure(check, model->failure);
    else if (model->named && !analysis->variants.count && !analysis->diagnostics.count)
        console_say(check->checker.invocation->arena, "warning: %s has no DT_GRAPH", model->path);
    Error error;
    if (baselines_apply_to_model(&check->baselines, model, &error))
        add_failure(check, error.message);
    checker_add(&check->checker, analysis);
}

static Status check_models(Check *check, Error *error) {
    const Invocation *invocation = check->checker.invocation;
    const DriverOptions *driver = &check->checker.driver;
    ModelFiles *models = &check->targets.models;
    if (!models->count)
        return DTYPEC_OK;
    TRY(batch_check(invocation->arena, driver, &(UnsavedTexts){0}, models, error));
    Status status = invocation->arguments.fix
                        ? apply_fixes(invocation->arena, driver, models, error)
                        : DTYPEC_OK;
    for (int i = 0; i < models->count; i++)
        add_model(check, &models->items[i]);
    return status;
}

/* ---- Scripts ------------------------------------------------------------------------------ */

/* One at a time, since each takes much memory, and may start a process for each rank. */
static void run_scripts(Check *check) {
    static atomic_int done; /* the line of progress may outlast a bail */
    const ScriptChecks *scripts = &check->targets.scripts;
    if (!check->checker.driver.show_output)
        progress_begin_counting("checking Python", &done, scripts->count);
    for (done = 0; done < scripts->count; done++)
        script_check(&check->checker.driver, &scripts->items[done], &check->checker.sources);
    progress_end();
}

static bool has_error(const Diagnostics *diagnostics) {
    for (int i = 0; i < diagnostics->count; i++)
        if (diagnostics->items[i].severity == SEVERITY_ERROR)
            return true;
    return false;
}

/* An error may well be why a script stopped. It is then the verdict, and the summary tells of the
 * stop. */
static void add_script(Check *check, ScriptCheck *script) {
    Error error;
    if (baselines_apply_to_script(&check->baselines, script, &error))
        add_failure(check, error.message);
    if (script->failure && !has_error(&script->diagnostics))
        add_failure(check, script->failure);
    checker_add(&check->checker, &(Analysis){script->diagnostics});
}

/* ---- The command -------------------------------------------------------------------------- */

static Status write_baseline(const Check *check, Error *error) {
    const Baseline *baseline = check->baselines.all.items[0];
    bool is_whole = !check->failures.count;
    for (int i = 0; i < check->targets.scripts.count; i++)
        is_whole &= !check->targets.scripts.items[i].failure;
    if (!is_whole)
        return FAIL(error, DTYPEC_BAD_INPUT, "%s was not written, since the check was incomplete",
                    baseline->path);
    baseline_prune(check->baselines.all.items[0]);
    TRY(baseline_write(baseline, error));
    console_say(baseline->arena, "recorded %d finding%s in %s", baseline->accepted,
                baseline->accepted == 1 ? "" : "s", baseline->path);
    return DTYPEC_OK;
}

static Status check_all(Check *check, Error *error) {
    const Invocation *invocation = check->checker.invocation;
    const Arguments *arguments = &invocation->arguments;
    Operands operands = {arguments->files, arguments->modules,
                         arguments->has_script_arguments ? &arguments->script_arguments : NULL};
    Targets targets;
    TRY(search_targets(invocation->arena, &check->checker.driver, &operands, &targets, error));
    if (targets.scripts.count && arguments->depfile)
        return FAIL(error, DTYPEC_BAD_INPUT, "--depfile cannot list the files that %s reads",
                    script_name(&targets.scripts.items[0].script));
    TRY(baselines_begin(&check->baselines, error));
    check->targets = targets;
    for (int i = 0; i < targets.failures.count; i++)
        add_failure(check, targets.failures.items[i]);
    if (check_models(check, error))
        add_failure(check, error->message);
    run_scripts(check);
    for (int i = 0; i < targets.scripts.count; i++)
        add_script(check, &targets.scripts.items[i]);
    for (int i = 0; !arguments->write_baseline && i < check->baselines.all.count; i++)
        checker_add_file(&check->checker, check->baselines.all.items[i]->path);
    return arguments->write_baseline ? write_baseline(check, error) : DTYPEC_OK;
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
    check.baselines = (Baselines){&check.checker.driver, &check.checker.sources};
    if (check_all(&check, error))
        add_failure(&check, error->message);
    Status status = checker_finish(&check.checker, error);
    if (status && status != DTYPEC_BAD_MODEL && !check.failures.count)
        add_failure(&check, error->message);

    TRY(check_print_document(&check, error));
    check_report_summary(&check);
    if (check.failures.count)
        return fail(&check.failures, error);
    TRY(status);
    TRY(checker_write_depfile(&check.checker, error));
    const char *stamp = invocation->arguments.output;
    return stamp ? file_write(invocation->arena, stamp, NULL, 0, error) : DTYPEC_OK;
}
