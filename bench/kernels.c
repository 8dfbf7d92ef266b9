/* The kernels that ./dev bench times, written as a user would write them. formulas.py has the
 * same ten for the peers.
 *
 *     dtypec emit bench/kernels.c --graph rotary --set dtype=bf16 --target plan
 */
#include <dtypec/model.h>

#ifndef ROWS
#define ROWS 8192
#endif
#ifndef COLUMNS
#define COLUMNS 4096
#endif
#ifndef DEPTH
#define DEPTH 128 /* of a head, for rotary */
#endif

static dt_dtype dtype(void) {
    return dt_choice("dtype", DT_F32, DT_BF16);
}

static dt_tensor matrix(const char *name) {
    return dt_input(name, dtype(), dt_shape(dt_dim("rows"), COLUMNS));
}

static dt_tensor per_column(const char *name) {
    return dt_param(name, dtype(), dt_shape(COLUMNS));
}

/* `sigma` is f32, so the mix is too, until the cast. */
DT_GRAPH(add_noise, DT_TORCH) {
    dt_tensor latent = matrix("latent"), noise = matrix("noise");
    dt_tensor sigma = dt_input("sigma", DT_F32, dt_shape(dt_dim("rows"), 1));
    dt_tensor mixed = dt_add(dt_mul(dt_sub(dt_float(1), sigma), latent), dt_mul(sigma, noise));
    dt_output("noisy", dt_cast(mixed, dtype()));
}

DT_GRAPH(swiglu, DT_TORCH) {
    dt_output("hidden", dt_mul(dt_silu(matrix("gate")), matrix("up")));
}

DT_GRAPH(residual_rms_norm, DT_TORCH) {
    dt_tensor sum = dt_add(matrix("x"), matrix("residual"));
    dt_tensor wide = dt_cast(sum, DT_F32);
    dt_tensor variance = dt_mean(dt_mul(wide, wide), dt_axes(-1), true);
    dt_tensor scaled = dt_mul(wide, dt_rsqrt(dt_add(variance, dt_float(1e-6))));
    dt_output("sum", sum);
    dt_output("normed", dt_mul(per_column("weight"), dt_cast(scaled, dtype())));
}

DT_GRAPH(layer_norm, DT_TORCH) {
    dt_output("normed", dt_layer_norm(matrix("x"), per_column("weight"), per_column("bias"), 1e-5));
}

DT_GRAPH(bias_gelu, DT_TORCH) {
    dt_output("hidden", dt_gelu(dt_add(matrix("x"), per_column("bias"))));
}

DT_GRAPH(softmax, DT_TORCH) {
    dt_output("probabilities", dt_softmax(matrix("x"), -1));
}

DT_GRAPH(cross_entropy, DT_TORCH) {
    dt_tensor labels = dt_input("labels", DT_I64, dt_shape(dt_dim("rows")));
    dt_output("losses", dt_cross_entropy(matrix("logits"), labels, DT_NO_REDUCTION));
}

DT_GRAPH(rotary, DT_TORCH) {
    int64_t rows = dt_dim("rows");
    dt_tensor x = dt_input("x", dtype(), dt_shape(rows, COLUMNS / DEPTH, DEPTH));
    dt_tensor cosines = dt_input("cos", dtype(), dt_shape(rows, 1, DEPTH));
    dt_tensor sines = dt_input("sin", dtype(), dt_shape(rows, 1, DEPTH));

    dt_tensor first = dt_slice(x, .axis = -1, .stop = DEPTH / 2);
    dt_tensor second = dt_slice(x, .axis = -1, .start = DEPTH / 2, .stop = DT_END);
    dt_tensor turned = dt_concat(dt_list(dt_neg(second), first), -1);
    dt_output("rotated", dt_add(dt_mul(x, cosines), dt_mul(turned, sines)));
}

DT_GRAPH(column_sum, DT_TORCH) {
    dt_output("sums", dt_sum(matrix("x"), dt_axes(0), false));
}

/* A state cannot be read from outside, so -DSHOW_STATES copies each to an output. That build is
 * compared with the peers, and the plain one is timed. */
static void keep(const char *name, dt_tensor x) {
    dt_set_state(name, x);
#ifdef SHOW_STATES
    dt_output(dt_name("new_%s", name), x);
#endif
}

/* As torch.optim.AdamW does, the caller works out the two bias corrections from the step's number.
 */
DT_GRAPH(adamw, DT_TORCH) {
    const double rate = 1e-3, decay = 0.1, beta1 = 0.9, beta2 = 0.95, epsilon = 1e-8;
    dt_ints shape = dt_shape(ROWS, COLUMNS);
    dt_tensor gradient = dt_input("gradient", dtype(), shape);
    dt_tensor step_size = dt_input("step_size", DT_F32, DT_SCALAR);
    dt_tensor correction = dt_input("correction", DT_F32, DT_SCALAR);

    dt_tensor mean = dt_lerp(dt_state("mean", dtype(), shape), gradient, dt_float(1 - beta1));
    dt_tensor square = dt_add(dt_mul(dt_state("square", dtype(), shape), dt_float(beta2)),
                              dt_mul(dt_mul(gradient, gradient), dt_float(1 - beta2)));
    dt_tensor scale = dt_add(dt_div(dt_sqrt(square), correction), dt_float(epsilon));
    dt_tensor decayed = dt_mul(dt_state("weight", dtype(), shape), dt_float(1 - rate * decay));

    keep("mean", mean);
    keep("square", square);
    keep("weight", dt_sub(decayed, dt_mul(dt_div(mean, scale), step_size)));
}
