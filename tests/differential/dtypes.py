"""The dtypes that run, and random tensors of them."""

import math
import random

import torch
from torch import Tensor

NAMES = {
    torch.bool: "bool",
    torch.uint8: "u8",
    torch.uint16: "u16",
    torch.uint32: "u32",
    torch.uint64: "u64",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float8_e4m3fn: "f8e4m3",
    torch.float8_e5m2: "f8e5m2",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
}

DTypes = tuple[torch.dtype, ...]

# A dtype that is listed twice is chosen twice as often.
BOOL: DTypes = (torch.bool,)
HALVES: DTypes = (torch.float16, torch.bfloat16)
FLOATS: DTypes = (*HALVES, torch.float32, torch.float32, torch.float32, torch.float64)
INTEGERS: DTypes = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
NUMBERS = FLOATS + FLOATS + INTEGERS
USUAL = NUMBERS + BOOL
FP8: DTypes = (torch.float8_e4m3fn, torch.float8_e5m2)
STORAGE = (torch.uint16, torch.uint32, torch.uint64, *FP8)  # PyTorch has few kernels for these
ANY = USUAL + STORAGE


def special_values(dtype: torch.dtype) -> list[float]:
    limits = torch.finfo(dtype)
    subnormal = limits.tiny * limits.eps
    sizes = [0.0, subnormal, 37 * subnormal, limits.tiny, limits.max, math.inf]
    sizes += [0.5, 1.0, 2.5, 20.0, 88.5, 104.0]  # ties, and where formulas change or overflow
    return [math.nan] * 4 + [0.0, -0.0, math.inf, -math.inf] + sizes + [-size for size in sizes]


def random_tensor(
    rng: random.Random, dtype: torch.dtype, shape: tuple[int, ...], special: bool
) -> Tensor:
    source = torch.Generator().manual_seed(rng.getrandbits(32))
    if dtype == torch.bool:
        return torch.rand(shape, generator=source) < rng.choice([0.05, 0.5, 0.5, 0.95])
    if not dtype.is_floating_point:
        x = torch.randint(-9, 10, shape, generator=source)
        if special:
            top = 1 << (8 * dtype.itemsize - 1)
            anything = torch.randint(-top, top - 1, shape, generator=source)
            x = x + anything if rng.random() < 0.3 else sprinkle(rng, source, x, [-top, top - 1])
        return x.to(dtype)
    x = torch.randn(shape, generator=source, dtype=torch.float64) * rng.choice([0.1, 1, 1, 1, 8])
    if rng.random() < 0.2:
        x = (x * 4).round() / 2  # for ties
    return (sprinkle(rng, source, x, special_values(dtype)) if special else x).to(dtype)


def sprinkle(rng: random.Random, source: torch.Generator, x: Tensor, values: list) -> Tensor:
    """Often a few kinds in a few places, since one NaN hides all else that a sum has met."""
    kinds = torch.tensor(rng.choices(values, k=rng.choice([1, 2, 3, 30])), dtype=x.dtype)
    share = rng.choice([1.5 / (x.numel() + 1), 0.03, 0.4])
    chosen = kinds[torch.randint(len(kinds), x.shape, generator=source)]
    return torch.where(torch.rand(x.shape, generator=source) < share, chosen, x)
