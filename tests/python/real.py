"""Real runs, on the CPU, that traces are held against."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

NAMES = {
    torch.bool: "bool",
    torch.uint8: "u8",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.complex64: "c64",
    torch.complex128: "c128",
}


class PosingAsCuda(torch.Tensor):
    """Real values and the CPU's kernels, under the dispatcher's autocast for CUDA."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls: Any, real: torch.Tensor) -> "PosingAsCuda":
        wrapper = torch.Tensor._make_wrapper_subclass(
            cls, real.shape, strides=real.stride(), dtype=real.dtype, device="cuda:0"
        )
        wrapper.real_tensor = real
        return wrapper

    @classmethod
    def __torch_dispatch__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        args, kwargs = tree_map_only(cls, lambda x: x.real_tensor, (args, kwargs or {}))
        if "device" in kwargs:
            kwargs["device"] = "cpu"
        return tree_map_only(torch.Tensor, cls, function(*args, **kwargs))


class OnTheCpu(TorchDispatchMode):
    """Also takes the tensors that an op makes for itself on its operands' device."""

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return PosingAsCuda.__torch_dispatch__(function, types, args, kwargs)


class CudaAutocast(torch.overrides.TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        name = getattr(function, "__name__", "")
        is_plain = name.endswith("_") and name not in (
            "__matmul__",
            "__pow__",
            "__rpow__",
            "__rdiv__",
        )
        has_floats = any(
            torch.is_tensor(x) and x.is_floating_point() for x in tree_leaves((args, kwargs))
        )
        if (
            is_plain
            or name in NO_AUTOCAST
            or not has_floats
            or not torch.is_autocast_enabled("cuda")
        ):
            return function(*args, **kwargs)
        args, kwargs = tree_map_only(torch.Tensor, PosingAsCuda, (args, kwargs))
        with OnTheCpu():
            result = function(*args, **kwargs)
        return tree_map_only(PosingAsCuda, lambda x: x.real_tensor, result)


# These ask for the device itself, and autocast has no rule for any of them.
NO_AUTOCAST = set(
    "to type type_as float cpu contiguous batch_norm item tolist numpy tensor as_tensor new_zeros "
    "new_ones new_full new_empty zeros_like ones_like full_like empty_like randn_like _grouped_mm "
    "one_hot masked_scatter masked_select nonzero".split()
)


@contextmanager
def cuda_autocast(dtype: torch.dtype) -> Iterator[None]:
    """CUDA's autocast on CPU tensors. A region that the code opens for "cpu" is one of CUDA's."""
    create = torch.autocast.__init__

    def create_for_cuda(region: Any, device_type: str, *args: Any, **kwargs: Any) -> None:
        create(region, "cuda", *args, **kwargs)

    is_enabled = torch.is_autocast_enabled
    with ExitStack() as stack:
        stack.enter_context(mock.patch("torch.cuda.amp.common.amp_definitely_not_available", bool))
        stack.enter_context(mock.patch("torch.cuda.is_bf16_supported", lambda: True))
        stack.enter_context(mock.patch("torch.is_autocast_enabled", lambda *_: is_enabled("cuda")))
        stack.enter_context(mock.patch.object(torch.autocast, "__init__", create_for_cuda))
        stack.enter_context(torch.autocast("cuda", dtype))
        stack.enter_context(CudaAutocast())
        yield


def _tensors(value: Any) -> list[torch.Tensor]:
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return [tensor for item in items for tensor in _tensors(item)]
    return [value] if torch.is_tensor(value) else []


def module_dtypes(
    model: Any, inputs: dict[str, Any], autocast: Any = None
) -> list[tuple[str, list[str]]]:
    """Each module's path, as its call returns, with the dtypes of its result."""
    paths = {module: path for path, module in model.named_modules()}
    seen = []

    def note(module: Any, args: Any, result: Any) -> None:
        seen.append(
            (paths.get(module, type(module).__name__), [NAMES[x.dtype] for x in _tensors(result)])
        )

    with ExitStack() as stack:
        stack.callback(torch.nn.modules.module.register_module_forward_hook(note).remove)
        stack.enter_context(torch.no_grad())
        if autocast:
            stack.enter_context(cuda_autocast(autocast))
        model(**inputs)
    return seen


def refusal(model: Any, inputs: dict[str, Any]) -> str:
    """What a run raises, or nothing."""
    try:
        with torch.no_grad():
            model(**inputs)
    except (RuntimeError, IndexError) as error:
        return str(error)
    return ""
