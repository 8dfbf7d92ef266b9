/* A Llama decoder with a KV cache. As it stands it is HuggingFaceTB/SmolLM2-135M, and reads that
 * checkpoint as it is published. -D sets each size below, such as -DLAYERS=80.
 *
 * One graph serves the prompt and every token after it. A run takes:
 *
 *   input_ids  the new tokens: the whole prompt at first, and then one at a time
 *   position   how many tokens the cache holds already; 0 starts a new text
 *   window     a size: how much of the cache attention reads, at least position + length
 *
 * Whatever the window holds beyond the new tokens is masked, so a caller may round it up and keep
 * every size the same from one token to the next. generate.c does so.
 */
#include <dtypec/model.h>

#ifndef STORED
#define STORED DT_BF16 /* what the checkpoint holds */
#endif
#ifndef VOCABULARY
#define VOCABULARY 49152
#endif
#ifndef LAYERS
#define LAYERS 30
#endif
#ifndef WIDTH
#define WIDTH 576
#endif
#ifndef INNER_WIDTH
#define INNER_WIDTH 1536
#endif
#ifndef HEADS
#define HEADS 9
#endif
#ifndef KV_HEADS
#define KV_HEADS 3
#endif
#ifndef ROPE_BASE
#define ROPE_BASE 100000.0
#endif
#ifndef EPSILON
#define EPSILON 1e-5
#endif
#ifndef TIED
#define TIED 1 /* the embedding table is also the output layer */
#endif
#ifndef BATCH
#define BATCH 1
#endif
#ifndef CAPACITY
#define CAPACITY 1024 /* of the cache, in tokens */
#endif

enum { DEPTH = WIDTH / HEADS };

/* Where the new tokens stand. Every layer shares it. */
typedef struct {
    dt_tensor start;    /* the first one's place in the cache */
    dt_tensor cos, sin; /* [length, DEPTH] */
    dt_tensor visible;  /* [length, window] */
} Placement;

static dt_dtype model_dtype(void) {
    return dt_choice("dtype", DT_F32, DT_BF16, DT_F16);
}

/* An f32 model may halve its cache. The flag means nothing to the others, so they never ask. */
static dt_dtype cache_dtype(void) {
    return model_dtype() == DT_F32 && dt_flag("bf16_cache") ? DT_BF16 : model_dtype();
}

/* A weight in the dtype that the model computes in, as after PyTorch's model.to(dtype). */
static dt_tensor weight(const char *module, dt_ints shape) {
    return dt_cast(dt_param(dt_name("%s.weight", module), STORED, shape), model_dtype());
}

static dt_tensor linear(const char *module, dt_tensor x, int64_t width) {
    return dt_linear(x, weight(module, dt_shape(width, dt_size(x, -1))), DT_NONE);
}

/* Llama rounds the normalised row before it applies the weight. */
static dt_tensor rms_norm(const char *module, dt_tensor x) {
    return dt_mul(weight(module, dt_shape(WIDTH)), dt_rms_norm(x, DT_NONE, EPSILON));
}

/* The angles are f32 in every configuration: bf16 cannot count past 256. */
static Placement place(dt_tensor start, int64_t length, int64_t window) {
    dt_tensor positions = dt_add(dt_arange(DT_I64, length), start);
    positions = dt_reshape(positions, dt_shape(length, 1));

    dt_tensor exponents = dt_div(dt_arange(DT_F32, DEPTH / 2), dt_int(DEPTH / 2));
    dt_tensor frequencies = dt_reciprocal(dt_pow(dt_float(ROPE_BASE), exponents));
    dt_tensor angles = dt_mul(dt_cast(positions, DT_F32), frequencies);
    angles = dt_concat(dt_list(angles, angles), -1);

    return (Placement){
        .start = start,
        .cos = dt_cast(dt_cos(angles), model_dtype()),
        .sin = dt_cast(dt_sin(angles), model_dtype()),
        .visible = dt_le(dt_arange(DT_I64, window), positions),
    };
}

static dt_tensor rotate(dt_tensor x, const Placement *at) {
    dt_tensor first = dt_slice(x, .axis = -1, .stop = DEPTH / 2);
    dt_tensor second = dt_slice(x, .axis = -1, .start = DEPTH / 2, .stop = DT_END);
    dt_tensor turned = dt_concat(dt_list(dt_neg(second), first), -1);
    return dt_add(dt_mul(x, at->cos), dt_mul(turned, at->sin));
}

/* Projects [BATCH, length, WIDTH] to [BATCH, count, length, DEPTH]. */
static dt_tensor heads(const char *module, dt_tensor x, int64_t count) {
    dt_ints split = dt_shape(BATCH, dt_size(x, 1), count, DEPTH);
    return dt_transpose(dt_reshape(linear(module, x, count * DEPTH), split), 1, 2);
}

/* Adds the new keys or values to a cache, and returns its window. Nothing else reads the old
 * state, so the runtime writes in place. */
static dt_tensor remember(const char *name, dt_tensor x, const Placement *at) {
    dt_tensor cache = dt_state(name, cache_dtype(), dt_shape(BATCH, KV_HEADS, CAPACITY, DEPTH));
    cache = dt_update_slice(cache, 2, at->start, dt_cast(x, cache_dtype()));
    dt_set_state(name, cache);
    return dt_cast(dt_slice(cache, .axis = 2, .stop = dt_size(at->visible, 1)), model_dtype());
}

static dt_tensor attention(const char *module, dt_tensor x, const Placement *at) {
    dt_tensor q = rotate(heads(dt_name("%s.q_proj", module), x, HEADS), at);
    dt_tensor k = rotate(heads(dt_name("%s.k_proj", module), x, KV_HEADS), at);
    dt_tensor v = heads(dt_name("%s.v_proj", module), x, KV_HEADS);
    k = remember(dt_name("%s.keys", module), k, at);
    v = remember(dt_name("%s.values", module), v, at);

    dt_tensor mixed = dt_attention(q, k, v, .mask = at->visible);
    mixed = dt_reshape(dt_transpose(mixed, 1, 2), dt_shape_of(x));
    return linear(dt_name("%s.o_proj", module), mixed, WIDTH);
}

static dt_tensor feed_forward(const char *module, dt_tensor x) {
    dt_tensor gate = linear(dt_name("%s.gate_proj", module), x, INNER_WIDTH);
    dt_tensor up = linear(dt_name("%s.up_proj", module), x, INNER_WIDTH);
    return linear(dt_name("%s.down_proj", module), dt_mul(dt_silu(gate), up), WIDTH);
}

static dt_tensor decoder_layer(const char *layer, dt_tensor x, const Placement *at) {
    dt_scope_begin(layer);
    dt_tensor normed = rms_norm(dt_name("%s.input_layernorm", layer), x);
    x = dt_add(x, attention(dt_name("%s.self_attn", layer), normed, at));
    normed = rms_norm(dt_name("%s.post_attention_layernorm", layer), x);
    x = dt_add(x, feed_forward(dt_name("%s.mlp", layer), normed));
    dt_scope_end();
    return x;
}

DT_GRAPH(llama, DT_TORCH) {
    int64_t length = dt_dim_range("length", 1, CAPACITY);
    int64_t window = dt_dim_range("window", 1, CAPACITY);
    dt_tensor ids = dt_input("input_ids", DT_I64, dt_shape(BATCH, length));
    Placement at = place(dt_input("position", DT_I64, DT_SCALAR), length, window);

    dt_tensor tokens = weight("model.embed_tokens", dt_shape(VOCABULARY, WIDTH));
    dt_tensor x = dt_embedding(tokens, ids);
    for (int i = 0; i < LAYERS; i++)
        x = decoder_layer(dt_name("model.layers.%d", i), x, &at);

    /* Scoring a text needs the logits at every position; continuing it needs only the last. */
    if (!dt_flag("all_logits"))
        x = dt_slice(x, .axis = 1, .start = length - 1, .stop = length);
    dt_tensor head = TIED ? tokens : weight("lm_head", dt_shape(VOCABULARY, WIDTH));
    dt_tensor logits = dt_linear(rms_norm("model.norm", x), head, DT_NONE);
    dt_output("logits", logits);
    dt_output("next_ids", dt_argmax(logits, -1, false));
}
