#include "analyzer/typing/apply.h"

#include "analyzer/typing/lineage.h"
#include "analyzer/typing/literals.h"
#include "analyzer/typing/refusal.h"
#include "analyzer/typing/signature.h"
#include "analyzer/warnings/warnings.h"

bool is_value_operand(const Application *application, int index) {
    const Edge *operand = application->operands[index];
    if (application->signature)
        return operand && signature_computes_on(application->signature, index);
    return operand && op_operand_role(application->draft.op, index, operand->dtype) == ROLE_VALUE;
}

bool is_write(Op op) {
    return op == OP_IN_PLACE || op == OP_MASKED_FILL || op_traits(op)->family == FAMILY_SCATTER;
}

OperandType operand_type(const Edge *edge) {
    if (!edge)
        return (OperandType){FORM_ABSENT};
    Form form = edge_is_literal(edge)    ? FORM_LITERAL
                : edge_shape(edge)->rank ? FORM_TENSOR
                                         : FORM_SCALAR;
    return (OperandType){form, edge->dtype, edge->weak};
}

static void judge(Builder *builder, Application *application) {
    const Node *draft = &application->draft;
    OperandType *types = NEW_ARRAY(builder->arena, OperandType, draft->operand_count);
    for (int i = 0; i < draft->operand_count; i++)
        types[i] = operand_type(application->operands[i]);
    application->question = (Question){
        .rules = builder->rules,
        .autocast = builder->autocast ? builder->autocast->dtype : DT_NO_DTYPE,
        .op = draft->op,
        .operand_count = draft->operand_count,
        .operands = types,
        .requested = application->requested,
        .reduction = draft->attributes.reduction,
        .mode = draft->attributes.mode,
    };
    application->conversions = NEW_ARRAY(builder->arena, Conversion, draft->operand_count);
    application->verdict = rules_judge(&application->question, application->conversions);
    /* A literal that is cast is rounded once, not first to the dtype that it has on its own. */
    if (draft->op == OP_CAST && !application->verdict.refusal && types[0].form == FORM_LITERAL)
        application->conversions[0].dtype = application->verdict.computed;
}

static const void *encode_values(Builder *builder, const Application *application) {
    DType dtype = application->verdict.computed;
    size_t width = (size_t)dtype_bytes(dtype);
    if (application->draft.op == OP_PAD) {
        void *element = arena_allocate(builder->arena, 1, DTYPE_MAX_BYTES);
        number_encode(application->fill, dtype, element);
        return element;
    }
    if (!application->values)
        return NULL;
    size_t count = (size_t)shape_count(builder->sizes, &application->draft.shape)->constant;
    char *elements = arena_allocate(builder->arena, count, width);
    for (size_t i = 0; i < count; i++)
        dtype_store_real(dtype, elements + i * width, application->values[i]);
    return elements;
}

static Edge *add_full(Builder *builder, Application *application, Error *error) {
    Node *draft = &application->draft;
    Number fill = application->fill;
    char element[DTYPE_MAX_BYTES] = {0};
    const Edge *value = NULL;
    if (fill.scalar) {
        value = builder_convert(builder, application->site, fill.scalar, draft->dtype);
        draft->operand_count = 1;
    }
    number_encode(fill, draft->dtype, element);
    Node made = *draft;
    made.op = fill.scalar ? OP_EXPAND : fill.size ? OP_SIZE : OP_FULL;
    made.attributes = (Attributes){.data = element, .value = fill.size};
    draft->operand_count = 0;
    Edge *edge = builder_try(builder, application->site, &made, &value, error);
    if (edge && !edge->varies)
        edge->varies = fill.varies;
    return edge;
}

static Edge *add_nodes(Builder *builder, Application *application, Error *error) {
    Node *draft = &application->draft;
    const Site *site = application->site;
    const Edge **converted = NEW_ARRAY(builder->arena, const Edge *, draft->operand_count);
    for (int i = 0; i < draft->operand_count; i++)
        if (application->operands[i])
            converted[i] = builder_convert(builder, site, application->operands[i],
                                           application->conversions[i].dtype);
    draft->dtype = application->verdict.computed;
    draft->attributes.data = encode_values(builder, application);

    Edge *edge;
    if (draft->op == OP_CAST && converted[0] && converted[0]->dtype == draft->dtype) {
        edge = NEW(builder->arena, Edge);
        *edge = (Edge){converted[0]->wire, .dtype = draft->dtype, .range = range_unknown(),
                       .varies = converted[0]->varies};
    } else if (draft->op == OP_FULL) {
        edge = add_full(builder, application, error);
    } else {
        edge = builder_try(builder, site, draft, converted, error);
    }
    if (edge && edge->dtype && edge->dtype != application->verdict.result)
        edge = ADD_NODE(builder, site, OP_CAST, application->verdict.result, edge);
    return edge;
}

/* Each is judged as an op of its own, since a framework may have a rule for it alone. */
static void select_later_results(Builder *builder, Application *application, const Edge *first) {
    const Node *node = first->wire->node;
    Op op = application->draft.op;
    Edge producer = *first;
    producer.wire = builder->wires.items[node->op == op ? node->id : node->operands[0]->id];
    for (int i = 1; i < op_result_count(op); i++) {
        Question question = application->question;
        question.op = op_selecting(op, i);
        Conversion *unused = NEW_ARRAY(builder->arena, Conversion, question.operand_count);
        Verdict verdict = rules_judge(&question, unused);
        Node draft = {question.op, verdict.computed, .operand_count = 1};
        Error error;
        Edge *edge =
            builder_try(builder, application->site, &draft, (const Edge *[]){&producer}, &error);
        if (!edge)
            bail(DTYPEC_UNSUPPORTED, "the graph cannot express this: %s", error.message);
        if (edge->dtype != verdict.result)
            edge = ADD_NODE(builder, application->site, OP_CAST, verdict.result, edge);
        edge->weak = verdict.weak;
        edge->lineage = lineage_of(builder, application, edge);
        edge->range = range_without_reach(range_of_dtype(edge->dtype, NULL));
        application->results[i] = edge;
    }
}

static bool has_poisoned_operand(const Application *application) {
    for (int i = 0; i < application->draft.operand_count; i++)
        if (application->operands[i] && application->operands[i]->poisoned)
            return true;
    return false;
}

static bool makes_ranks_agree(Op op) {
    return op == OP_ALL_REDUCE || op == OP_ALL_GATHER || op == OP_BROADCAST;
}

const Edge *apply_op(Builder *builder, Application *application) {
    for (int i = 0; i < MAX_RESULTS; i++)
        application->results[i] = &poisoned_edge;
    if (has_poisoned_operand(application))
        return &poisoned_edge;
    judge(builder, application);
    if (application->verdict.refusal) {
        report_refusal(builder, application);
        return &poisoned_edge;
    }
    if (report_unfit_literal(builder, application))
        return &poisoned_edge;
    Error error;
    Edge *result = add_nodes(builder, application, &error);
    if (!result) {
        report_bad_shapes(builder, application, error.message);
        return &poisoned_edge;
    }
    Op op = application->draft.op;
    application->results[0] = result;
    if (!result->dtype)
        return result;
    result->weak = application->verdict.weak;
    if (op_traits(op)->family == FAMILY_VIEW)
        result->viewed = edge_base(application->operands[0]);
    if (!result->varies)
        result->varies = application->varies;
    if (makes_ranks_agree(op) && !application->draft.attributes.group.count)
        result->varies = NULL;
    result->lineage = lineage_of(builder, application, result);
    warnings_inspect(builder, application, result);
    if (op_result_count(op) > 1)
        select_later_results(builder, application, result);
    return result;
}
