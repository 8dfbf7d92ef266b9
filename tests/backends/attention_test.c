/* Fused attention against the reference interpreter, and what the simulator counts of it. */
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/plan/plan.h"
#include "tests/backends/cases.h"
#include "tests/backends/devices.h"
#include "tests/backends/sessions.h"
#include "tests/support/graph_text.h"
#include "tests/support/harness.h"
#include "tests/support/random.h"

#define QKV(heads, key_heads, depth)                                              \
    "q: $[1, " #heads ", n, " #depth "]; k: $[1, " #key_heads ", m, " #depth "];" \
    "v: $[1, " #key_heads ", m, " #depth "];"

/* How far each key is behind each query, when the last query stands at the last key. */
#define BEHIND                                                              \
    "place = add(reshape(arange(i64[n]), [n, 1]), size(i64, value=m - n));" \
    "behind = sub(place, arange(i64[m]));"

/* As Hugging Face's models look up their padding mask. */
#define PADDING                                                \
    "given: i64[2, m]; flat = reshape(gt(given, 0), [2 * m]);" \
    "kept = reshape(index_select(flat, arange(i64[2 * m]), axis=0), [2, 1, 1, m]);"

/* Likewise, how they give each query head its own copy of a key head. */
#define REPEATED(x) \
    "reshape(expand(reshape(" x ", [1, 2, 1, m, 16]), [1, 2, 3, m, 16]), [1, 6, m, 16])"

/* Each dtype, set of depths and mask costs the simulator a compilation, so these mix them. */
static const Case on_both[] = {
    {"grouped heads, causal", "bf16", ONE_ROUNDING, TYPICAL, "n=77, m=150 | n=1, m=1 | n=40, m=0",
     QKV(6, 2, 64), "attention(q, k, v, causal)"},
    {"decoding, with the keys split", "f16 f32", ONE_ROUNDING, TYPICAL,
     "n=1, m=700 | n=3, m=300 | n=1, m=1030", QKV(4, 1, 80) BEHIND,
     "attention(q, k, v, and(ge(behind, 0), lt(behind, 400)))"},
    {"decoding many heads", "bf16", ONE_ROUNDING, TYPICAL, "n=2, m=600", QKV(20, 1, 16),
     "attention(q, k, v)"},
    {"an f32 model's 16-bit cache", "bf16", ONE_ROUNDING, TYPICAL, "n=1, m=270 | n=35, m=70",
     "q: f32[1, 2, n, 40]; k: $[1, 1, 300, 40]; v: $[1, 1, 300, 40]; window: $[m]",
     "attention(q, f32(slice(k, axis=2, stop=m)), f32(slice(v, axis=2, stop=m)))"},
    {"slices of one product, with padding", "f16", ONE_ROUNDING, TYPICAL, "m=90",
     "all: $[2, m, 3, 300]; x = transpose(all, axes=[1, 2]);" PADDING
     "q = slice(x, axis=3, stop=100); k = slice(x, axis=3, start=100, stop=200);"
     "v = slice(x, axis=3, start=200, stop=236)",
     "attention(q, k, v, kept)"},
    {"repeated heads, and tiles that are all padding or none", "f32", ONE_ROUNDING, TYPICAL,
     "n=9, m=210 | n=70, m=130",
     QKV(6, 2, 16) BEHIND
     "keys = arange(i64[m]); places = mod(keys, 999);"
     "flags = index_select(i64(and(ge(keys, 70), lt(keys, 200))), places, axis=0)",
     "attention(q, " REPEATED("k") ", " REPEATED("v") ", and(ne(flags, 0), ge(behind, 0)))"},
    {"causality in the mask, and what only looks like it", "f32", ONE_ROUNDING, TYPICAL,
     "n=70, m=70",
     QKV(1, 1, 8) PADDING
     "keys = arange(i64[m]); queries = reshape(add(arange(i64[n]), 0), [n, 1]);"
     "first = slice(kept, axis=0, stop=1)",
     "attention(q, k, v, expand(and(and(bool(1), le(keys, queries)), first), [1, 1, n, m]));"
     "attention(q, k, v, le(queries, keys)); attention(q, k, v, le(keys, add(queries, 1)))"},
    {"odd depths and places, and a negative scale", "bf16", ONE_ROUNDING, TYPICAL, "n=19, m=67",
     "q: $[2, 1, n, 7]; wide: $[2, 1, m, 9]; turned: $[2, 1, 3, m]; bias: f64[2, 1, 1, m];"
     "k = slice(wide, axis=3, start=1, stop=8)",
     "attention(q, k, transpose(turned, axes=[2, 3]), bias, scale=-0.4)"},
    {"the greatest depth", "bf16 f32", ONE_ROUNDING, TYPICAL, "n=20, m=50", QKV(1, 1, 256),
     "attention(q, k, v)"},
    {"biases by head, and queries that see nothing", "f32", ONE_ROUNDING, TYPICAL, "n=100, m=70",
     QKV(2, 1, 24) BEHIND "slopes: $[2, 1, 1]; alibi = mul($(behind), mul(slopes, 0.05))",
     "attention(q, k, v, where(lt(behind, 0), $(-inf), alibi))"},
    {"the lowest float as a bias", "bf16", ONE_ROUNDING, TYPICAL, "n=70, m=66",
     QKV(1, 1, 16) BEHIND "bias = where(ge(behind, 0), f32(0), f32(-3.4028234e38))",
     "attention(q, k, v, bias)"},
    {"a mask that its ranges cannot judge", "f16", ONE_ROUNDING, TYPICAL, "n=130, m=260",
     QKV(1, 1, 16) BEHIND "seen = lt(mod(behind, 250), 9)", "attention(q, k, v, seen)"},
    {"tall tiles", "bf16", ONE_ROUNDING, TYPICAL, "n=530, m=70", QKV(4, 2, 72),
     "attention(q, k, v, causal)"},
    {0}};

static const Case on_the_cpu[] = {
    {"every width of panel", "f16 bf16 f32", ONE_ROUNDING, TYPICAL,
     "n=9, m=3 | n=24, m=65 | n=49, m=49 | n=197, m=131 | n=2, m=77 | n=5, m=5", QKV(3, 1, 33),
     "attention(q, k, v); attention(q, k, v, causal)"},
    {"a deep head", "bf16 f32", ONE_ROUNDING, TYPICAL, "n=70, m=70 | n=1, m=9", QKV(1, 1, 512),
     "attention(q, k, v)"},
    {"no depth", "f32", ONE_ROUNDING, TYPICAL, "n=20, m=9 | n=1, m=2",
     "q: $[1, 1, n, 0]; k: $[1, 1, m, 0]; v: $[1, 1, m, 5]", "attention(q, k, v)"},
    {"other dtypes", "f8e4m3 f16", ONE_ROUNDING, TYPICAL, "n=20, m=30", QKV(2, 2, 8) "b: $[n, 1]",
     "attention(q, k, v, b)"},
    {"masks of every make", "f32", ONE_ROUNDING, TYPICAL, "n=140, m=200 | n=2, m=130",
     "q: $[2, 2, n, 8]; k: $[2, 1, m, 8];" BEHIND PADDING
     "table: bool[300, m]; rows = index_select(table, reshape(place, [n]), axis=0);"
     "a: $[n, m]; b: $[m]; c: $[n, 1]; d: $[1]; e: $[2, 1, 1]; f: $[2, 1, 1, 1];"
     "many = add(add(add(a, b), add(c, d)), add(e, f)); narrow = i32(behind)",
     "attention(q, k, k, and(kept, le(abs(behind), 70))); attention(q, k, k, rows);"
     "attention(q, k, k, many); attention(q, k, k, or(eq(narrow, 0), gt(narrow, 100)));"
     "attention(q, k, k, not(lt(behind, 0)), causal);"
     "attention(q, k, k, gt(add(behind, i64(9223372036854774784)), 0))"},
    {0}};

static void expect_agreement(const Case *table, dtypec_device device) {
    for (const Case *item = table; item->name; item++) {
        const char *fault = compare_case(test_arena(), item, device);
        cr_expect_null(fault, "%s", fault);
    }
}

static void set(const char *name, const char *value) {
    cr_assert_eq(setenv(name, value, 1), 0);
}

static dtypec_device use_gpu(const char *arch) {
    set("GPUSIM_ARCH", arch);
    set("DTYPEC_SEPARATE_BUFFERS", "1");
    set("DTYPEC_NO_PROBES", "1"); /* which would hide a fault, by falling back */
    return use_device(DTYPEC_DEVICE_CUDA);
}

static void expect_agreement_on_the_cpu(const char *isa) {
    set("DTYPEC_CPU_ISA", isa);
    expect_agreement(on_both, DTYPEC_DEVICE_CPU);
    expect_agreement(on_the_cpu, DTYPEC_DEVICE_CPU);
}

Test(attention, agrees_with_avx2) {
    expect_agreement_on_the_cpu("avx2");
}

Test(attention, agrees_with_the_best_instruction_set) {
    expect_agreement_on_the_cpu("avx512-bf16");
}

Test(attention, agrees_on_the_least_shared_memory) {
    expect_agreement(on_both, use_gpu("86"));
}

Test(attention, agrees_where_launches_overlap) {
    expect_agreement((Case[]){on_both[0], on_both[1], {0}}, use_gpu("90"));
}

Test(attention, agrees_as_products_and_a_softmax) {
    set("DTYPEC_DISABLE", "attention");
    for (const Case *item = cases; item->name; item++)
        if (strstr(item->name, "attention in blocks"))
            expect_agreement((Case[]){*item, {0}}, DTYPEC_DEVICE_CPU);
}

/* ---- What is read, written and multiplied ------------------------------------------------- */

/* Of the second run. `$` is bf16. */
static gpusim_counters count(const char *statements, const char *result, const char *sizes) {
    Arena *arena = test_arena();
    Case item = {.statements = statements, .results = result};
    const Graph *graph = graph_of(arena, "%s", case_text(arena, &item, "bf16"));
    Tensors inputs = random_inputs(arena, graph, sizes, 1);
    dtypec_session *session;
    Error error;
    cr_assert(!session_open(arena, graph, (dtypec_options){.device = DTYPEC_DEVICE_CUDA}, &session,
                            &error),
              "%s", error.message);
    for (int run = 0; run < 2; run++) {
        SIMULATOR(gpusim_reset_counters)();
        cr_assert(!dtypec_session_run(session, inputs.items, (size_t)inputs.count, &error), "%s",
                  error.message);
    }
    gpusim_counters counters;
    SIMULATOR(gpusim_read_counters)(&counters);
    return counters;
}

#define AS_ROWS(attention) "reshape(transpose(" attention ", axes=[1, 2]), [n, -1])"

Test(attention, writes_only_its_result_and_skips_hidden_tiles) {
    enum { LENGTH = 384, DEPTH = 16, TILE = 64, TILES = LENGTH / TILE };
    /* 16 x 8 x 16 multiplications each, in two products. */
    const uint64_t for_a_tile = 2 * TILE * TILE * DEPTH / (16 * 8 * 16);
    const struct {
        const char *attention;
        uint64_t tiles;
    } masks[] = {
        {"attention(q, k, v, causal)", TILES * (TILES + 1) / 2},
        {AS_ROWS("attention(q, k, v, and(ge(behind, 0), lt(behind, 64)))"), 2 * TILES - 1},
        {AS_ROWS("attention(q, k, v, where(lt(mod(behind, 999), 1), $(0), $(-inf)))"), TILES},
    };
    use_gpu("80");
    for (int i = 0; i < COUNT_OF(masks); i++) {
        gpusim_counters counters = count(QKV(1, 1, 16) BEHIND, masks[i].attention, "n=384, m=384");
        cr_expect_eq(counters.launches, 1, "%s", masks[i].attention);
        cr_expect_eq(counters.global_bytes_written, (uint64_t)2 * LENGTH * DEPTH);
        cr_expect_eq(32 * counters.sectors_written, counters.global_bytes_written);
        cr_expect_eq(32 * counters.sectors_read, counters.global_bytes_read);
        cr_expect_eq(counters.mma_instructions, masks[i].tiles * for_a_tile);
        cr_expect_eq(counters.global_bytes_read, (TILES + 2 * masks[i].tiles) * TILE * DEPTH * 2);
    }
}

Test(attention, copies_no_repeated_heads_and_reads_a_mask_of_ones_by_the_key) {
    use_gpu("80");
    const char
        *sizes = "n=20, m=512",
        *statements =
            QKV(6, 2,
                16) "any: i64;"
                    "kept = index_select(full(bool[9], data=1), mod(add(arange(i64[m]), any), 9))";
    gpusim_counters plain = count(statements, "attention(q, k, v)", sizes);
    gpusim_counters masked =
        count(statements, "attention(q, " REPEATED("k") ", " REPEATED("v") ", kept)", sizes);
    const uint64_t scores = (uint64_t)6 * 20 * 512;
    cr_expect_leq(masked.global_bytes_read, plain.global_bytes_read + scores / 4);
    cr_expect_leq(masked.global_bytes_written, plain.global_bytes_written + 512);
}

Test(attention, takes_causality_out_of_its_mask) {
    use_gpu("80");
    const char *spelled = "attention(q, k, v, ge(reshape(arange(i64[n]), [n, 1]), arange(i64[m])))";
    cr_expect_eq(
        count(QKV(1, 1, 16), spelled, "n=70, m=90").warp_instructions,
        count(QKV(1, 1, 16), "attention(q, k, v, causal)", "n=70, m=90").warp_instructions);
}

Test(attention, lays_its_result_out_as_it_is_read) {
    use_gpu("80");
    cr_expect_eq(count(QKV(2, 2, 16), "attention(q, k, v)", "n=20, m=9").launches, 1);
    cr_expect_eq(count(QKV(2, 2, 16), AS_ROWS("attention(q, k, v)"), "n=20, m=9").launches, 1);
}

Test(attention, decodes_in_one_launch_that_reads_the_cache_once) {
    enum { KEYS = 1024, DEPTH = 64, HEADS = 8, BLOCKS = 8, CACHE_BYTES = 2 * KEYS * DEPTH * 2 };
    use_gpu("90");
    gpusim_counters counters = count(QKV(8, 1, 64), "attention(q, k, v)", "n=1, m=1024");
    cr_expect_eq(counters.launches, 1);
    cr_expect_leq(counters.global_bytes_read, CACHE_BYTES * 1.15);
    cr_expect_geq(counters.global_bytes_written, (size_t)BLOCKS * HEADS * DEPTH * sizeof(float),
                  "each block leaves its part");
}

/* ptxas's report on each program is kept with it in the cache. */
static int count_in_cache(const char *folder, const char *words) {
    glob_t entries;
    cr_assert(!glob(arena_format(test_arena(), "%s/*", folder), 0, NULL, &entries));
    int count = 0;
    for (size_t i = 0; i < entries.gl_pathc; i++) {
        Bytes entry = get_file(test_arena(), entries.gl_pathv[i]);
        count += memmem(entry.bytes, entry.length, words, strlen(words)) != NULL;
    }
    globfree(&entries);
    return count;
}

Test(attention, spills_nothing_in_its_largest_tiles) {
    const char *cache = temporary_folder(test_arena());
    set("DTYPEC_CACHE_DIR", cache);
    use_gpu("90");
    count(QKV(4, 1, 128), "attention(q, k, v, causal)", "n=512, m=2");
    count(QKV(4, 1, 64) BEHIND "kept: bool[m]", "attention(q, k, v, and(kept, ge(behind, 0)))",
          "n=512, m=2");
    count(QKV(1, 1, 256) "bias: $[n, m]", "attention(q, k, v, bias)", "n=17, m=2");
    cr_expect_eq(count_in_cache(cache, " 0 bytes stack frame, 0 bytes spill stores"), 3);
}

/* No buffer is as large as the scores, at a length at which they would take a terabyte. */
Test(attention, stores_no_mask_that_positions_give) {
    Arena *arena = test_arena();
    Case item = {.statements = "dim(n, 1048576, 1048576); dim(m, 1048576, 1048576);"
                               "q: $[2, 1, n, 8]; k: $[2, 1, m, 8]; start: i64;" BEHIND PADDING
                               "seen = and(kept, le(add(behind, start), 4096))",
                 .results = "attention(q, k, k, seen); attention(neg(q), k, k, seen)"};
    for (int is_cuda = 0; is_cuda < 2; is_cuda++) {
        Plan *plan;
        cr_assert(!plan_build(arena, graph_of(arena, "%s", case_text(arena, &item, "bf16")),
                              is_cuda ? target_for_cuda(80) : target_for_cpu(), &plan, NULL));
        cr_assert_eq(plan->calls.count, 2);
        for (int i = 0; i < plan->buffers.count; i++)
            cr_expect_leq(size_range(plan->buffers.items[i]->bytes).high, 32 << 20);
    }
}
