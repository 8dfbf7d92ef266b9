"""Gives a CUDA build of PyTorch the GPU simulator as its GPU.

With tests/gpusim/cudart preloaded, PyTorch's allocator, streams, CUDA graphs, autograd threads and
autocast are the real ones, and dtypec's kernels run on the simulator. PyTorch's own CUDA kernels
cannot, so `start` replaces each with the CPU's kernel, which works in the simulator's memory. Those
run at once, and are not captured into a CUDA graph.
"""

import contextlib
import ctypes
import functools
import json
import math
import os
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, NoReturn
from unittest import mock

import torch
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from dtypec.binding import library

RUNTIME = Path(library.locate()).parent / "gpusim" / "libgpusim_cudart.so.1"

# These launch nothing.
_KEPT = """empty empty_strided as_strided view _reshape_alias unfold view_as_real view_as_complex
    resize_ set_ is_set_to record_stream is_pinned _efficientzerotensor _fused_sdp_choice""".split()
# These have no kernel of their own for CUDA, but go to one without the dispatcher.
_ADDED = "copy_ convolution convolution_backward".split()


class Counters(ctypes.Structure):
    """gpusim_counters, from the header."""

    _header = (Path(__file__).parents[1] / "gpusim" / "gpusim.h").read_text()
    _fields_ = tuple(
        (name, ctypes.c_uint64 * 6 if is_table else ctypes.c_uint64)
        for name, is_table in re.findall(r"^    uint64_t (\w+)(\[)?", _header, re.MULTILINE)
    )


def is_for(major: int) -> bool:
    """CUDA's structs change between major versions. The simulator's cuBLAS is named for its own."""
    return RUNTIME.exists() and not RUNTIME.with_name(f"libcublas.so.{major}").is_symlink()


def why_unavailable() -> str | None:
    if not torch.version.cuda:
        return "this PyTorch is not a CUDA build"
    if not is_for(int(torch.version.cuda.partition(".")[0])):
        return f"the simulator was not built for CUDA {torch.version.cuda}"
    return None


def environment() -> dict[str, str]:
    """For a process that is to call `start`."""
    return os.environ | {"LD_PRELOAD": str(RUNTIME), "GPUSIM_DEVICES": "2"}


def is_simulated() -> bool:
    return hasattr(ctypes.CDLL(None), "gpusim_host_view")


def restart_on_the_simulator() -> NoReturn:
    if reason := why_unavailable():
        sys.exit(f"there is no GPU, and {reason}")
    os.execve(sys.executable, sys.orig_argv, environment())


@functools.cache
def _simulator() -> Any:
    simulator = ctypes.CDLL(None)
    simulator.gpusim_host_view.restype = ctypes.c_void_p
    simulator.gpusim_host_view.argtypes = ctypes.c_uint64, ctypes.c_uint64, ctypes.c_int
    return simulator


def counters() -> Counters:
    totals = Counters()
    _simulator().gpusim_read_counters(ctypes.byref(totals))
    return totals


class Launch(NamedTuple):
    kernel: str
    threads: int
    bytes: int  # read and written
    sectors: int


@contextlib.contextmanager
def reported_launches() -> Iterator[list[Launch]]:
    """The list is filled in at the end."""
    launches: list[Launch] = []
    with (
        tempfile.NamedTemporaryFile() as report,
        mock.patch.dict(os.environ, GPUSIM_REPORT=report.name),
    ):
        yield launches
        for x in map(json.loads, report):
            moved = x["global_bytes_read"] + x["global_bytes_written"]
            sectors = x["sectors_read"] + x["sectors_written"]
            launches.append(Launch(x["kernel"], math.prod(x["grid"] + x["block"]), moved, sectors))


@functools.cache
def start() -> Any:
    torch.backends.cudnn.enabled = False
    for kind in ("flash", "mem_efficient", "cudnn"):
        getattr(torch.backends.cuda, f"enable_{kind}_sdp")(False)
    kernels = torch.library.Library("aten", "IMPL")
    names = torch._C._dispatch_get_registrations_for_dispatch_key("CUDA")
    with warnings.catch_warnings(action="ignore"):  # that a kernel is overridden
        for name in [x.removeprefix("aten::") for x in names if x.startswith("aten::")] + _ADDED:
            if name.partition(".")[0] not in _KEPT:
                kernels.impl(name, functools.partial(_on_the_cpu, name), "CUDA")
    return kernels


def _host_view(x: Any) -> Any:
    """The same elements, as a tensor on the CPU."""
    if not x.numel():
        return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype)
    span = 1 + sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
    address = _simulator().gpusim_host_view(x.data_ptr(), span * x.itemsize, True)
    memory = (ctypes.c_char * (span * x.itemsize)).from_address(address)
    return torch.frombuffer(memory, dtype=x.dtype).as_strided(x.shape, x.stride())


def _on_the_cpu(name: str, *args: Any, **kwargs: Any) -> Any:
    originals, devices = {}, []

    def to_host(x: Any) -> Any:
        if isinstance(x, torch.device) and x.type == "cuda":
            devices.append(x)
            return torch.device("cpu")
        if not isinstance(x, torch.Tensor) or not x.is_cuda:
            return x
        devices.append(x.device)
        view = _host_view(x)
        originals[id(view)] = x, view
        return view

    def to_device(result: Any) -> Any:
        if not isinstance(result, torch.Tensor):
            return result
        x, _ = originals.get(id(result), (None, None))
        if x is None and any(result is each for each in tree_leaves(args)):
            return result
        if x is None:
            x = torch.empty_like(result, device=devices[0])
        elif x.shape == result.shape:
            return x
        _host_view(x.resize_(result.shape) if x.shape != result.shape else x).copy_(result)
        return x

    args, kwargs = tree_map(to_host, (args, kwargs))
    return tree_map(to_device, _cpu_kernel(name, args)(*args, **kwargs))


def _cpu_kernel(name: str, args: Any) -> Any:
    """A tensor that wraps a Python number arrives as the number, and may need another overload."""
    stem, _, overload = name.partition(".")
    packet = getattr(torch.ops.aten, stem)
    op = getattr(packet, overload or "default")
    has_number = any(
        isinstance(x, int | float) and str(wanted.type) == "Tensor"
        for x, wanted in zip(args, op._schema.arguments, strict=False)
    )
    is_refused = has_number and not torch._C._should_allow_numbers_as_tensors(stem)
    return _CUDA_ONLY.get(stem, packet if is_refused else op)


def _widening(op: Any) -> Any:
    return lambda x, dim, half_to_float: op(x.float() if half_to_float else x, dim, False)


def _narrowing(op: Any) -> Any:
    return lambda grad, y, dim, dtype: op(grad, y, dim, y.dtype).to(dtype)


def _rms_norm(x: Any, shape: Any, weight: Any, epsilon: Any) -> Any:
    axes = list(range(-len(shape), 0))
    epsilon = torch.finfo(torch.float32).eps if epsilon is None else epsilon
    scale = (x.float().square().mean(axes, keepdim=True) + epsilon).rsqrt()
    return (x * scale * (1 if weight is None else weight)).to(x.dtype), scale


def _rms_norm_backward(*args: Any) -> Any:
    from torch._decomp.decompositions import _fused_rms_norm_backward

    return _fused_rms_norm_backward(*args)


def _in_f32(op: Any, results_like_input: int) -> Any:
    """CUDA's layer norm keeps its statistics in f32, whatever its weight is."""

    def kernel(*args: Any) -> Any:
        wide = torch.promote_types(args[0].dtype, torch.float32)
        results = op(*tree_map_only(torch.Tensor, lambda x: x.to(wide), args))
        narrow = tree_map_only(torch.Tensor, lambda x: x.to(args[0].dtype), results)
        return *narrow[:results_like_input], *results[results_like_input:]

    return kernel


# What the CPU's kernels lack, or do otherwise.
_CUDA_ONLY = {
    "native_layer_norm": _in_f32(torch.ops.aten.native_layer_norm, 1),
    "native_layer_norm_backward": _in_f32(torch.ops.aten.native_layer_norm_backward, 3),
    "_softmax": _widening(torch.ops.aten._softmax),
    "_log_softmax": _widening(torch.ops.aten._log_softmax),
    "_softmax_backward_data": _narrowing(torch.ops.aten._softmax_backward_data),
    "_log_softmax_backward_data": _narrowing(torch.ops.aten._log_softmax_backward_data),
    "_fused_rms_norm": _rms_norm,
    "_fused_rms_norm_backward": _rms_norm_backward,
}
