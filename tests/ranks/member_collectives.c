/* Every collective, in every dtype, on three ranks. Each rank knows what all were given, and works
 * out the results for itself, in wider arithmetic. */
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "tests/ranks/member.h"
#include "tests/support/compare.h"

enum { RANKS = 3, LENGTH = 6 };

__extension__ typedef __int128 Wide;

/* ---- What the ranks are given ------------------------------------------------------------- */

/* Every sum is exact in f32. Those of the first two columns are lost if they are rounded on the
 * way, in bf16 and in fp8; and a NaN comes first and last. */
static const double reals[RANKS][LENGTH] = {
    {256, 16, -3, NAN, 1, -0.5}, {1, 1, -1.5, 2, 5, -12}, {1, 1, -6, -4, NAN, 3}};

static void store_given(DType dtype, int rank, int index, void *element) {
    if (dtype_is_float(dtype)) {
        dtype_store_real(dtype, element, reals[rank][index]);
        return;
    }
    /* Sums that wrap, and values on both sides of the sign bit. */
    int64_t top = INT64_MAX >> (64 - 8 * dtype_bytes(dtype));
    const int64_t integers[RANKS][LENGTH] = {
        {top, -1, -7, 0, 0, -top - 1}, {top, 5, 2, 0, 3, 1}, {1, -2, 0, 0, 0, 9}};
    dtype_store_integer(dtype, element, integers[rank][index]);
}

static Tensor given(DType dtype, int rank) {
    Tensor x = tensor_of(test_arena(), FORMAT("x_%s", dtype_name(dtype)), "%s[%d]",
                         dtype_name(dtype), LENGTH);
    for (int i = 0; i < LENGTH; i++)
        store_given(dtype, rank, i, tensor_element(&x, i));
    return x;
}

/* ---- What they should get ----------------------------------------------------------------- */

typedef struct {
    const char *op, *reduction; /* which is NULL unless the op has one */
    DType dtype;
    int members[RANKS], count; /* in rising order */
} Case;

enum { ROOT = 2 };

static bool is(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

static void reduce_reals(const Case *test, int index, void *result) {
    double sum = 0, largest = -INFINITY, smallest = INFINITY;
    for (int i = 0; i < test->count; i++) {
        double value = dtype_round(test->dtype, reals[test->members[i]][index]);
        sum += value;
        largest = fmax(largest, value);
        smallest = fmin(smallest, value);
    }
    double value = is(test->reduction, "max")    ? largest
                   : is(test->reduction, "min")  ? smallest
                   : is(test->reduction, "mean") ? sum / test->count
                                                 : sum;
    dtype_store_real(test->dtype, result, isnan(sum) ? sum : value);
}

static void reduce_integers(const Case *test, int index, void *result) {
    Wide sum = 0, largest = 0, smallest = 0;
    for (int i = 0; i < test->count; i++) {
        uint64_t element;
        store_given(test->dtype, test->members[i], index, &element);
        Wide value = dtype_load_integer(test->dtype, &element);
        value = test->dtype == DT_U64 ? (uint64_t)value : value;
        sum += value;
        largest = !i || value > largest ? value : largest;
        smallest = !i || value < smallest ? value : smallest;
    }
    sum = test->dtype == DT_U64 ? (Wide)(uint64_t)sum : (Wide)(int64_t)sum; /* it wraps there */
    Wide value = is(test->reduction, "max")    ? largest
                 : is(test->reduction, "min")  ? smallest
                 : is(test->reduction, "mean") ? sum / test->count
                                               : sum;
    dtype_store_integer(test->dtype, result, (int64_t)value);
}

static Tensor expected(const Case *test, int place) {
    int share = LENGTH / test->count;
    bool gathers = is(test->op, "all_gather"), scatters = is(test->op, "reduce_scatter");
    int length = gathers ? LENGTH * test->count : scatters ? share : LENGTH;
    Tensor y = tensor_of(test_arena(), "y", "%s[%d]", dtype_name(test->dtype), length);
    for (int i = 0; i < length; i++) {
        void *element = tensor_element(&y, i);
        if (test->reduction)
            (dtype_is_float(test->dtype) ? reduce_reals : reduce_integers)(
                test, scatters ? place * share + i : i, element);
        else if (gathers)
            store_given(test->dtype, test->members[i / LENGTH], i % LENGTH, element);
        else if (is(test->op, "all_to_all"))
            store_given(test->dtype, test->members[i / share], place * share + i % share, element);
        else
            store_given(test->dtype, ROOT, i, element);
    }
    return y;
}

/* ---- The graph ---------------------------------------------------------------------------- */

static ARRAY(Case) cases;

static void add_cases(Case group) {
    static const char *const movers[] = {"all_gather", "all_to_all", "broadcast"};
    static const char *const reducers[] = {"all_reduce", "reduce_scatter"};
    static const char *const reductions[] = {"sum", "mean", "max", "min"};
    for (int i = 0; i < COUNT_OF(movers); i++) {
        group.op = movers[i];
        PUSH(test_arena(), &cases, group);
    }
    for (int i = 0; i < COUNT_OF(reducers) * COUNT_OF(reductions); i++) {
        group.op = reducers[i / COUNT_OF(reductions)];
        group.reduction = reductions[i % COUNT_OF(reductions)];
        PUSH(test_arena(), &cases, group);
    }
}

static int place_of(const Case *test, int rank) {
    for (int i = 0; i < test->count; i++)
        if (test->members[i] == rank)
            return i;
    return -1;
}

static const char *graph_text(int rank) {
    Text text = {test_arena()};
    for (DType dtype = DT_BOOL; dtype <= DT_F64; dtype++)
        text_format(&text, "x_%s: %s[%d];", dtype_name(dtype), dtype_name(dtype), LENGTH);
    for (int i = 0; i < cases.count; i++) {
        const Case *test = &cases.items[i];
        if (place_of(test, rank) < 0)
            continue;
        text_format(&text, "y%d = %s(x_%s", i, test->op, dtype_name(test->dtype));
        if (test->reduction)
            text_format(&text, ", reduction=%s", test->reduction);
        if (is(test->op, "broadcast"))
            text_format(&text, ", root=%d", ROOT);
        if (test->count < RANKS) /* whose order is not to matter */
            text_format(&text, ", group=[%d, %d]", test->members[1], test->members[0]);
        text_format(&text, "); output(y%d);", i);
    }
    text_put(&text, "barrier()");
    return text.bytes;
}

void check_collectives(Team team) {
    require(team.count == RANKS, "this needs %d ranks", RANKS);
    Tensors inputs = {0};
    for (DType dtype = DT_BOOL; dtype <= DT_F64; dtype++) {
        PUSH(test_arena(), &inputs, given(dtype, team.rank));
        add_cases((Case){.dtype = dtype, .members = {0, 1, 2}, .count = 3});
    }
    add_cases((Case){.dtype = DT_F32, .members = {1, 2}, .count = 2});
    add_cases((Case){.dtype = DT_I64, .members = {0, 2}, .count = 2});

    dtypec_session *session = open_session(team, graph_text, (dtypec_options){0});
    require_run(session, inputs.items, inputs.count);
    for (int i = 0; i < cases.count; i++) {
        const Case *test = &cases.items[i];
        if (place_of(test, team.rank) < 0)
            continue;
        Tensor actual = output_of(session, FORMAT("y%d", i));
        Tensor wanted = expected(test, place_of(test, team.rank));
        /* NCCL rounds a sum of halves at each of its two hops. */
        bool is_rounded_twice = device_under_test == DTYPEC_DEVICE_CUDA && test->reduction &&
                                is(test->reduction, "sum") &&
                                (test->dtype == DT_F16 || test->dtype == DT_BF16);
        const char *difference = is_rounded_twice ? compare_steps(test_arena(), &actual, &wanted, 1)
                                                  : compare_bits(test_arena(), &actual, &wanted);
        require(!difference, "%s %s of %s among %d: %s", test->op,
                test->reduction ? test->reduction : "", dtype_name(test->dtype), test->count,
                difference);
    }
}
