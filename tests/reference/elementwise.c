#include <math.h>

#include "tests/reference/step.h"

/* ---- Floats ------------------------------------------------------------------------------- */

static double sigmoid(double x) {
    return x < 0 ? exp(x) / (1 + exp(x)) : 1 / (1 + exp(-x));
}

/* With the divisor's sign, as in Python. */
static double real_remainder(double a, double b) {
    double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/* Python's method, which PyTorch follows. Once a quotient has more digits than the working type,
 * the result depends on where it is rounded, so each step is. */
static double real_floor_divide(DType dtype, double a, double b) {
    DType working = dtype == DT_F64 ? DT_F64 : DT_F32;
    if (b == 0)
        return a / b;
    double rest = fmod(a, b);
    double quotient = dtype_round(working, dtype_round(working, a - rest) / b);
    if (rest != 0 && (rest < 0) != (b < 0))
        quotient = dtype_round(working, quotient - 1);
    if (quotient == 0)
        return copysign(0, a / b);
    return floor(quotient) + (quotient - floor(quotient) > 0.5);
}

/* From the nearer end, so that weights of 0 and 1 give the ends exactly. */
static double interpolate(double start, double end, double weight) {
    bool near_start = fabs(weight) < 0.5;
    return (near_start ? start : end) + (near_start ? weight : weight - 1) * (end - start);
}

/* By bisection, on whichever of erf and erfc has more digits there. */
static double inverse_erf(double x) {
    double a = fabs(x), low = 0, high = 6;
    if (!(a > 0 && a < 1))
        return a == 0 ? x : a == 1 ? x * INFINITY : NAN;
    for (double y = 3; low < y && y < high;) {
        *((a < 0.5 ? erf(y) < a : erfc(y) > 1 - a) ? &low : &high) = y;
        y = (low + high) / 2;
    }
    return copysign(high, x);
}

static double clip(double x, double low, double high) {
    return x < low ? low : x > high ? high : x;
}

static double activate(const Step *step, double x) {
    const Attributes *given = step->attributes;
    switch (step->node->op) {
    case OP_LEAKY_RELU: return x > 0 ? x : given->alpha * x;
    case OP_ELU: return x > 0 ? x : given->alpha * expm1(x);
    case OP_SELU: return 1.0507009873554805 * (x > 0 ? x : 1.6732632423543772 * expm1(x));
    case OP_CELU: return x > 0 ? x : given->alpha * expm1(x / given->alpha);
    case OP_HARDTANH: return clip(x, given->low, given->high);
    case OP_RELU6: return clip(x, 0, 6);
    case OP_HARDSIGMOID: return clip(x + 3, 0, 6) / 6;
    case OP_HARDSWISH: return x * (clip(x + 3, 0, 6) / 6);
    case OP_MISH: return x * tanh(log1p(exp(x)));
    case OP_SOFTSIGN: return x / (1 + fabs(x));
    case OP_LOG_SIGMOID: return x < 0 ? x - log1p(exp(x)) : -log1p(exp(-x));
    default: bail(DTYPEC_UNSUPPORTED, "the reference has no %s of floats", op_name(step->node->op));
    }
}

static double (*const functions[OP_COUNT])(double) = {
    [OP_CEIL] = ceil, [OP_TRUNC] = trunc,        [OP_EXP2] = exp2,   [OP_EXPM1] = expm1,
    [OP_LOG2] = log2, [OP_LOG10] = log10,        [OP_LOG1P] = log1p, [OP_TAN] = tan,
    [OP_ASIN] = asin, [OP_ACOS] = acos,          [OP_ATAN] = atan,   [OP_SINH] = sinh,
    [OP_COSH] = cosh, [OP_ASINH] = asinh,        [OP_ACOSH] = acosh, [OP_ATANH] = atanh,
    [OP_ERFC] = erfc, [OP_ERFINV] = inverse_erf,
};

static double map_reals(const Step *step, double a, double b, double c) {
    switch (step->node->op) {
    case OP_NEG: return -a;
    case OP_ABS: return fabs(a);
    case OP_FLOOR: return floor(a);
    case OP_ROUND: return nearbyint(a);
    case OP_RELU: return isnan(a) || a >= 0 ? a : 0;
    case OP_EXP: return exp(a);
    case OP_LOG: return log(a);
    case OP_RECIPROCAL: return 1 / a;
    case OP_SQRT: return sqrt(a);
    case OP_RSQRT: return 1 / sqrt(a);
    case OP_SIN: return sin(a);
    case OP_COS: return cos(a);
    case OP_TANH: return tanh(a);
    case OP_ERF: return erf(a);
    case OP_SIGMOID: return sigmoid(a);
    case OP_SILU: return a * sigmoid(a);
    case OP_GELU: return a * (erfc(-a / M_SQRT2) / 2);
    case OP_GELU_TANH: return a * sigmoid(sqrt(8 / M_PI) * (a + 0.044715 * pow(a, 3)));
    case OP_SOFTPLUS: return a > 20 ? a : log1p(exp(a)); /* PyTorch's default threshold */
    case OP_ADD: return a + b;
    case OP_SUB: return a - b;
    case OP_MUL: return a * b;
    case OP_DIV: return a / b;
    case OP_FLOOR_DIV: return real_floor_divide(step->result->dtype, a, b);
    case OP_MOD: return real_remainder(a, b);
    case OP_POW: return pow(a, b);
    case OP_LERP: return interpolate(a, b, c);
    case OP_SIGN: return a > 0 ? 1 : a < 0 ? -1 : 0;
    case OP_FMOD: return fmod(a, b);
    case OP_ATAN2: return atan2(a, b);
    default: return functions[step->node->op] ? functions[step->node->op](a) : activate(step, a);
    }
}

/* ---- Integers ----------------------------------------------------------------------------- */

static bool is_negative(DType dtype, uint64_t bits) {
    return dtype_traits(dtype)->kind == KIND_SIGNED && (int64_t)bits < 0;
}

static uint64_t magnitude(DType dtype, uint64_t bits) {
    return is_negative(dtype, bits) ? 0 - bits : bits;
}

/* By magnitudes, because the most negative value over -1 would trap. */
static uint64_t integer_floor_divide(const Step *step, uint64_t a, uint64_t b) {
    DType dtype = step->result->dtype;
    if (!b)
        step_fail(step, "divides an integer by zero");
    uint64_t quotient = magnitude(dtype, a) / magnitude(dtype, b);
    if (is_negative(dtype, a) == is_negative(dtype, b))
        return quotient;
    return 0 - quotient - (magnitude(dtype, a) % magnitude(dtype, b) != 0);
}

/* A negative power is truncated, which leaves something only of 1 and -1. */
static uint64_t integer_power(DType dtype, uint64_t base, uint64_t exponent) {
    if (is_negative(dtype, exponent) && magnitude(dtype, base) != 1)
        return 0;
    if (!exponent)
        return 1;
    uint64_t half = integer_power(dtype, base, magnitude(dtype, exponent) / 2);
    return half * half * (exponent % 2 ? base : 1);
}

/* A bit at a time, so that any count will do. A negative count is a very large one. */
static uint64_t shift(DType dtype, uint64_t bits, uint64_t count, bool leftwards) {
    uint64_t sign = is_negative(dtype, bits) ? UINT64_C(1) << 63 : 0;
    for (uint64_t i = 0; i < count && i < 64; i++)
        bits = leftwards ? bits << 1 : bits >> 1 | sign;
    return bits;
}

static uint64_t clip_integer(DType dtype, uint64_t bits, double low, double high) {
    double value = is_negative(dtype, bits) ? (double)(int64_t)bits : (double)bits;
    return value < low || value > high ? (uint64_t)(int64_t)clip(value, low, high) : bits;
}

static uint64_t map_integers(const Step *step, uint64_t a, uint64_t b) {
    DType dtype = step->result->dtype;
    switch (step->node->op) {
    case OP_NEG: return 0 - a;
    case OP_ABS: return magnitude(dtype, a);
    case OP_FLOOR:
    case OP_CEIL:
    case OP_TRUNC:
    case OP_ROUND: return a;
    case OP_SIGN: return is_negative(dtype, a) ? UINT64_MAX : a != 0;
    case OP_HARDTANH: return clip_integer(dtype, a, step->attributes->low, step->attributes->high);
    case OP_RELU6: return clip_integer(dtype, a, 0, 6);
    case OP_FMOD: {
        uint64_t rest = a - b * integer_floor_divide(step, a, b);
        return rest && is_negative(dtype, a) != is_negative(dtype, b) ? rest - b : rest;
    }
    case OP_SHIFT_LEFT: return shift(dtype, a, b, true);
    case OP_SHIFT_RIGHT: return shift(dtype, a, b, false);
    case OP_RELU: return is_negative(dtype, a) ? 0 : a;
    case OP_ADD: return a + b;
    case OP_SUB: return a - b;
    case OP_MUL: return a * b;
    case OP_FLOOR_DIV: return integer_floor_divide(step, a, b);
    case OP_MOD: return a - b * integer_floor_divide(step, a, b);
    case OP_POW: return integer_power(dtype, a, b);
    case OP_NOT: return dtype == DT_BOOL ? !a : ~a;
    case OP_AND: return a & b;
    case OP_OR: return a | b;
    case OP_XOR: return a ^ b;
    default:
        bail(DTYPEC_UNSUPPORTED, "the reference has no %s of integers", op_name(step->node->op));
    }
}

/* ---- Any dtype ---------------------------------------------------------------------------- */

static bool holds(Op op, DType dtype, Wide a, Wide b) {
    bool equal = a.real == b.real && a.bits == b.bits;
    switch (op) {
    case OP_ISNAN: return isnan(a.real);
    case OP_ISINF: return isinf(a.real);
    case OP_ISFINITE: return isfinite(a.real);
    case OP_EQ: return equal;
    case OP_NE: return !equal;
    case OP_LT: return wide_less(dtype, a, b);
    case OP_LE: return wide_less(dtype, a, b) || equal;
    case OP_GT: return wide_less(dtype, b, a);
    case OP_GE: return wide_less(dtype, b, a) || equal;
    default: bail(DTYPEC_UNSUPPORTED, "the reference has no %s", op_name(op));
    }
}

/* Zero if the operand is absent. */
static Wide broadcast_load(const Step *step, int operand, const Position *position) {
    const Tensor *tensor = step_operand(step, operand);
    return tensor ? wide_load(tensor, index_of(tensor, position)) : (Wide){0};
}

static void broadcast_copy(const Step *step, int operand, const Position *position) {
    const Tensor *tensor = step->operands[operand];
    copy_element(step->result, index_of(step->result, position), tensor,
                 index_of(tensor, position));
}

void run_map(const Step *step) {
    Op op = step->node->op;
    DType dtype = step->operands[0]->dtype;
    const Tensor *result = step->result;
    for (int64_t i = 0; i < tensor_count(result); i++) {
        Position position = position_of(result, i);
        Wide a = broadcast_load(step, 0, &position);
        Wide b = broadcast_load(step, 1, &position);
        Wide c = broadcast_load(step, 2, &position);
        if (op == OP_WHERE || op == OP_SELECT)
            broadcast_copy(step, a.bits ? 1 : 2, &position);
        else if (op == OP_MAXIMUM)
            wide_store(result, i, dtype, wide_maximum(dtype, a, b));
        else if (op == OP_MINIMUM)
            wide_store(result, i, dtype, wide_minimum(dtype, a, b));
        else if (op_traits(op)->signature == SIGNATURE_PREDICATE)
            store_integer(result, i, holds(op, dtype, a, b));
        else if (dtype_is_float(dtype))
            store_real(result, i, map_reals(step, a.real, b.real, c.real));
        else
            store_integer(result, i, (int64_t)map_integers(step, a.bits, b.bits));
    }
}

void run_prelu(const Step *step) {
    const Tensor *x = step->operands[0], *weight = step->operands[1];
    for (int64_t i = 0; i < tensor_count(x); i++) {
        int64_t channel = tensor_count(weight) == 1 ? 0 : position_of(x, i).at[1];
        Wide value = wide_load(x, i);
        if (!wide_less(x->dtype, (Wide){0}, value))
            value = wide_multiply(value, wide_load(weight, channel));
        wide_store(step->result, i, x->dtype, value);
    }
}

void run_glu(const Step *step) {
    const Tensor *x = step->operands[0];
    int axis = step->attributes->axis;
    for (int64_t i = 0; i < tensor_count(step->result); i++) {
        Position position = position_of(step->result, i);
        double value = wide_load(x, index_of(x, &position)).real;
        position.at[axis] += step->result->shape[axis];
        store_real(step->result, i, value * sigmoid(wide_load(x, index_of(x, &position)).real));
    }
}

void run_cast(const Step *step) {
    const Tensor *x = step->operands[0];
    for (int64_t i = 0; i < tensor_count(x); i++)
        dtype_convert(step->result->dtype, tensor_element(step->result, i), x->dtype,
                      tensor_element(x, i));
}

void run_bitcast(const Step *step) {
    copy_elements(step->result, step->operands[0]);
}

void run_clamp(const Step *step) {
    DType dtype = step->result->dtype;
    for (int64_t i = 0; i < tensor_count(step->result); i++) {
        Position position = position_of(step->result, i);
        Wide value = broadcast_load(step, 0, &position);
        if (step_operand(step, 1))
            value = wide_maximum(dtype, value, broadcast_load(step, 1, &position));
        if (step_operand(step, 2))
            value = wide_minimum(dtype, value, broadcast_load(step, 2, &position));
        wide_store(step->result, i, dtype, value);
    }
}

void run_masked_fill(const Step *step) {
    for (int64_t i = 0; i < tensor_count(step->result); i++) {
        Position position = position_of(step->result, i);
        broadcast_copy(step, broadcast_load(step, 1, &position).bits ? 2 : 0, &position);
    }
}

void run_in_place(const Step *step) {
    for (int64_t i = 0; i < tensor_count(step->result); i++) {
        Position position = position_of(step->result, i);
        broadcast_copy(step, 1, &position);
    }
}
