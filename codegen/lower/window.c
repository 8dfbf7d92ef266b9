/* Convolution and pooling. Both read through a sliding-window view. It has an axis for each axis of
 * the window, and one for each axis of the window's positions, which are called places here. A
 * window of 3 with a stride of 2 sees
 *
 *     x = [a b c d e]   as   [a b c]
 *                            [c d e]
 *
 * A pool reduces that view, and a depthwise convolution weights it first. Any other convolution is
 * a call if the target has one. Otherwise it is im2col: a GEMM with the view's rows, or patches. */
#include "codegen/lower/lowering.h"

enum { CPU_PATCH_BYTES = 8 << 20, CUDA_PATCH_BYTES = 128 << 20 };

/* For the planar convolution. A vector has up to 16 lanes. */
enum { FEW_FILTERS = 8, MIN_PLANAR_WIDTH = 16, MAX_PLANAR_STRIDE = 4, MAX_PLANAR_DILATION = 16 };

static int window_axes(const Lowering *lowering) {
    return lowering->node->attributes.stride.count;
}

/* Windows overlap, so what they read is computed once, beforehand. */
static Value *materialized(IrProgram *program, Value *x) {
    value_materialize(program, x);
    return x;
}

/* x[planes, spatial..., channels?] as [planes, window..., places..., channels?]. The places are the
 * last axes of the node's result, or of the gradient that it takes. */
static Value *windows(Lowering *lowering, Value *x, const Size *const *window, Value *fill) {
    IrProgram *program = lowering->program;
    const Node *node = lowering->node;
    const Attributes *slide = &node->attributes;
    const Shape *places = &(node->op == OP_CONV_WEIGHT_GRADIENT ? node->operands[1] : node)->shape;
    int axes = window_axes(lowering);
    Shape shape = {x->shape.rank + axes, {x->shape.sizes[0]}};
    View view = {.stride = {1}};
    for (int i = 0; i < axes; i++) {
        const Size *padding = size_constant(program->sizes, slide->padding.items[i]);
        x = value_pad(program, x, 1 + i, padding, padding, fill);
        int within = 1 + i, across = 1 + axes + i;
        shape.sizes[within] = window[i];
        shape.sizes[across] = places->sizes[places->rank - axes + i];
        view.axis[within] = view.axis[across] = 1 + i;
        view.stride[within] = slide->dilation.items[i];
        view.stride[across] = slide->stride.items[i];
    }
    if (x->shape.rank > 1 + axes) {
        shape.sizes[shape.rank - 1] = x->shape.sizes[1 + axes];
        view.axis[shape.rank - 1] = 1 + axes;
        view.stride[shape.rank - 1] = 1;
    }
    return value_view(program, x, &shape, &view);
}

/* With all the axes in front of the spatial ones merged. */
static Value *as_planes(const Lowering *lowering, Value *x) {
    IrProgram *program = lowering->program;
    Shape planes = shape_merge(program->sizes, &x->shape, 0, x->shape.rank - window_axes(lowering));
    return value_reshape(program, x, &planes);
}

/* Reduces what windows() gave, and leaves out the window's axes. */
static Value *reduce_windows(const Lowering *lowering, Op op, Value *x) {
    int axes = window_axes(lowering);
    Shape shape = {x->shape.rank - axes, {x->shape.sizes[0]}};
    for (int axis = 1; axis < shape.rank; axis++)
        shape.sizes[axis] = x->shape.sizes[axis + axes];
    x = value_reduce(lowering->program, op, x, (axis_bit(axes) - 1) << 1);
    return value_reshape(lowering->program, x, &shape);
}

static bool has_channels_last_images(const Lowering *lowering, Value *x) {
    return x->shape.rank == window_axes(lowering) + 2 && is_channels_last(lowering, x);
}

/* ---- Pooling ------------------------------------------------------------------------------ */

Value *lower_pool(Lowering *lowering) {
    static const Op combine[] = {
        [DT_SUM] = OP_ADD, [DT_MEAN] = OP_ADD, [DT_MAX] = OP_MAXIMUM, [DT_MIN] = OP_MINIMUM};
    IrProgram *program = lowering->program;
    const Attributes *pool = &lowering->node->attributes;
    Op op = combine[pool->reduction];
    Value *x = materialized(program, operand_value(lowering, 0));
    bool channels_last = has_channels_last_images(lowering, x);
    x = widen(program, channels_last ? channels_to_end(program, x) : as_planes(lowering, x));

    Shape window = {pool->window.count};
    for (int i = 0; i < window.rank; i++)
        window.sizes[i] = size_constant(program->sizes, pool->window.items[i]);
    uint64_t identity = reduction_identity(op, x->dtype);
    x = windows(lowering, x, window.sizes, value_literal(program, x->dtype, &identity));
    x = reduce_windows(lowering, op, x);
    if (pool->reduction == DT_MEAN) {
        /* Padding counts, as it does by default in PyTorch. Integers round toward zero. */
        x = dtype_is_float(x->dtype) ? x : value_cast(program, x, DT_F64);
        Value *count = value_size(program, shape_count(program->sizes, &window));
        x = value_binary(program, OP_DIV, x, value_cast(program, count, x->dtype));
    }
    x = value_cast(program, x, lowering->node->dtype);
    return channels_last ? channels_from_end(program, x) : x;
}

/* ---- Convolution -------------------------------------------------------------------------- */

typedef struct {
    Value *x, *weight, *bias; /* as in the graph, except that x always has a batch axis */
    Shape result;             /* likewise */
} Convolution;

static bool is_transposed(const Lowering *lowering) {
    return lowering->node->op == OP_CONV_TRANSPOSE;
}

static Value *gemm_operand(const Lowering *lowering, Value *x) {
    return as_gemm_operand(lowering, x, LEFT, lowering->node->dtype);
}

/* For each image and group: filters [filters, patch] times patches [patch, places]. */
static Value *multiply_patches(Lowering *lowering, const Convolution *conv) {
    IrProgram *program = lowering->program;
    SizePool *sizes = program->sizes;
    const Node *node = lowering->node;
    Value *weight = conv->weight, *x = as_planes(lowering, conv->x);
    const Size *groups = size_constant(sizes, node->attributes.groups);
    const Size *filters = size_divide(sizes, weight->shape.sizes[0], groups);
    const Size *patch = shape_merge(sizes, &weight->shape, 1, weight->shape.rank).sizes[1];
    Shape flat = shape_merge(sizes, &conv->result, 2, conv->result.rank);

    x = windows(lowering, x, &weight->shape.sizes[2], value_integer(program, x->dtype, 0));
    x = value_reshape(program, x, &(Shape){4, {flat.sizes[0], groups, patch, flat.sizes[2]}});
    weight = value_reshape(program, weight, &(Shape){3, {groups, filters, patch}});
    x = value_reshape(program, matmul_unrounded(lowering, weight, x, node->dtype), &flat);
    x = add_bias(program, x, conv->bias ? with_unit_axis(program, conv->bias, 1) : NULL);
    return value_reshape(program, value_cast(program, x, node->dtype), &conv->result);
}

static bool is_pointwise(const Lowering *lowering, const Convolution *conv) {
    const Attributes *slide = &lowering->node->attributes;
    bool pointwise = slide->groups == 1;
    for (int i = 0; i < window_axes(lowering); i++)
        pointwise &= size_is(conv->weight->shape.sizes[2 + i], 1) && slide->stride.items[i] == 1 &&
                     !slide->padding.items[i];
    return pointwise;
}

/* Patches repeat each element many times, so only a few images' worth are in memory at once. */
static int64_t images_per_block(const Lowering *lowering, const Convolution *conv) {
    double bytes = dtype_bytes(conv->weight->dtype) * (double)lowering->node->attributes.groups;
    for (int axis = 1; axis < conv->result.rank; axis++)
        bytes *= (double)size_range(conv->weight->shape.sizes[axis]).high *
                 (axis > 1 ? (double)size_range(conv->result.sizes[axis]).high : 1);
    double count = (lowering->target.cuda ? CUDA_PATCH_BYTES : CPU_PATCH_BYTES) / (bytes + 1);
    return count < 2 ? 2 : (int64_t)count;
}

static Value *convolve_by_patches(Lowering *lowering, Convolution conv) {
    IrProgram *program = lowering->program;
    conv.x = materialized(program, gemm_operand(lowering, conv.x));
    conv.weight = gemm_operand(lowering, conv.weight);
    const Size *images = conv.result.sizes[0], **count = &conv.result.sizes[0];
    int64_t most = images_per_block(lowering, &conv);
    if (size_range(images).high <= most || is_pointwise(lowering, &conv))
        return multiply_patches(lowering, &conv);

    Value draft = {VALUE_VARIABLE, lowering->node->dtype, conv.result};
    Value *result = value_create(program, draft, NULL, 0);
    const Size *first =
        open_loop(program, "images", size_constant(program->sizes, most), images, count);
    conv.x = value_slice(program, conv.x, 0, first, *count, 1);
    Value *block = multiply_patches(lowering, &conv);
    result = value_write_block(program, result, (const Size *[MAX_RANK]){first}, block);
    close_loop(program);
    return result;
}

/* Each channel once for each of its filters. */
static Value *repeat_channels(IrProgram *program, Value *x, const Size *filters) {
    Shape repeated = x->shape, result = x->shape;
    if (filters == x->shape.sizes[1])
        return x;
    repeated = shape_insert(&repeated, 2, size_divide(program->sizes, filters, x->shape.sizes[1]));
    result.sizes[1] = filters;
    x = value_expand(program, with_unit_axis(program, x, 2), &repeated);
    return value_reshape(program, x, &result);
}

/* There are too few multiplications for a GEMM, so this is generated, in the layout of x. */
static Value *convolve_depthwise(Lowering *lowering, const Convolution *conv) {
    IrProgram *program = lowering->program;
    const Size *one = size_constant(program->sizes, 1);
    int axes = window_axes(lowering);
    bool channels_last = is_channels_last(lowering, conv->x);
    Value *x = repeat_channels(program, materialized(program, conv->x), conv->result.sizes[1]);

    /* The weight takes the shape of the windows, with one place. */
    Value *weight = value_move_axis(program, conv->weight, 1, 0);
    if (channels_last) {
        x = channels_to_end(program, x);
        weight = value_pin(program, channels_to_end(program, weight));
    } else {
        Shape planes = weight->shape;
        planes.sizes[0] = conv->result.sizes[0];
        x = as_planes(lowering, x);
        weight = as_planes(lowering, value_expand(program, weight, &planes));
    }
    Shape shape = weight->shape;
    for (int i = 0; i < axes; i++)
        shape = shape_insert(&shape, 1 + axes, one);
    weight = widen(program, value_reshape(program, weight, &shape));

    x = widen(program, x);
    x = windows(lowering, x, &conv->weight->shape.sizes[2], value_integer(program, x->dtype, 0));
    x = reduce_windows(lowering, OP_ADD, value_binary(program, OP_MUL, x, weight));
    Value *bias = conv->bias;
    if (!channels_last) {
        shape = shape_merge(program->sizes, &conv->result, 2, conv->result.rank);
        x = value_reshape(program, x, &shape);
        bias = bias ? with_unit_axis(program, bias, 1) : NULL;
    }
    x = value_cast(program, add_bias(program, x, bias), lowering->node->dtype);
    return channels_last ? channels_from_end(program, x) : x;
}

/* Whether a pointwise convolution should be a linear layer, with a channels-last result. The other
 * way is weight times x, which needs no im2col copy and keeps the result channels-first. But
 * cuBLASLt cannot add a bias to that. */
static bool suits_linear_layer(const Lowering *lowering, const Convolution *conv) {
    Shape flat = shape_merge(lowering->program->sizes, &conv->result, 2, conv->result.rank);
    return is_channels_last(lowering, conv->x) || size_is(flat.sizes[2], 1) ||
           (lowering->target.cuda && target_has(lowering->target, FEATURE_GEMM_EPILOGUE));
}

/* A linear layer on each place. */
static Value *convolve_pointwise(Lowering *lowering, const Convolution *conv) {
    IrProgram *program = lowering->program;
    const Shape *filters = &conv->weight->shape;
    Value *weight =
        value_reshape(program, conv->weight, &(Shape){2, {filters->sizes[0], filters->sizes[1]}});
    Value *x = channels_to_end(program, conv->x);
    Shape result = x->shape, flat = shape_merge(program->sizes, &x->shape, 1, x->shape.rank - 1);
    result.sizes[result.rank - 1] = conv->result.sizes[1];
    lowering->has_channels_last = true;
    weight = is_transposed(lowering) ? weight : transpose(program, weight);
    x = matmul_rounded(lowering, value_reshape(program, x, &flat), weight, conv->bias,
                       lowering->node->dtype);
    return channels_from_end(program, value_reshape(program, x, &result));
}

static bool can_call(Target target, DType dtype, const Shape *weight) {
    bool can = target_has(target, FEATURE_CONVOLUTION) && weight->rank <= 2 + MAX_WINDOW_AXES &&
               dtype_is_float(dtype) && dtype != DT_F64;
    for (int axis = 0; axis < weight->rank; axis++)
        can &= size_is_constant(weight->sizes[axis]) && !size_is(weight->sizes[axis], 0);
    return can;
}

/* Such a convolution gains more from the methods that only f32 has than from multiplying bf16. */
static bool has_few_pixels(const Lowering *lowering, const Value *weight) {
    const Node *node = lowering->node;
    Shape pixels = (node->op == OP_CONV_WEIGHT_GRADIENT ? node->operands[1] : node)->shape;
    pixels.sizes[pixels.rank - window_axes(lowering) - 1] =
        size_constant(lowering->program->sizes, 1);
    return !weight->invariant &&
           size_range(shape_count(lowering->program->sizes, &pixels)).high <= FEW_PIXELS;
}

/* The dtype in which a call would take operands like `x`, or none if there is no call for them. */
static DType call_dtype(const Lowering *lowering, Value *x, const Shape *weight) {
    DType dtype = gemm_operand(lowering, x)->dtype;
    if (!can_call(lowering->target, dtype, weight))
        return DT_NO_DTYPE;
    if (!lowering->target.cuda)
        return lowering->node->attributes.groups > 1 || has_few_pixels(lowering, x) ? DT_F32
                                                                                    : dtype;
    return dtype == DT_F32 || dtype == lowering->node->dtype ? dtype : DT_NO_DTYPE;
}

/* Changing an image's layout there and back costs as much as a convolution of a short patch. That
 * pays only if later convolutions share it, and a pixel's filters can fill a vector. */
static bool stays_in_planes(Lowering *lowering, const Convolution *conv, DType dtype) {
    IrProgram *program = lowering->program;
    const Attributes *slide = &lowering->node->attributes;
    const Shape *filters = &conv->weight->shape;
    int last = conv->result.rank - 1;
    Strided x;
    bool suits = target_has(lowering->target, FEATURE_PLANAR) && dtype == DT_F32 &&
                 window_axes(lowering) <= 2 &&
                 size_range(shape_merge(program->sizes, filters, 1, filters->rank).sizes[1]).high <=
                     MAX_PLANAR_PATCH &&
                 size_range(conv->result.sizes[last]).high >= MIN_PLANAR_WIDTH &&
                 find_strides(program, conv->x, &x) && size_is(x.strides[last], 1);
    for (int i = 0; i < window_axes(lowering); i++)
        suits &= slide->stride.items[i] <= MAX_PLANAR_STRIDE &&
                 slide->dilation.items[i] <= MAX_PLANAR_DILATION;
    return suits && (size_range(filters->sizes[0]).high < FEW_FILTERS ||
                     !feeds_convolution(lowering, lowering->node));
}

/* `x` in `dtype`, cast in the order of its memory. */
static Value *cast_images(IrProgram *program, Value *x, DType dtype, bool in_planes) {
    if (x->dtype == dtype || in_planes)
        return value_cast(program, x, dtype);
    return channels_from_end(program, value_cast(program, channels_to_end(program, x), dtype));
}

/* A convolution's two gradients share one copy of the gradient that they read. */
static Strided channels_last_operand(Lowering *lowering, Value *x, DType dtype) {
    IrProgram *program = lowering->program;
    Value **cast = memo_slot(lowering, OP_CONV, x, NULL, dtype_traits(dtype));
    if (!*cast)
        *cast = cast_images(program, x, dtype, false);
    return dense_operand(program, *cast, channels_last_order(x->shape.rank));
}

static Call window_call(const Lowering *lowering, CallKind kind) {
    const Attributes *slide = &lowering->node->attributes;
    Call call = {kind,
                 .window = {.groups = slide->groups, .is_transposed = is_transposed(lowering)}};
    for (int i = 0; i < window_axes(lowering); i++) {
        call.window.stride[i] = slide->stride.items[i];
        call.window.padding[i] = slide->padding.items[i];
        call.window.dilation[i] = slide->dilation.items[i];
    }
    return call;
}

static Value *convolve_by_call(Lowering *lowering, const Convolution *conv, DType dtype) {
    IrProgram *program = lowering->program;
    bool cuda = lowering->target.cuda;
    DType sums = cuda ? dtype : DT_F32;
    bool in_planes = !is_transposed(lowering) && stays_in_planes(lowering, conv, dtype);
    const int *order = in_planes ? NULL : channels_last_order(conv->result.rank);
    Call call = window_call(lowering, CALL_CONVOLUTION);
    call.window.in_planes = in_planes;
    call.operands[0] = in_planes ? dense_operand(program, value_cast(program, conv->x, dtype), NULL)
                                 : channels_last_operand(lowering, conv->x, dtype);
    bool widens_as_it_packs = !cuda && !in_planes && call.window.groups == 1 && dtype == DT_F32 &&
                              dtype_bytes(conv->weight->dtype) == 2;
    Value *weight = widens_as_it_packs ? conv->weight : value_cast(program, conv->weight, dtype);
    call.operands[1] = dense_operand(program, weight, cuda ? order : NULL);
    if (conv->bias) {
        Value *bias = value_expand(program, conv->bias, &(Shape){1, {conv->result.sizes[1]}});
        call.operands[2] = dense_operand(program, value_cast(program, bias, sums), NULL);
    }
    lowering->has_channels_last |= !in_planes;
    Value *result = value_call(program, &call, sums, &conv->result, order);
    return cast_images(program, result, lowering->node->dtype, in_planes);
}

/* The CPU's depthwise call adds a window's terms in order, which is inaccurate for a long window. A
 * generated kernel sums them in blocks. */
static bool has_long_window(const Lowering *lowering, const Convolution *conv) {
    enum { MAX_PLAIN_TAPS = 1024 };
    const Shape *filters = &conv->weight->shape;
    Shape flat = shape_merge(lowering->program->sizes, filters, 2, filters->rank);
    return size_range(flat.sizes[2]).high > MAX_PLAIN_TAPS;
}

static Convolution convolution_operands(const Lowering *lowering) {
    IrProgram *program = lowering->program;
    const Node *node = lowering->node;
    Convolution conv = {operand_value(lowering, 0), operand_value(lowering, 1),
                        operand_value(lowering, 2), node->shape};
    if (conv.result.rank < conv.weight->shape.rank) {
        conv.x = with_unit_axis(program, conv.x, 0);
        conv.result = shape_insert(&conv.result, 0, conv.x->shape.sizes[0]);
    }
    return conv;
}

Value *lower_convolution(Lowering *lowering) {
    const Node *node = lowering->node;
    Convolution conv = convolution_operands(lowering);
    if (is_pointwise(lowering, &conv))
        return suits_linear_layer(lowering, &conv) ? convolve_pointwise(lowering, &conv)
                                                   : convolve_by_patches(lowering, conv);

    DType dtype = call_dtype(lowering, conv.weight, &conv.weight->shape);
    bool is_depthwise = node->attributes.groups > 1 && size_is(conv.weight->shape.sizes[1], 1) &&
                        dtype_is_float(conv.x->dtype) && node->dtype == conv.x->dtype;
    if (is_depthwise && (lowering->target.cuda || !dtype || has_long_window(lowering, &conv)))
        return convolve_depthwise(lowering, &conv);
    return dtype ? convolve_by_call(lowering, &conv, dtype) : convolve_by_patches(lowering, conv);
}

/* ---- Gradients ---------------------------------------------------------------------------- */

/* A transposed convolution's definition rearranges the weight, which costs too much in every run.
 * So one whose weight is an input, as in training, is a call on the CPU. */
bool has_own_lowering(const Node *composite, const void *context) {
    const Target *target = context;
    if (composite->op != OP_CONV_TRANSPOSE || target->cuda)
        return false;
    const Node *weight = composite->operands[1], *source = weight;
    while (source->operand_count && source->operands[0])
        source = source->operands[0];
    return source->op == OP_INPUT && weight->dtype == composite->dtype &&
           composite->operands[0]->dtype == composite->dtype &&
           can_call(*target, weight->dtype, &weight->shape);
}

Value *lower_conv_transpose(Lowering *lowering) {
    const Attributes *slide = &lowering->node->attributes;
    Convolution conv = convolution_operands(lowering);
    bool is_strided = false, keeps_lengths = true;
    for (int i = 0; i < window_axes(lowering); i++) {
        is_strided |= slide->stride.items[i] > 1;
        keeps_lengths &= !slide->output_padding.items[i];
    }
    if (keeps_lengths && is_pointwise(lowering, &conv))
        return convolve_pointwise(lowering, &conv);
    DType dtype = call_dtype(lowering, conv.weight, &conv.weight->shape);
    return convolve_by_call(lowering, &conv, is_strided ? DT_F32 : dtype);
}

/* x[images, groups * n..., places...] as [groups, n, images * places]. */
static Value *by_groups(Lowering *lowering, Value *x, const Size *rows) {
    IrProgram *program = lowering->program;
    SizePool *sizes = program->sizes;
    const Shape *result = &lowering->node->operands[1]->shape;
    Shape shape = shape_merge(sizes, result, 2, result->rank);
    shape.sizes[1] = size_constant(sizes, lowering->node->attributes.groups);
    shape = shape_insert(&shape, 2, rows);
    x = value_move_axis(program, value_reshape(program, x, &shape), 0, 2);
    shape = shape_merge(sizes, &x->shape, 2, 4);
    return value_reshape(program, x, &shape);
}

/* For each group: the gradient [filters, pixels] times the patches [pixels, patch]. */
static Value *weight_gradient_by_patches(Lowering *lowering, Value *x, Value *gradient) {
    IrProgram *program = lowering->program;
    SizePool *sizes = program->sizes;
    const Node *node = lowering->node;
    const Size *groups = size_constant(sizes, node->attributes.groups);
    x = as_planes(lowering, materialized(program, x));
    x = windows(lowering, x, &node->shape.sizes[2], value_integer(program, x->dtype, 0));
    x = by_groups(lowering, x, shape_merge(sizes, &node->shape, 1, node->shape.rank).sizes[1]);
    gradient = by_groups(lowering, gradient, size_divide(sizes, node->shape.sizes[0], groups));
    return matmul_unrounded(lowering, gradient, transpose(program, x), node->dtype);
}

Value *lower_conv_weight_gradient(Lowering *lowering) {
    IrProgram *program = lowering->program;
    const Shape *weight = &lowering->node->shape;
    Value *x = operand_value(lowering, 0), *gradient = operand_value(lowering, 1);
    DType dtype = lowering->target.cuda ? DT_NO_DTYPE : call_dtype(lowering, x, weight);
    if (!dtype)
        return weight_gradient_by_patches(lowering, x, gradient);

    Call call = window_call(lowering, CALL_WEIGHT_GRADIENT);
    call.operands[0] = channels_last_operand(lowering, x, dtype);
    call.operands[1] = channels_last_operand(lowering, gradient, dtype);
    for (int axis = 2; axis < weight->rank; axis++)
        call.sizes[call.size_count++] = weight->sizes[axis];
    return value_call(program, &call, DT_F32, &(Shape){1, {shape_count(program->sizes, weight)}},
                      NULL);
}
