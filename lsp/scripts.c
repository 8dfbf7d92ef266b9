/* Checks Python on save, if the user has opted in, and publishes what is found.
 *
 * Which modules a script imports is not known before it runs, so a save asks for all the scripts
 * that the nearest project file lists. They take seconds, and so have a worker of their own, beside
 * the one for model files. A later save in the same project starts it afresh. A script's findings
 * stay, in open and closed files alike, until its next check replaces them. */
#include <string.h>

#include "base/path.h"
#include "lsp/script_job.h"
#include "lsp/server.h"
#include "lsp/uri.h"

enum { MESSAGE_TYPE_LOG = 4 };

/* ---- Publishing --------------------------------------------------------------------------- */

static bool lists(const json_t *list, const json_t *value) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_array_get(list, i), value))
            return true;
    return false;
}

/* With no version, since they are of the text as it was saved. */
static void publish(Server *server, const char *uri) {
    json_t *list = value_pack("[]"), *by_script, *by_uri;
    const char *project, *script;
    json_object_foreach(server->scripts.findings, project, by_script) {
        json_object_foreach(by_script, script, by_uri) {
            const json_t *found = json_object_get(by_uri, uri);
            for (size_t i = 0; i < json_array_size(found); i++)
                if (!lists(list, json_array_get(found, i)))
                    value_append(list, json_incref(json_array_get(found, i)));
        }
    }
    server_notify(server, "textDocument/publishDiagnostics",
                  value_pack("{ss so}", "uri", uri, "diagnostics", list));
}

/* `by_uri` is NULL to withdraw them. */
static void replace_findings(Server *server, json_t *by_script, const char *script,
                             json_t *by_uri) {
    json_t *old = value_keep(server->arena, json_incref(json_object_get(by_script, script))), *list;
    if (by_uri)
        value_set(by_script, script, json_incref(by_uri));
    else
        (void)json_object_del(by_script, script);
    const char *uri;
    json_object_foreach(by_uri, uri, list) {
        publish(server, uri);
    }
    json_object_foreach(old, uri, list) {
        if (!json_object_get(by_uri, uri))
            publish(server, uri);
    }
}

/* ---- The worker's reports ----------------------------------------------------------------- */

static json_t *findings_of_running_project(Server *server) {
    const char *project = json_string_value(value_at(server->scripts.running, "project"));
    if (!json_object_get(server->scripts.findings, project))
        value_set(server->scripts.findings, project, value_pack("{}"));
    return json_object_get(server->scripts.findings, project);
}

static void withdraw_unlisted(Server *server, const json_t *listed) {
    json_t *by_script = findings_of_running_project(server), *by_uri;
    const char *script;
    void *next;
    json_object_foreach_safe(by_script, next, script, by_uri) {
        if (!value_lists(listed, script))
            replace_findings(server, by_script, script, NULL);
    }
}

static void log_line(Server *server, const char *message) {
    server_notify(server, "window/logMessage",
                  value_pack("{si ss}", "type", MESSAGE_TYPE_LOG, "message", message));
}

static void take_report(Server *server, const json_t *report) {
    const char *script = json_string_value(json_object_get(report, "script"));
    if (!script) {
        withdraw_unlisted(server, json_object_get(report, "scripts"));
        return;
    }
    replace_findings(server, findings_of_running_project(server), script,
                     json_object_get(report, "diagnostics"));
    log_line(server, json_string_value(json_object_get(report, "summary")));
}

void scripts_stop(Server *server) {
    worker_stop(&server->scripts.worker);
    value_replace(&server->scripts.running, NULL);
}

void scripts_read_reports(Server *server) {
    Channel *reports = &server->scripts.worker.reports;
    bool is_open = channel_fill(reports);
    Message message;
    while (channel_take(reports, server->arena, &message))
        if (message.value)
            take_report(server, message.value);
    if (!is_open)
        scripts_stop(server);
}

/* ---- Starting ----------------------------------------------------------------------------- */

void scripts_file_saved(Server *server, const Document *document) {
    Scripts *scripts = &server->scripts;
    Project project;
    if (!scripts->are_allowed)
        return;
    (void)project_find(server->arena, document->path, &project, NULL); /* the worker says why */
    if (!project.path)
        return;
    const char *uri = uri_from_path(server->arena, project.path);
    const char *running = json_string_value(value_at(scripts->running, "project"));
    if (running && strcmp(running, uri) == 0)
        scripts_stop(server);
    value_set(scripts->asked, uri, value_pack("{ss ss}", "project", uri, "saved", document->uri));
}

void scripts_start_next(Server *server) {
    Scripts *scripts = &server->scripts;
    void *first = json_object_iter(scripts->asked);
    if (scripts->running || !first)
        return;
    scripts->running = json_incref(json_object_iter_value(first));
    (void)json_object_del(scripts->asked, json_object_iter_key(first));
    const char *saved = json_string_value(value_at(scripts->running, "saved"));
    ScriptJob job = {{&server->client, server->documents},
                     path_absolute(server->arena, uri_to_path(server->arena, saved)),
                     scripts->python};
    Error error;
    if (worker_start(&scripts->worker, script_job_run, &job, &error)) {
        log_line(server, error.message);
        scripts_stop(server);
    }
}
