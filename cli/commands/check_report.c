/* The document and the summary of dtypec check. docs/diagnostics.md describes the JSON. */
#include <string.h>

#include "base/escape.h"
#include "cli/commands/check.h"
#include "cli/console.h"
#include "driver/fix.h"
#include "report/render.h"

enum { MAX_STALE_LISTED = 10 };

static bool is_a_failure_of_the_command(const Check *check, const ScriptCheck *script) {
    return script->failure && map_get_string(&check->seen_failures, script->failure);
}

/* There are none in one that is being written. */
static BaselineEntries stale_entries(const Check *check, const Baseline *baseline) {
    return check->checker.driver.write_baseline ? (BaselineEntries){0} : baseline_stale(baseline);
}

/* ---- The document ------------------------------------------------------------------------- */

static void write_member(Text *text, const char *key, const char *value) {
    text_format(text, "\"%s\": ", key);
    escape_json(text, value);
    text_put(text, ", ");
}

static void write_strings(Text *text, const char *key, const Strings *strings) {
    text_format(text, "\"%s\": [", key);
    for (int i = 0; i < strings->count; i++) {
        text_put(text, i ? ", " : "");
        escape_json(text, strings->items[i]);
    }
    text_put(text, "], ");
}

static void write_script_json(Text *text, const ScriptCheck *check) {
    text_put(text, "\n  {");
    write_member(text, "file", check->script.file);
    write_member(text, "module", check->script.module);
    write_strings(text, "args", &check->script.arguments);
    text_format(text, "\"complete\": %s, ", check->failure ? "false" : "true");
    write_member(text, "failure", check->failure);
    write_strings(text, "summary", &check->summary);
    text_format(text, "\"coverage\": %s}", check->coverage ? check->coverage : "null");
}

static void write_baseline_json(Text *text, const Check *check, const Baseline *baseline) {
    text_put(text, "\n  {");
    write_member(text, "file", baseline->path);
    text_format(text, "\"accepted\": %d, \"stale\": [", baseline->accepted);
    BaselineEntries stale = stale_entries(check, baseline);
    for (int i = 0; i < stale.count; i++) {
        text_put(text, i ? ",\n    " : "\n    ");
        baseline_entry_json(text, stale.items[i]);
    }
    text_put(text, "]}");
}

static void write_json(Text *text, const Check *check) {
    const ScriptChecks *scripts = &check->targets.scripts;
    Text more = {text->arena};
    for (int i = 0; i < scripts->count; i++) {
        text_put(&more, i ? "," : ",\n\"scripts\": [");
        write_script_json(&more, &scripts->items[i]);
    }
    text_put(&more, scripts->count ? "]" : "");
    for (int i = 0; i < check->baselines.all.count; i++) {
        text_put(&more, i ? "," : ",\n\"baselines\": [");
        write_baseline_json(&more, check, check->baselines.all.items[i]);
    }
    text_put(&more, check->baselines.all.count ? "]" : "");
    report_json_document(text, &check->checker.diagnostics, text_string(&more));
}

static Strings all_failures(Arena *arena, const Check *check) {
    Strings failures = {0};
    for (int i = 0; i < check->failures.count; i++)
        PUSH(arena, &failures, check->failures.items[i]);
    for (int i = 0; i < check->targets.scripts.count; i++) {
        const ScriptCheck *script = &check->targets.scripts.items[i];
        if (script->failure && !is_a_failure_of_the_command(check, script))
            PUSH(arena, &failures, script->failure);
    }
    return failures;
}

static void write_annotations(Text *text, Check *check) {
    report_github(text, &check->checker.diagnostics, &check->checker.sources);
    for (int i = 0; i < check->targets.scripts.count; i++) {
        const ScriptCheck *script = &check->targets.scripts.items[i];
        if (script->failure)
            report_github_failure(text, script->script.file, script->failure);
    }
}

/* Printed even after a failure, so that a program always gets one whole document. */
Status check_print_document(Check *check, Error *error) {
    const Invocation *invocation = check->checker.invocation;
    Text text = {invocation->arena};
    Strings failures = all_failures(invocation->arena, check);
    if (invocation->arguments.format == FORMAT_JSON)
        write_json(&text, check);
    else if (invocation->arguments.format == FORMAT_SARIF)
        report_sarif(&text, &check->checker.diagnostics, &failures, &check->checker.sources);
    else if (invocation->arguments.format == FORMAT_GITHUB)
        write_annotations(&text, check);
    return console_print(&text, error);
}

/* ---- The summary -------------------------------------------------------------------------- */

static void write_count(Text *text, const char *before, int count, const char *noun) {
    text_format(text, "%s%d %s%s", before, count, noun, count == 1 ? "" : "s");
}

/* Every line has the margin, so that none can pass for a diagnostic. */
static void write_indented(Text *text, const char *margin, const char *lines) {
    for (size_t length; *lines; lines += length + (lines[length] == '\n')) {
        length = strcspn(lines, "\n");
        text_put(text, margin);
        escape_bytes(text, lines, length);
        text_put(text, "\n");
    }
}

static void list_variants(Text *text, const ModelFile *model) {
    for (int i = 0; i < model->analysis.variants.count; i++) {
        const Variant *variant = &model->analysis.variants.items[i];
        report_text_location(text, (Location){model->path});
        text_put(text, ": ");
        report_text_variant(text, variant);
        text_put(text, variant->failed ? ": failed\n" : ": passed\n");
    }
}

static void summarize_script(Text *text, const Check *check, const ScriptCheck *script) {
    bool tells_failure = script->failure && !is_a_failure_of_the_command(check, script);
    if (!script->summary.count && !script->last_output && !tells_failure)
        return;
    text_put(text, "dtypec: ");
    escape_string(text, script_command(text->arena, &script->script));
    text_put(text, ":\n");
    for (int i = 0; i < script->summary.count; i++)
        write_indented(text, "  ", script->summary.items[i]);
    if (tells_failure)
        write_indented(text, "  ", script->failure);
    if (script->last_output) {
        text_put(text, "  Its output ended with:\n");
        write_indented(text, "  | ", script->last_output);
    }
}

static void summarize_baseline(Text *text, const Check *check, const Baseline *baseline) {
    BaselineEntries stale = stale_entries(check, baseline);
    if (check->checker.driver.write_baseline || (!baseline->accepted && !stale.count))
        return;
    text_put(text, "dtypec: ");
    escape_string(text, baseline->path);
    write_count(text, " accepts ", baseline->accepted, "finding");
    if (stale.count)
        text_format(text, "; %d stale, which --write-baseline would drop:", stale.count);
    text_put(text, "\n");
    for (int i = 0; i < stale.count && i < MAX_STALE_LISTED; i++) {
        const BaselineEntry *entry = stale.items[i];
        write_indented(text, "  ",
                       arena_format(text->arena, "%s, %s: %s", entry->file, entry->code,
                                    *entry->source ? entry->source : entry->message));
    }
    if (stale.count > MAX_STALE_LISTED)
        text_format(text, "  and %d more\n", stale.count - MAX_STALE_LISTED);
}

static void write_totals(Text *text, const Check *check) {
    const Invocation *invocation = check->checker.invocation;
    const Targets *targets = &check->targets;
    Diagnostics own = report_select(text->arena, &check->checker.diagnostics, false);
    int checked = 0, unchecked = 0, stopped = 0, fixable = 0;
    for (int i = 0; i < targets->models.count; i++) {
        const ModelFile *model = &targets->models.items[i];
        checked += model->analysis.variants.count || model->analysis.diagnostics.count;
        unchecked += model->failure != NULL;
    }
    for (int i = 0; i < targets->scripts.count; i++) {
        const ScriptCheck *script = &targets->scripts.items[i];
        checked += script->coverage != NULL;
        unchecked += !script->coverage;
        stopped += script->coverage && script->failure;
    }
    for (int i = 0; i < own.count; i++)
        fixable += fix_of(&own.items[i]) != NULL;

    write_count(text, "dtypec: checked ", checked, "file");
    write_count(text, ": ", invocation->model_errors, "error");
    write_count(text, ", ", own.count - invocation->model_errors, "warning");
    if (fixable && !invocation->arguments.fix)
        text_format(text, "; --fix would try to fix %d", fixable);
    if (unchecked) {
        write_count(text, "; ", unchecked, "file");
        text_put(text, " could not be checked");
    }
    if (stopped) {
        write_count(text, "; ", stopped, "script");
        text_put(text, " not fully checked");
    }
    text_put(text, "\n");
}

void check_report_summary(const Check *check) {
    const Invocation *invocation = check->checker.invocation;
    const Targets *targets = &check->targets;
    Text text = {invocation->arena};
    bool wants_totals = targets->scripts.count > 1;
    for (int i = 0; i < targets->models.count; i++) {
        wants_totals |= !targets->models.items[i].named;
        if (invocation->arguments.verbose)
            list_variants(&text, &targets->models.items[i]);
    }
    for (int i = 0; i < targets->scripts.count; i++) {
        wants_totals |= targets->scripts.items[i].coverage != NULL;
        summarize_script(&text, check, &targets->scripts.items[i]);
    }
    for (int i = 0; i < check->baselines.all.count; i++)
        summarize_baseline(&text, check, check->baselines.all.items[i]);
    if (wants_totals)
        write_totals(&text, check);
    console_report(&text);
}
