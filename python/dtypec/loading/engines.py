"""Runs a model on one device. Only one thread at a time may use an engine."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Mapping
from typing import Any

from .. import language
from ..applier import Applier
from ..binding.builder import Builder
from ..binding.executable import Executable, View
from ..binding.library import LibraryError, Status
from ..binding.runtime import Model, Role, Session, Tensor, size_of_dtype, tensor_array
from ..language import declaration, dense_strides
from ..sizes import SizePool
from . import memory
from .dlpack import CPU, Device
from .libraries import Library


def create(
    model: Model, device: Device, params: Any, settings: dict[str, Any]
) -> Direct | Branching:
    try:
        return Direct(model, device, params, settings)
    except LibraryError as error:
        if error.status != Status.DTYPEC_UNSUPPORTED:
            raise
    return Branching(model, device, params, settings)  # which refuses in turn what cannot run


class Direct:
    """An executable, which reads the caller's arrays and writes its results where they lie."""

    def __init__(self, model: Model, device: Device, params: Any, settings: dict[str, Any]) -> None:
        settings = dict(settings)
        self._first_seed = settings.pop("seed", 0)
        self._executable = Executable(model, device.kind, params, gpu=device.index, **settings)
        self._memory = memory.of(device)
        weakref.finalize(self, _free_after, self._memory, self._executable).atexit = False  # type: ignore[misc]
        self._states = self._executable.arguments[len(model.tensors(Role.DTYPEC_INPUTS)) :]
        if sized := [name for name, x in self._states if -1 in x.shape]:
            raise LibraryError(f"{sized[0]} has a run-time size", Status.DTYPEC_UNSUPPORTED)
        self._workspace = memory.Buffer(0, 0)
        self._stream: int | None = None  # of the last run
        self.reset()

    def reset(self) -> None:
        self._buffers: list[memory.Buffer] = []
        self._seed = self._first_seed

    def run(
        self, inputs: Mapping[str, View], sizes: Mapping[str, int], library: Library, stream: int
    ) -> dict[str, Any]:
        executable = self._executable
        if self._stream not in (None, stream):  # the two would share the workspace and the states
            self._memory.wait_for_all()
        self._stream = stream
        call = executable.call(
            [*inputs.values(), *self._state_views(stream)], sizes, stream=stream, seed=self._seed
        )
        results = {}
        for index, (name, _) in enumerate(executable.outputs):
            dtype, shape, *_ = View.of(call.outputs[index])
            if dtype:  # or else it is in a branch that these sizes do not take
                results[name], call.outputs[index].data = library.empty(dtype, shape)
        if (needed := executable.prepare(call)) > self._workspace.size:
            self._workspace = self._memory.zeros(needed, stream)
        call.workspace, call.workspace_bytes = self._workspace.address, self._workspace.size
        executable.run(call)
        self._seed += 1
        executable.check(call)
        return results

    def _state_views(self, stream: int) -> list[View]:
        self._buffers = self._buffers or [
            self._memory.zeros(_bytes_of(x), stream) for _, x in self._states
        ]
        return [
            View(x.dtype, x.shape, dense_strides(x.shape), buffer.address)
            for (_, x), buffer in zip(self._states, self._buffers, strict=True)
        ]


class Branching:
    """A session, for a model that branches on values. It copies results, and inputs with gaps."""

    def __init__(self, model: Model, device: Device, params: Any, settings: dict[str, Any]) -> None:
        settings = settings | {"gpu": device.index, "tensors_on_device": device != CPU}
        self._create = functools.partial(Session, model, device.kind, params, **settings)
        self._session: Session | None = self._create()
        self._outputs = list(model.tensors(Role.DTYPEC_OUTPUTS))
        self._device, self._memory = device, memory.of(device)
        self._copiers: dict[tuple[str, int], Direct] = {}

    def reset(self) -> None:
        self._session = None

    def run(
        self, inputs: Mapping[str, View], sizes: Mapping[str, int], library: Library, stream: int
    ) -> dict[str, Any]:
        session = self._session = self._session or self._create()
        for name, size in sizes.items():
            session.set_size(name, size)
        dense = {name: self._dense(x, library, stream) for name, x in inputs.items()}
        self._memory.wait(stream)
        session.run(tensor_array({name: x for name, (x, _) in dense.items()}))
        results = {}
        for name in self._outputs:
            try:
                output = session.output(name)
            except LibraryError:  # it is in a branch that was not taken
                continue
            results[name], address = library.empty(output.dtype, output.shape)
            if size := _bytes_of(output):
                self._memory.copy(address, output.address, size, stream)
        self._memory.wait(stream)
        return results

    def _dense(self, x: View, library: Library, stream: int) -> tuple[Tensor, Any]:
        """With the array that holds it, if it had to be copied."""
        if is_dense(x):
            return Tensor(x.dtype, x.shape, x.address), None
        key = x.dtype, len(x.shape)
        if key not in self._copiers:
            self._copiers[key] = Direct(_identity(*key), self._device, (), {"threads": 1})
        (copy,) = self._copiers[key].run({"x": x}, {}, library, stream).values()
        return Tensor(x.dtype, x.shape, Library.of(copy).borrow(stream)[0].address), copy


def is_dense(x: View) -> bool:
    axes = zip(x.shape, x.strides, dense_strides(x.shape), strict=True)
    return 0 in x.shape or all(size == 1 or own == dense for size, own, dense in axes)


def _identity(dtype: str, rank: int) -> Model:
    applier, pool = Applier(Builder("DT_TORCH")), SizePool()
    shape = [pool.dim(f"axis_{axis}") for axis in range(rank)]
    x = declaration("x", dtype, shape)
    applier.evaluate(language.call("output", language.string("copy"), x))
    applier.builder.finish()
    return applier.builder.model()


def _bytes_of(x: Tensor) -> int:
    return math.prod(x.shape) * size_of_dtype(x.dtype)


def _free_after(device: memory.Host, executable: Executable) -> None:
    """Holds the executable until its runs have ended."""
    device.wait_for_all()
