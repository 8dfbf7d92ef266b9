/* Four stretches of a model that are bound by memory, written op by op. Each graph compiles to
 * one kernel, which reads every input once and writes every output once:
 *
 *     dtypec emit examples/fusion.c --graph swiglu --target plan
 *     dtypec emit examples/fusion.c --graph swiglu --target cuda
 */
#include <math.h>

#include <dtypec/model.h>

enum { HIDDEN = 4096, INTERMEDIATE = 14336, HEADS = 12, KEYS = 512, HEAD_DEPTH = 128 };

/* The noising step of a diffusion model. `sigma` is f32, so the mix is too, until the cast. */
DT_GRAPH(add_noise, DT_TORCH) {
    int64_t batch = dt_dim("batch");
    dt_tensor latent = dt_input("latent", DT_BF16, dt_shape(batch, 1024, 64));
    dt_tensor sigma = dt_input("sigma", DT_F32, dt_shape(batch, 1, 1));
    dt_tensor noise = dt_randn(DT_BF16, dt_shape_of(latent));

    dt_tensor signal = dt_mul(dt_sub(dt_float(1.0), sigma), latent);
    dt_tensor mixed = dt_add(signal, dt_mul(sigma, noise));
    dt_output("noisy", dt_cast(mixed, DT_BF16));
}

/* The gate of a Llama feed-forward block, between its two matrix products. */
DT_GRAPH(swiglu, DT_TORCH) {
    int64_t rows = dt_dim("rows");
    dt_tensor gate = dt_input("gate", DT_BF16, dt_shape(rows, INTERMEDIATE));
    dt_tensor up = dt_input("up", DT_BF16, dt_shape(rows, INTERMEDIATE));
    dt_output("hidden", dt_mul(dt_silu(gate), up));
}

/* A residual connection and the RMSNorm after it, spelled out as Llama's own code does. */
DT_GRAPH(residual_rms_norm, DT_TORCH) {
    int64_t rows = dt_dim("rows");
    dt_tensor x = dt_input("x", DT_BF16, dt_shape(rows, HIDDEN));
    dt_tensor residual = dt_input("residual", DT_BF16, dt_shape(rows, HIDDEN));
    dt_tensor weight = dt_param("weight", DT_BF16, dt_shape(HIDDEN));

    dt_tensor sum = dt_add(x, residual);
    dt_tensor wide = dt_cast(sum, DT_F32);
    dt_tensor variance = dt_mean(dt_mul(wide, wide), dt_axes(-1), true);
    dt_tensor scaled = dt_mul(wide, dt_rsqrt(dt_add(variance, dt_float(1e-6))));
    dt_output("sum", sum);
    dt_output("normed", dt_mul(weight, dt_cast(scaled, DT_BF16)));
}

/* Attention probabilities. `padding` is true at the keys that no query may see. */
DT_GRAPH(masked_softmax, DT_TORCH) {
    int64_t batch = dt_dim("batch"), queries = dt_dim("queries");
    dt_tensor scores = dt_input("scores", DT_BF16, dt_shape(batch, HEADS, queries, KEYS));
    dt_tensor padding = dt_input("padding", DT_BOOL, dt_shape(batch, 1, 1, KEYS));

    dt_tensor scaled = dt_mul(scores, dt_float(1 / sqrt(HEAD_DEPTH)));
    dt_tensor masked = dt_masked_fill(scaled, padding, dt_float(dt_lowest(DT_BF16)));
    dt_output("probabilities", dt_softmax(masked, -1));
}
