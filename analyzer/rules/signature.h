/* Signatures: the dtype rules of ops that are checked but never run. Each is a row of text,
 *
 *     cdist(x1: T, x2: T) -> T; T: f32|f64; autocast f32
 *
 * whose grammar is in docs/signatures.md. signature_parse.c reads a row, and signature_judge.c
 * holds a call to it. Like the other rules, they know nothing of source code or graphs. */
#ifndef ANALYZER_RULES_SIGNATURE_H
#define ANALYZER_RULES_SIGNATURE_H

#include "analyzer/rules/dtypes.h"
#include "analyzer/rules/rules.h"
#include "base/arena.h"

/* ---- Rows --------------------------------------------------------------------------------- */

typedef struct {
    const char *name;
    DType (*apply)(DType dtype);
    bool needs_autocast; /* it does nothing outside a region. With no `apply`, it lowers */
} DTypeFunction;

/* `T`, `real(T)` or `D or T`. It has no value while its variables are unbound. */
typedef struct DTypeFormula {
    char variable;                 /* 'A' to 'Z'; or else: */
    DType constant;                /* or else: */
    const DTypeFunction *function; /* of `argument`. With none of the three, it is `?` */
    const struct DTypeFormula *argument;
    const struct DTypeFormula *otherwise; /* if it has no value; may be NULL */
} DTypeFormula;

/* What an operand may be: of the formula's dtype, or of any in the set. */
typedef struct {
    const DTypeFormula *formula; /* may be NULL */
    DTypes set;
    bool promotes; /* ~T */
} DTypePattern;

typedef struct {
    const char *name;
    DTypePattern pattern, backward; /* one that is all zeros takes anything */
    bool is_variadic;
    bool is_autocast;
    bool leads_backward; /* the backward clauses hold only if one such parameter has a gradient */
} RowParameter;

/* `T: f32|f64` */
typedef struct {
    const DTypeFormula *formula;
    DTypes set;
    bool is_backward;
} RowConstraint;

/* `when mode = max|mean` */
typedef struct {
    const char *parameter;
    Strings words;
} RowCondition;

/* `says bf16 "..."` */
typedef struct {
    DTypes dtypes;
    const char *text;
} RowMessage;

typedef enum {
    ROW_AUTOCAST_NONE,
    ROW_AUTOCAST_LOWER,
    ROW_AUTOCAST_F16,
    ROW_AUTOCAST_F32,
    ROW_AUTOCAST_WIDEST,
    ROW_AUTOCAST_REFUSED,
} RowAutocast;

typedef struct {
    ARRAY(RowParameter) parameters;
    ARRAY(const DTypeFormula *) results; /* the last stands for any further ones */
    ARRAY(RowConstraint) constraints;
    ARRAY(RowCondition) conditions;
    ARRAY(RowMessage) messages;
    RowAutocast autocast;
    int since, before; /* releases, with 2.12 as 2012; or 0 */
    bool has_backward;
} Row;

typedef ARRAY(Row) Rows;

/* Adds all the rows of a text, whatever their names. The error gives the line and column. */
Status signature_parse(Arena *arena, const char *text, Rows *rows, Error *error);

/* Adds the rule set's own rows for an op, if it has any. */
Status signature_find(Arena *arena, dt_rules rules, const char *op, Rows *rows, Error *error);

/* NULL if there is none of this name. */
const DTypeFunction *dtype_function_named(const char *name);

/* ---- Calls -------------------------------------------------------------------------------- */

/* One argument, or one item of a list. */
typedef struct {
    const char *name; /* NULL if it is passed by position */
    int position;
    OperandType type;     /* FORM_ABSENT unless it is a tensor, a number or a dtype */
    bool is_dtype;        /* as `dtype=torch.half` is. Its form is FORM_TENSOR */
    bool has_gradient;    /* the backward pass is asked for it */
    const char *words[2]; /* that describe it to a `when`, as "matrix" and "f32" do; may be NULL */
} RowArgument;

typedef struct {
    dt_rules rules;
    DType autocast; /* of the innermost region, or DT_NO_DTYPE */
    bool is_backward;
    int count;
    const RowArgument *arguments;
} RowCall;

enum { ROW_VARIABLE_COUNT = 'Z' - 'A' + 1 };

typedef struct {
    Verdict verdict; /* only its refusal, and what goes with that */
    DType autocast;
    DType variables[ROW_VARIABLE_COUNT];
} RowVerdict;

/* The first row that is for this release, has a place for each tensor, and whose conditions hold.
 * NULL if there is none. */
const Row *signature_choose(const Rows *rows, const RowCall *call);

/* The parameter that takes an argument, or NULL. */
const RowParameter *signature_parameter(const Row *row, const RowArgument *argument);

/* `conversions` has room for one for each argument, as for rules_judge. */
RowVerdict signature_judge(Arena *arena, const Row *row, const RowCall *call,
                           Conversion *conversions);

/* DT_NO_DTYPE if the row leaves it open, or if it is one that the model language lacks. */
DType signature_result(const Row *row, const RowVerdict *verdict, int index);

#endif
