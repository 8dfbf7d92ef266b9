#include "graph/graph.h"

const Size *shape_count(SizePool *sizes, const Shape *shape) {
    const Size *count = size_constant(sizes, 1);
    for (int i = 0; i < shape->rank; i++)
        count = size_multiply(sizes, count, shape->sizes[i]);
    return count;
}

bool shape_identical(const Shape *a, const Shape *b) {
    if (a->rank != b->rank)
        return false;
    for (int i = 0; i < a->rank; i++)
        if (a->sizes[i] != b->sizes[i])
            return false;
    return true;
}

void shape_print(Text *text, const Shape *shape) {
    text_put(text, "[");
    for (int i = 0; i < shape->rank; i++) {
        text_put(text, i ? ", " : "");
        size_print(text, shape->sizes[i]);
    }
    text_put(text, "]");
}

const char *type_string(Arena *arena, DType dtype, const Shape *shape) {
    Text text = {arena};
    text_put(&text, dtype_name(dtype));
    shape_print(&text, shape);
    return text_string(&text);
}
