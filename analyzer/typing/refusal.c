#include "analyzer/typing/refusal.h"

#include <string.h>

#include "analyzer/typing/lineage.h"

typedef struct {
    Builder *builder;
    const Application *application;
    const char *op, *framework;
    int culprit, other; /* the culprit is the one to cast */
} Case;

static const char *role(const Case *refused, int index) {
    return rules_operand_name(refused->application->draft.op, index);
}

/* As the op met it, after autocast. */
static const char *dtype_text(const Case *refused, int index) {
    const Edge *operand = refused->application->operands[index];
    if (operand->wire)
        return dtype_name(refused->application->conversions[index].dtype);
    return dtype_is_float(operand->dtype) ? "a float literal"
           : operand->dtype == DT_BOOL    ? "a bool literal"
                                          : "an integer literal";
}

static const Origin *stored_origin(const Edge *edge) {
    const Edge *base = edge_base(edge);
    bool is_stored =
        base->lineage.nearest && base->lineage.nearest->op == OP_PARAM && !base->lineage.distance;
    return is_stored ? base->lineage.nearest : NULL;
}

/* "its weight is bf16". What only the checkpoint knows is named, since the source does not. */
static const char *clause(const Case *refused, int index) {
    const Origin *origin = stored_origin(refused->application->operands[index]);
    Arena *arena = refused->builder->arena;
    if (origin && origin->from_checkpoint)
        return arena_format(arena, "its %s \"%s\" is %s", role(refused, index), origin->name,
                            dtype_text(refused, index));
    return arena_format(arena, "its %s is %s", role(refused, index), dtype_text(refused, index));
}

/* ---- Which side to cast ------------------------------------------------------------------- */

/* How strongly an operand should keep its dtype. */
static int standing(const Case *refused, int index) {
    const Application *application = refused->application;
    const Edge *edge = application->operands[index];
    if (!edge->wire || (dtype_is_float(edge->dtype) && dtype_bytes(edge->dtype) == 1))
        return 0;
    if (is_write(application->draft.op))
        return index ? 1 : 5;
    if (edge->lineage.promotion)
        return 2;
    return !dtype_is_float(edge->dtype) ? 1 : stored_origin(edge) ? 4 : 3;
}

static void choose_culprit(Case *refused) {
    int first = refused->culprit < refused->other ? refused->culprit : refused->other;
    int second = refused->culprit + refused->other - first;
    const Edge *const *operands = refused->application->operands;
    int lead = standing(refused, first) - standing(refused, second);
    if (!lead)
        lead = dtype_bytes(operands[first]->dtype) - dtype_bytes(operands[second]->dtype);
    refused->culprit = lead >= 0 ? second : first;
    refused->other = lead >= 0 ? first : second;
}

static bool is_cast_along(const Case *refused, int index) {
    const Application *application = refused->application;
    const Edge *operand = application->operands[index];
    return index == refused->culprit ||
           (refused->other >= 0 && is_value_operand(application, index) && operand->wire &&
            operand->dtype == application->operands[refused->culprit]->dtype);
}

/* Whether the op is accepted once the culprit, and any operand like it, has this dtype. */
static bool cast_would_mend(const Case *refused, DType dtype) {
    Arena *arena = refused->builder->arena;
    Question question = refused->application->question;
    size_t count = (size_t)question.operand_count;
    OperandType *types = arena_copy(arena, question.operands, count * sizeof *types);
    for (int i = 0; i < question.operand_count; i++)
        if (is_cast_along(refused, i))
            types[i] =
                (OperandType){types[i].form == FORM_TENSOR ? FORM_TENSOR : FORM_SCALAR, dtype};
    question.operands = types;
    return !rules_judge(&question, NEW_ARRAY(arena, Conversion, count)).refusal;
}

static void add_cast_edits(Finding *finding, Fix *fix, const Spelling *text, const char *dtype) {
    Span before = *text->span, after = *text->span;
    before.end = before.begin;
    after.begin = after.end;
    PUSH(finding->arena, &fix->edits, (Edit){before, "dt_cast("});
    PUSH(finding->arena, &fix->edits, (Edit){after, arena_format(finding->arena, ", %s)", dtype)});
}

void offer_cast(Builder *builder, Finding *finding, const char *role, const Spelling *text,
                const char *dtype) {
    const char *quoted = spelling_quote(builder->arena, text);
    Fix *fix =
        finding_fix(finding, "cast the %s: dt_cast(%s, %s)", role, quoted ? quoted : "...", dtype);
    if (text && text->span)
        add_cast_edits(finding, fix, text, dtype);
}

/* C for the other operand's dtype that is right in every configuration, or NULL. */
static const char *dtype_of_other(const Case *refused) {
    Builder *builder = refused->builder;
    const Application *application = refused->application;
    const Spelling *text = application->texts[refused->other];
    const char *quoted = spelling_quote(builder->arena, text);
    if (quoted && text->is_pure)
        return arena_format(builder->arena, "dt_dtype_of(%s)", quoted);
    DType dtype = application->operands[refused->other]->dtype;
    return builder->is_configurable ? NULL : dtype_traits(dtype)->enumerator;
}

static void offer_common_dtype(const Case *refused, Finding *finding) {
    const Application *application = refused->application;
    if (!cast_would_mend(refused, application->operands[refused->other]->dtype))
        return;
    const char *dtype = dtype_of_other(refused);
    if (!dtype) {
        finding_fix(finding, "cast the %s to the dtype of the %s", role(refused, refused->culprit),
                    role(refused, refused->other));
        return;
    }
    offer_cast(refused->builder, finding, role(refused, refused->culprit),
               application->texts[refused->culprit], dtype);
    Fix *fix = &finding->diagnostic.fixes.items[finding->diagnostic.fixes.count - 1];
    for (int i = 0; i < application->draft.operand_count; i++) {
        if (i == refused->culprit || !is_cast_along(refused, i))
            continue;
        fix->message =
            arena_format(finding->arena, "%s, and the %s likewise", fix->message, role(refused, i));
        if (fix->edits.count && application->texts[i] && application->texts[i]->span)
            add_cast_edits(finding, fix, application->texts[i], dtype);
        else
            fix->edits.count = 0;
    }
}

static void offer_accepted_dtype(const Case *refused, Finding *finding) {
    static const DType candidates[] = {DT_I64, DT_I32, DT_BOOL, DT_F32};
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
    for (int i = 0; i < COUNT_OF(candidates); i++) {
        bool loses_fractions =
            !is_index && dtype_is_float(culprit->dtype) && candidates[i] != DT_F32;
        if (!loses_fractions && !dtype_is_complex(culprit->dtype) &&
            cast_would_mend(refused, candidates[i])) {
            offer_cast(refused->builder, finding, role(refused, refused->culprit),
                       application->texts[refused->culprit],
                       dtype_traits(candidates[i])->enumerator);
            return;
        }
    }
}

/* ---- One function for each kind of refusal ------------------------------------------------ */

#define REPORT(refused, code, ...) \
    report((refused)->builder->findings, code, (refused)->application->site, __VA_ARGS__)

static Finding *report_two_dtypes(Case *refused) {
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

static Finding *report_one_dtype(const Case *refused) {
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
        finding_fix(finding, "to invert a mask, use dt_not");
    else
        offer_accepted_dtype(refused, finding);
    return finding;
}

static Finding *report_in_place(const Case *refused) {
    Finding *finding =
        REPORT(refused, CODE_IN_PLACE_CAST, "%s cannot be written in place to a target that is %s",
               dtype_text(refused, refused->culprit), dtype_text(refused, refused->other));
    finding_fix(finding, "give the target a dtype that holds the result, or leave this tensor out");
    return finding;
}

static Finding *report_autocast(const Case *refused) {
    Finding *finding =
        REPORT(refused, CODE_AUTOCAST_UNSAFE,
               "%s may not be used under autocast, whatever its dtypes", refused->op);
    finding_note(finding, NOTE_CAUSE, refused->builder->autocast->site,
                 "autocast to %s begins here", dtype_name(refused->builder->autocast->dtype));
    finding_fix(finding,
                "call it in f32 between dt_autocast_begin(DT_NO_DTYPE) and dt_autocast_end()");
    return finding;
}

static void explain_operands(const Case *refused, Finding *finding) {
    const Application *application = refused->application;
    const int indices[] = {refused->culprit, refused->other};
    const Edge *edges[COUNT_OF(indices)] = {0};
    for (int i = 0; i < COUNT_OF(indices); i++) {
        if (indices[i] < 0)
            continue;
        edges[i] = application->operands[indices[i]];
        finding_label(finding, application->texts[indices[i]], dtype_text(refused, indices[i]));
        const Origin *origin = stored_origin(edges[i]);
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
static void compare_with_torch(const Case *refused, Finding *finding) {
    Question question = refused->application->question;
    if (rules_are_torch(question.rules))
        return;
    question.rules = DT_TORCH;
    Verdict verdict = rules_judge(
        &question, NEW_ARRAY(refused->builder->arena, Conversion, question.operand_count));
    if (!verdict.refusal)
        finding_remark(finding, "PyTorch accepts this: under DT_TORCH it is no error, and gives %s",
                       dtype_name(verdict.result));
}

void report_refusal(Builder *builder, const Application *application) {
    const Verdict *verdict = &application->verdict;
    Case refused = {builder,
                    application,
                    op_name(application->draft.op),
                    rules_framework(builder->rules),
                    verdict->culprit,
                    verdict->other};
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
    enum { MOST_LABELS = 4 };
    Finding *finding =
        report(builder->findings, CODE_SHAPE_MISMATCH, application->site, "%s", message);
    for (int i = 0; i < application->draft.operand_count && i < MOST_LABELS; i++) {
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
