#include "analyzer/warnings/warnings.h"

#include "analyzer/causes/cast.h"
#include "analyzer/typing/lineage.h"
#include "analyzer/warnings/updates.h"
#include "analyzer/wording.h"

bool only_moves_values(Op op) {
    return op == OP_CAST || op_traits(op)->family == FAMILY_VIEW;
}

const Node *node_values(const Node *node) {
    while (only_moves_values(node->op))
        node = node->operands[0];
    return node;
}

/* Either side may be the right one to cast, so a model file gets no edit. */
static void advise_on_widening(Builder *builder, Finding *finding, const Promotion *widening) {
    const char *from = dtype_name(widening->from), *to = dtype_name(widening->to);
    if (finding->site->dialect == DIALECT_C || !widening->winner || !widening->winner->wire) {
        finding_fix(finding, "cast the %s operand to %s; or, if %s is meant, cast the %s one to it",
                    to, from, to, from);
        return;
    }
    CastOperand wide = {widening->winner, arena_format(finding->arena, "%s operand", to),
                        widening->winner_text};
    offer_cast(builder, finding,
               &(Cast){{&wide, 1}, widening->from, {widening->promoted}, widening->op});
}

/* For a widened value that reaches an output or a contraction, which `destination` describes. */
static void warn_of_widening(Builder *builder, const Edge *value, const Site *site,
                             const char *destination) {
    const Promotion *widening = value->lineage.widening;
    Finding *finding = report(builder->findings, CODE_IMPLICIT_WIDENING, widening->site,
                              "%s, and the result reaches %s uncast",
                              describe_promotion(builder, widening), destination);
    finding_label(finding, widening->winner_text, dtype_name(widening->to));
    if (widening->winner)
        explain_origin(finding, widening->winner);
    explain_origin(finding, widening->promoted);
    if (site != widening->site)
        finding_note(finding, NOTE_RELATED, site, "it arrives here as %s",
                     dtype_name(value->dtype));
    advise_on_widening(builder, finding, widening);
}

static void warn_of_narrowed_input(Builder *builder, const Application *application,
                                   const Edge *result) {
    const char *declared = dtype_name(application->requested),
               *narrowed = dtype_name(result->dtype);
    Finding *finding =
        report(builder->findings, CODE_NARROWED_INPUT, application->site,
               "%s is %s, but JAX narrows it to %s, since 64-bit types are off",
               describe_origin(builder->arena, result->lineage.nearest), declared, narrowed);
    finding->subject = arena_format(finding->arena, "%s", application->draft.attributes.name);
    finding_fix(finding, "bring its values within %s beforehand and declare it so, or %s", narrowed,
                advice(application->site, ADVICE_ENABLE_X64));
}

void warnings_inspect(Builder *builder, const Application *application, Edge *result) {
    Op op = application->draft.op;
    inspect_values(builder, application, result);
    inspect_squares(builder, application, result);
    inspect_round_trips(builder, application, result);
    inspect_accumulators(builder, application, result);
    inspect_stored(builder, application, result);
    inspect_updates(builder, application, result);
    inspect_tables(builder, application, result);
    inspect_packed_weights(builder, application, result);
    inspect_sampling(builder, application, result);
    if ((op == OP_INPUT || op == OP_PARAM) && result->dtype != application->requested)
        warn_of_narrowed_input(builder, application, result);
    if (op_traits(op)->family == FAMILY_CONTRACTION && result->lineage.widening) {
        const char *name = application->site->dialect == DIALECT_C
                               ? word_op(builder->arena, application->site, op)
                               : op_name(op);
        warn_of_widening(
            builder, result, application->site,
            arena_format(builder->arena, "%s %s", strchr("aeiou", *name) ? "an" : "a", name));
        result->lineage.widening = NULL;
    }
}

void warnings_inspect_outputs(Builder *builder) {
    Map updates = {builder->arena}; /* the widenings that only feed an accumulator */
    for (int i = 0; i < builder->sinks.count; i++) {
        Sink *sink = &builder->sinks.items[i];
        updates_write_back(builder, sink->value);
        if (sink->op == OP_OUTPUT && returns_accumulator(sink))
            map_put(&updates, &sink->value->lineage.widening, sizeof(const Promotion *), sink);
    }
    for (int i = 0; i < builder->sinks.count; i++) {
        const Sink *sink = &builder->sinks.items[i];
        const Promotion *widening = sink->value->lineage.widening;
        if (sink->op == OP_OUTPUT && widening &&
            !map_get(&updates, &widening, sizeof(const Promotion *)))
            warn_of_widening(builder, sink->value, sink->site,
                             arena_format(builder->arena, "the output \"%s\"", sink->name));
    }
    updates_judge(builder);
}
