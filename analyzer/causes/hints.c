#include "analyzer/causes/hints.h"

#include <ctype.h>

Hints *hints_new(Arena *arena) {
    Hints hints = {
        arena,
        .libraries = {arena},
        .model = weight_tree_new(arena),
        .weights = {arena},
        .by_edge = {arena},
        .by_root = {arena},
        .known_modules = {arena},
    };
    return arena_copy(arena, &hints, sizeof hints);
}

static const char *keep(const Hints *hints, const char *string) {
    return arena_string(hints->arena, string, strlen(string));
}

/* ---- The model ---------------------------------------------------------------------------- */

static void list_weight(Hints *hints, const Weight *weight) {
    map_put_string(&hints->weights, weight->names.items[0], (void *)weight);
    weight_tree_add(&hints->model, weight);
    hints->model_dtype = DT_NO_DTYPE;
}

/* NULL unless it is a float. */
static Weight *add_weight(Hints *hints, const char *const *names, int count, DType dtype,
                          int rank) {
    Weight *weight = map_get_string(&hints->weights, names[0]);
    if (weight || !dtype_is_float(dtype))
        return weight;
    weight = NEW(hints->arena, Weight);
    *weight = (Weight){.dtype = dtype, .rank = rank};
    PUSH(hints->arena, &weight->names, keep(hints, names[0]));
    for (int i = 1; i < count; i++)
        PUSH(hints->arena, &weight->names, keep(hints, names[i]));
    list_weight(hints, weight);
    return weight;
}

void hints_add_weight(Hints *hints, const char *const *names, int count, DType dtype, int rank) {
    Weight *weight = add_weight(hints, names, count, dtype, rank);
    if (weight)
        weight->is_hinted = true;
}

static DTypeSet input_dtypes(const Hints *hints) {
    return hints->hinted_inputs | hints->graph.inputs;
}

static void add_input(Hints *hints, DTypeSet *inputs, DType dtype) {
    if (!(input_dtypes(hints) & dtype_set_of(dtype)))
        hints->model_dtype = DT_NO_DTYPE;
    *inputs |= dtype_set_of(dtype);
}

void hints_add_input(Hints *hints, DType dtype) {
    add_input(hints, &hints->hinted_inputs, dtype);
}

static void weigh_input(Hints *hints, const Edge *edge) {
    const Shape *shape = edge_shape(edge);
    int64_t count = 1;
    for (int i = 0; i < shape->rank; i++)
        if (size_is_constant(shape->sizes[i]) &&
            __builtin_mul_overflow(count, shape->sizes[i]->constant, &count))
            count = INT64_MAX;
    if (!hints->graph.largest_input.dtype || count > hints->graph.largest_input.count) {
        hints->graph.largest_input.dtype = edge->dtype;
        hints->graph.largest_input.count = count;
    }
}

/* In C, every parameter is a weight, and in JAX every input is. A tracer of another framework lists
 * the weights beforehand, because it also declares captured tensors as parameters. */
void hints_declare(Hints *hints, const Origin *origin, const Edge *edge) {
    Dialect dialect = origin->site->dialect;
    bool is_input = origin->op == OP_INPUT;
    if (!dtype_is_float(edge->dtype) || (dialect == DIALECT_JAX && !is_input))
        return;
    if (dialect == DIALECT_JAX) {
        weigh_input(hints, edge);
    } else if (is_input) {
        add_input(hints, &hints->graph.inputs, edge->dtype);
        return;
    }
    if (dialect == DIALECT_JAX || dialect == DIALECT_C)
        (void)add_weight(hints, &origin->name, 1, edge->dtype, edge_shape(edge)->rank);
    const Weight *weight = hints_weight(hints, origin);
    if (weight)
        PUSH(hints->arena, &hints->declared, weight);
}

static DType only_float(DTypeSet dtypes) {
    DType found = DT_NO_DTYPE;
    for (int dtype = DT_BOOL; dtype < DTYPE_COUNT; dtype++) {
        if (!dtype_is_float(dtype) || !(dtypes & dtype_set_of(dtype)))
            continue;
        if (found)
            return DT_NO_DTYPE;
        found = dtype;
    }
    return found;
}

DType hints_model_dtype(Hints *hints) {
    if (hints->graph.largest_input.dtype)
        return hints->graph.largest_input.dtype;
    if (!hints->model.weights.count)
        return only_float(input_dtypes(hints));
    if (!hints->model_dtype)
        hints->model_dtype = weight_tree_prevailing(&hints->model, input_dtypes(hints));
    return hints->model_dtype;
}

DType hints_prevailing(Hints *hints) {
    DType dtype = hints->graph.autocast ? hints->graph.autocast : hints_model_dtype(hints);
    return dtype ? dtype : DT_F32;
}

const Weight *hints_weight(const Hints *hints, const Origin *origin) {
    Op op = origin->site->dialect == DIALECT_JAX ? OP_INPUT : OP_PARAM;
    return origin->op == op && origin->name ? map_get_string(&hints->weights, origin->name) : NULL;
}

/* ---- Rewinding ---------------------------------------------------------------------------- */

HintsMark hints_mark(const Hints *hints) {
    return (HintsMark){hints->graph, hints->model.weights.count, hints->declared.count,
                       hints->promotions.count};
}

/* A weight cannot be taken out of the tree's tallies, so the tree is built again. */
static void forget_declared_weights(Hints *hints, int first) {
    WeightTree old = hints->model;
    bool has_any = false;
    for (int i = first; i < old.weights.count; i++)
        has_any |= !old.weights.items[i]->is_hinted;
    if (!has_any)
        return;
    hints->model = weight_tree_new(hints->arena);
    hints->weights = (Map){hints->arena};
    hints->model_dtype = DT_NO_DTYPE;
    for (int i = 0; i < old.weights.count; i++)
        if (i < first || old.weights.items[i]->is_hinted)
            list_weight(hints, old.weights.items[i]);
}

void hints_rewind(Hints *hints, const HintsMark *mark) {
    forget_declared_weights(hints, mark->weights);
    if (hints->graph.inputs != mark->graph.inputs)
        hints->model_dtype = DT_NO_DTYPE;
    hints->graph = mark->graph;
    hints->declared.count = mark->declared;
    hints->promotions.count = mark->promotions;
}

/* ---- The user's code ---------------------------------------------------------------------- */

typedef struct {
    uintptr_t file, begin, end, subject, dtype, needs_precision;
} NameKey;

static NameKey key_of(const Site *site, const void *subject, DType dtype) {
    const Span *span = site->span;
    return (NameKey){(uintptr_t)span->location.file, (uintptr_t)span->begin, (uintptr_t)span->end,
                     (uintptr_t)subject, dtype};
}

/* Edges share a key if they have one dtype from one root, so that a cast of one may fix the other.
 * An angle and its sine do not, since only the sine may be narrowed. */
static NameKey same_root_key(const Site *site, const Edge *edge) {
    NameKey key = key_of(site, edge_root(edge), edge->dtype);
    key.needs_precision = edge->lineage.needs_precision;
    return key;
}

static void add_name(Map *names, NameKey key, const char *text) {
    Strings *known = map_get(names, &key, sizeof key);
    if (!known)
        map_put(names, &key, sizeof key, known = NEW(names->arena, Strings));
    for (int i = 0; i < known->count; i++)
        if (strcmp(known->items[i], text) == 0)
            return;
    PUSH(names->arena, known, arena_string(names->arena, text, strlen(text)));
}

static Strings find_names(const Map *names, NameKey key) {
    const Strings *known = map_get(names, &key, sizeof key);
    return known ? *known : (Strings){0};
}

void hints_name_value(Hints *hints, const Site *site, const Edge *edge, const char *text) {
    if (!edge->wire)
        return;
    add_name(&hints->by_edge, key_of(site, edge, edge->dtype), text);
    add_name(&hints->by_root, same_root_key(site, edge), text);
}

void hints_name_module(Hints *hints, const Site *site, const char *path, const char *text) {
    const char *kept = map_get_string(&hints->known_modules, path);
    if (!kept)
        map_put_string(&hints->known_modules, path, (void *)(kept = keep(hints, path)));
    NameKey key = key_of(site, kept, DT_NO_DTYPE);
    if (find_names(&hints->by_edge, key).count)
        return;
    add_name(&hints->by_edge, key, text);
    PUSH(hints->arena, &hints->modules, (ModuleName){site, kept, keep(hints, text)});
}

Strings hints_names_of_same_root(const Hints *hints, const Site *site, const Edge *edge) {
    return find_names(&hints->by_root, same_root_key(site, edge));
}

const char *hints_value_name(const Hints *hints, const Site *site, const Edge *edge) {
    if (!hints || !edge->wire)
        return NULL;
    Strings names = find_names(&hints->by_edge, key_of(site, edge, edge->dtype));
    if (names.count)
        return names.items[0];
    const Origin *stored = edge_parameter(edge);
    return stored && hints_weight(hints, stored) ? hints_path_name(hints, &site, stored->name)
                                                 : NULL;
}

const char *hints_likely_name(const Hints *hints, const Site *site, const Edge *edge) {
    const char *own = hints_value_name(hints, site, edge);
    Strings related =
        own || !hints || !edge->wire ? (Strings){0} : hints_names_of_same_root(hints, site, edge);
    return related.count == 1 ? related.items[0] : own;
}

/* The steps of `path` after the module's own, or NULL if it lies elsewhere. Nothing is known of how
 * a pytree is indexed, so only a subtree that was named will do. */
static const char *steps_beneath(const ModuleName *module, const char *path) {
    size_t length = strlen(module->path);
    if (strncmp(path, module->path, length) != 0 || (length && path[length] && path[length] != '.'))
        return NULL;
    const char *steps = path + length + (length && path[length]);
    return *steps && module->site->dialect == DIALECT_JAX ? NULL : steps;
}

/* `model.layers[0].weight`, from `model` and "layers.0.weight". */
static const char *follow_steps(Arena *arena, const char *module, const char *steps) {
    Text text = {arena};
    text_put(&text, module);
    for (const char *end; *steps; steps = end + (*end == '.')) {
        end = steps + strcspn(steps, ".");
        int length = (int)(end - steps);
        bool is_number = steps + strspn(steps, "0123456789") == end;
        bool is_identifier =
            !isdigit((unsigned char)*steps) && steps + strcspn(steps, "-/: ") >= end;
        text_format(&text,
                    is_number       ? "[%.*s]"
                    : is_identifier ? ".%.*s"
                                    : "[\"%.*s\"]",
                    length, steps);
    }
    return text_string(&text);
}

const char *hints_path_name(const Hints *hints, const Site **site, const char *path) {
    const ModuleName *best = NULL;
    for (int i = hints->modules.count - 1; i >= 0; i--) {
        const ModuleName *module = &hints->modules.items[i];
        bool is_in_sight = *site ? span_equal(module->site->span, (*site)->span)
                                 : !hints_in_library(hints, module->site->span);
        if (!is_in_sight || !steps_beneath(module, path))
            continue;
        *site = *site ? *site : module->site;
        if (!best || strlen(module->path) > strlen(best->path))
            best = module;
    }
    return best ? follow_steps(hints->arena, best->text, steps_beneath(best, path)) : NULL;
}

void hints_add_library(Hints *hints, const char *file) {
    map_put_string(&hints->libraries, file, hints);
}

bool hints_in_library(const Hints *hints, const Span *span) {
    return span->location.file && map_get_string(&hints->libraries, span->location.file);
}
