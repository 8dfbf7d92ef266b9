"""Optimizers, scalers and clipping. Where the CPU has CUDA's rule, a real step decides."""

import contextlib
import inspect
import itertools

import pytest
import torch
from support import mark, marks
from torch import nn
from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler
from torch.optim.sgd import sgd

import dtypec

F16, BF16, F32, F64 = torch.float16, torch.bfloat16, torch.float32, torch.float64
OPTIONS = {
    "Adam": {"amsgrad": True},
    "RMSprop": {"centered": True, "momentum": 0.5},
    "SGD": {"momentum": 0.9},
}
KINDS = "Adadelta Adafactor Adagrad Adam AdamW Adamax ASGD Muon NAdam RAdam RMSprop Rprop SGD"


def step(model, optimizer):
    optimizer.zero_grad()
    model.weight.float().sum().backward()
    optimizer.step()  # step


def cast_after_a_step(kind, first, then, **options):
    model = nn.Linear(4, 4, bias=False, dtype=first)
    optimizer = getattr(torch.optim, kind)(model.parameters(), **OPTIONS.get(kind, {}), **options)
    step(model, optimizer)
    return model.to(then), optimizer


def is_refused(*args):
    try:
        step(*args)
    except RuntimeError:
        return True
    return False


def test_every_optimizer_is_listed():
    kinds = [name for name in torch.optim.__all__ if inspect.isclass(getattr(torch.optim, name))]
    assert set(kinds) == {*KINDS.split(), "LBFGS", "SparseAdam", "Optimizer"}


@pytest.mark.parametrize("kind", KINDS.split())
def test_a_state_of_another_dtype_is_refused_when_a_real_step_is(kind):
    pairs = [(F32, BF16), (BF16, F32), (F16, F32), (F64, F32), (BF16, BF16)]
    for (first, then), foreach in itertools.product(pairs, [False, True]):
        options = {} if kind == "Muon" else {"foreach": foreach}
        args = cast_after_a_step(kind, first, then, **options)
        report = dtypec.check(step, *args)
        assert bool(report.errors) == is_refused(*args), (first, then, foreach, str(report))


def test_the_default_kernel_on_cuda_is_foreach():
    (error,) = dtypec.check(step, *cast_after_a_step("SGD", F16, F32)).errors
    assert error.message == (
        'a foreach step of SGD needs one dtype, but the parameter "weight" is f32 '
        'and its state "momentum_buffer" is f16'
    )
    assert dtypec.check(step, *cast_after_a_step("SGD", F16, F32, foreach=False)).ok


def test_a_fused_step_needs_one_dtype():
    assert not dtypec.check(step, *cast_after_a_step("SGD", F32, BF16, fused=True)).ok
    assert dtypec.check(step, *cast_after_a_step("SGD", F32, BF16, foreach=True)).ok
    takes_narrow_states = torch.__version__ >= "2.16"
    assert dtypec.check(step, *cast_after_a_step("AdamW", BF16, F32, fused=True)).ok == (
        takes_narrow_states
    )


@pytest.mark.parametrize("is_cast_first", [False, True])
def test_a_cast_after_resuming_is_the_cause(is_cast_first):
    def resume(model, saved):
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
        if is_cast_first:
            model.bfloat16()
        optimizer.load_state_dict(saved)
        model.bfloat16()  # cast
        step(model, optimizer)

    model, optimizer = cast_after_a_step("AdamW", F32, F32, lr=1e-2)
    findings = dtypec.check(resume, model, optimizer.state_dict()).findings
    places = [(mark(each.location), mark(each.cause.location)) for each in findings]
    assert places == ([] if is_cast_first else [("step", "cast")])


@pytest.mark.parametrize("kind", "Adadelta Adagrad Adam AdamW Adamax NAdam RMSprop SGD".split())
def test_eps_is_warned_of_when_a_real_step_gives_nan(kind):
    def train(table):
        optimizer = getattr(torch.optim, kind)(table.parameters(), lr=0.1)  # made
        table(torch.tensor([1])).float().sum().backward()
        optimizer.step()

    table = nn.Embedding(4, 4).half()
    findings = dtypec.check(train, table).findings
    train(table)
    assert bool(findings) == bool(table.weight.isnan().any())
    for finding in findings:
        assert finding.message.startswith("eps=")
        assert mark(finding.cause.location) == "made"


def test_a_fused_step_adds_eps_in_f32():
    assert not dtypec.check(step, *cast_after_a_step("Adam", F16, F16, fused=True)).findings


@pytest.mark.parametrize("dtype", [F16, BF16, F32])
@pytest.mark.parametrize("lr", [1e-4, 1e-3, 1e-2])
def test_lr_is_warned_of_when_real_steps_move_nothing(dtype, lr):
    norm = nn.LayerNorm(4, bias=False, dtype=dtype)
    optimizer = torch.optim.Adam(norm.parameters(), lr=lr, eps=1e-4)
    findings = dtypec.check(step, norm, optimizer).findings
    for _ in range(3):
        step(norm, optimizer)
    assert [each.code for each in findings] == ["lost-update"] * bool((norm.weight == 1).all())
    assert all(f'lr={lr} does not move the parameter "weight"' in x.message for x in findings)


def test_a_norm_that_has_no_values_is_taken_to_be_near_one():
    def train():
        model = nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8)).bfloat16()  # cast
        optimizer = torch.optim.AdamW(model.parameters())
        model(torch.ones(8, dtype=BF16)).sum().backward()
        optimizer.step()

    (warning,) = dtypec.check(train).findings
    assert '"1.weight"' in warning.message
    assert mark(warning.cause.location) == "cast"


def by_hand(optimizer):
    counter = itertools.count(1)
    return lambda: optimizer.param_groups[0].update(lr=1e-7 * next(counter))


@pytest.mark.parametrize(
    ("lr", "schedule"),
    [
        (0.01, lambda o: torch.optim.lr_scheduler.LambdaLR(o, lambda i: i / 1000).step),
        (0.01, lambda o: torch.optim.lr_scheduler.LinearLR(o, 1e-4, total_iters=1000).step),
        (1e-6, lambda o: torch.optim.lr_scheduler.OneCycleLR(o, 0.01, 1000).step),
        (0.01, by_hand),
        (0, by_hand),
    ],
)
def test_a_warm_up_loses_no_update(lr, schedule):
    def train(norm):
        optimizer = torch.optim.AdamW(norm.parameters(), lr=lr)
        advance = schedule(optimizer)
        for _ in range(3):
            step(norm, optimizer)
            advance()

    dtypec.assert_clean(train, nn.LayerNorm(4, dtype=BF16))


def test_optimizers_without_kernels_are_traced():
    def train(table):
        sparse = torch.optim.SparseAdam(table.parameters())
        table(torch.tensor([1])).sum().backward()
        sparse.step()

        def closure():
            loss = model(torch.ones(2)).square().sum()
            loss.backward()
            return loss

        model = nn.Linear(2, 2)
        torch.optim.LBFGS(model.parameters(), max_iter=2).step(closure)

    dtypec.assert_clean(train, nn.Embedding(4, 4, sparse=True))


def test_more_parameters_and_more_steps_add_no_ops():
    def train(model, count):
        optimizer = torch.optim.AdamW(model.parameters())
        for parameter in model.parameters():
            parameter.grad = parameter.detach()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        nn.utils.clip_grad_value_(model.parameters(), 1.0, foreach=True)
        for _ in range(count):
            optimizer.step()
        assert int(optimizer.state[parameter]["step"]) == count

    def ops(layers, steps):
        model = nn.Sequential(*(nn.Linear(2, 2, bias=False) for _ in range(layers)))
        return dtypec.check(train, model, steps).checked

    assert ops(2, 1) == ops(2, 5)
    assert ops(12, 1) - ops(2, 1) == 10 * 3  # a gradient and two moments


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this release has no TorchScript")
def test_torchscript_can_compile_a_kernel_during_a_check():
    def compile_and_step(model):
        def descend(params: list[torch.Tensor], grads: list[torch.Tensor]):
            buffers: list[torch.Tensor | None] = [None]
            sgd(params, grads, buffers, weight_decay=0.0, momentum=0.0, lr=0.1, dampening=0.0,
                nesterov=False, maximize=False)  # fmt: skip

        torch.jit.script(descend)
        step(model, torch.optim.SGD(model.parameters()))

    dtypec.assert_clean(compile_and_step, nn.Linear(4, 4))


@pytest.mark.parametrize("dtype", [F16, F32])
def test_an_averaged_model_in_another_dtype_is_refused_when_a_real_one_is(dtype):
    def average(model):
        shadow = torch.optim.swa_utils.AveragedModel(model)
        model.to(dtype)  # cast
        for _ in range(2):
            shadow.update_parameters(model)

    errors = dtypec.check(average, nn.Linear(4, 4)).errors
    assert [mark(each.cause.location) for each in errors] == ["cast"] * (dtype == F16)
    with pytest.raises(RuntimeError) if errors else contextlib.nullcontext():
        average(nn.Linear(4, 4))


# ---- Scalers


def scaled_step(model, dtype, make_scaler, unscale_first=False, **options):
    model.to(dtype)  # cast
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, **options)
    scaler = make_scaler()
    with torch.autocast("cuda", F16):
        loss = model(torch.ones(4, 4)).float().sum()
    scaler.scale(loss).backward()
    if unscale_first:
        scaler.unscale_(optimizer)  # unscale
    scaler.step(optimizer)  # step
    scaler.update()
    assert scaler.get_scale() == 2**16


@pytest.mark.parametrize(
    ("dtype", "options", "place"),
    [
        (F32, {}, None),
        (F16, {}, "step"),
        (BF16, {}, "step"),
        (F16, {"unscale_first": True}, "unscale"),
        (F16, {"fused": True}, None),
        (F16, {"fused": True, "unscale_first": True}, "unscale"),
        (BF16, {"fused": True}, "step"),
    ],
)
def test_a_scaler_refuses_narrow_gradients(dtype, options, place):
    report = dtypec.check(scaled_step, nn.Linear(4, 4), dtype, torch.amp.GradScaler, **options)
    assert marks(report) == ([("unsupported-dtype", place)] if place else [])
    for finding in report.findings:
        assert 'the parameter "weight"' in finding.message
        assert mark(finding.cause.location) == "cast"


@pytest.mark.parametrize(("dtype", "errors"), [(F16, 0), (BF16, 1)])
def test_a_sharded_scaler_takes_f16(dtype, errors):
    report = dtypec.check(scaled_step, nn.Linear(4, 4), dtype, ShardedGradScaler, world_size=2)
    assert ['"weight"' in each.message for each in report.findings] == [True] * errors


@pytest.mark.filterwarnings("ignore:.*GradScaler is enabled")
def test_a_scaler_from_before_the_check_is_on_under_f16_autocast():
    scaler = torch.amp.GradScaler("cuda")
    was_enabled = scaler.is_enabled()
    report = dtypec.check(scaled_step, nn.Linear(4, 4), F16, lambda: scaler)
    assert marks(report) == [("unsupported-dtype", "step")]
    assert scaler.is_enabled() == was_enabled


def test_a_scaler_that_is_turned_off_stays_off():
    def train(model):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        scaler = torch.amp.GradScaler(enabled=False)
        with torch.autocast("cuda", F16):
            scaler.scale(model(torch.ones(4)).sum()).backward()
        scaler.step(optimizer)

    dtypec.assert_clean(train, nn.Linear(4, 4).half())
