#include "analyzer/typing/signature.h"

#include "analyzer/typing/lineage.h"
#include "analyzer/typing/refusal.h"

const char *signature_operand_name(Arena *arena, const SignatureUse *use, int index) {
    const RowArgument *arguments = use->call.arguments;
    const RowParameter *parameter = signature_parameter(use->row, &arguments[index]);
    const char *name = arguments[index].name           ? arguments[index].name
                       : parameter && *parameter->name ? parameter->name
                                                       : "operands";
    int before = 0, others = 0;
    for (int i = 0; i < use->call.count; i++) {
        bool is_sibling =
            arguments[index].name
                ? arguments[i].position == arguments[index].position
                : !arguments[i].name && signature_parameter(use->row, &arguments[i]) == parameter;
        before += is_sibling && i < index;
        others += is_sibling && i != index;
    }
    return others ? arena_format(arena, "%s[%d]", name, before) : name;
}

bool signature_computes_on(const SignatureUse *use, int index) {
    const RowParameter *parameter = signature_parameter(use->row, &use->call.arguments[index]);
    return parameter && parameter->pattern.formula;
}

bool signature_accepts(Arena *arena, const SignatureUse *use, const OperandType *types) {
    RowCall call = use->call;
    RowArgument *arguments = NEW_ARRAY(arena, RowArgument, call.count);
    for (int i = 0; i < call.count; i++) {
        arguments[i] = call.arguments[i];
        arguments[i].type = types[i];
    }
    call.arguments = arguments;
    Conversion *unused = NEW_ARRAY(arena, Conversion, call.count);
    bool passes = !signature_judge(arena, use->row, &call, unused).verdict.refusal;
    call.is_backward = false;
    return passes && !signature_judge(arena, use->row, &call, unused).verdict.refusal;
}

bool judge_signature(Builder *builder, Application *application, SignatureUse *use) {
    int count = use->call.count;
    OperandType *types = NEW_ARRAY(builder->arena, OperandType, count);
    for (int i = 0; i < count; i++)
        types[i] = use->call.arguments[i].type;
    application->signature = use;
    application->draft = (Node){OP_OPAQUE, .operand_count = count};
    application->question = (Question){builder->rules, use->call.autocast, OP_OPAQUE, count, types};
    application->conversions = NEW_ARRAY(builder->arena, Conversion, count);
    use->verdict = signature_judge(builder->arena, use->row, &use->call, application->conversions);
    application->verdict = use->verdict.verdict;
    if (!application->verdict.refusal)
        return true;

    /* A dtype argument is no operand to cast. The op is said to have no such result. */
    int culprit = application->verdict.culprit, other = application->verdict.other;
    if (other >= 0 && !application->operands[other])
        culprit = other;
    if (culprit >= 0 && !application->operands[culprit]) {
        application->requested = types[culprit].dtype;
        application->verdict.refusal = REFUSAL_UNSUPPORTED;
        application->verdict.culprit = application->verdict.other = -1;
    }
    report_refusal(builder, application);
    return false;
}

const Edge *add_signature_result(Builder *builder, const Application *application, DType dtype,
                                 const Shape *shape, Error *error) {
    const SignatureUse *use = application->signature;
    Application own = *application;
    ARRAY(const Edge *) tensors = {0};
    for (int i = 0; i < use->call.count; i++) {
        const Edge *operand = application->operands[i];
        if (operand && operand->wire)
            PUSH(builder->arena, &tensors, operand);
        if (use->call.arguments[i].is_dtype && use->call.arguments[i].type.dtype == dtype)
            own.requested = dtype;
    }
    Node draft = {OP_OPAQUE, dtype, *shape, .operand_count = tensors.count,
                  .attributes.name = use->op};
    Edge *result = builder_try(builder, application->site, &draft, tensors.items, error);
    if (result)
        result->lineage = lineage_of(builder, &own, result);
    return result;
}
