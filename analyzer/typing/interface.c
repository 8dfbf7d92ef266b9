#include "analyzer/typing/interface.h"

#include "analyzer/causes/cast.h"
#include "analyzer/typing/lineage.h"
#include "analyzer/warnings/warnings.h"

typedef struct {
    const Edge *edge;
    Wire *source; /* the edge may be a cast of this, made in a branch that has since ended */
} Declaration;

static const Declaration *find_declaration(Builder *builder, const char *name) {
    const Declaration *found = map_get_string(&builder->declarations, name);
    bool is_gone = found && !builder_holds(builder, &(Edge){found->source});
    return is_gone ? NULL : found;
}

/* The edge, made afresh from the declared node, which is in sight everywhere. */
static const Edge *from_source(Builder *builder, const Site *site, const Edge *edge, Wire *wire) {
    Edge *source = builder_alias(builder, edge);
    source->wire = wire;
    source->dtype = wire->node->dtype;
    return builder_convert(builder, site, source, edge->dtype);
}

static bool is_declared_value(const Declaration *declaration, const Edge *edge) {
    const Node *node = edge->wire->node;
    return node->op == OP_CAST && node->operands[0] == declaration->source->node &&
           node->dtype == declaration->edge->dtype;
}

const Edge *interface_redeclare(Builder *builder, const Site *site, const Edge *edge) {
    const Origin *origin = edge->lineage.nearest;
    const Declaration *found =
        origin && origin->name ? find_declaration(builder, origin->name) : NULL;
    return found && is_declared_value(found, edge) ? from_source(builder, site, edge, found->source)
                                                   : NULL;
}

static const Edge *declare_again(Builder *builder, const Application *application,
                                 const Declaration *first) {
    const Node *node = first->source->node;
    const Node *draft = &application->draft;
    if (node->op == draft->op && node->dtype == application->requested &&
        shape_identical(&node->shape, &draft->shape))
        return from_source(builder, application->site, first->edge, first->source);
    Arena *arena = builder->arena;
    Finding *finding = report(builder->findings, CODE_CONFLICTING_NAME, application->site,
                              "\"%s\" is declared here by dt_%s as %s, but earlier by dt_%s as %s",
                              draft->attributes.name, op_name(draft->op),
                              type_string(arena, application->requested, &draft->shape),
                              op_name(node->op), type_string(arena, node->dtype, &node->shape));
    finding_note(finding, NOTE_RELATED, first->edge->lineage.nearest->site,
                 "the earlier declaration is here");
    return &poisoned_edge;
}

const Edge *interface_declare(Builder *builder, Application *application) {
    const char *name = application->draft.attributes.name;
    const Declaration *first = find_declaration(builder, name);
    if (first)
        return declare_again(builder, application, first);
    int id = builder->wires.count;
    Declaration *declaration = NEW(builder->arena, Declaration);
    declaration->edge = apply_op(builder, application);
    if (declaration->edge->poisoned)
        return declaration->edge;
    declaration->source = builder->wires.items[id];
    map_put_string(&builder->declarations, name, declaration);
    return declaration->edge;
}

void interface_write(Builder *builder, Sink sink) {
    if (sink.value->poisoned)
        return;
    const Declaration *state =
        sink.op == OP_SET_STATE ? find_declaration(builder, sink.name) : NULL;
    if (state && edge_is_literal(sink.value))
        sink.value = builder_convert(builder, sink.site, sink.value, state->edge->dtype);
    sink.value = builder_settle(builder, sink.site, sink.value);
    sink.conditional = builder->open_brackets > 0;

    /* A state's sizes must be the very ones declared: any that merely may be are checked then. */
    const Shape *shape = edge_shape(sink.value);
    const Edge *written = sink.value;
    if (state && !shape_identical(shape, edge_shape(state->edge)) &&
        shapes_may_agree(builder->sizes, shape, edge_shape(state->edge))) {
        Node draft = {OP_EXPAND, written->dtype, *edge_shape(state->edge), 1, .implicit = true};
        const Edge *fitted = builder_try(builder, sink.site, &draft, &written, NULL);
        if (fitted) {
            Edge *value = builder_alias(builder, written);
            value->wire = fitted->wire;
            sink.value = value;
        }
    }
    Node draft = {sink.op, .operand_count = 1, .attributes.name = sink.name};
    (void)builder_try(builder, sink.site, &draft, &sink.value, NULL);
    PUSH(builder->arena, &builder->sinks, sink);
}

static bool same_type(const Edge *a, const Edge *b) {
    return a->dtype == b->dtype && shape_identical(edge_shape(a), edge_shape(b));
}

static void check_state(Builder *builder, const Sink *sink, bool after_errors) {
    Arena *arena = builder->arena;
    const Declaration *state = find_declaration(builder, sink->name);
    if (!state || state->source->node->op != OP_STATE) {
        if (!after_errors)
            report(builder->findings, CODE_STATE_MISMATCH, sink->site,
                   "the state \"%s\" is set, but no dt_state declares it", sink->name);
        return;
    }
    if (same_type(state->edge, sink->value))
        return;
    Finding *finding = report(builder->findings, CODE_STATE_MISMATCH, sink->site,
                              "the state \"%s\" is %s, but is set to %s", sink->name,
                              edge_type(arena, state->edge), edge_type(arena, sink->value));
    finding->subject = arena_format(finding->arena, "%s", sink->name);
    finding_label(finding, sink->text, edge_type(arena, sink->value));
    explain_dtypes(builder, finding, (const Edge *[]){sink->value, state->edge}, 2);
    if (state->edge->dtype == sink->value->dtype)
        return;
    CastOperand value = {sink->value, "value", sink->text};
    offer_cast(builder, finding, &(Cast){{&value, 1}, state->edge->dtype, {state->edge, "state"}});
}

/* The last write wins, so a type may change unless the later write is conditional. */
static void check_output(Builder *builder, const Sink *sink, Map *outputs) {
    const Sink *earlier = map_get_string(outputs, sink->name);
    map_put_string(outputs, sink->name, (void *)sink);
    if (!earlier || !sink->conditional || same_type(earlier->value, sink->value) ||
        (earlier->value->dtype == sink->value->dtype &&
         shapes_may_agree(builder->sizes, edge_shape(earlier->value), edge_shape(sink->value))))
        return;
    Finding *finding =
        report(builder->findings, CODE_BRANCH_MISMATCH, sink->site,
               "the output \"%s\" is %s here, but %s on another run-time path", sink->name,
               edge_type(builder->arena, sink->value), edge_type(builder->arena, earlier->value));
    explain_dtypes(builder, finding, (const Edge *[]){sink->value, earlier->value}, 2);
    finding_note(finding, NOTE_RELATED, earlier->site, "the other dt_output is here");
}

void interface_check(Builder *builder) {
    /* An error may have kept a dt_state from being declared. */
    bool after_errors = false;
    for (int i = 0; i < builder->findings->all.count; i++)
        after_errors |= builder->findings->all.items[i]->diagnostic.severity == SEVERITY_ERROR;
    Map outputs = {builder->arena};
    for (int i = 0; i < builder->sinks.count; i++) {
        const Sink *sink = &builder->sinks.items[i];
        if (sink->op == OP_SET_STATE)
            check_state(builder, sink, after_errors);
        else
            check_output(builder, sink, &outputs);
    }
    warnings_inspect_outputs(builder);
}
