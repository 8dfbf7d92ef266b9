"""Translations, against PyTorch: the values of an export, and the dtypes that are inferred."""

import contextlib

import pytest
import real
import torch
import torch.nn.functional as F
from support import run_exported
from torch.utils._pytree import tree_leaves

import dtypec


def through_views(x):
    y = x.clone()
    row, corner = y[1], y.transpose(0, 2)[1:3, ::2]
    y[:, 1:3] = 7
    row.mul_(2)
    corner += 1
    y[..., -1] = x[..., 0]
    return y, row, corner


def assigned(x, i):
    y = x.clone()
    y[x > 0.5] = 0
    y[0, i[:2]] = x[1, :2]
    y[:, i[0]] = 3
    return y.index_copy(1, i[:2], x[:, :2]).index_add_(1, i[:2], x[:, 2:4])


def into_given_tensors(x):
    values, indices = torch.zeros_like(x), torch.zeros(x.shape, dtype=torch.int64)
    row = values[0]
    largest = x.new_empty(0), indices.new_empty(0)
    assert torch.sort(x, out=(values, indices)).values is values
    torch.max(x, 1, out=largest)
    return values, indices, row, largest


# x is [2, 4, 6], and i is [3, 0, -1, 1].
RUNNABLE = {
    "arithmetic": lambda x, i: (
        1 - x,
        2 / x,
        x**2,
        2**x,
        x // 0.3,
        x % 0.3,
        torch.add(x, x, alpha=2),
        -i // 2,
    ),
    "rounding": lambda x, i: (
        x.ceil(),
        x.trunc(),
        x.frac(),
        x.sign(),
        x.fmod(0.3),
        i.div(2, rounding_mode="trunc"),
    ),
    "logic": lambda x, i: (
        (x > 0) & ~(x > 1),
        x.logical_or(x > 0),
        x.isfinite(),
        i << 2,
        i >> 1,
        x.where(x > 0, 2),
    ),
    "activations": lambda x, i: [
        f(x)
        for f in (
            F.elu,
            F.selu,
            F.mish,
            F.leaky_relu,
            F.hardswish,
            F.relu6,
            F.logsigmoid,
            F.glu,
            F.gelu,
        )
    ],
    "maths": lambda x, i: (
        x.abs().log2(),
        x.exp2(),
        x.tan(),
        x.addcmul(x, x, value=2),
        (x / 0).nan_to_num(),
        F.softplus(x, 2),
    ),
    "more activations": lambda x, i: (
        F.celu(x, 0.5),
        F.elu(x.clone(), 2.0, inplace=True),
        F.leaky_relu(x, negative_slope=0.2),
        F.hardtanh(x, -0.5, 0.25),
        F.hardtanh(i, 0, 2),
        F.hardsigmoid(x),
        F.softsign(x),
        F.prelu(x, x[0, :, 0]),
        F.glu(x, 1),
    ),
    "more maths": lambda x, i: (
        *(getattr(x, name)() for name in "expm1 sinh cosh arctan asinh erfc sgn".split()),
        *(getattr(x / 8, name)() for name in "log1p asin acos atanh erfinv".split()),
        (x.abs() + 1).acosh(),
        x.abs().log10(),
        x.atan2(i[:, None]),
        x.div(0.1, rounding_mode="trunc"),
        i.fmod(2),
        x.fmax(x.sqrt()),
        torch.fmin(x.sqrt(), x),
    ),
    "formulas": lambda x, i: (
        *(f(x) for f in (F.softshrink, F.hardshrink, torch.deg2rad, torch.rad2deg)),
        torch.sinc(x.relu()),
        x.logit(0.1),
        x.round(decimals=1),
        F.softplus(x, 2, 1),
        (x * 1e30).hypot(x[0] * 1e30),
        x.masked_fill(x < 0, -torch.inf).logaddexp(x[0].relu().log()),
        torch.xlogy(x.relu(), i.abs()[:, None] + 1),
        x.copysign(-x[0].relu()),
        (i > 0).div(i - 2, rounding_mode="trunc"),
    ),
    "products along an axis": lambda x, i: (x.cumprod(2), i[2:].cumprod(0), x[0, 0, 0].cumprod(0)),
    "medians": lambda x, i: (x.median(), x.median(1, keepdim=True), x[0, 0, 0].kthvalue(1)),
    "scattered sums": lambda x, i: [
        x.scatter_reduce(1, i.abs().view(1, 4, 1).expand(2, 4, 6), x, how, include_self=own)
        for how in ("sum", "mean")
        for own in (True, False)
    ],
    "out": lambda x, i: into_given_tensors(x),
    "empty": lambda x, i: (
        F.interpolate(x[:0, None], scale_factor=2),
        F.adaptive_avg_pool2d(x, (0, 2)),
        x.sqrt().nansum(1),
    ),
    "statistics": lambda x, i: (
        x.prod(1),
        i.prod(),
        torch.var_mean(x, (0, 2), correction=0, keepdim=True),
        x.std(False),
        x.argmin(2, keepdim=True),
        (x > 0).min(1),
        (x - torch.inf).logsumexp(0),
    ),
    "reductions": lambda x, i: (
        x.sum((0, 2), True),
        x.amax(1),
        x.min(1),
        x.argmin(),
        x.var(1),
        x.std(),
        x.logsumexp(1),
        x.norm(dim=1),
    ),
    "rankings": lambda x, i: (
        x.topk(2, largest=False),
        x.sort(1),
        i.argsort(descending=True),
        x.cumsum(1),
        x.diff(),
        i.count_nonzero(),
    ),
    "layout": lambda x, i: (
        x.movedim(0, 2),
        x.mT,
        x.chunk(2, 1),
        x.unbind(0),
        x.repeat(2, 1, 2),
        x.repeat_interleave(2, 1),
        x.flip(1),
        x.roll(2, 2),
        x.roll((-1, 13, 2), (1, 2, 0)),
    ),
    "pixels": lambda x, i: (
        F.interpolate(x[None], scale_factor=(2, 3)),
        F.pixel_shuffle(x.view(1, 8, 2, 3), 2),
        F.pixel_unshuffle(x, 2),
        F.channel_shuffle(x.view(2, 6, 2, 2), 3),
    ),
    "assembly": lambda x, i: (
        torch.stack([x, x], -1),
        torch.cat([torch.tensor([]), x], 1),
        x.tril(1),
        torch.meshgrid(i, i[:2], indexing="xy"),
        torch.eye(3),
    ),
    "padding": lambda x, i: (
        [F.pad(x, (1, 2), mode) for mode in ("reflect", "replicate", "circular")]
        + [F.pad(x, (-1, 2, 1, 0), value=3)]
    ),
    "ranges": lambda x, i: (
        torch.arange(3, 20, 4),
        torch.arange(0, 1, 0.25),
        torch.linspace(-1, 1, 5),
        torch.full_like(x, 2),
    ),
    "reads": lambda x, i: (
        x[1, None, ::2],
        x[:, i],
        x[[0, 1], :, i[:2]],
        x[:, i[:, None], i],
        x[:, i[2]],
        x[..., 9:],
        F.one_hot(i.abs(), 5),
    ),
    "writes": lambda x, i: (
        assigned(x, i),
        x.scatter(1, i.abs().view(1, 4, 1), 5.0),
        x.index_fill(2, i[:2], 1.0),
    ),
    "aliases": lambda x, i: through_views(x),
    "products": lambda x, i: (
        torch.einsum("bij,bkj->kbi", x, x),
        torch.einsum("...i,j->...ij", x, x[0, 0]),
        torch.einsum("bij,bij,bik->k", x, x, x),
        torch.baddbmm(x[..., :4], x, x.mT, beta=2, alpha=3),
        torch.addmm(x[0, :, 0], x[0], x[1].T),
        torch.tensordot(x, x, ([0, 2], [0, 2])),
        x[0, 0].dot(x[0, 1]),
    ),
    "layers": lambda x, i: (
        F.layer_norm(x, (4, 6), x[0], x[1]),
        F.rms_norm(x, (6,)),
        F.group_norm(x, 2),
        F.normalize(x),
        F.conv1d(x, x[:, :, :2], padding="same"),
        F.max_pool2d(x, 2),
        F.avg_pool1d(x, 3, 2, 1),
        F.adaptive_avg_pool2d(x, (2, 1)),
        F.interpolate(x, scale_factor=2),
        F.scaled_dot_product_attention(x, x, x, is_causal=True, scale=1.0),
        F.scaled_dot_product_attention(*[x.view(2, 2, 1, 3, 4)] * 3, x[0, :3, :3]),
    ),
    "windows": lambda x, i: (
        F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
        F.max_pool1d(x, 3, 2, ceil_mode=True),
        F.max_pool2d(x, 2, 1, 1, dilation=2, return_indices=True),
        F.max_unpool1d(*F.max_pool1d(x, 2, return_indices=True), 2),
        x.unfold(1, 2, 2),
        F.fold(F.unfold(x, (2, 3), padding=1, stride=(1, 2)), (4, 6), (2, 3), 1, 1, (1, 2)),
        F.grid_sample(x[None], x.view(1, 4, 6, 2), padding_mode="reflection", align_corners=False),
    ),
    "resampling": lambda x, i: (
        F.interpolate(x, 5, mode="linear"),
        F.interpolate(x[None], scale_factor=(1.1, 0.7), mode="bicubic"),
        F.conv_transpose1d(x, x.transpose(0, 1)),
        F.adaptive_max_pool2d(x, (3, 4), return_indices=True),
        F.instance_norm(x),
        F.batch_norm(x, None, None, x[0, :, 0], training=True),
    ),
    "counts": lambda x, i: (
        x.float().histc(5),
        i.abs().bincount(minlength=6),
        torch.bucketize(x, x[0, 0].sort()[0]),
    ),
    "strides": lambda x, i: (
        x.mT.as_strided((3, 4), (5, 2), 7),
        x.diagonal(-1, 2, 1),
        x[0].diag_embed(1, 0, 2),
        x.rot90(1, (1, 2)),
        x.roll(5),
    ),
    "distances": lambda x, i: (
        x.norm(1),
        torch.linalg.vector_norm(x, 3, 1),
        F.cosine_similarity(x, x[0], 2),
        torch.cdist(x.float(), x[0].float()),
    ),
    "other losses": lambda x, i: (
        F.l1_loss(x, x * 2),
        F.smooth_l1_loss(x, x * 2),
        F.kl_div(x, x.abs(), reduction="sum"),
        F.nll_loss(x[0], i.abs()),
        F.binary_cross_entropy_with_logits(x, x),
        F.cross_entropy(x[0], i.abs(), label_smoothing=0.1),
    ),
    "losses": lambda x, i: (
        F.cross_entropy(x[0], i, ignore_index=-1),
        F.mse_loss(x, x * 2, reduction="sum"),
    ),
}

# Only the dtypes of these are compared. Most cannot run.
TYPED = {
    "functions": lambda x, i: (
        x.lgamma(),
        F.dropout(x),
    ),
    "selection": lambda x, i: (
        x[x > 0],
        x.nonzero(),
        x.masked_select(x > 0),
        x.masked_scatter(x > 0, x),
        torch.isin(i, i),
    ),
}


class Everything(torch.nn.Module):
    def __init__(self, cases):
        super().__init__()
        self.cases = cases

    def forward(self, x, i):
        return {
            f"{name}.{index}": tensor
            for name, case in self.cases.items()
            for index, tensor in enumerate(tree_leaves(case(x, i)))
        }


def inputs(dtype=torch.float32):
    torch.manual_seed(0)
    return {"x": torch.randn(2, 4, 6).to(dtype), "i": torch.tensor([3, 0, -1, 1])}


def test_exported_ops_compute_what_pytorch_does(tmp_path):
    model = Everything(RUNNABLE)
    outputs = run_exported(model, (), tmp_path, inputs())
    torch.testing.assert_close(outputs, model(**inputs()), rtol=1e-5, atol=1e-5)


def test_an_input_keeps_its_layout(tmp_path):
    def pixels(image):
        enlarged = F.interpolate(image, scale_factor=2).permute(0, 2, 3, 1).view(-1, 4)
        return {"enlarged": enlarged, "stored": image.as_strided((7,), (3,))}

    image = torch.randn(2, 4, 3, 5).contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(run_exported(pixels, (image,), tmp_path), pixels(image))


def test_nearest_resizing_uses_the_factor_though_the_length_doubles(tmp_path):
    """PyTorch's CUDA kernel does, as do its CPU kernels but for one that takes a shortcut."""
    row = torch.arange(3.0).view(1, 1, 3)
    outputs = run_exported(
        lambda x: F.interpolate(x[None], scale_factor=(1, 2.25)), (row,), tmp_path
    )
    torch.testing.assert_close(outputs["output"][0], F.interpolate(row, scale_factor=2.25))


def test_exported_recurrent_layers_compute_what_pytorch_does(tmp_path):
    class Recurrent(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = torch.nn.LSTM(6, 3, bidirectional=True)
            self.gru = torch.nn.GRU(6, 3, num_layers=2, batch_first=True)

        def forward(self, x):
            between, (hidden, cell) = self.lstm(x)
            output, last = self.gru(between[:, :2])
            return {"hidden": hidden, "cell": cell, "output": output, "last": last}

    x = inputs()["x"]
    model = Recurrent()
    torch.testing.assert_close(run_exported(model, (x,), tmp_path), model(x))


@pytest.mark.parametrize(
    ("dtype", "autocast"),
    [(torch.bfloat16, None), (torch.bfloat16, torch.bfloat16), (torch.float32, torch.float16)],
)
def test_inferred_dtypes_are_those_of_a_real_run(dtype, autocast):
    cases = RUNNABLE | TYPED
    model = Everything(cases)
    report = dtypec.check(model, **inputs(dtype), autocast=autocast)
    assert (report.errors, report.trusted) == ([], 0)
    names = list(model(**inputs()))
    ((_, inferred),) = dtypec.module_dtypes(model, **inputs(dtype), autocast=autocast)
    ((_, expected),) = real.module_dtypes(model, inputs(dtype), autocast)
    assert dict(zip(names, inferred, strict=True)) == dict(zip(names, expected, strict=True))


@pytest.mark.parametrize(
    ("function", "dtype", "is_accepted"),
    [
        (torch.acos, torch.complex64, True),
        (torch.sgn, torch.complex64, True),
        (torch.var, torch.complex64, True),
        (torch.sign, torch.bool, True),
        (torch.ceil, torch.int32, True),
        (torch.sign, torch.complex64, False),
        (F.elu, torch.int32, False),
        (F.hardswish, torch.int64, False),
        (torch.frac, torch.int32, False),
        (F.hardtanh, torch.int8, True),
        (F.hardtanh, torch.uint8, torch.__version__ >= (2, 12)),
        (F.softshrink, torch.int32, False),
        (torch.sinc, torch.complex64, True),
        (lambda x: x.median(0), torch.bool, False),
        (lambda x: x.kthvalue(1), torch.bool, False),
        (lambda x: F.threshold(x, 0, 1), torch.bool, False),
        (lambda x: x.hypot(x), torch.int32, False),
        (lambda x: x.copysign(x), torch.int32, True),
        (lambda x: x.addcdiv(x, x), torch.int32, False),
        (lambda x: x.addcmul(x, x), torch.bool, False),
        (lambda x: x.div(2, rounding_mode="trunc"), torch.bool, True),
        (lambda x: x.div(x, rounding_mode="trunc"), torch.bool, False),
    ],
)
def test_unusual_dtypes_are_accepted_as_pytorch_accepts_them(function, dtype, is_accepted):
    x = torch.ones(4, dtype=dtype)
    assert dtypec.check(lambda x: function(x), x).ok == is_accepted
    with contextlib.nullcontext() if is_accepted else pytest.raises(RuntimeError):
        function(x)
