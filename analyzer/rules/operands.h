/* What each operand of an op is for. This is the same in every framework. */
#ifndef ANALYZER_RULES_OPERANDS_H
#define ANALYZER_RULES_OPERANDS_H

#include "analyzer/rules/dtypes.h"
#include "analyzer/rules/rules.h"

typedef enum {
    ROLE_VALUE,     /* the op computes on it, so it takes part in promotion */
    ROLE_CONDITION, /* bool in the typed graph */
    ROLE_INDEX,     /* an integer in the typed graph */
    ROLE_ASIDE,     /* keeps its dtype: an additive attention mask, an opaque op's operand */
} Role;

/* Some roles go by the dtype: the target of cross_entropy is a class or a probability. */
Role operand_role(Op op, int index, DType dtype);

/* The dtypes in which the typed graph has the op. */
DTypes values_in_graph(Op op);

#endif
