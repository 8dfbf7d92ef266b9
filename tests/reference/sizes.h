/* The values of a graph's symbols in one run. Failures bail with DTYPEC_BAD_INPUT. */
#ifndef TESTS_REFERENCE_SIZES_H
#define TESTS_REFERENCE_SIZES_H

#include "formats/tensor_file.h"
#include "graph/graph.h"

/* Both are indexed by Symbol.index. */
typedef struct {
    const SizePool *pool;
    int64_t *values;
    bool *known;
} Sizes;

Sizes sizes_new(Arena *arena, const SizePool *pool);
Sizes sizes_copy(Arena *arena, const Sizes *sizes);
void sizes_set(Sizes *sizes, const Symbol *symbol, int64_t value);

/* Learns each symbol that is the only unknown in a size of `shape`, and enters it linearly, as in
 * n or 2 * n + m. Returns whether it learnt any. The caller checks the whole shape afterwards. */
bool sizes_learn(Sizes *sizes, const Shape *shape, const Tensor *tensor);

/* Every symbol in the node's shape, attributes and requirements must be known. */
void sizes_check_known(const Sizes *sizes, const Node *node);

#endif
