/* Random calls of any op, each both as arguments for the builder and as C for a model file. They
 * are made from the schema's parameters, so a new op is covered without a change here. */
#ifndef TESTS_BUILDER_RANDOM_CALLS_H
#define TESTS_BUILDER_RANDOM_CALLS_H

#include "analyzer/typing/call.h"
#include "tests/builder/client.h"
#include "tests/support/random.h"

typedef struct {
    dtypec_builder *builder;
    Random random;
    dtypec_size n;              /* a run-time size, which is `n` in C */
    ARRAY(dtypec_value) values; /* each is `v` and its index in C */
    int names;                  /* how many have been made up */
    Text declarations;          /* C for `n` and the first values, on one line */
} Generator;

Generator generator_new(dt_rules rules, uint64_t seed); /* it declares some inputs */

typedef struct {
    const char *op;
    dtypec_argument arguments[MAX_PARAMETERS];
    size_t count;
    const char *text; /* "dt_sum(v3, dt_shape(1), 0)" */
} RandomCall;

RandomCall random_call(Generator *generator, Op op);

#endif
