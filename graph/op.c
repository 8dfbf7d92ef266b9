#include "graph/op.h"

#include <math.h>
#include <stddef.h>
#include <string.h>

/* ---- The vocabulary of ops.def ------------------------------------------------------------ */

// clang-format off
enum {
#define ATTRIBUTE(enumerator, member, type, kind) KIND_OF_##enumerator = PARAMETER_##kind,
#include "graph/ops.def"
};

/* Clauses. */
#define TAKES(...) .parameters = (const Parameter[]){__VA_ARGS__}, \
                   .parameter_count = sizeof (const Parameter[]){__VA_ARGS__} / sizeof(Parameter)
#define TAKES_NOTHING .parameter_count = 0
#define ON(set)       .domain = DOMAIN_##set
#define GIVES(...)    .results = {__VA_ARGS__}
#define INTERNAL      .internal = true
#define FOR_BUILDER   INTERNAL, .for_builder = true
#define DIVIDES       .divides = true
#define WITHIN(low, high) .lowest = (low), .highest = (high)
#define LIKE(op)        .like[FRAMEWORK_ANY] = {true, OP_##op}
#define TORCH_LIKE(op)  .like[FRAMEWORK_TORCH] = {true, OP_##op}
#define JAX_LIKE(op)    .like[FRAMEWORK_JAX] = {true, OP_##op}
#define PADDLE_LIKE(op) .like[FRAMEWORK_PADDLE] = {true, OP_##op}
#define NUMPY_LIKE(op)  .like[FRAMEWORK_NUMPY] = {true, OP_##op}

/* Parameters. Messages call a tensor by its name, or by the noun that TENSOR_AS gives. */
#define TENSOR(name, ...)           {#name, PARAMETER_TENSOR, .noun = #name, __VA_ARGS__}
#define TENSOR_AS(name, words, ...) {#name, PARAMETER_TENSOR, .noun = (words), __VA_ARGS__}
#define TENSORS(name, ...)          {#name, PARAMETER_TENSORS, __VA_ARGS__}
#define DTYPE(name, ...)            {#name, PARAMETER_DTYPE, __VA_ARGS__}
#define SHAPE(name)                 {#name, PARAMETER_SHAPE}
#define LENGTH(name)                {#name, PARAMETER_LENGTH}
#define SETS(name, attribute)       {#name, (ParameterKind)KIND_OF_##attribute, ATTRIBUTE_##attribute}
#define ITEM_OF(name, attribute)    {#name, PARAMETER_ITEM, ATTRIBUTE_##attribute}
#define FILL(name)                  {#name, PARAMETER_FILL, ATTRIBUTE_DATA}

/* What may follow the name of a tensor. With none of these, it is a value that must be given. */
#define OPTIONAL      .optional = true
#define CONDITION     .role = ROLE_CONDITION, .domain = DOMAIN_BOOL
#define INDEX         .role = ROLE_INDEX, .domain = DOMAIN_INTEGER
#define INDEX_OR_MASK .role = ROLE_INDEX, .domain = DOMAIN_INTEGER_OR_BOOL
#define ASIDE(set)    .role = ROLE_ASIDE, .domain = DOMAIN_##set
#define KEEPS(set)    .keeps_dtype = true, .domain = DOMAIN_##set
#define CLASSES_OR_PROBABILITIES INDEX, .takes_probabilities = true

/* Parameters that many ops share. */
#define X               TENSOR_AS(x, "input")
#define A_B             TENSOR_AS(a, "left side"), TENSOR_AS(b, "right side")
#define CHOICE          TENSOR(condition, CONDITION), TENSOR_AS(a, "value if true"), \
                        TENSOR_AS(b, "value if false")
#define DESTINATION     TENSOR_AS(x, "destination")
#define AFFINE(name)    TENSOR(name, OPTIONAL, KEEPS(FLOATING))
#define TYPE            DTYPE(dtype), SHAPE(shape)
#define AXES_KEEP       SETS(axes, AXES), SETS(keep, KEEP)
#define REDUCTION_GROUP SETS(reduction, REDUCTION), SETS(group, GROUP)
#define LOSS_OPTIONS    SETS(reduction, REDUCTION), \
                        {"ignore", PARAMETER_INT_LITERAL, ATTRIBUTE_VALUE, OPTIONAL}

/* Results. */
#define SAME(name)      {#name, RESULT_SAME}
#define REAL_PART       {NULL, RESULT_REAL_PART}
#define CHOSEN(set)     {NULL, RESULT_CHOSEN, DOMAIN_##set}
#define POSITIONS(name) {#name, RESULT_POSITIONS, DOMAIN_INTEGER}

/* The clauses that a map's signature stands for. */
#define CLAUSES_OF_SAME      ON(ANY)
#define CLAUSES_OF_FLOATING  ON(FLOATING)
#define CLAUSES_OF_BITWISE   ON(INTEGER_OR_BOOL)
#define CLAUSES_OF_PREDICATE GIVES(CHOSEN(BOOL))
#define CLAUSES_OF_CHOICE    ON(ANY)

static const OpTraits traits[OP_COUNT] = {
#define MAP(enumerator, name, kind, real, integer, ...)                                    \
    {name, FAMILY_MAP, .signature = SIGNATURE_##kind, .real_formula = (real),              \
     .integer_formula = (integer), CLAUSES_OF_##kind, __VA_ARGS__},
#define OP(enumerator, name, family, shape, lowering, ...) {name, FAMILY_##family, __VA_ARGS__},
#define COMPOSITE(enumerator, name, family, shape, definition, ...) \
    {name, FAMILY_##family, .composite = true, __VA_ARGS__},
#define RESULT(enumerator, name, op, index, shape, ...) \
    {name, FAMILY_RESULT, INTERNAL, TAKES(X), .producer = OP_##op, \
     .result_index = (index), __VA_ARGS__},
#include "graph/ops.def"
};
// clang-format on

/* ---- Ops ---------------------------------------------------------------------------------- */

const OpTraits *op_traits(Op op) {
    return &traits[op];
}

const char *op_name(Op op) {
    return traits[op].name;
}

bool op_find(const char *name, Op *op) {
    for (int i = 0; i < OP_COUNT; i++) {
        if (!strcmp(traits[i].name, name)) {
            *op = (Op)i;
            return true;
        }
    }
    return false;
}

const Parameter *op_operand(Op op, int index) {
    for (int i = 0; index >= 0 && i < traits[op].parameter_count; i++) {
        const Parameter *parameter = &traits[op].parameters[i];
        if (parameter->kind == PARAMETER_TENSORS ||
            (parameter->kind == PARAMETER_TENSOR && index-- == 0))
            return parameter;
    }
    return NULL;
}

int op_required_operands(Op op) {
    int count = 0;
    for (int i = 0; i < traits[op].parameter_count; i++) {
        const Parameter *parameter = &traits[op].parameters[i];
        count += !parameter->optional &&
                 (parameter->kind == PARAMETER_TENSOR || parameter->kind == PARAMETER_TENSORS);
    }
    return count;
}

static int count_parameters(Op op, ParameterKind kind) {
    int count = 0;
    for (int i = 0; i < traits[op].parameter_count; i++)
        count += traits[op].parameters[i].kind == kind;
    return count;
}

int op_max_operands(Op op) {
    return count_parameters(op, PARAMETER_TENSORS) ? ANY_COUNT
                                                   : count_parameters(op, PARAMETER_TENSOR);
}

int op_result_count(Op op) {
    Family family = traits[op].family;
    if (family == FAMILY_SINK || family == FAMILY_CONTROL || op == OP_BARRIER)
        return 0;
    int count = 1;
    while (count < MAX_RESULTS && traits[op].results[count].name)
        count++;
    return count;
}

Op op_selecting(Op op, int index) {
    for (Op other = 0; index && other < OP_COUNT; other++)
        if (op_producer(other) == op && traits[other].result_index == index)
            return other;
    return op;
}

Op op_producer(Op op) {
    return traits[op].family == FAMILY_RESULT ? traits[op].producer : op;
}

OpResult op_result(Op op) {
    return traits[op_producer(op)].results[traits[op].result_index];
}

Op op_typed_like(Op op, FrameworkId framework) {
    if (!traits[op].like[framework].given)
        framework = FRAMEWORK_ANY;
    return traits[op].like[framework].given ? traits[op].like[framework].op : op;
}

bool op_takes_shape(Op op) {
    return count_parameters(op, PARAMETER_SHAPE) || count_parameters(op, PARAMETER_LENGTH);
}

Role op_operand_role(Op op, int index, DType dtype) {
    const Parameter *operand = op_operand(op, index);
    if (!operand || (operand->takes_probabilities && dtype_is_float(dtype)))
        return ROLE_VALUE;
    if (operand->role == ROLE_INDEX && dtype == DT_BOOL && domain_has(operand->domain, DT_BOOL))
        return ROLE_CONDITION;
    return operand->role;
}

/* ---- Domains ------------------------------------------------------------------------------ */

enum { INTEGER_KINDS = 1 << KIND_UNSIGNED | 1 << KIND_SIGNED };

static const struct {
    unsigned kinds;
    const char *description;
} domains[] = {
    [DOMAIN_ANY] = {~(1U << KIND_NONE), "a dtype"},
    [DOMAIN_BOOL] = {1 << KIND_BOOL, "bool"},
    [DOMAIN_INTEGER] = {INTEGER_KINDS, "an integer dtype"},
    [DOMAIN_INTEGER_OR_BOOL] = {INTEGER_KINDS | 1 << KIND_BOOL, "an integer or bool"},
    [DOMAIN_FLOAT] = {1 << KIND_FLOAT, "a float dtype"},
    [DOMAIN_FLOATING] = {1 << KIND_FLOAT | 1 << KIND_COMPLEX, "a float or complex dtype"},
    [DOMAIN_FLOAT_OR_BOOL] = {1 << KIND_FLOAT | 1 << KIND_BOOL, "a float or bool"},
};

bool domain_has(Domain domain, DType dtype) {
    return domains[domain].kinds >> dtype_traits(dtype)->kind & 1;
}

const char *domain_description(Domain domain) {
    return domains[domain].description;
}
