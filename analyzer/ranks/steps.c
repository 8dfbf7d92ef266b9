#include "analyzer/ranks/steps.h"

#include "analyzer/typing/edge.h"

const char *event_describe(Arena *arena, const Event *event) {
    if (!event->dtype)
        return op_name(event->op);
    return arena_format(arena, "%s of %s", op_name(event->op),
                        type_string(arena, event->dtype, &event->shape));
}

const char *steps_difference(const Comparison *comparison, const Step *first, const Step *second) {
    const Event *a = first->event, *b = second->event;
    if (a->op != b->op)
        return "kind";
    if (first->group != second->group)
        return "group";
    if (a->dtype && b->dtype && a->dtype != b->dtype)
        return "dtype";
    if (a->dtype && b->dtype && !shapes_may_agree(comparison->sizes, &a->shape, &b->shape))
        return "shape";
    return first->root != second->root ? "root" : a->reduction != b->reduction ? "reduction" : NULL;
}

bool steps_share_context(const Step *a, const Step *b) {
    return a->region->context == b->region->context;
}

bool steps_agree(const Comparison *comparison, const Step *a, const Step *b) {
    return !steps_difference(comparison, a, b) && steps_share_context(a, b);
}

/* ---- Branches and loops ------------------------------------------------------------------- */

static const Event *next_collective(const Trace *trace, int from) {
    for (int i = from; i < trace->events.count; i++)
        if (trace->events.items[i].kind == EVENT_COLLECTIVE)
            return &trace->events.items[i];
    return NULL;
}

/* `other` is what a rank that went the other way issues next, or NULL. */
static void report_divergence(Comparison *comparison, const Event *control, const Event *inside,
                              const Event *other) {
    Arena *arena = comparison->arena;
    bool is_loop = control->kind == EVENT_LOOP;
    const char *reason = is_loop ? "ranks may go round its loop a different number of times"
                                 : "ranks may take different paths";
    Finding *finding =
        other ? report(comparison->findings, CODE_COLLECTIVE_MISMATCH, inside->site,
                       "one rank's %s can meet another's %s, because %s",
                       event_describe(arena, inside), event_describe(arena, other), reason)
              : report(comparison->findings, CODE_COLLECTIVE_MISMATCH, inside->site,
                       "one rank's %s can wait for ever, because %s", event_describe(arena, inside),
                       reason);
    finding_note(finding, NOTE_CAUSE, control->cause, "ranks may disagree on this value");
    finding_note(finding, NOTE_RELATED, control->site,
                 is_loop ? "it decides how often this loop runs" : "it decides this branch");
    if (other)
        finding_note(finding, NOTE_RELATED, other->site, "a rank that %s issues this %s instead",
                     is_loop ? "has left the loop" : "took the other path",
                     event_describe(arena, other));
    finding_fix(finding,
                is_loop
                    ? "give every rank the same count, or move the collectives out of the loop"
                    : "issue the same collectives on both paths, or move them out of the branch");
    comparison->gave_up = true;
}

/* `a < b` is written as b - a, so that loops match though ranks count from different starts. */
static const char *condition_text(const Comparison *comparison, const Size *condition) {
    if (!condition)
        return "?";
    /* Each rank has numbered its own loops, so their trips are renamed by depth. */
    SizePool *sizes = comparison->sizes;
    for (int i = 0; i < comparison->trips.count; i++) {
        const Symbol *renamed = size_declare(sizes, arena_format(comparison->arena, "depth#%d", i),
                                             SYMBOL_TRIP, (SizeRange){0, INT64_MAX});
        if (renamed)
            condition =
                size_substitute(sizes, condition, size_as_symbol(comparison->trips.items[i]),
                                size_of_symbol(sizes, renamed));
    }
    const Term *term = condition->terms;
    if (condition->term_count != 1 || term->factor_count != 1 ||
        term->factors[0]->kind != ATOM_LESS)
        return size_string(comparison->arena, condition);
    const Size *gap =
        size_subtract(comparison->sizes, term->factors[0]->right, term->factors[0]->left);
    return arena_format(comparison->arena, "%d<%s", (int)term->coefficient,
                        size_string(comparison->arena, gap));
}

/* Turns one rank's events into a list of steps. */
typedef struct {
    Comparison *comparison;
    const Trace *trace;
    int rank;
    int position; /* among the events */
    Steps steps;
    ARRAY(ControlRegion *) regions; /* each after the one round it */
} Flattening;

/* For the regions from `first` on, as if there were none round those. */
static void find_contexts(const Flattening *flattening, int first) {
    Comparison *comparison = flattening->comparison;
    for (int i = first; i < flattening->regions.count; i++) {
        ControlRegion *region = flattening->regions.items[i];
        bool is_nested = region->outer && region->outer->index >= first;
        region->context = is_nested ? region->outer->context : NULL;
        region->outermost = is_nested ? region->outer->outermost : NULL;
        if (!region->label)
            continue;
        char *key = arena_format(comparison->arena, "%p %s", region->context, region->label);
        if (!(region->context = map_get_string(&comparison->contexts, key))) {
            map_put_string(&comparison->contexts, key, key);
            region->context = key;
        }
        region->outermost = region->outermost ? region->outermost : region->control;
    }
}

static void label(const Comparison *comparison, ControlRegion *region, const char *path) {
    region->label = arena_format(comparison->arena, "%s(%s)", path,
                                 condition_text(comparison, region->control->condition));
}

static ControlRegion *flatten(Flattening *flattening, const ControlRegion *outer,
                              const Event *control);

static void flatten_branch(Flattening *flattening, const ControlRegion *outer,
                           const Event *control) {
    Comparison *comparison = flattening->comparison;
    Steps *steps = &flattening->steps;
    int start = steps->count;
    ControlRegion *taken = flatten(flattening, outer, control);
    int middle = steps->count;
    ControlRegion *other = flatten(flattening, outer, control);
    int taken_count = middle - start, other_count = steps->count - middle, same = 0;

    /* The arms are compared only if that can matter. A chain of early exits would be quadratic. */
    bool may_diverge = control->cause && !comparison->gave_up;
    if (taken_count && other_count && (taken_count == other_count || may_diverge)) {
        find_contexts(flattening, taken->index);
        while (same < taken_count && same < other_count &&
               steps_agree(comparison, &steps->items[start + same], &steps->items[middle + same]))
            same++;
    }
    if (same == taken_count && same == other_count) {
        steps->count = middle;
    } else if (!control->cause) {
        label(comparison, taken, "then");
        label(comparison, other, "else");
    } else {
        bool in_both = same < taken_count && same < other_count;
        if (may_diverge)
            report_divergence(comparison, control,
                              steps->items[(same < taken_count ? start : middle) + same].event,
                              in_both ? steps->items[middle + same].event
                                      : next_collective(flattening->trace, flattening->position));
        steps->count = start;
    }
}

static void flatten_loop(Flattening *flattening, const ControlRegion *outer, const Event *control) {
    Comparison *comparison = flattening->comparison;
    int start = flattening->steps.count;
    PUSH(comparison->arena, &comparison->trips, control->trip);
    ControlRegion *body = flatten(flattening, outer, control);
    if (flattening->steps.count > start) {
        if (control->cause && !comparison->gave_up)
            report_divergence(comparison, control, flattening->steps.items[start].event,
                              next_collective(flattening->trace, flattening->position));
        label(comparison, body, "loop");
    }
    comparison->trips.count--;
}

static void add_step(Flattening *flattening, const Event *event, const ControlRegion *region) {
    Comparison *comparison = flattening->comparison;
    Step step = {event, region, &comparison->groups->everyone};
    if (event->group) {
        step.group = group_on_rank(event->group, flattening->rank);
        step.root = group_root_on_rank(event->group, flattening->rank);
    }
    PUSH(comparison->arena, &flattening->steps, step);
}

/* Reads up to the end of the region, and past the event that ends it. */
static ControlRegion *flatten(Flattening *flattening, const ControlRegion *outer,
                              const Event *control) {
    Comparison *comparison = flattening->comparison;
    ControlRegion *region = NEW(comparison->arena, ControlRegion);
    *region = (ControlRegion){outer, flattening->regions.count, control};
    PUSH(comparison->arena, &flattening->regions, region);
    while (flattening->position < flattening->trace->events.count) {
        const Event *event = &flattening->trace->events.items[flattening->position++];
        if (event->kind == EVENT_ELSE || event->kind == EVENT_END)
            break;
        if (event->kind == EVENT_IF) {
            flatten_branch(flattening, region, event);
        } else if (event->kind == EVENT_LOOP) {
            flatten_loop(flattening, region, event);
        } else if (!event_is_message(event)) {
            add_step(flattening, event, region);
        }
    }
    return region;
}

Steps steps_of(Comparison *comparison, const Trace *trace, int rank) {
    Flattening flattening = {comparison, trace, rank};
    (void)flatten(&flattening, NULL, NULL);
    find_contexts(&flattening, 0);
    return flattening.steps;
}
