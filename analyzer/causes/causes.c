/* A tracer goes on past each error, so one f32 input to a bf16 model is refused by every linear
 * layer: hundreds of findings, which the user wants to see as one. Each finding gets a key, and
 * those with equal keys are one diagnostic, which stands at the first and counts the others.
 *
 * An error's key is the root of the dtype that is out of place. A root is found by following
 * operands of the same dtype back, also through casts that only hand a dtype on:
 *
 *     x = input("x", f32)
 *     h = norm(x).to(x.dtype)      the root of h is x, not this cast
 *     q = linear(h, w_q)           refused; its key is x. The tracer goes on with some dtype
 *     k = linear(h, w_k)           refused; its key is x too
 *     q @ bias                     if the tracer's dtype for q is at fault, the key is that of q
 *
 * A root that is a weight stands for its whole group: see weight_groups.h. A warning's key, like
 * that of an error with no suspect, is its code and place. Last, the diagnostics of several
 * configurations are merged where their code, place and cause agree. */
#include "analyzer/causes/causes.h"

#include <stdlib.h>

#include "analyzer/causes/help.h"
#include "analyzer/silence.h"

enum { MAX_CALL_NOTES = 4 };

/* A finding, as a copy that may be changed. */
typedef struct {
    Finding finding;
    const Finding *original;
    const Hints *hints;
    int rank, index; /* which it is, in the order of finding */
    Blame blame;
    const char *key;
} Item;

typedef struct {
    Item *first;
    ARRAY(const Finding *) members;
    Map occurrences; /* the index of each, by place */
    bool *holds;     /* for each run */
} Group;

typedef ARRAY(Group *) Groups;

/* The grouping of one configuration's findings. */
typedef struct {
    Arena *arena;
    Model model;
    ARRAY(Item) items;
    Map keys_of_errors;     /* by Finding */
    Map error_keys, blamed; /* sets: of errors' keys, and of their causes' places */
    Map silenced;           /* a set of keys */
    Map *silenced_anywhere; /* the same, for all the configurations */
    Map by_key;
    Groups groups;
} Grouping;

static const char *place_key(Arena *arena, const Span *span) {
    const Location *start = &span->location;
    return arena_format(arena, "%d:%d-%d:%d %s", start->line, start->column, span->end_line,
                        span->end_column, start->file ? start->file : "");
}

static bool is_error(const Finding *finding) {
    return finding->diagnostic.severity == SEVERITY_ERROR;
}

/* ---- Collecting --------------------------------------------------------------------------- */

/* A tracer may translate one kernel into several ops (see Site.is_formula). The casts and squares
 * between those ops never happen in the framework, so they deserve no warning. */
static bool is_artifact_of_formula(const Finding *finding) {
    return (finding->code == CODE_PRECISION_ROUND_TRIP || finding->code == CODE_SQUARE_OVERFLOW) &&
           (finding->site->is_formula || finding->ends_in_formula);
}

#define COPY_ITEMS(arena, array)                                                             \
    ((array)->items =                                                                        \
         arena_copy(arena, (array)->items, (size_t)(array)->count * sizeof *(array)->items), \
     (array)->capacity = (array)->count)

static void collect(Grouping *grouping, const Findings *findings, const Hints *hints, int rank) {
    Arena *arena = grouping->arena;
    Map seen = {arena};
    for (int i = 0; i < findings->all.count; i++) {
        const Finding *finding = findings->all.items[i];
        /* A widening is found again at each output that it reaches. */
        const char *op = arena_format(arena, "%s %d %s", finding->diagnostic.code,
                                      finding->site->order, place_key(arena, finding->site->span));
        if (is_artifact_of_formula(finding) || map_get_string(&seen, op))
            continue;
        map_put_string(&seen, op, &seen);
        Item item = {*finding, finding, hints, rank, grouping->items.count};
        item.finding.arena = arena;
        COPY_ITEMS(arena, &item.finding.diagnostic.notes);
        COPY_ITEMS(arena, &item.finding.diagnostic.fixes);
        COPY_ITEMS(arena, &item.finding.diagnostic.remarks);
        PUSH(arena, &grouping->items, item);
    }
}

static int compare_items(const void *a, const void *b) {
    const Item *first = a, *second = b;
    int order = first->rank - second->rank;
    order = order ? order : first->finding.site->order - second->finding.site->order;
    return order ? order : first->index - second->index;
}

/* A finding between ranks may stand in the files of any of them. */
static const Hints *hints_of_world(Arena *arena, const BuilderRun *run) {
    Hints *world = arena_copy(arena, run->ranks.items[0]->hints, sizeof *world);
    for (int rank = 1; rank < run->ranks.count; rank++) {
        for (const Source *own = run->ranks.items[rank]->hints->sources; own; own = own->next) {
            Source *copy = arena_copy(arena, own, sizeof *own);
            copy->next = world->sources;
            world->sources = copy;
        }
    }
    return world;
}

static void collect_run(Grouping *grouping, const BuilderRun *run) {
    Arena *arena = grouping->arena;
    Hints *first = run->ranks.items[0]->hints;
    grouping->model = (Model){arena, hints_prevailing(first), weight_tree_new(arena)};
    for (int rank = 0; rank < run->ranks.count; rank++) {
        const Findings *findings = run->ranks.items[rank];
        for (int i = 0; i < findings->hints->declared.count; i++)
            weight_tree_add(&grouping->model.weights, findings->hints->declared.items[i]);
        collect(grouping, findings, findings->hints, rank);
    }
    if (run->between_ranks && run->between_ranks->all.count)
        collect(grouping, run->between_ranks, hints_of_world(arena, run), 0);
    if (grouping->items.count)
        qsort(grouping->items.items, (size_t)grouping->items.count, sizeof(Item), compare_items);
}

/* ---- Keys --------------------------------------------------------------------------------- */

/* The items of a list differ only in the numbers in their names. */
static const char *without_numbers(Arena *arena, const char *name) {
    Text text = {arena};
    while (*name) {
        size_t digits = *name == '.' ? strspn(name + 1, "0123456789") : 0;
        bool is_index = digits && (!name[1 + digits] || name[1 + digits] == '.');
        if (!is_index)
            text_append(&text, name, 1);
        name += is_index ? 1 + digits : 1;
    }
    return text_string(&text);
}

static const char *root_key(const Grouping *grouping, const Blame *blame) {
    Arena *arena = grouping->arena;
    const Origin *root = blame->root;
    if (blame->weight)
        return arena_format(arena, "weights %s %s", dtype_name(blame->weight->dtype),
                            weight_group(&grouping->model.weights, blame->weight));
    const char *inherited = map_get(&grouping->keys_of_errors, &root->failure, sizeof(Finding *));
    if (inherited)
        return inherited;
    const char *what = root->name       ? without_numbers(arena, root->name)
                       : root->site->op ? root->site->op
                                        : "";
    return arena_format(arena, "root %s %s", what, place_key(arena, root->site->span));
}

/* Mismatches of branches, loops and collectives are not grouped by their root. Each says something
 * of its own, such as which values of a branch differ. */
static bool is_of_one_op(const Finding *finding) {
    return finding->code != CODE_BRANCH_MISMATCH && finding->code != CODE_LOOP_MISMATCH &&
           finding->code != CODE_COLLECTIVE_MISMATCH;
}

static bool has_place(const Finding *finding) {
    return finding->site->span->location.line > 0;
}

/* Where the place is unknown, only the message tells one mistake from another. */
static const char *own_key(Arena *arena, const Finding *finding) {
    return arena_format(arena, "%s %s\n%s", finding->diagnostic.code,
                        place_key(arena, finding->site->span),
                        has_place(finding) ? "" : finding->diagnostic.message);
}

static void assign_key(Grouping *grouping, Item *item) {
    Finding *finding = &item->finding;
    item->blame = blame_of(&grouping->model, item->hints, finding);
    item->key = is_error(finding) && is_of_one_op(finding) && item->blame.root
                    ? root_key(grouping, &item->blame)
                    : own_key(grouping->arena, finding);
    if (!is_error(finding))
        return;
    blame_odd_weight_first(&grouping->model, item->hints, finding);
    map_put(&grouping->keys_of_errors, &item->original, sizeof(Finding *), (void *)item->key);
    map_put_string(&grouping->error_keys, item->key, item);
    for (int i = 0; i < finding->diagnostic.notes.count; i++) {
        const Note *note = &finding->diagnostic.notes.items[i];
        if (note->kind == NOTE_CAUSE)
            map_put_string(&grouping->blamed, place_key(grouping->arena, &note->span), item);
    }
}

/* ---- One configuration -------------------------------------------------------------------- */

/* A cause gets one report, and an error says more than a warning. */
static bool is_told_by_an_error(const Grouping *grouping, const Item *item) {
    if (item->finding.code != CODE_IMPLICIT_WIDENING)
        return false;
    return map_get_string(&grouping->blamed,
                          place_key(grouping->arena, item->finding.site->span)) ||
           (item->blame.root &&
            map_get_string(&grouping->error_keys, root_key(grouping, &item->blame)));
}

/* An error that only follows from a silenced one goes with it. */
static bool silence(Grouping *grouping, const Item *item) {
    bool follows_an_error = item->blame.root && item->blame.root->failure;
    if (!is_silenced(item->hints->sources, &item->finding) &&
        !(follows_an_error && map_get_string(&grouping->silenced, item->key)))
        return false;
    map_put_string(&grouping->silenced, item->key, (void *)item);
    map_put_string(grouping->silenced_anywhere, item->key, (void *)item);
    return true;
}

static bool is_of_two_dtypes(const Finding *finding) {
    return finding->code == CODE_OPERAND_MISMATCH || finding->code == CODE_NO_PROMOTION ||
           finding->code == CODE_IMPLICIT_WIDENING;
}

/* A submodule's dtype is the user's choice, though its weights are first read in a library. */
static bool is_library_warning(const Item *item) {
    const Diagnostic *diagnostic = &item->finding.diagnostic;
    if (is_error(&item->finding) || item->blame.submodule || item->finding.is_of_model_dtype ||
        !hints_in_library(item->hints, &diagnostic->span))
        return false;
    for (int i = 0; i < diagnostic->notes.count; i++)
        if (diagnostic->notes.items[i].kind == NOTE_CAUSE &&
            !hints_in_library(item->hints, &diagnostic->notes.items[i].span))
            return false;
    return true;
}

static void count_occurrence(Arena *arena, Group *group, Occurrence occurrence) {
    Diagnostic *diagnostic = &group->first->finding.diagnostic;
    const char *place = place_key(arena, &occurrence.span);
    const int *index = map_get_string(&group->occurrences, place);
    if (index) {
        diagnostic->occurrences.items[*index].count += occurrence.count;
        return;
    }
    map_put_string(&group->occurrences, place,
                   arena_copy(arena, &diagnostic->occurrences.count, sizeof(int)));
    PUSH(arena, &diagnostic->occurrences, occurrence);
}

static void add_to_group(Grouping *grouping, Item *item) {
    Arena *arena = grouping->arena;
    Finding *finding = &item->finding;
    if (!is_of_two_dtypes(finding))
        item->blame.submodule = NULL;
    finding->diagnostic.in_library = is_library_warning(item);
    const char *key = arena_format(arena, "%d %s", finding->diagnostic.in_library, item->key);
    Group *group = map_get_string(&grouping->by_key, key);
    if (!group) {
        group = arena_copy(arena, &(Group){item, .occurrences = {arena}}, sizeof *group);
        map_put_string(&grouping->by_key, key, group);
        PUSH(arena, &grouping->groups, group);
    }
    PUSH(arena, &group->members, finding);
    count_occurrence(arena, group, (Occurrence){*finding->site->span, finding->site->function, 1});
}

static bool wants_own_call(const Hints *hints, const Finding *finding) {
    return !finding->diagnostic.own_call && !finding->diagnostic.in_library &&
           hints_in_library(hints, finding->site->span);
}

/* The innermost calls, and the user's own if it lies further out than those. */
static void add_call_stack(const Hints *hints, Finding *finding) {
    bool has_own = !hints_in_library(hints, finding->site->span);
    int count = 0;
    for (const Site *call = finding->site->caller; call; call = call->caller, count++) {
        bool is_own = !hints_in_library(hints, call->span);
        if (count < MAX_CALL_NOTES || (is_own && !has_own))
            finding_note(finding, NOTE_CALL, call, "called from %s",
                         call->function ? call->function : "here");
        /* A line of generated code, which has no text, is no place to send the user to. */
        if (is_own && call->span->path && wants_own_call(hints, finding))
            finding->diagnostic.own_call = arena_copy(
                finding->arena, &(Note){NOTE_CALL, *call->span, "", call->function}, sizeof(Note));
        has_own |= is_own;
    }
}

static bool is_among_calls(const Site *site, const Site *call) {
    while (site && !span_equal(site->span, call->span))
        site = site->caller;
    return site != NULL;
}

/* A dtype that a library chose, as a Flax layer does, is for the user to change at its call. */
static void add_calls_of_origins(const Hints *hints, Finding *finding) {
    for (int i = 0; i < finding->suspects.count && !finding->diagnostic.in_library; i++) {
        const Suspect *suspect = &finding->suspects.items[i];
        const Site *call = suspect->origin->site;
        while (call && hints_in_library(hints, call->span))
            call = call->caller;
        if (suspect->note >= 0 && call && call != suspect->origin->site &&
            !is_among_calls(finding->site, call))
            finding_note(finding, NOTE_RELATED, call, "%s comes from inside this call",
                         dtype_name(suspect->edge->dtype));
    }
}

static void write_up(const Grouping *grouping, const Group *group) {
    Item *item = group->first;
    Finding *finding = &item->finding;
    if (item->blame.submodule)
        finding_note(finding, NOTE_RELATED, finding->site,
                     "the weights of %s are %s, and others are %s", item->blame.submodule,
                     dtype_name(item->blame.weight->dtype), dtype_name(grouping->model.prevailing));
    if (finding->cast)
        write_help(&(HelpRequest){&grouping->model, item->hints, finding, &item->blame,
                                  group->members.items, group->members.count});
    add_calls_of_origins(item->hints, finding);
    finding_remark_rank(finding, item->rank);
    explain_ineffective_comment(item->hints->sources, finding);
    add_call_stack(item->hints, finding);
}

static Groups group_run(Arena *arena, const BuilderRun *run, Map *silenced) {
    Grouping grouping = {arena,
                         .keys_of_errors = {arena},
                         .error_keys = {arena},
                         .blamed = {arena},
                         .silenced = {arena},
                         .silenced_anywhere = silenced,
                         .by_key = {arena}};
    collect_run(&grouping, run);
    Item *items = grouping.items.items;
    for (int i = 0; i < grouping.items.count; i++) {
        items[i].finding.diagnostic.graph = run->graph;
        assign_key(&grouping, &items[i]);
    }
    for (int i = 0; i < grouping.items.count; i++)
        if (!is_told_by_an_error(&grouping, &items[i]) && !silence(&grouping, &items[i]))
            add_to_group(&grouping, &items[i]);
    for (int i = 0; i < grouping.groups.count; i++)
        write_up(&grouping, grouping.groups.items[i]);
    return grouping.groups;
}

/* ---- Several configurations --------------------------------------------------------------- */

/* Many modules are called from one line, so for weights the place is not enough. */
static const char *key_across_runs(Arena *arena, const Item *item) {
    const Diagnostic *diagnostic = &item->finding.diagnostic;
    const char *cause = "";
    for (int i = diagnostic->notes.count - 1; i >= 0; i--)
        if (diagnostic->notes.items[i].kind == NOTE_CAUSE)
            cause = place_key(arena, &diagnostic->notes.items[i].span);
    return arena_format(arena, "%s %d %s\n%s\n%s", diagnostic->code, diagnostic->in_library,
                        place_key(arena, &diagnostic->span), cause,
                        item->blame.weight || !has_place(&item->finding) ? item->key : "");
}

static void merge_group(Map *known, Groups *merged, Group *group, int run, int run_count) {
    Arena *arena = known->arena;
    const char *key = key_across_runs(arena, group->first);
    Group *earlier = map_get_string(known, key);
    if (!earlier) {
        map_put_string(known, key, earlier = group);
        group->holds = NEW_ARRAY(arena, bool, run_count);
        PUSH(arena, merged, group);
    } else if (earlier->holds[run]) {
        const Diagnostic *diagnostic = &group->first->finding.diagnostic;
        for (int i = 0; i < diagnostic->occurrences.count; i++)
            count_occurrence(arena, earlier, diagnostic->occurrences.items[i]);
    }
    earlier->holds[run] = true;
}

Causes group_by_cause(Arena *arena, const BuilderRun *runs, int count) {
    Causes causes = {0};
    Map known = {arena}, silenced = {arena};
    Groups merged = {0};
    for (int run = 0; run < count; run++) {
        Groups groups = group_run(arena, &runs[run], &silenced);
        for (int i = 0; i < groups.count; i++)
            merge_group(&known, &merged, groups.items[i], run, count);
    }
    for (int i = 0; i < merged.count; i++) {
        const Group *group = merged.items[i];
        Diagnostic diagnostic = group->first->finding.diagnostic;
        for (int run = 0; count > 1 && run < count; run++)
            PUSH(arena, group->holds[run] ? &diagnostic.when : &diagnostic.unless,
                 runs[run].configuration);
        PUSH(arena, &causes.diagnostics, diagnostic);
    }
    causes.silenced = (int)silenced.count;
    return causes;
}
