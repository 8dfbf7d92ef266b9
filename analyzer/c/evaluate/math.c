/* <math.h>, the numeric functions of <stdlib.h>, and the compiler's built-in functions on bits.
 * The host's C library works out what is constant. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/c/evaluate/builtins.h"
#include "analyzer/c/evaluate/numbers.h"

static const Type double_type = {TYPE_REAL, 1, 64};

static Cell real_result(const Call *call, double value) {
    const Tree *tree = call->tree;
    return convert(call->machine, tree, real_cell(value), &double_type, tree->type);
}

/* ---- <math.h> ----------------------------------------------------------------------------- */

/* A float version is not always the double one rounded, so the host's own is called. */
typedef struct {
    Builtin builtin;
    Op op; /* for a run-time argument, or OP_COUNT */
    double (*unary)(double);
    float (*unary_float)(float);
    double (*binary)(double, double);
    float (*binary_float)(float, float);
} MathFunction;

static bool has_run_time_argument(Call *call) {
    bool is_run_time = false;
    for (int i = 0; i < call->builtin->arity; i++)
        is_run_time |= read_number(call, call->arguments[i]).scalar != NULL;
    return is_run_time && !call->failed;
}

static Cell apply_math(Call *call) {
    const MathFunction *function = (const MathFunction *)call->builtin;
    const Tree *tree = call->tree;
    const Argument *first = call->arguments, *last = first + function->builtin.arity - 1;
    if (has_run_time_argument(call) && function->op != OP_COUNT)
        return apply_to_reals(call->machine, tree, function->op, tree->type,
                              (Cell[]){first->value, last->value});
    double a = read_real(call, *first), b = read_real(call, *last);
    if (tree->type->kind == TYPE_REAL && tree->type->bits == 32 && function->unary_float)
        return real_cell(function->unary_float((float)a));
    if (tree->type->kind == TYPE_REAL && tree->type->bits == 32 && function->binary_float)
        return real_cell(function->binary_float((float)a, (float)b));
    return real_result(call, function->unary ? function->unary(a) : function->binary(a, b));
}

/* fmin and fmax give the argument that is a number, where the graph's ops would give NaN. */
static Cell apply_extreme(Call *call) {
    if (!has_run_time_argument(call))
        return apply_math(call);
    Machine *machine = call->machine;
    const Tree *tree = call->tree;
    Cell values[2];
    for (int i = 0; i < 2; i++) {
        const Edge *own = scalar_edge(machine, tree, call->arguments[i].value, DT_F64);
        const Edge *other = scalar_edge(machine, tree, call->arguments[!i].value, DT_F64);
        const Edge *is_nan = ADD_NODE(&machine->builder, call->site, OP_ISNAN, DT_BOOL, own);
        values[i] = scalar_cell(
            ADD_NODE(&machine->builder, call->site, OP_WHERE, DT_F64, is_nan, other, own));
    }
    return apply_to_reals(machine, tree, ((const MathFunction *)call->builtin)->op, &double_type,
                          values);
}

static double is_nan(double value) {
    return isnan(value) != 0;
}

static double is_infinite(double value) {
    return isinf(value) ? copysign(1, value) : 0;
}

static double is_finite(double value) {
    return isfinite(value) != 0;
}

static double has_sign_bit(double value) {
    return signbit(value) != 0;
}

static double scale_by_power_of_two(double value, double exponent) {
    return ldexp(value, (int)fmax(-INT16_MAX, fmin(exponent, INT16_MAX)));
}

static double exponent_of(double value) {
    return ilogb(value);
}

/* lgamma itself sets a global, and configurations are checked on several threads. */
static double log_gamma(double value) {
    return lgamma_r(value, &(int){0});
}

static float log_gamma_float(float value) {
    return lgammaf_r(value, &(int){0});
}

#define UNARY(name, op) {{#name, 1, apply_math}, OP_##op, name, name##f}
#define BINARY(name, op) {{#name, 2, apply_math}, OP_##op, NULL, NULL, name, name##f}
#define AS_DOUBLE(name, function) {{#name, 1, apply_math}, OP_COUNT, function}

// clang-format off
static const MathFunction math_functions[] = {
    UNARY(sqrt, SQRT),       UNARY(cbrt, COUNT),      UNARY(exp, EXP),         UNARY(exp2, EXP2),
    UNARY(expm1, EXPM1),     UNARY(log, LOG),         UNARY(log2, LOG2),       UNARY(log10, LOG10),
    UNARY(log1p, LOG1P),     UNARY(logb, COUNT),      UNARY(sin, SIN),         UNARY(cos, COS),
    UNARY(tan, TAN),         UNARY(asin, ASIN),       UNARY(acos, ACOS),       UNARY(atan, ATAN),
    UNARY(sinh, SINH),       UNARY(cosh, COSH),       UNARY(tanh, TANH),       UNARY(asinh, ASINH),
    UNARY(acosh, ACOSH),     UNARY(atanh, ATANH),     UNARY(erf, ERF),         UNARY(erfc, ERFC),
    UNARY(fabs, ABS),        UNARY(floor, FLOOR),     UNARY(ceil, CEIL),       UNARY(round, COUNT),
    UNARY(trunc, TRUNC),     UNARY(rint, ROUND),      UNARY(nearbyint, ROUND), UNARY(tgamma, COUNT),
    BINARY(pow, POW),        BINARY(fmod, FMOD),      BINARY(remainder, COUNT),BINARY(fdim, COUNT),
    BINARY(atan2, ATAN2),    BINARY(hypot, COUNT),    BINARY(copysign, COUNT), BINARY(nextafter, COUNT),
    AS_DOUBLE(lround, round),       AS_DOUBLE(llround, round),      AS_DOUBLE(lrint, rint),
    AS_DOUBLE(llrint, rint),        AS_DOUBLE(ilogb, exponent_of),  AS_DOUBLE(isinf, is_infinite),
    AS_DOUBLE(isfinite, is_finite), AS_DOUBLE(signbit, has_sign_bit),
    {{"isnan", 1, apply_math}, OP_ISNAN, is_nan},
    {{"lgamma", 1, apply_math}, OP_COUNT, log_gamma, log_gamma_float},
    {{"fmin", 2, apply_extreme}, OP_MINIMUM, .binary = fmin},
    {{"fmax", 2, apply_extreme}, OP_MAXIMUM, .binary = fmax},
    {{"ldexp", 2, apply_math}, OP_COUNT, .binary = scale_by_power_of_two},
    {{"scalbn", 2, apply_math}, OP_COUNT, .binary = scale_by_power_of_two},
};
// clang-format on

static Cell multiply_and_add(Call *call) {
    double values[3];
    for (int i = 0; i < COUNT_OF(values); i++)
        values[i] = read_real(call, call->arguments[i]);
    if (call->tree->type->bits == 32)
        return real_cell(fmaf((float)values[0], (float)values[1], (float)values[2]));
    return real_cell(fma(values[0], values[1], values[2]));
}

static Cell make_nan(Call *call) {
    if (*read_string(call, call->arguments[0]))
        reject(call, CODE_UNSUPPORTED_C, "cannot give a NaN a payload in a model");
    return real_cell(NAN);
}

static Cell make_infinity(Call *call) {
    (void)call;
    return real_cell(INFINITY);
}

/* ---- <stdlib.h> --------------------------------------------------------------------------- */

static Cell absolute_value(Call *call) {
    Machine *machine = call->machine;
    const Tree *tree = call->tree;
    Cell value = call->arguments[0].value;
    if (has_run_time_argument(call))
        return scalar_cell(ADD_NODE(&machine->builder, call->site, OP_ABS, DT_I64,
                                    scalar_edge(machine, tree, value, DT_I64)));
    const Size *size = read_size(call, call->arguments[0]);
    Cell negated =
        calculate(machine, tree, OPERATOR_SUBTRACT, tree->type, integer_cell(0), size_cell(size));
    const Size *other = size_of_cell(machine, negated);
    if (!other)
        halt(machine, CODE_LIMIT_EXCEEDED, tree, "this formula of sizes is too complex");
    return size_cell(size_maximum(machine->sizes, size, other));
}

/* Stores where a number's text ends, if the second argument asks for that. */
static void store_end(Call *call, ptrdiff_t length) {
    Cell place = read_value(call, call->arguments[1]), end = call->arguments[0].value;
    if (call->failed || is_null(place))
        return;
    const Tree *tree = call->tree, *text = call->arguments[1].text;
    const Type *type = text ? text->type->element : NULL;
    if (!type || type->kind != TYPE_POINTER)
        misdeclared(call);
    end.offset += (int)length;
    require_access(call->machine, tree, place, extent_at(place, type));
    store(call->machine, tree, place, type, end);
}

static Cell parse_integer(Call *call) {
    const char *text = read_string(call, call->arguments[0]);
    int base = (int)read_integer(call, call->arguments[2]);
    char *end = (char *)text;
    int64_t value = call->tree->type->is_signed ? strtoll(text, &end, base)
                                                : (int64_t)strtoull(text, &end, base);
    store_end(call, end - text);
    return integer_cell(value);
}

static Cell parse_real(Call *call) {
    const char *text = read_string(call, call->arguments[0]);
    char *end;
    double value = call->tree->type->bits == 32 ? strtof(text, &end) : strtod(text, &end);
    store_end(call, end - text);
    return real_cell(value);
}

/* ---- The compiler's own ------------------------------------------------------------------- */

static Cell first_argument(Call *call) {
    return read_value(call, call->arguments[0]);
}

static Cell count_ones(Call *call) {
    return integer_cell(__builtin_popcountll((uint64_t)read_integer(call, call->arguments[0])));
}

static uint64_t read_nonzero(Call *call) {
    uint64_t bits = (uint64_t)read_integer(call, call->arguments[0]);
    if (!bits)
        reject(call, CODE_UNDEFINED_BEHAVIOR, "is not defined for 0");
    return bits ? bits : 1;
}

static Cell count_leading_zeros(Call *call) {
    int unused = 64 - call->tree->children[1]->type->bits;
    return integer_cell(__builtin_clzll(read_nonzero(call)) - unused);
}

static Cell count_trailing_zeros(Call *call) {
    return integer_cell(__builtin_ctzll(read_nonzero(call)));
}

static Cell swap_bytes(Call *call) {
    uint64_t bits = __builtin_bswap64((uint64_t)read_integer(call, call->arguments[0]));
    return integer_cell((int64_t)(bits >> (64 - call->tree->type->bits)));
}

// clang-format off
static const Builtin others[] = {
    {"fma", 3, multiply_and_add},      {"fmaf", 3, multiply_and_add},
    {"nan", 1, make_nan},              {"nanf", 1, make_nan},
    {"abs", 1, absolute_value},        {"labs", 1, absolute_value},
    {"llabs", 1, absolute_value},
    {"strtol", 3, parse_integer},      {"strtoll", 3, parse_integer},
    {"strtoul", 3, parse_integer},     {"strtoull", 3, parse_integer},
    {"strtod", 2, parse_real},         {"strtof", 2, parse_real},
    {"__builtin_inf", 0, make_infinity},           {"__builtin_inff", 0, make_infinity},
    {"__builtin_huge_val", 0, make_infinity},      {"__builtin_huge_valf", 0, make_infinity},
    {"__builtin_expect", 2, first_argument},       {"__builtin_popcount", 1, count_ones},
    {"__builtin_popcountl", 1, count_ones},        {"__builtin_popcountll", 1, count_ones},
    {"__builtin_clz", 1, count_leading_zeros},     {"__builtin_ctz", 1, count_trailing_zeros},
    {"__builtin_clzl", 1, count_leading_zeros},    {"__builtin_ctzl", 1, count_trailing_zeros},
    {"__builtin_clzll", 1, count_leading_zeros},   {"__builtin_ctzll", 1, count_trailing_zeros},
    {"__builtin_bswap16", 1, swap_bytes},          {"__builtin_bswap32", 1, swap_bytes},
    {"__builtin_bswap64", 1, swap_bytes},
};
// clang-format on

const Builtin *find_math_function(const char *name) {
    for (int i = 0; i < COUNT_OF(others); i++)
        if (strcmp(others[i].name, name) == 0)
            return &others[i];
    for (int i = 0; i < COUNT_OF(math_functions); i++) {
        const Builtin *builtin = &math_functions[i].builtin;
        size_t length = strlen(builtin->name);
        if (strncmp(builtin->name, name, length) == 0 &&
            (!name[length] || strcmp(name + length, "f") == 0))
            return builtin;
    }
    return NULL;
}
