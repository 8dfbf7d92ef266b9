#include "analyzer/typing/refusal.h"

#include <string.h>

#include "analyzer/causes/cast.h"
#include "analyzer/causes/hints.h"
#include "analyzer/typing/lineage.h"
#include "analyzer/typing/signature.h"
#include "analyzer/wording.h"

typedef struct {
    Builder *builder;
    const Application *application;
    const char *op, *framework;
    int culprit, other; /* the culprit is the one to cast */
} RefusedOp;

/* Some ops of a framework need two operands of one dtype, where ours promote. A tracer checks
 * that with a select, which never promotes. */
static bool stands_for_another_op(const Application *application) {
    return application->draft.op == OP_SELECT && application->site->is_formula;
}

static const char *role(const RefusedOp *refused, int index) {
    if (refused->application->signature)
        return signature_operand_name(refused->builder->arena, refused->application->signature,
                                      index);
    if (stands_for_another_op(refused->application) && index)
        return index == 1 ? "first operand" : "other operand";
    return rules_operand_name(refused->application->draft.op, index);
}

/* As the op met it, after autocast. */
static const char *dtype_text(const RefusedOp *refused, int index) {
    const Edge *operand = refused->application->operands[index];
    if (operand->wire)
        return dtype_name(refused->application->conversions[index].dtype);
    return dtype_is_float(operand->dtype) ? "a float literal"
           : operand->dtype == DT_BOOL    ? "a bool literal"
                                          : "an integer literal";
}

/* "its weight is bf16". A checkpoint's tensor is named, since the source lacks its dtype. */
static const char *clause(const RefusedOp *refused, int index) {
    const Origin *origin = edge_parameter(refused->application->operands[index]);
    Arena *arena = refused->builder->arena;
    if (origin && origin->from_checkpoint)
        return arena_format(arena, "its %s \"%s\" is %s", role(refused, index), origin->name,
                            dtype_text(refused, index));
    return arena_format(arena, "its %s is %s", role(refused, index), dtype_text(refused, index));
}

/* ---- Which side to cast ------------------------------------------------------------------- */

/* Whether the op's result takes the place of this operand, which is wide so that it can sum or
 * average narrower values: `lerp(average, x, 0.01)`, or `add(total, x)` where nothing promotes. */
static bool is_accumulator(const RefusedOp *refused, int index) {
    const Application *application = refused->application;
    const Edge *edge = application->operands[index];
    const Edge *other = application->operands[refused->culprit + refused->other - index];
    if (!is_wider_float(edge->dtype, other->dtype))
        return false;
    if (application->draft.op == OP_LERP)
        return index == 0 && edge->accumulator;
    Op op = application->draft.op;
    if (stands_for_another_op(application) && application->site->op)
        (void)op_find(application->site->op, &op);
    return (op == OP_ADD || op == OP_SUB) &&
           (edge->lineage.accumulated || edge->accumulator >= ACCUMULATOR_DECAYED);
}

/* Whether it is in the dtype of a traced model's weights. */
static bool is_like_the_model(const RefusedOp *refused, const Edge *edge) {
    return refused->application->site->dialect != DIALECT_C &&
           edge->dtype == hints_model_dtype(refused->builder->findings->hints);
}

/* Functional code hands its weights in as inputs. */
static bool is_passed_as_weight(const RefusedOp *refused, int index) {
    const Site *site = refused->application->site;
    const Hints *hints = refused->builder->findings->hints;
    return site->dialect != DIALECT_C && !hints->model.weights.count &&
           op_traits(refused->application->draft.op)->family == FAMILY_CONTRACTION &&
           strcmp(role(refused, index), "weight") == 0;
}

/* A framework cast it, as FSDP does when it gathers one, so the user has no cast to change. */
static bool is_gathered_weight(const RefusedOp *refused, int index) {
    const Lineage *lineage = &edge_base(refused->application->operands[index])->lineage;
    const Origin *origin = lineage->nearest;
    return origin && origin->op == OP_CAST && origin->site->is_formula && !lineage->distance &&
           !refused->application->site->is_formula && strcmp(role(refused, index), "weight") == 0;
}

/* Whether it is a bias that alone differs from what it is added to. */
static bool is_odd_bias(const RefusedOp *refused, int index) {
    const Edge *const *operands = refused->application->operands;
    return op_traits(refused->application->draft.op)->family == FAMILY_CONTRACTION &&
           strcmp(role(refused, index), "bias") == 0 && operands[0]->dtype == operands[1]->dtype &&
           !is_like_the_model(refused, operands[index]);
}

/* How strongly an operand should keep its dtype. Of two, the one that ranks lower is cast. */
typedef enum {
    STANDING_LITERAL, /* or fp8 */
    STANDING_INTEGER, /* or what is written to another tensor */
    STANDING_ODD_BIAS,
    STANDING_PROMOTED,
    STANDING_FLOAT,
    STANDING_LIKE_THE_MODEL,
    STANDING_PARAMETER,
    STANDING_TARGET, /* of a write, or an accumulator */
} Standing;

static Standing standing(const RefusedOp *refused, int index) {
    const Application *application = refused->application;
    const Edge *edge = application->operands[index];
    if (!edge->wire || (dtype_is_float(edge->dtype) && dtype_bytes(edge->dtype) == 1))
        return STANDING_LITERAL;
    if (is_write(application->draft.op))
        return index ? STANDING_INTEGER : STANDING_TARGET;
    if (is_accumulator(refused, index) || strcmp(role(refused, index), "out") == 0)
        return STANDING_TARGET;
    if (is_odd_bias(refused, index))
        return STANDING_ODD_BIAS;
    if (dtype_is_float(edge->dtype) &&
        (edge_parameter(edge) || is_passed_as_weight(refused, index) ||
         is_gathered_weight(refused, index)))
        return STANDING_PARAMETER;
    if (is_like_the_model(refused, edge))
        return STANDING_LIKE_THE_MODEL;
    if (edge->lineage.promotion)
        return STANDING_PROMOTED;
    return dtype_is_float(edge->dtype) ? STANDING_FLOAT : STANDING_INTEGER;
}

static void choose_culprit(RefusedOp *refused) {
    int first = refused->culprit < refused->other ? refused->culprit : refused->other;
    int second = refused->culprit + refused->other - first;
    const Edge *const *operands = refused->application->operands;
    int lead = (int)standing(refused, first) - (int)standing(refused, second);
    if (!lead)
        lead = dtype_bytes(operands[first]->dtype) - dtype_bytes(operands[second]->dtype);
    refused->culprit = lead >= 0 ? second : first;
    refused->other = lead >= 0 ? first : second;
}

static bool is_cast_along(const RefusedOp *refused, int index) {
    const Application *application = refused->application;
    const Edge *operand = application->operands[index];
    return index == refused->culprit ||
           ((refused->other >= 0 || application->signature) &&
            is_value_operand(application, index) && operand->wire &&
            operand->dtype == application->operands[refused->culprit]->dtype);
}

/* Whether the op is accepted once the culprit, and any operand like it, has this dtype. */
static bool cast_would_fix(const RefusedOp *refused, DType dtype) {
    Arena *arena = refused->builder->arena;
    Question question = refused->application->question;
    size_t count = (size_t)question.operand_count;
    OperandType *types = arena_copy(arena, question.operands, count * sizeof *types);
    for (int i = 0; i < question.operand_count; i++)
        if (is_cast_along(refused, i))
            types[i] =
                (OperandType){types[i].form == FORM_TENSOR ? FORM_TENSOR : FORM_SCALAR, dtype};
    if (refused->application->signature)
        return signature_accepts(arena, refused->application->signature, types);
    question.operands = types;
    return !rules_judge(&question, NEW_ARRAY(arena, Conversion, count)).refusal;
}

static CastOperand cast_operand(const RefusedOp *refused, int index) {
    const Application *application = refused->application;
    return (CastOperand){application->operands[index], role(refused, index),
                         application->texts[index]};
}

static void offer_cast_of_culprits(const RefusedOp *refused, Finding *finding, Cast cast) {
    Arena *arena = refused->builder->arena;
    PUSH(arena, &cast.operands, cast_operand(refused, refused->culprit));
    for (int i = 0; i < refused->application->draft.operand_count; i++)
        if (i != refused->culprit && is_cast_along(refused, i))
            PUSH(arena, &cast.operands, cast_operand(refused, i));
    offer_cast(refused->builder, finding, &cast);
}

static void offer_common_dtype(const RefusedOp *refused, Finding *finding) {
    CastOperand like = cast_operand(refused, refused->other);
    if (cast_would_fix(refused, like.edge->dtype))
        offer_cast_of_culprits(refused, finding, (Cast){.dtype = like.edge->dtype, .like = like});
}

static void offer_accepted_dtype(const RefusedOp *refused, Finding *finding) {
    static const DType candidates[] = {DT_I64, DT_I32, DT_BOOL, DT_F32, DT_BF16, DT_F16};
    const Application *application = refused->application;
    const Edge *culprit = application->operands[refused->culprit];
    bool is_index = application->verdict.refusal == REFUSAL_INDEX;
    /* Casting back would hide the promotion, and keep whatever it had rounded away. */
    if (is_index && culprit->lineage.promotion &&
        !dtype_is_float(culprit->lineage.promotion->from)) {
        finding_fix(finding, "keep the %s in %s where it was promoted",
                    role(refused, refused->culprit), dtype_name(culprit->lineage.promotion->from));
        return;
    }
    /* A float mask is added to the scores, so as bools it would say the opposite. */
    if (is_index && application->draft.op == OP_ATTENTION && dtype_is_float(culprit->dtype)) {
        CastOperand mask = cast_operand(refused, refused->culprit),
                    query = cast_operand(refused, 0);
        if (cast_would_fix(refused, query.edge->dtype))
            offer_cast(refused->builder, finding, &(Cast){{&mask, 1}, query.edge->dtype, query});
        return;
    }
    for (int i = 0; i < COUNT_OF(candidates); i++) {
        bool loses_fractions =
            !is_index && dtype_is_float(culprit->dtype) && !dtype_is_float(candidates[i]);
        if (!loses_fractions && !dtype_is_complex(culprit->dtype) &&
            cast_would_fix(refused, candidates[i])) {
            offer_cast_of_culprits(refused, finding, (Cast){.dtype = candidates[i]});
            return;
        }
    }
}

/* ---- One function for each kind of refusal ------------------------------------------------ */

#define REPORT(refused, code, ...) \
    report((refused)->builder->findings, code, (refused)->application->site, __VA_ARGS__)

static Finding *report_two_dtypes(RefusedOp *refused) {
    choose_culprit(refused);
    int first = refused->culprit < refused->other ? refused->culprit : refused->other;
    int second = refused->culprit + refused->other - first;
    Finding *finding =
        refused->application->verdict.refusal == REFUSAL_MISMATCH
            ? REPORT(refused, CODE_OPERAND_MISMATCH, "%s needs one dtype, but %s and %s",
                     refused->op, clause(refused, first), clause(refused, second))
            : REPORT(
                  refused, CODE_NO_PROMOTION,
                  "%s has no dtype to compute in: %s and %s, and %s does not promote between them",
                  refused->op, clause(refused, first), clause(refused, second), refused->framework);
    offer_common_dtype(refused, finding);
    return finding;
}

static Finding *report_one_dtype(const RefusedOp *refused) {
    const Application *application = refused->application;
    const char *wanted = application->verdict.wanted;
    Code code =
        application->verdict.refusal == REFUSAL_INDEX ? CODE_INDEX_DTYPE : CODE_UNSUPPORTED_DTYPE;
    if (refused->culprit < 0) {
        const char *dtype = dtype_name(application->requested);
        return REPORT(refused, code, "%s has no %s%s%s%s%s", refused->framework, refused->op,
                      application->requested ? " that gives " : " for these operands",
                      application->requested ? dtype : "", wanted ? ", only " : "",
                      wanted ? wanted : "");
    }
    Finding *finding =
        wanted
            ? REPORT(refused, code, "%s needs its %s to be %s, but it is %s", refused->op,
                     role(refused, refused->culprit), wanted, dtype_text(refused, refused->culprit))
            : REPORT(refused, code, "%s has no %s for this dtype: %s", refused->framework,
                     refused->op, clause(refused, refused->culprit));
    Op op = application->draft.op;
    if ((op == OP_SUB || op == OP_NEG) && application->operands[refused->culprit]->dtype == DT_BOOL)
        finding_fix(finding, "%s", advice(finding->site, ADVICE_INVERT_MASK));
    else
        offer_accepted_dtype(refused, finding);
    return finding;
}

static Finding *report_in_place(const RefusedOp *refused) {
    Finding *finding =
        REPORT(refused, CODE_IN_PLACE_CAST, "%s cannot be written in place to a target that is %s",
               dtype_text(refused, refused->culprit), dtype_text(refused, refused->other));
    finding_fix(finding, "give the target a dtype that holds the result, or leave this tensor out");
    return finding;
}

static Finding *report_autocast(const RefusedOp *refused) {
    Finding *finding =
        REPORT(refused, CODE_AUTOCAST_UNSAFE,
               "%s may not be used under autocast, whatever its dtypes", refused->op);
    finding_note(finding, NOTE_CAUSE, refused->builder->autocast->site,
                 "autocast to %s begins here", dtype_name(refused->builder->autocast->dtype));
    finding_fix(finding, "%s", advice(finding->site, ADVICE_LEAVE_AUTOCAST));
    return finding;
}

static void explain_operands(const RefusedOp *refused, Finding *finding) {
    const Application *application = refused->application;
    const int indices[] = {refused->culprit, refused->other};
    const Edge *edges[COUNT_OF(indices)] = {0};
    for (int i = 0; i < COUNT_OF(indices); i++) {
        if (indices[i] < 0)
            continue;
        edges[i] = application->operands[indices[i]];
        finding_label(finding, application->texts[indices[i]], dtype_text(refused, indices[i]));
        const Origin *origin = edge_parameter(edges[i]);
        if (origin && origin->from_checkpoint)
            finding->subject = arena_format(finding->arena, "%s", origin->name);
    }
    explain_dtypes(refused->builder, finding, edges, COUNT_OF(edges));
    for (int i = 0; i < COUNT_OF(indices); i++)
        if (edges[i] && application->conversions[indices[i]].by_autocast)
            finding_note(finding, NOTE_ORIGIN, refused->builder->autocast->site,
                         "this autocast region turns the %s from %s to %s",
                         role(refused, indices[i]), dtype_name(edges[i]->dtype),
                         dtype_text(refused, indices[i]));
}

/* Most models come from PyTorch, so it helps to know when only the port is at fault. */
static void compare_with_torch(const RefusedOp *refused, Finding *finding) {
    Question question = refused->application->question;
    if (rules_are_torch(question.rules) || refused->application->signature)
        return;
    question.rules = DT_TORCH;
    Verdict verdict = rules_judge(
        &question, NEW_ARRAY(refused->builder->arena, Conversion, question.operand_count));
    if (!verdict.refusal)
        finding_remark(finding, "PyTorch accepts this: under DT_TORCH it is no error, and gives %s",
                       dtype_name(verdict.result));
}

static const char *name_of_op(const Application *application) {
    const Site *site = application->site;
    if (application->signature)
        return application->signature->op;
    return site->is_formula && site->op ? site->op : op_name(application->draft.op);
}

void report_refusal(Builder *builder, const Application *application) {
    const Verdict *verdict = &application->verdict;
    RefusedOp refused = {
        builder,          application,   name_of_op(application), rules_framework(builder->rules),
        verdict->culprit, verdict->other};
    bool has_two = refused.culprit >= 0 && refused.other >= 0;
    Finding *finding;
    if (verdict->refusal == REFUSAL_AUTOCAST) {
        finding = report_autocast(&refused);
    } else if (verdict->refusal == REFUSAL_IN_PLACE && has_two) {
        finding = report_in_place(&refused);
    } else if (verdict->refusal <= REFUSAL_NO_PROMOTION && has_two) {
        finding = report_two_dtypes(&refused);
    } else {
        int other = refused.other;
        refused.other = -1;
        finding = report_one_dtype(&refused);
        refused.other = other;
    }
    explain_operands(&refused, finding);
    if (verdict->framework_says)
        finding_remark(finding, "%s would stop with: %s", refused.framework,
                       verdict->framework_says);
    compare_with_torch(&refused, finding);
}

void report_bad_shapes(Builder *builder, const Application *application, const char *message) {
    enum { MAX_LABELS = 4 };
    Finding *finding =
        report(builder->findings, CODE_SHAPE_MISMATCH, application->site, "%s", message);
    for (int i = 0; i < application->draft.operand_count && i < MAX_LABELS; i++) {
        const Edge *operand = application->operands[i];
        if (!operand || !operand->wire)
            continue;
        finding_label(finding, application->texts[i], edge_type(builder->arena, operand));
        const Origin *origin = operand->lineage.nearest;
        if (origin && origin->name && !operand->lineage.distance)
            finding_note(finding, NOTE_ORIGIN, origin->site, "%s is %s",
                         describe_origin(builder->arena, origin),
                         edge_type(builder->arena, operand));
    }
}
