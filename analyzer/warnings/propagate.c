#include "analyzer/warnings/propagate.h"

#include <math.h>

#include "analyzer/warnings/warnings.h"

static const Interval everything = {-INFINITY, INFINITY};

/* ---- Intervals ---------------------------------------------------------------------------- */

static double times(double a, double b) {
    return a == 0 || b == 0 ? 0 : a * b;
}

static double divided(double a, double b) {
    return a / b;
}

static double floor_divided(double a, double b) {
    return floor(a / b);
}

/* For a function that is monotonic in each operand. */
static Interval corners(double (*function)(double, double), Interval a, Interval b) {
    const double values[] = {function(a.low, b.low), function(a.low, b.high),
                             function(a.high, b.low), function(a.high, b.high)};
    Interval result = {INFINITY, -INFINITY};
    for (int i = 0; i < COUNT_OF(values); i++)
        result =
            interval_hull(result, isnan(values[i]) ? everything : (Interval){values[i], values[i]});
    return result;
}

static Interval absolute(Interval a) {
    return (Interval){fmax(0, fmax(a.low, -a.high)), interval_magnitude(a)};
}

static Interval power(Interval base, Interval exponent) {
    bool is_whole =
        exponent.low == exponent.high && exponent.low == floor(exponent.low) && exponent.low > 0;
    if (is_whole && fmod(exponent.low, 2) == 0)
        base = absolute(base);
    return is_whole || base.low > 0 || (base.low == 0 && exponent.low > 0)
               ? corners(pow, base, exponent)
               : everything;
}

static Interval compute(Op op, Interval a, Interval b) {
    bool excludes_zero = b.low > 0 || b.high < 0;
    switch (op) {
    case OP_NEG: return (Interval){-a.high, -a.low};
    case OP_ABS: return absolute(a);
    case OP_FLOOR: return (Interval){floor(a.low), floor(a.high)};
    case OP_CEIL: return (Interval){ceil(a.low), ceil(a.high)};
    case OP_TRUNC: return (Interval){trunc(a.low), trunc(a.high)};
    case OP_ROUND: return (Interval){rint(a.low), rint(a.high)};
    case OP_RELU: return (Interval){fmax(a.low, 0), fmax(a.high, 0)};
    case OP_EXP: return (Interval){exp(a.low), exp(a.high)};
    case OP_EXP2: return (Interval){exp2(a.low), exp2(a.high)};
    case OP_EXPM1: return (Interval){expm1(a.low), expm1(a.high)};
    case OP_LOG: return a.low > 0 ? (Interval){log(a.low), log(a.high)} : everything;
    case OP_LOG2: return a.low > 0 ? (Interval){log2(a.low), log2(a.high)} : everything;
    case OP_LOG10: return a.low > 0 ? (Interval){log10(a.low), log10(a.high)} : everything;
    case OP_LOG1P: return a.low > -1 ? (Interval){log1p(a.low), log1p(a.high)} : everything;
    case OP_SHIFT_RIGHT: return compute(OP_FLOOR_DIV, a, compute(OP_EXP2, b, b));
    case OP_FMOD: {
        double most = interval_magnitude(b);
        return (Interval){fmax(fmin(a.low, 0), -most), fmin(fmax(a.high, 0), most)};
    }
    case OP_SQRT: return (Interval){sqrt(fmax(a.low, 0)), sqrt(fmax(a.high, 0))};
    case OP_RSQRT: return a.low > 0 ? (Interval){1 / sqrt(a.high), 1 / sqrt(a.low)} : everything;
    case OP_RECIPROCAL: return compute(OP_DIV, (Interval){1, 1}, a);
    case OP_ADD: return (Interval){a.low + b.low, a.high + b.high};
    case OP_SUB: return (Interval){a.low - b.high, a.high - b.low};
    case OP_MUL: return corners(times, a, b);
    case OP_DIV: return excludes_zero ? corners(divided, a, b) : everything;
    case OP_FLOOR_DIV: return excludes_zero ? corners(floor_divided, a, b) : everything;
    case OP_POW: return power(a, b);
    case OP_MAXIMUM: return (Interval){fmax(a.low, b.low), fmax(a.high, b.high)};
    case OP_MINIMUM: return (Interval){fmin(a.low, b.low), fmin(a.high, b.high)};
    default: return everything;
    }
}

/* ---- Elementwise ops ---------------------------------------------------------------------- */

static double step_of(Op op, Range a, Range b) {
    switch (op) {
    case OP_NEG:
    case OP_ABS:
    case OP_RELU: return a.step;
    case OP_ADD:
    case OP_SUB:
    case OP_MAXIMUM:
    case OP_MINIMUM: return common_step(a.step, b.step);
    case OP_MUL: return times(a.step, b.step);
    case OP_FLOOR:
    case OP_CEIL:
    case OP_TRUNC:
    case OP_SHIFT_RIGHT:
    case OP_ROUND:
    case OP_FLOOR_DIV: return 1;
    default: return 0;
    }
}

static Range combine(Op op, Range a, Range b) {
    Range result = {compute(op, a.bounds, b.bounds)};
    if (!a.source || !b.source)
        return result;
    bool takes_b =
        range_is_constant(a) && (!range_is_constant(b) || fabs(b.reach.low) > fabs(a.reach.low));
    result.source = takes_b ? b.source : a.source;
    result.reach = compute(op, a.reach, b.reach);
    result.step = step_of(op, a, b);
    result.by_position = a.by_position || b.by_position;
    if (range_is_constant(result) && isfinite(result.bounds.low))
        return range_of_constant(result.bounds.low, result.source);
    return result;
}

/* In x - x / 16 * 16 the sides move together, and never reach opposite ends at once. Two views of
 * one tensor do: that is how differences of positions or of neighbours are taken. */
static bool move_together(const Application *application, Range a, Range b) {
    const Edge *left = application->operands[0], *right = application->operands[1];
    if (!a.source || a.source != b.source || range_is_constant(a) || range_is_constant(b))
        return false;
    return left->wire == right->wire || edge_base(left) != edge_base(right);
}

static Range arithmetic(const Application *application, Range a, Range b) {
    Op op = application->draft.op;
    const Edge *const *operands = application->operands;
    if (op == OP_MUL && operands[0]->wire && operands[0]->wire == operands[1]->wire) {
        Range square = combine(OP_POW, a, range_of_constant(2, a.source));
        square.step = times(a.step, a.step);
        return square;
    }
    Range result = combine(op, a, b);
    bool opposes = op == OP_SUB || op == OP_DIV || op == OP_FLOOR_DIV ||
                   (op == OP_ADD && (a.reach.low < 0 || b.reach.low < 0));
    return opposes && move_together(application, a, b) ? range_without_reach(result) : result;
}

/* For `a % b` and `a & b`, which are at most `top` whatever `a` is. */
static Range capped(Range a, Range b, double top, bool is_whole) {
    if (b.bounds.low < 0 || top < 0)
        return range_unknown();
    Range result = {{0, a.bounds.low >= 0 ? fmin(a.bounds.high, top) : top}};
    if (a.source && b.source)
        result =
            (Range){result.bounds, a.source, result.bounds, is_whole, .by_position = a.by_position};
    return result;
}

static Range clamp(const Application *application, const Range *operands) {
    Range result = operands[0];
    if (application->operands[1])
        result = combine(OP_MAXIMUM, result, operands[1]);
    return application->operands[2] ? combine(OP_MINIMUM, result, operands[2]) : result;
}

/* A comparison may be just what keeps the far values out. A constant that is also its threshold
 * only saturates, as in `n < MAX ? n + 1 : MAX`: that is a clamp, which the values need not reach.
 */
static Range guarded(const Edge *condition, Range range) {
    bool saturates = condition->threshold != 0 && range.bounds.low == condition->threshold;
    return range_is_constant(range) && !saturates ? range : range_without_reach(range);
}

static Range choose(const Edge *condition, Range a, Range b) {
    const Origin *origin = condition->lineage.nearest;
    bool may_guard =
        origin && origin->op < OP_COUNT && op_traits(origin->op)->signature == SIGNATURE_PREDICATE;
    Range either =
        may_guard ? range_either(guarded(condition, a), guarded(condition, b)) : range_either(a, b);
    either.by_position |= condition->range.by_position;
    /* A choice between two large constants is no count, so rounding cannot merge its neighbours. */
    if (range_is_constant(a) && range_is_constant(b) &&
        fmin(fabs(a.bounds.low), fabs(b.bounds.low)) > 1)
        either.step = 0;
    return either;
}

static Range truth(const Application *application, const Range *operands) {
    Range result = range_of_dtype(DT_BOOL, application->site);
    for (int i = 0; i < application->draft.operand_count; i++)
        result.by_position |= operands[i].by_position;
    return result;
}

/* ---- Sources, sums and views -------------------------------------------------------------- */

static Range range_of_values(Builder *builder, const Application *application) {
    int64_t count = shape_count(builder->sizes, &application->draft.shape)->constant;
    Range range =
        count ? range_of_constant(application->values[0], application->site) : range_unknown();
    for (int64_t i = 1; i < count; i++)
        range = range_either(range, range_of_constant(application->values[i], application->site));
    range.by_position = !range_is_constant(range);
    /* A table is not a count, and its small entries are not guards. */
    range.step = dtype_is_float(application->requested) ? 0 : range.step;
    range.smallest = range.by_position ? 0 : range.smallest;
    return range;
}

static Range range_of_fill(const Application *application, bool is_whole) {
    Range range = range_of_number(application->fill, application->site);
    return is_whole && range_is_constant(range)
               ? range_of_constant(trunc(range.bounds.low), range.source)
               : range;
}

static Range range_of_positions(const Application *application) {
    double count = range_of_size(application->draft.shape.sizes[0], NULL).bounds.high;
    Range range = range_between(0, fmax(count - 1, 0), true, application->site);
    range.by_position = true;
    return range;
}

/* How many terms go into each element of a sum or a contraction. */
static Range count_terms(Builder *builder, const Application *application, const Node *node) {
    const Shape *shape = edge_shape(application->operands[0]);
    const Size *count = size_constant(builder->sizes, 1);
    if (node->op == OP_SUM)
        for (int i = 0; i < node->attributes.axes.count; i++)
            count =
                size_multiply(builder->sizes, count, shape->sizes[node->attributes.axes.items[i]]);
    else if (shape->rank)
        count = shape->sizes[node->op == OP_CUMSUM ? node->attributes.axis : shape->rank - 1];
    if (size_pool_take_fault(builder->sizes))
        return range_unknown();
    Range terms = range_of_size(count, application->site);
    if (node->op == OP_CUMSUM)
        terms.bounds.low = terms.reach.low = fmin(1, terms.bounds.low);
    return terms;
}

static Range sum_of(Range terms, Range term, bool is_arange) {
    if (term.by_position) {
        /* Not every term is at the end of its range, so only what is sure counts. */
        double sure = is_arange            ? term.reach.high / 2
                      : term.reach.low > 0 ? term.reach.low
                                           : fmin(term.reach.high, 0);
        term.reach = (Interval){sure, sure};
    }
    Range sum = {corners(times, terms.bounds, term.bounds)};
    if (!term.source || !terms.source)
        return sum;
    return (Range){sum.bounds, term.source, corners(times, terms.reach, term.reach), term.step};
}

static Range contraction(Builder *builder, const Application *application, const Range *operands,
                         const Node *node) {
    Range product = combine(OP_MUL, operands[0], operands[1]);
    Range sum = sum_of(count_terms(builder, application, node), product, false);
    if (application->draft.operand_count > 2 && application->operands[2])
        sum = combine(OP_ADD, sum, operands[2]);
    sum.step = 0; /* a magnitude, whose last digits nobody counts on */
    return sum;
}

static Range slice_of(Builder *builder, const Edge *operand, Range range, const Node *node) {
    if (!range.by_position)
        return range;
    const Shape *whole = edge_shape(operand);
    const Size *start = node_slice_start(builder->sizes, node);
    if (!operand->wire || operand->wire->node->op != OP_ARANGE || node->attributes.step != 1 ||
        whole->rank != 1 || !range.source)
        return range_without_reach(range);
    const Size *end = size_add(builder->sizes, start, node->shape.sizes[0]);
    range.reach.low = fmax(range.reach.low, range_of_size(start, NULL).bounds.low);
    range.reach.high = fmin(range.reach.high, range_of_size(end, NULL).bounds.high - 1);
    return size_is_constant(end) && range.reach.low <= range.reach.high
               ? range
               : range_without_reach(range);
}

/* `where(i < 0, i + n, i)` is how frameworks count an index from the end. */
static bool is_never_wrapped(const Application *application, Range index) {
    const Edge *condition = application->operands[0], *otherwise = application->operands[2];
    if (!condition->wire || !otherwise->wire || !dtype_is_integer(otherwise->dtype))
        return false;
    const Node *test = condition->wire->node;
    if (test->op != OP_LT || node_values(test->operands[0]) != node_values(otherwise->wire->node))
        return false;
    const Node *bound = node_values(test->operands[1]);
    return bound->op == OP_FULL && dtype_load_real(bound->dtype, bound->attributes.data) == 0 &&
           index.bounds.low >= 0;
}

/* Indices that reach both ends of a table of integers pick its extremes too, as in
 * `timesteps[randint(0, 1000)]`. Any others may miss them. */
static Range lookup(const Application *application, const Range *operands, int axis) {
    Range table = operands[0], index = operands[1];
    if (!table.by_position)
        return table;
    const Shape *shape = edge_shape(application->operands[0]);
    const Size *length = shape->rank ? shape->sizes[axis < 0 ? axis + shape->rank : axis] : NULL;
    bool covers = length && size_is_constant(length) && index.source && index.step == 1 &&
                  index.reach.low == 0 && index.reach.high == (double)length->constant - 1;
    return covers && table.step != 0 ? table : range_without_reach(table);
}

static Range any_value_operand(const Application *application, const Range *operands) {
    Range range = {{INFINITY, -INFINITY}};
    for (int i = 0; i < application->draft.operand_count; i++)
        if (is_value_operand(application, i))
            range = range_either(range, operands[i]);
    return range;
}

Range propagate_range(Builder *builder, const Application *application, const Range *operands,
                      const Edge *result) {
    Op op = application->draft.op;
    const Site *site = application->site;
    const Node *node = result->wire->node;
    /* The op may have been worked out in a wider dtype, and cast. */
    if (node->op == OP_CAST && op != OP_CAST)
        node = node->operands[0];
    if (result->dtype == DT_BOOL && op != OP_FULL && op_traits(op)->family != FAMILY_VIEW)
        return truth(application, operands);
    if (op_traits(op)->lowest < op_traits(op)->highest)
        return (Range){{op_traits(op)->lowest, op_traits(op)->highest}};
    bool is_whole = dtype_is_integer(result->dtype);
    switch (op) {
    case OP_FULL: return range_of_fill(application, is_whole);
    case OP_CONSTANT: return range_of_values(builder, application);
    case OP_ARANGE: return range_of_positions(application);
    case OP_INPUT:
    case OP_PARAM:
    case OP_STATE:
    case OP_OPAQUE:
    case OP_BITCAST: return range_of_dtype(result->dtype, site);
    case OP_HARDTANH: return (Range){{node->attributes.low, node->attributes.high}};
    case OP_MOD:
        return capped(operands[0], operands[1], operands[1].bounds.high - is_whole, is_whole);
    case OP_AND: return capped(operands[0], operands[1], operands[1].bounds.high, true);
    case OP_CLAMP: return clamp(application, operands);
    case OP_WHERE:
    case OP_SELECT:
        return is_never_wrapped(application, operands[2])
                   ? operands[2]
                   : choose(application->operands[0], operands[1], operands[2]);
    case OP_MASKED_FILL: return choose(application->operands[1], operands[0], operands[2]);
    case OP_IN_PLACE: return operands[1];
    case OP_PAD: return range_either(operands[0], range_of_number(application->fill, site));
    case OP_SLICE: return slice_of(builder, application->operands[0], operands[0], node);
    case OP_MEAN:
        return range_is_constant(operands[0]) ? operands[0] : range_without_reach(operands[0]);
    case OP_SUM:
    case OP_CUMSUM:
        return sum_of(count_terms(builder, application, node), operands[0],
                      node->operands[0]->op == OP_ARANGE);
    case OP_LINEAR:
    case OP_MATMUL: return contraction(builder, application, operands, node);
    case OP_EMBEDDING: return lookup(application, operands, 0);
    case OP_INDEX_SELECT:
    case OP_GATHER: return lookup(application, operands, node->attributes.axis);
    case OP_MAX:
    case OP_MIN:
    case OP_SORT:
    case OP_TOPK: return operands[0].by_position ? range_without_reach(operands[0]) : operands[0];
    case OP_CAST:
    case OP_RESHAPE:
    case OP_EXPAND:
    case OP_PERMUTE:
    case OP_TRANSPOSE:
    case OP_ALL_GATHER:
    case OP_ALL_TO_ALL:
    case OP_BROADCAST: return operands[0];
    case OP_CONCAT:
    case OP_SCATTER:
    case OP_INDEX_PUT:
    case OP_UPDATE_SLICE: return any_value_operand(application, operands);
    default:
        if (op_traits(op)->family != FAMILY_MAP || application->draft.operand_count > 2)
            return range_unknown();
        return application->draft.operand_count == 1
                   ? combine(op, operands[0], operands[0])
                   : arithmetic(application, operands[0], operands[1]);
    }
}
