#include "analyzer/c/merge.h"

#include <stdlib.h>
#include <string.h>

#include "analyzer/silence.h"
#include "base/map.h"

enum { MAX_CALL_NOTES = 8, MAX_SUBJECTS = 8 };

typedef struct {
    const Finding *first;
    bool *holds; /* for each outcome */
    Strings subjects;
    Map known_subjects;
} Group;

/* ---- Where a finding holds ---------------------------------------------------------------- */

typedef struct {
    const GraphFindings *graph;
    Arena *arena;
    Strings names;       /* of the settings, in the order in which they were met */
    const char **values; /* by outcome, then by name; NULL where it was not met */
} Table;

static Table tabulate(const GraphFindings *graph, Arena *arena) {
    Table table = {graph, arena};
    Map columns = {arena};
    for (int pass = 0; pass < 2; pass++) {
        table.values = NEW_ARRAY(arena, const char *,
                                 (size_t)graph->outcomes.count *(size_t)table.names.count);
        for (int row = 0; row < graph->outcomes.count; row++) {
            const Configuration *configuration = &graph->outcomes.items[row].configuration;
            for (int i = 0; i < configuration->count; i++) {
                Setting setting = configuration->items[i];
                const int *column = map_get_string(&columns, setting.name);
                if (column && pass) {
                    table.values[row * table.names.count + *column] = setting.value;
                } else if (!column) {
                    map_put_string(&columns, setting.name,
                                   arena_copy(arena, &table.names.count, sizeof(int)));
                    PUSH(arena, &table.names, setting.name);
                }
            }
        }
    }
    return table;
}

/* A key for the row's values in the columns that matter. Equal values have equal pointers. */
static const char **project(const Table *table, int row, const bool *matters) {
    const char **values = NEW_ARRAY(table->arena, const char *, table->names.count);
    for (int i = 0; i < table->names.count; i++)
        values[i] = matters[i] ? table->values[row * table->names.count + i] : NULL;
    return values;
}

/* Whether rows that agree in the columns that matter, of the first `count`, have one answer. */
static bool determine(const Table *table, const bool *matters, int count, const bool *answers) {
    Map known = {table->arena};
    size_t length = (size_t)count * sizeof(char *);
    for (int row = 0; row < table->graph->outcomes.count; row++) {
        const char **key = project(table, row, matters);
        const bool *answer = map_get(&known, key, length);
        if (answer && *answer != answers[row])
            return false;
        map_put(&known, key, length, (void *)&answers[row]);
    }
    return true;
}

/* Whether the settings that matter predict the finding. A setting that only some configurations
 * have also needs the earlier ones that decide whether it exists. */
static bool suffice(const Table *table, const bool *holds, const bool *matters) {
    int rows = table->graph->outcomes.count, columns = table->names.count;
    bool *is_met = NEW_ARRAY(table->arena, bool, rows);
    bool suffices = determine(table, matters, columns, holds);
    for (int i = 0; i < columns && suffices; i++) {
        for (int row = 0; row < rows; row++)
            is_met[row] = table->values[row * columns + i];
        suffices = !matters[i] || determine(table, matters, i, is_met);
    }
    return suffices;
}

static void say_where_it_holds(const Table *table, const bool *holds, Diagnostic *diagnostic) {
    Arena *arena = table->graph->arena;
    if (!memchr(holds, false, (size_t)table->graph->outcomes.count))
        return;
    int count = table->names.count;
    bool *matters = NEW_ARRAY(arena, bool, count);
    memset(matters, true, (size_t)count);
    for (int i = count - 1; i >= 0; i--) {
        matters[i] = false;
        matters[i] = !suffice(table, holds, matters);
        arena_free(table->arena);
    }
    Map listed = {table->arena};
    for (int row = 0; row < table->graph->outcomes.count; row++) {
        const char **key = project(table, row, matters);
        if (map_get(&listed, key, (size_t)count * sizeof *key))
            continue;
        map_put(&listed, key, (size_t)count * sizeof *key, key);
        Configuration configuration = {0};
        for (int i = 0; i < count; i++)
            if (key[i])
                PUSH(arena, &configuration, (Setting){table->names.items[i], key[i]});
        if (configuration.count)
            PUSH(arena, holds[row] ? &diagnostic->when : &diagnostic->unless, configuration);
    }
}

/* ---- Groups ------------------------------------------------------------------------------- */

typedef struct {
    uintptr_t path, begin;
} Place;

static Place place_of(const Span *span) {
    return (Place){(uintptr_t)span->path, (uintptr_t)span->begin};
}

static void add_causes(Map *causes, Finding *error) {
    for (int i = 0; i < error->diagnostic.notes.count; i++) {
        const Note *note = &error->diagnostic.notes.items[i];
        Place place = place_of(&note->span);
        if (note->kind == NOTE_CAUSE)
            map_put(causes, &place, sizeof place, error);
    }
}

/* A cause gets one report, and an error says more than a warning. */
static bool causes_an_error(const Map *causes, const Finding *warning) {
    Place place = place_of(&warning->diagnostic.span);
    return map_get(causes, &place, sizeof place);
}

typedef struct {
    const GraphFindings *graph;
    Arena *arena;
    ARRAY(Group *) groups;
    Map by_place;
} Grouping;

static Group *group_of(Grouping *grouping, const Finding *finding) {
    const Span *span = &finding->diagnostic.span;
    const uintptr_t key[] = {finding->code, (uintptr_t)span->path, (uintptr_t)span->begin};
    Group *group = map_get(&grouping->by_place, key, sizeof key);
    if (group)
        return group;
    group = NEW(grouping->arena, Group);
    *group = (Group){finding, NEW_ARRAY(grouping->arena, bool, grouping->graph->outcomes.count),
                     .known_subjects = {grouping->arena}};
    map_put(&grouping->by_place, key, sizeof key, group);
    PUSH(grouping->arena, &grouping->groups, group);
    return group;
}

static void add_outcome(Grouping *grouping, int row) {
    const Findings *findings = grouping->graph->outcomes.items[row].findings;
    Map causes = {grouping->arena};
    for (Severity severity = SEVERITY_ERROR;; severity = SEVERITY_WARNING) {
        for (int i = 0; i < findings->all.count; i++) {
            Finding *finding = findings->all.items[i];
            if (finding->diagnostic.severity != severity ||
                (severity == SEVERITY_WARNING &&
                 (is_silenced(grouping->graph->sources, finding) ||
                  (finding->code == CODE_IMPLICIT_WIDENING && causes_an_error(&causes, finding)))))
                continue;
            Group *group = group_of(grouping, finding);
            if (severity == SEVERITY_ERROR && !group->holds[row])
                add_causes(&causes, finding);
            group->holds[row] = true;
            if (finding->subject && !map_get_string(&group->known_subjects, finding->subject)) {
                map_put_string(&group->known_subjects, finding->subject, group);
                PUSH(grouping->arena, &group->subjects, finding->subject);
            }
        }
        if (severity == SEVERITY_WARNING)
            break;
    }
}

static int compare_groups(const void *a, const void *b) {
    const Finding *first = (*(Group *const *)a)->first, *second = (*(Group *const *)b)->first;
    int order = site_compare(first->site, second->site);
    return order ? order : (int)first->code - (int)second->code;
}

static void add_call_stack(Finding *finding) {
    int count = 0;
    for (const Site *call = finding->site->caller; call && count < MAX_CALL_NOTES;
         call = call->caller, count++)
        finding_note(finding, NOTE_CALL, call, "called from %s", call->function);
}

static void list_other_subjects(const Group *group, Finding *finding) {
    if (group->subjects.count < 2)
        return;
    Text text = {finding->arena};
    for (int i = 1; i < group->subjects.count && i <= MAX_SUBJECTS; i++)
        text_format(&text, "%s\"%s\"", i > 1 ? ", " : "", group->subjects.items[i]);
    if (group->subjects.count - 1 > MAX_SUBJECTS)
        text_format(&text, " and %d more", group->subjects.count - 1 - MAX_SUBJECTS);
    finding_remark(finding, "This line also fails for %s", text_string(&text));
}

Diagnostics merge_findings(const GraphFindings *graph) {
    Arena *scratch = arena_child(graph->arena);
    Grouping grouping = {graph, scratch, .by_place = {scratch}};
    for (int row = 0; row < graph->outcomes.count; row++)
        add_outcome(&grouping, row);
    if (grouping.groups.count)
        qsort(grouping.groups.items, (size_t)grouping.groups.count, sizeof(Group *),
              compare_groups);

    Diagnostics diagnostics = {0};
    Table table = tabulate(graph, scratch);
    table.arena = arena_child(scratch);
    for (int i = 0; i < grouping.groups.count; i++) {
        const Group *group = grouping.groups.items[i];
        Finding finding = *group->first;
        explain_ineffective_comment(graph->sources, &finding);
        add_call_stack(&finding);
        list_other_subjects(group, &finding);
        finding.diagnostic.graph = graph->name;
        say_where_it_holds(&table, group->holds, &finding.diagnostic);
        arena_free(table.arena);
        PUSH(graph->arena, &diagnostics, finding.diagnostic);
    }
    arena_free(scratch);
    return diagnostics;
}
