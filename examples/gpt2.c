/* openai-community/gpt2: the logits of the next token, at every position. It reads the Hugging
 * Face checkpoint as it is published; see README.md beside this file.
 *
 *     dtypec run examples/gpt2.c --weights gpt2 --set dtype=f32 \
 *         --inputs tokens.safetensors --outputs logits.safetensors
 *
 * Pad a batch on the right. No token sees a later one, so the padding needs no mask.
 */
#include <dtypec/model.h>

/* What the checkpoint holds. For one that was saved in bf16, pass -DSTORED=DT_BF16. */
#ifndef STORED
#define STORED DT_F32
#endif

enum { VOCABULARY = 50257, POSITIONS = 1024, LAYERS = 12, WIDTH = 768, HEADS = 12 };

/* A parameter in the dtype that the model computes in, as after PyTorch's model.to(dtype). */
static dt_tensor parameter(const char *module, const char *name, dt_ints shape) {
    dt_tensor stored = dt_param(dt_name("%s.%s", module, name), STORED, shape);
    return dt_cast(stored, dt_choice("dtype", DT_F32, DT_BF16, DT_F16));
}

/* GPT-2 stores a projection as [in, out]. The transpose is a view, and copies nothing. */
static dt_tensor project(const char *module, dt_tensor x, int64_t width) {
    dt_tensor weight = parameter(module, "weight", dt_shape(dt_size(x, -1), width));
    return dt_linear(x, dt_transpose(weight, 0, 1), parameter(module, "bias", dt_shape(width)));
}

static dt_tensor layer_norm(const char *module, dt_tensor x) {
    dt_tensor weight = parameter(module, "weight", dt_shape(WIDTH));
    return dt_layer_norm(x, weight, parameter(module, "bias", dt_shape(WIDTH)), 1e-5);
}

/* One third of [batch, length, 3 * WIDTH], as [batch, HEADS, length, depth]. */
static dt_tensor heads(dt_tensor qkv, int64_t third) {
    dt_tensor x = dt_slice(qkv, .axis = -1, .start = third * WIDTH, .stop = (third + 1) * WIDTH);
    x = dt_reshape(x, dt_shape(dt_size(x, 0), dt_size(x, 1), HEADS, WIDTH / HEADS));
    return dt_transpose(x, 1, 2);
}

static dt_tensor attention(const char *module, dt_tensor x) {
    dt_tensor qkv = project(dt_name("%s.c_attn", module), x, 3 * dt_size(x, -1));
    dt_tensor mixed = dt_attention(heads(qkv, 0), heads(qkv, 1), heads(qkv, 2), .causal = true);
    mixed = dt_reshape(dt_transpose(mixed, 1, 2), dt_shape_of(x));
    return project(dt_name("%s.c_proj", module), mixed, WIDTH);
}

static dt_tensor feed_forward(const char *module, dt_tensor x) {
    x = dt_gelu_tanh(project(dt_name("%s.c_fc", module), x, 4 * dt_size(x, -1)));
    return project(dt_name("%s.c_proj", module), x, WIDTH);
}

static dt_tensor block(const char *layer, dt_tensor x) {
    dt_scope_begin(layer);
    x = dt_add(x, attention(dt_name("%s.attn", layer), layer_norm(dt_name("%s.ln_1", layer), x)));
    x = dt_add(x, feed_forward(dt_name("%s.mlp", layer), layer_norm(dt_name("%s.ln_2", layer), x)));
    dt_scope_end();
    return x;
}

DT_GRAPH(gpt2, DT_TORCH) {
    int64_t batch = dt_dim("batch"), length = dt_dim_range("length", 1, POSITIONS);
    dt_tensor ids = dt_input("input_ids", DT_I64, dt_shape(batch, length));
    dt_tensor tokens = parameter("wte", "weight", dt_shape(VOCABULARY, WIDTH));
    dt_tensor positions = parameter("wpe", "weight", dt_shape(POSITIONS, WIDTH));

    dt_tensor x = dt_embedding(tokens, ids);
    x = dt_add(x, dt_embedding(positions, dt_arange(DT_I64, length)));
    for (int i = 0; i < LAYERS; i++)
        x = block(dt_name("h.%d", i), x);
    dt_output("logits", dt_linear(layer_norm("ln_f", x), tokens, DT_NONE)); /* tied weights */
}
