"""What torch.compile's back end tells its users: dtype errors, and `dtypec.explain`."""

import copy
import pickle
import re

import pytest
import torch
import torch.nn.functional as F
from compiled import assert_same
from support import mark, marks
from test_manual import example, run_python
from torch import nn
from torch._dynamo.eval_frame import _debug_get_cache_entry_list as cache_entries

import dtypec


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()
    torch.manual_seed(0)


def jit(function, **options):
    return torch.compile(function, backend="dtypec", **options)


# ---- Dtype errors


class Widened(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        y = x * torch.ones(4)  # cause
        torch._dynamo.graph_break()
        return self.layer(y)  # error


class Attention(nn.Module):
    def forward(self, x):
        return F.scaled_dot_product_attention(x, x.bfloat16(), x)  # error


# Fake tensors refuse the last. The others reach the back end, which has a translation for each.
@pytest.mark.parametrize(
    "layer", [nn.Linear(4, 4), nn.Conv1d(4, 4, 1), nn.LayerNorm(4), Attention()]
)
def test_a_dtype_error_has_the_checkers_report(layer):
    model, x = Widened(layer).bfloat16(), torch.ones(1, 4, 4, dtype=torch.bfloat16)
    with pytest.raises(RuntimeError):
        model(x)
    with pytest.raises(RuntimeError) as raised:
        jit(model)(x)
    report = raised.value.report
    assert marks(report) == [("operand-mismatch", "error")]
    assert mark(report.findings[0].cause.location) == "cause"
    assert str(report.findings[0]) in str(raised.value)
    assert "help: " in str(raised.value)
    assert pickle.loads(pickle.dumps(raised.value)).report == report


class HalfProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(weight)
        return x @ weight.bfloat16()

    @staticmethod
    def backward(ctx, gradient):
        return gradient @ ctx.saved_tensors[0].T, None  # error


def test_an_error_of_the_backward_pass_is_raised_by_it():
    compiled = jit(lambda x, weight: HalfProduct.apply(x, weight).sum())
    loss = compiled(torch.ones(2, 4, dtype=torch.bfloat16, requires_grad=True), torch.ones(4, 4))
    with pytest.raises(
        dtypec.InvalidDtypeError, match='f32 comes from the input "weight"'
    ) as raised:
        loss.backward()
    assert marks(raised.value.report) == [("operand-mismatch", "error")]


def test_what_only_cuda_refuses_runs_on_the_cpu_and_is_not_blamed():
    norm, linear = nn.LayerNorm(4), nn.Linear(4, 4)
    x = torch.randn(2, 4, dtype=torch.bfloat16)
    assert not dtypec.check(norm, x).ok

    def both(x):
        y = norm(x)
        return linear(y)  # error

    with torch.no_grad():
        assert_same(jit(norm)(x), norm(x))
        with pytest.raises(RuntimeError, match="same dtype") as raised:
            jit(both)(x)
    assert "layer_norm needs" not in str(raised.value)


def test_other_errors_and_other_back_ends_are_left_alone():
    with pytest.raises(torch._dynamo.exc.TorchRuntimeError):
        jit(lambda x: x + x.T)(torch.ones(2, 3))
    with pytest.raises(torch._dynamo.exc.TorchRuntimeError):
        torch.compile(Attention(), backend="eager")(torch.ones(1, 4, 4))


# ---- dtypec.explain


def branching(x, weight):
    y = (x @ weight).relu().view(-1) * 2
    y = torch.special.i0(y)  # left
    if y.sum() > 0:  # break
        return y[y > 1]  # uncaptured
    return y


def test_the_explanation_counts_what_ran_where():
    explanation = dtypec.explain(branching, torch.randn(2, 4), torch.randn(4, 4))
    assert {graph.kind for graph in explanation.graphs} == {"inference"}
    memory_bound = [op for op in explanation.fused + explanation.left if op.bound == "memory"]
    assert [op.name for op in memory_bound] == "relu mul sum gt gt i0 index".split()
    assert [mark(op.location) for op in memory_bound[-2:]] == ["left", "uncaptured"]
    assert memory_bound[-2].reason == "dtypec has no kernel for it"
    assert (explanation.share, explanation.captured.share) == (5 / 7, 5 / 6)
    assert [mark(each.location) for each in explanation.graph_breaks] == ["break", "uncaptured"]
    assert "Memory-bound ops in dtypec's kernels: 5 of 7 (71%)." in str(explanation)


def test_a_graph_that_is_left_whole_is_explained():
    x = torch.randn(4)
    (graph,) = dtypec.explain(lambda a, b: a.mul_(2) + b, x[1:], x[:3]).graphs
    assert [op.name for op in graph.left] == ["mul_", "add"]
    assert "overlaps" in graph.left[0].reason


def test_a_graph_counts_each_time_that_it_runs():
    layer = jit(lambda x: x.sin())
    twice = torch.compiler.disable(lambda x: layer(layer(x * 1)))
    explanation = dtypec.explain(lambda x: twice(x), torch.randn(4, requires_grad=True))
    assert [(x.kind, x.calls) for x in explanation.graphs] == [("forward", 2), ("backward", 2)]


def test_explaining_a_training_step_changes_nothing():
    model = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout())
    optimizer = torch.optim.SGD(model.parameters(), momentum=0.9)
    model[0].weight.grad = torch.ones(4)

    def step(x):
        model(x.mul_(2)).sum().backward()
        optimizer.step()

    def state():
        gradients = [each.grad for each in model.parameters()]
        tensors = [x, model.state_dict(), gradients, torch.get_rng_state()]
        return copy.deepcopy([*tensors, len(optimizer.state), model[0].weight._version])

    x = torch.randn(3, 4)
    before = state()
    assert "backward" in {graph.kind for graph in dtypec.explain(step, x).graphs}
    assert_same(state(), before, exact=True)
    assert not cache_entries(step)


def test_explaining_a_compiled_function_leaves_its_cache():
    def wave(x):
        return x.sin() * x

    compiled = jit(wave)
    compiled(torch.randn(4))
    assert [op.name for op in dtypec.explain(compiled)(torch.randn(5)).fused] == ["sin", "mul"]
    assert len(cache_entries(wave)) == 1
    with torch.compiler.set_stance("fail_on_recompile"):
        compiled(torch.randn(4))


def test_the_manual_shows_what_is_printed(tmp_path, monkeypatch, capsys):
    """Apart from the regions' ops, whose names depend on PyTorch's release."""
    monkeypatch.chdir(tmp_path)
    run_python(example("docs/torch-compile.md", "dtypec.explain("))
    texts = capsys.readouterr().out, example("docs/torch-compile.md", "Graph 1, forward")
    printed, shown = (re.sub(r"region of .*", "", text) for text in texts)
    assert printed == shown
