#include "report/picture.h"

#include <ctype.h>
#include <string.h>

enum { MAX_CLUSTER_DEPTH = 12 };

/* ---- Looks -------------------------------------------------------------------------------- */

static bool is_view(const Node *node) {
    return op_traits(node->op)->family == FAMILY_VIEW;
}

static const char *scope_of(const Node *node) {
    return node->scope ? node->scope : "";
}

static bool is_line(const Picture *picture, const Node *node) {
    if (node->op == OP_CAST || is_view(node))
        return picture->figures[node->operands[0]->id].look == LOOK_LINE;
    return node->op == OP_PARAM || (node->op == OP_FULL && !node->shape.rank);
}

static void choose_look(Picture *picture, const Node *node, bool unfold) {
    Figure *figure = &picture->figures[node->id];
    Op op = node->op;
    if (op == OP_ELSE || op == OP_END_IF || op == OP_LOOP || op == OP_END_LOOP || op == OP_NEXT) {
        figure->look = LOOK_HIDDEN;
    } else if (!unfold && !figure->on_path && !figure->is_culprit && is_line(picture, node)) {
        figure->look = LOOK_LINE;
    } else if (!unfold && is_view(node) && is_view(node->operands[0])) {
        Figure *operand = &picture->figures[node->operands[0]->id];
        if (operand->look == LOOK_BOX && operand->users == 1 && !operand->is_cause &&
            !operand->is_culprit && strcmp(scope_of(node), scope_of(node->operands[0])) == 0)
            operand->look = LOOK_JOINED;
    }
}

/* ---- Layers that are alike ---------------------------------------------------------------- */

/* "h.3" and "h.4", or "block9" and "block10". */
static bool are_of_one_series(const char *a, const char *b) {
    size_t length = strlen(a);
    while (length && isdigit((unsigned char)a[length - 1]))
        length--;
    return strncmp(a, b, length) == 0 && !b[length + strspn(b + length, "0123456789")];
}

/* An operand's place in its layer, or -1 if it comes from outside, or -2 if it is absent. */
static int place_of(const Node *operand, const Cluster *layer) {
    return !operand ? -2 : operand->id < layer->begin ? -1 : operand->id - layer->begin;
}

static bool have_one_type(const Node *a, const Node *b) {
    return a->dtype == b->dtype && shape_identical(&a->shape, &b->shape);
}

static bool look_alike(const Picture *picture, const Cluster *a, const Cluster *b, int place) {
    const Node *first = picture->nodes[a->begin + place],
               *second = picture->nodes[b->begin + place];
    const Figure *one = &picture->figures[first->id], *other = &picture->figures[second->id];
    if (first->op != second->op || !have_one_type(first, second) ||
        first->operand_count != second->operand_count || one->look != other->look ||
        one->on_path != other->on_path || one->is_cause != other->is_cause || one->is_culprit ||
        other->is_culprit)
        return false;
    for (int i = 0; i < first->operand_count; i++)
        if (place_of(first->operands[i], a) != place_of(second->operands[i], b) ||
            (first->operands[i] && !have_one_type(first->operands[i], second->operands[i])))
            return false;
    return true;
}

static bool is_repeat(const Picture *picture, const Cluster *layer, const Cluster *next) {
    if (layer->repeats_end != next->begin || layer->end - layer->begin != next->end - next->begin ||
        !are_of_one_series(layer->scope, next->scope))
        return false;
    for (int place = 0; place < layer->end - layer->begin; place++)
        if (!look_alike(picture, layer, next, place))
            return false;
    return true;
}

static void fold_into(Picture *picture, Cluster *layer, const Cluster *repeat) {
    for (int id = repeat->begin; id < repeat->end; id++) {
        picture->figures[id].drawn_as =
            picture->figures[layer->begin + id - repeat->begin].drawn_as;
        picture->figures[id].folded_into = layer;
    }
    layer->repeats++;
    layer->last_scope = repeat->scope;
    layer->repeats_end = repeat->end;
}

/* ---- Clusters ----------------------------------------------------------------------------- */

typedef struct {
    Picture *picture;
    Map scopes; /* those that have nodes of their own */
    bool unfold;
} Folder;

/* Nested scopes are joined by dots, but one scope's name may have dots too. So a scope ends at a
 * dot only if some node stands in it, or if it has a number, as a layer has. */
static const char *next_scope(const Folder *folder, const char *outer, const char *scope) {
    size_t length = strlen(outer);
    do
        length += 1 + strcspn(scope + length + 1, ".");
    while (scope[length] && !isdigit((unsigned char)scope[length - 1]) &&
           !map_get(&folder->scopes, scope, length));
    return arena_string(folder->picture->arena, scope, length);
}

static bool lies_in(const Node *node, const char *scope) {
    size_t length = strlen(scope);
    const char *own = scope_of(node);
    return strncmp(own, scope, length) == 0 && (!own[length] || own[length] == '.');
}

static void divide(const Folder *folder, Cluster *cluster, int depth) {
    Picture *picture = folder->picture;
    Cluster *previous = NULL;
    for (int id = cluster->begin; id < cluster->end && depth < MAX_CLUSTER_DEPTH;) {
        const char *scope = scope_of(picture->nodes[id]);
        if (strlen(scope) <= strlen(cluster->scope)) {
            id++;
            continue;
        }
        Cluster *child = NEW(picture->arena, Cluster);
        *child = (Cluster){next_scope(folder, cluster->scope, scope), id};
        while (id < cluster->end && lies_in(picture->nodes[id], child->scope))
            id++;
        child->end = child->repeats_end = id;
        if (!folder->unfold && previous && is_repeat(picture, previous, child)) {
            fold_into(picture, previous, child);
            continue;
        }
        divide(folder, child, depth + 1);
        PUSH(picture->arena, &cluster->children, child);
        previous = child;
    }
}

void picture_fold(Picture *picture, bool unfold) {
    Folder folder = {picture, {picture->arena}, unfold};
    for (int id = 0; id < picture->count; id++) {
        const char *scope = scope_of(picture->nodes[id]);
        map_put(&folder.scopes, scope, strlen(scope), picture);
        choose_look(picture, picture->nodes[id], unfold);
        picture->figures[id].drawn_as = id;
    }
    picture->root = (Cluster){"", 0, picture->count};
    divide(&folder, &picture->root, 0);
}
