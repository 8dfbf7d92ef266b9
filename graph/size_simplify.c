/* Keeps sizes short along a chain of slices, pads and concats.
 *
 * Each slice clamps its ends, so a roll by 3 has the length max(n - 3, 0) + min(n, 3), and the next
 * roll has that twice over. To see that it is n, every min and max is written with the hinge
 * h(d) = max(d, 0), where d has a positive leading coefficient:
 *
 *     max(a, b) = b + h(a - b)        min(a, b) = a - h(a - b)        h(-d) = h(d) - d
 *
 * Equal hinges then cancel, as any terms of a polynomial do: h(n - 3) + n - h(n - 3). A hinge
 * inside another is taken out: always if they depend on one variable, and otherwise where signs
 * allow. What remains is written with min and max again, because their ranges are tighter. */
#include <stdlib.h>

#include "graph/size_internal.h"

enum {
    MAX_CASES = 2000, /* a proof of a sign may split in two at each hinge */
    MAX_STRIDE = 64,
    MAX_KNOTS = 64,
};

/* A polyline's numbers are less than this, so that its heights fit in a Wide even at its roots. */
static const int64_t MAX_NUMBER = INT64_C(1) << 32;
__extension__ typedef __int128 Wide;

typedef struct {
    SizePool *pool;
    int cases_left;
} Simplifier;

/* a + multiplier * b */
static const Size *add_times(SizePool *pool, const Size *a, int64_t multiplier, const Size *b) {
    return size_add(pool, a, size_multiply(pool, size_constant(pool, multiplier), b));
}

static const Size *negate(SizePool *pool, const Size *size) {
    return size_subtract(pool, size_constant(pool, 0), size);
}

/* The term's only factor, if it has one of this kind. */
static const Atom *lone_factor(const Term *term, AtomKind kind) {
    return term->factor_count == 1 && term->factors[0]->kind == kind ? term->factors[0] : NULL;
}

static const Size *without_term(SizePool *pool, const Size *size, const Term *term) {
    const Size *factor = size_of_atom(pool, *term->factors[0]);
    return size_subtract(pool, size,
                         size_multiply(pool, size_constant(pool, term->coefficient), factor));
}

/* A sum as the larger of two others, or the smaller: a + c * h(d) is a, or else a + c * d. */
typedef struct {
    bool is_maximum;
    const Size *sides[2];
} Cases;

static Cases cases_of(SizePool *pool, const Size *sum, const Term *hinge) {
    const Size *rest = without_term(pool, sum, hinge);
    return (Cases){hinge->coefficient > 0,
                   {rest, add_times(pool, rest, hinge->coefficient, hinge->factors[0]->left)}};
}

/* ---- Signs -------------------------------------------------------------------------------- */

/* A quotient that is rounded down, and by a constant. */
static const Atom *floor_quotient(const Term *term) {
    const Atom *atom = lone_factor(term, ATOM_DIVIDE);
    return atom && size_is_constant(atom->right) && atom->right->constant > 0 &&
                   size_range(atom->left).low >= 0
               ? atom
               : NULL;
}

/* k times the sum is at least this, since k * (a / k) lies between a - k + 1 and a. */
static const Size *bound_quotient(SizePool *pool, const Size *sum, const Term *term) {
    const Atom *quotient = term->factors[0];
    int64_t slack = term->coefficient > 0 ? 1 - quotient->right->constant : 0;
    return add_times(pool, size_multiply(pool, without_term(pool, sum, term), quotient->right),
                     term->coefficient, size_add(pool, quotient->left, size_constant(pool, slack)));
}

static bool never_negative(Simplifier *simplifier, const Size *sum) {
    SizePool *pool = simplifier->pool;
    SizeRange range = size_range(sum);
    if (range.low >= 0 || range.high < 0 || simplifier->cases_left-- <= 0)
        return range.low >= 0;
    /* Minima come first, as splitting one loses nothing. */
    const Term *hinge = NULL;
    for (int i = 0; i < sum->term_count; i++)
        if (lone_factor(&sum->terms[i], ATOM_MAXIMUM) && (!hinge || sum->terms[i].coefficient < 0))
            hinge = &sum->terms[i];
    if (hinge) {
        Cases cases = cases_of(pool, sum, hinge);
        bool first = never_negative(simplifier, cases.sides[0]);
        return first == cases.is_maximum ? first : never_negative(simplifier, cases.sides[1]);
    }
    for (int i = 0; i < sum->term_count; i++)
        if (floor_quotient(&sum->terms[i]))
            return never_negative(simplifier, bound_quotient(pool, sum, &sum->terms[i]));
    return false;
}

/* ---- Hinges of one variable --------------------------------------------------------------- */

static const Size *plain_hinge(SizePool *pool, const Size *size) {
    SizeRange range = size_range(size);
    if (range.low >= 0 || range.high <= 0)
        return range.low >= 0 ? size : size_constant(pool, 0);
    return size_of_atom(pool, (Atom){ATOM_MAXIMUM, NULL, size, size_constant(pool, 0)});
}

/* A piecewise linear function of any size t:
 *
 *     constant + slope * t + the sum of slope_changes[i] * h(t - knots[i])
 *
 * Over the integers, a function has just one such form. */
typedef struct {
    const Size *t;
    int64_t constant, slope;
    int count;
    int64_t knots[MAX_KNOTS], slope_changes[MAX_KNOTS];
} Polyline;

static bool is_small(int64_t value) {
    return -MAX_NUMBER < value && value < MAX_NUMBER;
}

/* False if the sum is no such function of any one t, or its numbers are large. */
static bool read_polyline(SizePool *pool, const Size *sum, Polyline *line) {
    const Size *linear = size_variable_part(pool, sum);
    *line = (Polyline){.constant = sum->constant};
    for (int i = 0; i < sum->term_count; i++) {
        const Atom *hinge = lone_factor(&sum->terms[i], ATOM_MAXIMUM);
        if (!hinge)
            continue;
        const Size *t = size_variable_part(pool, hinge->left);
        if ((line->t && t != line->t) || line->count == MAX_KNOTS ||
            !is_small(hinge->left->constant) || !is_small(sum->terms[i].coefficient))
            return false;
        line->t = t;
        line->knots[line->count] = -hinge->left->constant;
        line->slope_changes[line->count++] = sum->terms[i].coefficient;
        linear = without_term(pool, linear, &sum->terms[i]);
    }
    if (!line->t) {
        int64_t factor = (int64_t)size_common_factor(linear, 0);
        if (!factor || !is_small(factor))
            return false;
        line->t =
            size_divisible_terms(pool, linear, sum->terms->coefficient < 0 ? -factor : factor);
    }
    const Size *slope = size_exact_quotient(pool, linear, line->t);
    line->slope = slope ? slope->constant : 0;
    return slope && size_is_constant(slope) && is_small(line->slope) && is_small(line->constant);
}

static Wide height_at(const Polyline *line, Wide t) {
    Wide height = line->constant + line->slope * t;
    for (int i = 0; i < line->count; i++)
        height += t > line->knots[i] ? line->slope_changes[i] * (t - line->knots[i]) : 0;
    return height;
}

static Wide clipped_at(const Polyline *line, Wide t) {
    Wide height = height_at(line, t);
    return height > 0 ? height : 0;
}

static int compare_places(const void *a, const void *b) {
    return (*(const Wide *)a > *(const Wide *)b) - (*(const Wide *)a < *(const Wide *)b);
}

/* The places where h(line) may turn, in order: the knots, and round the root of each piece. */
static int find_corners(const Polyline *line, Wide *corners) {
    int count = 0;
    for (int i = 0; i < (line->count ? line->count : 1); i++) {
        Wide knot = corners[count++] = line->knots[i], height = height_at(line, knot);
        for (int side = -1; side <= 1; side += 2) {
            Wide slope = side * (height_at(line, knot + side) - height);
            for (int offset = -1; slope && offset <= 1; offset++)
                corners[count++] = knot - height / slope + offset;
        }
    }
    qsort(corners, (size_t)count, sizeof *corners, compare_places);
    return count;
}

static const Size *narrow(SizePool *pool, Wide value) {
    return value == (int64_t)value ? size_constant(pool, (int64_t)value) : size_fault(pool);
}

/* h(line): its first piece, and at each corner a hinge that is weighted by the second difference.
 */
static const Size *hinge_of_polyline(SizePool *pool, const Polyline *line) {
    Wide corners[7 * MAX_KNOTS];
    int count = find_corners(line, corners);
    Wide first = clipped_at(line, corners[0]), slope = first - clipped_at(line, corners[0] - 1);
    const Size *sum = size_add(pool, narrow(pool, first - slope * corners[0]),
                               size_multiply(pool, narrow(pool, slope), line->t));
    for (int i = 0; i < count; i++) {
        Wide at = corners[i];
        Wide turn = clipped_at(line, at + 1) - 2 * clipped_at(line, at) + clipped_at(line, at - 1);
        if (!turn || (i && at == corners[i - 1]))
            continue;
        const Size *hinge = plain_hinge(pool, size_subtract(pool, line->t, narrow(pool, at)));
        sum = size_add(pool, sum, size_multiply(pool, narrow(pool, turn), hinge));
    }
    return sum;
}

/* ---- To hinges ---------------------------------------------------------------------------- */

/* h(sum), for a sum that is written with hinges. One of them goes if a side has a known sign:
 * h(max(a, b)) is h(b) where a <= 0, and h(min(a, b)) is min(a, b) + h(-b) where a >= 0. */
static const Size *hinge_of(Simplifier *simplifier, const Size *sum) {
    SizePool *pool = simplifier->pool;
    Polyline line;
    bool is_polyline = read_polyline(pool, sum, &line);
    if (is_polyline && line.count)
        return hinge_of_polyline(pool, &line);
    if (never_negative(simplifier, sum))
        return sum;
    if (size_is_constant(sum) || never_negative(simplifier, negate(pool, sum)))
        return size_constant(pool, 0);
    if (is_polyline)
        return hinge_of_polyline(pool, &line);
    for (int i = 0; i < sum->term_count && simplifier->cases_left > 0; i++) {
        if (!lone_factor(&sum->terms[i], ATOM_MAXIMUM))
            continue;
        Cases cases = cases_of(pool, sum, &sum->terms[i]);
        for (int side = 0; side < 2; side++) {
            const Size *a = cases.sides[side], *b = cases.sides[!side];
            if (cases.is_maximum && never_negative(simplifier, negate(pool, a)))
                return hinge_of(simplifier, b);
            if (!cases.is_maximum && never_negative(simplifier, a))
                return size_add(pool, sum, hinge_of(simplifier, negate(pool, b)));
        }
    }
    return sum->terms[0].coefficient > 0
               ? plain_hinge(pool, sum)
               : size_add(pool, sum, plain_hinge(pool, negate(pool, sum)));
}

static const Size *to_hinges(Simplifier *simplifier, const Size *size) {
    SizePool *pool = simplifier->pool;
    const Size *sum = size;
    for (int i = 0; i < size->term_count; i++) {
        const Term *term = &size->terms[i];
        const Atom *atom = lone_factor(term, ATOM_MINIMUM);
        if (!atom && !(atom = lone_factor(term, ATOM_MAXIMUM)))
            continue;
        const Size *a = to_hinges(simplifier, atom->left), *b = to_hinges(simplifier, atom->right);
        const Size *hinge = hinge_of(simplifier, size_subtract(pool, a, b));
        sum = add_times(pool, without_term(pool, sum, term), term->coefficient,
                        atom->kind == ATOM_MAXIMUM ? size_add(pool, b, hinge)
                                                   : size_subtract(pool, a, hinge));
    }
    return sum;
}

/* ---- And back ----------------------------------------------------------------------------- */

static const Size *extreme_of(SizePool *pool, Cases cases) {
    return (cases.is_maximum ? size_maximum : size_minimum)(pool, cases.sides[0], cases.sides[1]);
}

/* One hinge is a min or a max. Two are a clamp, if a side that has the other is only a bound. */
static const Size *from_hinges(Simplifier *simplifier, const Size *sum) {
    SizePool *pool = simplifier->pool;
    const Term *hinges[2];
    int count = 0;
    for (int i = 0; i < sum->term_count; i++)
        if (lone_factor(&sum->terms[i], ATOM_MAXIMUM) && count++ < COUNT_OF(hinges))
            hinges[count - 1] = &sum->terms[i];
    if (count != 2)
        return count == 1 ? extreme_of(pool, cases_of(pool, sum, hinges[0])) : sum;
    Cases outer = cases_of(pool, sum, hinges[0]);
    for (int side = 0; side < 2; side++) {
        Cases inner = cases_of(pool, outer.sides[side], hinges[1]);
        Cases bounds = cases_of(pool, outer.sides[!side], hinges[1]);
        for (int i = 0; i < 2; i++) {
            const Size *clamp = extreme_of(
                pool, (Cases){outer.is_maximum, {extreme_of(pool, inner), bounds.sides[i]}});
            if (to_hinges(simplifier, clamp) == sum)
                return clamp;
        }
    }
    return sum;
}

/* ---- Strides ------------------------------------------------------------------------------ */

/* x[0::k] to x[k-1::k] make up x, since a / k + (a + 1) / k + ... + (a + k - 1) / k is a. */
static const Size *join_strides(SizePool *pool, const Size *size) {
    for (int i = 0; i < size->term_count; i++) {
        const Atom *quotient = floor_quotient(&size->terms[i]);
        if (!quotient || quotient->right->constant > MAX_STRIDE)
            continue;
        const Size *excess = negate(pool, quotient->left);
        for (int64_t offset = 0; offset < quotient->right->constant; offset++) {
            const Size *numerator = size_add(pool, quotient->left, size_constant(pool, offset));
            excess = size_add(pool, excess, size_divide(pool, numerator, quotient->right));
        }
        const Size *joined = size_subtract(
            pool, size,
            add_times(pool, size_constant(pool, 0), size->terms[i].coefficient, excess));
        if (size_weight(joined) < size_weight(size))
            return join_strides(pool, joined);
    }
    return size;
}

/* It takes two to cancel. */
static int count_foldable(const Size *size) {
    int count = 0;
    for (int i = 0; i < size->term_count && count < 2; i++) {
        const Atom *atom = size->terms[i].factors[0];
        if (lone_factor(&size->terms[i], ATOM_MINIMUM) ||
            lone_factor(&size->terms[i], ATOM_MAXIMUM))
            count += 1 + count_foldable(atom->left) + count_foldable(atom->right);
        else
            count += lone_factor(&size->terms[i], ATOM_DIVIDE) != NULL;
    }
    return count;
}

const Size *size_simplify(SizePool *pool, const Size *size) {
    if (count_foldable(size) < 2)
        return size;
    bool earlier = size_pool_take_fault(pool);
    Simplifier simplifier = {pool, MAX_CASES};
    const Size *simpler =
        from_hinges(&simplifier, join_strides(pool, to_hinges(&simplifier, size)));
    if (size_range(size).low >= 0)
        simpler = size_maximum(pool, simpler, size_constant(pool, 0)); /* as plainly as before */
    bool faulted = size_pool_restore_fault(pool, earlier);
    return faulted || size_weight(simpler) >= size_weight(size) ? size : simpler;
}
