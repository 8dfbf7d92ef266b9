#include "analyzer/ranks/match.h"

#include <string.h>

#include "analyzer/ranks/record.h"
#include "analyzer/ranks/steps.h"

static void check_even_shapes(Comparison *comparison, Steps steps) {
    for (int i = 0; i < steps.count; i++) {
        const Event *event = steps.items[i].event;
        if (!event->uneven)
            continue;
        Finding *finding = report(comparison->findings, CODE_COLLECTIVE_MISMATCH, event->site,
                                  "ranks may disagree on the shape of this %s",
                                  event_describe(comparison->arena, event));
        finding_note(finding, NOTE_CAUSE, event->uneven, "ranks may disagree on this size");
        finding_fix(finding, "pad the tensor to a size that all ranks share");
    }
}

/* ---- Between ranks ------------------------------------------------------------------------ */

/* A rank, and how far it has got. */
typedef struct {
    int rank;
    Steps steps;
    int next;
    Map *last_at; /* its last Step at each site, once that has been asked for */
} Progress;

static const Step *waiting_at(const Progress *progress) {
    return progress->next < progress->steps.count ? &progress->steps.items[progress->next] : NULL;
}

/* The builders of different ranks have sites of their own, so these go by content. */
static const char *file_of(const Site *site) {
    return site->span->location.file ? site->span->location.file : "";
}

static bool is_same_place(const Site *a, const Site *b) {
    return a->span->begin == b->span->begin && strcmp(file_of(a), file_of(b)) == 0;
}

static bool is_same_call(const Step *first, const Step *second) {
    const Site *a = first->event->site, *b = second->event->site;
    for (; a && b && is_same_place(a, b); a = a->caller)
        b = b->caller;
    return !a && !b;
}

/* The same bytes for the sites of the same call. */
static void write_site_key(Text *key, const Site *site) {
    key->length = 0;
    for (; site; site = site->caller) {
        text_append(key, &site->span->begin, sizeof site->span->begin);
        text_append(key, file_of(site), strlen(file_of(site)) + 1);
    }
}

static bool comes_later(Comparison *comparison, Progress *progress, const Step *step) {
    Text *key = &comparison->site_key;
    if (!progress->last_at) {
        progress->last_at = arena_copy(comparison->arena, &(Map){comparison->arena}, sizeof(Map));
        for (int i = 0; i < progress->steps.count; i++) {
            write_site_key(key, progress->steps.items[i].event->site);
            map_put(progress->last_at, key->bytes, key->length, &progress->steps.items[i]);
        }
    }
    write_site_key(key, step->event->site);
    const Step *last = map_get(progress->last_at, key->bytes, key->length);
    return last && last - progress->steps.items > progress->next;
}

/* Whether `a` is the one at a collective inside the region where the two diverged. */
static bool has_extra_call(Comparison *comparison, Progress *a, Progress *b) {
    const Step *first = waiting_at(a), *second = waiting_at(b);
    if (!first || !second)
        return first;
    bool a_will_catch_up = comes_later(comparison, a, second);
    if (a_will_catch_up != comes_later(comparison, b, first))
        return a_will_catch_up;
    return site_compare(first->event->site, second->event->site) <= 0;
}

static const char *detail(Arena *arena, const Step *step, const char *subject) {
    static const char *const reductions[] = {
        [DT_SUM] = "DT_SUM", [DT_MEAN] = "DT_MEAN", [DT_MAX] = "DT_MAX", [DT_MIN] = "DT_MIN"};
    const Event *event = step->event;
    Ints group = step->group->ranks;
    Text text = {arena};
    text_put(&text, event_describe(arena, event));
    if (strcmp(subject, "root") == 0)
        text_format(&text, " from root %d", step->root);
    if (strcmp(subject, "reduction") == 0 && (unsigned)event->reduction < COUNT_OF(reductions))
        text_format(&text, " with %s", reductions[event->reduction]);
    if (strcmp(subject, "group") == 0)
        text_put(&text, group.count ? " among ranks" : " among all ranks");
    for (int i = 0; strcmp(subject, "group") == 0 && i < group.count; i++)
        text_format(&text, "%s %d", i ? "," : "", (int)group.items[i]);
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
    const char *subject = steps_difference(comparison, step, other);
    bool same_call = is_same_call(step, other);
    if (same_call && !subject)
        return report(comparison->findings, CODE_COLLECTIVE_MISMATCH, event->site,
                      "ranks %d and %d may call this %s a different number of times", a->rank,
                      b->rank, op_name(event->op));
    return report(comparison->findings, CODE_COLLECTIVE_MISMATCH, event->site,
                  "ranks %s%s: rank %d's %s meets rank %d's %s",
                  same_call ? "disagree on the " : "are out of step", same_call ? subject : "",
                  a->rank, detail(arena, step, subject ? subject : ""), b->rank,
                  detail(arena, other, subject ? subject : ""));
}

static int count_calls(const Progress *progress, const Step *call) {
    int count = 0;
    for (const Step *step = progress->steps.items, *end = step + progress->steps.count; step < end;
         step++)
        count += step->event->op == call->event->op && is_same_call(step, call);
    return count;
}

static const char *times(Arena *arena, int count) {
    static const char *const words[] = {"never", "once", "twice"};
    return count < COUNT_OF(words) ? words[count] : arena_format(arena, "%d times", count);
}

static int depth_of(const Site *site) {
    return site ? 1 + depth_of(site->caller) : 0;
}

/* The outermost call on the way to `site` that is not on the way to `other`, or else `site`. */
static const Site *parting_site(const Site *site, const Site *other) {
    const Site *parting = site;
    int excess = depth_of(site) - depth_of(other);
    for (; site && excess > 0; excess--)
        site = site->caller;
    for (; other && excess < 0; excess++)
        other = other->caller;
    for (; site && other; site = site->caller, other = other->caller)
        if (!is_same_place(site, other))
            parting = site;
    return parting;
}

/* A traced program took its branches and loops before the builder saw them. All that shows why its
 * ranks differ is a call that one makes more often than another. Say `main` calls `score` in a
 * loop, and then `log`, and each of those has a collective. If rank 0's in `score` meets rank 1's
 * in `log`, the cause is where `main` calls `score`. */
static void explain_unrolled(const Comparison *comparison, Finding *finding, const Progress *a,
                             const Progress *b) {
    const Step *suspects[] = {waiting_at(a), waiting_at(b)};
    const Progress *low = a->rank < b->rank ? a : b, *high = low == a ? b : a;
    for (int i = 0; i < COUNT_OF(suspects) && suspects[i]; i++) {
        int counts[] = {count_calls(low, suspects[i]), count_calls(high, suspects[i])};
        if (counts[0] == counts[1])
            continue;
        const Site *other = suspects[!i] ? suspects[!i]->event->site : NULL;
        finding_note(finding, NOTE_CAUSE, parting_site(suspects[i]->event->site, other),
                     "ranks part ways here: rank %d issues this %s %s, and rank %d %s", low->rank,
                     op_name(suspects[i]->event->op), times(comparison->arena, counts[0]),
                     high->rank, times(comparison->arena, counts[1]));
        return;
    }
}

static void report_ranks(Comparison *comparison, Progress *a, Progress *b) {
    if (!has_extra_call(comparison, a, b)) {
        Progress *swapped = a;
        a = b;
        b = swapped;
    }
    const Step *step = waiting_at(a), *other = waiting_at(b);
    Finding *finding = report_meeting(comparison, a, b);
    bool same_call = other && is_same_call(step, other);
    if (!step->event->cause)
        explain_unrolled(comparison, finding, a, b);
    if (other && !same_call)
        finding_note(finding, NOTE_RELATED, other->event->site, "rank %d is here", b->rank);
    if (step->event->cause)
        finding_note(finding, NOTE_CAUSE, step->event->cause, "ranks part ways because of this");
    if (other && step->event->op == other->event->op)
        explain_origins(finding, step->event, other->event);
    if (comparison->rank_query && !same_call)
        finding_note(finding, NOTE_ORIGIN, comparison->rank_query, "the rank is read here");
    const Event *control = step->region->outermost;
    if (!control && other)
        control = other->region->outermost;
    if (control && (!other || !steps_share_context(step, other)))
        finding_note(finding, NOTE_RELATED, control->site,
                     "this is decided at run time, and not alike on both");
    finding_fix(finding, same_call
                             ? "make this call the same on every rank"
                             : "have every rank issue the same collectives, in the same order");
}

static int member_count(const Comparison *comparison, const Group *group) {
    return group->ranks.count ? group->ranks.count : comparison->world_size;
}

static int member(const Group *group, int index) {
    return group->ranks.count ? (int)group->ranks.items[index] : index;
}

/* The first member that is not at one of the group's collectives. There must be one. */
static int absent_member(const Progress *ranks, const Group *group) {
    for (int i = 0;; i++) {
        const Step *step = waiting_at(&ranks[member(group, i)]);
        if (!step || step->group != group)
            return member(group, i);
    }
}

/* Two ranks whose calls fitted each other by luck, though one had a call more than the other.
 * That is no error in itself, but if one follows, this is where it began. */
typedef struct {
    bool happened;
    Progress first, second;
} Slip;

static void compare_members(Comparison *comparison, Progress *ranks, const Group *group,
                            Slip *slip) {
    Progress *leader = &ranks[member(group, 0)];
    const Step *step = waiting_at(leader);
    for (int i = 1; i < member_count(comparison, group); i++) {
        Progress *follower = &ranks[member(group, i)];
        const Step *other = waiting_at(follower);
        bool same_call = is_same_call(step, other);
        if (!same_call && !slip->happened &&
            (comes_later(comparison, leader, other) || comes_later(comparison, follower, step)))
            *slip = (Slip){true, *leader, *follower};
        if (steps_agree(comparison, step, other))
            continue;
        comparison->gave_up = !same_call || step->event->op != other->event->op || slip->happened ||
                              !steps_share_context(step, other);
        report_ranks(comparison, slip->happened ? &slip->first : leader,
                     slip->happened ? &slip->second : follower);
        return;
    }
}

typedef ARRAY(Group *) ReadyGroups;

static void arrive(Comparison *comparison, const Progress *progress, ReadyGroups *ready) {
    const Step *step = waiting_at(progress);
    if (step && ++step->group->waiting == member_count(comparison, step->group))
        PUSH(comparison->arena, ready, step->group);
}

/* Plays the ranks against each other, until all have finished or none can move. */
static void simulate(Comparison *comparison, Progress *ranks) {
    Slip slip = {0};
    ReadyGroups ready = {0};
    for (int rank = 0; rank < comparison->world_size; rank++)
        arrive(comparison, &ranks[rank], &ready);
    for (int done = 0; done < ready.count && !comparison->gave_up; done++) {
        Group *group = ready.items[done];
        compare_members(comparison, ranks, group, &slip);
        group->waiting = 0;
        for (int i = 0; i < member_count(comparison, group); i++) {
            ranks[member(group, i)].next++;
            arrive(comparison, &ranks[member(group, i)], &ready);
        }
    }
    for (int rank = 0; rank < comparison->world_size && !comparison->gave_up; rank++) {
        const Step *step = waiting_at(&ranks[rank]);
        if (!step)
            continue;
        report_ranks(comparison, slip.happened ? &slip.first : &ranks[rank],
                     slip.happened ? &slip.second : &ranks[absent_member(ranks, step->group)]);
        return;
    }
}

/* As in PyTorch, a call does nothing on a rank that is not in its group. */
static Steps own_steps(Comparison *comparison, Steps steps, int rank) {
    int count = 0;
    for (int i = 0; i < steps.count; i++)
        count += group_has(steps.items[i].group, rank);
    if (count == steps.count)
        return steps;
    Steps own = {0};
    for (int i = 0; i < steps.count; i++)
        if (group_has(steps.items[i].group, rank))
            PUSH(comparison->arena, &own, steps.items[i]);
    return own;
}

/* What the ranks that share a trace have in common. */
typedef struct {
    Steps steps;
    bool groups_vary; /* and so each has steps of its own */
} RankClass;

static RankClass classify(Comparison *comparison, const Trace *trace, int leader,
                          bool *has_groups) {
    RankClass class = {steps_of(comparison, trace, leader)};
    check_even_shapes(comparison, class.steps);
    for (int i = 0; i < trace->events.count; i++) {
        const GroupFormula *group = trace->events.items[i].group;
        class.groups_vary |= group && group_formula_cost(group);
    }
    *has_groups |= class.groups_vary;
    for (int i = 0; i < class.steps.count; i++)
        *has_groups |= class.steps.items[i].group->ranks.count > 0;
    return class;
}

void match_collectives(Findings *findings, Arena *scratch, SizePool *sizes,
                       const Trace *const *traces, Groups *groups) {
    int world_size = groups->world_size;
    Comparison comparison = {findings, scratch, sizes, groups, world_size, {scratch}, {scratch}};
    for (int rank = 0; rank < world_size; rank++) {
        if (traces[rank]->incomplete || world_size == 1)
            return;
        if (!comparison.rank_query)
            comparison.rank_query = traces[rank]->rank_query;
    }
    Map classes = {scratch};
    ARRAY(Progress) leaders = {0};
    bool has_groups = false;
    for (int rank = 0; rank < world_size && !comparison.gave_up; rank++) {
        if (map_get(&classes, &traces[rank], sizeof *traces))
            continue;
        RankClass class = classify(&comparison, traces[rank], rank, &has_groups);
        map_put(&classes, &traces[rank], sizeof *traces, arena_copy(scratch, &class, sizeof class));
        PUSH(scratch, &leaders, (Progress){rank, class.steps});
    }
    if (comparison.gave_up)
        return;
    /* Where every collective is for all, one rank can stand for those that are like it. */
    if (!has_groups) {
        comparison.world_size = leaders.count;
        simulate(&comparison, leaders.items);
        return;
    }
    Progress *ranks = NEW_ARRAY(scratch, Progress, world_size);
    for (int rank = 0; rank < world_size; rank++) {
        const RankClass *class = map_get(&classes, &traces[rank], sizeof *traces);
        Steps steps = class->groups_vary ? steps_of(&comparison, traces[rank], rank) : class->steps;
        ranks[rank] = (Progress){rank, own_steps(&comparison, steps, rank)};
    }
    simulate(&comparison, ranks);
}
