/* gpt2.c, with its weights divided among 1, 2, 3, 4, 6 or 12 ranks as in Megatron-LM. It reads the
 * same checkpoint, of which each rank loads only its slices.
 *
 *     mpirun -n 4 dtypec run examples/gpt2_parallel.c --weights gpt2 --set dtype=f32 \
 *         --inputs tokens.safetensors --outputs logits.safetensors
 *
 * Each rank has some of the heads, of the feed-forward units and of the vocabulary. Every rank ends
 * up with all the logits.
 */
#include <dtypec/model.h>

/* What the checkpoint holds. For one that was saved in bf16, pass -DSTORED=DT_BF16. */
#ifndef STORED
#define STORED DT_F32
#endif

enum { VOCABULARY = 50257, POSITIONS = 1024, LAYERS = 12, WIDTH = 768, HEADS = 12 };
enum { DEPTH = WIDTH / HEADS, INNER_WIDTH = 4 * WIDTH };

static dt_tensor parameter(const char *module, const char *name, dt_ints shape) {
    dt_tensor stored = dt_param(dt_name("%s.%s", module, name), STORED, shape);
    return dt_cast(stored, dt_choice("dtype", DT_F32, DT_BF16, DT_F16));
}

/* How many of `count` each rank has, but for the last, which may have fewer. */
static int64_t share_of(int64_t count) {
    return (count + dt_world_size() - 1) / dt_world_size();
}

static dt_tensor own_share(dt_tensor x, int axis) {
    int64_t share = share_of(dt_size(x, axis));
    return dt_slice(x, .axis = axis, .start = dt_rank() * share, .stop = (dt_rank() + 1) * share);
}

static dt_tensor layer_norm(const char *module, dt_tensor x) {
    dt_tensor weight = parameter(module, "weight", dt_shape(WIDTH));
    return dt_layer_norm(x, weight, parameter(module, "bias", dt_shape(WIDTH)), 1e-5);
}

/* ---- Projections, which GPT-2 stores as [in, out] ----------------------------------------- */

/* To this rank's share of each of `parts` parts of `width` features. No rank waits for another. */
static dt_tensor project_apart(const char *module, dt_tensor x, int64_t parts, int64_t width) {
    dt_tensor weight = parameter(module, "weight", dt_shape(WIDTH, parts * width));
    dt_tensor bias = parameter(module, "bias", dt_shape(parts * width));
    weight = own_share(dt_reshape(weight, dt_shape(WIDTH, parts, width)), -1);
    bias = own_share(dt_reshape(bias, dt_shape(parts, width)), -1);
    weight = dt_reshape(weight, dt_shape(WIDTH, -1));
    return dt_linear(x, dt_transpose(weight, 0, 1), dt_reshape(bias, dt_shape(-1)));
}

/* From this rank's share of `width` features. Each rank has a part of every sum. */
static dt_tensor project_together(const char *module, dt_tensor x, int64_t width) {
    dt_tensor weight = own_share(parameter(module, "weight", dt_shape(width, WIDTH)), 0);
    return dt_add(dt_all_reduce(dt_matmul(x, weight)), parameter(module, "bias", dt_shape(WIDTH)));
}

/* ---- Layers ------------------------------------------------------------------------------- */

/* One third of the last axis, as [batch, this rank's heads, length, DEPTH]. */
static dt_tensor heads(dt_tensor qkv, int64_t third) {
    int64_t width = share_of(WIDTH);
    dt_tensor x = dt_slice(qkv, .axis = -1, .start = third * width, .stop = (third + 1) * width);
    x = dt_reshape(x, dt_shape(dt_size(x, 0), dt_size(x, 1), share_of(HEADS), DEPTH));
    return dt_transpose(x, 1, 2);
}

static dt_tensor attention(const char *module, dt_tensor x) {
    dt_tensor qkv = project_apart(dt_name("%s.c_attn", module), x, 3, WIDTH);
    dt_tensor mixed = dt_attention(heads(qkv, 0), heads(qkv, 1), heads(qkv, 2), .causal = true);
    mixed = dt_reshape(dt_transpose(mixed, 1, 2),
                       dt_shape(dt_size(x, 0), dt_size(x, 1), share_of(WIDTH)));
    return project_together(dt_name("%s.c_proj", module), mixed, WIDTH);
}

static dt_tensor feed_forward(const char *module, dt_tensor x) {
    x = dt_gelu_tanh(project_apart(dt_name("%s.c_fc", module), x, 1, INNER_WIDTH));
    return project_together(dt_name("%s.c_proj", module), x, INNER_WIDTH);
}

static dt_tensor block(const char *layer, dt_tensor x) {
    dt_scope_begin(layer);
    x = dt_add(x, attention(dt_name("%s.attn", layer), layer_norm(dt_name("%s.ln_1", layer), x)));
    x = dt_add(x, feed_forward(dt_name("%s.mlp", layer), layer_norm(dt_name("%s.ln_2", layer), x)));
    dt_scope_end();
    return x;
}

/* ---- The vocabulary, of which `tokens` is this rank's share ------------------------------- */

/* One rank has each token's row, and the others add zeros to it. */
static dt_tensor embed(dt_tensor tokens, dt_tensor ids) {
    /* Looked up in the whole vocabulary first, so that an id outside it is still an error. */
    ids = dt_embedding(dt_reshape(dt_arange(DT_I64, VOCABULARY), dt_shape(VOCABULARY, 1)), ids);
    dt_tensor wanted = dt_sub(ids, dt_int(dt_rank() * share_of(VOCABULARY)));
    dt_tensor nearest = dt_clamp(wanted, dt_int(0), dt_int(dt_size(tokens, 0) - 1));
    dt_tensor rows =
        dt_embedding(tokens, dt_reshape(nearest, dt_shape(dt_size(ids, 0), dt_size(ids, 1))));
    return dt_all_reduce(dt_masked_fill(rows, dt_ne(wanted, nearest), dt_float(0)));
}

/* Ranks gather equal parts, along axis 0. */
static dt_tensor all_logits(dt_tensor tokens, dt_tensor x) {
    int64_t batch = dt_size(x, 0), length = dt_size(x, 1), share = share_of(VOCABULARY);
    dt_tensor own = dt_pad(dt_linear(x, tokens, DT_NONE), -1, 0, share - dt_size(tokens, 0), 0);
    dt_tensor all = dt_all_gather(dt_reshape(own, dt_shape(1, batch, length, share)));
    all = dt_permute(all, dt_axes(1, 2, 0, 3));
    all = dt_reshape(all, dt_shape(batch, length, dt_world_size() * share));
    return dt_slice(all, .axis = -1, .stop = VOCABULARY);
}

DT_GRAPH(gpt2, DT_TORCH) {
    int64_t batch = dt_dim("batch"), length = dt_dim_range("length", 1, POSITIONS);
    dt_tensor ids = dt_input("input_ids", DT_I64, dt_shape(batch, length));
    dt_tensor tokens = own_share(parameter("wte", "weight", dt_shape(VOCABULARY, WIDTH)), 0);
    dt_tensor positions = parameter("wpe", "weight", dt_shape(POSITIONS, WIDTH));

    dt_tensor x = dt_add(embed(tokens, ids), dt_embedding(positions, dt_arange(DT_I64, length)));
    for (int i = 0; i < LAYERS; i++)
        x = block(dt_name("h.%d", i), x);
    dt_output("logits", all_logits(tokens, layer_norm("ln_f", x))); /* tied weights */
}
