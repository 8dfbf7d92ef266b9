#include "tests/backends/cases.h"

#define FLOATS "f8e4m3 f8e5m2 f16 bf16 f32 f64"
#define INTEGERS "i8 u8 i16 u16 i32 u32 i64 u64"

// clang-format off
const Case cases[] = {
    /* ---- Elementwise ---------------------------------------------------------------------- */

    {"float arithmetic", FLOATS, EXACT, AWKWARD, "n=1003 | n=0",
     "x: $[n]; y: $[n]; z: $[n]",
     "add(x, y); sub(x, y); mul(x, y); div(x, y); neg(x); abs(x); floor(x); round(x); relu(x);"
     "sqrt(x); reciprocal(x); isnan(x); isinf(x); eq(x, y); ne(x, y); lt(x, y); le(x, y);"
     "gt(x, y); ge(x, y); where(lt(x, y), y, z); select(lt(x, y), x, 1.5);"
     "add(maximum(x, y), 0); add(minimum(x, y), 0); add(clamp(x, y, z), 0);"
     "masked_fill(x, gt(y, z), -inf); in_place(x, y); pow(x, 2)"},
    {"every edge is rounded", FLOATS, EXACT, TYPICAL, "n=517",
     "x: $[n]; y: $[n]; z: $[n]",
     "add(mul(x, y), z); sub(z, mul(x, x)); div(mul(add(x, y), z), sub(x, 0.1));"
     "f32(mul($(mul(f32(x), 1.001)), y))"},
    {"integer arithmetic", INTEGERS, EXACT, AWKWARD, "n=1003",
     "x: $[n]; y: $[n]; d = where(eq(y, 0), $(3), y)",
     "add(x, y); sub(x, y); mul(x, y); neg(x); abs(x); relu(x); floor_div(x, d); mod(x, d);"
     "floor_div(x, 7); mod(x, 7); pow(x, y); pow(x, 3); maximum(x, y); minimum(x, y); not(x);"
     "and(x, y); or(x, y); xor(x, y); lt(x, y); ge(x, y); eq(x, y); lt(add(x, y), x)"},
    {"logic", "bool", EXACT, TYPICAL, "n=131",
     "x: $[n]; y: $[n]",
     "not(x); and(x, y); or(x, y); xor(x, y); add(x, y); mul(x, y); lt(x, y); maximum(x, y);"
     "i32(add(x, y)); where(x, y, x)"},
    {"casts", "bool " INTEGERS " " FLOATS, EXACT, AWKWARD, "n=1003",
     "x: $[n]",
     "bool(x); i8(x); u8(x); i16(x); u16(x); i32(x); u32(x); i64(x); u64(x); f8e4m3(x);"
     "f8e5m2(x); f16(x); bf16(x); f32(x); f64(x)"},
    {"bitcasts", "i32", EXACT, TYPICAL, "n=6 | n=1",
     "x: f32[n, 8]; h: bf16[n, 8]; w: f64[n]",
     "bitcast(x, i32); bitcast(h, u16); bitcast(w, i64); bitcast(x, u8); bitcast(neg(h), i64);"
     "bitcast(transpose(x, axes=[0, 1]), i16); bitcast(add(bitcast(x, i32), 1), f32)"},
    {"maths functions", "f16 bf16 f32 f64", FOUR_ULP, AWKWARD, "n=603",
     "x: $[n]; y: $[n]",
     "exp(x); log(x); rsqrt(x); sin(x); cos(x); tanh(x); erf(x); pow(x, y)"},
    {"more maths functions", "bf16 f32 f64", FOUR_ULP, AWKWARD, "n=603",
     "x: $[n]; y: $[n]",
     "exp2(x); expm1(x); log2(x); log10(x); log1p(x); tan(x); asin(x); acos(x); atan(x); sinh(x);"
     "cosh(x); asinh(x); acosh(x); atanh(x); erfc(x); erfinv(x); atan2(x, y)"},
    {"exact maths of floats", "bf16 f32 f64", EXACT, AWKWARD, "n=603",
     "x: $[n]; y: $[n]",
     "ceil(x); trunc(x); sign(x); isfinite(x); fmod(x, y); add(relu6(x), 0);"
     "hardtanh(x, low=-0.5, high=2)"},
    {"exact maths of integers", "i8 u8 i32 u32 i64 u64", EXACT, AWKWARD, "n=603",
     "x: $[n]; y: $[n]; few = and(y, 15)",
     "ceil(x); sign(x); fmod(x, where(eq(y, 0), $(3), y)); shift_left(x, y); shift_right(x, y);"
     "shift_left(x, few); shift_right(x, few); relu6(x); hardtanh(x, low=2, high=100);"
     "hardtanh(x, low=-1000, high=1e30)"},
    {"composite activations", "bf16 f32 f64", ONE_ROUNDING, TYPICAL, "n=302 | n=0",
     "t: $[2, 3, n]; w: $[3]; x = mul(t, 5)",
     "leaky_relu(x, alpha=0.2); elu(x, alpha=1.5); selu(x); celu(x, alpha=0.5); hardsigmoid(x);"
     "hardswish(x); mish(x); softsign(x); log_sigmoid(x); prelu(x, w); glu(x, axis=2); glu(x)"},
    {"statistics", "bf16 f32", ONE_ROUNDING, TYPICAL, "n=301 | n=1 | n=0",
     "x: $[5, n]; near_one = add(mul(x, 0.01), 1)",
     "var(x, axes=1, correction=1); std(x, axes=0, keep); var(x); logsumexp(mul(x, 50), axes=1);"
     "logsumexp(x, axes=0); argmin(x, axis=0); prod(near_one, axes=1); prod(x, axes=0)"},
    {"prod of integers", "bool i32 i64", EXACT, TYPICAL, "n=70001 | n=45",
     "x: $[3, n]; odd = or(x, 1)",
     "prod(odd, axes=1); prod(x, axes=0); prod(odd); argmin(x, axis=1)"},
    {"NaN through rounded edges", "bf16", EXACT, AWKWARD, "n=4001",
     "x: $[n]; y: $[n]; w: f32[n]; h: f16[n]; rows = reshape(slice(x, axis=0, start=1, stop=end), [-1, 4])",
     "isnan(exp(x)); isnan(log(x)); isnan(tanh(x)); isnan(erf(x)); isnan(sin(x)); isnan(pow(x, 1.5));"
     "isnan(gelu(x)); isnan(sigmoid(x)); isnan(mod(x, y)); isnan(max(rows, axes=1)); isnan(min(rows, axes=1));"
     "isnan(softmax(rows, axis=1)); isnan($(mul(f32(x), w))); isnan($(h)); isnan($(neg(f32(h))))"},
    {"activations", "bf16 f32 f64", ONE_ROUNDING, TYPICAL, "n=603",
     "x: $[n]; y: $[n]; t: $[n]; wide = mul(x, 30)",
     "sigmoid(x); silu(x); gelu(x); gelu_tanh(x); softplus(x); lerp(x, y, t); pow(x, 3);"
     "sigmoid(wide); silu(wide); gelu(wide); gelu_tanh(wide); softplus(wide); mod(wide, y);"
     "floor_div(wide, 0.75); pow(abs(x), 0.5)"},
    {"sources", "u8 bf16 f32 i64", EXACT, TYPICAL, "n=300 | n=0",
     "x: $[n]",
     "arange($[n]); full($[n, 3], data=7); size($[2], value=2 * n + 1); x;"
     "add(constant($[3, 1], data=[1, 2, 3]), x); full($[], data=2)"},
    {"random numbers", "bf16 f32", ONE_ROUNDING, TYPICAL, "n=999 | n=999",
     "x: $[n]",
     "randn($[n]); transpose(randn($[3, n]), axes=[0, 1])"},
    {"uniform numbers", "f16 bf16 f32 f64", EXACT, TYPICAL, "n=999 | n=999",
     "x: $[n]",
     "rand($[n]); dropout(x, probability=0.5); dropout(x, probability=1); rand($[3, n])"},

    /* ---- Layout --------------------------------------------------------------------------- */

    {"broadcasts", "u8 bf16 f64", EXACT, TYPICAL, "b=3, n=32 | b=2, n=7 | b=0, n=5",
     "x: $[b, 5, n]; row: $[n]; column: $[5, 1]; each: $[b, 1, 1]; one: $",
     "add(x, row); mul(x, column); sub(each, x); add(mul(row, column), each); add(x, one);"
     "expand(column, [b, 5, n])"},
    {"views", "i8 bf16 f32", EXACT, TYPICAL, "b=3, n=16 | b=1, n=5",
     "x: $[b, n, 24]; t = transpose(x, axes=[1, 2])",
     "t; permute(reshape(x, [b, n, 3, 8]), axes=[0, 2, 1, 3]); reshape(t, [-1]);"
     "slice(x, axis=2, start=8, stop=16); slice(x, axis=2, start=1, stop=end, step=3);"
     "slice(x, axis=1, start=-1, stop=end, step=-1); slice(t, axis=2, start=n / 2, stop=end);"
     "add(reshape(t, [b, n, 24]), x); slice(x, axis=2, start=3, stop=3)"},
    {"assembly", "u8 bf16 f32", EXACT, TYPICAL, "n=8, m=16 | n=3, m=0",
     "x: $[4, n]; y: $[4, m]; z: $[2, n]",
     "concat(x, y, neg(x), axis=1); concat(z, x, axis=0); pad(x, axis=1, before=2, after=m, data=9);"
     "pad(x, axis=0, before=-1, after=2, data=1);"
     "concat(neg(slice(x, axis=1, start=n / 2, stop=end)), slice(x, axis=1, start=0, stop=n / 2), axis=1);"
     "slice(pad(x, axis=1, before=1, after=0, data=3), axis=1, start=-1, stop=end, step=-1);"
     "slice(reshape(transpose(x, axes=[0, 1]), [-1]), axis=0, start=-1, stop=end, step=-1);"
     "concat(z, z, z, z, z, z, z, z, z, z, z, z, z, z, z, z, z, x, z, axis=0)"},

    {"rotary embeddings", "bf16 f32", EXACT, TYPICAL, "n=5",
     "x: $[n, 3, 32]; c: $[n, 1, 32]; s: $[n, 1, 32]; y: $[n, 8]; wide: $[70, 45];"
     "turned = concat(neg(slice(x, axis=2, start=16, stop=end)), slice(x, axis=2, start=0, stop=16), axis=2)",
     "add(mul(x, c), mul(turned, s)); concat(y, neg(y), abs(y), axis=1); neg(transpose(wide, axes=[0, 1]))"},

    /* ---- Reductions ----------------------------------------------------------------------- */

    {"integer reductions", "u8 i32 i64", EXACT, TYPICAL, "b=3, n=48 | b=2, n=301",
     "x: $[b, 5, n]",
     "sum(x, axes=2); sum(x, axes=0); sum(x, axes=[0, 2], keep); sum(x); max(x, axes=1);"
     "min(x, axes=2); argmax(x, axis=2); argmax(x, axis=0); any(gt(x, 98), axes=2);"
     "all(x, axes=2); cumsum(x, axis=2); cumsum(x, axis=1)"},
    {"extremes", "f16 f32 f64", EXACT, AWKWARD, "n=5 | n=64",
     "x: $[67, n]",
     "add(max(x, axes=1), 0); add(min(x, axes=1), 0); add(max(x, axes=0), 0); argmax(x, axis=1)"},
    {"float reductions", "f16 bf16 f32 f64", ONE_ROUNDING, TYPICAL, "b=7, n=64 | b=5, n=301",
     "x: $[b, 3, n]",
     "sum(x, axes=2); mean(x, axes=[0, 1]); sum(abs(x)); norm(x, axes=2); cumsum(x, axis=2);"
     "softmax(x, axis=2); softmax(x, axis=1); log_softmax(x, axis=2)"},
    {"rows of every length", "bf16 f32", ONE_ROUNDING, TYPICAL,
     "b=9, n=1 | b=130, n=2 | b=5, n=31 | b=5, n=256 | b=3, n=520 | b=2, n=8192 | b=2, n=8193 | "
     "b=1, n=40000",
     "x: $[b, n]",
     "softmax(x, axis=1); rms_norm(x, eps=1e-5)"},
    {"rows of fixed length", "bf16", ONE_ROUNDING, TYPICAL, "b=3",
     "p: $[b, 1]; q: $[b, 6]; r: $[b, 384]; s: $[b, 1001]; t: $[b, 14336]; u: $[b, 50257]",
     "softmax(p, axis=1); softmax(q, axis=1); layer_norm(r, eps=1e-5); softmax(s, axis=1);"
     "layer_norm(t, eps=1e-5); log_softmax(u, axis=1)"},
    {"long sums", "f32", ONE_ROUNDING, TYPICAL, "n=1000000",
     "x: $[n]; y = add(x, 10)",
     "sum(y); mean(y); norm(y); sum(reshape(y, [-1, 2]), axes=0); cumsum(y, axis=0)"},
    {"reductions down columns", "i32", EXACT, TYPICAL, "n=700, m=32 | n=1, m=33 | n=0, m=8",
     "x: $[2, n, m]; y: $[40000, 12]; odd: $[2500, 3, 7]; z: $[n, 64]; list: i64[n]; rows: $[n, 64]",
     "sum(x, axes=1); sum(mul(x, x), axes=[0, 1]); max(y, axes=0); sum(y); min(reshape(y, [3, -1]), axes=1);"
     "sum(odd, axes=0); max(odd, axes=0); cumsum(z, axis=0); any(eq(z, 7), axes=0); argmax(y, axis=0); index_add(z, list, rows, axis=0);"
     "sum(transpose(z, axes=[0, 1]), axes=1); sum(sub(z, sum(z, axes=0, keep)), axes=0)"},
    {"rankings", "u8 i64 f16 f32", EXACT, AWKWARD, "n=40 | n=5",
     "x: $[9, n]",
     "topk(x, axis=1, value=5); topk_indices(x, axis=1, value=5); topk_indices(x, axis=1, value=n);"
     "topk_indices(x, axis=0, value=1); topk(x, axis=0, value=4); topk(x, axis=1, value=n - 5)"},
    {"sorting", "u8 bf16 f32 i64", EXACT, AWKWARD, "n=70 | n=0",
     "x: $[3, n]",
     "sort(x, axis=1); sort_indices(x, axis=1, descending); argsort(x, axis=1); argsort(x, axis=0)"},
    {"medians", "u8 bf16 f32", EXACT, AWKWARD, "n=70 | n=1",
     "x: $[3, n]", "median(x, axis=1); median_indices(x, axis=1); median_indices(x, axis=0, keep)"},
    {"histograms", "f32 i32", EXACT, TYPICAL, "n=700, m=7 | n=0, m=5",
     "x: $[n]; i: i64[n]; bins: u8[m]; bin = mod(i, 5)",
     "histc(x, value=m, low=-1, high=2); histc(x, value=4, i64); bincount(bin, value=m);"
     "bincount(bin, round(x), value=5, $)"},
    {"a value with no bin", "i32", REFUSED, TYPICAL, "n=5",
     "x: $[n]",
     "bincount(full($[n], data=-1), value=4)"},
    {"empty reductions", "f32 i32", EXACT, TYPICAL, "b=3, n=0 | b=0, n=0",
     "x: $[b, n]; e: $[2, 0]",
     "sum(x, axes=1); sum(x); any(x, axes=1); all(x, axes=1); cumsum(x, axis=1); sum(e, axes=1)"},
    {"norms", "f16 bf16 f32 f64", ONE_ROUNDING, TYPICAL, "b=2, n=40 | b=1, n=3",
     "x: $[b, 6, n]; w: $[n]; c: $[n]; g: $[6]; h: f32[6]; m: f32[6]; v: f32[6]",
     "layer_norm(x, w, c, eps=1e-5); layer_norm(x, none, c, eps=0.1); rms_norm(x, w, eps=1e-6);"
     "group_norm(x, g, g, groups=3, eps=1e-5); batch_norm(x, m, v, h, h, eps=1e-5)"},
    {"a norm's statistic, and its gradients' sums", "f32", ONE_ROUNDING, TYPICAL, "n=300 | n=1",
     "x: $[n, 40]; g: $[n, 40]; r = rsqrt(mean(mul(x, x), axes=1, keep)); y = mul(x, r);"
     "w = sum(abs(mul(g, x)), axes=0); b = sum(abs(g), axes=0)",
     "y; r; w; b"},
    {"losses", "bf16 f32", ONE_ROUNDING, TYPICAL, "b=37",
     "x: $[b, 50]; y: $[b, 50]; classes: i64[b]; p: $[b, 50]; q: $[b, 50]; image: $[2, 5, b];"
     "pixels: i32[2, b]",
     "cross_entropy(x, classes); cross_entropy(x, classes, reduction=none, value=3);"
     "cross_entropy(x, p, reduction=sum); cross_entropy(image, pixels, value=2); mse_loss(x, y);"
     "mse_loss(x, y, reduction=none); binary_cross_entropy(p, q)"},

    /* ---- Contractions --------------------------------------------------------------------- */

    {"products", "f8e4m3 f16 bf16 f32 f64 i32", ONE_ROUNDING, TYPICAL, "b=2, n=19 | b=0, n=3",
     "x: $[b, n, 40]; w = param($[24, 40]); c = param($[24]); y: $[b, 40, 7]; v: $[40];"
     "s: $[3, 4]; t: $[4, 2]",
     "linear(x, w, c); matmul(x, y); matmul(w, y); matmul(x, v); matmul(v, y); matmul(s, t);"
     "matmul(x, transpose(x, axes=[1, 2])); matmul(transpose(x, axes=[1, 2]), x);"
     "matmul(slice(x, axis=2, start=8, stop=32), w); matmul(slice(x, axis=2, start=0, stop=end, step=2), slice(y, axis=1, start=20, stop=end))"},
    {"products by large weights", "f16 bf16 f32", ONE_ROUNDING, TYPICAL, "n=3 | n=3 | n=3 | n=1 | n=0",
     "x: $[n, 600]; w = param($[530, 600]); t = param($[600, 40]); v: $[1, 600]; c = param($[530])",
     "linear(x, w, c); matmul(x, t); linear(neg(v), w, c); matmul(v, t); matmul(w, reshape(v, [600]));"
     "matmul(transpose(t, axes=[0, 1]), reshape(v, [600, 1]))"},
    {"products of awkward sizes", "bf16 f32", ONE_ROUNDING, TYPICAL, "m=13, k=1601, n=69 | m=2, k=333, n=31 | m=2, k=33, n=17",
     "a: $[m, k]; b: $[k, n]; at: $[k, m]; bt: $[n, k]",
     "matmul(a, b, f32); linear(a, bt); matmul(transpose(at, axes=[0, 1]), b)"},
    {"products of nothing", "f32", EXACT, TYPICAL, "k=0",
     "x: $[40, k]; w: $[50, k]; c: $[50]",
     "linear(x, w, c)"},
    {"products that widen", "f16 bf16 i8", ONE_ROUNDING, TYPICAL, NULL,
     "x: $[16, 40]; y: $[40, 24]",
     "matmul(x, y, f32); matmul(x, y, f64)"},
    {"attention", "f16 bf16 f32", ONE_ROUNDING, TYPICAL, "b=2, n=9, m=17 | b=1, n=1, m=1",
     "q: $[b, 4, n, 16]; k: $[b, 2, m, 16]; v: $[b, 2, m, 8]; seen: bool[b, 1, n, m];"
     "bias: $[n, m]",
     "attention(q, q, q); attention(q, k, v, causal, scale=0.3); attention(q, k, v, seen);"
     "attention(q, k, v, bias)"},
    {"attention in blocks", "bf16 f32", ONE_ROUNDING, TYPICAL, "n=530, m=140 | n=0, m=3 | n=3, m=0",
     "rows: $[1, n, 4, 8]; q = transpose(rows, axes=[1, 2]); k: $[1, 2, m, 8]; v: $[1, 2, m, 8];"
     "seen: bool[n, m]",
     "attention(q, q, q, causal); attention(q, k, neg(v), causal); attention(q, k, v, not(seen))"},
    {"attention in blocks of the batch", "f32", ONE_ROUNDING, TYPICAL, "b=3, m=2100 | b=2, m=5",
     "q: $[b, 4, 100, 2]; k: $[b, 1, m, 2]; seen: bool[b, 1, 1, m]; long: $[b, 1, 130, 2]",
     "attention(q, k, k, seen); attention(long, k, k, causal)"},
    {"windows", "bf16 f32", ONE_ROUNDING, TYPICAL, "b=5, n=11",
     "signal: $[b, 4, n]; image: $[b, 4, n, 9]; volume: $[1, 2, 5, 4, 3]; k1: $[6, 4, 3];"
     "k2: $[6, 2, 3, 2]; k3: $[3, 2, 2, 2, 2]; c: $[6]",
     "conv(reshape(volume, [4, 30]), k1); conv(signal, k1, c, stride=2, padding=2, dilation=2);"
     "conv(image, k2, c, stride=[2, 1], padding=[1, 0], groups=2); conv(volume, k3, dilation=[2, 1, 1]);"
     "pool(image, window=[3, 3], stride=[2, 2], padding=[1, 1]); pool(signal, window=2, reduction=min);"
     "pool(image, window=[3, 3], stride=[2, 2], padding=[1, 1], reduction=mean)"},
    {"weights' gradients", "bf16 f32", ONE_ROUNDING, TYPICAL, "b=2, n=5 | b=0, n=3",
     "signal: $[b, 4, n]; dy: $[b, 6, n]; image: $[b, 4, 7, 4]; dz: $[b, 6, 4, 3]",
     "conv_weight_gradient(signal, dy, size=[3], padding=2, dilation=2);"
     "conv_weight_gradient(image, dz, size=[3, 2], stride=[2, 1], padding=[1, 0], groups=2)"},
    {"transposed convolutions", "bf16 f32", ONE_ROUNDING, TYPICAL, "b=2, n=5 | b=1, n=1",
     "signal: $[b, 4, n]; image: $[b, 4, n, 3]; k1: $[4, 3, 4]; k2: $[4, 3, 3, 2]; c: $[6]",
     "conv_transpose(signal, k1, c, stride=4, dilation=2, padding=1, groups=2);"
     "conv_transpose(image, k2, stride=[2, 3], padding=[1, 0], output_padding=1)"},
    {"resampling", "bf16 f32", ONE_ROUNDING, TYPICAL, "c=3, n=11, m=4 | c=2, n=2, m=7",
     "x: $[2, c, n, 6]; g: f32[c]; rows: u8[m]",
     "interpolate(x, scale_factor=[1.5, 2]); interpolate(x, size=[m, 9], mode=3, align_corners);"
     "interpolate(x, size=[m], mode=2, antialias); adaptive_pool(x, size=[m, 4], reduction=mean);"
     "adaptive_pool(x, size=[3]); instance_norm(x, g, g, eps=1e-3)"},

    /* ---- Indexing ------------------------------------------------------------------------- */

    {"gathers", "u8 bf16 f64", EXACT, TYPICAL, "n=9 | n=0",
     "table: $[20, 48]; ids: i32[2, n]; list: i64[n]; each: i64[20, n]; small: u8[n]",
     "embedding(table, ids); embedding(neg(table), small); index_select(table, list, axis=1);"
     "gather(table, each, axis=1); index_select(table, sub(list, 48), axis=1);"
     "max(embedding(table, ids), axes=2)"},
    {"scatters", "i16 f32", EXACT, TYPICAL, "n=9 | n=0",
     "x: $[6, 8]; each: i64[6, n]; values: $[6, n]; list: i32[n]; rows: $[n, 8]; start: i64;"
     "update: $[6, 3]; mask: bool[6]; row: $[8]; whole = round(x)",
     "scatter(x, each, values, axis=1); scatter_add(whole, each, round(values), axis=1);"
     "index_add(whole, list, round(rows), axis=0); index_put(x, list, rows); index_put(x, mask, row);"
     "update_slice(x, start, update, axis=1); x; neg(scatter(neg(x), each, values, axis=1));"
     "index_put(x, lt(arange(i64[6]), 4), slice(x, axis=0, start=2, stop=6))"},
    {"updates at known places", "bf16", EXACT, TYPICAL, "n=3 | n=0 | n=9",
     "x: $[9, 12]; u: $[n, 12]; v: $[9, 5]",
     "update_slice(x, i64(0), u, axis=0); update_slice(x, i64(7), v, axis=1)"},
    {"an index past the end", "f32", REFUSED, TYPICAL, NULL,
     "x: $[5, 8]; i: i32[3]", "embedding(x, add(abs(i), 5))"},
    {"an index before the start", "f32", REFUSED, TYPICAL, NULL,
     "x: $[5, 8]; s: $[5, 1]", "scatter(x, full(i64[5, 1], data=-9), s, axis=1)"},
    {"an index into nothing", "f32", REFUSED, TYPICAL, "n=0",
     "x: $[n, 8]", "embedding(x, full(i64[3], data=0))"},
    {"a class past the end", "f32", REFUSED, TYPICAL, NULL,
     "x: $[3, 8]", "cross_entropy(x, full(i64[3], data=8))"},
    {"an update that does not fit", "f32", REFUSED, TYPICAL, NULL,
     "x: $[8]; u: $[3]", "update_slice(x, i64(6), u, axis=0)"},
    {"a mask that selects too few", "f32", REFUSED, TYPICAL, NULL,
     "x: $[8]; u: $[3]", "index_put(x, lt(arange(i64[8]), 2), u)"},
    {"an integer division by zero", "i32", REFUSED, TYPICAL, NULL,
     "x: $[8]", "floor_div(x, sub(x, x))"},
    {"assertions that hold", "i32", EXACT, TYPICAL, "n=3 | n=0",
     "x: $[n, 8]; w = param($[4]); y = abs(x); assert(ge(y, x), \"a\"); assert(eq(w, w), \"b\")",
     "neg(y)"},
    {"an assertion that fails", "i32", REFUSED, TYPICAL, NULL,
     "x: $[8]; assert(lt(arange(i64[8]), 7), \"not the last\")", "x"},
    {"sizes that do not broadcast", "f32", REFUSED, TYPICAL, "n=3, m=4",
     "x: $[n]; y: $[m]", "add(x, y)"},

    /* ---- Control flow and state ----------------------------------------------------------- */

    {"branches", "bf16", EXACT, TYPICAL, "n=3 | n=8 | n=4 | n=9 | n=2 | n=7",
     "x: $[n, 4]; c: bool; before = mul(x, x);"
     "if(c); a = neg(before); output(a, \"only if\");"
     "else; if(size(bool, value=4 < n)); p = abs(x); else; end_if; b = merge(p, before); end_if;"
     "y = merge(a, b)",
     "y; add(y, before)"},
    {"loops", "i32 f32", EXACT, TYPICAL, "n=5 | n=0 | n=1",
     "x: $[n, 3]; step = abs(x); a = carry(x); b = carry(step);"
     "loop(value=i); seen = neg(a); while(size(bool, value=i < n));"
     "output(add(a, size($, value=i)), \"last\");"
     "row = index_select(x, size(i64[1], value=i), axis=0); c = add(add(a, step), row);"
     "next(a, b); next(b, c); end_loop",
     "a; b; seen"},
    {"loops on values", "i64", EXACT, TYPICAL, "n=4 | n=6",
     "x: $[n]; zero = $(0); a = carry(add(abs(x), 1)); total = carry(zero);"
     "loop; while(lt(max(a), 5000));"
     "inner = carry(total); loop(value=j); while(size(bool, value=j < 3));"
     "next(inner, add(inner, sum(a))); end_loop;"
     "next(a, mul(a, 3)); next(total, inner); end_loop",
     "a; total"},
    {"state", "bf16 i32", EXACT, TYPICAL, "n=5 | n=5 | n=5 | n=5",
     "x: $[n]; c: bool; a = state($[n]); b = state($[n]); k = state($[]);"
     "set_state(b, \"a\"); set_state(add(a, x), \"b\"); if(c); set_state(add(k, 1), \"k\"); else; end_if",
     "a; b; k"},
    {"state in place", "bf16 f32", EXACT, TYPICAL, "n=3 | n=1 | n=1 | n=1 | n=1 | n=2",
     "x: $[3, n, 16]; start: i64; list: i64[n]; g: $[40]; place = mod(start, 5);"
     "cache = update_slice(state($[3, 9, 16], \"k\"), place, neg(x), axis=1); set_state(cache, \"k\");"
     "once = update_slice(state($[3, 9, 16], \"v\"), place, x, axis=1);"
     "twice = update_slice(once, size(i64, value=9 - n), abs(x), axis=1); set_state(twice, \"v\");"
     "table = index_put(state($[7, 3, 16], \"t\"), mod(list, 7), transpose(x, axes=[0, 1]));"
     "set_state(table, \"t\"); set_state(table, \"copy\"); copy = state($[7, 3, 16]);"
     "old = state($[3, 9, 16]); set_state(update_slice(old, place, x, axis=1), \"old\");"
     "m = state($[40]); p = state($[40]); r = state($[40]); mean = add(mul(m, 0.5), g);"
     "set_state(mean, \"m\"); set_state(sub(p, mul(mean, m)), \"p\");"
     "set_state(add(slice(r, axis=0, start=-1, stop=end, step=-1), g), \"r\")",
     "cache; max(twice, axes=0); table; copy; neg(old); mean; neg(p); neg(r)"},
    {"work on parameters alone", "bf16", EXACT, TYPICAL, "n=2 | n=5",
     "x: $[n, 8]; w = param($[8, 8]); folded = max(mul(transpose(w, axes=[0, 1]), w), axes=1)",
     "add(x, folded); folded; w"},
    {0},
};
// clang-format on
