"""Convolutional networks under torch.compile: their ops, and the layouts of their images."""

import copy

import pytest
import torch
import torch.nn.functional as F
from compiled import assert_same, compare, through_dynamo, through_fx, with_gradients
from torch import nn

from dtypec.torch_compile import interpolation

aten = torch.ops.aten
needs_products = pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"),
    reason="convolutions are left to PyTorch without AVX2",
)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def leaf(*shape, dtype=torch.float32, layout=torch.contiguous_format):
    return torch.randn(shape).to(dtype, memory_format=layout).requires_grad_()


# ---- Batch norm


@pytest.mark.parametrize("parameters", [torch.float32, torch.bfloat16])
def test_batch_norm_of_bf16_rounds_as_eager_does(parameters):
    def norms(x, y, weight, bias, mean, variance):
        arguments = weight, bias, mean, variance, True, 0.1, 1e-5
        result, *statistics = aten._native_batch_norm_legit_functional(x, *arguments)
        evaluated = F.batch_norm(y, mean, variance, weight, bias)
        return result, evaluated, [each.detach() for each in statistics]

    images = [leaf(3, 4, 5, 2, dtype=torch.bfloat16) for _ in range(2)]
    vectors = [leaf(4, dtype=parameters) for _ in range(2)]
    running = [torch.rand(4).to(parameters) + 0.5 for _ in range(2)]
    assert compare(norms, *images, *vectors, *running, rtol=1e-5, atol=1e-5).left == []


def test_a_batch_norm_that_writes_its_statistics_is_left_to_pytorch():
    def norm(x, mean, variance):
        return aten.native_batch_norm(x, None, None, mean, variance, True, 0.1, 1e-5)[0]

    run = compare(norm, torch.randn(4, 3), torch.zeros(3), torch.ones(3))
    assert run.left == ["native_batch_norm.default"]


# ---- Pooling and interpolation


def test_max_pools_choose_eagers_elements():
    """Among ties, infinities and NaNs too."""

    def pools(x, y):
        return (
            F.max_pool2d(x, 3, 2, 1, return_indices=True),
            F.max_pool2d(y, (2, 3), (3, 1), 1, (2, 1), ceil_mode=True, return_indices=True),
        )

    x = torch.randint(-2, 2, (2, 3, 8, 7)).bfloat16()
    x[0, 0, :4], x[1, 1, 2:4, 3] = -torch.inf, torch.nan
    assert compare(pools, x.clone().requires_grad_(), x.requires_grad_(), exact=True).left == []


def test_average_pools_count_as_eager_does():
    def pools(x):
        return (
            F.avg_pool2d(x, 3, (2, 1), 1, ceil_mode=True, count_include_pad=False),
            F.avg_pool2d(x, 2, 3, divisor_override=3),
            F.avg_pool2d(x, 8),
            F.adaptive_avg_pool2d(x, (4, 13)),
        )

    assert compare(pools, leaf(2, 3, 9, 11)).left == []


def test_interpolation_takes_eagers_pixels():
    def resized(x):
        return (
            F.interpolate(x, scale_factor=1.7),
            F.interpolate(x, size=(14, 4), mode="nearest-exact"),
            F.interpolate(x, scale_factor=(0.6, 2.3), mode="bilinear"),
            F.interpolate(x, size=(20, 1), mode="bilinear", align_corners=True),
        )

    kernels = dict(aten.upsample_nearest2d.vec.py_kernels)
    with interpolation.kept_whole():
        assert compare(resized, leaf(2, 3, 9, 11)).left == []
    assert aten.upsample_nearest2d.vec.py_kernels == kernels


# ---- Convolutions

# The input's and the weight's shapes, stride, padding, dilation, transposed, its padding, groups.
CONVOLUTIONS = [
    ((2, 3, 13, 12), (8, 3, 7, 7), [2, 2], [3, 3], [1, 1], False, [0, 0], 1),
    ((3, 40, 5, 2), (33, 40, 3, 3), [1, 1], [1, 1], [1, 1], False, [0, 0], 1),
    ((2, 6, 8, 9), (6, 1, 3, 5), [2, 1], [1, 2], [1, 1], False, [0, 0], 6),
    ((2, 6, 4, 3), (6, 10, 4, 3), [2, 3], [1, 0], [1, 1], True, [1, 2], 2),
    ((2, 5, 17), (9, 5, 3), [3], [0], [2], False, [0], 1),
    ((2, 20, 4, 4), (7, 20, 1, 1), [1, 1], [0, 0], [1, 1], False, [0, 0], 1),
]


@needs_products
def test_convolutions_and_their_gradients():
    def convolve(operands):
        cases = zip(operands, CONVOLUTIONS, strict=True)
        return [aten.convolution(*tensors, *case[2:]) for tensors, case in cases]

    operands = [
        (leaf(*x), leaf(*weight), leaf(weight[1] * groups if is_transposed else weight[0]))
        for x, weight, _, _, _, is_transposed, _, groups in CONVOLUTIONS
    ]
    assert compare(convolve, operands, rtol=1e-5, atol=1e-4).left == []


@needs_products
def test_an_infinite_gradient_reaches_only_the_weights_that_eager_gives_it_to():
    def gradients(grad, x, weight):
        options = [1, 1], [0, 0], [1, 1], False, [0, 0], 1, [True, True, False]
        return aten.convolution_backward(grad, x, weight, None, *options)[:2]

    arguments = torch.randn(2, 32, 4, 4), torch.randn(2, 32, 6, 6), torch.randn(32, 32, 3, 3)
    arguments[0][1, 5, 2, 1] = torch.inf
    assert_same(through_fx(gradients, *arguments)(*arguments), gradients(*arguments), **LOOSE)


# ---- Networks

LOOSE = {"rtol": 1e-4, "atol": 1e-4}


class Network(nn.Module):
    def __init__(self, middle=lambda x: x):
        super().__init__()
        self.first, self.norm = nn.Conv2d(3, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8)
        self.middle, self.last = middle, nn.Conv2d(8, 4, 3, stride=2, padding=1)

    def forward(self, x):
        x = F.max_pool2d(self.middle(self.norm(self.first(x)).relu()), 2)
        return self.last(F.interpolate(x, scale_factor=2))


def channels_last_inputs(program):
    types = {program.partition.lowering.type_of(x) for r in program.launchers for x in r.inputs}
    return [x for x in types if len(x.shape) == 4 and x.strides[1] == 1]


@needs_products
def test_a_network_trains_at_any_size_with_its_images_channels_last():
    eager = Network()
    twin = copy.deepcopy(eager)
    run = through_dynamo(twin, dynamic=True)
    for shape in (2, 3, 12, 14), (5, 3, 20, 16):
        x = leaf(*shape)
        assert_same(with_gradients(run, twin)(x), with_gradients(eager)(x), **LOOSE)
    _, backward = run.programs
    assert run.left == []
    assert channels_last_inputs(backward)


@needs_products
def test_an_op_of_pytorchs_gets_a_saved_image_with_eagers_strides():
    class Flattening(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x * 2

        @staticmethod
        def backward(context, grad):
            (x,) = context.saved_tensors
            return torch.igamma(x.view(-1) + 1, grad.reshape(-1).abs()).view(x.shape)

    run = compare(Network(lambda x: Flattening.apply(x)), leaf(2, 3, 8, 8), dynamo=True, **LOOSE)
    assert run.left == ["igamma.default"]
    assert channels_last_inputs(run.programs[1])


def test_pytorchs_bf16_convolutions_get_channels_last_images(monkeypatch):
    """They are PyTorch's where there is AMX."""
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: True)
    with torch.autocast("cpu", torch.bfloat16):
        run = compare(Network(), leaf(2, 3, 8, 8), dynamo=True, rtol=2e-2, atol=2e-2)
    assert run.left == ["convolution.default", "convolution_backward.default"]
    assert all(map(channels_last_inputs, run.programs))
