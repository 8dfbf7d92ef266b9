"""Sample calls of the ops that PyTorch's operator database lacks, or samples too thinly."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch


class Sample(NamedTuple):
    name: str
    args: list[Any]
    kwargs: dict[str, Any]


def call(name: str, /, *args: Any, **kwargs: Any) -> Sample:
    return Sample("torch." + name.replace("F.", "nn.functional."), list(args), kwargs)


def x(*shape: int) -> torch.Tensor:
    return torch.rand(shape) + 0.5


def index(*values: int, dtype: torch.dtype = torch.int64) -> torch.Tensor:
    return torch.tensor(values, dtype=dtype)


def aliases() -> list[Sample]:
    square = "det inverse slogdet linalg.slogdet linalg.matrix_exp linalg.matrix_sqrth linalg.polar"
    unary = "adjoint detach_copy nuclear_norm special.gammaln special.psi Tensor.dequantize poisson"
    return [
        *(call(name, torch.eye(4) + 1) for name in f"{square} {unary} cholesky qr".split()),
        call("special.gammainc", x(3, 4), x(3, 4)),
        call("special.gammaincc", x(3, 4), x(3, 4)),
        call("special.multigammaln", x(3, 4) + 2, 2),
        call("matrix_power", x(4, 4), 3),
        call("orgqr", x(4, 4), x(4)),
        call("vander", x(4)),
        call("row_stack", [x(3, 4), x(3, 4)]),
        call("chain_matmul", x(3, 4), x(4, 5), x(5, 2)),
        call("select_copy", x(3, 4), 0, 1),
        call("slice_copy", x(3, 4), 0, 1),
        call("split_copy", x(4, 4), 2),
        call("unsafe_split_with_sizes", x(4, 4), [1, 3]),
        call("view_as_complex_copy", x(3, 2)),
        call("view_as_real_copy", x(3, 2).cfloat()),
        call("native_channel_shuffle", x(2, 4, 3), 2),
        call("norm_except_dim", x(3, 4)),
        call("Tensor.fill_diagonal_", x(4, 4), 1),
        call("binomial", x(3, 4), x(3, 4) / 2),
    ]


def linear_algebra() -> list[Sample]:
    """What these take depends on their options."""
    orders = [None, "fro", "nuc", 1, 2, -2, float("inf")]
    return [
        *(call("linalg.norm", x(4, 4), order) for order in orders),
        *(call("linalg.matrix_norm", x(4, 4), order) for order in orders[1:]),
        *(call("linalg.cond", x(4, 4), order) for order in orders),
        call("linalg.norm", x(4, 4), 2, 1),
        call("linalg.norm", x(4), 2),
        call("linalg.norm", x(4, 4, 4), 2, (1, 2)),
        *(call("linalg.matrix_power", x(4, 4), n) for n in (-1, 0, 1, 2)),
        *(call("cdist", x(rows, 4), x(rows, 4), p) for rows in (3, 30) for p in (1.0, 2.0)),
        call("cdist", x(3, 4), x(3, 4), compute_mode="use_mm_for_euclid_dist"),
        call("cdist", x(30, 4), x(30, 4), compute_mode="donot_use_mm_for_euclid_dist"),
    ]


def signals() -> list[Sample]:
    kinds = [f"fft.{kind}fft{axes}" for kind in ("", "i", "r", "ih") for axes in ("", "2", "n")]
    halved = [f"fft.{kind}fft{axes}" for kind in ("ir", "h") for axes in ("", "2", "n")]
    windows = [f"{name}_window" for name in "bartlett blackman hamming hann kaiser".split()]
    dtypes = torch.float16, torch.bfloat16, torch.float64
    return [
        *(call(name, x(4, length)) for name in kinds for length in (8, 6)),
        *(call(name, x(4, length)) for name in halved for length in (5, 4)),
        call("fft.rfft", x(4, 6), 8),
        call("fft.rfft", x(6, 8), dim=0),
        *(call("stft", x(64), n, window=x(n), return_complex=True) for n in (16, 12)),
        call("stft", x(64), 16, return_complex=False),
        *(
            call(name, 8, dtype=dtype, device="cpu")
            for name in (*windows, "fft.fftfreq", "fft.rfftfreq")
            for dtype in dtypes
        ),
    ]


def layers() -> list[Sample]:
    images, mean, count = x(2, 4, 6, 6), x(4), index(72, 72, dtype=torch.int32)
    lstm = [x(16, 3), x(16, 4), x(16), x(16)]
    gru, rnn = [x(12, 3), x(12, 4), x(12), x(12)], [x(4, 3), x(4, 4), x(4), x(4)]
    return [
        call("F.affine_grid", x(2, 2, 3), [2, 1, 4, 4], False),
        call("F.fold", x(2, 8, 9), 4, 2),
        call("F.gumbel_softmax", x(3, 4)),
        call("F.lp_pool2d", images, 2, 2),
        call("F.dropout1d", x(2, 4, 6)),
        call("F.alpha_dropout", images, 0.5, True),
        call("F.rrelu", images, training=True),
        call("F.batch_norm", images, x(4), x(4), x(4), x(4), True),
        call("F.instance_norm", images, x(4), x(4), x(4), x(4), True),
        call("F.embedding", index(0, 2), x(5, 4), max_norm=1.0),
        call("F.embedding_bag", index(0, 2, 1), x(5, 4), index(0, 1), mode="max"),
        call("F.scaled_dot_product_attention", *(x(2, 2, 8, 8) for _ in "qkv"), dropout_p=0.5),
        *(call("F.grid_sample", images, x(2, 3, 3, 2), mode) for mode in ("bilinear", "bicubic")),
        *(
            call("F.interpolate", images, 3, mode=mode, antialias=True)
            for mode in ("bilinear", "bicubic", "lanczos")
        ),
        *(call("F.pad", images, [1, 1, 1, 1], mode) for mode in ("reflect", "replicate")),
        call("conv_tbc", x(6, 2, 3), x(2, 3, 4), x(4)),
        call("native_dropout", images, 0.5, True),
        call("native_group_norm", images, x(4), x(4), 2, 4, 36, 2, 1e-5),
        call("_weight_norm", x(3, 4), x(3, 1), 0),
        call("lstm_cell", x(2, 3), [x(2, 4), x(2, 4)], *lstm),
        call("gru_cell", x(2, 3), x(2, 4), *gru),
        call("rnn_tanh_cell", x(2, 3), x(2, 4), *rnn),
        call("rnn_relu_cell", x(2, 3), x(2, 4), *rnn),
        call("batch_norm_stats", images, 1e-5),
        call("batch_norm_elemt", images, x(4), x(4), mean, x(4), 1e-5),
        call("batch_norm_update_stats", images, mean, x(4), 0.1),
        call("batch_norm_gather_stats", images, x(2, 4), x(2, 4), x(4), x(4), 0.1, 1e-5, 72),
        call(
            "batch_norm_gather_stats_with_counts",
            *(images, x(2, 4), x(2, 4), x(4), x(4), 0.1, 1e-5, x(2)),
        ),
        call("batch_norm_backward_reduce", images, images, mean, x(4), x(4), True, True, True),
        call("batch_norm_backward_elemt", images, images, mean, x(4), x(4), x(4), x(4), count),
        call("segment_reduce", x(4, 3), "sum", lengths=index(1, 3), unsafe=True),
    ]


def losses() -> list[Sample]:
    pairs = "mse_loss l1_loss smooth_l1_loss huber_loss kl_div binary_cross_entropy_with_logits"
    return [
        *(call(f"F.{name}", x(3, 4), x(3, 4)) for name in pairs.split()),
        *(call(f"F.{name}", x(3, 4), x(3, 4), reduction="none") for name in pairs.split()),
        call("F.cross_entropy", x(3, 4), index(0, 2, 1), x(4)),
        call("F.cross_entropy", x(3, 4), index(0, 2, 1), label_smoothing=0.1),
        call("F.cross_entropy", x(3, 4), x(3, 4), label_smoothing=0.1),
        call("F.nll_loss", x(3, 4), index(0, 2, 1)),
        call("F.nll_loss", x(3, 4), index(0, 2, 1), x(4)),
    ]


def low_precision() -> list[Sample]:
    zeros = index(0, 0, 0, dtype=torch.int32)
    bytes_ = x(32, 32).to(torch.int8)
    return [
        call("_int_mm", bytes_, bytes_),
        call("_grouped_mm", x(16, 16), x(2, 16, 16), index(1, 1, dtype=torch.int32)),
        call("_grouped_mm", x(2, 16, 16), x(2, 16, 16)),
        call("_weight_int8pack_mm", x(4, 32), bytes_, x(32)),
        call("fake_quantize_per_tensor_affine", x(3, 4), 0.1, 0, 0, 255),
        call("fake_quantize_per_tensor_affine", x(3, 4), x(1), zeros[:1], 0, 255),
        call("fake_quantize_per_channel_affine", x(3, 4), x(3), zeros, 0, 0, 255),
    ]


def others() -> list[Sample]:
    return [
        call("_standard_gamma", x(3, 4)),
        call("_sample_dirichlet", x(3, 4)),
        call("_dirichlet_grad", x(3, 4), x(3, 4), x(3, 4)),
        call("_standard_gamma_grad", x(3, 4), x(3, 4)),
        call("Tensor.random_", x(3, 4), 0, 2),
        call("Tensor.scatter", x(3, 4), 0, index(0, 1).view(1, 2), x(3, 4), reduce="add"),
        call("index_put", x(3, 4), [index(0, 1)], x(2, 4), True),
        call("unique", x(3, 4), return_inverse=True, return_counts=True),
        call("_foreach_norm", [x(3, 4), x(4)]),
        call("_foreach_max", [x(3, 4), x(4)]),
        call("_foreach_maximum_", [x(3, 4), x(4)], [x(3, 4), x(4)]),
        call("_foreach_lerp_", [x(3, 4), x(4)], [x(3, 4), x(4)], 0.5),
        call("_foreach_addcdiv_", [x(3, 4)], [x(3, 4)], [x(3, 4)], [0.5]),
        call("_foreach_addcmul", [x(3, 4)], [x(3, 4)], [x(3, 4)], 0.5),
        call("_foreach_pow", 0.9, [x(3, 4), x(4)]),
        call("_foreach_mul", [x(3, 4), x(4)], x()),
        call("_foreach_exp", [x(3, 4), x(4)]),
        call("_foreach_copy_", [x(3, 4)], [x(3, 4)]),
    ]


def samples() -> list[Sample]:
    torch.manual_seed(0)
    groups = aliases, linear_algebra, signals, layers, losses, low_precision, others
    return [sample for group in groups for sample in group()]
