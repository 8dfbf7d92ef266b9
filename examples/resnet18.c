/* timm/resnet18.a1_in1k: the logits of ImageNet's 1,000 classes. It reads the Hugging Face
 * checkpoint as it is published; see README.md beside this file.
 *
 *     dtypec run examples/resnet18.c --weights resnet18.a1_in1k --set dtype=f32 \
 *         --inputs images.safetensors --outputs logits.safetensors
 *
 * `pixels` is RGB, channels first, from 0 to 255. The weights were trained at 224 x 224.
 */
#include <dtypec/model.h>

/* What the checkpoint holds. For one that was saved in bf16, pass -DSTORED=DT_BF16. */
#ifndef STORED
#define STORED DT_F32
#endif

enum { CLASSES = 1000, STAGES = 4, BLOCKS_PER_STAGE = 2, FIRST_CHANNELS = 64 };

static dt_dtype model_dtype(void) {
    return dt_choice("dtype", DT_F32, DT_BF16, DT_F16);
}

/* A parameter in the dtype that the model computes in, as after PyTorch's model.to(dtype). */
static dt_tensor parameter(const char *module, const char *name, dt_ints shape) {
    return dt_cast(dt_param(dt_name("%s.%s", module, name), STORED, shape), model_dtype());
}

/* Padded, so that only the stride shrinks the picture. */
static dt_tensor conv(const char *module, dt_tensor x, int64_t channels, int side, int stride) {
    dt_tensor weight = parameter(module, "weight", dt_shape(channels, dt_size(x, 1), side, side));
    return dt_conv(x, weight, .stride = dt_shape(stride, stride),
                   .padding = dt_shape(side / 2, side / 2));
}

static dt_tensor batch_norm(const char *module, dt_tensor x) {
    dt_ints channels = dt_shape(dt_size(x, 1));
    dt_tensor mean = parameter(module, "running_mean", channels);
    dt_tensor variance = parameter(module, "running_var", channels);
    dt_tensor weight = parameter(module, "weight", channels);
    return dt_batch_norm(x, mean, variance, weight, parameter(module, "bias", channels), 1e-5);
}

/* Subtracts ImageNet's mean colour, and divides by its deviation. */
static dt_tensor standardise(dt_tensor pixels) {
    static const double means[] = {0.485, 0.456, 0.406}, deviations[] = {0.229, 0.224, 0.225};
    dt_tensor x = dt_div(dt_cast(pixels, DT_F32), dt_int(255));
    x = dt_sub(x, dt_constant(DT_F32, dt_shape(3, 1, 1), means));
    x = dt_div(x, dt_constant(DT_F32, dt_shape(3, 1, 1), deviations));
    return dt_cast(x, model_dtype());
}

static dt_tensor stem(dt_tensor x) {
    x = dt_relu(batch_norm("bn1", conv("conv1", x, FIRST_CHANNELS, 7, 2)));
    return dt_pool(x, DT_MAX, .window = dt_shape(3, 3), .stride = dt_shape(2, 2),
                   .padding = dt_shape(1, 1));
}

static dt_tensor residual_block(const char *block, dt_tensor x, int64_t channels, int stride) {
    dt_scope_begin(block);
    dt_tensor y = conv(dt_name("%s.conv1", block), x, channels, 3, stride);
    y = dt_relu(batch_norm(dt_name("%s.bn1", block), y));
    y = conv(dt_name("%s.conv2", block), y, channels, 3, 1);
    y = batch_norm(dt_name("%s.bn2", block), y);
    if (stride != 1) {
        x = conv(dt_name("%s.downsample.0", block), x, channels, 1, stride);
        x = batch_norm(dt_name("%s.downsample.1", block), x);
    }
    y = dt_relu(dt_add(y, x));
    dt_scope_end();
    return y;
}

DT_GRAPH(resnet18, DT_TORCH) {
    int64_t batch = dt_dim("batch"), height = dt_dim("height"), width = dt_dim("width");
    dt_tensor x = stem(standardise(dt_input("pixels", DT_U8, dt_shape(batch, 3, height, width))));

    /* Each stage after the first halves the picture and doubles the channels. */
    for (int stage = 0; stage < STAGES; stage++) {
        for (int block = 0; block < BLOCKS_PER_STAGE; block++) {
            const char *name = dt_name("layer%d.%d", stage + 1, block);
            x = residual_block(name, x, FIRST_CHANNELS << stage, stage > 0 && block == 0 ? 2 : 1);
        }
    }

    dt_tensor features = dt_mean(x, dt_axes(2, 3), false);
    dt_tensor weight = parameter("fc", "weight", dt_shape(CLASSES, dt_size(features, 1)));
    dt_output("logits", dt_linear(features, weight, parameter("fc", "bias", dt_shape(CLASSES))));
}
