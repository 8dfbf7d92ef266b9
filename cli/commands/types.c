/* dtypec types */
#include <inttypes.h>

#include "base/escape.h"
#include "cli/checker.h"
#include "cli/console.h"
#include "driver/variant.h"
#include "report/picture.h"
#include "report/render.h"

/* ---- Text --------------------------------------------------------------------------------- */

typedef struct {
    Text text;
    size_t width;
} Cell;

enum { CELL_LOCATION, CELL_OP, CELL_COUNT };

/* A longer cell, such as a concat of many parts, does not push every other row to the right. */
enum { WIDEST_COLUMN = 72 };

/* Each early exit nests what follows it, and there may be thousands. */
enum { DEEPEST_INDENT = 16 };

/* "%5 = linear(%2, %3, none)" */
static const char *spell_op(Arena *arena, const Node *node, int depth) {
    Text text = {arena};
    text_format(&text, "%*s", 2 * (depth < DEEPEST_INDENT ? depth : DEEPEST_INDENT), "");
    if (node->dtype != DT_NO_DTYPE)
        text_format(&text, "%%%d = ", node->id);
    text_put(&text, op_name(node->op));
    if (node->attributes.name)
        text_format(&text, " \"%s\"", node->attributes.name);
    for (int i = 0; i < node->operand_count; i++) {
        text_put(&text, i ? ", " : node->attributes.name ? " (" : "(");
        if (node->operands[i])
            text_format(&text, "%%%d", node->operands[i]->id);
        else
            text_put(&text, "none");
    }
    text_put(&text, node->operand_count ? ")" : "");
    return text_string(&text);
}

static void write_row(Text *text, const Node *node, const Cell *cells, const size_t *widths) {
    bool has_result = node->dtype != DT_NO_DTYPE;
    for (int i = 0; i < CELL_COUNT; i++) {
        bool padded = (has_result || i < CELL_COUNT - 1) && cells[i].width < widths[i];
        text_format(text, "  %s%*s", text_string(&cells[i].text),
                    padded ? (int)(widths[i] - cells[i].width) : 0, "");
    }
    if (has_result) {
        text_put(text, "  ");
        escape_string(text, type_string(cells->text.arena, node->dtype, &node->shape));
    }
    text_put(text, node->implicit ? "  (implicit)\n" : "\n");
}

static void write_table(Text *text, const Graph *graph) {
    Arena *scratch = arena_child(text->arena);
    Cell *cells = NEW_ARRAY(scratch, Cell, (size_t)graph->nodes.count * CELL_COUNT);
    size_t widths[CELL_COUNT] = {0};
    int depth = 0;
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        Cell *row = cells + (size_t)i * CELL_COUNT;
        row[CELL_LOCATION].text = row[CELL_OP].text = (Text){scratch};
        row[CELL_LOCATION].width = report_text_location(&row[CELL_LOCATION].text, node->location);
        depth -= node->op == OP_ELSE || node->op == OP_END_IF || node->op == OP_END_LOOP;
        row[CELL_OP].width = escape_string(&row[CELL_OP].text, spell_op(scratch, node, depth));
        depth += node->op == OP_ELSE || node->op == OP_IF || node->op == OP_LOOP;
        for (int column = 0; column < CELL_COUNT; column++)
            if (row[column].width > widths[column] && row[column].width <= WIDEST_COLUMN)
                widths[column] = row[column].width;
    }
    for (int i = 0; i < graph->nodes.count; i++)
        write_row(text, graph->nodes.items[i], cells + (size_t)i * CELL_COUNT, widths);
    arena_free(scratch);
}

static void write_text(Text *text, const Analysis *analysis) {
    for (int i = 0; i < analysis->variants.count; i++) {
        const Variant *variant = &analysis->variants.items[i];
        text_put(text, i ? "\ngraph " : "graph ");
        report_text_variant(text, variant);
        text_put(text, variant->failed ? ": the edges that could be typed\n" : "\n");
        write_table(text, variant->graph);
    }
}

/* ---- JSON --------------------------------------------------------------------------------- */

static void write_json_shape(Text *text, const Shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++) {
        const Size *size = shape->sizes[axis];
        text_put(text, axis ? ", " : "");
        if (size_is_constant(size)) {
            text_format(text, "%" PRId64, size->constant);
        } else {
            Text formula = {text->arena};
            size_print(&formula, size);
            escape_json(text, text_string(&formula));
        }
    }
}

static void write_json_edge(Text *text, const Node *node) {
    text_format(text, "{\"id\": %d, \"op\": \"%s\", \"name\": ", node->id, op_name(node->op));
    escape_json(text, node->attributes.name);
    text_put(text, ", \"operands\": [");
    for (int i = 0; i < node->operand_count; i++) {
        text_put(text, i ? ", " : "");
        if (node->operands[i])
            text_format(text, "%d", node->operands[i]->id);
        else
            text_put(text, "null");
    }
    text_format(text, "], \"dtype\": \"%s\", \"shape\": [", dtype_name(node->dtype));
    write_json_shape(text, &node->shape);
    text_put(text, "], ");
    report_json_location(text, node->location);
    text_put(text, ", \"scope\": ");
    escape_json(text, node->scope);
    text_format(text, ", \"implicit\": %s}", node->implicit ? "true" : "false");
}

static void write_json_variant(Text *text, const Variant *variant) {
    text_put(text, "{\n  \"graph\": ");
    escape_json(text, variant->name);
    text_put(text, ", \"configuration\": ");
    report_json_configuration(text, &variant->configuration);
    text_format(text, ", \"rank\": %d, \"failed\": %s,\n  \"edges\": [", variant->rank,
                variant->failed ? "true" : "false");
    const char *separator = "\n    ";
    for (int i = 0; i < variant->graph->nodes.count; i++) {
        const Node *node = variant->graph->nodes.items[i];
        if (node->dtype == DT_NO_DTYPE)
            continue;
        text_put(text, separator);
        write_json_edge(text, node);
        separator = ",\n    ";
    }
    text_put(text, "]\n}");
}

static void write_json(Text *text, const Analysis *analysis, const Diagnostics *diagnostics) {
    text_put(text, "{\"version\": 1, \"graphs\": [");
    for (int i = 0; i < analysis->variants.count; i++) {
        text_put(text, i ? ", " : "");
        write_json_variant(text, &analysis->variants.items[i]);
    }
    text_put(text, "], ");
    report_json(text, diagnostics);
    text_put(text, "}\n");
}

/* ---- The picture -------------------------------------------------------------------------- */

/* Graphviz makes one picture of one graph. */
static void write_dot(Text *text, const Analysis *analysis, const Checker *checker) {
    if (!analysis->variants.count)
        return;
    const Variant *drawn = picture_choose(analysis, &checker->diagnostics);
    picture_write(text, drawn, &checker->diagnostics, checker->invocation->arguments.unfold);
    if (analysis->variants.count == 1)
        return;
    Text name = {text->arena};
    report_text_variant(&name, drawn);
    console_say(text->arena, "drew %s, one of %d; --graph and --set choose among them",
                text_string(&name), analysis->variants.count);
}

Status command_types(Invocation *invocation, Error *error) {
    const char *path = invocation->arguments.files.items[0];
    Checker checker;
    Analysis analysis = {0};
    Status status = checker_begin(&checker, invocation, error);
    if (!status)
        status = checker_analyze(&checker, &analysis, error);

    /* The listing comes first, so that on a terminal the diagnostics are what stays in sight. */
    Text text = {invocation->arena};
    if (status)
        analysis = (Analysis){0};
    if (invocation->arguments.format == FORMAT_JSON)
        write_json(&text, &analysis, &checker.diagnostics);
    else if (invocation->arguments.format == FORMAT_DOT)
        write_dot(&text, &analysis, &checker);
    else
        write_text(&text, &analysis);
    TRY(console_print(&text, error));
    TRY(status);
    TRY(checker_finish(&checker, error));
    return variant_require_any(path, &analysis, error);
}
