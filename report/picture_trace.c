/* A diagnostic knows places in the source, not nodes. Its cause is the nodes made at that place,
 * and its operands are the located types inside its span. */
#include "report/picture.h"

#include <string.h>

#include "analyzer/codes.h"

enum { MAX_CALLOUTS = 16, MAX_CULPRITS = 8 };

static bool is_part_of(const Configuration *part, const Configuration *whole) {
    for (int i = 0; i < part->count; i++) {
        bool found = false;
        for (int j = 0; j < whole->count; j++)
            found |= strcmp(part->items[i].name, whole->items[j].name) == 0 &&
                     strcmp(part->items[i].value, whole->items[j].value) == 0;
        if (!found)
            return false;
    }
    return true;
}

static bool holds_in(const Diagnostic *diagnostic, const Variant *variant) {
    bool holds = !diagnostic->when.count;
    for (int i = 0; i < diagnostic->when.count; i++)
        holds |= is_part_of(&diagnostic->when.items[i], &variant->configuration);
    return holds && diagnostic->graph && strcmp(diagnostic->graph, variant->name) == 0;
}

static bool same_place(Location a, Location b) {
    return a.line == b.line && a.column == b.column && a.file && b.file && !strcmp(a.file, b.file);
}

static bool encloses(const Span *outer, const Span *inner) {
    return outer->path && inner->path && outer->begin <= inner->begin && inner->end <= outer->end &&
           strcmp(outer->path, inner->path) == 0;
}

static bool is_cause(const Diagnostic *diagnostic, const Node *node) {
    for (int i = 0; i < diagnostic->notes.count; i++)
        if (diagnostic->notes.items[i].kind == NOTE_CAUSE &&
            same_place(diagnostic->notes.items[i].span.location, node->location))
            return true;
    return false;
}

/* For each node, whether it is a cause or is computed from one. */
static bool *find_tainted(const Picture *picture, const Diagnostic *diagnostic) {
    bool *tainted = NEW_ARRAY(picture->arena, bool, picture->count);
    for (int id = 0; id < picture->count; id++) {
        const Node *node = picture->nodes[id];
        tainted[id] = is_cause(diagnostic, node);
        for (int i = 0; i < node->operand_count; i++)
            tainted[id] |= node->operands[i] && tainted[node->operands[i]->id];
    }
    return tainted;
}

/* ---- Culprits ----------------------------------------------------------------------------- */

static bool is_in_same_call(const Diagnostic *diagnostic, const LocatedType *located) {
    for (int i = 0; i < diagnostic->notes.count; i++)
        if (diagnostic->notes.items[i].kind == NOTE_CALL)
            return located->call &&
                   same_place(located->call->location, diagnostic->notes.items[i].span.location);
    return true;
}

static bool agrees_with_labels(const Diagnostic *diagnostic, const LocatedType *located) {
    for (int i = 0; i < diagnostic->labels.count; i++) {
        const Label *label = &diagnostic->labels.items[i];
        DType dtype = dtype_parse(label->text);
        if (dtype && encloses(&label->span, located->span) && encloses(located->span, &label->span))
            return dtype == located->dtype;
    }
    return true;
}

typedef ARRAY(const LocatedType *) Suspects;

/* Whether the op was refused. A warning's was not, even under -Werror. */
static bool is_failure(const Diagnostic *diagnostic) {
    Code code;
    return code_find(diagnostic->code, &code) && code_traits(code)->severity == SEVERITY_ERROR;
}

/* An op that failed has no node, though one from a layer where it passed may be located there. */
static Suspects find_suspects(const Picture *picture, const Diagnostic *diagnostic) {
    bool failed = is_failure(diagnostic);
    Suspects suspects = {0};
    for (int i = 0; i < picture->variant->located_types.count; i++) {
        const LocatedType *located = &picture->variant->located_types.items[i];
        if (located->kind == LOCATED_VALUE && located->node >= 0 &&
            encloses(&diagnostic->span, located->span) &&
            !(failed && encloses(located->span, &diagnostic->span)) &&
            is_in_same_call(diagnostic, located) && agrees_with_labels(diagnostic, located))
            PUSH(picture->arena, &suspects, located);
    }
    return suspects;
}

static bool is_subexpression(const Suspects *suspects, const Span *span) {
    for (int i = 0; i < suspects->count; i++)
        if (encloses(suspects->items[i]->span, span) && !encloses(span, suspects->items[i]->span))
            return true;
    return false;
}

/* A refused op leaves its operands with no users, unless something else uses them too. */
static bool is_dead_end(const Picture *picture, int id) {
    const Node *node = picture->nodes[id];
    return !picture->figures[id].users && node->dtype && op_traits(node->op)->family != FAMILY_SINK;
}

/* A place has one node for each of its types, so the node may be that of another layer. It is taken
 * if it is a dead end, or failing that if the cause leads to it. */
static void find_operands(const Picture *picture, const bool *tainted, Callout *callout) {
    Suspects suspects = find_suspects(picture, callout->diagnostic);
    Map taken = {picture->arena};
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < suspects.count; i++) {
            const LocatedType *suspect = suspects.items[i];
            int place[] = {suspect->span->begin, suspect->span->end};
            bool believed = pass ? tainted[suspect->node] : is_dead_end(picture, suspect->node);
            if (!believed || map_get(&taken, place, sizeof place) ||
                is_subexpression(&suspects, suspect->span))
                continue;
            map_put(&taken, place, sizeof place, callout);
            PUSH(picture->arena, &callout->culprits, suspect->node);
        }
    }
}

/* A finding with no operands in sight, such as one on an `if`, gets what was made at its own place
 * and the dead ends that its cause leads to. */
static void find_culprits(const Picture *picture, const bool *tainted, Callout *callout) {
    find_operands(picture, tainted, callout);
    if (callout->culprits.count)
        return;
    for (int id = 0; id < picture->count && !callout->culprits.count; id++)
        if (same_place(picture->nodes[id]->location, callout->diagnostic->span.location))
            PUSH(picture->arena, &callout->culprits, id);
    for (int id = 0; id < picture->count && callout->culprits.count < MAX_CULPRITS; id++)
        if (tainted[id] && is_dead_end(picture, id) && is_failure(callout->diagnostic))
            PUSH(picture->arena, &callout->culprits, id);
}

/* ---- Paths -------------------------------------------------------------------------------- */

/* Back from the culprits, as far as the nearest cause on each way. */
static void mark_paths(Picture *picture, const bool *tainted, const Callout *callout) {
    bool *reached = NEW_ARRAY(picture->arena, bool, picture->count);
    for (int i = 0; i < callout->culprits.count; i++) {
        int id = callout->culprits.items[i];
        reached[id] = picture->figures[id].is_culprit = true;
    }
    for (int id = picture->count - 1; id >= 0; id--) {
        const Node *node = picture->nodes[id];
        if (!reached[id] || !tainted[id])
            continue;
        picture->figures[id].on_path = true;
        if (is_cause(callout->diagnostic, node)) {
            picture->figures[id].is_cause = true;
            continue;
        }
        for (int i = 0; i < node->operand_count; i++)
            if (node->operands[i])
                reached[node->operands[i]->id] = true;
    }
}

const Variant *picture_choose(const Analysis *analysis, const Diagnostics *diagnostics) {
    const Variant *first = analysis->variants.items, *end = first + analysis->variants.count;
    for (const Variant *variant = first; variant < end; variant++)
        if (variant->failed)
            return variant;
    for (const Variant *variant = first; variant < end; variant++)
        for (int i = 0; i < diagnostics->count; i++)
            if (holds_in(&diagnostics->items[i], variant))
                return variant;
    return first;
}

void picture_trace(Picture *picture, const Diagnostics *diagnostics) {
    for (int i = 0; i < diagnostics->count && picture->callouts.count < MAX_CALLOUTS; i++) {
        Callout callout = {&diagnostics->items[i]};
        if (!holds_in(callout.diagnostic, picture->variant))
            continue;
        const bool *tainted = find_tainted(picture, callout.diagnostic);
        find_culprits(picture, tainted, &callout);
        mark_paths(picture, tainted, &callout);
        PUSH(picture->arena, &picture->callouts, callout);
    }
}
