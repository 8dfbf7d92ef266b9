/* Seeded random numbers and tensors. */
#ifndef TESTS_SUPPORT_RANDOM_H
#define TESTS_SUPPORT_RANDOM_H

#include "graph/graph.h"
#include "tests/support/tensors.h"

/* Start with (Random){seed}. */
typedef struct {
    uint64_t state;
} Random;

uint64_t random_bits(Random *random);
int64_t random_between(Random *random, int64_t low, int64_t high); /* inclusive */
double random_uniform(Random *random, double low, double high);
double random_normal(Random *random);

/* Floats are normal; integers and bools are uniform over what they hold of -100 to 100. */
void fill_typical(const Tensor *tensor, Random *random);

/* For an integer or bool, `high` is included. */
void fill_uniform(const Tensor *tensor, Random *random, double low, double high);

/* Half are where arithmetic tends to go wrong (both zeros, ties, the dtype's limits, subnormals,
 * infinities and NaN), and half are any bits at all. */
void fill_awkward(const Tensor *tensor, Random *random);

/* A tensor for each input and parameter of the graph, where `sizes` is like "batch=3, n=17", or
 * NULL. They are typical, unless an op takes them directly as one of these: an index, class or
 * start is in range, an integer divisor is not 0, a variance is positive, and a probability lies
 * between 0 and 1. Aborts if a size is missing. */
Tensors random_inputs(Arena *arena, const Graph *graph, const char *sizes, uint64_t seed);

#endif
