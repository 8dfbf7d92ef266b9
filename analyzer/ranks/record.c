#include "analyzer/ranks/record.h"

#include "analyzer/typing/lineage.h"

int record_event(Builder *builder, Event event) {
    Arena *arena = builder->findings->arena;
    const Site **sites[] = {&event.site, &event.cause, &event.uneven, &event.origin};
    for (int i = 0; i < COUNT_OF(sites); i++)
        *sites[i] = site_copy(arena, *sites[i]);
    PUSH(arena, &builder->trace->events, event);
    return builder->trace->events.count - 1;
}

const Site *per_rank_site(const Builder *builder, const Size *size) {
    const Symbol *symbol = size_find_kind(size, SYMBOL_PER_RANK);
    return symbol ? map_get_string(&builder->per_rank_sites, symbol->name) : NULL;
}

void describe_operand(Builder *builder, const Edge *operand, Event *event) {
    event->shape = *edge_shape(operand);
    for (int i = 0; i < event->shape.rank && !event->uneven; i++)
        event->uneven = per_rank_site(builder, event->shape.sizes[i]);
    const Promotion *promotion = operand->lineage.promotion;
    const Origin *origin = operand->lineage.nearest;
    if (promotion || origin) {
        event->origin = promotion ? promotion->site : origin->site;
        event->origin_text =
            promotion ? "this promotion" : describe_origin(builder->findings->arena, origin);
    }
}

void explain_origins(Finding *finding, const Event *a, const Event *b) {
    const Event *events[] = {a, b};
    for (int i = 0; b && a->dtype != b->dtype && i < COUNT_OF(events); i++)
        if (events[i]->origin)
            finding_note(finding, NOTE_ORIGIN, events[i]->origin, "%s comes from %s",
                         dtype_name(events[i]->dtype), events[i]->origin_text);
}

const Edge *apply_collective(Builder *builder, Application *application, GroupFormula *group,
                             const Site *cause) {
    builder->graph->world_size = builder->groups->world_size;
    const Edge *edge = apply_op(builder, application);
    if (edge->poisoned) {
        builder->trace->incomplete = true;
        return edge;
    }
    const Node *draft = &application->draft;
    const Attributes *attributes = &draft->attributes;
    Event event = {EVENT_COLLECTIVE, application->site, cause, .op = draft->op, .group = group};
    if (draft->op == OP_ALL_REDUCE || draft->op == OP_REDUCE_SCATTER)
        event.reduction = attributes->reduction ? attributes->reduction : DT_SUM;
    if (draft->operand_count) {
        event.dtype = application->conversions[0].dtype;
        describe_operand(builder, application->operands[0], &event);
    }
    if (draft->operand_count && !group)
        event.group = group_of_ranks(builder->groups, builder->sizes, attributes->group,
                                     draft->op == OP_BROADCAST ? attributes->root : NO_ROOT);
    (void)record_event(builder, event);
    return edge;
}
