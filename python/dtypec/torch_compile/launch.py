"""Runs an executable on PyTorch's tensors, with PyTorch's allocator.

The first run at some sizes checks the tensors and prepares a call. It also makes a guard, which is
one of Dynamo's, for their types, devices, dtypes, shapes, strides and dispatch keys. A later run
whose tensors pass that guard only allocates the outputs, and hands over the addresses.

No tensor is taken to be what its fake was, since Dynamo has guarded only the forward graph's
inputs. Other strides or alignment cost a copy. For anything else, such as another dtype or a
subclass, the region is replayed in PyTorch.
"""

from __future__ import annotations

import ctypes
import functools
import struct
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import torch

from ..aten.types import TensorType
from ..binding.executable import Executable, PerThread, View, unchecked_run_at
from ..binding.library import LibraryError, Status
from ..errors import FallbackWarning
from ..from_torch.table import torch_dtype
from ..sizes import Dim, Size, value_of
from .devices import Device
from .replay import Replay

MAX_SIZES = 256  # sets of them. Past that, a launcher starts again
MAX_GUARDS = 8  # for one set: callers differ in `requires_grad`, autocast and the like

PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
_REFUSALS = (Status.DTYPEC_BAD_INPUT, Status.DTYPEC_UNAVAILABLE)
_error = PerThread()

Sizes = tuple[int, ...]
Function = Callable[..., list[Any]]


class _Call(NamedTuple):
    fits: Callable[..., bool]
    pointer: Any  # to the dtypec_call
    workspace: tuple[int] | None  # its shape, in bytes
    outputs: list[tuple[Sizes, Sizes, Any]]  # each one's shape, strides and dtype


# Loops over the tensors would take longer than all the rest, so they are written out.
_FAST_PATH = """
def bind(calls, otherwise, refused, failed, handle, pack, empty, stream, new_fault):
    def run_region(sizes, {inputs}):
        for fits, call, room, [{layouts}] in calls.get(sizes, ()):
            if fits({inputs}):
                {allocations}
                workspace = room and empty(room, (1,), uint8)
                fault = new_fault and new_fault()
                addresses = pack(
                    {addresses}
                    workspace.data_ptr() if room else 0, stream(), fault.address if fault else 0
                )
                if run_at(handle, call, addresses, error.pointer):
                    return refused(sizes, {inputs})
                if fault and fault.has_failed():
                    return failed(sizes, {inputs})
                return [{outputs}]
        return otherwise(sizes, {inputs})
    return run_region
"""


@functools.lru_cache(maxsize=256)
def _fast_path(input_count: int, output_count: int) -> Any:
    inputs, outputs = [f"x{i}" for i in range(input_count)], [f"y{i}" for i in range(output_count)]
    source = _FAST_PATH.format(
        inputs=", ".join(inputs),
        outputs=", ".join(outputs),
        layouts=", ".join(f"layout_{y}" for y in outputs),
        allocations="; ".join(f"{y} = empty(*layout_{y})" for y in outputs),
        addresses="".join(f"{x}.data_ptr(), " for x in (*inputs, *outputs)),
    )
    names = {
        "__name__": __name__,
        "run_at": unchecked_run_at(),
        "error": _error,
        "uint8": torch.uint8,
    }
    exec(compile(source, "<dtypec launch>", "exec"), names)
    return names["bind"]


class _RefusedError(Exception):
    """The kernels cannot take these tensors. Nothing has been written."""


class Launcher:
    """Regions that are alike share one. The last `state_count` inputs are written in place."""

    def __init__(
        self,
        executable: Executable,
        device: Device,
        dims: Sequence[Dim],
        inputs: Sequence[TensorType],
        outputs: Sequence[TensorType],
        state_count: int = 0,
    ) -> None:
        self.executable, self.device, self.dims = executable, device, dims
        self._inputs, self._outputs, self._state_count = inputs, outputs, state_count
        device.adopt(executable)
        # Nothing in it is ever changed in place, so threads need no lock.
        self._calls: dict[Sizes, tuple[_Call, ...]] = {}

    def function(self, replay: Replay) -> Function:
        """For one region. It takes a tuple with the value of each of `dims`, and the inputs."""
        otherwise = functools.partial(self._prepare_and_launch, replay)

        def refused(sizes: Sizes, *inputs: Any) -> list[Any]:
            """At these addresses it may need more workspace."""
            _refusal()
            return otherwise(sizes, *inputs)

        return self._bind(self._calls, otherwise, refused, replay)

    def _bind(
        self, calls: Mapping[Sizes, Any], otherwise: Function, refused: Function, replay: Replay
    ) -> Function:
        device, counts = self.device, (len(self._inputs), len(self._outputs))
        function: Function = _fast_path(*counts)(
            calls,
            otherwise,
            refused,
            functools.partial(self._after_failed_check, replay),
            self.executable.handle,
            struct.Struct(f"{sum(counts) + 3}P").pack,
            device.empty,
            device.stream,
            device.new_fault if self.executable.has_checks else None,
        )
        return function

    def _after_failed_check(self, replay: Replay, sizes: Sizes, *inputs: Any) -> list[Any]:
        """PyTorch raises its own error. If it sees none, its results stand, unless the kernels
        may have updated some of the states already."""
        if not self._state_count:
            return replay.run(sizes, *inputs)
        replay.raise_error(sizes, *inputs)
        raise RuntimeError("an index was out of range, or an integer was divided by zero")

    # ---- New sizes, and unusual tensors

    def _prepare_and_launch(self, replay: Replay, sizes: Sizes, *inputs: Any) -> list[Any]:
        try:
            plain = self._plain(inputs)
            call = self._prepare(sizes, plain)
            if len(self._calls) >= MAX_SIZES:
                self._calls.clear()
            self._calls[sizes] = (call, *self._calls.get(sizes, ())[: MAX_GUARDS - 1])
            return self._bind({sizes: (call,)}, replay.run, _refuse, replay)(sizes, *plain)
        except _RefusedError as refusal:
            message = f"dtypec leaves a call of a region to PyTorch: {refusal}"
        warnings.warn(message, FallbackWarning, stacklevel=1)
        return replay.run(sizes, *inputs)

    def _plain(self, inputs: Sequence[Any]) -> list[Any]:
        """The same tensors, with their elements in memory."""
        plain = list(inputs)
        for index, (x, wanted) in enumerate(zip(inputs, self._inputs, strict=True)):
            if type(x) not in PLAIN_TYPES or not torch._C._has_storage(x) or x.is_nested:
                raise _RefusedError("an input is not a plain strided tensor")
            if x.dtype != torch_dtype(wanted.dtype) or x.device != wanted.device:
                raise _RefusedError(
                    f"an input is {x.dtype} on {x.device}, "
                    f"and was traced as {torch_dtype(wanted.dtype)} on {wanted.device}"
                )
            if x.is_neg() or x._is_zerotensor():
                if index >= len(inputs) - self._state_count:
                    raise _RefusedError("an input that is written does not hold its elements")
                plain[index] = x.clone()
        return plain

    def _prepare(self, sizes: Sizes, inputs: Sequence[Any]) -> _Call:
        """The library checks the shapes."""
        dims = {dim.name: size for dim, size in zip(self.dims, sizes, strict=True)}
        try:
            views = [
                View(wanted.dtype, x.shape, x.stride(), x.data_ptr())
                for x, wanted in zip(inputs, self._inputs, strict=True)
            ]
            call = self.executable.call(views, dims)
            outputs = [_layout(*each, dims) for each in zip(call.outputs, self._outputs)]  # noqa: B905
            size = call.workspace_bytes = self.executable.prepare(call)
        except (LibraryError, RuntimeError, ValueError) as error:
            raise _RefusedError(error) from None
        workspace = (size,) if size else None
        return _Call(guard_for(inputs), ctypes.byref(call), workspace, outputs)


def _refusal() -> LibraryError:
    """Why this thread's last run was refused. Any other failure is raised."""
    error = _error.exception()
    if error.status not in _REFUSALS:
        raise error
    return error


def _refuse(*_: Any) -> NoReturn:
    raise _RefusedError(_refusal())


def _layout(view: Any, output: TensorType, dims: dict[str, int]) -> tuple[Sizes, Sizes, Any]:
    """Gives an output of a call the strides that it was traced with, and says how to allocate it.

    Only an axis of one element can have a stride that the region's own dims do not determine.
    """
    for axis, stride in enumerate(output.strides):
        if not isinstance(stride, Size) or all(dim.name in dims for dim in stride.dims):
            view.strides[axis] = value_of(stride, dims)
    rank = view.rank
    return tuple(view.shape[:rank]), tuple(view.strides[:rank]), torch_dtype(output.dtype)


def guard_for(tensors: Sequence[Any]) -> Callable[..., bool]:
    """Says whether other tensors are like these in all but their addresses. It keeps none alive."""
    if len(set(map(id, tensors))) < len(tensors):  # Dynamo's guard refuses a repeated tensor
        guards = [guard_for([x]) for x in tensors]
        return lambda *others: all(fits(x) for fits, x in zip(guards, others, strict=True))
    if not tensors:
        return lambda: True
    guard = torch._C._dynamo.guards.TensorGuards(
        *tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None
    )
    return guard.check  # type: ignore[no-any-return]
