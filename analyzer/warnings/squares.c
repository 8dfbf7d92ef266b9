/* An f16 square that feeds a reduction, as in a variance or a norm. It is infinite from 256 on. */
#include <math.h>

#include "analyzer/typing/lineage.h"
#include "analyzer/warnings/warnings.h"
#include "analyzer/wording.h"

static bool may_overflow(const Edge *edge) {
    double magnitude = interval_magnitude(edge->range.bounds);
    return !(magnitude * magnitude <= dtype_traits(DT_F16)->highest);
}

static bool is_square(const Application *application) {
    const Edge *const *operands = application->operands;
    if (application->draft.op == OP_MUL)
        return operands[0]->wire && operands[0]->wire == operands[1]->wire;
    return application->draft.op == OP_POW && range_is_constant(operands[1]->range) &&
           operands[1]->range.bounds.low == 2;
}

/* Whether an infinite operand gives an infinite element of the result. */
static bool passes_infinity(const Application *application, int index) {
    switch (application->draft.op) {
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_NEG:
    case OP_ABS:
    case OP_SQRT:
    case OP_CAST:
    case OP_WHERE:
    case OP_SELECT:
    case OP_MASKED_FILL: return true;
    case OP_IN_PLACE: return index == 1;
    case OP_DIV: return index == 0;
    default: {
        Family family = op_traits(application->draft.op)->family;
        return family == FAMILY_VIEW || family == FAMILY_ASSEMBLY;
    }
    }
}

static void warn(Builder *builder, const Hazard *square, const Site *reduction) {
    Finding *finding =
        report(builder->findings, CODE_SQUARE_OVERFLOW, square->site,
               "this squares in f16 and then reduces: a value of 256 or more becomes "
               "infinite, and spoils the whole result");
    explain_dtypes(builder, finding, &square->operand, 1);
    if (reduction != square->site)
        finding_note(finding, NOTE_RELATED, reduction, "the squares are reduced here");
    finding_fix(finding, "%s", advice(finding->site, ADVICE_SQUARE_IN_F32));
}

void inspect_squares(Builder *builder, const Application *application, Edge *result) {
    Op op = application->draft.op;
    bool is_reduction = op_traits(op)->family == FAMILY_REDUCTION || op == OP_CUMSUM ||
                        op == OP_POOL || op == OP_ADAPTIVE_POOL;
    for (int i = 0; i < application->draft.operand_count; i++) {
        const Hazard *square =
            is_value_operand(application, i) ? application->operands[i]->square : NULL;
        if (square && is_reduction)
            warn(builder, square, application->site);
        else if (square && passes_infinity(application, i) && !result->square)
            result->square = square;
    }
    if (result->dtype != DT_F16 || !application->draft.operand_count)
        return;
    /* PyTorch and Paddle work a norm out in f32. The others square in its own dtype. */
    dt_rules rules = builder->rules;
    bool norm_squares = op == OP_NORM && (rules_are_jax(rules) || rules == DT_NUMPY);
    if (!(norm_squares || is_square(application)) || !may_overflow(application->operands[0]))
        return;
    Hazard square = {application->site, application->operands[0], DT_F16};
    Range range = square.operand->range;
    if (norm_squares)
        warn(builder, &square, application->site);
    else if (!range.source || isinf(interval_magnitude(range.reach)) ||
             interval_magnitude(range.reach) < interval_magnitude(range.bounds))
        /* If the reach shows the overflow, values.c has already warned of it. */
        result->square = arena_copy(builder->arena, &square, sizeof square);
}
