"""`torch.compile(optimizer.step)`, against the same optimizer run eagerly."""

import copy

import pytest
import torch
from compiled import assert_same, compare, through_dynamo

optim = torch.optim


def parameters(shapes, dtype=torch.float32):
    torch.manual_seed(0)
    return [torch.nn.Parameter((torch.randn(shape) * 0.02).to(dtype)) for shape in shapes]


def train(make, eager, steps=4, schedule=False):
    """Returns the compiled step, and each side's parameters and optimizer states."""
    ours = copy.deepcopy(eager)
    optimizers = make(ours), make(eager)
    schedulers = [optim.lr_scheduler.ExponentialLR(x, 0.5) for x in optimizers if schedule]
    run = through_dynamo(optimizers[0].step)
    for _ in range(steps):
        for own, twin in zip(ours, eager, strict=True):
            if own.requires_grad:
                own.grad = torch.randn_like(own)
                twin.grad = own.grad.clone()
        run()
        for each in (optimizers[1], *schedulers):
            each.step()
    assert run.left == []
    states = [x.state_dict()["state"] for x in optimizers]
    return run, (ours, states[0]), (eager, states[1])


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (optim.SGD, {"momentum": 0.9, "weight_decay": 0.1, "nesterov": True, "foreach": True}),
        (optim.AdamW, {"foreach": True}),
        (optim.Adam, {"weight_decay": 0.1, "amsgrad": True, "foreach": False}),
        (optim.RMSprop, {"momentum": 0.5, "centered": True}),
        (optim.Adagrad, {"lr_decay": 0.1}),
    ],
)
def test_bf16_parameters_get_eagers_bits(kind, settings):
    given = parameters([(16, 64), (3,)], torch.bfloat16)
    given[1].requires_grad_(False)
    _, ours, eager = train(lambda x: kind(x, **settings), given)
    assert_same(ours, eager, exact=True)


def test_corrections_keep_their_digits():
    """RAdam's variance term cancels, so that in f32 its first updates are off by a percent."""
    given = [torch.nn.Parameter(torch.zeros(64))]
    _, ours, eager = train(lambda x: optim.RAdam(x, foreach=True), given, steps=8)
    assert_same(ours[0], eager[0], rtol=0, atol=2e-9)


def test_a_scheduled_tensor_rate_compiles_once():
    def make(x):
        return optim.AdamW(x, lr=torch.tensor(0.01))

    run, ours, eager = train(make, parameters([(8, 8), ()]), schedule=True)
    assert_same(ours, eager, rtol=1e-6, atol=1e-8)
    assert len(run.programs) == 1


def test_many_shapes_and_layouts_take_two_kernels():
    given = parameters([(3 + index, 5) for index in range(8)] + [(4, 3, 2, 5)])
    given[-1].data = given[-1].data.contiguous(memory_format=torch.channels_last)
    run, ours, eager = train(lambda x: optim.AdamW(x, foreach=True), given, steps=2)
    assert_same(ours, eager, rtol=1e-6, atol=1e-8)
    (launcher,) = run.programs[0].launchers.values()
    assert launcher.executable.kernels == 2


def test_clipping():
    def clip(gradients):
        norm = torch.nn.utils.get_total_norm(gradients)
        torch._foreach_mul_(gradients, torch.clamp(0.01 / (norm + 1e-6), max=1.0))
        return norm

    gradients = [x.detach() for x in parameters([(8, 8), (5,), (3, 2), (7,)])]
    assert compare(clip, gradients, dynamo=True).left == []
