#include "analyzer/control/loop.h"

#include "analyzer/ranks/record.h"
#include "analyzer/typing/lineage.h"
#include "analyzer/warnings/updates.h"

/* ---- Invariants --------------------------------------------------------------------------- */

Invariant invariant_of(const Builder *builder, const Edge *edge) {
    return (Invariant){{.weak = is_weak_at_join(builder, edge),
                        .dtype = settled_dtype(builder, edge),
                        .lineage = edge->lineage,
                        .range = edge->range,
                        .varies = edge->varies},
                       *edge_shape(edge)};
}

static bool yields_to(const Edge *first, const Edge *next) {
    return (!first->wire || first->weak) && next->wire &&
           (dtype_is_float(next->dtype) || dtype_is_complex(next->dtype) ||
            (dtype_is_integer(next->dtype) && !dtype_is_float(first->dtype)));
}

Invariant invariant_on_entry(const Builder *builder, const Edge *first, const Edge *next) {
    Invariant invariant = invariant_of(builder, first);
    if (yields_to(first, next) && next->dtype != invariant.known.dtype) {
        invariant.known.dtype = next->dtype;
        invariant.known.lineage = next->lineage;
    }
    return invariant;
}

bool invariant_admits(const Builder *builder, const Invariant *invariant, const Edge *edge) {
    return settled_dtype(builder, edge) == invariant->known.dtype &&
           shapes_may_agree(builder->sizes, &invariant->shape, edge_shape(edge));
}

bool invariant_let_vary(Invariant *invariant, const Site *varies) {
    bool is_new = varies && !invariant->known.varies;
    if (is_new)
        invariant->known.varies = varies;
    return is_new;
}

bool invariant_weaken(Invariant *invariant, const Edge *next) {
    Edge *known = &invariant->known;
    bool changed = invariant_let_vary(invariant, next->varies);
    if (known->weak && next->wire && !next->weak && next->dtype == known->dtype) {
        known->weak = false;
        changed = true;
    }
    /* Widening straight to the unknown range makes the iteration end. */
    if (!range_within(next->range, known->range)) {
        known->range = range_unknown();
        changed = true;
    }
    return changed;
}

/* ---- Carries ------------------------------------------------------------------------------ */

const Edge *carry_add(Builder *builder, const Site *site, const Invariant *invariant,
                      const Edge *first) {
    Edge *edge = ADD_NODE(builder, site, OP_CARRY, invariant->known.dtype, first);
    Wire *wire = edge->wire;
    *edge = invariant->known;
    edge->wire = wire;
    edge->stored = first->stored;
    edge->accumulator = edge->lineage.widening ? ACCUMULATOR_NONE : ACCUMULATOR_DECLARED;
    return edge;
}

Edge *carry_result(Builder *builder, const Edge *carry, const Edge *next) {
    Edge *edge = builder_alias(builder, carry);
    edge->lineage = lineage_join(edge->lineage, next->lineage);
    /* A carry that was already wide on entry was not widened by the body, so that needs no warning.
     * f64 is the exception, since it is seldom meant. */
    if (edge->dtype != DT_F64)
        edge->lineage.widening = carry->lineage.widening;
    return edge;
}

/* ---- Brackets ----------------------------------------------------------------------------- */

const Size *loop_new_trip(Builder *builder) {
    const char *name = arena_format(builder->arena, "trip#%d", ++builder->loop_count);
    const Symbol *symbol =
        size_declare(builder->sizes, name, SYMBOL_TRIP, (SizeRange){0, INT64_MAX});
    if (!symbol)
        bail(DTYPEC_BAD_INPUT, "the name \"%s\" is reserved", name);
    return size_of_symbol(builder->sizes, symbol);
}

OpenLoop loop_open(Builder *builder, const Site *site, const Size *trip) {
    Node draft = {OP_LOOP, .attributes.value = trip};
    (void)builder_try(builder, site, &draft, NULL, NULL);
    builder->open_brackets++;
    return (OpenLoop){site, record_event(builder, (Event){EVENT_LOOP, site, .trip = trip})};
}

static double count_trips(const Edge *predicate) {
    const Node *test = predicate->wire ? node_values(predicate->wire->node) : NULL;
    bool counts = test && test->op == OP_LT && dtype_is_integer(test->operands[0]->dtype);
    return counts ? predicate->threshold : 0;
}

void loop_test(Builder *builder, OpenLoop *loop, Condition condition) {
    loop->trips = count_trips(condition.predicate);
    (void)ADD_NODE(builder, loop->site, OP_WHILE, DT_NO_DTYPE, condition.predicate);
    Event *event = &builder->trace->events.items[loop->event];
    event->cause = site_copy(builder->findings->arena, condition.disagreement);
    event->condition = condition.formula;
}

void loop_close(Builder *builder, const OpenLoop *loop, const Edge *const *carries,
                const Edge *const *next, int count) {
    for (int i = 0; i < count; i++) {
        if (!next[i])
            continue;
        (void)ADD_NODE(builder, loop->site, OP_NEXT, DT_NO_DTYPE, carries[i], next[i]);
        updates_carry(builder, carries[i], next[i], loop->trips);
    }
    (void)builder_add(builder, loop->site, OP_END_LOOP, DT_NO_DTYPE, 0, NULL);
    (void)record_event(builder, (Event){EVENT_END});
    builder->open_brackets--;
}
