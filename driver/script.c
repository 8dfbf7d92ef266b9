/* The interpreter runs under the supervisor of base/process.h, so neither the script nor its
 * temporary files outlast us, however we end. It writes its results to a file, since its standard
 * output belongs to the script. */
#include "driver/script.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/lines.h"
#include "base/path.h"
#include "base/process.h"
#include "driver/handover.h"

enum { SHOWN_LINES = 8 };

#define CHOOSE_ANOTHER "or name another Python with --python or DTYPEC_PYTHON"

bool is_script_path(Arena *arena, const char *path) {
    if (path_has_extension(path, ".py"))
        return !file_is_folder(path);
    Arena *scratch = arena_child(arena);
    Bytes text;
    bool is_script = !path_has_extension(path, ".c") && !file_map(scratch, path, &text, NULL) &&
                     text.length > 2 && memcmp(text.bytes, "#!", 2) == 0 &&
                     memmem(text.bytes, source_line_end(text, 0), "python", strlen("python"));
    arena_free(scratch);
    return is_script;
}

const char *script_name(const Script *script) {
    return script->module ? script->module : script->file;
}

const char *script_command(Arena *arena, const Script *script) {
    Text command = {arena};
    text_put(&command, script_name(script));
    for (int i = 0; i < script->arguments.count; i++) {
        text_put(&command, " ");
        escape_shell(&command, script->arguments.items[i]);
    }
    return text_string(&command);
}

/* ---- The command line --------------------------------------------------------------------- */

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* The wheel's launcher sets DTYPEC_PYTHON to its own interpreter, unless the user has set it. */
static const char *choose_python(Arena *arena, const DriverOptions *options) {
    const char *chosen = options->python ? options->python : variable("DTYPEC_PYTHON");
    chosen = chosen ? chosen : variable("VIRTUAL_ENV");
    if (!chosen)
        return "python3";
    const char *in_environment = path_join(arena, chosen, "bin/python");
    return file_is_folder(chosen) && (strchr(chosen, '/') || access(in_environment, F_OK) == 0)
               ? path_absolute(arena, in_environment)
               : chosen;
}

/* With "=", a value may start with a dash. */
static void add_option(Arena *arena, Strings *words, const char *name, const char *value) {
    if (value)
        PUSH(arena, words, arena_format(arena, "%s=%s", name, value));
}

static const char *number_if_set(Arena *arena, int number) {
    return number ? arena_format(arena, "%d", number) : NULL;
}

/* As it would be typed in the folder in which the script runs. */
static const char *file_from_its_folder(Arena *arena, const Script *script) {
    if (!script->file || !script->folder)
        return script->file;
    const char *file = path_absolute(arena, script->file);
    const char *inside = path_beneath(path_absolute(arena, script->folder), file);
    return inside ? inside : file;
}

static Strings command_line(Arena *arena, const char *python, const ScriptCheck *check,
                            const char *results) {
    const Script *script = &check->script;
    const Strings *signatures = &check->project.signatures;
    Strings words = {0};
    PUSH(arena, &words, python);
    PUSH(arena, &words, "-m");
    PUSH(arena, &words, "dtypec.script");
    add_option(arena, &words, "--results", results);
    add_option(arena, &words, "--folder", script->folder);
    add_option(arena, &words, "--world-size", number_if_set(arena, script->world_size));
    add_option(arena, &words, "--gpu", script->gpu);
    add_option(arena, &words, "--steps", number_if_set(arena, script->steps));
    add_option(arena, &words, "--timeout", number_if_set(arena, script->timeout));
    for (int i = 0; i < signatures->count; i++)
        add_option(arena, &words, "--signatures", path_absolute(arena, signatures->items[i]));
    add_option(arena, &words, "--module", script->module);
    add_option(arena, &words, "--file", file_from_its_folder(arena, script));
    PUSH(arena, &words, "--");
    for (int i = 0; i < script->arguments.count; i++)
        PUSH(arena, &words, script->arguments.items[i]);
    PUSH(arena, &words, NULL);
    return words;
}

/* ---- Running ------------------------------------------------------------------------------ */

/* NULL if there are none. A progress bar's carriage returns count as line ends. */
static const char *last_lines(Arena *arena, const char *output) {
    const char *lines[SHOWN_LINES];
    int count = 0;
    for (output += strspn(output, "\r\n"); *output; output += strspn(output, "\r\n")) {
        lines[count++ % SHOWN_LINES] = output;
        output += strcspn(output, "\r\n");
    }
    Text text = {arena};
    for (int i = count < SHOWN_LINES ? 0 : count - SHOWN_LINES; i < count; i++) {
        const char *line = lines[i % SHOWN_LINES];
        text_put(&text, text.length ? "\n" : "");
        text_append(&text, line, strcspn(line, "\r\n"));
    }
    return text.bytes;
}

static Status explain_silence(ScriptCheck *check, const char *python, const ProcessResult *result,
                              Error *error) {
    bool has_none = strstr(result->tail, "No module named 'dtypec'");
    if (has_none || strstr(result->tail, "No module named dtypec.script")) {
        check->last_output = NULL;
        return FAIL(
            error, DTYPEC_UNAVAILABLE,
            "%s has %s dtypec package; install this version there with pip, " CHOOSE_ANOTHER,
            python, has_none ? "no" : "an older");
    }
    if (result->status > PROCESS_SIGNALLED)
        return FAIL(error, DTYPEC_BACKEND_ERROR, "%s was ended by a signal: %s", python,
                    strsignal(result->status - PROCESS_SIGNALLED));
    return FAIL(error, DTYPEC_BACKEND_ERROR, "%s ended with status %d, and gave no results", python,
                result->status);
}

static Status run(Arena *scratch, const DriverOptions *options, ScriptCheck *check, Map *sources,
                  Error *error) {
    Arena *arena = sources->arena;
    Bytes unused;
    if (check->script.file)
        TRY(file_map(scratch, check->script.file, &unused, error));
    Process *process;
    TRY(process_new(scratch, &process, error));
    if (options->show_output)
        process_show_output(process);
    const char *python = choose_python(scratch, options);
    const char *results =
        path_absolute(scratch, path_join(scratch, process_folder(process), "results.json"));
    Strings words = command_line(scratch, python, check, results);
    ProcessResult result;
    Status status = process_run(process, words.items, (Bytes){""}, &result, error);
    if (status == DTYPEC_UNAVAILABLE)
        return FAIL(error, status, "cannot run %s; install Python 3.10 or newer, " CHOOSE_ANOTHER,
                    python);
    TRY(status);
    check->last_output = last_lines(arena, result.tail);
    return access(results, F_OK) ? explain_silence(check, python, &result, error)
                                 : handover_read(arena, results, check, sources, error);
}

void script_check(const DriverOptions *options, ScriptCheck *check, Map *sources) {
    Arena *arena = sources->arena, *scratch = arena_child(arena);
    Error error;
    if (run(scratch, options, check, sources, &error))
        check->failure = arena_format(arena, "%s", error.message);
    arena_free(scratch);
    if (check->failure)
        check->failure =
            arena_format(arena, "%s was %s: %s", script_name(&check->script),
                         check->coverage ? "not fully checked" : "not checked", check->failure);
    else
        check->last_output = NULL;
    project_admit(&check->project, &check->diagnostics);
}
