/* A float that is cast to the integer dtype in which a weight is packed, as in
 * `x.to(self.weight.dtype)` once the layer has been quantized. That truncates the activations.
 *
 * Quantizing is a cast to an integer too, but it scales, rounds or clamps the values first. Any
 * other such cast is suspect. It is warned of at once if its dtype was read off a weight, and else
 * when its result meets a weight that is stored in that dtype. */
#include "analyzer/typing/lineage.h"
#include "analyzer/warnings/stored.h"

/* Of a search among the ops that quantize an activation, or unpack a weight. */
enum { MAX_DEPTH = 8, MAX_WIDTH = 2 };

/* GPTQ and AWQ pack eight weights into an i32. */
static bool can_pack(DType dtype) {
    return dtype == DT_U8 || dtype == DT_I8 || dtype == DT_I32 || dtype == DT_U32;
}

static bool is_scalar(const Node *node) {
    const Shape *shape = &node_values(node)->shape;
    for (int i = 0; i < shape->rank; i++)
        if (!size_is_constant(shape->sizes[i]) || shape->sizes[i]->constant != 1)
            return false;
    return true;
}

static bool is_quantized(const Node *node, int depth) {
    node = node_values(node);
    if (!dtype_is_float(node->dtype))
        return true;
    switch (node->op) {
    case OP_ROUND:
    case OP_FLOOR:
    case OP_CEIL:
    case OP_TRUNC:
    case OP_SIGN:
    case OP_FLOOR_DIV:
    case OP_CLAMP:
    case OP_MINIMUM:
    case OP_RECIPROCAL:
    case OP_DIV: return true;
    case OP_IN_PLACE: return depth && is_quantized(node->operands[1], depth - 1);
    case OP_MUL:
        return is_scalar(node->operands[0]) || is_scalar(node->operands[1]) ||
               (depth && is_quantized(node->operands[1], 0));
    case OP_ADD:
    case OP_SUB:
    case OP_MAXIMUM: return depth && is_quantized(node->operands[0], depth - 1);
    default: return false;
    }
}

/* The stored matrix of this dtype that the node is, or is unpacked from; or NULL. */
static const Node *find_packed(const Node *node, DType dtype, int depth) {
    node = node_values(node);
    if (node->op == OP_PARAM || node->op == OP_INPUT)
        return node->dtype == dtype && node->shape.rank >= 2 ? node : NULL;
    Family family = op_traits(node->op)->family;
    if (!depth || (family != FAMILY_MAP && family != FAMILY_ASSEMBLY))
        return NULL;
    for (int i = 0; i < node->operand_count && i < MAX_WIDTH; i++) {
        const Node *found =
            node->operands[i] ? find_packed(node->operands[i], dtype, depth - 1) : NULL;
        if (found)
            return found;
    }
    return NULL;
}

static Finding *warn(Builder *builder, const Hazard *cast, const char *weight) {
    const char *from = dtype_name(cast->operand->dtype), *to = dtype_name(cast->dtype);
    Finding *finding =
        report(builder->findings, CODE_PACKED_WEIGHT_CAST, cast->site,
               "%s is cast to %s, the dtype in which \"%s\" is packed, so the values "
               "are truncated to integers",
               from, to, weight);
    finding_fix(finding, "leave it in %s, or cast it to the dtype in which the layer computes",
                from);
    return finding;
}

static bool is_packed_weight(const Edge *edge) {
    const Stored *stored = edge ? edge->stored : NULL;
    return stored && stored->edge->dtype == edge->dtype &&
           (stored->kind == STORED_PARAMETER ||
            (edge_shape(stored->edge)->rank >= 2 &&
             (stored->kind == STORED_BUFFER || edge_parameter(edge))));
}

static void inspect_cast(Builder *builder, const Application *application, Edge *result) {
    const Edge *operand = application->operands[0], *source = application->dtype_source;
    if (!operand->wire || !dtype_is_float(operand->dtype) || !can_pack(result->dtype) ||
        application->site->is_formula || operand->range.step != 0 ||
        is_quantized(operand->wire->node, MAX_DEPTH))
        return;
    Hazard cast = {application->site, operand, result->dtype};
    if (is_packed_weight(source))
        explain_origin(warn(builder, &cast, source->stored->name), source);
    else
        result->truncation = arena_copy(builder->arena, &cast, sizeof cast);
}

static void inspect_product(Builder *builder, const Application *application, const Hazard *cast) {
    for (int i = 0; i < application->draft.operand_count; i++) {
        const Edge *other = application->operands[i];
        const Node *weight = other && other->wire && !other->truncation
                                 ? find_packed(other->wire->node, cast->dtype, MAX_DEPTH)
                                 : NULL;
        if (!weight)
            continue;
        Finding *finding = warn(builder, cast, weight->attributes.name);
        if (other->stored)
            explain_origin(finding, other->stored->edge);
        finding_note(finding, NOTE_RELATED, application->site, "it meets that weight here");
        return;
    }
}

void inspect_packed_weights(Builder *builder, const Application *application, Edge *result) {
    Op op = application->draft.op;
    if (only_moves_values(op))
        result->truncation = application->operands[0]->truncation;
    if (op == OP_CAST)
        inspect_cast(builder, application, result);
    if (op_traits(op)->family != FAMILY_CONTRACTION && op != OP_OPAQUE)
        return;
    for (int i = 0; i < application->draft.operand_count; i++)
        if (application->operands[i] && application->operands[i]->truncation)
            inspect_product(builder, application, application->operands[i]->truncation);
}
