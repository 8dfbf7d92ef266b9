#include "graph/unsupported.h"

#include <string.h>

#include "base/map.h"

/* NULL if the node can run. */
static const char *reason_of(Arena *arena, const Node *node) {
    if (node->op == OP_OPAQUE)
        return arena_format(arena, "\"%s\" has no definition", node->attributes.name);
    if (dtype_is_complex(node->dtype))
        return arena_format(arena, "complex dtypes such as %s are only checked",
                            dtype_name(node->dtype));
    return NULL;
}

UnsupportedList unsupported_find(Arena *arena, const Graph *const *graphs, int count) {
    UnsupportedList found = {0};
    Map listed = {arena};
    for (int rank = 0; rank < count; rank++) {
        for (int i = 0; i < graphs[rank]->nodes.count; i++) {
            const Node *node = graphs[rank]->nodes.items[i];
            Unsupported op = {node->location, reason_of(arena, node)};
            const char *key = op.reason ? unsupported_string(arena, op) : NULL;
            if (!key || map_get_string(&listed, key))
                continue;
            map_put_string(&listed, key, (void *)key);
            PUSH(arena, &found, op);
        }
    }
    return found;
}

const char *unsupported_string(Arena *arena, Unsupported op) {
    if (!op.location.file)
        return op.reason;
    return arena_format(arena, "%s:%d: %s", op.location.file, op.location.line, op.reason);
}

/* The folders of an installed library would take most of a message. */
static Unsupported without_folder(Unsupported op) {
    const char *slash = op.location.file ? strrchr(op.location.file, '/') : NULL;
    if (slash)
        op.location.file = slash + 1;
    return op;
}

Status unsupported_refuse(Arena *arena, const Graph *graph, Error *error) {
    enum { LIST_BYTES = sizeof error->message - 200 }; /* callers put words in front */
    UnsupportedList found = unsupported_find(arena, &graph, 1);
    if (!found.count)
        return DTYPEC_OK;
    Text list = {arena};
    for (int i = 0; i < found.count; i++) {
        const char *entry = unsupported_string(arena, without_folder(found.items[i]));
        if (i && list.length + strlen(entry) > LIST_BYTES) {
            text_format(&list, "; and %d more, which `dtypec run` lists", found.count - i);
            break;
        }
        text_format(&list, "%s%s", i ? "; " : "", entry);
    }
    return FAIL(error, DTYPEC_UNSUPPORTED, "%d op%s cannot run: %s", found.count,
                found.count == 1 ? "" : "s", text_string(&list));
}
