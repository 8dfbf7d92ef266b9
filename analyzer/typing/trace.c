#include "analyzer/typing/trace.h"

#include <string.h>

#include "analyzer/typing/edge.h"
#include "base/map.h"

/* A collective, and the run-time branches and loops around it on which all ranks agree. */
typedef struct {
    const Event *event;
    const char *context;
    const Event *control; /* the outermost of those, or NULL */
} Step;

typedef ARRAY(Step) Steps;

typedef struct {
    Findings *findings;
    Arena *arena;
    SizePool *sizes;
    int world_size;
    ARRAY(const Size *) trips; /* of the loops that are open, outermost first */
    bool gave_up; /* after ranks fall out of step, nothing that follows means anything */
} Comparison;

static const char *describe(Arena *arena, const Event *event) {
    if (!event->dtype)
        return op_name(event->op);
    return arena_format(arena, "%s of %s", op_name(event->op),
                        type_string(arena, event->dtype, &event->shape));
}

static bool same_group(Ints a, Ints b) {
    return a.count == b.count &&
           (!a.count || !memcmp(a.items, b.items, (size_t)a.count * sizeof *a.items));
}

/* What two collectives disagree on, or NULL. */
static const char *difference(const Comparison *comparison, const Event *a, const Event *b) {
    if (a->op != b->op)
        return "kind";
    if (!same_group(a->group, b->group))
        return "group";
    if (a->dtype && b->dtype && a->dtype != b->dtype)
        return "dtype";
    if (a->dtype && b->dtype && !shapes_may_agree(comparison->sizes, &a->shape, &b->shape))
        return "shape";
    return a->root != b->root ? "root" : a->reduction != b->reduction ? "reduction" : NULL;
}

static bool steps_agree(const Comparison *comparison, const Step *a, const Step *b) {
    return !difference(comparison, a->event, b->event) && strcmp(a->context, b->context) == 0;
}

static void explain_origins(Finding *finding, const Event *a, const Event *b) {
    const Event *events[] = {a, b};
    for (int i = 0; b && a->dtype != b->dtype && i < COUNT_OF(events); i++)
        if (events[i]->origin)
            finding_note(finding, NOTE_ORIGIN, events[i]->origin->tree, "%s comes from %s",
                         dtype_name(events[i]->dtype), events[i]->origin_text);
}

/* ---- Within one rank: conditions on which ranks may disagree ------------------------------ */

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
    Finding *finding = other ? report(comparison->findings, CODE_COLLECTIVE_MISMATCH, inside->site,
                                      "one rank's %s can meet another's %s, because %s",
                                      describe(arena, inside), describe(arena, other), reason)
                             : report(comparison->findings, CODE_COLLECTIVE_MISMATCH, inside->site,
                                      "one rank's %s can wait for ever, because %s",
                                      describe(arena, inside), reason);
    finding_note(finding, NOTE_CAUSE, control->cause->tree, "ranks may disagree on this value");
    finding_note(finding, NOTE_RELATED, control->site->tree,
                 is_loop ? "it decides how often this loop runs" : "it decides this branch");
    if (other)
        finding_note(finding, NOTE_RELATED, other->site->tree,
                     "a rank that %s issues this %s instead",
                     is_loop ? "has left the loop" : "took the other path", describe(arena, other));
    finding_fix(finding,
                is_loop
                    ? "give every rank the same count, or move the collectives out of the loop"
                    : "issue the same collectives on both paths, or move them out of the branch");
    comparison->gave_up = true;
}

/* `a < b` is told by b - a, so that ranks may count from different starts. */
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

/* `control` is NULL if it makes no difference to them. */
static void append(Comparison *comparison, Steps *steps, Steps inner, const Event *control,
                   const char *path) {
    for (int i = 0; i < inner.count; i++) {
        Step step = inner.items[i];
        if (control)
            step =
                (Step){step.event,
                       arena_format(comparison->arena, "%s(%s)%s", path,
                                    condition_text(comparison, control->condition), step.context),
                       control};
        PUSH(comparison->arena, steps, step);
    }
}

static Steps flatten(Comparison *comparison, const Trace *trace, int *position);

static void flatten_branch(Comparison *comparison, const Trace *trace, const Event *control,
                           int *position, Steps *steps) {
    Steps taken = flatten(comparison, trace, position);
    Steps other = flatten(comparison, trace, position);
    int same = 0;
    while (same < taken.count && same < other.count &&
           steps_agree(comparison, &taken.items[same], &other.items[same]))
        same++;
    if (same == taken.count && same == other.count) {
        append(comparison, steps, taken, NULL, NULL);
    } else if (!control->cause) {
        append(comparison, steps, taken, control, "then");
        append(comparison, steps, other, control, "else");
    } else if (!comparison->gave_up) {
        bool in_both = same < taken.count && same < other.count;
        report_divergence(comparison, control,
                          (same < taken.count ? taken : other).items[same].event,
                          in_both ? other.items[same].event : next_collective(trace, *position));
    }
}

/* Reads up to the end of the region, and past the event that ends it. */
static Steps flatten(Comparison *comparison, const Trace *trace, int *position) {
    Steps steps = {0};
    while (*position < trace->events.count) {
        const Event *event = &trace->events.items[(*position)++];
        if (event->kind == EVENT_ELSE || event->kind == EVENT_END)
            break;
        if (event->kind == EVENT_IF) {
            flatten_branch(comparison, trace, event, position, &steps);
        } else if (event->kind == EVENT_LOOP) {
            PUSH(comparison->arena, &comparison->trips, event->trip);
            Steps body = flatten(comparison, trace, position);
            if (body.count && event->cause && !comparison->gave_up)
                report_divergence(comparison, event, body.items[0].event,
                                  next_collective(trace, *position));
            append(comparison, &steps, body, event, "loop");
            comparison->trips.count--;
        } else {
            PUSH(comparison->arena, &steps, (Step){event, ""});
        }
    }
    return steps;
}

static void check_even_shapes(Comparison *comparison, Steps steps) {
    for (int i = 0; i < steps.count; i++) {
        const Event *event = steps.items[i].event;
        if (!event->uneven)
            continue;
        Finding *finding = report(comparison->findings, CODE_COLLECTIVE_MISMATCH, event->site,
                                  "ranks may disagree on the shape of this %s",
                                  describe(comparison->arena, event));
        finding_note(finding, NOTE_CAUSE, event->uneven->tree, "ranks may disagree on this size");
        finding_fix(finding, "pad the tensor to a size that all ranks share");
    }
}

/* ---- Between ranks ------------------------------------------------------------------------ */

/* A rank, and how far it has got. */
typedef struct {
    int rank;
    Steps steps;
    int next;
} Progress;

static const Step *waiting_at(const Progress *progress) {
    return progress->next < progress->steps.count ? &progress->steps.items[progress->next] : NULL;
}

static bool comes_later(const Progress *progress, const Step *step) {
    for (int i = progress->next + 1; i < progress->steps.count; i++)
        if (!site_compare(progress->steps.items[i].event->site, step->event->site))
            return true;
    return false;
}

/* Whether `a` is the one at a collective inside the region where the two diverged. */
static bool is_astray(const Progress *a, const Progress *b) {
    const Step *first = waiting_at(a), *second = waiting_at(b);
    if (!first || !second)
        return first;
    bool a_will_catch_up = comes_later(a, second);
    if (a_will_catch_up != comes_later(b, first))
        return a_will_catch_up;
    return site_compare(first->event->site, second->event->site) <= 0;
}

static const char *detail(Arena *arena, const Event *event, const char *subject) {
    static const char *const reductions[] = {
        [DT_SUM] = "DT_SUM", [DT_MEAN] = "DT_MEAN", [DT_MAX] = "DT_MAX", [DT_MIN] = "DT_MIN"};
    Text text = {arena};
    text_put(&text, describe(arena, event));
    if (strcmp(subject, "root") == 0)
        text_format(&text, " from root %d", event->root);
    if (strcmp(subject, "reduction") == 0 && (unsigned)event->reduction < COUNT_OF(reductions))
        text_format(&text, " with %s", reductions[event->reduction]);
    if (strcmp(subject, "group") == 0)
        text_put(&text, event->group.count ? " among ranks" : " among all ranks");
    for (int i = 0; strcmp(subject, "group") == 0 && i < event->group.count; i++)
        text_format(&text, "%s %d", i ? "," : "", (int)event->group.items[i]);
    return text_string(&text);
}

static Finding *report_meeting(Comparison *comparison, const Progress *a, const Progress *b) {
    Arena *arena = comparison->arena;
    const Step *step = waiting_at(a), *other = waiting_at(b);
    const Event *event = step->event;
    if (!other)
        return report(comparison->findings, CODE_COLLECTIVE_MISMATCH, event->site,
                      "rank %d waits for ever in this %s, because rank %d never calls it", a->rank,
                      op_name(event->op), b->rank);
    const char *subject = difference(comparison, event, other->event);
    bool same_call = !site_compare(event->site, other->event->site);
    if (same_call && !subject)
        return report(comparison->findings, CODE_COLLECTIVE_MISMATCH, event->site,
                      "ranks %d and %d may call this %s a different number of times", a->rank,
                      b->rank, op_name(event->op));
    Finding *finding =
        report(comparison->findings, CODE_COLLECTIVE_MISMATCH, event->site,
               "ranks %s%s: rank %d's %s meets rank %d's %s",
               same_call ? "disagree on the " : "are out of step", same_call ? subject : "",
               a->rank, detail(arena, event, subject ? subject : ""), b->rank,
               detail(arena, other->event, subject ? subject : ""));
    if (!same_call)
        finding_note(finding, NOTE_RELATED, other->event->site->tree, "rank %d is here", b->rank);
    return finding;
}

static void report_ranks(Comparison *comparison, const Progress *a, const Progress *b) {
    if (!is_astray(a, b)) {
        const Progress *swapped = a;
        a = b;
        b = swapped;
    }
    const Step *step = waiting_at(a), *other = waiting_at(b);
    Finding *finding = report_meeting(comparison, a, b);
    if (step->event->cause)
        finding_note(finding, NOTE_CAUSE, step->event->cause->tree,
                     "ranks part ways because of this");
    bool same_call = other && !site_compare(step->event->site, other->event->site);
    if (other && step->event->op == other->event->op)
        explain_origins(finding, step->event, other->event);
    const Event *control = step->control ? step->control : other ? other->control : NULL;
    if (control && (!other || strcmp(step->context, other->context) != 0))
        finding_note(finding, NOTE_RELATED, control->site->tree,
                     "this is decided at run time, and not alike on both");
    finding_fix(finding, same_call
                             ? "make this call the same on every rank"
                             : "have every rank issue the same collectives, in the same order");
}

static int member_count(const Comparison *comparison, Ints group) {
    return group.count ? group.count : comparison->world_size;
}

static int member(Ints group, int index) {
    return group.count ? (int)group.items[index] : index;
}

/* The first of its group that is not at a collective for the same group, or -1. */
static int absent_member(const Comparison *comparison, const Progress *ranks, Ints group) {
    for (int i = 0; i < member_count(comparison, group); i++) {
        const Step *step = waiting_at(&ranks[member(group, i)]);
        if (!step || !same_group(step->event->group, group))
            return member(group, i);
    }
    return -1;
}

/* Two ranks whose calls fitted each other by luck, though one had a call more than the other.
 * That is no error in itself, but if one follows, this is where it began. */
typedef struct {
    bool happened;
    Progress first, second;
} Slip;

static void complete(Comparison *comparison, Progress *ranks, Ints group, Slip *slip) {
    const Progress *leader = &ranks[member(group, 0)];
    const Step *step = waiting_at(leader);
    for (int i = 1; i < member_count(comparison, group); i++) {
        const Progress *follower = &ranks[member(group, i)];
        const Step *other = waiting_at(follower);
        bool same_call = !site_compare(step->event->site, other->event->site);
        if (!same_call && !slip->happened &&
            (comes_later(leader, other) || comes_later(follower, step)))
            *slip = (Slip){true, *leader, *follower};
        if (steps_agree(comparison, step, other))
            continue;
        comparison->gave_up =
            !same_call || slip->happened || strcmp(step->context, other->context) != 0;
        report_ranks(comparison, slip->happened ? &slip->first : leader,
                     slip->happened ? &slip->second : follower);
        break;
    }
    for (int i = 0; i < member_count(comparison, group); i++)
        ranks[member(group, i)].next++;
}

/* Plays the ranks against each other, until all have finished or none can move. */
static void simulate(Comparison *comparison, Progress *ranks) {
    Slip slip = {0};
    for (bool moved = true; moved && !comparison->gave_up;) {
        moved = false;
        for (int rank = 0; rank < comparison->world_size && !comparison->gave_up; rank++) {
            const Step *step = waiting_at(&ranks[rank]);
            if (step && absent_member(comparison, ranks, step->event->group) < 0) {
                complete(comparison, ranks, step->event->group, &slip);
                moved = true;
            }
        }
    }
    for (int rank = 0; rank < comparison->world_size && !comparison->gave_up; rank++) {
        const Step *step = waiting_at(&ranks[rank]);
        if (!step)
            continue;
        const Progress *absent = &ranks[absent_member(comparison, ranks, step->event->group)];
        report_ranks(comparison, slip.happened ? &slip.first : &ranks[rank],
                     slip.happened ? &slip.second : absent);
        return;
    }
}

static bool has_member(Ints group, int rank) {
    bool found = !group.count;
    for (int i = 0; i < group.count; i++)
        found |= group.items[i] == rank;
    return found;
}

/* As in PyTorch, a call does nothing on a rank that is not in its group. */
static Steps own_steps(Comparison *comparison, Steps steps, int rank) {
    Steps own = {0};
    for (int i = 0; i < steps.count; i++)
        if (has_member(steps.items[i].event->group, rank))
            PUSH(comparison->arena, &own, steps.items[i]);
    return own;
}

static bool uses_groups(Steps steps) {
    for (int i = 0; i < steps.count; i++)
        if (steps.items[i].event->group.count)
            return true;
    return false;
}

void traces_compare(Findings *findings, Arena *scratch, SizePool *sizes, const Trace *const *traces,
                    int world_size) {
    Comparison comparison = {findings, scratch, sizes, world_size};
    for (int rank = 0; rank < world_size; rank++)
        if (traces[rank]->incomplete || world_size == 1)
            return;
    Map leaders = {scratch};
    Progress *distinct = NEW_ARRAY(scratch, Progress, world_size);
    int distinct_count = 0;
    bool has_groups = false;
    for (int rank = 0; rank < world_size && !comparison.gave_up; rank++) {
        if (map_get(&leaders, &traces[rank], sizeof *traces))
            continue;
        Progress *leader = &distinct[distinct_count++];
        *leader = (Progress){rank, flatten(&comparison, traces[rank], &(int){0})};
        map_put(&leaders, &traces[rank], sizeof *traces, leader);
        check_even_shapes(&comparison, leader->steps);
        has_groups |= uses_groups(leader->steps);
    }
    /* Where every collective is for all, one rank can stand for those that are like it. */
    if (!has_groups || comparison.gave_up) {
        comparison.world_size = distinct_count;
        simulate(&comparison, distinct);
        return;
    }
    Progress *ranks = NEW_ARRAY(scratch, Progress, world_size);
    for (int rank = 0; rank < world_size; rank++) {
        const Progress *leader = map_get(&leaders, &traces[rank], sizeof *traces);
        ranks[rank] = (Progress){rank, own_steps(&comparison, leader->steps, rank)};
    }
    simulate(&comparison, ranks);
}
