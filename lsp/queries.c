/* Hover, inlay hints and quick fixes, from what the last checks found. */
#include "lsp/annotations.h"
#include "lsp/server.h"

enum { HINT_KIND_TYPE = 1 };

/* A header has its types from the model that was last edited, of those that use it. */
static const json_t *annotations_in(const Server *server, const Document *document) {
    const json_t *annotations = json_object_get(document->annotations, document->uri);
    for (const Document *model = server->documents; model && !annotations; model = model->next)
        annotations = json_object_get(model->annotations, document->uri);
    return annotations;
}

static json_t *hover_content(const Server *server, const json_t *annotation) {
    json_t *text = json_object_get(annotation, "hover");
    if (!server->client.shows_markdown)
        return value_pack("{ss sO}", "kind", "plaintext", "value", text);
    return value_pack("{ss ss++}", "kind", "markdown", "value", "```text\n",
                      json_string_value(text), "\n```");
}

Status query_hover(Server *server, const json_t *params, json_t **result, Error *error) {
    Document *document;
    TRY(server_document(server, params, &document, error));
    if (!document)
        return DTYPEC_OK;
    size_t offset;
    if (!position_read(&document->lines, json_object_get(params, "position"), &offset))
        return FAIL(error, DTYPEC_BAD_INPUT, "the position is invalid");

    const json_t *annotations = annotations_in(server, document), *innermost = NULL;
    Extent best = {0, SIZE_MAX};
    for (size_t i = 0; i < json_array_size(annotations); i++) {
        Extent extent = annotation_extent(json_array_get(annotations, i));
        if (extent.begin <= offset && offset < extent.end &&
            extent.end - extent.begin < best.end - best.begin) {
            innermost = json_array_get(annotations, i);
            best = extent;
        }
    }
    if (innermost)
        *result = value_pack("{so so}", "contents", hover_content(server, innermost), "range",
                             range_value(&document->lines, best));
    return DTYPEC_OK;
}

/* Unless there is a failure, `result` is an empty array. */
static Status begin_list(const Server *server, const json_t *params, Document **document,
                         Extent *range, json_t **result, Error *error) {
    TRY(server_document(server, params, document, error));
    if (*document && !range_read(&(*document)->lines, json_object_get(params, "range"), range))
        return FAIL(error, DTYPEC_BAD_INPUT, "the range is invalid");
    *result = value_pack("[]");
    return DTYPEC_OK;
}

Status query_inlay_hints(Server *server, const json_t *params, json_t **result, Error *error) {
    Document *document;
    Extent range;
    TRY(begin_list(server, params, &document, &range, result, error));
    if (!document)
        return DTYPEC_OK;
    const json_t *annotations = annotations_in(server, document);
    for (size_t i = 0; i < json_array_size(annotations); i++) {
        const json_t *annotation = json_array_get(annotations, i);
        const char *hint = json_string_value(json_object_get(annotation, "hint"));
        size_t offset = annotation_extent(annotation).end;
        if (hint && range.begin <= offset && offset <= range.end)
            value_append(*result, value_pack("{so ss+ si so}", "position",
                                             position_value(&document->lines, offset), "label",
                                             ": ", hint, "kind", HINT_KIND_TYPE, "tooltip",
                                             hover_content(server, annotation)));
    }
    return DTYPEC_OK;
}

/* The cursor may be anywhere on the diagnostic's line. */
static bool is_on_lines(const json_t *action, const Lines *lines, Extent range) {
    const json_t *diagnostic = json_array_get(json_object_get(action, "diagnostics"), 0);
    json_int_t line = json_integer_value(value_at(diagnostic, "range.start.line"));
    return lines_find(lines, range.begin) <= line && line <= lines_find(lines, range.end);
}

static bool is_offered(const json_t *action, const json_t *offers) {
    for (size_t i = 0; i < json_array_size(offers); i++)
        if (json_equal(value_at(json_array_get(offers, i), "edit"), value_at(action, "edit")))
            return true;
    return false;
}

Status query_code_actions(Server *server, const json_t *params, json_t **result, Error *error) {
    Document *document;
    Extent range;
    TRY(begin_list(server, params, &document, &range, result, error));
    const json_t *only = value_at(params, "context.only");
    if (!document || (json_array_size(only) && !value_lists(only, "quickfix")))
        return DTYPEC_OK;
    for (const Document *model = server->documents; model; model = model->next) {
        const json_t *actions = json_object_get(model->actions, document->uri);
        for (size_t i = 0; i < json_array_size(actions); i++) {
            json_t *action = json_array_get(actions, i);
            if (is_on_lines(action, &document->lines, range) && !is_offered(action, *result))
                value_append(*result, json_incref(action));
        }
    }
    return DTYPEC_OK;
}
