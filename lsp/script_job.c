#include "lsp/script_job.h"

#include <sys/resource.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/path.h"
#include "driver/baselines.h"
#include "driver/script_search.h"
#include "lsp/channel.h"
#include "lsp/diagnostics.h"

enum { NICENESS = 10 }; /* so that the editor stays quick */

/* Two entries may differ only in their GPU, say, so the name has the entry's number. */
static const char *name_of(Arena *arena, const ScriptChecks *checks, int index) {
    Text name = {arena};
    text_format(&name, "%d ", index);
    escape_string(&name, script_command(arena, &checks->items[index].script));
    return name.bytes;
}

static const char *summary_of(Arena *arena, const ScriptCheck *check) {
    Text text = {arena};
    escape_string(&text, script_command(arena, &check->script));
    text_put(&text, ":");
    for (int i = 0; i < check->summary.count; i++) {
        text_put(&text, "\n  ");
        escape_string(&text, check->summary.items[i]);
    }
    text_put(&text, check->failure ? "\n  " : "");
    escape_string(&text, check->failure ? check->failure : "");
    return text.bytes;
}

static json_t *check_one(ScriptJob *job, const DriverOptions *options, ScriptCheck *check) {
    CheckJob *files = &job->files;
    Arena *arena = files->arena;
    files->files = (Map){arena};
    *files->sources = (Map){arena}; /* a file may have been saved since the last script read it */
    script_check(options, check, files->sources);
    Error error;
    if (baselines_apply_to_script(&(Baselines){options, files->sources}, check, &error))
        check->failure = arena_format(arena, "%s", error.message);
    const char *place = script_place(arena, &check->script);
    files->model = check_job_file(files, access(place, F_OK) ? job->saved : place)->document;
    return diagnostics_of_script(files, &check->diagnostics, check->failure);
}

static Status list_scripts(const ScriptJob *job, const DriverOptions *options, ScriptChecks *checks,
                           Error *error) {
    Arena *arena = job->files.arena;
    Project project;
    TRY(project_find(arena, job->saved, &project, error));
    return project.path
               ? search_listed_scripts(arena, options, &project, path_parent(arena, project.path),
                                       checks, &(int){0}, error)
               : DTYPEC_OK;
}

static void report_refusal(ScriptJob *job, const char *reason, int descriptor) {
    CheckJob *files = &job->files;
    files->model = check_job_file(files, job->saved)->document;
    (void)channel_send(descriptor,
                       value_pack("{ss so ss}", "script", PROJECT_FILE_NAME, "diagnostics",
                                  diagnostics_of_script(files, &(Diagnostics){0}, reason),
                                  "summary", PROJECT_FILE_NAME " was refused"));
}

void script_job_run(void *context, int descriptor) {
    ScriptJob *job = context;
    Arena arena = {0};
    Map sources = {&arena};
    job->files.arena = &arena;
    job->files.files = (Map){&arena};
    job->files.sources = &sources;
    (void)setpriority(PRIO_PROCESS, 0, NICENESS);

    DriverOptions options = {.python = job->python};
    ScriptChecks checks = {0};
    Error error;
    Status status = list_scripts(job, &options, &checks, &error);
    json_t *names = value_pack("[]");
    for (int i = 0; i < checks.count; i++)
        value_append(names, value_pack("s", name_of(&arena, &checks, i)));
    (void)channel_send(descriptor, value_pack("{so}", "scripts", names));
    if (status)
        report_refusal(job, error.message, descriptor);

    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < checks.count; i++) {
            ScriptCheck *check = &checks.items[i];
            if (path_is_same_file(script_place(&arena, &check->script), job->saved) != (pass == 0))
                continue;
            json_t *diagnostics = check_one(job, &options, check);
            (void)channel_send(descriptor,
                               value_pack("{ss so ss}", "script", name_of(&arena, &checks, i),
                                          "diagnostics", diagnostics, "summary",
                                          summary_of(&arena, check)));
        }
    }
}
