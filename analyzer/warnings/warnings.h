/* Warnings of what a framework accepts, but silently gets wrong. Each cause has one warning. Each
 * needs evidence in the model, so values about which nothing is known cause none. */
#ifndef ANALYZER_WARNINGS_WARNINGS_H
#define ANALYZER_WARNINGS_WARNINGS_H

#include "analyzer/typing/apply.h"

/* An op that is harmless until its result goes somewhere. */
typedef struct Hazard {
    const Site *site;
    const Edge *operand;
    DType dtype; /* of the result */
} Hazard;

/* Warns of what the op does, and gives its result a range and the hazards that it carries. */
void warnings_inspect(Builder *builder, const Application *application, Edge *result);

/* Warns of lost updates, and of widenings that reach the outputs, once all of those are known. */
void warnings_inspect_outputs(Builder *builder);

/* Of a value that is either of two. */
Accumulator accumulator_join(Accumulator a, Accumulator b);

/* ---- The parts of warnings_inspect, a file each ---- */

void inspect_values(Builder *builder, const Application *application, Edge *result);
void inspect_squares(Builder *builder, const Application *application, Edge *result);
void inspect_round_trips(Builder *builder, const Application *application, Edge *result);
void inspect_accumulators(const Builder *builder, const Application *application, Edge *result);
void inspect_stored(Builder *builder, const Application *application, Edge *result);
void inspect_updates(Builder *builder, const Application *application, Edge *result);
void inspect_tables(Builder *builder, const Application *application, Edge *result);
void inspect_packed_weights(Builder *builder, const Application *application, Edge *result);
void inspect_sampling(Builder *builder, const Application *application, Edge *result);

void warn_of_round_trip(Builder *builder, const Hazard *narrowing, const Site *widening,
                        DType wide);

/* Whether the op is a view or a cast. */
bool only_moves_values(Op op);

/* The node that computed the values, past any such ops. */
const Node *node_values(const Node *node);

/* Whether the output is a sum that is named as its wide operand is, and so takes its place. */
bool returns_accumulator(const Sink *output);

#endif
