#include "report/picture.h"

#include <string.h>

#include "base/escape.h"
#include "report/render.h"

#define RED "#d1242f"
#define AMBER "#9a6700"
#define GREY "#57606a"

/* A table leaves more room between lines than <br/> does. */
#define FIRST_ROW "<<table border=\"0\" cellspacing=\"0\" cellpadding=\"1\"><tr><td>"
#define NEXT_ROW "</td></tr><tr><td>"
#define LAST_ROW "</td></tr></table>>"

enum { MAX_TEXT_BYTES = 72, CALLOUT_WIDTH = 44, MAX_LINES = 8 };

/* The floats that are most often mixed up are furthest apart. Red is kept for errors. */
static const char *colour_of(DType dtype) {
    switch (dtype) {
    case DT_F32: return "#0969da";
    case DT_BF16: return "#1a7f37";
    case DT_F16: return "#d15f00";
    case DT_F64: return "#8250df";
    case DT_F8E4M3:
    case DT_F8E5M2: return "#bf3989";
    case DT_I64: return GREY;
    case DT_I32: return "#0a8589";
    case DT_BOOL: return "#1f2328";
    default: return dtype_is_integer(dtype) ? "#85622b" : dtype ? "#5a32a3" : GREY;
    }
}

/* ---- Text --------------------------------------------------------------------------------- */

/* Labels are Graphviz's kind of HTML, in which it still expands \N and its like. */
static void write_html(Text *text, const char *string, size_t length) {
    Text harmless = {text->arena};
    escape_bytes(&harmless, string, length);
    for (const char *at = text_string(&harmless); *at; at++) {
        if (*at == '\\')
            text_put(text, "\\\\");
        else if (strchr("&<>\"[]", *at))
            text_format(text, "&#%d;", *at);
        else
            text_append(text, at, 1);
    }
}

static void write_brief(Text *text, const char *string) {
    size_t length = strnlen(string, MAX_TEXT_BYTES);
    while (length && (string[length] & 0xc0) == 0x80)
        length--;
    write_html(text, string, length);
    text_put(text, string[length] ? "…" : "");
}

static void write_wrapped(Text *text, const char *string) {
    size_t column = 0;
    for (int lines = 1; *string && lines <= MAX_LINES;) {
        size_t length = strcspn(string, " ");
        bool breaks = column && column + length > CALLOUT_WIDTH;
        text_put(text, breaks ? NEXT_ROW : column ? " " : "");
        write_brief(text, arena_string(text->arena, string, length));
        column = (breaks ? 0 : column) + length + 1;
        lines += breaks;
        string += length + strspn(string + length, " ");
    }
}

static void write_typed(Text *text, DType dtype, const char *string) {
    text_format(text, "<font color=\"%s\">", colour_of(dtype));
    write_brief(text, string);
    text_put(text, "</font>");
}

static void write_type(Text *text, const Node *node) {
    write_typed(text, node->dtype, type_string(text->arena, node->dtype, &node->shape));
}

/* What follows "h.3." in "h.3.attn.weight", where that is the scope. */
static const char *name_within(const char *scope, const char *name) {
    size_t length = scope ? strlen(scope) : 0;
    bool inside = length && strncmp(name, scope, length) == 0 && name[length] == '.';
    return inside && name[length + 1] ? name + length + 1 : name;
}

/* ---- Boxes -------------------------------------------------------------------------------- */

static Look look_of(const Picture *picture, const Node *node) {
    return node ? picture->figures[node->id].look : LOOK_HIDDEN;
}

/* "weight f32 → bf16[64, 8]" */
static void write_line(Text *text, const Node *last, const Node *user) {
    const Node *source = last;
    while (source->operand_count)
        source = source->operands[0];
    text_put(text, NEXT_ROW "<font point-size=\"9\">");
    if (source->op == OP_PARAM)
        write_brief(text, name_within(user->scope, source->attributes.name));
    else
        text_format(text, "%g", dtype_load_real(source->dtype, source->attributes.data));
    text_put(text, "  ");
    if (source->dtype != last->dtype)
        write_typed(text, source->dtype,
                    arena_format(text->arena, "%s → ", dtype_name(source->dtype)));
    write_type(text, last);
    text_put(text, "</font>");
}

/* The first of the views that share this node's box, or the node. */
static const Node *first_in_box(const Picture *picture, const Node *node) {
    while (look_of(picture, node_operand(node, 0)) == LOOK_JOINED)
        node = node->operands[0];
    return node;
}

static void write_ops(Text *text, const Picture *picture, const Node *node, int room) {
    if (look_of(picture, node_operand(node, 0)) == LOOK_JOINED) {
        if (room > 1)
            write_ops(text, picture, node->operands[0], room - 1);
        text_put(text, room > 1 ? ", " : "…, ");
    }
    text_format(text, "%s%s", node->implicit ? "implicit " : "", op_name(node->op));
}

static void write_box(Text *text, const Picture *picture, const Node *node) {
    enum { MAX_OPS = 3 };
    const Figure *figure = &picture->figures[node->id];
    text_format(text, "  n%d [label=" FIRST_ROW "<b>", node->id);
    write_ops(text, picture, node, MAX_OPS);
    /* In SVG a run of text loses the spaces that it starts with. */
    text_put(text, node->attributes.name ? "  </b>" : "</b>");
    if (node->attributes.name)
        write_brief(text, name_within(node->scope, node->attributes.name));
    if (node->dtype) {
        text_put(text, first_in_box(picture, node) == node ? "  " : NEXT_ROW);
        write_type(text, node);
    }
    for (int i = 0, lines = 0; i < node->operand_count && lines < MAX_LINES; i++) {
        if (look_of(picture, node->operands[i]) == LOOK_LINE) {
            write_line(text, node->operands[i], node);
            lines++;
        }
    }
    if (figure->is_cause)
        text_format(text, NEXT_ROW "<font color=\"" RED "\"><b>the cause, on line %d</b></font>",
                    node->location.line);
    text_put(text, LAST_ROW);
    if (figure->on_path)
        text_put(text, ", color=\"" RED "\", penwidth=2, fillcolor=\"#fff5f5\"");
    text_put(text, node->implicit ? ", style=\"rounded,filled,dashed\"];\n" : "];\n");
}

static void write_boxes(Text *text, const Picture *picture, int begin, int end) {
    for (int id = begin; id < end; id++)
        if (picture->figures[id].look == LOOK_BOX)
            write_box(text, picture, picture->nodes[id]);
}

static void write_cluster(Text *text, const Picture *picture, const Cluster *cluster) {
    int id = cluster->begin;
    for (int i = 0; i < cluster->children.count; i++) {
        const Cluster *child = cluster->children.items[i];
        write_boxes(text, picture, id, child->begin);
        text_format(text, "  subgraph cluster_%d_%zu {\n  fontsize=11; labeljust=l; label=<<b>",
                    child->begin, strlen(child->scope));
        write_brief(text, name_within(cluster->scope, child->scope));
        if (child->repeats) {
            text_put(text, " … ");
            write_brief(text, name_within(cluster->scope, child->last_scope));
            text_format(text, "  × %d", child->repeats + 1);
        }
        text_put(text, " </b>>;\n");
        write_cluster(text, picture, child);
        text_put(text, "  }\n");
        id = child->repeats_end;
    }
    write_boxes(text, picture, id, cluster->end);
}

/* ---- Arrows ------------------------------------------------------------------------------- */

static void write_style(Text *text, const Node *source, bool on_path) {
    text_format(text, "color=\"%s\"%s", colour_of(source->dtype), on_path ? ", penwidth=3.5" : "");
}

/* An arrow into a folded layer is drawn only if it starts before the whole series of layers. */
static void write_arrow(Text *text, const Picture *picture, Map *drawn, const Node *source,
                        const Node *target, const char *style) {
    const Figure *from = &picture->figures[source->id], *to = &picture->figures[target->id];
    int ends[] = {from->drawn_as, to->drawn_as};
    if ((to->folded_into && source->id >= to->folded_into->begin) || from->look != LOOK_BOX ||
        map_get(drawn, ends, sizeof ends))
        return;
    map_put(drawn, ends, sizeof ends, drawn);
    text_format(text, "  n%d -> n%d [", ends[0], ends[1]);
    write_style(text, source, from->on_path && to->on_path);
    text_format(text, "%s];\n", style);
}

static void write_arrows(Text *text, const Picture *picture) {
    Map drawn = {text->arena};
    ARRAY(const Node *) open_branches = {0};
    const Node *closed_branch = NULL;
    for (int id = 0; id < picture->count; id++) {
        const Node *node = picture->nodes[id];
        if (node->op == OP_IF)
            PUSH(text->arena, &open_branches, node);
        if (node->op == OP_END_IF && open_branches.count)
            closed_branch = open_branches.items[--open_branches.count];
        if (node->op == OP_MERGE && closed_branch)
            write_arrow(text, picture, &drawn, closed_branch, node, ", style=dotted");
        if (node->op == OP_NEXT)
            write_arrow(text, picture, &drawn, node->operands[1], node->operands[0],
                        ", style=dashed, constraint=false");
        if (picture->figures[id].look != LOOK_BOX)
            continue;
        const Node *first = first_in_box(picture, node);
        for (int i = 0; i < first->operand_count; i++)
            if (first->operands[i])
                write_arrow(text, picture, &drawn, first->operands[i], node, "");
    }
}

static void write_callout(Text *text, const Picture *picture, int number) {
    const Callout *callout = &picture->callouts.items[number];
    const Diagnostic *diagnostic = callout->diagnostic;
    bool is_error = diagnostic->severity == SEVERITY_ERROR;
    text_format(text, "  d%d [style=filled, color=\"%s\", fillcolor=\"%s\", fontcolor=white, ",
                number, is_error ? RED : AMBER, is_error ? RED : AMBER);
    text_format(text, "margin=\"0.15,0.08\", label=" FIRST_ROW "<b>%s on line %d</b>" NEXT_ROW,
                diagnostic->code, diagnostic->span.location.line);
    write_wrapped(text, diagnostic->message);
    text_put(text, LAST_ROW "];\n");
    for (int i = 0; i < callout->culprits.count; i++) {
        int id = callout->culprits.items[i];
        if (picture->figures[id].look != LOOK_BOX)
            continue;
        text_format(text, "  n%d -> d%d [", id, number);
        write_style(text, picture->nodes[id], picture->figures[id].on_path);
        text_put(text, "];\n");
    }
}

/* ---- The whole ---------------------------------------------------------------------------- */

static void write_title(Text *text, const Picture *picture) {
    Text title = {text->arena};
    report_text_variant(&title, picture->variant);
    text_put(text, "  labelloc=t; fontsize=13; label=<<b>");
    write_brief(text, text_string(&title));
    text_put(text, "   </b>");
    bool present[DTYPE_COUNT] = {0};
    for (int id = 0; id < picture->count; id++)
        present[picture->nodes[id]->dtype] = true;
    for (int dtype = 1; dtype < DTYPE_COUNT; dtype++)
        if (present[dtype])
            write_typed(text, (DType)dtype,
                        arena_format(text->arena, "— %s  ", dtype_name((DType)dtype)));
    text_put(text, ">;\n");
}

void picture_write(Text *text, const Variant *variant, const Diagnostics *diagnostics,
                   bool unfold) {
    const Graph *graph = variant->graph;
    Picture picture = {text->arena, variant, graph->nodes.items, graph->nodes.count,
                       NEW_ARRAY(text->arena, Figure, graph->nodes.count)};
    for (int id = 0; id < picture.count; id++)
        for (int i = 0; i < picture.nodes[id]->operand_count; i++)
            if (picture.nodes[id]->operands[i])
                picture.figures[picture.nodes[id]->operands[i]->id].users++;
    picture_trace(&picture, diagnostics);
    picture_fold(&picture, unfold);

    text_put(text,
             "digraph dtypec {\n"
             "  graph [fontname=Arial, ranksep=0.2, nodesep=0.2, pad=0.15, style=rounded,\n"
             "         pencolor=\"#8c959f\"];\n"
             "  node [fontname=Arial, fontsize=10, shape=box, style=\"rounded,filled\",\n"
             "        color=\"#afb8c1\", fillcolor=\"#f6f8fa\", height=0, margin=\"0.1,0.02\"];\n"
             "  edge [penwidth=1.4, arrowsize=0.6];\n");
    write_title(text, &picture);
    write_cluster(text, &picture, &picture.root);
    write_arrows(text, &picture);
    for (int i = 0; i < picture.callouts.count; i++)
        write_callout(text, &picture, i);
    text_put(text, "}\n");
}
