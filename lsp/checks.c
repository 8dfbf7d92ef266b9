/* Decides what to check and when, and publishes what the worker finds.
 *
 * There is no delay after an edit: the check starts at once, and the next edit stops it. */
#include "lsp/diagnostics.h"
#include "lsp/server.h"
#include "lsp/uri.h"

/* ---- What needs a check ------------------------------------------------------------------- */

static bool is_model(const Document *document) {
    return !document->is_python && (document->has_graph || document_mentions_graph(document));
}

static bool depends_on(const Document *model, const Document *other) {
    if (model->is_blocked && !is_model(other))
        return true; /* what it includes is not known in full */
    for (int i = 0; i < model->watches.files.count; i++)
        if (document_is_at(other, model->watches.files.items[i].path))
            return true;
    return false;
}

/* Also drops its fixes, which are for text that has changed. */
static void ask_for_check(Document *model) {
    model->needs_check = true;
    value_replace(&model->actions, NULL);
}

void checks_text_changed(Server *server, Document *document) {
    if (document->is_python)
        return;
    if (is_model(document) || document->is_blocked)
        ask_for_check(document);
    for (Document *model = server->documents; model; model = model->next) {
        if (model != document && depends_on(model, document)) {
            ask_for_check(model);
            server->hints_are_stale = true;
        }
    }
}

void checks_poll_files(Server *server) {
    for (Document *model = server->documents; model; model = model->next) {
        /* A running check is left to finish, or a file that is being written would starve it. */
        if (model != server->running.model && watches_poll(&model->watches)) {
            ask_for_check(model);
            server->hints_are_stale = true;
        }
    }
}

bool checks_are_pending(const Server *server, const Document *document) {
    for (const Document *model = server->documents; model; model = model->next) {
        if (!model->needs_check && model != server->running.model)
            continue;
        bool is_new = !model->diagnostics; /* it may turn out to include the document */
        if (model == document || (!is_model(document) && (is_new || depends_on(model, document))))
            return true;
    }
    return false;
}

/* ---- Publishing --------------------------------------------------------------------------- */

/* Two models may find the same thing in a header, by way of different calls. */
static bool is_among(const json_t *diagnostic, const json_t *list, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const json_t *other = json_array_get(list, i);
        if (json_equal(value_at(other, "range"), value_at(diagnostic, "range")) &&
            json_equal(value_at(other, "message"), value_at(diagnostic, "message")))
            return true;
    }
    return false;
}

static void publish(Server *server, Document *document) {
    json_t *list = value_pack("[]");
    for (const Document *model = server->documents; model; model = model->next) {
        const json_t *found = json_object_get(model->diagnostics, document->uri);
        size_t earlier = json_array_size(list);
        for (size_t i = 0; i < json_array_size(found); i++)
            if (!is_among(json_array_get(found, i), list, earlier))
                value_append(list, json_incref(json_array_get(found, i)));
    }
    document->shows_diagnostics = json_array_size(list);
    server_notify(server, "textDocument/publishDiagnostics",
                  value_pack("{ss si so}", "uri", document->uri, "version", document->version,
                             "diagnostics", list));
}

/* Takes over the reference. A model's diagnostics are published after every check, and another
 * file's only if it has or had some. */
static void replace_diagnostics(Server *server, Document *model, json_t *diagnostics) {
    const json_t *old = value_keep(server->arena, model->diagnostics);
    model->diagnostics = diagnostics;
    for (Document *document = server->documents; document; document = document->next)
        if ((document == model && is_model(model)) || json_object_get(old, document->uri) ||
            json_object_get(diagnostics, document->uri))
            publish(server, document);
}

void checks_withdraw(Server *server, Document *model) {
    model->has_graph = model->is_blocked = false;
    watches_clear(&model->watches);
    value_replace(&model->annotations, NULL);
    value_replace(&model->actions, NULL);
    replace_diagnostics(server, model, value_pack("{}"));
}

/* ---- The worker's reports ----------------------------------------------------------------- */

static void take_findings(Server *server, Document *model, const json_t *report) {
    model->is_blocked = json_is_true(json_object_get(report, "isBlocked"));
    if (!model->is_blocked)
        model->has_graph = json_is_true(json_object_get(report, "hasGraph"));
    if (!is_model(model)) {
        checks_withdraw(server, model);
        return;
    }
    replace_diagnostics(server, model, json_incref(json_object_get(report, "diagnostics")));
    const json_t *read = json_object_get(report, "read");
    if (read)
        watches_clear(&model->watches);
    for (size_t i = 0; i < json_array_size(read); i++)
        watches_add(&model->watches,
                    uri_to_path(server->arena, json_string_value(json_array_get(read, i))),
                    server->running.start);
}

static void take_report(Server *server, const json_t *report) {
    Document *model = server->running.model;
    json_t *annotations = json_object_get(report, "annotations"),
           *actions = json_object_get(report, "actions");
    if (annotations) {
        server->hints_are_stale |=
            json_object_size(annotations) > !!json_object_get(annotations, model->uri);
        value_replace(&model->annotations, json_incref(annotations));
    } else if (actions) {
        value_replace(&model->actions, json_incref(actions));
    } else if (report) {
        take_findings(server, model, report);
        server->running.has_reported = true;
    }
}

static void take_failure(Server *server, Document *model, const char *reason) {
    json_t *report = value_pack("{sb so}", "isBlocked", true, "diagnostics",
                                diagnostics_of_failure(server->arena, model, reason));
    take_findings(server, model, value_keep(server->arena, report));
}

static void stop(Server *server) {
    worker_stop(&server->worker);
    server->running = (Running){0};
}

void checks_read_reports(Server *server) {
    bool is_open = channel_fill(&server->worker.reports);
    Message message;
    while (channel_take(&server->worker.reports, server->arena, &message))
        take_report(server, message.value);
    if (is_open)
        return;
    if (!server->running.has_reported)
        take_failure(server, server->running.model, "the check crashed or ran out of memory");
    stop(server);
}

void checks_interrupt(Server *server) {
    if (server->running.model)
        ask_for_check(server->running.model);
    stop(server);
}

/* ---- Starting ----------------------------------------------------------------------------- */

static Status start(Server *server, Document *model, Error *error) {
    analyzer_warm_up();
    int64_t now = watches_clock();
    CheckJob job = {&server->client, server->documents, model};
    TRY(worker_start(&server->worker, check_job_run, &job, error));
    server->running = (Running){model, now};
    return DTYPEC_OK;
}

void checks_start_next(Server *server) {
    for (Document *model = server->documents; model && !server->running.model;
         model = model->next) {
        Error error;
        if (model->needs_check && start(server, model, &error))
            take_failure(server, model, error.message);
        model->needs_check = false;
    }
    if (server->running.model || !server->hints_are_stale)
        return;
    server->hints_are_stale = false;
    if (server->client.refreshes_hints)
        server_request(server, "workspace/inlayHint/refresh", NULL);
}
