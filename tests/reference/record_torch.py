"""Records what PyTorch computes for every op, in torch_results.safetensors.

Run it with PyTorch and safetensors installed, after adding an op or a case. torch_test.c holds the
reference interpreter to the file, whose keys are

    DTYPE|input|NAME            a tensor that the cases of that dtype may use
    DTYPE|CLOSENESS|EXPRESSION  a result, for an expression as in tests/support/graph_text.h

Where PyTorch has no CPU kernel for a dtype (most ops on fp8, u16 and u32), the result is that of
the same op in f32 or i64, cast back. Such cases on u64 are left out.
"""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal

import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional as F

DTYPES = {
    "bool": torch.bool,
    "u8": torch.uint8,
    "u16": torch.uint16,
    "u32": torch.uint32,
    "u64": torch.uint64,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
    "f8e4m3": torch.float8_e4m3fn,
    "f8e5m2": torch.float8_e5m2,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
}
ALL = list(DTYPES)
INTEGRAL, INTEGERS, FLOATS, NUMBERS = ALL[:9], ALL[1:9], ALL[9:], ALL[1:]
USUAL_FLOATS = ["f16", "bf16", "f32", "f64"]
# An op that only moves elements is tried on two widths.
MOVED = ["i8", "f32"]
INF, NAN = math.inf, math.nan


@dataclass
class Case:
    expression: str
    compute: Callable[[Any], Tensor]
    dtypes: list[str]
    # "steps" holds each element to its own size, and "scale" to that of the largest.
    closeness: Literal["bits", "steps", "scale"] = "bits"
    # For ops in which PyTorch rounds narrow floats on the way, where dtypec rounds once.
    rounds_once: bool = False


# ---- Inputs --------------------------------------------------------------------------------------

# fmt: off
AWKWARD_FLOATS = [
    (0.0, 0.0), (-0.0, 3.0), (1.0, 0.0), (-1.0, -0.0), (0.5, 0.1), (1.5, -0.5), (2.5, 2.5),
    (-2.5, 0.75), (7.0, -2.0), (-7.0, 2.0), (-6.0, -3.0), (0.3, 1e-3), (21.0, 0.7), (-19.0, 3.3),
    (1e-6, 1e-5), (300.0, 0.011), (INF, 2.0), (-INF, -INF), (3.0, INF), (-3.0, INF), (NAN, 1.0),
    (1.0, NAN),
]
AWKWARD_INTEGERS = [
    (0, 1), (1, -1), (-1, -3), (-1, -2), (7, 2), (-7, 2), (7, -2), (-7, -2), (6, -3), (3, 5),
    (100, 100), (-100, 27), (2, 9),
]
SHAPES = {
    "x": (2, 3, 4), "y": (2, 3, 4), "column": (3, 1), "scalar": (), "empty": (2, 0, 4),
    "v3": (3,), "w3": (3,), "v4": (4,), "w4": (4,), "m34": (3, 4), "m42": (4, 2), "m24": (2, 4),
    "stack": (2, 1, 4, 2), "image": (1, 4, 5, 4), "signal": (4, 7), "volume": (1, 2, 3, 3, 4),
    "k1": (3, 4, 3), "k2": (4, 2, 3, 2), "k3": (3, 2, 2, 1, 2),
    "q": (2, 4, 3, 2), "k": (2, 2, 4, 2), "v": (2, 2, 4, 3),
}
# fmt: on


def awkward_pairs(dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    if dtype == torch.bool:
        pairs = torch.tensor([(0, 0), (0, 1), (1, 0), (1, 1)])
    elif dtype.is_floating_point:
        limits = torch.finfo(dtype)
        ends = [(limits.max, limits.max), (limits.tiny, 4.0)]
        pairs = torch.tensor(AWKWARD_FLOATS + ends, dtype=torch.float64)
    else:
        low, high = torch.iinfo(dtype).min, min(torch.iinfo(dtype).max, 2**63 - 1)
        pairs = torch.tensor([*AWKWARD_INTEGERS, (high, 3), (low, 3), (high, high)])
    return pairs[:, 0].to(dtype), pairs[:, 1].to(dtype)


def near_ties(dtype: torch.dtype, stride: int) -> Tensor:
    """Midpoints between neighbours in `dtype`, past its largest too, and f32's next values."""
    codes = torch.arange(2 ** (8 * dtype.itemsize - 1))
    values = codes.to(torch.uint8 if dtype.itemsize == 1 else torch.int16).view(dtype).double()
    values = values[values.isfinite()]
    values = torch.cat([values, 2 * values[-1:] - values[-2:-1]])
    ties = ((values[:-1] + values[1:]) / 2).float()
    ties = torch.cat([ties[:-2:stride], -ties[-2:], ties[-2:]])
    return torch.cat([ties, ties.nextafter(0 * ties), ties.nextafter(INF * ties)])


def make_inputs(name: str) -> dict[str, Tensor]:
    dtype = DTYPES[name]
    torch.manual_seed(ALL.index(name))

    def typical(shape: tuple[int, ...]) -> Tensor:
        if dtype.is_floating_point:
            return torch.randn(shape, dtype=torch.float64).to(dtype)
        return (
            torch.randint(0, 2, shape) if dtype == torch.bool else torch.randint(-90, 90, shape)
        ).to(dtype)

    inputs = {key: typical(shape) for key, shape in SHAPES.items()}
    inputs["a"], inputs["b"] = awkward_pairs(dtype)
    inputs |= {
        "small": torch.tensor([0, 0.4, 0.9, 1, 1.5, 2.5, 3, 17.7, 111, 120]).to(dtype),
        "negative": torch.tensor([-0.0, -0.9, -1, -1.5, -2.5, -111]).to(dtype),
        "distinct": (torch.randperm(24).reshape(2, 3, 4) - 9).to(dtype),
        "holes": torch.tensor([[1, NAN, 3, NAN], [-INF] * 4, [0, -INF, 2, 2]]).to(dtype),
        "p": torch.cat([torch.rand(9), torch.tensor([0, 1, 1])]).reshape(3, 4).to(dtype),
        "r": torch.rand(3, 4).to(dtype),
        "spread": (torch.rand(3) + 0.5).to(dtype),
        "mask": torch.tensor([[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 0, 0]]).bool(),
        "rows": torch.tensor([[1, 0, 1], [0, 0, 1]]).bool(),
        "ids": torch.tensor([[2, 0], [1, 2]]),
        "picks": torch.tensor([2, 0, 2]),
        "wraps": torch.tensor([-1, 0]),
        "places": torch.tensor([[[2, 0, 1], [2, 1, 0]], [[0, 0, 1], [1, 0, 2]]]),
        "labels": torch.tensor([[2, -100, 0, 1], [1, 1, -100, 0]]),
    }
    if name in ("i64", "u64", "f64"):
        # Each would round differently by way of another float.
        above_ties = [2**24 + 1, 2**53 + 1, 2**60 + 2**36 + 1, 2**40 + 2**32 + 1, 2**63 - 1]
        inputs["twice"] = torch.tensor(above_ties).to(dtype)
    if name == "f64":
        above_ties_of_narrow = [1 + 2.0**-bits + 2.0**-40 for bits in (3, 4, 8, 11, 24)]
        inputs["twice"] = torch.tensor(above_ties_of_narrow, dtype=dtype)
    if name == "f32":
        for narrow, stride in (("f8e4m3", 1), ("f8e5m2", 1), ("f16", 331), ("bf16", 331)):
            inputs[f"ties_{narrow}"] = near_ties(DTYPES[narrow], stride)
    if name.startswith("f8"):
        inputs["codes"] = torch.arange(256).to(torch.uint8).view(dtype)
    return inputs


# ---- Cases ---------------------------------------------------------------------------------------


def on(function: Callable[..., Tensor], *names: str, **options: Any) -> Callable[[Any], Tensor]:
    """Calls the function on the inputs of these names."""
    return lambda t: function(*(getattr(t, name) for name in names), **options)


def conversions() -> Iterator[Case]:
    def cast(source: str, target: str, dtypes: list[str]) -> Case:
        return Case(f"{target}({source})", on(Tensor.to, source, dtype=DTYPES[target]), dtypes)

    for target in ALL:
        # A float that an integer cannot hold is undefined in PyTorch.
        yield cast("a", target, INTEGRAL if target in INTEGERS else ALL)
    for target in INTEGERS:
        yield cast("small", target, FLOATS)
    for target in ("i8", "i64"):
        yield cast("negative", target, FLOATS)
    for target in FLOATS:
        yield cast("twice", target, ["i64", "u64", "f64"])
    for target in FLOATS[:4]:
        yield cast(f"ties_{target}", target, ["f32"])
    yield cast("codes", "f32", FLOATS[:2])
    yield Case("bitcast(x, u8)", lambda t: t.x.view(torch.uint8), ["i8", "bf16", "f32"])
    yield Case("bitcast(x, i32)", lambda t: t.x.view(torch.int32), ["i8", "bf16", "f64"])


def maps() -> Iterator[Case]:
    for name in "neg abs floor ceil trunc round sign relu".split():
        yield Case(f"{name}(a)", on(getattr(torch, name), "a"), NUMBERS)
    for name in ("isnan", "isinf", "isfinite"):
        yield Case(f"{name}(a)", on(getattr(torch, name), "a"), [*FLOATS, "i32"])
    for name in "exp log reciprocal sqrt rsqrt sin cos tanh sigmoid".split():
        yield Case(f"{name}(a)", on(getattr(torch, name), "a"), FLOATS, "steps")
    more = "exp2 expm1 log2 log10 log1p tan asin acos atan sinh cosh asinh acosh atanh erfc erfinv"
    for name in more.split():
        yield Case(f"{name}(a)", on(getattr(torch, name), "a"), USUAL_FLOATS, "steps")
    yield Case("atan2(a, b)", on(torch.atan2, "a", "b"), USUAL_FLOATS, "steps")
    yield Case("fmod(a, b)", on(torch.fmod, "a", "b"), NUMBERS)
    for side in ("left", "right"):
        shift = on(getattr(torch, f"bitwise_{side}_shift"), "a", "b")
        yield Case(f"shift_{side}(a, b)", shift, ["u8", "i8", "i16", "i32", "i64"])
    # PyTorch's vectorised erf has an absolute error, which is all there is of a tiny result.
    yield Case("erf(a)", on(torch.erf, "a"), FLOATS, "scale")
    yield Case("silu(a)", on(F.silu, "a"), FLOATS, "steps")
    yield Case("softplus(a)", on(F.softplus, "a"), FLOATS, "steps")
    yield Case("gelu(x)", on(F.gelu, "x"), FLOATS, "scale")
    yield Case("gelu_tanh(x)", on(F.gelu, "x", approximate="tanh"), FLOATS, "scale")
    yield Case("lerp(m34, p, r)", on(torch.lerp, "m34", "p", "r"), FLOATS, "scale")

    for name in "add mul maximum minimum eq ne lt le gt ge".split():
        yield Case(f"{name}(a, b)", on(getattr(torch, name), "a", "b"), ALL)
    for name in ("add", "sub", "mul", "div"):
        yield Case(f"{name}(x, column)", on(getattr(torch, name), "x", "column"), USUAL_FLOATS)
    yield Case("sub(a, b)", on(torch.sub, "a", "b"), NUMBERS)
    yield Case("div(a, b)", on(torch.div, "a", "b"), FLOATS)
    yield Case("floor_div(a, b)", on(torch.floor_divide, "a", "b"), NUMBERS, rounds_once=True)
    yield Case("mod(a, b)", on(torch.remainder, "a", "b"), NUMBERS)
    yield Case("pow(a, b)", on(torch.pow, "a", "b"), NUMBERS, "steps")
    yield Case("not(a)", on(operator.invert, "a"), INTEGRAL)
    for name in ("and", "or", "xor"):
        yield Case(f"{name}(a, b)", on(getattr(torch, f"bitwise_{name}"), "a", "b"), INTEGRAL)

    some = ["u8", "i64", "bf16", "f32"]
    for name in ("where", "select"):
        yield Case(f"{name}(mask, x, v4)", on(torch.where, "mask", "x", "v4"), some)
    yield Case("clamp(x, v4, column)", on(torch.clamp, "x", "v4", "column"), some)
    yield Case("clamp(a, b)", lambda t: t.a.clamp(min=t.b), some)
    yield Case("clamp(a, none, b)", lambda t: t.a.clamp(max=t.b), some)
    yield Case("masked_fill(x, mask, scalar)", on(torch.masked_fill, "x", "mask", "scalar"), some)
    yield Case("in_place(x, column)", lambda t: t.x.clone().copy_(t.column), MOVED)


def activations() -> Iterator[Case]:
    table: dict[str, Callable[[Any], Tensor]] = {
        "leaky_relu(a, alpha=0.2)": on(F.leaky_relu, "a", negative_slope=0.2),
        "elu(a, alpha=1.5)": on(F.elu, "a", alpha=1.5),
        "celu(a, alpha=1.5)": on(F.celu, "a", alpha=1.5),
        "log_sigmoid(a)": on(F.logsigmoid, "a"),
        "prelu(x, v3)": on(F.prelu, "x", "v3"),
        "prelu(v4, scalar)": on(F.prelu, "v4", "scalar"),
        "glu(x, axis=-1)": on(F.glu, "x", dim=-1),
        "glu(x, axis=0)": on(F.glu, "x", dim=0),
        "hardswish(x)": on(F.hardswish, "x"),
    }
    for name in "selu hardsigmoid mish softsign".split():
        table[f"{name}(a)"] = on(getattr(F, name), "a")
    for expression, compute in table.items():
        yield Case(expression, compute, USUAL_FLOATS, "steps", rounds_once=True)
    clipped = ["i8", "i64", "bf16", "f32"]
    yield Case("relu6(a)", on(F.relu6, "a"), clipped)
    yield Case("hardtanh(a, low=-2.5, high=3.5)", lambda t: F.hardtanh(t.a, -2.5, 3.5), clipped)


def sources() -> Iterator[Case]:
    yield Case("full(f16[2], data=0.1)", lambda _: torch.full((2,), 0.1).half(), ["f16"])
    yield Case("size(u8[2], value=300)", lambda _: torch.full((2,), 300).byte(), ["u8"])
    yield Case("arange(bf16[270])", lambda _: torch.arange(270).bfloat16(), ["bf16"])
    yield Case("constant(i8[2], data=[3, -4])", lambda _: torch.tensor([3, -4]).char(), ["i8"])


def total(x: Tensor, **options: Any) -> Tensor:
    """In the input's dtype: the typed graph has any widening as a cast of its own."""
    return torch.sum(x, dtype=x.dtype, **options)


def reductions() -> Iterator[Case]:
    ordered = ["u8", "i64", "bf16", "f32"]
    table: list[tuple[str, Callable[..., Tensor], list[str], Literal["bits", "scale"]]] = [
        ("sum", total, [*FLOATS, "bool", "u8", "i16", "i64"], "scale"),
        ("mean", torch.mean, USUAL_FLOATS, "scale"),
        ("norm", torch.linalg.vector_norm, USUAL_FLOATS, "scale"),
        ("logsumexp", torch.logsumexp, USUAL_FLOATS, "scale"),
        ("max", torch.amax, ordered, "bits"),
        ("min", torch.amin, ordered, "bits"),
    ]
    for name, reduce, dtypes, closeness in table:
        # Of terms that cannot cancel, since a lone result has only its own size to be held to.
        yield Case(f"{name}(r)", on(reduce, "r", dim=(0, 1)), ["bf16", "f32"], closeness)
        yield Case(f"{name}(x, axes=1)", on(reduce, "x", dim=1), dtypes, closeness)
        keeping = on(reduce, "x", dim=(-1, 0), keepdim=True)
        yield Case(f"{name}(x, axes=[-1, 0], keep)", keeping, ["f32"], closeness)
        yield Case(f"{name}(holes, axes=1)", on(reduce, "holes", dim=1), ["f32"], closeness)
        yield Case(f"{name}(scalar)", on(reduce, "scalar", dim=0), ["f32"], closeness)
        if closeness == "scale":
            yield Case(f"{name}(empty, axes=1)", on(reduce, "empty", dim=1), ["f32"])
    for name in ("any", "all"):
        for source in ("mask", "holes", "empty"):
            yield Case(
                f"{name}({source}, axes=1)", on(getattr(torch, name), source, dim=1), ["f32"]
            )
        yield Case(f"{name}(x, axes=0)", on(getattr(torch, name), "x", dim=0), ["bool", "i32"])

    for source in ("x", "empty"):
        product = on(lambda x: x.prod(1, dtype=x.dtype), source)
        yield Case(f"prod({source}, axes=1)", product, ["bool", "i8", "i64", "f32"], "scale")
    for name in ("var", "std"):
        for correction in (0, 1, 3):
            spread = on(getattr(torch, name), "x", dim=1, correction=correction)
            expression = f"{name}(x, axes=1, correction={correction})"
            yield Case(expression, spread, USUAL_FLOATS, "scale")

    yield Case("argmin(x, axis=1)", on(torch.argmin, "x", dim=1), ordered)
    yield Case("argmin(holes, axis=1)", on(torch.argmin, "holes", dim=1), ["f32"])
    yield Case("argmax(x, axis=1)", on(torch.argmax, "x", dim=1), ordered)
    keeping = on(torch.argmax, "holes", dim=-1, keepdim=True)
    yield Case("argmax(holes, axis=-1, keep)", keeping, ["f32"])
    yield Case("topk(x, value=2, axis=1)", lambda t: t.x.topk(2, 1).values, ordered)
    yield Case("topk(holes, value=3, axis=1)", lambda t: t.holes.topk(3, 1).values, ["f32"])
    yield Case("topk_indices(distinct, value=3, axis=2)", lambda t: t.distinct.topk(3)[1], ordered)
    summed = [*USUAL_FLOATS, "i8", "i64"]
    yield Case("cumsum(x, axis=1)", lambda t: t.x.cumsum(1, dtype=t.x.dtype), summed, "scale")
    for name in ("softmax", "log_softmax"):
        function = getattr(torch, name)
        yield Case(f"{name}(x, axis=-1)", on(function, "x", dim=-1), FLOATS, "scale")
        yield Case(f"{name}(x, axis=1)", on(function, "x", dim=1), ["f32"], "scale")
        yield Case(f"{name}(holes, axis=1)", on(function, "holes", dim=1), ["f32"], "scale")


def norms_and_losses() -> Iterator[Case]:
    composites: dict[str, Callable[[Any], Tensor]] = {
        "layer_norm(x, v4, w4, eps=1e-2)": lambda t: F.layer_norm(t.x, [4], t.v4, t.w4, 1e-2),
        "layer_norm(x, none, w4)": lambda t: F.layer_norm(t.x, [4], None, t.w4, 0),
        "rms_norm(x, v4, eps=1e-2)": lambda t: F.rms_norm(t.x, [4], t.v4, 1e-2),
        "group_norm(image, v4, w4, groups=2, eps=1e-2)": lambda t: F.group_norm(
            t.image, 2, t.v4, t.w4, 1e-2
        ),
        "group_norm(x, groups=3, eps=1e-5)": lambda t: F.group_norm(t.x, 3),
        "batch_norm(x, v3, spread, w3, v3, eps=1e-2)": lambda t: F.batch_norm(
            t.x, t.v3, t.spread, t.w3, t.v3, eps=1e-2
        ),
        "cross_entropy(m34, picks, value=2)": on(F.cross_entropy, "m34", "picks", ignore_index=2),
        "cross_entropy(v4, i64(3))": lambda t: F.cross_entropy(t.v4, torch.tensor(3)),
        "mse_loss(x, column)": lambda t: F.mse_loss(t.x, t.column.expand_as(t.x)),
    }
    for expression, compute in composites.items():
        yield Case(expression, compute, USUAL_FLOATS, "scale", rounds_once=True)
    for reduction in ("mean", "sum", "none"):
        for name, x, target in (
            ("cross_entropy", "x", "labels"),
            ("cross_entropy", "m34", "r"),
            ("mse_loss", "x", "y"),
            ("binary_cross_entropy", "p", "r"),
        ):
            expression = f"{name}({x}, {target}, reduction={reduction})"
            compute = on(getattr(F, name), x, target, reduction=reduction)
            yield Case(expression, compute, ["bf16", "f32"], "scale", rounds_once=True)


def contractions() -> Iterator[Case]:
    every = [*FLOATS, "u8", "i32", "i64"]
    some = ["bf16", "f32", "i64"]
    yield Case("linear(x, m34, v3)", on(F.linear, "x", "m34", "v3"), every, "scale")
    yield Case("linear(v4, m34)", on(F.linear, "v4", "m34"), some, "scale")
    yield Case("matmul(x, m42)", on(torch.matmul, "x", "m42"), every, "scale")
    for left, right in (("x", "stack"), ("v4", "stack"), ("x", "v4"), ("v4", "w4")):
        yield Case(f"matmul({left}, {right})", on(torch.matmul, left, right), some, "scale")
    yield Case("matmul(m34, m42, i32)", lambda t: t.m34.int() @ t.m42.int(), ["i8"])
    yield Case("matmul(m34, m42, f32)", lambda t: t.m34.float() @ t.m42.float(), ["bf16"], "scale")
    yield Case("matmul(transpose(empty, axes=[1, 2]), empty)", lambda t: t.empty.mT @ t.empty, some)

    convolutions = {
        "conv(signal, k1, v3, stride=2, padding=2, dilation=2)": on(
            F.conv1d, "signal", "k1", "v3", stride=2, padding=2, dilation=2
        ),
        "conv(image, k2, v4, stride=[2, 1], padding=[1, 0], groups=2)": on(
            F.conv2d, "image", "k2", "v4", stride=(2, 1), padding=(1, 0), groups=2
        ),
        "conv(volume, k3, dilation=[2, 1, 1])": on(F.conv3d, "volume", "k3", dilation=(2, 1, 1)),
    }
    for expression, compute in convolutions.items():
        yield Case(expression, compute, ["f16", "f64", *some], "scale", rounds_once=True)

    sliding = "window=3, stride=2, padding=1"
    yield Case(f"pool(image, {sliding})", lambda t: F.max_pool2d(t.image, 3, 2, 1), some)
    yield Case("pool(holes, window=2)", lambda t: F.max_pool1d(t.holes, 2), ["f32"])
    yield Case("pool(volume, window=[2, 1, 2])", lambda t: F.max_pool3d(t.volume, (2, 1, 2)), some)
    pools: dict[str, Callable[[Any], Tensor]] = {
        "min": lambda t: -F.max_pool2d(-t.image, 3, 2, 1),
        "mean": lambda t: F.avg_pool2d(t.image, 3, 2, 1),
        "sum": lambda t: F.avg_pool2d(t.image, 3, 2, 1, divisor_override=1),
    }
    for reduction, compute in pools.items():
        yield Case(f"pool(image, {sliding}, reduction={reduction})", compute, some, "scale")

    def attend(*names: str, **options: Any) -> Callable[[Any], Tensor]:
        return on(F.scaled_dot_product_attention, *names, enable_gqa=True, **options)

    attentions = {
        "attention(q, q, q)": attend("q", "q", "q"),
        "attention(q, k, v, causal, scale=0.3)": attend("q", "k", "v", is_causal=True, scale=0.3),
        "attention(q, k, v, mask)": attend("q", "k", "v", "mask"),
        "attention(q, k, v, m34)": attend("q", "k", "v", "m34"),
    }
    for expression, compute in attentions.items():
        yield Case(expression, compute, ["bf16", "f32", "f64"], "scale")
    yield Case("attention(q, k, v, holes)", attend("q", "k", "v", "holes"), ["f32"], "scale")


def resampling() -> Iterator[Case]:
    def resize(name: str, **options: Any) -> Callable[[Any], Tensor]:
        return on(F.interpolate, name, **options)

    exact = {
        "interpolate(image, size=[7, 3])": resize("image", size=(7, 3)),
        "interpolate(volume, scale_factor=1.7, mode=1)": resize(
            "volume", scale_factor=1.7, mode="nearest-exact"
        ),
        "adaptive_pool(image, size=[3, 5])": lambda t: F.adaptive_max_pool2d(t.image, (3, 5)),
    }
    for expression, compute in exact.items():
        yield Case(expression, compute, ["bf16", "f32"])
    rounded = {
        "interpolate(x, scale_factor=2.3, mode=2)": resize("x", scale_factor=2.3, mode="linear"),
        "interpolate(volume, size=[2, 5, 1], mode=2, align_corners)": resize(
            "volume", size=(2, 5, 1), mode="trilinear", align_corners=True
        ),
        "interpolate(image, scale_factor=[0.8, 2], mode=3)": resize(
            "image", scale_factor=(0.8, 2), mode="bicubic"
        ),
        "interpolate(image, size=[10, 2], mode=3, antialias)": resize(
            "image", size=(10, 2), mode="bicubic", antialias=True
        ),
        "interpolate(image, size=[3], mode=2, antialias, align_corners)": resize(
            "image", size=3, mode="bilinear", antialias=True, align_corners=True
        ),
        "adaptive_pool(volume, size=[2], reduction=mean)": lambda t: F.adaptive_avg_pool3d(
            t.volume, 2
        ),
        "instance_norm(x, v3, w3, eps=1e-2)": lambda t: F.instance_norm(
            t.x, weight=t.v3, bias=t.w3, eps=1e-2
        ),
        "conv_transpose(x, k1, v4, stride=3, padding=2, output_padding=1, dilation=2)": on(
            F.conv_transpose1d, "x", "k1", "v4", stride=3, padding=2, output_padding=1, dilation=2
        ),
        "conv_transpose(image, k2, v4, stride=[2, 1], padding=[1, 0], groups=2)": on(
            F.conv_transpose2d, "image", "k2", "v4", stride=(2, 1), padding=(1, 0), groups=2
        ),
    }
    for expression, compute in rounded.items():
        yield Case(expression, compute, ["bf16", "f32", "f64"], "scale", rounds_once=True)


def sorting_and_counting() -> Iterator[Case]:
    yield Case("sort(a)", lambda t: t.a.sort(stable=True).values, ["bool", "i8", "f16", "f64"])
    yield Case("argsort(a)", lambda t: t.a.argsort(stable=True), ["bool", "i8", "f16", "f64"])
    falling = on(torch.argsort, "holes", dim=1, descending=True, stable=True)
    yield Case("sort_indices(holes, axis=1, descending)", falling, ["f32"])
    yield Case("median(a)", lambda t: t.a.median(0).values, ["i8", "f16", "f64"])
    yield Case("median_indices(a, keep)", lambda t: t.a.median(0, True).indices, ["i8", "f32"])
    yield Case("median_indices(holes, axis=1)", lambda t: t.holes.median(1).indices, ["f32"])
    yield Case("histc(a, value=7, low=-7, high=7)", lambda t: t.a.histc(7, -7, 7), ["f32", "f64"])
    yield Case("histc(x, value=5)", lambda t: t.x.histc(5), ["f32", "f64"])
    yield Case("bincount(mod(a, 5), value=6)", lambda t: (t.a % 5).bincount(minlength=6), ["i64"])
    weighted = "bincount(mod(a, 5), f32(mod(b, 3)), value=5, f32)"
    yield Case(weighted, lambda t: (t.a % 5).bincount((t.b % 3).float(), 5), ["i64"])


def layout_and_indexing() -> Iterator[Case]:
    moves: dict[str, Callable[[Any], Tensor]] = {
        "reshape(x, [4, -1])": lambda t: t.x.reshape(4, -1),
        "expand(column, [2, -1, 2])": lambda t: t.column.expand(2, -1, 2),
        "permute(x, axes=[2, 0, 1])": lambda t: t.x.permute(2, 0, 1),
        "transpose(x, axes=[-1, 0])": lambda t: t.x.transpose(-1, 0),
        "slice(x, axis=2, start=1, stop=9, step=2)": lambda t: t.x[..., 1:9:2],
        "slice(x, axis=1, start=-9, stop=-1)": lambda t: t.x[:, -9:-1],
        "slice(x, axis=2, start=9, step=-2)": lambda t: t.x.flip(2)[..., ::2],
        "slice(x, start=5)": lambda t: t.x[5:],
        "concat(x, empty, y, axis=1)": lambda t: torch.cat([t.x, t.empty, t.y], 1),
        "pad(m34, before=1, after=2, data=7)": lambda t: F.pad(t.m34, (0, 0, 1, 2), value=7),
        "pad(m34, axis=1, before=-2, after=1)": lambda t: F.pad(t.m34, (-2, 1)),
        "embedding(m34, ids)": on(F.embedding, "ids", "m34"),
        "embedding(m34, wraps)": lambda t: t.m34[t.wraps],
        "index_select(x, picks, axis=1)": lambda t: t.x.index_select(1, t.picks),
        "gather(x, places, axis=1)": lambda t: t.x.gather(1, t.places),
        "scatter(x, places, y, axis=1)": lambda t: t.x.scatter(1, t.places, t.y),
        "scatter(x, places, 5, axis=2)": lambda t: t.x.scatter(2, t.places, 5),
        "index_put(m34, picks, p)": lambda t: t.m34.index_put((t.picks,), t.p),
        "index_put(m34, ids, m24)": lambda t: t.m34.index_put((t.ids,), t.m24),
        "index_put(m34, wraps, v4)": lambda t: t.m34.index_put((t.wraps,), t.v4),
        "index_put(x, rows, m34)": lambda t: t.x.index_put((t.rows,), t.m34),
        "index_put(x, rows, v4)": lambda t: t.x.index_put((t.rows,), t.v4),
        "index_put(m34, mask, scalar)": lambda t: t.m34.index_put((t.mask,), t.scalar),
        "update_slice(m34, i64(1), m24)": lambda t: t.m34.slice_scatter(t.m24, 0, 1),
        "update_slice(m34, i8(-2), column, axis=1)": lambda t: t.m34.slice_scatter(
            t.column, 1, -2, -1
        ),
    }
    for expression, compute in moves.items():
        yield Case(expression, compute, MOVED)
    additions: dict[str, Callable[[Any], Tensor]] = {
        "scatter_add(x, places, y, axis=1)": lambda t: t.x.scatter_add(1, t.places, t.y),
        "index_add(x, picks, y, axis=1)": lambda t: t.x.index_add(1, t.picks, t.y),
    }
    for expression, compute in additions.items():
        yield Case(expression, compute, ["bool", "i8", "bf16", "f32"], "scale", rounds_once=True)


# ---- Recording -----------------------------------------------------------------------------------


def compute_widened(case: Case, inputs: dict[str, Tensor], dtype: torch.dtype) -> Tensor:
    wide = torch.float32 if dtype.is_floating_point else torch.int64
    widened = {key: x.to(wide) if x.dtype == dtype else x for key, x in inputs.items()}
    result = case.compute(SimpleNamespace(**widened))
    return result.to(dtype) if result.dtype == wide else result


def compute(case: Case, inputs: dict[str, Tensor], name: str) -> Tensor | None:
    if case.rounds_once and name in FLOATS[:4]:
        return compute_widened(case, inputs, DTYPES[name])
    try:
        return case.compute(SimpleNamespace(**inputs))
    except NotImplementedError:
        return None if name == "u64" else compute_widened(case, inputs, DTYPES[name])


def main() -> None:
    torch.set_num_threads(1)
    inputs = {name: make_inputs(name) for name in ALL}
    recorded: dict[str, Tensor] = {}
    groups = (sources, conversions, maps, activations, reductions, norms_and_losses, contractions)
    groups += (resampling, sorting_and_counting)
    for case in (case for group in (*groups, layout_and_indexing) for case in group()):
        words = case.expression.replace("(", " ").replace(")", " ").replace(",", " ").split()
        for name in case.dtypes:
            result = compute(case, inputs[name], name)
            if result is not None:
                recorded[f"{name}|{case.closeness}|{case.expression}"] = result
                recorded |= {f"{name}|input|{k}": x for k, x in inputs[name].items() if k in words}
    save_file(
        {key: x.clone(memory_format=torch.contiguous_format) for key, x in recorded.items()},
        Path(__file__).with_name("torch_results.safetensors"),
        metadata={"torch": torch.__version__},
    )


if __name__ == "__main__":
    main()
