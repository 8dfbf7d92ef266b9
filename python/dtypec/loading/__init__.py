"""`dtypec.load`, which makes a .dtg file a function of arrays. It imports no framework.

libraries.py   sees the caller's arrays, by way of dlpack.py, and makes results like them
engines.py     runs the model on one device, with memory from memory.py
"""

from __future__ import annotations

import errno
import os
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..binding.executable import View
from ..binding.runtime import DTYPE_CODES, DTYPEC_MAX_RANK, Model, Role, Tensor, tensor_array
from ..errors import DtypecError
from . import engines, memory
from .dlpack import CPU, Device
from .libraries import Library, NumPy

Weights = str | os.PathLike[str] | Mapping[str, Any] | None


class TensorType(NamedTuple):
    dtype: str
    shape: tuple[int | None, ...]  # None where each run chooses


def load(
    path: str | os.PathLike[str],
    weights: Weights = None,
    *,
    device: str | None = None,
    threads: int = 0,
    seed: int = 0,
) -> LoadedModel:
    """Reads a graph that `export` or `dtypec build` wrote.

    `weights` is a safetensors file, a model folder or a dict of arrays, and by default the
    NAME.weights.safetensors beside NAME.dtg. The model is compiled for `device` now, such as "cpu"
    or "cuda:1", and otherwise for the device of its first inputs.
    """
    if threads < 0:
        raise ValueError(f"threads must be 0 or more, not {threads}")
    return LoadedModel(Path(path), weights, device, {"threads": threads, "seed": seed})


class LoadedModel:
    """Call it with its inputs, by position or by name. Calls on several threads take turns."""

    def __init__(self, path: Path, weights: Weights, device: Any, settings: dict[str, Any]) -> None:
        self._model = Model.load(_existing(path, "there is no such model"))
        self.inputs = self._types(Role.DTYPEC_INPUTS)
        self.outputs = self._types(Role.DTYPEC_OUTPUTS)
        self.sizes: dict[str, int] = {}  # for any dt_dim that no input's shape shows
        self._settings = settings
        self._params: dict[str, Any] = {}
        self._borrowed: list[Any] = []
        self._find_weights(path, weights)
        self._lock = threading.Lock()
        self._engine: engines.Direct | engines.Branching | None = None
        self._device = CPU
        if device is not None:
            self._engine_for(_parse_device(str(device)))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Returns an array, a tuple or a dict, by how the outputs are named."""
        given = {
            name: _checked(name, Library.of, x) for name, x in self._bind(args, kwargs).items()
        }
        devices = {name: _checked(name, getattr, x, "device") for name, x in given.items()}
        if len(set(devices.values())) > 1:
            places = ", ".join(f"{name} on {device}" for name, device in devices.items())
            raise ValueError(f"the inputs must be on one device, but there are {places}")
        library, device = next(iter(given.values()), NumPy(None)), next(iter(devices.values()), CPU)
        stream = 0 if device == CPU else library.stream()
        borrowed = {name: _checked(name, _borrow, x, stream) for name, x in given.items()}
        views = {name: view for name, (view, _) in borrowed.items()}
        with self._lock:
            results = self._engine_for(device).run(views, self.sizes, library, stream)
        if not library.follows_stream or any(type(x) is not type(library) for x in given.values()):
            memory.of(device).wait(stream)
        return _structured({name: library.finished(x) for name, x in results.items()})

    def reset(self) -> None:
        """Returns its states, such as a KV cache, and its random numbers to how they began."""
        with self._lock:
            if self._engine:
                self._engine.reset()

    def __repr__(self) -> str:
        return f"<dtypec model ({', '.join(self.inputs)}) -> {', '.join(self.outputs)}>"

    def _types(self, role: Role) -> dict[str, TensorType]:
        return {
            name: TensorType(x.dtype, tuple(None if size < 0 else size for size in x.shape))
            for name, x in self._model.tensors(role).items()
        }

    def _find_weights(self, path: Path, weights: Weights) -> None:
        needed = self._model.tensors(Role.DTYPEC_PARAMS)
        if isinstance(weights, Mapping):
            if missing := [name for name in needed if name not in weights]:
                raise DtypecError(f"the weights lack {', '.join(missing[:5])}")
            self._params = {name: weights[name] for name in needed}
        elif weights is not None or needed:
            beside = path.with_suffix(".weights.safetensors")
            advice = "the model's weights are not here: give them as weights="
            file = _existing(beside if weights is None else Path(weights), advice)
            self._settings["weights"] = os.fsencode(file.absolute())

    def _engine_for(self, device: Device) -> engines.Direct | engines.Branching:
        if not self._engine:
            params = tensor_array({name: self._param(name, device) for name in self._params})
            memory.of(device).wait(0)
            self._engine = engines.create(self._model, device, params, self._settings)
            self._device = device
        if device != self._device:
            raise ValueError(f"the inputs are on {device}, but the model is on {self._device}")
        return self._engine

    def _param(self, name: str, device: Device) -> Tensor:
        library = _checked(name, Library.of, self._params[name])
        view, owner = _checked(name, _borrow, library, 0)
        if library.device != device or not engines.is_dense(view):
            raise ValueError(f'the weight "{name}" must be contiguous and on {device}')
        self._borrowed.append(owner)
        return Tensor(view.dtype, view.shape, view.address)

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """In the model's order. Containers are flattened, as the export flattened them."""
        names = list(self.inputs)
        takes = f"the model takes {', '.join(names) or 'no inputs'}"
        named = dict(_leaves(kwargs, ""))
        for argument in args:
            leaves = list(_leaves(argument, ""))
            for path, leaf in leaves:
                free = (x for x in names if x not in named or x in kwargs)
                name = next((x for x in free if not path or x.endswith(f".{path}")), None)
                if name is None:
                    raise TypeError(f"too many inputs were given: {takes}")
                if name in named:
                    raise TypeError(f'the input "{name}" was given twice')
                named[name] = leaf
        if unknown := [name for name in named if name not in self.inputs]:
            raise TypeError(f'there is no input "{unknown[0]}": {takes}')
        if missing := [name for name in names if name not in named]:
            raise TypeError(f'the input "{missing[0]}" is missing: {takes}')
        return {name: named[name] for name in names}


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        parts = list(value.items())
    elif isinstance(value, tuple | list) and not any(isinstance(x, int | float) for x in value):
        parts = list(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    else:
        yield from [] if value is None else [(path, value)]
        return
    for key, part in parts:
        yield from _leaves(part, f"{path}.{key}" if path else str(key))


def _borrow(library: Library, stream: int) -> tuple[View, Any]:
    view, owner = library.borrow(stream)
    if view.dtype not in DTYPE_CODES or len(view.shape) > DTYPEC_MAX_RANK:
        raise TypeError(f"is {view.dtype}{list(view.shape)}, which no model can take")
    return view, owner


def _checked(name: str, function: Any, *args: Any) -> Any:
    try:
        return function(*args)
    except TypeError as error:
        raise TypeError(f'"{name}" {error}') from None


def _structured(results: dict[str, Any]) -> Any:
    if list(results) == [f"output.{index}" for index in range(len(results))]:
        return tuple(results.values())
    return results["output"] if list(results) == ["output"] else results


def _existing(path: Path, message: str) -> Path:
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, message, str(path))
    return path


def _parse_device(text: str) -> Device:
    if not (match := re.fullmatch(r"cpu|cuda(?::(\d+))?", text)):
        raise ValueError(f'device must be "cpu", "cuda" or "cuda:N", not "{text}"')
    return CPU if text == "cpu" else Device("cuda", int(match[1] or 0))
