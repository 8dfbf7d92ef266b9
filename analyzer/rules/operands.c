#include "analyzer/rules/operands.h"

enum { MOST_NAMED_OPERANDS = 5 };

typedef struct {
    const char *name;
    Role role;
} Operand;

/* Ops that are not here take only values, and their operands are named by position. */
// clang-format off
static const Operand operands[OP_COUNT][MOST_NAMED_OPERANDS] = {
    [OP_POW]           = {{"base"}, {"exponent"}},
    [OP_WHERE]         = {{"condition", ROLE_CONDITION}, {"value if true"}, {"value if false"}},
    [OP_SELECT]        = {{"condition", ROLE_CONDITION}, {"value if true"}, {"value if false"}},
    [OP_LERP]          = {{"start"}, {"end"}, {"weight"}},
    [OP_CLAMP]         = {{"input"}, {"lower bound"}, {"upper bound"}},
    [OP_MASKED_FILL]   = {{"input"}, {"mask", ROLE_CONDITION}, {"value"}},
    [OP_IN_PLACE]      = {{"target"}, {"value"}},
    [OP_LAYER_NORM]    = {{"input"}, {"weight"}, {"bias"}},
    [OP_RMS_NORM]      = {{"input"}, {"weight"}},
    [OP_GROUP_NORM]    = {{"input"}, {"weight"}, {"bias"}},
    [OP_BATCH_NORM]    = {{"input"}, {"mean"}, {"variance"}, {"weight"}, {"bias"}},
    [OP_LINEAR]        = {{"input"}, {"weight"}, {"bias"}},
    [OP_CONV]          = {{"input"}, {"weight"}, {"bias"}},
    [OP_ATTENTION]     = {{"query"}, {"key"}, {"value"}, {"mask", ROLE_ASIDE}},
    [OP_CROSS_ENTROPY] = {{"input"}, {"target", ROLE_INDEX}},
    [OP_MSE_LOSS]      = {{"input"}, {"target"}},
    [OP_BINARY_CROSS_ENTROPY] = {{"input"}, {"target"}},
    [OP_EMBEDDING]     = {{"table"}, {"index", ROLE_INDEX}},
    [OP_INDEX_SELECT]  = {{"input"}, {"index", ROLE_INDEX}},
    [OP_GATHER]        = {{"input"}, {"index", ROLE_INDEX}},
    [OP_SCATTER]       = {{"destination"}, {"index", ROLE_INDEX}, {"source"}},
    [OP_SCATTER_ADD]   = {{"destination"}, {"index", ROLE_INDEX}, {"source"}},
    [OP_INDEX_ADD]     = {{"destination"}, {"index", ROLE_INDEX}, {"source"}},
    [OP_INDEX_PUT]     = {{"destination"}, {"index", ROLE_INDEX}, {"source"}},
    [OP_UPDATE_SLICE]  = {{"destination"}, {"start", ROLE_INDEX}, {"update"}},
    [OP_IF]            = {{"condition", ROLE_CONDITION}},
    [OP_WHILE]         = {{"condition", ROLE_CONDITION}},
};
// clang-format on

static Operand listed(Op op, int index) {
    return index >= 0 && index < MOST_NAMED_OPERANDS ? operands[op][index] : (Operand){0};
}

Role operand_role(Op op, int index, DType dtype) {
    Role role = listed(op, index).role;
    if (op == OP_OPAQUE)
        return ROLE_ASIDE;
    if (op == OP_CROSS_ENTROPY && among(dtype, FP8 | FLOATS))
        return ROLE_VALUE;
    if (op == OP_INDEX_PUT && role == ROLE_INDEX && dtype == DT_BOOL)
        return ROLE_CONDITION;
    if (op_traits(op)->signature == SIGNATURE_CHOICE && index == 0)
        return ROLE_CONDITION;
    return role;
}

DTypes values_in_graph(Op op) {
    const OpTraits *traits = op_traits(op);
    switch (op) {
    case OP_CROSS_ENTROPY:
    case OP_BINARY_CROSS_ENTROPY: return FP8 | FLOATS;
    case OP_MEAN:
    case OP_NORM:
    case OP_SOFTMAX:
    case OP_LOG_SOFTMAX:
    case OP_ATTENTION:
    case OP_MSE_LOSS: return INEXACT;
    default:
        return traits->family == FAMILY_NORM || traits->signature == SIGNATURE_FLOATING ? INEXACT
                                                                                        : ANY;
    }
}

const char *rules_operand_name(Op op, int index) {
    static const char *const ordinals[] = {"first operand", "second operand", "third operand",
                                           "fourth operand", "fifth operand"};
    const char *name = listed(op, index).name;
    if (name)
        return name;
    switch (op_traits(op)->most_operands) {
    case 1: return "input";
    case 2: return index == 0 ? "left side" : "right side";
    default: return index >= 0 && index < COUNT_OF(ordinals) ? ordinals[index] : "later operand";
    }
}
