/* Tensors that outlive a step: parameters, buffers, states and inputs.
 *
 * An edge points to one if it is that tensor, a view or a cast of it, or its next value after a
 * write in place. The graph alone does not say which are learned, or how large their values are. A
 * tracer may add that, with dtypec_builder_hint_stored. */
#ifndef ANALYZER_WARNINGS_STORED_H
#define ANALYZER_WARNINGS_STORED_H

#include "analyzer/warnings/warnings.h"

typedef enum { STORED_UNKNOWN, STORED_PARAMETER, STORED_BUFFER, STORED_STATE } StoredKind;

typedef struct Stored {
    StoredKind kind;
    const char *name;
    const Edge *edge;        /* as it was declared */
    const Hazard *narrowing; /* the cast of the model that rounded it, if that was seen */
    bool is_read;            /* by an op that computes */

    bool is_sampled;  /* the rest is known */
    double magnitude; /* the median */
    bool is_exact;    /* its values are such as 0, 1 and -inf, which no cast has rounded */
} Stored;

/* Makes the edge a stored tensor. `name` must last as long as the builder. */
void stored_declare(Builder *builder, Edge *edge, StoredKind kind, const char *name,
                    const double *sample, size_t count);

/* The size of a typical element. If none is known, this errs on the small side. */
double stored_magnitude(const Stored *stored);

bool stored_name_has(const Stored *stored, const char *const *words, int count);

/* `the parameter "norm.weight"` */
const char *stored_describe(Arena *arena, const Stored *stored);

#endif
