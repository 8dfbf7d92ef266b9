/* Seeded networks of layers, in f32. They meet what random_graph.c's exact ops cannot: layouts,
 * epilogues, joined weights, and the fused kernels of decoding. */
#include <stdarg.h>

#include "tests/backends/cases.h"
#include "tests/support/graph_text.h"
#include "tests/support/random.h"

enum { LAYERS = 9 };

/* Tensor i is called t<i>. Rows are [n, channels], and images are [n, channels, side, side]. */
typedef struct {
    int channels, side;
} Extents;

typedef struct {
    Random random;
    Text text;
    bool has_images;
    Extents tensors[LAYERS + 1];
    int count, params;
} Network;

static int pick(Network *network, int count) {
    return (int)(random_bits(&network->random) % (uint64_t)count);
}

static int pick_channels(Network *network) {
    static const int choices[] = {4, 6, 8, 16, 20, 24, 40, 72};
    return choices[pick(network, COUNT_OF(choices))];
}

static const char *param(Network *network, const char *format, ...) PRINTF_LIKE(2, 3);
static const char *param(Network *network, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *shape = arena_vformat(network->text.arena, format, arguments);
    va_end(arguments);
    return arena_format(network->text.arena, "param(f32[%s], \"p%d\")", shape, network->params++);
}

static const char *maybe_bias(Network *network, int channels) {
    return pick(network, 2) ? param(network, "%d", channels) : "none";
}

/* An earlier tensor that can meet tensor x, which may be x itself. */
static int partner(Network *network, int x, bool needs_channels) {
    int other = pick(network, network->count);
    const Extents *a = &network->tensors[x];
    while (network->tensors[other].side != a->side ||
           (needs_channels && network->tensors[other].channels != a->channels))
        other = (other + 1) % network->count;
    return other;
}

#define PUT(...) text_format(&network->text, __VA_ARGS__)

static void convolve(Network *network, int x, Extents *result) {
    int kind = pick(network, 4), window = kind ? 1 + pick(network, 3) : 1;
    int groups = kind == 1 ? result->channels : kind == 2 ? 2 : 1;
    int stride = 1 + (pick(network, 4) == 0), padding = window / 2;
    int inputs = result->channels / groups;
    result->channels = kind == 1 ? groups * (1 + (pick(network, 4) == 0)) : pick_channels(network);
    result->side = (result->side + 2 * padding - window) / stride + 1;
    const char *weight = param(network, "%d, %d, %d, %d", result->channels, inputs, window, window);
    PUT("conv(t%d, %s, %s, groups=%d, stride=%d, padding=%d)", x, weight,
        maybe_bias(network, result->channels), groups, stride, padding);
}

static void add_image_layer(Network *network, int x, Extents *result) {
    int channels = result->channels;
    const char *vector = param(network, "%d", channels);
    switch (pick(network, 9)) {
    case 0: PUT("batch_norm(t%d, %s, add(abs(%s), 1), eps=1e-5)", x, vector, vector); break;
    case 1: PUT("group_norm(t%d, %s, groups=2, eps=0.1)", x, vector); break;
    case 2: PUT("transpose(t%d, axes=[2, 3])", x); break;
    case 3: PUT("mul(t%d, sigmoid(mean(t%d, axes=[2, 3], keep)))", x, x); break;
    case 4:
        PUT("pool(t%d, window=[3, 3], stride=[1, 1], padding=[1, 1], reduction=%s)", x,
            pick(network, 2) ? "max" : "mean");
        break;
    case 5:
        result->channels = pick_channels(network);
        PUT("permute(linear(permute(t%d, axes=[0, 2, 3, 1]), %s), axes=[0, 3, 1, 2])", x,
            param(network, "%d, %d", result->channels, channels));
        break;
    default: convolve(network, x, result);
    }
}

static void add_row_layer(Network *network, int x, Extents *result) {
    int channels = result->channels, kind = pick(network, 7);
    if (kind < 2) {
        PUT("%s(t%d, %s, eps=0.1)", kind ? "rms_norm" : "layer_norm", x,
            param(network, "%d", channels));
        return;
    }
    result->channels = pick_channels(network);
    if (kind == 2) {
        PUT("matmul(t%d, %s)", x, param(network, "%d, %d", channels, result->channels));
        return;
    }
    const char *layers[2];
    for (int i = 0; i < 2; i++) {
        const char *weight = param(network, "%d, %d", result->channels, channels);
        layers[i] = arena_format(network->text.arena, "linear(t%d, %s, %s)", x, weight,
                                 maybe_bias(network, result->channels));
    }
    if (kind == 3)
        PUT("mul(sigmoid(%s), %s)", layers[0], layers[1]);
    else
        PUT("%s", layers[0]);
}

static void add_layer(Network *network) {
    int x = pick(network, 3) ? network->count - 1 : pick(network, network->count);
    Extents result = network->tensors[x];
    PUT("t%d = ", network->count);
    int kind = pick(network, 10), other = partner(network, x, kind != 2);
    if (kind == 0) {
        PUT("silu(t%d)", x);
    } else if (kind == 1) {
        PUT("relu(add(t%d, t%d))", x, other);
    } else if (kind == 2) {
        PUT("concat(t%d, t%d, axis=1)", x, other);
        result.channels += network->tensors[other].channels;
    } else if (kind == 3 && result.channels % 4 == 0) {
        PUT("slice(t%d, axis=1, start=%d, stop=end)", x, result.channels /= 2);
    } else {
        (network->has_images ? add_image_layer : add_row_layer)(network, x, &result);
    }
    PUT(";\n");
    if (network->count == LAYERS || pick(network, 4) == 0)
        PUT("output(t%d);\n", network->count);
    network->tensors[network->count++] = result;
}

const char *compare_random_network(Arena *arena, uint64_t seed, dtypec_device device) {
    Network network = {{seed}, {arena}, seed % 2, .count = 1};
    Extents *x = network.tensors;
    x->channels = pick_channels(&network);
    x->side = network.has_images ? 1 + pick(&network, 9) : 0;
    int fixed = pick(&network, 2) ? 1 + pick(&network, network.has_images ? 2 : 10) : 0;
    text_format(&network.text, fixed ? "t0: f32[%d, " : "t0: f32[n + %d, ", fixed);
    text_format(&network.text, x->side ? "%d, %d, %d];\n" : "%d];\n", x->channels, x->side,
                x->side);
    while (network.count <= LAYERS)
        add_layer(&network);

    const char *runs = fixed ? NULL : network.has_images ? "n=2 | n=1" : "n=1 | n=11 | n=6";
    Comparison comparison = {graph_of(arena, "%s", network.text.bytes), WHOLE_MODEL, TYPICAL, runs};
    const char *fault = compare_with_reference(arena, &comparison, device);
    return fault ? arena_format(arena, "random network %llu:\n%s%s", (unsigned long long)seed,
                                network.text.bytes, fault)
                 : NULL;
}
