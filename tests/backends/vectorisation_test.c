/* Every hot loop of common kernels must be vectorised for x86-64-v3, whatever this processor is.
 *
 * The emitter marks the loops that it expects to be, and clang must then comply. But it may comply
 * by loading the lanes one by one, so its output is searched for that too. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/cpu/compiler.h"
#include "tests/backends/cases.h"
#include "tests/backends/devices.h"
#include "tests/support/graph_text.h"
#include "tests/support/harness.h"

/* Each result has inputs of its own, and so a kernel of its own. The first twelve are the
 * benchmark's. */
// clang-format off
static const char inputs[] =
    "a: $[n, 4099]; a2: $[n, 4099]; sigma: f32[n, 1]; b: $[n, 4096]; b2: $[n, 4096];"
    "c: $[n, 4099]; c2: $[n, 4099]; w: $[4099]; d: $[n, 4099]; e: $[n, 4099]; f: $[n, 50257];"
    "g: $[n, 4099]; classes: i64[n]; h: $[n, 40, 100]; angle: $[n, 1, 100]; i: $[n, 4099];"
    "j: $[8191, 4099]; mean = state($[8191, 4099]); k: $[n, 4099]; l: $[n, 320, 64, 64]; scale: $[320];"
    "set_state(lerp(mean, div(j, add(sqrt(mul(j, j)), 1e-8)), 0.1), \"mean\");"
    "turned = concat(neg(slice(h, axis=2, start=50, stop=end)), slice(h, axis=2, start=0, stop=50), axis=2);"
    "m: $[n, m]; o: $[n, m]; o2: $[n, 24]; p: $[n, 56, m]; q: $[n, m]; r: $[n, 96, 28, 28];"
    "s: $[n, 24]; s2: $[24]; t: $[n, 1000]; u: $[n, m]; v: $[n, m]; table: $[1000, m]; ids: i64[n];"
    "z: $[n, 96, 784]; maps: $[n, 56, 56, 144]; image: $[n, 24, 56, 56]; filters = param($[24, 24, 1, 1]);"
    "token: $[n, 1, 96]; patches: $[n, 14, 14, 96]; y: $[n, m]; y2: $[n, m];"
    "tokens = transpose(reshape(permute(patches, axes=[0, 3, 1, 2]), [n, 96, 196]), axes=[1, 2])";

static const char results[] =
    "$(add(mul(f32(a), sigma), f32(a2))); mul(silu(b), b2); rms_norm(add(c, c2), w, eps=1e-6);"
    "layer_norm(d, w, w, eps=1e-5); gelu(add(e, w)); softmax(f, axis=1);"
    "cross_entropy(g, classes, reduction=none); add(mul(h, angle), mul(turned, angle));"
    "sum(i, axes=0); transpose(k, axes=[0, 1]); group_norm(l, scale, scale, groups=32, eps=1e-5);"
    "log_softmax(m, axis=1); relu(concat(o, o2, o, axis=1));"
    "pad(pad(p, axis=1, before=1, after=1, data=0), axis=2, before=2, after=2, data=1);"
    "masked_fill(q, gt(arange(i64[m]), reshape(arange(i64[n]), [n, 1])), -inf);"
    "permute(r, axes=[0, 2, 3, 1]); tanh(mul(s, s2)); argmax(t, axis=1);"
    "add(sin(u), softplus(cos(u))); pow(v, erf(v)); embedding(table, ids);"
    "layer_norm(transpose(z, axes=[1, 2]), eps=1e-5); mean(maps, axes=[1, 2]);"
    "permute(pool(conv(image, filters), window=[3, 3], stride=[2, 2], padding=[1, 1]), axes=[0, 2, 3, 1]);"
    "erfinv(atanh(acosh(sinh(log2(exp2(asin(atan2(mish(elu(y, alpha=1)), 2)))))))); prod(y2, axes=1);"
    "layer_norm(concat(token, tokens, axis=1), eps=1e-5)";
// clang-format on

static const char *source_of(const char *statements, const char *outputs, const char *dtype) {
    Arena *arena = test_arena();
    Case item = {.statements = statements, .results = outputs};
    Plan *plan;
    cr_assert(!plan_build(arena, graph_of(arena, "%s", case_text(arena, &item, dtype)),
                          target_for_cpu(), &plan, NULL));
    return plan->source.bytes;
}

/* Whether a kernel has a loop along the columns, other than one that only sets accumulators. */
static bool has_unmarked_loop(const char *source) {
    const char *loop = strstr(source, "\nstatic void k0");
    while ((loop = strstr(loop + 1, "for (Index column ="))) {
        const char *mark = loop;
        for (int lines = 0; lines < 2; lines += *mark == '\n')
            mark--;
        const char *second = strchr(strchr(loop, '\n') + 1, '\n');
        bool is_one_line = second[strspn(second, "\n ")] == '}';
        if (!is_one_line && strncmp(mark + strspn(mark, "\n "), "VECTORISE", 9) != 0)
            return true;
    }
    return false;
}

static const char *compile_to_ir(const char *source) {
    Arena *arena = test_arena();
    const char *clang, *folder = temporary_folder(arena);
    cr_assert(!cpu_find_clang(arena, &clang, NULL));
    static const char *const flags[] = {CPU_CLANG_FLAGS};
    Text command = {arena};
    text_format(&command,
                "'%s' '%s' -o '%s/ir' --target=x86_64-linux-gnu -march=x86-64-v3 -S -emit-llvm "
                "-fno-discard-value-names -Werror=pass-failed",
                clang, put_text(arena, folder, "kernels.c", source), folder);
    for (int i = 0; i < COUNT_OF(flags); i++)
        text_format(&command, " %s", flags[i]);
    cr_assert_eq(system(command.bytes), 0, "clang did not vectorise a marked loop"); // NOLINT
    return get_file(arena, arena_format(arena, "%s/ir", folder)).bytes;
}

/* The line that defines a function with work on single lanes in a vector loop, or NULL. */
static const char *find_single_lanes(const char *ir) {
    static const char *const signs[] = {"\npred.load", "\npred.store", "masked.gather",
                                        "masked.scatter", "i16> @llvm.masked.load"};
    for (const char *start = ir; (start = strstr(start + 1, "\ndefine "));) {
        char *body = arena_string(test_arena(), start, (size_t)(strstr(start, "\n}") - start));
        /* Nothing else builds a vector up as far as its eighth lane. */
        bool found = false;
        for (const char *line = body; (line = strstr(line + 1, "= insertelement"));)
            found |= !strncmp(line + strcspn(line, "\n") - strlen("i64 7"), "i64 7", 5);
        for (int i = 0; i < COUNT_OF(signs); i++)
            found |= strstr(body, signs[i]) != NULL;
        if (found)
            return arena_string(test_arena(), body + 1, strcspn(body + 1, "("));
    }
    return NULL;
}

static void expect_vectors(const char *sizes, const char *dtype) {
    const char *source =
        source_of(arena_format(test_arena(), "%s %s", sizes, inputs), results, dtype);
    cr_expect_not(has_unmarked_loop(source), "in %s, a hot loop is not marked", dtype);
    const char *function = find_single_lanes(compile_to_ir(source));
    cr_expect_null(function, "in %s, this works on single lanes: %s", dtype, function);
}

#define FIXED "dim(n, 8191, 8191); dim(m, 197, 197);"

Test(vectorisation, in_bf16) {
    expect_vectors("", "bf16");
    expect_vectors(FIXED, "bf16");
}

Test(vectorisation, in_f16) {
    expect_vectors("", "f16");
}

Test(vectorisation, in_f32) {
    expect_vectors("", "f32");
    expect_vectors(FIXED, "f32");
}

Test(vectorisation, of_a_short_sum) {
    const char *ir = compile_to_ir(source_of("x: f32[n, 48]", "sum(x, axes=1)", ""));
    cr_expect_not_null(strstr(ir, "load <16 x float>"));
}

Test(vectorisation, is_not_found_where_there_is_none) {
    const char *gather = source_of("x: bf16[n, m]; i: i64[n, m]", "gather(x, i, axis=1)", "");
    cr_expect(has_unmarked_loop(gather));
    cr_expect_not_null(find_single_lanes(compile_to_ir(
        "void guarded(float *restrict sums, const unsigned short *x, long count, long valid) {\n"
        "#pragma clang loop vectorize_width(16)\n"
        "    for (long i = 0; i < count; i++) sums[i] += i < valid ? x[i] : 0;\n}\n")));
}
