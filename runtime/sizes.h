/* The values of a graph's run-time sizes, read off the tensors that it is given. */
#ifndef RUNTIME_SIZES_H
#define RUNTIME_SIZES_H

#include "formats/tensor_file.h"
#include "graph/graph.h"

/* By Symbol.index. */
typedef struct {
    const SizePool *pool;
    int64_t *values;
    bool *known;
} Symbols;

/* A declared tensor, and what was given for it. */
typedef struct {
    const Node *node;
    const Tensor *tensor;
    bool is_from_file;
    struct Buffer *buffer; /* NULL if the plan has no use for it */
} Binding;

typedef ARRAY(Binding) Bindings;

Symbols symbols_new(Arena *arena, const SizePool *pool);
void symbols_copy(Symbols *to, const Symbols *from);
bool symbols_equal(const Symbols *a, const Symbols *b);
Status symbols_set(Symbols *symbols, const char *name, int64_t value, Error *error);

/* Infers the unknown symbols that the tensors' shapes determine, and checks the tensors against
 * their declared types. The arena is only for an error's message. */
Status symbols_learn(Symbols *symbols, const Bindings *bindings, Arena *arena, Error *error);

/* A size that a run needs and that is still unknown, or NULL. */
const Symbol *symbols_find_unknown(const Symbols *symbols);

/* Fails if a size is still unknown, with a message that says how to give it to a session. */
Status symbols_require_all(const Symbols *symbols, Error *error);

/* A size that overflows is DTYPEC_BAD_INPUT. */
Status symbols_evaluate(const Symbols *symbols, const Size *size, int64_t *value, Error *error);

/* The node's name, dtype and shape. */
Status symbols_describe(const Symbols *symbols, const Node *node, Tensor *tensor, Error *error);

/* Checks the relations between sizes that the op needs, and that the checker could not prove. */
Status symbols_check_requirements(const Symbols *symbols, const Node *node, Arena *arena,
                                  Error *error);

#endif
