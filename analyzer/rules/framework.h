/* The vocabulary in which a framework's rules are written.
 *
 * A Framework is a table with a Rule for each op. rules_judge takes a Question through the steps of
 * its Rule, and keeps what it has worked out so far in a Trial. The op's values are the operands
 * that it computes on, unlike indices and conditions. For example:
 *
 *     [OP_DIV] = {FLOATS | COMPLEX, .lift = to_float}       (to_float makes any integer f32)
 *
 * For an i32 and an i64, promotion finds the common dtype i64, and `lift` makes that f32. f32 is
 * among the kernels, so the verdict is to convert both operands to f32, and to give f32. */
#ifndef ANALYZER_RULES_FRAMEWORK_H
#define ANALYZER_RULES_FRAMEWORK_H

#include "analyzer/rules/dtypes.h"
#include "analyzer/rules/rules.h"

typedef struct Trial Trial;

/* One step of a rule. To refuse the op, it returns the result of refuse(), which is false. */
typedef bool Step(Trial *trial);

/* What autocast does to the operands that are floats, f64 apart. */
typedef enum {
    AUTOCAST_IGNORES,
    AUTOCAST_LOWERS, /* unless the op is told its result's dtype */
    AUTOCAST_TO_F32,
    AUTOCAST_UNDER_LITERAL, /* to f32 if the first operand is a literal: 1 / x is a reciprocal */
    AUTOCAST_WIDEST,        /* to f32 if one is f32; else each must have the region's dtype */
    AUTOCAST_FORBIDS,
} Autocast;

/* How one op is typed. The fields apply in the order of their numbers; only `kernels` is needed. */
typedef struct {
    DTypes kernels;       /* 6. the dtypes in which the op can compute */
    Step *mix;            /* 4. finds the values' common dtype; by default, promotion does */
    DType (*lift)(DType); /* 5. changes that dtype, as from an integer to a float */
    Autocast autocast;    /* 1. */
    DTypes indices;       /* 2. what an index, class, mask or condition may be */
    DTypes never;         /* 3. what no value may be, before autocast or promotion */
    bool method;          /* 1. a literal first operand is made a 0-d tensor */
    bool strong;          /* 7. the result is never weakly typed */
    Step *then;           /* 8. whatever else is peculiar to the op; it may amend the verdict */
} Rule;

/* The gist of a framework's own message. The first of a list that fits is used, and a NULL text
 * ends the list. */
typedef struct {
    Op op; /* or EVERY_OP */
    Refusal refusal;
    DTypes dtypes; /* an operand at fault has one of these */
    const char *text;
} Complaint;

#define EVERY_OP OP_COUNT

typedef struct {
    const char *name, *enumerator;
    FrameworkId id;
    DTypes dtypes;                    /* those that a tensor can have */
    DType (*narrow)(DType);           /* what is given in place of a dtype asked for; may be NULL */
    DType default_int, default_float; /* of a literal on its own */
    DType position;                   /* of the indices that argmax and topk give */
    bool weak_types;                  /* whether a tensor can be weak */
    DTypes
        half_complex; /* floats that have a complex dtype of their own, which the language lacks */
    Step *promote;
    const Rule *amended;  /* by Op, in place of the row in `rules`; may be NULL */
    const Rule *rules;    /* by Op */
    const Rule *defaults; /* by Signature, for an op with no row and no LIKE */
    const Complaint *complaints;
} Framework;

enum { SIGNATURE_COUNT = SIGNATURE_CHOICE + 1 };

extern const Framework torch_framework, torch_2_16_framework, jax_framework, jax_x64_framework,
    paddle_framework, numpy_framework, strict_framework;

/* One question on its way to a verdict. */
struct Trial {
    const Question *question;
    const Framework *framework;
    const Rule *rule;
    OpResult result;    /* the one that is asked about */
    OperandType common; /* what `mix`, and then `lift`, made of the values */
    Conversion *conversions;
    Verdict verdict;
};

/* An operand as the op meets it, after autocast. One past the last is absent. */
OperandType operand(const Trial *trial, int index);

/* Go through the operands that are present and have ROLE_VALUE. They give -1 at the end. */
int first_value(const Trial *trial);
int next_value(const Trial *trial, int index);

/* The dtype that an operand has when nothing else gives it one. */
DType own_dtype(const Trial *trial, OperandType type);

/* Returns false. `other` may be -1. */
bool refuse(Trial *trial, Refusal refusal, int culprit, int other);

/* True if the operand is absent, or has a dtype of `set`. */
bool refuse_unless_among(Trial *trial, int index, DTypes set, Refusal refusal);

/* For kernels that depend on more than the op: whether the common dtype is among them. */
bool refuse_unless_kernel(Trial *trial, DTypes kernels);

/* A mismatch if both operands are tensors and their dtypes differ; otherwise true. */
bool refuse_unless_alike(Trial *trial, int first, int second);

/* For `then`: converts every value to `dtype` and computes in it, leaving the result's dtype. */
void compute_in(Trial *trial, DType dtype);

/* For `then`: the result has this dtype, whatever the values have. Returns true. */
bool give_dtype(Trial *trial, DType dtype);

/* Whether an interpolation mixes elements, and does not only pick the nearest. */
bool blends(const Trial *trial);

/* For `then`: an interpolation that blends takes only floats. */
Step blends_only_floats;

/* For `then`: counts are default integers, and sums of weights have the weights' dtype. */
Step counts_or_weights;
Step counts_in_i64;

/* ---- Ways to mix -------------------------------------------------------- */

/* Joins the values two at a time, from the left. `join` gives DT_NO_DTYPE to refuse. */
bool fold(Trial *trial, OperandType (*join)(const Trial *, OperandType, OperandType));

/* Tensors must have one dtype. A literal takes it, unless the literal is of a higher category. */
Step one_dtype;
bool one_dtype_below(Trial *trial, int end); /* of the operands before `end` alone */

/* Tensors must have one dtype, and a literal takes it whatever it is. */
Step one_dtype_any_literal;

/* That value decides, and the others are cast to its dtype. */
Step first_decides, last_decides;

/* The input of a norm decides. Its weight and bias have one dtype: the input's, or f32 beside a
 * half-precision input. */
Step f32_parameters_too;

/* ---- Ops that a framework builds from others ---------------------------- */

/* An operand, or what was made of it. Once a Part is refused, the trial is. */
typedef struct {
    OperandType type;
    int origin; /* the operand that its dtype comes from */
} Part;

Part part(const Trial *trial, int index);
Part literal_part(DType dtype);
Part apply(Trial *trial, Op op, Part x);

/* Gives `a` if `b` is absent. */
Part combine(Trial *trial, Op op, Part a, Part b);

/* Ends a `mix`: the values are all converted to the dtype of `result`. */
bool conclude(Trial *trial, Part result);

/* A linear layer as matmul and add. */
Step matmul_then_add;

/* A pool as the reduction of an axis. */
Step reduce_windows;

/* An interpolation as a mean, unless it only picks the nearest element. */
Step nearest_or_mean;

/* Attention as matmul, softmax and so on. A mask is added unless it is bool. */
bool attend(Trial *trial, Part query);

#endif
