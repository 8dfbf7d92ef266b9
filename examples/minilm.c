/* sentence-transformers/all-MiniLM-L6-v2: a six-layer BERT that turns a sentence into a unit
 * vector. It reads the Hugging Face checkpoint as it is published; see README.md beside this file.
 *
 *     dtypec run examples/minilm.c --weights all-MiniLM-L6-v2 --set dtype=f32 \
 *         --inputs tokens.safetensors --outputs embeddings.safetensors
 */
#include <dtypec/model.h>

/* What the checkpoint holds. For one that was saved in bf16, pass -DSTORED=DT_BF16. */
#ifndef STORED
#define STORED DT_F32
#endif

enum {
    VOCABULARY = 30522,
    POSITIONS = 512,
    TOKEN_TYPES = 2,
    LAYERS = 6,
    WIDTH = 384,
    HEADS = 12,
    INNER_WIDTH = 1536,
};

/* A parameter in the dtype that the model computes in, as after PyTorch's model.to(dtype). */
static dt_tensor parameter(const char *module, const char *name, dt_ints shape) {
    dt_tensor stored = dt_param(dt_name("%s.%s", module, name), STORED, shape);
    return dt_cast(stored, dt_choice("dtype", DT_F32, DT_BF16, DT_F16));
}

static dt_tensor embedding(const char *module, dt_tensor ids, int64_t rows) {
    return dt_embedding(parameter(module, "weight", dt_shape(rows, WIDTH)), ids);
}

static dt_tensor linear(const char *module, dt_tensor x, int64_t width) {
    dt_tensor weight = parameter(module, "weight", dt_shape(width, dt_size(x, -1)));
    return dt_linear(x, weight, parameter(module, "bias", dt_shape(width)));
}

static dt_tensor layer_norm(const char *module, dt_tensor x) {
    dt_tensor weight = parameter(module, "weight", dt_shape(WIDTH));
    return dt_layer_norm(x, weight, parameter(module, "bias", dt_shape(WIDTH)), 1e-12);
}

static dt_tensor embed(dt_tensor ids, dt_tensor types) {
    dt_tensor positions = dt_arange(DT_I64, dt_size(ids, 1));
    dt_tensor x = embedding("embeddings.word_embeddings", ids, VOCABULARY);
    x = dt_add(x, embedding("embeddings.token_type_embeddings", types, TOKEN_TYPES));
    x = dt_add(x, embedding("embeddings.position_embeddings", positions, POSITIONS));
    return layer_norm("embeddings.LayerNorm", x);
}

/* Projects [batch, length, WIDTH] to [batch, HEADS, length, depth]. */
static dt_tensor heads(const char *module, dt_tensor x) {
    dt_ints split = dt_shape(dt_size(x, 0), dt_size(x, 1), HEADS, WIDTH / HEADS);
    return dt_transpose(dt_reshape(linear(module, x, WIDTH), split), 1, 2);
}

static dt_tensor self_attention(const char *module, dt_tensor x, dt_tensor visible) {
    dt_tensor q = heads(dt_name("%s.query", module), x);
    dt_tensor k = heads(dt_name("%s.key", module), x);
    dt_tensor v = heads(dt_name("%s.value", module), x);
    dt_tensor mixed = dt_attention(q, k, v, .mask = visible);
    return dt_reshape(dt_transpose(mixed, 1, 2), dt_shape_of(x));
}

/* How both halves of a layer end: project, add the half's input, normalise. */
static dt_tensor add_and_norm(const char *module, dt_tensor x, dt_tensor residual) {
    x = linear(dt_name("%s.dense", module), x, WIDTH);
    return layer_norm(dt_name("%s.LayerNorm", module), dt_add(x, residual));
}

static dt_tensor encoder_layer(const char *layer, dt_tensor x, dt_tensor visible) {
    dt_scope_begin(layer);
    dt_tensor attended = self_attention(dt_name("%s.attention.self", layer), x, visible);
    x = add_and_norm(dt_name("%s.attention.output", layer), attended, x);
    dt_tensor inner = dt_gelu(linear(dt_name("%s.intermediate.dense", layer), x, INNER_WIDTH));
    x = add_and_norm(dt_name("%s.output", layer), inner, x);
    dt_scope_end();
    return x;
}

/* The mean of a sentence's own tokens, scaled to length 1. It is f32 in every configuration:
 * bf16 cannot count past 256. */
static dt_tensor pool(dt_tensor hidden, dt_tensor mask) {
    dt_ints per_token = dt_shape(dt_size(mask, 0), dt_size(mask, 1), 1);
    dt_tensor weights = dt_reshape(dt_cast(mask, DT_F32), per_token);
    dt_tensor total = dt_sum(dt_mul(dt_cast(hidden, DT_F32), weights), dt_axes(1), false);
    dt_tensor count = dt_sum(weights, dt_axes(1), false);
    dt_tensor mean = dt_div(total, dt_clamp(count, dt_float(1e-9), DT_NONE));
    return dt_div(mean, dt_clamp(dt_norm(mean, dt_axes(1), true), dt_float(1e-12), DT_NONE));
}

DT_GRAPH(minilm, DT_TORCH) {
    int64_t batch = dt_dim("batch"), length = dt_dim_range("length", 1, POSITIONS);
    dt_tensor ids = dt_input("input_ids", DT_I64, dt_shape(batch, length));
    dt_tensor types = dt_input("token_type_ids", DT_I64, dt_shape(batch, length));
    dt_tensor mask = dt_input("attention_mask", DT_I64, dt_shape(batch, length));

    dt_tensor visible = dt_reshape(dt_cast(mask, DT_BOOL), dt_shape(batch, 1, 1, length));
    dt_tensor x = embed(ids, types);
    for (int i = 0; i < LAYERS; i++)
        x = encoder_layer(dt_name("encoder.layer.%d", i), x, visible);
    dt_output("last_hidden_state", x);
    dt_output("sentence_embedding", pool(x, mask));
}
