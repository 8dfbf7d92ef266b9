/* JSON-RPC, and the server's life from `initialize` to `exit`. */
#include <string.h>
#include <unistd.h>

#include "base/escape.h"
#include "lsp/server.h"

enum {
    PARSE_ERROR = -32700,
    INVALID_REQUEST = -32600,
    METHOD_NOT_FOUND = -32601,
    INVALID_PARAMS = -32602,
    SERVER_NOT_INITIALIZED = -32002,
    REQUEST_CANCELLED = -32800,
};

enum { MESSAGE_TYPE_ERROR = 1, SYNC_INCREMENTAL = 2 };

/* ---- Sending ------------------------------------------------------------------------------ */

static void send_message(Server *server, json_t *message) {
    value_set(message, "jsonrpc", value_pack("s", "2.0"));
    server->has_ended |= !channel_send(STDOUT_FILENO, message);
}

void server_notify(Server *server, const char *method, json_t *params) {
    send_message(server, value_pack("{ss so*}", "method", method, "params", params));
}

void server_request(Server *server, const char *method, json_t *params) {
    send_message(server, value_pack("{si ss so*}", "id", ++server->requests_sent, "method", method,
                                    "params", params));
}

static const char *escaped(Server *server, const char *string) {
    Text text = {server->arena};
    escape_string(&text, string);
    return text_string(&text);
}

static void refuse(Server *server, const json_t *id, int code, const char *reason) {
    send_message(server, value_pack("{sO? s{si ss}}", "id", id, "error", "code", code, "message",
                                    escaped(server, reason)));
}

static void complain(Server *server, const char *method, const char *reason) {
    server_notify(server, method,
                  value_pack("{si ss}", "type", MESSAGE_TYPE_ERROR, "message",
                             escaped(server, arena_format(server->arena, "dtypec: %s", reason))));
}

/* ---- Life --------------------------------------------------------------------------------- */

static const char *const encoding_names[] = {
    [ENCODING_UTF16] = "utf-16", [ENCODING_UTF8] = "utf-8", [ENCODING_UTF32] = "utf-32"};

/* The editor lists them with its favourite first. */
static Encoding choose_encoding(const json_t *offers) {
    for (size_t i = 0; i < json_array_size(offers); i++) {
        const char *offer = json_string_value(json_array_get(offers, i));
        for (int known = 0; offer && known < COUNT_OF(encoding_names); known++)
            if (strcmp(offer, encoding_names[known]) == 0)
                return (Encoding)known;
    }
    return ENCODING_UTF16;
}

static Client read_client(const json_t *can) {
    const json_t *document = json_object_get(can, "textDocument");
    return (Client){
        .encoding = choose_encoding(value_at(can, "general.positionEncodings")),
        .shows_related = json_is_true(value_at(document, "publishDiagnostics.relatedInformation")),
        .shows_markdown = value_lists(value_at(document, "hover.contentFormat"), "markdown"),
        .takes_actions = json_is_object(value_at(document, "codeAction.codeActionLiteralSupport")),
        .takes_versioned_edits =
            json_is_true(value_at(can, "workspace.workspaceEdit.documentChanges")),
        .refreshes_hints = json_is_true(value_at(can, "workspace.inlayHint.refreshSupport")),
    };
}

static Status initialize(Server *server, const json_t *params, json_t **result, Error *error) {
    if (!json_is_object(params))
        return FAIL(error, DTYPEC_BAD_INPUT, "the parameters must be an object");
    server->client = read_client(json_object_get(params, "capabilities"));
    server->phase = PHASE_SERVING;
    json_t *offer = value_pack("{ss s{sb si sb} sb sb}", "positionEncoding",
                               encoding_names[server->client.encoding], "textDocumentSync",
                               "openClose", true, "change", SYNC_INCREMENTAL, "save", true,
                               "hoverProvider", true, "inlayHintProvider", true);
    if (server->client.takes_actions)
        value_set(offer, "codeActionProvider", value_pack("{s[s]}", "codeActionKinds", "quickfix"));
    *result = value_pack("{so s{ss ss}}", "capabilities", offer, "serverInfo", "name", "dtypec",
                         "version", DTYPEC_VERSION);
    return DTYPEC_OK;
}

static Status shut_down(Server *server, const json_t *params, json_t **result, Error *error) {
    (void)params, (void)result, (void)error;
    server_answer_waiting(server, true);
    checks_interrupt(server);
    scripts_stop(server);
    server->phase = PHASE_SHUT_DOWN;
    return DTYPEC_OK;
}

static Status cancel(Server *server, const json_t *params, json_t **result, Error *error) {
    (void)result, (void)error;
    const json_t *id = json_object_get(params, "id");
    for (size_t i = json_array_size(server->waiting); i--;) {
        if (json_equal(json_object_get(json_array_get(server->waiting, i), "id"), id)) {
            refuse(server, id, REQUEST_CANCELLED, "the request was cancelled");
            (void)json_array_remove(server->waiting, i);
        }
    }
    return DTYPEC_OK;
}

/* ---- Dispatch ----------------------------------------------------------------------------- */

typedef struct {
    const char *name;
    Handler *handler;
    enum { NOTIFICATION, REQUEST, QUERY /* a request that waits for its document's check */ } kind;
} Method;

static const Method methods[] = {
    {"initialize", initialize, REQUEST},
    {"shutdown", shut_down, REQUEST},
    {"$/cancelRequest", cancel, NOTIFICATION},
    {"textDocument/didOpen", sync_open, NOTIFICATION},
    {"textDocument/didChange", sync_change, NOTIFICATION},
    {"textDocument/didSave", sync_save, NOTIFICATION},
    {"textDocument/didClose", sync_close, NOTIFICATION},
    {"workspace/didChangeWatchedFiles", sync_files_changed, NOTIFICATION},
    {"textDocument/hover", query_hover, QUERY},
    {"textDocument/inlayHint", query_inlay_hints, QUERY},
    {"textDocument/codeAction", query_code_actions, QUERY},
};

static const char *method_name(const json_t *message) {
    return json_string_value(json_object_get(message, "method"));
}

static const Method *method_of(const json_t *message) {
    for (const Method *method = methods; method < methods + COUNT_OF(methods); method++)
        if (strcmp(method->name, method_name(message)) == 0)
            return method;
    return NULL;
}

static void answer(Server *server, const json_t *request) {
    const json_t *id = json_object_get(request, "id");
    json_t *result = NULL;
    Error error;
    if (method_of(request)->handler(server, json_object_get(request, "params"), &result, &error))
        refuse(server, id, INVALID_PARAMS, error.message);
    else
        send_message(server, value_pack("{sO so?}", "id", id, "result", result));
}

static bool must_wait(const Server *server, const json_t *request) {
    Document *document;
    return !server_document(server, json_object_get(request, "params"), &document, NULL) &&
           document && checks_are_pending(server, document);
}

void server_answer_waiting(Server *server, bool all) {
    for (size_t i = 0; i < json_array_size(server->waiting);) {
        const json_t *request = json_array_get(server->waiting, i);
        if (!all && must_wait(server, request)) {
            i++;
            continue;
        }
        answer(server, request);
        (void)json_array_remove(server->waiting, i);
    }
}

static void receive_request(Server *server, json_t *request) {
    const json_t *id = json_object_get(request, "id");
    const Method *method = method_of(request);
    bool initializes = method && method->handler == initialize;
    if (server->phase == PHASE_NEW && !initializes)
        refuse(server, id, SERVER_NOT_INITIALIZED, "the first request must be initialize");
    else if (server->phase == PHASE_SHUT_DOWN)
        refuse(server, id, INVALID_REQUEST, "the server has been shut down");
    else if (server->phase == PHASE_SERVING && initializes)
        refuse(server, id, INVALID_REQUEST, "the server is initialized already");
    else if (!method || method->kind == NOTIFICATION)
        refuse(server, id, METHOD_NOT_FOUND,
               arena_format(server->arena, "dtypec has no request %s", method_name(request)));
    else if (method->kind == QUERY)
        value_append(server->waiting, json_incref(request));
    else
        answer(server, request);
}

static void receive_notification(Server *server, const json_t *notification) {
    server->has_ended |= strcmp(method_name(notification), "exit") == 0;
    const Method *method = method_of(notification);
    if (server->phase != PHASE_SERVING || !method || method->kind != NOTIFICATION)
        return;
    Error error;
    if (method->handler(server, json_object_get(notification, "params"), NULL, &error))
        complain(server, "window/logMessage",
                 arena_format(server->arena, "%s: %s", method->name, error.message));
}

void server_receive(Server *server, const Message *message) {
    json_t *value = message->value;
    if (!value) {
        refuse(server, NULL, message->was_refused ? INVALID_REQUEST : PARSE_ERROR,
               message->problem);
        /* It may have been an edit, and then our copy of some document is wrong. */
        if (message->was_refused && server->phase == PHASE_SERVING)
            complain(server, "window/showMessage",
                     arena_format(server->arena, "a message was skipped: %s", message->problem));
        return;
    }
    const json_t *id = json_object_get(value, "id");
    const char *version = json_string_value(json_object_get(value, "jsonrpc"));
    bool has_valid_id = json_is_integer(id) || json_is_string(id);
    bool is_response = json_object_get(value, "result") || json_object_get(value, "error");
    if (is_response && !method_name(value))
        return; /* to a request for fresh hints, where nothing hangs on it */
    if (!version || strcmp(version, "2.0") != 0 || !method_name(value) || (id && !has_valid_id))
        refuse(server, has_valid_id ? id : NULL, INVALID_REQUEST, "this is not JSON-RPC 2.0");
    else if (id)
        receive_request(server, value);
    else
        receive_notification(server, value);
}
