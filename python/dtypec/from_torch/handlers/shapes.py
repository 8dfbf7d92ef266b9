"""The results' shapes of ops that cannot run on meta tensors. Their signatures give the dtypes."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from ..nesting import tensors_in
from .registry import HANDLERS, handles
from .tensors import set_data

if TYPE_CHECKING:
    from ..mode import Mode

_Shapes = Callable[..., Any]


def _stands_for(names: str) -> Callable[[_Shapes], _Shapes]:
    def register(shapes: _Shapes) -> _Shapes:
        for name in names.split():

            def handle(mode: Mode, *args: Any, _name: str = name, **kwargs: Any) -> Any:
                return mode.apply(_name, shapes, *args, **kwargs)

            HANDLERS[name] = handle
        return shapes

    return register


# ---- The steps of SyncBatchNorm


def _per_channel(images: Any) -> Any:
    return images.new_empty(images.shape[1])


@_stands_for(
    "batch_norm_stats batch_norm_update_stats batch_norm_gather_stats "
    "batch_norm_gather_stats_with_counts"
)
def _statistics(input: Any, *args: Any, **kwargs: Any) -> Any:
    return _per_channel(input), _per_channel(input)


@_stands_for("batch_norm_elemt batch_norm_backward_elemt")
def _normalized(input: Any, *args: Any, **kwargs: Any) -> Any:
    return torch.empty_like(input)


@_stands_for("batch_norm_backward_reduce")
def _sums(grad_out: Any, *args: Any) -> Any:
    """The last arguments ask for the input's gradient, the weight's and the bias's."""
    of_input, of_weight, of_bias = args[-3:]
    wanted = of_input, of_input, of_weight, of_bias
    return tuple(_per_channel(grad_out) if each else None for each in wanted)


# ---- cuDNN's own ops


@_stands_for("cudnn_convolution")
def _convolution(x: Any, weight: Any, padding: Any, stride: Any, *options: Any) -> Any:
    return _fused_convolution(x, weight, None, stride, padding, *options[:2])


@_stands_for("cudnn_convolution_relu")
def _fused_convolution(x: Any, weight: Any, bias: Any, *options: Any) -> Any:
    *slide, groups = options
    return torch.convolution(x, weight, None, *slide, False, [0], groups)


@_stands_for("cudnn_convolution_add_relu")
def _residual_convolution(x: Any, weight: Any, residual: Any, *options: Any) -> Any:
    return torch.empty_like(residual)


@_stands_for("cudnn_convolution_transpose")
def _transposed(x: Any, weight: Any, padding: Any, extra: Any, *options: Any) -> Any:
    stride, dilation, groups = options[:3]
    return torch.convolution(x, weight, None, stride, padding, dilation, True, extra, groups)


@_stands_for("cudnn_affine_grid_generator")
def _grid(theta: Any, images: int, channels: int, height: int, width: int) -> Any:
    return theta.new_empty(images, height, width, 2)


@_stands_for("cudnn_grid_sampler")
def _samples(x: Any, grid: Any) -> Any:
    return x.new_empty(*x.shape[:2], *grid.shape[1:3])


# ---- Ops whose kernels look at values, or whose meta kernels are too strict


@_stands_for("cov corrcoef")
def _covariances(input: Any, **kwargs: Any) -> Any:
    variables = input.shape[0] if input.dim() == 2 else 1
    return input.new_empty((variables, variables) if variables != 1 else ())


@_stands_for(
    "fake_quantize_per_tensor_affine fake_quantize_per_channel_affine dequantize "
    "fused_moving_avg_obs_fake_quant binomial _standard_gamma _standard_gamma_grad "
    "_sample_dirichlet _dirichlet_grad"
)
def _like_the_first(*args: Any, **kwargs: Any) -> Any:
    return torch.empty_like(tensors_in((args, kwargs))[0])


@_stands_for("ctc_loss")
def _alignment_loss(
    log_probs: Any, targets: Any, *lengths_and_options: Any, reduction: int = 1, **kwargs: Any
) -> Any:
    """The reduction is its sixth argument, and 0 means none."""
    reduction = lengths_and_options[3] if len(lengths_and_options) > 3 else reduction
    return log_probs.new_empty(() if reduction else log_probs.shape[1:-1])


@handles("addbmm_")
def _add_products(mode: Mode, x: Any, batch1: Any, batch2: Any, **factors: Any) -> Any:
    """Unlike its meta kernel, the real one grows a target that is broadcast."""
    target, left, right = (mode.tracer.fake(each).shape for each in (x, batch1, batch2))
    if target == (left[1], right[2]):
        return mode.apply("addbmm_", torch.Tensor.addbmm_, x, batch1, batch2, **factors)
    set_data(mode, x, mode.apply("addbmm", torch.addbmm, x, batch1, batch2, **factors))
    return x


# ---- Sparse tensors. A dense fake stands for each, since the dtype and shape are all that count.


@_stands_for(
    "to_sparse to_sparse_csr to_sparse_csc to_sparse_bsr to_sparse_bsc to_dense coalesce "
    "sparse_mask _sparse_addmm sparse_sampled_addmm sspaddmm _sparse_softmax _sparse_log_softmax"
)
def _same_shape(input: Any, *args: Any, **kwargs: Any) -> Any:
    return torch.empty_like(input)


@_stands_for("_sparse_mm spmm smm dsmm hsmm hspmm")
def _sparse_product(a: Any, b: Any, *args: Any, **kwargs: Any) -> Any:
    return b.new_empty(*a.shape[:-1], b.shape[-1])


@_stands_for("_spsolve")
def _solution(matrix: Any, right: Any, **kwargs: Any) -> Any:
    return torch.empty_like(right)


@_stands_for("_spdiags")
def _from_diagonals(diagonals: Any, offsets: Any, shape: Any, **kwargs: Any) -> Any:
    return diagonals.new_empty(shape)


@_stands_for("_sparse_sum")
def _sparse_sum(input: Any, dim: Any = None, dtype: Any = None) -> Any:
    return input.sum(dim, dtype=dtype)


@_stands_for("sparse_coo_tensor")
def _from_coordinates(indices: Any, values: Any, size: Any = None, **kwargs: Any) -> Any:
    """Without a size, it is as large as the largest index. Each is taken to be used once."""
    count = len(values)
    dense = torch.as_tensor(values, dtype=kwargs.get("dtype"), device="meta")
    return dense.new_empty(size or (*[count] * len(indices), *dense.shape[1:]))


@_stands_for(" ".join(f"sparse_{kind}_tensor" for kind in "csr csc bsr bsc compressed".split()))
def _from_compressed(starts: Any, places: Any, values: Any, size: Any = None, **kwargs: Any) -> Any:
    dense = torch.as_tensor(values, dtype=kwargs.get("dtype"), device="meta")
    return dense.new_empty(size or (len(starts) - 1, len(values)))


@_stands_for("values _values")
def _stored_values(input: Any) -> Any:
    """Every element is taken to be stored."""
    return input.new_empty(input.numel())


@_stands_for("indices _indices")
def _coordinates(input: Any) -> Any:
    return input.new_empty(input.dim(), input.numel(), dtype=torch.int64)


@_stands_for("col_indices row_indices")
def _places(input: Any) -> Any:
    return input.new_empty(input.numel(), dtype=torch.int64)


@_stands_for("crow_indices")
def _row_starts(input: Any) -> Any:
    return input.new_empty(input.shape[-2] + 1, dtype=torch.int64)


@_stands_for("ccol_indices")
def _column_starts(input: Any) -> Any:
    return _row_starts(input.mT)
