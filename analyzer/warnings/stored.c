#include "analyzer/warnings/stored.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/typing/lineage.h"

static int compare_reals(const void *a, const void *b) {
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

/* Rounding leaves a number whose last bits are seldom all zero. */
static bool looks_exact(double value) {
    int exponent;
    double leading_bits = ldexp(frexp(value, &exponent), 4);
    bool is_count = fabs(value) <= 256 && value == trunc(value);
    bool is_mask = fabs(value) >= dtype_traits(DT_F16)->highest;
    return is_count || is_mask || isnan(value) || leading_bits == trunc(leading_bits);
}

static void read_sample(Arena *arena, Stored *stored, const double *sample, size_t count) {
    double *magnitudes = NEW_ARRAY(arena, double, count);
    stored->is_sampled = stored->is_exact = true;
    for (size_t i = 0; i < count; i++) {
        magnitudes[i] = isfinite(sample[i]) ? fabs(sample[i]) : 0;
        stored->is_exact &= looks_exact(sample[i]);
    }
    qsort(magnitudes, count, sizeof *magnitudes, compare_reals);
    stored->magnitude = magnitudes[count / 2];
}

void stored_declare(Builder *builder, Edge *edge, StoredKind kind, const char *name,
                    const double *sample, size_t count) {
    const Stored *earlier = edge->stored;
    Stored *stored = NEW(builder->arena, Stored);
    *stored = (Stored){kind, name, edge, edge->narrowing};
    if (!edge->narrowing && earlier && earlier->edge->dtype == edge->dtype)
        stored->narrowing = earlier->narrowing; /* it is described a second time */
    if (count)
        read_sample(builder->arena, stored, sample, count);
    else if (range_is_constant(edge->range) && edge->range.bounds.low != 0) /* 0 may be unset */
        read_sample(builder->arena, stored, &edge->range.bounds.low, 1);

    /* A model that is narrowed, run and widened again has lost its precision for good. One that is
     * narrowed and at once widened in part is only being set up. */
    if (earlier && earlier->kind == STORED_PARAMETER && earlier->narrowing && earlier->is_read &&
        is_wider_float(edge->dtype, earlier->edge->dtype))
        warn_of_round_trip(builder, earlier->narrowing, edge->lineage.nearest->site, edge->dtype);
    edge->stored = stored;
    edge->narrowing = NULL;
    edge->table = NULL;
}

static bool has_word(const char *name, const char *word) {
    for (; *name; name++) {
        size_t length = 0;
        while (word[length] && tolower((unsigned char)name[length]) == word[length])
            length++;
        if (!word[length])
            return true;
    }
    return false;
}

bool stored_name_has(const Stored *stored, const char *const *words, int count) {
    for (int i = 0; i < count; i++)
        if (has_word(stored->name, words[i]))
            return true;
    return false;
}

/* The weight of a norm starts at 1, and stays near it. */
static bool is_gain(const Stored *stored) {
    static const char *const gains[] = {"norm", "ln_", "ln1", "ln2", ".scale"};
    static const char *const others[] = {"bias", "beta", "mean", "offset"};
    return edge_shape(stored->edge)->rank == 1 && stored_name_has(stored, gains, COUNT_OF(gains)) &&
           !stored_name_has(stored, others, COUNT_OF(others));
}

/* Layers start with values up to 1 / sqrt(fan-in), or else with a deviation of 0.02. */
double stored_magnitude(const Stored *stored) {
    if (stored->is_sampled)
        return stored->magnitude;
    if (is_gain(stored))
        return 1;
    const Shape *shape = edge_shape(stored->edge);
    double longest = 1;
    for (int i = 0; i < shape->rank; i++)
        if (size_is_constant(shape->sizes[i]))
            longest = fmax(longest, (double)shape->sizes[i]->constant);
    return shape->rank < 2 ? 0 : fmin(0.02, 0.5 / sqrt(longest));
}

const char *stored_describe(Arena *arena, const Stored *stored) {
    static const char *const kinds[] = {"", "the parameter ", "the buffer ", "the state "};
    if (!*stored->name)
        return "the table";
    return arena_format(arena, "%s\"%s\"", kinds[stored->kind], stored->name);
}

/* A model file's tables are its constants. */
static void declare_if_rounded(Builder *builder, const Application *application, Edge *constant) {
    if (!dtype_is_float(constant->dtype) || dtype_bytes(constant->dtype) != 2)
        return;
    int64_t count = shape_count(builder->sizes, edge_shape(constant))->constant;
    for (int64_t i = 0; i < count && !constant->stored; i++)
        if (dtype_round(constant->dtype, application->values[i]) != application->values[i])
            stored_declare(builder, constant, STORED_BUFFER, "", application->values,
                           (size_t)count);
}

void inspect_stored(Builder *builder, const Application *application, Edge *result) {
    Op op = application->draft.op;
    if (op == OP_INPUT || op == OP_PARAM || op == OP_STATE) {
        const char *name = arena_format(builder->arena, "%s", application->draft.attributes.name);
        stored_declare(builder, result, op == OP_STATE ? STORED_STATE : STORED_UNKNOWN, name, NULL,
                       0);
        return;
    }
    if (op == OP_CONSTANT && application->site->dialect == DIALECT_C)
        declare_if_rounded(builder, application, result);
    if (!application->draft.operand_count || !application->operands[0])
        return;
    Stored *first = application->operands[0]->stored;
    /* A widened copy that is written to is a tensor of its own, as a master weight is. */
    if (only_moves_values(op) ||
        (op == OP_IN_PLACE && first && first->edge->dtype == result->dtype))
        result->stored = first;
    for (int i = 0; !only_moves_values(op) && i < application->draft.operand_count; i++)
        if (application->operands[i] && application->operands[i]->stored)
            application->operands[i]->stored->is_read = true;
}
