/* A probe's operands are laid out as the fast path reads them, so that it has no other kernel to
 * compile.
 *
 * GEMMs and convolutions get numbers with so few bits that every sum is exact in f32, in any order.
 * The fast path and the fallback must then agree bit for bit, which exposes TF32, a 16-bit
 * accumulator or a second rounding. */
#include "runtime/probes/probe.h"

#include <math.h>

#include "base/hash.h"
#include "codegen/ir/attention.h"
#include "codegen/schedule/cuda_decoding.h"

enum {
    FEW_QUERIES = 16, /* up to which attention has a kernel for decoding */
    LARGEST_GROUP = 16,
    DECODING_LINKS = 4, /* enough launches for a run to be captured and replayed */
};

/* ---- Which probes ------------------------------------------------------------------------- */

const char *probe_name(Arena *arena, const Probe *probe) {
    Text name = {arena};
    text_put(&name, dtype_name(probe->dtype));
    if (probe->feature == FEATURE_CONVOLUTION)
        text_format(&name, "%s%s", probe->is_volume ? ", 3-D" : "",
                    probe->is_grouped ? ", grouped" : "");
    if (probe->feature != FEATURE_ATTENTION)
        return name.bytes;
    if (probe->key_dtype != probe->dtype)
        text_format(&name, " with %s keys", dtype_name(probe->key_dtype));
    text_format(&name, ", depth %d", probe->depth);
    if (probe->value_depth != probe->depth)
        text_format(&name, " and %d", probe->value_depth);
    text_put(&name, probe->has_few_queries ? ", decoding" : ", prefill");
    return name.bytes;
}

bool probe_has_chain(const Probe *probe, Target target) {
    return target_has(target, FEATURE_DEPENDENT_LAUNCH) &&
           (probe->feature == FEATURE_ATTENTION || probe->feature == FEATURE_DECODING);
}

static void add_once(Arena *arena, Probes *probes, Probe new) {
    for (const Probe *old = probes->items; old && old < probes->items + probes->count; old++)
        if (old->feature == new.feature && old->dtype == new.dtype &&
            old->is_volume == new.is_volume && old->is_grouped == new.is_grouped &&
            old->key_dtype == new.key_dtype && old->depth == new.depth &&
            old->value_depth == new.value_depth && old->has_few_queries == new.has_few_queries)
            return;
    PUSH(arena, probes, new);
}

/* The size, if it is a constant from 1 to `most`. Else `otherwise`. */
static int constant_or(const Size *size, int most, int otherwise) {
    bool fits = size_is_constant(size) && size->constant >= 1 && size->constant <= most;
    return fits ? (int)size->constant : otherwise;
}

static void add_for_attention(Arena *arena, Probes *probes, SizePool *sizes, const Call *call) {
    const Strided *q = &call->operands[ATTENTION_Q], *k = &call->operands[ATTENTION_K],
                  *v = &call->operands[ATTENTION_V];
    const Size *heads = q->shape.sizes[AXIS_HEADS], *key_heads = k->shape.sizes[AXIS_HEADS];
    Probe probe = {FEATURE_ATTENTION, q->value->dtype, .key_dtype = k->value->dtype};
    probe.depth = constant_or(q->shape.sizes[AXIS_DEPTH], MAX_CUDA_DEPTH, 64);
    probe.value_depth = constant_or(v->shape.sizes[AXIS_DEPTH], MAX_CUDA_DEPTH, 64);
    probe.group = size_is_constant(key_heads) && key_heads->constant
                      ? constant_or(size_divide(sizes, heads, key_heads), LARGEST_GROUP, 1)
                      : 1;
    SizeRange queries = size_range(q->shape.sizes[AXIS_LENGTH]);
    probe.causal = ((const Attention *)call->attributes)->causal;
    if (queries.high > FEW_QUERIES)
        add_once(arena, probes, probe);
    probe.has_few_queries = true;
    probe.causal = false; /* or its one query would see one key */
    if (queries.low <= FEW_QUERIES)
        add_once(arena, probes, probe);
}

static void add_for_call(Arena *arena, Probes *probes, const Plan *plan, const Call *call) {
    const Strided *x = &call->operands[0];
    if (call->kind == CALL_GEMM && target_has(plan->target, FEATURE_GEMM_EPILOGUE))
        add_once(arena, probes, (Probe){FEATURE_GEMM_EPILOGUE, x->value->dtype});
    else if (call->kind == CALL_CONVOLUTION)
        add_once(arena, probes,
                 (Probe){FEATURE_CONVOLUTION, x->value->dtype, x->shape.rank == 2 + 3,
                         call->window.groups > 1});
    else if (call->kind == CALL_ATTENTION)
        add_for_attention(arena, probes, plan->graph->sizes, call);
}

Probes probes_for_plan(Arena *arena, const Plan *plan) {
    Probes probes = {0};
    for (int i = 0; i < plan->calls.count; i++)
        add_for_call(arena, &probes, plan, plan->calls.items[i]);
    for (int i = 0; i < plan->steps.count; i++) {
        const DecodingLaunch *decoding = plan->steps.items[i].decoding;
        if (decoding && decoding->gemm_count)
            add_once(arena, &probes,
                     (Probe){FEATURE_DECODING, decoding->gemms[0]->call->operands[1].value->dtype});
    }
    return probes;
}

Probes probes_for_target(Arena *arena, Target target) {
#define ATTENTION(type, size, few) \
    {FEATURE_ATTENTION,            \
     (type),                       \
     .key_dtype = (type),          \
     .depth = (size),              \
     .value_depth = (size),        \
     .has_few_queries = (few),     \
     .group = 2,                   \
     .causal = !(few)}
    // clang-format off
    static const Probe usual[] = {
        {FEATURE_GEMM_EPILOGUE, DT_F16}, {FEATURE_GEMM_EPILOGUE, DT_BF16},
        {FEATURE_GEMM_EPILOGUE, DT_F32}, {FEATURE_GEMM_EPILOGUE, DT_F64},
        {FEATURE_CONVOLUTION, DT_F16}, {FEATURE_CONVOLUTION, DT_BF16},
        {FEATURE_CONVOLUTION, DT_F32}, {FEATURE_CONVOLUTION, DT_F16, .is_grouped = true},
        {FEATURE_CONVOLUTION, DT_F16, .is_volume = true},
        ATTENTION(DT_F16, 64, false), ATTENTION(DT_F16, 64, true),
        ATTENTION(DT_BF16, 64, false), ATTENTION(DT_BF16, 64, true),
        ATTENTION(DT_BF16, 128, false), ATTENTION(DT_BF16, 128, true),
        ATTENTION(DT_F32, 64, false), ATTENTION(DT_F32, 64, true),
        {FEATURE_DECODING, DT_F16}, {FEATURE_DECODING, DT_BF16}, {FEATURE_DECODING, DT_F32},
    };
    // clang-format on
    Probes probes = {0};
    for (int i = 0; i < COUNT_OF(usual); i++)
        if (target_has(target, usual[i].feature) &&
            (usual[i].dtype != DT_BF16 || target_has(target, FEATURE_BF16_GEMM)))
            PUSH(arena, &probes, usual[i]);
    return probes;
}

/* ---- Their graphs ------------------------------------------------------------------------- */

typedef struct {
    ProbeGraph *made;
    const Probe *probe;
    int number;
    bool has_chain;
} Builder;

#define INTS(...) \
    ((Ints){COUNT_OF(((const int64_t[]){__VA_ARGS__})), (const int64_t[]){__VA_ARGS__}})
#define OPERANDS(...)                                                                          \
    .operand_count = COUNT_OF(((const Node *[]){__VA_ARGS__})), .operands = (const Node *[]) { \
        __VA_ARGS__                                                                            \
    }

static const Node *add(const Builder *builder, Node draft) {
    const Node *node;
    Error error;
    if (graph_add(builder->made->graph, &draft, &node, &error))
        bail(DTYPEC_BACKEND_ERROR, "a probe is malformed: %s", error.message);
    return node;
}

static const char *numbered(const Builder *builder, const char *name) {
    return arena_format(builder->made->graph->arena, "%s%d", name, builder->number);
}

/* An input or a parameter, of random multiples of 2 to the -`bits` from -1 to 1. */
static const Node *source(const Builder *builder, Op op, const char *name, DType dtype, Ints sizes,
                          int bits) {
    Graph *graph = builder->made->graph;
    Tensor tensor = {numbered(builder, name), dtype, sizes.count};
    Node draft = {op, dtype, {sizes.count}, .attributes.name = tensor.name};
    int64_t count = 1;
    for (int axis = 0; axis < sizes.count; axis++) {
        count *= tensor.shape[axis] = sizes.items[axis];
        draft.shape.sizes[axis] = size_constant(graph->sizes, sizes.items[axis]);
    }
    char *data = NEW_ARRAY(graph->arena, char, count *dtype_bytes(dtype));
    uint64_t random = hash_bytes(name, strlen(name));
    for (int64_t i = 0; i < count; i++) {
        random = hash_bytes(&random, sizeof random);
        dtype_store_real(dtype, data + i * dtype_bytes(dtype),
                         ldexp((double)(random >> (63 - bits)), -bits) - 1);
    }
    tensor.data = data;
    PUSH(graph->arena, &builder->made->tensors, tensor);
    return add(builder, draft);
}

static const Node *input(const Builder *builder, const char *name, Ints sizes, int bits) {
    return source(builder, OP_INPUT, name, builder->probe->dtype, sizes, bits);
}

static const Node *permute(const Builder *builder, const Node *x, Ints axes) {
    return add(builder, (Node){OP_PERMUTE, x->dtype, OPERANDS(x), .attributes.axes = axes});
}

static void output(const Builder *builder, const Node *x, Feature feature, double tolerance) {
    ProbeGraph *made = builder->made;
    const char *name = numbered(builder, made->output_count ? "second" : "first");
    add(builder, (Node){OP_OUTPUT, OPERANDS(x), .attributes.name = name});
    made->outputs[made->output_count++] = (struct ProbeOutput){name, feature, tolerance};
}

/* The two operands have 15 bits together, which leaves room for a sum of 512 terms. The left one
 * has more than TF32 keeps, if its dtype allows. */
static int left_bits(const Builder *builder) {
    return dtype_bytes(builder->probe->dtype) > 2 ? 13 : 7;
}

static int right_bits(const Builder *builder) {
    return dtype_bytes(builder->probe->dtype) > 2 ? 2 : 7;
}

/* For kernels that round in other places than the decomposition does. */
static double few_roundings(DType dtype) {
    return fmax(ldexp(1, 3 - dtype_traits(dtype)->precision), 1e-4);
}

static void add_gemms(const Builder *builder) {
    DType dtype = builder->probe->dtype;
    const Node *x = input(builder, "x", INTS(2, 24, 64), left_bits(builder));
    const Node *weight = input(builder, "weight", INTS(40, 64), right_bits(builder));
    const Node *bias = input(builder, "bias", INTS(40), right_bits(builder));
    const Node *batch = input(builder, "batch", INTS(2, 64, 16), right_bits(builder));
    output(builder, add(builder, (Node){OP_LINEAR, dtype, OPERANDS(x, weight, bias)}),
           FEATURE_GEMM_EPILOGUE, 0);
    output(builder, add(builder, (Node){OP_MATMUL, compute_dtype(dtype), OPERANDS(x, batch)}),
           FEATURE_GEMM_EPILOGUE, 0);
}

static void add_convolutions(const Builder *builder) {
    const Probe *probe = builder->probe;
    int groups = probe->is_grouped ? 2 : 1, channels = 16 / groups;
    bool is_volume = probe->is_volume;
    Ints from_end = is_volume ? INTS(0, 4, 1, 2, 3) : INTS(0, 3, 1, 2);
    Ints to_end = is_volume ? INTS(0, 2, 3, 4, 1) : INTS(0, 2, 3, 1);
    const Node *x = input(builder, "x", is_volume ? INTS(2, 3, 4, 5, 16) : INTS(2, 6, 7, 16),
                          left_bits(builder));
    const Node *weight =
        input(builder, "weight", is_volume ? INTS(32, 3, 3, 3, channels) : INTS(32, 3, 3, channels),
              right_bits(builder));
    const Node *bias = input(builder, "bias", INTS(32), right_bits(builder));
    x = permute(builder, x, from_end);
    weight = permute(builder, weight, from_end);
    Node draft = {OP_CONV, probe->dtype, OPERANDS(x, weight, bias),
                  .attributes = {.groups = groups, .padding = INTS(1)}};
    output(builder, permute(builder, add(builder, draft), to_end), FEATURE_CONVOLUTION, 0);
    draft.operand_count--; /* without a bias, cuDNN takes another call */
    output(builder, permute(builder, add(builder, draft), to_end), FEATURE_CONVOLUTION, 0);
}

static const Node *keys_or_values(const Builder *builder, const char *name, int count, int depth) {
    const Probe *probe = builder->probe;
    const Node *x = source(builder, OP_INPUT, name, probe->key_dtype, INTS(1, 1, count, depth), 7);
    return x->dtype == probe->dtype ? x : add(builder, (Node){OP_CAST, probe->dtype, OPERANDS(x)});
}

/* The lengths leave the last tile part empty, and when decoding they have the keys split. */
static void add_attention(const Builder *builder) {
    const Probe *probe = builder->probe;
    int queries = probe->has_few_queries ? 1 : 70, keys = probe->has_few_queries ? 300 : 100;
    const Node *q = input(builder, "q", INTS(1, queries, probe->group, probe->depth), 7);
    const Node *k = keys_or_values(builder, "k", keys, probe->depth);
    const Node *v = keys_or_values(builder, "v", keys, probe->value_depth);
    Ints swap = INTS(0, 2, 1, 3);
    Attributes how = {.causal = probe->causal, .scale = 6 / sqrt(probe->depth)}; /* peaked */
    for (int link = 0; link <= builder->has_chain; link++) {
        const Node *heads = permute(builder, q, swap);
        const Node *result = add(
            builder, (Node){OP_ATTENTION, probe->dtype, OPERANDS(heads, k, v), .attributes = how});
        result = permute(builder, result, swap);
        output(builder, result, link ? FEATURE_DEPENDENT_LAUNCH : FEATURE_ATTENTION,
               few_roundings(probe->dtype) * (link + 1));
        q = probe->depth == probe->value_depth ? result : q;
    }
}

/* A link is linear(rms_norm(x)), and all of them share one kernel. */
static void add_decoding(const Builder *builder) {
    DType dtype = builder->probe->dtype;
    const Node *x = input(builder, "x", INTS(3, 64), 7);
    const Node *weight = source(builder, OP_PARAM, "weight", dtype, INTS(64, 64), 7);
    for (int link = 1; link <= (builder->has_chain ? DECODING_LINKS : 1); link++) {
        x = add(builder, (Node){OP_RMS_NORM, dtype, OPERANDS(x), .attributes.eps = 1});
        x = add(builder, (Node){OP_LINEAR, dtype, OPERANDS(x, weight)});
        if (link == 1 || link == DECODING_LINKS)
            output(builder, x, link > 1 ? FEATURE_DEPENDENT_LAUNCH : FEATURE_DECODING,
                   few_roundings(dtype) * link);
    }
}

void probe_add(ProbeGraph *graph, const Probe *probe, int number, Target target) {
    static void (*const by_feature[FEATURE_COUNT])(const Builder *builder) = {
        [FEATURE_GEMM_EPILOGUE] = add_gemms,
        [FEATURE_CONVOLUTION] = add_convolutions,
        [FEATURE_ATTENTION] = add_attention,
        [FEATURE_DECODING] = add_decoding};
    graph->output_count = 0;
    by_feature[probe->feature](&(Builder){graph, probe, number, probe_has_chain(probe, target)});
}
