/* Keeps the server's copy of each open document the same as the editor's. */
#include <string.h>

#include "base/path.h"
#include "lsp/annotations.h"
#include "lsp/server.h"
#include "lsp/uri.h"

#define INVALID(error, what) FAIL(error, DTYPEC_BAD_INPUT, what)

static const char *uri_of(const json_t *params) {
    return json_string_value(value_at(params, "textDocument.uri"));
}

Status server_document(const Server *server, const json_t *params, Document **document,
                       Error *error) {
    const char *uri = uri_of(params);
    *document = uri ? documents_find_uri(server->documents, uri) : NULL;
    return uri ? DTYPEC_OK : INVALID(error, "textDocument.uri must be a string");
}

static int version_of(const json_t *params) {
    return (int)json_integer_value(value_at(params, "textDocument.version"));
}

static Bytes bytes_of(const json_t *string) {
    return (Bytes){json_string_value(string), json_string_length(string)};
}

static void unlink_document(Server *server, const Document *document) {
    Document **link = &server->documents;
    while (*link != document)
        link = &(*link)->next;
    *link = document->next;
}

static void link_first(Server *server, Document *document) {
    document->next = server->documents;
    server->documents = document;
}

/* Requests are about the text as it was when they were sent, and so is the running check. */
static void before_change(Server *server) {
    server_answer_waiting(server, true);
    checks_interrupt(server);
}

/* A macro or an included file may hide the graph. That is found out on opening and on saving,
 * and not at every key in every C file. */
static void look_for_graph(Document *document) {
    document->needs_check |= !document->is_python && !path_has_extension(document->path, ".h");
}

static void close_document(Server *server, Document *document) {
    before_change(server);
    unlink_document(server, document);
    checks_withdraw(server, document);
    for (Document *model = server->documents; model; model = model->next) {
        (void)json_object_del(model->diagnostics, document->uri);
        (void)json_object_del(model->annotations, document->uri);
    }
    if (document->shows_diagnostics)
        server_notify(server, "textDocument/publishDiagnostics",
                      value_pack("{ss s[]}", "uri", document->uri, "diagnostics"));
    checks_text_changed(server, document); /* to what is on disk */
    document_free(document);
}

Status sync_open(Server *server, const json_t *params, json_t **result, Error *error) {
    (void)result;
    Document *document;
    TRY(server_document(server, params, &document, error));
    const json_t *text = value_at(params, "textDocument.text");
    if (!json_is_string(text))
        return INVALID(error, "textDocument.text must be a string");
    const char *path = uri_to_path(server->arena, uri_of(params));
    if (!path)
        return DTYPEC_OK;
    if (document)
        close_document(server, document);
    /* Editors open many files at once, so this does not cut the waiting requests short. */
    checks_interrupt(server);
    document = document_new(uri_of(params), path_absolute(server->arena, path));
    link_first(server, document);
    const char *language = json_string_value(value_at(params, "textDocument.languageId"));
    document->is_python =
        path_has_extension(path, ".py") || (language && strcmp(language, "python") == 0);
    document->version = version_of(params);
    document_splice(document, (Splice){.bytes = bytes_of(text)}, server->client.encoding);
    checks_text_changed(server, document);
    look_for_graph(document);
    return DTYPEC_OK;
}

static Status apply_change(Server *server, Document *document, const json_t *change, Error *error) {
    const json_t *text = json_object_get(change, "text"), *range = json_object_get(change, "range");
    Splice splice = {{0, document->lines.text.length}, bytes_of(text)};
    if (!json_is_string(text))
        return INVALID(error, "a change's text must be a string");
    if (range && !json_is_null(range) && !range_read(&document->lines, range, &splice.extent))
        return INVALID(error, "a change's range is invalid");
    splice = document_narrow(document, splice);
    document_splice(document, splice, server->client.encoding);
    for (Document *model = server->documents; model; model = model->next)
        annotations_shift(json_object_get(model->annotations, document->uri), splice);
    return DTYPEC_OK;
}

Status sync_change(Server *server, const json_t *params, json_t **result, Error *error) {
    (void)result;
    Document *document;
    TRY(server_document(server, params, &document, error));
    const json_t *changes = json_object_get(params, "contentChanges");
    if (!json_is_array(changes))
        return INVALID(error, "contentChanges must be an array");
    if (!document)
        return DTYPEC_OK;
    before_change(server);
    unlink_document(server, document);
    link_first(server, document);
    document->version = version_of(params);
    Status status = DTYPEC_OK;
    for (size_t i = 0; !status && i < json_array_size(changes); i++)
        status = apply_change(server, document, json_array_get(changes, i), error);
    checks_text_changed(server, document);
    return status;
}

Status sync_save(Server *server, const json_t *params, json_t **result, Error *error) {
    (void)result;
    Document *document;
    TRY(server_document(server, params, &document, error));
    if (document && document->is_python)
        scripts_file_saved(server, document);
    if (document && !document->has_graph)
        look_for_graph(document);
    checks_poll_files(server);
    return DTYPEC_OK;
}

Status sync_close(Server *server, const json_t *params, json_t **result, Error *error) {
    (void)result;
    Document *document;
    TRY(server_document(server, params, &document, error));
    if (document)
        close_document(server, document);
    return DTYPEC_OK;
}

Status sync_files_changed(Server *server, const json_t *params, json_t **result, Error *error) {
    (void)params, (void)result, (void)error;
    checks_poll_files(server);
    return DTYPEC_OK;
}
