"""PyTorch, on the CPU or on CUDA."""

import atexit
import contextlib
import functools
import operator
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch.nn import functional

from . import kinds, ops
from .framework import OPERATORS, Framework, Function, UnavailableError, is_literal

NULL_DEVICE = "no GPU"  # as null_cuda.c names itself. It has no cuDNN.


def _tensors(function: Function) -> Function:
    """Makes a tensor of each literal among the first two operands, where PyTorch takes none.

    It is 0-d, and has the dtype that `+` would give the literals and the first tensor.
    """

    def call(*operands: Any) -> Any:
        leader = next((x for x in operands[:2] if isinstance(x, torch.Tensor)), False)

        def wrap(x: Any) -> Any:
            dtypes = (torch.result_type(leader, y) for y in operands[:2] if is_literal(y))
            return torch.tensor(x, dtype=functools.reduce(torch.promote_types, dtypes))

        head = [wrap(x) if is_literal(x) else x for x in operands[:2]]
        return function(*head, *operands[2:])

    return call


def _alone(x: Any) -> Any:
    return torch.tensor(x) if is_literal(x) else x


def _operator(function: Function) -> Function:
    return lambda a, b: function(_alone(a) if is_literal(b) else a, b)


def _clamp(x: Any, low: Any, high: Any) -> Any:
    """One call takes two numbers or two tensors, but not one of each."""
    if low is None or high is None or is_literal(low) == is_literal(high):
        return torch.clamp(_alone(x), low, high)
    return torch.clamp(torch.clamp(_alone(x), min=low), max=high)


def _spread(x: Any, source: Any) -> Any:
    """A literal source takes the destination's dtype, and a 0-d one its shape."""
    return torch.full_like(x, source) if is_literal(source) else source.expand(x.shape)


def _scatter(x: Any, index: Any, source: Any) -> Any:
    return x.clone().scatter_(0, index, source if is_literal(source) else _spread(x, source))


def _index_put(x: Any, index: Any, values: Any) -> Any:
    x = x.clone()
    x[index] = values
    return x


def _update_slice(x: Any, start: Any, update: Any) -> Any:
    return _index_put(x, torch.tensor([operator.index(start)]), update)


def _in_place(target: Any, value: Any) -> Any:
    """`cat` applies the rule of every `out=` and in-place op, and has kernels for all dtypes."""
    value = _alone(value)
    return torch.cat([value.reshape(-1)], out=target.new_empty(0)).reshape(value.shape)


def _from_host(dtype: Any) -> Any:
    return torch.ones(4, 4, dtype=dtype, device="cpu").to(torch.get_default_device())


def _collective(function: Function, *, into_new: bool, **options: Any) -> Function:
    def call(x: Any) -> Any:
        result = x.clone(memory_format=torch.contiguous_format)
        function(result, *[x.contiguous()] * into_new, **options)
        return result

    return call


SAME_NAMES = "neg abs floor round relu exp log reciprocal sqrt rsqrt sin cos tanh erf sigmoid"

FUNCTIONS: dict[str, Function] = {
    **dict.fromkeys(("input/to", "param/to", "state/to", "constant/to"), _from_host),
    "full/to": lambda dtype: torch.full((4, 4), 1, dtype=dtype),
    "arange/to": lambda dtype: torch.arange(2, dtype=dtype),
    "randn/to": lambda dtype: torch.randn(4, 4, dtype=dtype),
    "rand/to": lambda dtype: torch.rand(4, 4, dtype=dtype),
    "cast/to": lambda x, dtype: _alone(x).to(dtype),
    "bitcast/to": torch.Tensor.view,
    **{name: _tensors(getattr(torch, name)) for name in SAME_NAMES.split()},
    **{name: _tensors(getattr(torch, name)) for name in ("isnan", "isinf", "maximum", "minimum")},
    **{name: _tensors(getattr(functional, name)) for name in ("silu", "gelu", "softplus")},
    "gelu_tanh": _tensors(functools.partial(functional.gelu, approximate="tanh")),
    **{name: _tensors(getattr(torch, name)) for name in ops.MATHS + ops.INVERSES},
    **{name: _tensors(getattr(torch, name)) for name in ("exp2", "erfc", "erfinv", "atan2")},
    **{name: _tensors(getattr(functional, name)) for name in ops.ACTIVATIONS},
    "hardtanh": _tensors(lambda x: functional.hardtanh(x, 0.0, 1.0)),
    "log_sigmoid": _tensors(functional.logsigmoid),
    "prelu": functional.prelu,
    "glu": functional.glu,
    "fmod": lambda a, b: _tensors(torch.fmod)(a, b) if is_literal(a) else torch.fmod(a, b),
    "shift_left": _operator(operator.lshift),
    "shift_right": _operator(operator.rshift),
    "not": _tensors(operator.invert),
    **{name: _operator(function) for name, function in OPERATORS.items()},
    "where": lambda condition, a, b: torch.where(_alone(condition), a, b),
    "masked_fill": lambda x, mask, value: _alone(x).masked_fill(_alone(mask), value),
    "clamp": _clamp,
    "lerp": _tensors(torch.lerp),
    "in_place": _in_place,
    **{name: getattr(torch, name) for name in ("sum", "mean", "any", "all", "argmax", "matmul")},
    **{name: getattr(torch, name) for name in ("prod", "var", "std", "argmin")},
    "logsumexp": lambda x: torch.logsumexp(x, tuple(range(x.ndim)) or 0),
    "max": torch.amax,
    "min": torch.amin,
    "norm": torch.norm,
    "cumsum": lambda x: torch.cumsum(x, 1),
    "topk": lambda x: torch.topk(x, 4).values,
    "topk_indices": lambda x: torch.topk(x, 4).indices,
    "softmax": lambda x: torch.softmax(x, 1),
    "log_softmax": lambda x: torch.log_softmax(x, 1),
    "layer_norm": lambda x, weight, bias: functional.layer_norm(x, (4,), weight, bias),
    "rms_norm": lambda x, weight: functional.rms_norm(x, [4], weight, 1e-5),
    "group_norm": lambda x, weight, bias: functional.group_norm(x, 2, weight, bias),
    "batch_norm": functional.batch_norm,
    "linear": functional.linear,
    "matmul/to": lambda a, b, dtype: torch.mm(a, b, out_dtype=dtype),
    "conv": functional.conv2d,
    "attention": functional.scaled_dot_product_attention,
    "pool/max": lambda x: functional.max_pool2d(x, 2),
    "pool/min": lambda x: -functional.max_pool2d(-x, 2),
    "pool/mean": lambda x: functional.avg_pool2d(x, 2),
    "pool/sum": lambda x: functional.avg_pool2d(x, 2, divisor_override=1),
    "conv_transpose": functional.conv_transpose2d,
    "adaptive_pool/max": lambda x: functional.adaptive_max_pool2d(x, 3),
    "adaptive_pool/mean": lambda x: functional.adaptive_avg_pool2d(x, 3),
    "interpolate/nearest": lambda x: functional.interpolate(x, 5),
    "interpolate/linear": lambda x: functional.interpolate(x, 5, mode="bilinear"),
    "instance_norm": lambda x, weight, bias: functional.instance_norm(x, weight=weight, bias=bias),
    "sort": lambda x: torch.sort(x, stable=True).values,
    "sort_indices": lambda x: torch.sort(x, stable=True).indices,
    "argsort": lambda x: torch.argsort(x, stable=True),
    "median": lambda x: torch.median(x, -1).values,
    "median_indices": lambda x: torch.median(x, -1).indices,
    "dropout": functional.dropout,
    "histc": lambda x: torch.histc(x, 4, 0, 4),
    "bincount": lambda x, weights: torch.bincount(x, weights, 4),
    "cross_entropy": functional.cross_entropy,
    "mse_loss": functional.mse_loss,
    "binary_cross_entropy": functional.binary_cross_entropy,
    "reshape": lambda x: x.reshape(-1),
    "expand": lambda x: x.expand(4, 4, 4),
    "permute": lambda x: x.permute(1, 0),
    "transpose": lambda x: x.transpose(0, 1),
    "slice": lambda x: x[1:],
    "pad": lambda x: functional.pad(x, (1, 1), value=1),
    "concat": lambda *parts: torch.cat([x for x in parts if x is not None]),
    "embedding": lambda table, ids: functional.embedding(_alone(ids), table),
    "index_select": lambda x, index: torch.index_select(x, 0, _alone(index)),
    "gather": lambda x, index: torch.gather(x, 0, index),
    "scatter": _scatter,
    "scatter_add": lambda x, index, source: x.clone().scatter_add_(0, index, _spread(x, source)),
    "index_add": lambda x, index, source: x.clone().index_add_(0, index, source),
    "index_put": _index_put,
    "update_slice": _update_slice,
}

COLLECTIVES: dict[str, Function] = {
    "all_reduce/sum": _collective(dist.all_reduce, into_new=False, op=dist.ReduceOp.SUM),
    "all_reduce/mean": _collective(dist.all_reduce, into_new=False, op=dist.ReduceOp.AVG),
    "all_reduce/max": _collective(dist.all_reduce, into_new=False, op=dist.ReduceOp.MAX),
    "all_reduce/min": _collective(dist.all_reduce, into_new=False, op=dist.ReduceOp.MIN),
    "reduce_scatter/sum": _collective(dist.reduce_scatter_tensor, into_new=True),
    "all_gather": _collective(dist.all_gather_into_tensor, into_new=True),
    "all_to_all": _collective(dist.all_to_all_single, into_new=True),
    "broadcast": _collective(dist.broadcast, into_new=False, src=0),
}


class Torch(Framework):
    dtypes = kinds.DTYPES

    def __init__(self, device: str, *, collectives: bool = True) -> None:
        super().__init__()
        self.device = device
        self.title = f"PyTorch {torch.__version__}"
        self.functions = dict(FUNCTIONS)
        torch.set_num_threads(1)
        if device == "cuda":
            if not torch.cuda.is_available():
                raise UnavailableError(f"{self.title} finds no CUDA device")
            name = torch.cuda.get_device_name()
            self.title += f" on CUDA ({name})"
            torch.backends.cudnn.enabled = name != NULL_DEVICE
            torch.backends.cuda.enable_cudnn_sdp(name != NULL_DEVICE)
            self.autocasts = ("f16", "bf16")
            if collectives:
                self._add_collectives()
        else:
            self.title += " on the CPU"
            del self.functions["matmul/to"]  # only CUDA has it

    def _add_collectives(self) -> None:
        self.functions.update(COLLECTIVES)
        if torch.__version__ >= "2.11":  # with one rank it then copies, and never asks NCCL
            del self.functions["reduce_scatter/sum"]
        store = dist.HashStore()  # type: ignore[attr-defined]
        dist.init_process_group("nccl", store=store, rank=0, world_size=1)
        atexit.register(dist.destroy_process_group)

    def dtype(self, name: str) -> Any:
        return getattr(torch, kinds.LONG_NAMES[name])

    def ones(self, kind: str, shape: ops.Shape) -> Any:
        dtype = self.dtype(kinds.dtype_of(kind))
        return torch.ones(shape, dtype=dtype, device="cpu").to(self.device)

    def describe(self, tensor: Any) -> str:
        if self.device == "cuda":
            torch.cuda.synchronize()
        return super().describe(tensor)

    def classify(self, error: Exception) -> str:
        """After a fault in a kernel, every later op would seem to be refused."""
        if self.device == "cuda":
            try:
                torch.cuda.synchronize()
            except RuntimeError as fault:
                raise UnavailableError(f"the device was lost: {fault}") from error
        return super().classify(error)

    @contextlib.contextmanager
    def region(self, autocast: str) -> Iterator[None]:
        dtype = self.dtype(autocast or "bf16")
        with torch.device(self.device), torch.autocast(self.device, dtype, bool(autocast)):
            yield
