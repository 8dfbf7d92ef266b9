/* What a framework would get wrong without a word. There is one warning for each cause, and each
 * rests on something that the model says: an unknown value proves nothing. */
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

/* For a value that reaches an output or a contraction, which `destination` describes. */
void warn_of_widening(Builder *builder, const Edge *value, const Site *site,
                      const char *destination);

/* ---- The parts of warnings_inspect, a file each ---- */

void inspect_values(Builder *builder, const Application *application, Edge *result);
void inspect_squares(Builder *builder, const Application *application, Edge *result);
void inspect_round_trips(Builder *builder, const Application *application, Edge *result);

#endif
