#include "analyzer/typing/edge.h"

const Edge poisoned_edge = {.poisoned = true};

const Shape *edge_shape(const Edge *edge) {
    static const Shape scalar = {0};
    return edge->wire ? &edge->wire->node->shape : &scalar;
}

const char *edge_type(Arena *arena, const Edge *edge) {
    return type_string(arena, edge->dtype, edge_shape(edge));
}

bool shapes_may_agree(SizePool *sizes, const Shape *a, const Shape *b) {
    if (a->rank != b->rank)
        return false;
    for (int i = 0; i < a->rank; i++)
        if (size_proves_different(sizes, a->sizes[i], b->sizes[i]))
            return false;
    return true;
}
