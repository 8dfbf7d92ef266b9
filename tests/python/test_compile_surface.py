"""torch.compile's back end runs wherever eager PyTorch does, with eager's results."""

import copy
import gc
import os
import pickle
import subprocess
import sys
import warnings
import weakref

import pytest
import torch
import torch.nn.functional as F
from compiled import assert_same, compare, through_dynamo, with_gradients
from conftest import ROOT
from gloo import on_gloo
from torch import nn
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

import dtypec
from dtypec import torch_compile
from dtypec.aten.table import RULES, Cost, Rule
from dtypec.torch_compile import region


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()
    torch.manual_seed(0)


def jit(function, **options):
    return torch.compile(function, backend="dtypec", **options)


def leaf(*shape, **options):
    return torch.randn(shape, requires_grad=True, **options)


def wave(x):
    return x.sin() * x


def mlp():
    return nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))


# ---- Finding and calling the back end


def test_importing_the_package_does_not_import_torch():
    code = "import sys, dtypec; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT / "python", check=True)


def test_inductors_modes_and_options_are_accepted():
    x = torch.randn(4)
    assert_same(jit(wave, mode="max-autotune", fullgraph=True)(x), wave(x))
    with pytest.warns(UserWarning, match="ignores.*triton.cudagraphs"):
        assert_same(jit(wave, options={"triton.cudagraphs": True})(x), wave(x))


def test_a_compiled_module_is_copied_and_pickled():
    model, x = mlp(), torch.randn(2, 4)
    compiled = jit(model)
    with torch.inference_mode():
        expected = model(x)
        for twin in compiled, copy.deepcopy(compiled), pickle.loads(pickle.dumps(compiled)):
            assert_same(twin(x), expected)
        model.compile(backend="dtypec")
        assert_same(model(x), expected)


def test_compiled_code_keeps_no_model_or_input_alive():
    model, x = mlp(), leaf(2, 4)
    jit(model)(x).sum().backward()
    references = list(map(weakref.ref, (model, model[0].weight, x)))
    del model, x
    gc.collect()
    assert [each() for each in references] == [None] * 3


def test_a_compiled_model_is_still_checked():
    model = jit(mlp().bfloat16())
    assert [x.code for x in dtypec.check(model, torch.randn(2, 4)).errors] == ["operand-mismatch"]


def test_a_compiled_model_in_a_script_is_still_checked(tmp_path, warm_python):
    lines = [
        "import torch",
        "model = torch.compile(torch.nn.Linear(4, 4).cuda().half(), backend='dtypec')",
        "model(torch.ones(4, device='cuda'))",
    ]
    (tmp_path / "train.py").write_text("\n".join(lines))
    words = [os.environ["DTYPEC_COMMAND"], "check", f"--python={warm_python}", "train.py"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "train.py:3:1: error: linear needs one dtype" in done.stdout + done.stderr


# ---- PyTorch's features


@torch.library.custom_op("dtypec_tests::increment", mutates_args=["x"])
def increment(x: torch.Tensor) -> None:
    x.add_(1)


class StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.round()

    @staticmethod
    def backward(ctx, gradient):
        return gradient


def with_a_hook(x):
    y = StraightThrough.apply(x * 2)
    y.register_hook(lambda gradient: gradient * 3)
    return y.sin()


def with_a_custom_write(x):
    y = x.detach() * 2
    before = y.sin()
    increment(y[1:])
    return before, y.sin()


def with_values_in_python(x):
    return x[x > 0].sin() if x.sum().item() < 100 else x


FEATURES = {
    "no kernel": lambda x: torch.special.i0(x * 2).sin(),
    "custom function": with_a_hook,
    "custom op": with_a_custom_write,
    "graph breaks": with_values_in_python,
    "masked write": lambda x: x.sin().index_put((x > 0,), x.sum()),
    "cond": lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x * 2,)),
    "checkpoint": lambda x: checkpoint(lambda x: F.dropout(x).sin(), x, use_reentrant=False),
    "complex": lambda x: torch.fft.rfft(x * 2).conj().imag.sin(),
    "torch.func": lambda x: torch.vmap(torch.func.grad(wave))(x.detach()),
    "empty": lambda x: (x[:0] * 2).sum(),
    "only a view": lambda x: x[1:],
}


@pytest.mark.parametrize("name", FEATURES)
def test_a_feature_gives_eagers_results(name):
    compare(FEATURES[name], leaf(4), dynamo=True)


def test_an_op_without_a_kernel_runs_between_regions():
    run = compare(FEATURES["no kernel"], torch.randn(4))
    assert (run.left, len(run.regions)) == (["i0.default"], 2)


@torch.library.custom_op("dtypec_tests::head", mutates_args=[])
def head(x: torch.Tensor, count: torch.Tensor) -> torch.Tensor:
    return torch.cat([x[: int(count)], x[int(count) :] * 0])


head.register_fake(lambda x, count: torch.empty_like(x))
head.register_autograd(
    lambda ctx, gradient: (head(gradient, ctx.count) if int(ctx.count) else None, None),
    setup_context=lambda ctx, inputs, output: setattr(ctx, "count", inputs[1]),
)


def test_a_gradient_that_reads_values_runs_between_compiled_pieces():
    run = compare(lambda x, n: head(x.sin(), n).cos() * x, leaf(4), torch.tensor(2), dynamo=True)
    assert (len(run.programs), run.left) == (4, [])


def test_meta_tensors_pass_through():
    assert jit(wave)(torch.empty(4, device="meta")).is_meta


def test_equal_outputs_can_be_written_to_apart():
    def function(x):
        return x.clone(), x * 2, x * 2, torch.zeros(4), torch.zeros(4), torch.tensor([1.0])

    x, compiled = torch.randn(4), jit(function)
    expected = [y + number for number, y in enumerate(function(x), 1)]
    for _ in range(2):
        assert_same([y.add_(number) for number, y in enumerate(compiled(x), 1)], expected)


def test_a_write_to_overlapping_inputs_is_seen_through_both():
    def function(a, b):
        return a.mul_(2), b + 1, b[0]

    x = torch.randn(4, 4)
    y = x.clone()
    assert_same([jit(function)(x[:3], x[1:]), x], [function(y[:3], y[1:]), y])


def test_a_write_to_a_single_f64_is_kept():
    def function(x, total):
        total.add_(x.sum())
        return x * total

    x, compiled = torch.arange(3.0), jit(function)
    ours, eager = (torch.tensor(1.0, dtype=torch.float64) for _ in range(2))
    for _ in range(2):
        assert_same([compiled(x, ours), ours], [function(x, eager), eager])


def test_forward_mode_keeps_its_tangents():
    x, compiled = torch.randn(4), jit(wave)
    compiled(x)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, x + 1)
        assert_same(*(tuple(forward_ad.unpack_dual(f(dual))) for f in (compiled, wave)))


def test_gradients_are_differentiated_after_a_plain_step():
    model, x = mlp().append(nn.Dropout()), leaf(2, 4)

    def penalty(function):
        torch.manual_seed(0)
        loss = function(x).square().sum()
        (slope,) = torch.autograd.grad(loss, x, create_graph=True)
        return torch.autograd.grad(loss + slope.square().sum(), list(model.parameters()))

    compiled = jit(model)
    compiled(x).sum().backward()
    assert_same(penalty(compiled), penalty(model))


def test_a_second_derivative_counts_no_path_between_inputs():
    def second(function):
        x = torch.linspace(1, 2, 4, requires_grad=True)
        (first,) = torch.autograd.grad(function(x, x.exp()).sum(), x, create_graph=True)
        return first, torch.autograd.grad(first.sum(), x)

    def product(a, b):
        return a.sin() * b

    assert_same(second(jit(product)), second(product))


def test_a_second_derivative_that_cannot_be_had_is_never_taken_for_zero():
    def counted(x, weight, count):
        count.add_(1)
        return (x @ weight).tanh().sum()

    x, others = leaf(4, 4), (torch.randn(4, 4), torch.zeros(()))
    slope, expected = (
        torch.autograd.grad(f(x, *others), x, create_graph=True)[0] for f in (jit(counted), counted)
    )
    assert_same(slope, expected)
    with pytest.raises(RuntimeError, match="double backward"):
        torch.autograd.grad(x.sum() + slope.square().sum(), x)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = mlp(), mlp()

    def forward(self, x):
        return self.second(x + self.first(x))


def trained_on_each_rank(wrap):
    def gradients(compile_):
        torch.manual_seed(0)
        model = wrap(Residual(), compile_)
        model(torch.full((2, 4), torch.distributed.get_rank() + 1.0)).square().sum().backward()
        found = [getattr(x.grad, "to_local", x.grad.clone)() for x in model.parameters()]
        with torch.no_grad():
            return found, model(torch.ones(2, 4))

    runs = []
    actual = gradients(lambda model: runs.append(through_dynamo(model)) or runs[-1].function)
    assert_same(actual, gradients(lambda model: model))
    return len(runs[0].programs)


def test_ddp_and_fsdp2_train_on_two_ranks():
    def ddp(model, compile_):
        torch.distributed._DEFAULT_FIRST_BUCKET_BYTES = 100  # so that Dynamo splits a small graph
        return compile_(nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1e-4))

    def fsdp2(model, compile_):
        from torch.distributed.fsdp import fully_shard

        mesh = torch.distributed.init_device_mesh("cpu", (2,))
        return compile_(fully_shard(model, mesh=mesh))

    cases = {"ddp": lambda: trained_on_each_rank(ddp), "fsdp2": lambda: trained_on_each_rank(fsdp2)}
    graphs = on_gloo(cases, 2)
    assert graphs["fsdp2"] == [3, 3], graphs["fsdp2"][0]
    assert all(isinstance(count, int) and count > 3 for count in graphs["ddp"]), graphs["ddp"][0]


# ---- Failures of our own


def broken(*args, **kwargs):
    raise KeyError("planted")


def unloadable():
    raise dtypec.DtypecError("planted")


FAULTS = {
    "translation": lambda patch: patch.setitem(RULES, "sin", Rule(broken, Cost.MEMORY)),
    "region": lambda patch: patch.setattr(region, "_build", broken),
    "graph": lambda patch: patch.setattr(torch_compile, "Program", broken),
    "autograd": lambda patch: patch.setattr(torch_compile, "aot_autograd", broken),
    "library": lambda patch: patch.setattr(torch_compile.library, "load", unloadable),
}


def warnings_of_a_step(function):
    x = leaf(4)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert_same(*(with_gradients(f)(x) for f in (jit(function, fullgraph=True), function)))
    return [str(each.message) for each in caught if each.category is dtypec.FallbackWarning]


@pytest.mark.parametrize("name", FAULTS)
def test_a_failure_falls_back_with_one_warning(name, monkeypatch):
    FAULTS[name](monkeypatch)
    (message,) = warnings_of_a_step(lambda x: wave(wave(x)))
    assert "so it runs in PyTorch" in message
    assert "planted" in message


def test_a_failed_region_gets_eagers_numbers_and_layouts(monkeypatch):
    def network(x, weight):
        hidden = F.conv2d(x, weight, stride=2).relu()
        return F.conv2d(hidden, weight, stride=2) * (2 / (x.shape[0] - 1))

    def all_but_the_last(partition, step, build=region._build):
        return (broken if step is partition.steps[-1] else build)(partition, step)

    monkeypatch.setattr(region, "_build", all_but_the_last)
    x, weight = torch.randn(5, 4, 16, 16), torch.randn(4, 4, 3, 3)
    torch._dynamo.mark_dynamic(x, 0)
    with pytest.warns(dtypec.FallbackWarning, match="planted"):
        assert_same(jit(network)(x, weight), network(x, weight), rtol=1e-4, atol=1e-4)


def test_a_missing_compiler_falls_back_with_one_warning(monkeypatch):
    monkeypatch.setenv("DTYPEC_CLANG", "/nonexistent/clang")
    (message,) = warnings_of_a_step(lambda x: (x.cos() * 7 - x).tanh())
    assert "clang" in message


def test_a_filter_turns_a_fallback_into_an_error(monkeypatch):
    FAULTS["translation"](monkeypatch)
    with pytest.raises(RuntimeError, match=r"FallbackWarning.*aten.sin.*planted"):
        through_dynamo(wave)(torch.randn(4))
