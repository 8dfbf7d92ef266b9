/* C's integer arithmetic on formulas of run-time sizes.
 *
 * A formula is worked out in 64 signed bits, and holds the value that C has; a uint64_t from 2^63
 * on is negative, as it is in a constant. Where a type may wrap, so does the formula: with
 * `unsigned u = n`, `u - 1` is ((n - 1) % 2^32 + 2^32) % 2^32.
 *
 * Such a formula proves little about shapes. So one that only vast sizes would wrap, such as `n`
 * there or `int rows = batch * length`, stays as it is, and the graph asserts that it fits. */
#include "analyzer/c/evaluate/builtins.h"
#include "analyzer/c/evaluate/layout.h"
#include "analyzer/c/evaluate/numbers.h"
#include "analyzer/c/evaluate/ranks.h"

/* The sizes up to which a formula must not overflow, to be kept as it is. Unsigned arithmetic is
 * meant to wrap, and a conversion to int is not. */
enum { ORDINARY_FOR_INT = 1 << 6, ORDINARY_FOR_UNSIGNED = 1 << 24, ORDINARY_FOR_64_BITS = 1 << 12 };

static const Size *negation(SizePool *sizes, const Size *truth) {
    return size_subtract(sizes, size_constant(sizes, 1), truth);
}

/* ---- What the enclosing conditions prove -------------------------------------------------- */

/* What the condition shows to be at most 0, if it is a comparison; or NULL. */
static const Size *shown_not_positive(SizePool *sizes, const Assumption *assumption) {
    const Size *condition = assumption->condition;
    if (!condition || condition->term_count != 1 || condition->terms[0].factor_count != 1)
        return NULL;
    condition = assumption->holds ? condition : negation(sizes, condition);
    const Atom *atom = condition->terms[0].factors[0];
    int64_t sign = condition->terms[0].coefficient;
    if (atom->kind != ATOM_LESS)
        return NULL;
    if (condition->constant == 0 && sign == 1)
        return size_subtract(sizes, size_add(sizes, atom->left, size_constant(sizes, 1)),
                             atom->right);
    return condition->constant == 1 && sign == -1 ? size_subtract(sizes, atom->right, atom->left)
                                                  : NULL;
}

bool proves_at_most_given(SizePool *sizes, const Assumption *known, const Size *a, const Size *b) {
    bool proved = size_proves_at_most(sizes, a, b);
    for (; known && !proved; known = known->outer) {
        const Size *slack = shown_not_positive(sizes, known);
        proved = slack && size_proves_at_most(sizes, size_subtract(sizes, a, b), slack);
    }
    return proved;
}

static bool is_at_most(Machine *machine, const Size *a, const Size *b) {
    return proves_at_most_given(machine->sizes, machine->assumptions, a, b) ||
           proves_at_most_given(machine->sizes, machine->loop_conditions, a, b);
}

/* 1 or 0: the top bit of a uint64_t. */
static const Size *is_negative(Machine *machine, const Size *size) {
    const Size *zero = size_constant(machine->sizes, 0);
    return is_at_most(machine, zero, size) ? zero : size_less(machine->sizes, size, zero);
}

/* ---- Wrapping ----------------------------------------------------------------------------- */

static void assert_in_order(Machine *machine, const Tree *tree, const Size *a, const Size *b,
                            const Type *type) {
    SizePool *sizes = machine->sizes;
    const Size *holds = negation(sizes, size_less(sizes, b, a));
    if (map_get(&machine->asserted, &holds, sizeof holds))
        return;
    const char *message = arena_format(machine->arena, "%s does not fit %s: use int64_t",
                                       size_string(machine->arena, size_is_constant(a) ? b : a),
                                       type->is_signed ? "an int" : "an unsigned");
    (void)assert_number(machine, tree, size_cell(holds), message);
    if (!machine->watched) /* or it may be taken back, or hold on one path only */
        map_put(&machine->asserted, &holds, sizeof holds, machine);
}

/* For a type of less than 64 bits. */
static const Size *wrap_size(Machine *machine, const Tree *tree, const Size *size,
                             const Type *type) {
    SizePool *sizes = machine->sizes;
    int64_t count = INT64_C(1) << type->bits, least = type->is_signed ? -count / 2 : 0;
    const Size *low = size_constant(sizes, least), *high = size_constant(sizes, least + count - 1);
    bool may_be_low = !is_at_most(machine, low, size),
         may_be_high = !is_at_most(machine, size, high);
    SizeRange ordinary =
        size_range_up_to(size, type->is_signed ? ORDINARY_FOR_INT : ORDINARY_FOR_UNSIGNED);
    bool is_narrow = type->bits < 32;
    if ((may_be_low && (is_narrow || ordinary.low < low->constant)) ||
        (may_be_high && (is_narrow || ordinary.high > high->constant))) {
        const Size *modulus = size_constant(sizes, count);
        const Size *positive = size_add(sizes, size_remainder(sizes, size, modulus),
                                        size_constant(sizes, count - least));
        return size_add(sizes, size_remainder(sizes, positive, modulus), low);
    }
    if (size_pool_take_fault(sizes))
        return NULL;
    if (may_be_low)
        assert_in_order(machine, tree, low, size, type);
    if (may_be_high)
        assert_in_order(machine, tree, size, high, type);
    return size;
}

static bool finish(Machine *machine, const Size *size, Cell *result) {
    if (size_pool_take_fault(machine->sizes) || !size)
        return false;
    *result = size_cell(size);
    return true;
}

bool try_wrap_formula(Machine *machine, const Tree *tree, const Size *size, const Type *type,
                      Cell *result) {
    (void)size_pool_take_fault(machine->sizes);
    return finish(machine, wrap_size(machine, tree, size, type), result);
}

/* ---- Operators ---------------------------------------------------------------------------- */

/* Shifts, low masks and the masks that round down are arithmetic. NULL for any other use of bits.
 */
static const Size *calculate_bits(Machine *machine, Operator operation, const Size *a,
                                  const Size *b) {
    enum { MAX_SHIFT = 62 };
    SizePool *sizes = machine->sizes;
    int64_t count = b->constant;
    if (!size_is_constant(b) || count == INT64_MAX || count == INT64_MIN ||
        !size_is(is_negative(machine, a), 0))
        return NULL;
    if (operation == OPERATOR_AND && count >= 0 && !(count & (count + 1)))
        return size_remainder(sizes, a, size_constant(sizes, count + 1));
    if (operation == OPERATOR_AND && count < 0 && !(-count & (-count - 1))) {
        const Size *unit = size_constant(sizes, -count);
        return size_multiply(sizes, size_divide(sizes, a, unit), unit);
    }
    if (operation > OPERATOR_SHIFT_RIGHT || count > MAX_SHIFT)
        return NULL;
    const Size *power = size_constant(sizes, INT64_C(1) << count);
    return (operation == OPERATOR_SHIFT_LEFT ? size_multiply : size_divide)(sizes, a, power);
}

static const Size *is_less(Machine *machine, const Type *type, const Size *a, const Size *b) {
    SizePool *sizes = machine->sizes;
    const Size *less = size_less(sizes, a, b);
    if (type->is_signed || type->bits < 64)
        return less;
    /* If just one has its top bit set, the order is the other way round. */
    const Size *turn = size_subtract(sizes, is_negative(machine, b), is_negative(machine, a));
    return size_is(turn, 0)
               ? less
               : size_less(sizes, size_constant(sizes, 0), size_add(sizes, less, turn));
}

/* A uint64_t that is negative here stands for a + 2^64. With 2^64 = q * d + r and 0 < r <= d, its
 * quotient by d is q + floor((a + r) / d). C's division gives that floor for a + r - (d - 1). */
static const Size *divide_unsigned(Machine *machine, Operator operation, const Size *a,
                                   const Size *b) {
    SizePool *sizes = machine->sizes;
    int64_t divisor = b->constant;
    if (!size_is_constant(b) || divisor < 2)
        return NULL;
    int64_t quotient = (int64_t)(UINT64_MAX / (uint64_t)divisor);
    int64_t rest = (int64_t)(UINT64_MAX % (uint64_t)divisor) + 1;
    const Size *top_bit = is_negative(machine, a);
    a = size_add(sizes, a, size_multiply(sizes, top_bit, size_constant(sizes, rest - divisor + 1)));
    bool divides = operation == OPERATOR_DIVIDE;
    const Size *correction = size_constant(sizes, divides ? quotient : divisor - 1);
    return size_add(sizes, (divides ? size_divide : size_remainder)(sizes, a, b),
                    size_multiply(sizes, top_bit, correction));
}

/* A formula outlives the branch that guards it, as in `n ? total / n : 0`, so it must have a value
 * where the divisor is zero too. */
static const Size *guarded_divisor(SizePool *sizes, const Size *dividend, const Size *divisor) {
    if (size_exact_quotient(sizes, dividend, divisor))
        return divisor;
    return size_add(sizes, divisor, size_equal(sizes, divisor, size_constant(sizes, 0)));
}

static const Size *divide(Machine *machine, Operator operation, const Type *type, const Size *a,
                          const Size *b) {
    if (!type->is_signed && type->bits == 64 &&
        !(size_is(is_negative(machine, a), 0) && size_is(is_negative(machine, b), 0)))
        return divide_unsigned(machine, operation, a, b);
    if (machine->assumptions)
        b = guarded_divisor(machine->sizes, a, b);
    return (operation == OPERATOR_DIVIDE ? size_divide : size_remainder)(machine->sizes, a, b);
}

static const Size *calculate_sizes(Machine *machine, Operator operation, const Type *type,
                                   const Size *a, const Size *b) {
    SizePool *sizes = machine->sizes;
    switch (operation) {
    case OPERATOR_ADD: return size_add(sizes, a, b);
    case OPERATOR_SUBTRACT: return size_subtract(sizes, a, b);
    case OPERATOR_MULTIPLY: return size_multiply(sizes, a, b);
    case OPERATOR_DIVIDE:
    case OPERATOR_REMAINDER: return divide(machine, operation, type, a, b);
    case OPERATOR_LESS: return is_less(machine, type, a, b);
    case OPERATOR_GREATER: return is_less(machine, type, b, a);
    case OPERATOR_AT_MOST: return negation(sizes, is_less(machine, type, b, a));
    case OPERATOR_AT_LEAST: return negation(sizes, is_less(machine, type, a, b));
    case OPERATOR_EQUAL: return size_equal(sizes, a, b);
    case OPERATOR_UNEQUAL: return negation(sizes, size_equal(sizes, a, b));
    default: return calculate_bits(machine, operation, a, b);
    }
}

/* NULL if 64 signed bits may overflow on the way, which a formula must not. */
static const Size *calculate_and_wrap(Machine *machine, const Tree *tree, Operator operation,
                                      const Type *type, const Size *a, const Size *b) {
    /* 4294967295u is as good as -1 here, and keeps the formula small. */
    Type signed_type = {TYPE_INTEGER, 1, type->bits, true};
    if (size_is_constant(a))
        a = size_constant(machine->sizes, wrap_integer((uint64_t)a->constant, &signed_type));
    if (size_is_constant(b))
        b = size_constant(machine->sizes, wrap_integer((uint64_t)b->constant, &signed_type));
    const Size *size = calculate_sizes(machine, operation, type, a, b);
    if (!size || size_pool_take_fault(machine->sizes))
        return NULL;
    SizeRange range =
        size_range_up_to(size, type->bits == 64 ? ORDINARY_FOR_64_BITS : ORDINARY_FOR_UNSIGNED);
    if (range.low == INT64_MIN || range.high == INT64_MAX)
        return NULL;
    return type->bits == 64 || operation == OPERATOR_AND ? size
                                                         : wrap_size(machine, tree, size, type);
}

/* Whether the size has a symbol other than the rank. */
static bool is_open(Machine *machine, const Size *size) {
    if (mentions_rank(machine, size)) {
        size =
            size_substitute(machine->sizes, size, machine->rank, size_constant(machine->sizes, 0));
        (void)size_pool_take_fault(machine->sizes);
    }
    return !size_is_constant(size);
}

/* In `for (size_t i = n; i > 0; i--)`, i is n - trip. The loop ends before that is negative, so a
 * signed comparison is right, and it tells the body that i - 1 does not wrap. */
static bool counts_down_to_zero(Machine *machine, const Tree *tree, Operator operation,
                                const Size *a, const Size *b) {
    if (tree != machine->loop_test || operation != OPERATOR_GREATER || !size_is(b, 0))
        return false;
    const Size *first = size_add(machine->sizes, a, machine->loop_trip);
    return !size_find_kind(first, SYMBOL_TRIP) && size_is(is_negative(machine, first), 0);
}

bool try_formula(Machine *machine, const Tree *tree, Operator operation, const Type *type,
                 Cell left, Cell right, Cell *result) {
    const Size *a = size_of_cell(machine, left), *b = size_of_cell(machine, right);
    if (!a || !b)
        return false;
    if (operation >= OPERATOR_LESS)
        machine->compared_sizes |= is_open(machine, a) || is_open(machine, b);
    (void)size_pool_take_fault(machine->sizes);
    if (counts_down_to_zero(machine, tree, operation, a, b))
        type = &size_type;
    bool wraps = !type->is_signed && (may_overflow(operation) || operation == OPERATOR_AND);
    return finish(machine,
                  wraps ? calculate_and_wrap(machine, tree, operation, type, a, b)
                        : calculate_sizes(machine, operation, type, a, b),
                  result);
}
