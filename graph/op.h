/* The ops of the typed graph, and what the schema in ops.def says of each. */
#ifndef GRAPH_OP_H
#define GRAPH_OP_H

#include <limits.h>
#include <stdbool.h>

#include "graph/dtype.h"

typedef enum {
#define MAP(enumerator, ...) OP_##enumerator,
#define OP(enumerator, ...) OP_##enumerator,
#define COMPOSITE(enumerator, ...) OP_##enumerator,
#define RESULT(enumerator, ...) OP_##enumerator,
#include "graph/ops.def"
    OP_COUNT
} Op;

typedef enum {
    FAMILY_MAP,         /* elementwise, with a formula */
    FAMILY_ELEMENTWISE, /* elementwise, without one */
    FAMILY_SOURCE,
    FAMILY_SINK,
    FAMILY_REDUCTION,
    FAMILY_ALONG_AXIS,
    FAMILY_NORM,
    FAMILY_CONTRACTION,
    FAMILY_WINDOW,
    FAMILY_LOSS,
    FAMILY_VIEW,
    FAMILY_ASSEMBLY,
    FAMILY_GATHER,
    FAMILY_SCATTER,
    FAMILY_RESULT, /* selects a later result of its operand */
    FAMILY_COLLECTIVE,
    FAMILY_CONTROL,
} Family;

/* How the dtypes of a map relate. Its operands have one dtype, but for a choice's condition. */
typedef enum {
    SIGNATURE_NONE,
    SIGNATURE_SAME,      /* the result has that dtype too (abs of a complex has its real part) */
    SIGNATURE_FLOATING,  /* likewise, and it is a float or complex */
    SIGNATURE_BITWISE,   /* likewise, and it is an integer or bool */
    SIGNATURE_PREDICATE, /* the result is bool */
    SIGNATURE_CHOICE,    /* the first operand is bool, and the result has the others' dtype */
} Signature;

/* Sets of dtypes that the typed graph allows. A framework's rules may allow fewer. */
typedef enum {
    DOMAIN_ANY,
    DOMAIN_BOOL,
    DOMAIN_INTEGER,
    DOMAIN_INTEGER_OR_BOOL,
    DOMAIN_FLOAT,
    DOMAIN_FLOATING, /* float or complex */
    DOMAIN_FLOAT_OR_BOOL,
} Domain;

typedef enum {
#define ATTRIBUTE(enumerator, ...) ATTRIBUTE_##enumerator,
#include "graph/ops.def"
    ATTRIBUTE_COUNT
} Attribute;

/* What a parameter takes, and where in a node that goes. */
typedef enum {
    PARAMETER_TENSOR,  /* the next operand */
    PARAMETER_TENSORS, /* all the remaining operands */
    PARAMETER_DTYPE,   /* of the result */
    PARAMETER_SHAPE,   /* of the result */
    PARAMETER_LENGTH,  /* a size, which is the shape of a 1-d result */

    /* These set an attribute, whose C type stands first. */
    PARAMETER_BOOL,        /* bool */
    PARAMETER_INT,         /* int, or an enumeration of model.h */
    PARAMETER_INT64,       /* int64_t */
    PARAMETER_REAL,        /* double */
    PARAMETER_STRING,      /* const char * */
    PARAMETER_SIZE,        /* const Size *: an integer that may be known only at run time */
    PARAMETER_INTS,        /* Ints */
    PARAMETER_REALS,       /* Reals */
    PARAMETER_SIZES,       /* Shape: a list of sizes */
    PARAMETER_ELEMENTS,    /* const void *: a real for each element of the result, in its dtype */
    PARAMETER_FILL,        /* const void *: one number, in the result's dtype */
    PARAMETER_ITEM,        /* Ints: one integer, which is added to the list */
    PARAMETER_INT_LITERAL, /* const Size *: a dt_int, so that 0 differs from leaving it out */
} ParameterKind;

/* What an operand is for. This is the same in every framework. */
typedef enum {
    ROLE_VALUE,     /* the op computes on it, so it takes part in promotion */
    ROLE_CONDITION, /* bool in the typed graph */
    ROLE_INDEX,     /* an integer in the typed graph */
    ROLE_ASIDE,     /* keeps its dtype: an additive attention mask, an opaque op's operand */
} Role;

typedef struct {
    const char *name; /* as in model.h */
    ParameterKind kind;
    Attribute attribute; /* if its kind sets one */
    bool optional;       /* a tensor, dtype or literal may be absent, or a list of tensors empty */

    /* Of tensors. */
    const char *noun; /* in messages: "input", "lower bound". NULL in a list */
    Role role;
    bool keeps_dtype; /* a value that need not have the other values' dtype in the typed graph */
    Domain domain;    /* of such a value, or of an operand that is no value */
    bool takes_probabilities; /* an index that is a value when it is a float */
} Parameter;

typedef enum {
    RESULT_SAME,      /* the values' dtype */
    RESULT_REAL_PART, /* of the values' dtype */
    RESULT_CHOSEN,    /* by whoever adds the node, from `domain` */
    RESULT_POSITIONS, /* likewise, an integer: each framework has its dtype for indices */
} ResultRule;

typedef struct {
    const char *name; /* of a member of the struct that an op with several results returns */
    ResultRule rule;
    Domain domain;
} OpResult;

/* The frameworks that a row can single out with TORCH_LIKE and its kin. */
typedef enum {
    FRAMEWORK_ANY,
    FRAMEWORK_TORCH,
    FRAMEWORK_JAX,
    FRAMEWORK_PADDLE,
    FRAMEWORK_NUMPY,
    FRAMEWORK_COUNT,
} FrameworkId;

enum { ANY_COUNT = INT_MAX, MAX_RESULTS = 4 };

typedef struct {
    const char *name;
    Family family;
    bool internal;    /* it has no function of its own in model.h */
    bool for_builder; /* which applies it all the same */
    int parameter_count;
    const Parameter *parameters;
    Domain domain; /* of the operands that are values, which share one dtype */
    OpResult results[MAX_RESULTS];
    struct {
        bool given;
        Op op;
    } like[FRAMEWORK_COUNT];
    bool composite;
    double lowest, highest; /* of its result; both 0 if that depends on the operands */

    /* Of a FAMILY_RESULT. */
    Op producer;
    int result_index;

    /* Of a map. */
    Signature signature;
    const char *real_formula, *integer_formula;
    bool divides;
} OpTraits;

const OpTraits *op_traits(Op op);
const char *op_name(Op op);
bool op_find(const char *name, Op *op);

/* The parameter that takes this operand, or NULL if there is none. */
const Parameter *op_operand(Op op, int index);
int op_required_operands(Op op);
int op_max_operands(Op op); /* ANY_COUNT if it takes a list */

/* 0 for a sink, control flow and a barrier, which give a model nothing. */
int op_result_count(Op op);

/* The op that selects result `index` of `op`: for the first result, `op` itself. op_producer
 * goes back, and op_result describes the result that an op stands for. */
Op op_selecting(Op op, int index);
Op op_producer(Op op);
OpResult op_result(Op op);

/* The op whose rule a framework uses if it has none for `op`, or else `op` itself. */
Op op_typed_like(Op op, FrameworkId framework);

/* Whether the shape of the result is an argument. */
bool op_takes_shape(Op op);

/* Some roles depend on the dtype: the target of cross_entropy is a class or a probability. */
Role op_operand_role(Op op, int index, DType dtype);

bool domain_has(Domain domain, DType dtype);
const char *domain_description(Domain domain); /* "a float dtype" */

#endif
