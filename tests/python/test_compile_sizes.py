"""Symbolic sizes: our own arithmetic, and what it makes of PyTorch's."""

import math
import random

import pytest
import torch
from compiled import compare

from dtypec import sizes
from dtypec.errors import UntranslatableError


def test_arithmetic_is_pythons_and_survives_printing():
    rng = random.Random(0)
    steps = [
        lambda a, b: a + b,
        lambda a, b: a - b,
        lambda a, b: a * b,
        lambda a, b: a // (abs(b) + 1),
        lambda a, b: a % (abs(b) + 1),
        lambda a, b: (a - 7) // 3,
        lambda a, b: a % -4,
        sizes.minimum,
        sizes.maximum,
        sizes.less,
        sizes.equal,
    ]
    pool = sizes.SizePool()
    dims = [pool.dim("min", 1), pool.dim("lambda", 0, 50)]
    for _ in range(200):
        values = {"min": rng.randint(1, 50), "lambda": rng.randint(0, 50)}
        pairs = [(5, 5), *zip(dims, values.values(), strict=True)]
        for step in rng.choices(steps, k=3):
            (a, x), (b, y) = rng.choices(pairs, k=2)
            pairs.append((step(a, b), step(x, y)))
        size, expected = pairs[-1]
        assert sizes.value_of(size, values) == expected
        assert sizes.value_of(pool.parse(str(size)), values) == expected


def test_a_comparison_that_depends_on_the_run_is_not_guessed():
    batch = sizes.SizePool().dim("batch", 1)
    assert batch >= 1
    with pytest.raises(UntranslatableError, match="depends on whether 4 < batch"):
        bool(batch > 4)


def test_sizes_that_only_guards_explain_are_lowered():
    def f(x, table):
        rows, columns = x.shape
        folded = x.view(rows, columns // 4, 4).sum(-1)
        half = torch.ones(math.ceil(rows / 2), int(columns * 1.5))
        return x + table[:columns], folded, half, x[:, 3:-2].sin(), x[: rows // 2].cos()

    table = torch.randn(64)
    run = compare(f, torch.randn(5, 12), table, dynamo=True, dynamic=True)
    assert set(run.left) <= {"mul", "sym_float", "truediv"}, run.reasons  # of Python's numbers
    compiled = len(run.programs)
    torch.testing.assert_close(run(x := torch.randn(8, 20), table), f(x, table))
    assert len(run.programs) == compiled


def test_a_slice_may_start_at_a_size_that_can_be_zero():
    def f(x, y):
        return x[y.shape[0] - 2 :] * 2, torch.ops.aten.slice(x, 0, None, 3) + 1

    assert not compare(f, torch.randn(9), torch.randn(4), dynamic=True).left


def test_a_size_that_depends_on_values_is_a_dim_of_later_regions():
    def f(x):
        chosen = x[x > 0]
        return (chosen * 2).sin() + 1, chosen.cos().sum()

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        run = compare(f, torch.randn(30), dynamo=True)
        for x in (torch.randn(30), -torch.ones(30), torch.ones(30)):
            torch.testing.assert_close(run(x), f(x))
    assert not {"sin.default", "cos.default", "mul.Tensor"} & set(run.left), run.reasons
