"""A short pass of random graphs, and that the comparison is tight."""

import math
import re

import pytest
import torch

from bench.setting import ROOT

from . import compare
from .bounds import Tally, judge, ulps
from .generate import COVERING_SEEDS, random_graph
from .graph import RUNS, Graph

NEVER_RUN = {"opaque", "conv_weight_gradient"}  # model.h has no function for the second


def test_the_graphs_have_every_op():
    table = re.findall(
        r'^(?:MAP|OP|COMPOSITE|RESULT)\(\w+,\s*"(\w+)"', (ROOT / "graph/ops.def").read_text(), re.M
    )
    made = set().union(*(random_graph(seed).ops for seed in range(COVERING_SEEDS)))
    assert made == set(table) - NEVER_RUN, "an op needs a step in tests/differential/ops/"


def test_graphs_agree_with_pytorch(device):
    count = COVERING_SEEDS if device == "cpu" else 6
    tally = Tally()
    assert not compare.disagreements([random_graph(seed) for seed in range(count)], device, tally)
    assert tally.undecided < 0.03 * tally.elements


def verdict(op, compute, values, outputs, **traits):
    graph = Graph(0)
    x = graph.given("input", [torch.tensor(values)] * len(RUNS), (len(values),))
    y = graph.op(op, compute, x, **traits)
    graph.output(y)
    return judge(graph, [{f"{y.name}_out": torch.tensor(outputs)}], "cpu", Tally())


@pytest.mark.parametrize(
    ("x", "y", "agrees"),
    [
        (4.0, 0.5 + 4 * 2.0**-24, True),
        (4.0, 0.5 + 6 * 2.0**-24, False),
        (-0.0, -math.inf, True),
        (-0.0, math.inf, False),
        (math.inf, 0.0, True),
        (math.inf, -0.0, False),
        (-1.0, math.nan, True),
        (-1.0, 0.0, False),
        (1.0, math.nan, False),
    ],
)
def test_the_comparison_is_tight(x, y, agrees):
    problem = verdict("rsqrt", torch.rsqrt, [x], [y], error=ulps(4), signs_zeros=True)
    assert (problem is None) == agrees
