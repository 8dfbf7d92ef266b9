"""Backward passes. Every case also runs for real, on the CPU, which says what to expect."""

import copy
import functools
import warnings

import pytest
import torch
import torch.nn.functional as F
import zoo
from support import mark, marks
from torch import func, nn
from torch.autograd import Function, forward_ad, functional
from torch.utils.checkpoint import checkpoint

import dtypec

BF16, F16 = torch.bfloat16, torch.float16
CORRECT, FAULTY = [], []


def correct(case):
    """It takes a model and an input, and returns tensors, or None where there is no gradient."""
    CORRECT.append(case)
    return case


def faulty(case):
    """Its one error is on the line that is marked with its name."""
    FAULTY.append(case)
    return case


def arguments(device="cpu"):
    with torch.device(device):
        return nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4)), torch.ones(3, 4)


def mixed(x):
    return torch.autocast(x.device.type, BF16)


def gradients(model):
    return [weight.grad for weight in model.parameters()]


def describe(tensors):
    return [x if x is None else (x.dtype, x.shape, x.requires_grad) for x in tensors]


# ---- The graph


@correct
def unused_and_frozen_weights(model, x):
    model[0].bias.requires_grad_(False)
    model[0](x).sum().backward()
    return gradients(model)


@correct
def ops_without_gradients(model, x):
    y = model(x)
    results = [y.detach(), y.data, torch.zeros_like(y), y.new_ones(2), y > 0, *y.max(1), y.long()]
    return [*results, torch.tensor(y), torch.as_tensor(y), copy.deepcopy(x), y.float(), y.half()]


@correct
def writes_through_views(model, x):
    buffer = torch.zeros(3, 8)
    buffer[:, 4:] = model[0](x)
    left = buffer[:, :4]
    buffer[0].mul_(model[2].bias.repeat(2))
    left.relu_().sum().backward()
    return [buffer, left, *gradients(model)]


@correct
def views_of_every_kind(model, x):
    a, b = model(x.requires_grad_()).T.reshape(2, 6).unbind()
    (a[1:].expand(2, 5).sum() + b[[0, 1]].split(1)[0] + x.diagonal().sum()).backward()
    return [x.grad, *gradients(model)]


@correct
def accumulation_and_retained_gradients(model, x):
    for _ in range(2):
        hidden = model[0](x).half()
        hidden.retain_grad()
        hidden.sum().backward()
        model.zero_grad(set_to_none=False)
    return [hidden.grad, *gradients(model)]


@correct
def a_cast_that_does_nothing(model, x):
    y = x.requires_grad_().float()
    model(y).sum().backward(inputs=[y])
    return [x.grad, y.grad, *gradients(model)]


@correct
def a_model_that_is_cast_between_steps(model, x):
    model(x).sum().backward()
    model.bfloat16()(x.bfloat16()).sum().backward()
    return gradients(model)


@correct
def a_model_that_is_made_inside(model, x):
    own = nn.Linear(4, 2).bfloat16()
    own(model(x).bfloat16()).backward(torch.ones(3, 2))
    return gradients(own) + gradients(model)


@correct
def a_gradient_dtype_of_its_own(model, x):
    model.bfloat16()[0].weight.grad_dtype = torch.float32
    model(x.bfloat16()).sum().backward()
    model[0].weight.grad = torch.zeros(4, 4)
    return gradients(model)


@correct
def a_gradient_penalty(model, x):
    x.requires_grad_()
    with mixed(x):
        score = model(x)
    (slope,) = torch.autograd.grad(score, x, torch.ones_like(score), create_graph=True)
    (curvature,) = torch.autograd.grad(slope.sum(), x, retain_graph=True)
    (slope.norm(dim=1) - 1).square().mean().backward()
    return [slope, curvature, model[0].weight.grad, model[2].weight.grad]


class Image(torch.Tensor):
    pass


@correct
def a_subclass_and_anomaly_detection(model, x):
    with torch.autograd.detect_anomaly():
        model[2](model[0](x).as_subclass(Image)).sum().backward()
    return gradients(model)


@correct
def a_legacy_variable(model, x):
    y = torch.autograd.Variable(model(x).data, requires_grad=True)
    y.half().sum().backward()
    return [y.grad, *gradients(model)]


@correct
def unused_inputs(model, x):
    return torch.autograd.grad(model[0](x).sum(), list(model.parameters()), allow_unused=True)


@faulty
def assigning_another_dtype(model, x):
    model.half()[0].weight.grad = torch.zeros(4, 4)  # assigning_another_dtype


@faulty
def using_a_gradient(model, x):
    model(x).sum().backward()
    return x.half() @ model[0].weight.grad  # using_a_gradient


# ---- Custom functions


class Project(Function):
    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(x, weight)  # saved
        return x @ weight.T

    @staticmethod
    def backward(ctx, grad):
        x, weight = ctx.saved_tensors
        return grad @ weight, grad.T @ x.to(grad.dtype)  # outside_autocast


class Decorated(Function):
    forward = staticmethod(torch.amp.custom_fwd(Project.forward, device_type="cpu"))
    backward = staticmethod(torch.amp.custom_bwd(Project.backward, device_type="cpu"))


class InFloat32(Decorated):
    forward = staticmethod(
        torch.amp.custom_fwd(Project.forward, device_type="cpu", cast_inputs=torch.float32)
    )


class Compressing(Function):
    @staticmethod
    def forward(x, weight, compresses=False):
        return x @ weight

    @staticmethod
    def setup_context(ctx, inputs, output):
        x, weight, compresses = inputs
        ctx.save_for_backward(x.half() if compresses else x, weight)

    @staticmethod
    def backward(ctx, grad):
        x, weight = ctx.saved_tensors
        return grad @ weight.T, x.T @ grad, None  # saving_a_narrower_copy


class Widening(Function):
    """The engine casts what it returns."""

    @staticmethod
    def forward(ctx, x, weight):
        assert isinstance(weight, nn.Parameter)
        mask = x > 0
        ctx.mark_dirty(x)
        ctx.mark_non_differentiable(mask)
        return x.add_(weight), mask

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, grad, _):
        return grad.double(), grad.double()


project = Project.apply
UNREACHABLE = functools.partial(Project.apply)


@faulty
def outside_autocast(model, x):
    with mixed(x):
        y = Project.apply(x, model[0].weight)
    y.sum().backward()


@faulty
def saving_a_narrower_copy(model, x):
    Compressing.apply(x, model[0].weight, True).sum().backward()


@correct
def a_faulty_backward_that_never_runs(model, x):
    with mixed(x):
        y = Project.apply(x, model[0].weight)
    model(x).sum().backward()
    return [y]


@correct
def backward_inside_autocast(model, x):
    with mixed(x):
        Project.apply(x, model[0].weight).sum().backward()
    return gradients(model)


@correct
def custom_bwd_and_cast_inputs(model, x):
    with torch.autocast("cpu", BF16):
        y = Decorated.apply(x, model[0].weight)
        z = InFloat32.apply(y, model[2].weight)
    z.sum().backward()
    return [y, z, *gradients(model)]


@correct
def setup_context(model, x):
    Compressing.apply(x, model[0].weight).sum().backward()
    return gradients(model)


@correct
def the_engines_casts(model, x):
    y, mask = Widening.apply(model[0](x), model[2].bias)
    y.sum().backward()
    return [y, mask, *gradients(model)]


@correct
def an_alias_of_apply(model, x):
    y = project(x.requires_grad_(), model[0].weight)
    return torch.autograd.grad(y.sum(), [x, model[0].weight])


@correct
def an_alias_that_cannot_be_found(model, x):
    UNREACHABLE(model[0](x), model[2].weight).sum().backward()
    return gradients(model)


# ---- Hooks


@correct
def hooks_of_every_kind(model, x):
    seen, names = [], {weight: name for name, weight in model.named_parameters()}
    model[0].weight.register_hook(lambda grad: seen.append(grad))
    model[0].bias.register_hook(lambda grad: seen.append(None)).remove()
    model[0].bias.register_post_accumulate_grad_hook(lambda p: seen.append(names[p] and p.grad))
    model[2].register_full_backward_pre_hook(lambda module, out: seen.extend(out))
    model[2].register_full_backward_hook(lambda module, into, out: (into[0] * 2,))
    with mixed(x):
        y = model(x)
    y.register_hook(lambda grad: grad.float().clamp(-1, 1).to(grad.dtype))
    y.grad_fn.register_prehook(lambda grads: seen.extend(grads))
    y.float().sum().backward()
    return seen


@faulty
def a_mismatch_in_a_hook(model, x):
    y = model(x).half()
    y.register_hook(lambda grad: grad @ model[0].weight)  # a_mismatch_in_a_hook
    y.sum().backward()


@faulty
def a_hook_that_promotes(model, x):
    mask = torch.ones(4, 4)
    model.half()[0].weight.register_hook(lambda grad: grad * mask)  # a_hook_that_promotes
    model(x.half()).sum().backward()


@faulty
def a_module_hook_that_casts(model, x):
    def hook(module, into, out):
        return (into[0].half(),)  # a_module_hook_that_casts

    model[2].register_full_backward_hook(hook)
    model(x).sum().backward()


@correct
def saved_tensor_hooks(model, x):
    def pack(saved):
        return saved.dtype, saved.double()

    with torch.autograd.graph.save_on_cpu():
        y = model(x)
    with torch.autograd.graph.saved_tensors_hooks(pack, lambda packed: packed[1].to(packed[0])):
        y = model(y)
    y.sum().backward()
    return gradients(model)


@faulty
def unpacking_another_dtype(model, x):
    with torch.autograd.graph.saved_tensors_hooks(lambda t: t.half(), lambda t: t):
        y = x @ model[0].weight  # unpacking_another_dtype
    y.sum().backward()


# ---- Checkpoints


@correct
def nested_checkpoints(model, x):
    def block(y, **kind):
        return checkpoint(model[2], checkpoint(model[0], y, **kind).relu(), **kind)

    x.requires_grad_()
    for is_reentrant in (False, True):
        with mixed(x):
            inner = functools.partial(block, use_reentrant=is_reentrant)
            y = checkpoint(inner, x, use_reentrant=is_reentrant)
        y.sum().backward()
    return [y, x.grad, *gradients(model)]


@correct
def selective_checkpoints(model, x):
    make = torch.utils.checkpoint.create_selective_checkpoint_contexts
    contexts = functools.partial(make, [torch.ops.aten.addmm.default])
    checkpoint(model, x, use_reentrant=False, context_fn=contexts).sum().backward()
    return gradients(model)


@faulty
def recomputing_in_another_dtype(model, x):
    def block(y):
        return y.to(dtype).sin().float()  # recomputing_in_another_dtype

    dtype = BF16
    y = checkpoint(block, model(x), use_reentrant=False)
    dtype = torch.float32
    y.sum().backward()


@faulty
def recomputing_attention_in_another_dtype(model, x):
    def block(y):
        y = y[None, None].to(dtype)
        return F.scaled_dot_product_attention(y, y, y)  # recomputing_attention_in_another_dtype

    dtype = BF16
    y = checkpoint(block, model(x), use_reentrant=False)
    dtype = torch.float32
    y.sum().backward()


@faulty
def recomputing_after_a_cast(model, x):
    def block(y):
        return model[2](y)  # recomputing_after_a_cast

    y = checkpoint(block, model[0](x), use_reentrant=True)
    model[2].half()
    y.sum().backward()


# ---- torch.func


def loss_of(model, weights, x):
    return func.functional_call(model, weights, (x,)).square().mean()


@correct
def per_sample_gradients(model, x):
    weights = {name: weight.detach() for name, weight in model.named_parameters()}
    each = func.vmap(func.grad(functools.partial(loss_of, model)), in_dims=(None, 0))
    return list(each(weights, x).values())


@correct
def meta_learning(model, x):
    weights = dict(model.named_parameters())
    slopes, loss = func.grad_and_value(functools.partial(loss_of, model))(weights, x)
    loss_of(model, {name: weights[name] - slopes[name] for name in weights}, x).backward()
    return [loss, *gradients(model)]


@correct
def jacobians(model, x):
    row = x[0].half()
    y, pull_back = func.vjp(lambda v: v.sin(), row)
    second = func.grad(func.grad(torch.sin))(x[0, 0])
    transforms = func.jacrev, func.jacfwd, func.hessian
    return [y, *pull_back(y), second, *(each(model)(x[0]) for each in transforms)]


@correct
def tangents(model, x):
    with forward_ad.dual_level():
        dual = forward_ad.unpack_dual(model(forward_ad.make_dual(x, x)))
    return [*dual, *func.jvp(lambda v: v.half().exp(), (x,), (x,))]


@correct
def ensembles(model, x):
    weights, _ = func.stack_module_state([model, copy.deepcopy(model)])
    losses = func.vmap(lambda own: loss_of(model, own, x), out_dims=-1, chunk_size=1)(weights)
    losses.sum().backward()
    return [losses, *(weight.grad for weight in weights.values())]


@correct
def functional_autograd(model, x):
    def energy(v):
        return model(v).square().sum()

    jacobian = functional.jacobian(model, x, vectorize=True)
    return [jacobian, functional.hessian(energy, x[0]), *functional.jvp(model, x, x)]


@faulty
def inside_transforms(model, x):
    def loss(row):
        return model(row).sum()  # inside_transforms

    return func.vmap(func.grad(loss))(x.double())


# ---- Tests


def run_for_real(case):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return case(*arguments())


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("case", CORRECT)
def test_correct_code_gets_the_real_gradients(case, device):
    model, x = arguments(device)
    seen = []
    report = dtypec.check(lambda model, x: seen.extend(describe(case(model, x))), model, x)
    assert not report.findings, report
    assert seen == describe(run_for_real(case))
    for tensor in [x, *model.parameters()]:
        assert (tensor.grad, tensor._backward_hooks, tensor.dtype) == (None, None, torch.float32)
        assert tensor.requires_grad == (tensor is not x)


@pytest.mark.parametrize("case", FAULTY)
def test_a_fault_is_found_at_its_line(case):
    with pytest.raises(RuntimeError):
        run_for_real(case)
    report = dtypec.check(case, *arguments())
    assert [mark(error.location) for error in report.errors] == [case.__name__], report


def test_the_save_is_the_cause_where_autocast_hid_the_dtype():
    (error,) = dtypec.check(outside_autocast, *arguments()).errors
    assert "saved" in [mark(note.location) for note in error.notes]
    assert "custom_bwd" in error.fixes[-1]


@pytest.mark.parametrize("runs_backward", [False, True])
@pytest.mark.parametrize("loss", [F.mse_loss, F.l1_loss])
def test_a_built_in_formula_fails_at_its_forward_line(loss, runs_backward):
    def step(model, x):
        value = loss(model.half()(x.half()), x)  # loss
        if runs_backward:
            value.backward()

    try:
        run_for_real(step)
    except RuntimeError:
        expected = ["loss"]
    else:
        expected = []
    assert [mark(error.location) for error in dtypec.check(step, *arguments()).errors] == expected


def test_earlier_hooks_and_gradients_are_used_and_kept():
    model, x = arguments()
    model(x).sum().backward()
    before = copy.deepcopy(gradients(model))
    model[0].bias.register_hook(lambda grad: grad.half())  # hook

    def step():
        assert all(grad.dtype == BF16 for grad in gradients(model))
        model(x.bfloat16()).sum().backward()

    assert marks(dtypec.check(step, dtypes=[BF16])) == [("operand-mismatch", "hook")]
    torch.testing.assert_close(gradients(model), before, rtol=0, atol=0)
    assert len(model[0].bias._backward_hooks) == 1


def test_forward_mode_formulas_are_counted_as_trusted():
    assert set(dtypec.check(tangents, *arguments()).trusted_ops) == {"jvp"}


@pytest.mark.parametrize(("name", "is_reentrant"), [("Llama", False), ("BERT", True)])
def test_an_architecture_trains_under_checkpoints(name, is_reentrant):
    def step(model, inputs):
        model(**inputs).loss.backward()
        return describe(gradients(model))

    model, inputs = zoo.build(name)
    model.train().gradient_checkpointing_enable({"use_reentrant": is_reentrant})
    next(model.parameters()).requires_grad_(is_reentrant)
    seen = []
    dtypec.assert_clean(lambda *args: seen.extend(step(*args)), model, inputs)
    assert seen == step(model, inputs)
