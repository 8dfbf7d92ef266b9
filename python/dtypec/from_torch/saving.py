"""Saving and loading traced tensors, which have no values to write.

A saved file holds, in place of each, its index in the sandbox's `saved`. Loading the file gives a
copy of that tensor, so the trace follows dtypes and values through a checkpoint.
"""

from __future__ import annotations

import io
import json
import struct
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import torch

from .. import tensor_file
from ..isolation import files, open_files
from ..isolation.hooks import Table, each
from ..isolation.sandbox import Sandbox, current
from .mode import Mode
from .values import is_traced

_KEY = "dtypec.saved"  # in a safetensors file's metadata


# While a library loads real weights, the tensors that it was given no values for.
_missed: ContextVar[list[int] | None] = ContextVar("dtypec_missed", default=None)


def _is_tracing() -> bool:
    """The trace's other threads have no mode. They see real tensors as real, and traced as meta."""
    mode = torch.overrides._get_current_function_mode()
    return isinstance(mode, Mode) and torch._C._is_torch_function_mode_enabled()


def untraced() -> AbstractContextManager[Any]:
    """Unlike DisableTorchFunction, it leaves `with torch.device("meta")` working."""
    return torch.overrides._pop_mode_temporarily() if _is_tracing() else nullcontext()


def _has_no_values(tensor: Any) -> bool:
    return _is_tracing() or is_traced(tensor)


def _remember(sandbox: Sandbox, tensor: Any) -> int:
    return sandbox.remember(tensor.detach().clone() if _is_tracing() else tensor)


def _recall(index: int) -> Any:
    sandbox = current()
    if not sandbox:
        raise RuntimeError("this tensor was saved during a dtypec check, and has no values")
    saved, missed = sandbox.saved[index], _missed.get()
    if missed is not None:
        missed.append(index)
        return torch.zeros(saved.shape, dtype=saved.dtype, device="cpu")
    with torch._C._EnableTorchFunction():
        return saved.clone() if _is_tracing() else saved


# ---- Pickle, and so torch.save


def _reduce(sandbox: Sandbox, function: Any, tensor: Any, protocol: int) -> Any:
    if not _has_no_values(tensor):
        return function(tensor, protocol)
    return _recall, (_remember(sandbox, tensor),)


def _load(sandbox: Sandbox, function: Any, /, f: Any, *args: Any, **kwargs: Any) -> Any:
    """A real checkpoint gives real tensors, which the trace then takes as it takes any others."""
    kwargs.pop("map_location", None)
    with torch.serialization.safe_globals([_recall]), torch._C.DisableTorchFunction():
        return function(files.redirected(sandbox, f, files.READ), "cpu", *args[1:], **kwargs)


def _map_file(
    sandbox: Sandbox, function: Any, /, filename: Any, shared: Any = None, *args: Any, **kwargs: Any
) -> Any:
    path = files.redirected(sandbox, filename, files.CHANGE if shared else files.READ)
    with untraced():
        return function(path, shared, *args, **kwargs)


# ---- safetensors


def _write_header(sandbox: Sandbox, file: Any, tensors: Any, metadata: Any) -> None:
    """The data is a hole, which takes no space."""
    indices = {name: _remember(sandbox, tensor) for name, tensor in tensors.items()}
    metadata = {**(metadata or {}), _KEY: json.dumps(indices)}
    size = tensor_file.write_header(file, tensors, metadata)
    if size:
        file.seek(size - 1, io.SEEK_CUR)
        file.write(b"\0")


def _save_file(
    sandbox: Sandbox, function: Any, /, tensors: Any, filename: Any, metadata: Any = None
) -> None:
    if not any(map(_has_no_values, tensors.values())):
        function(tensors, filename, metadata)
        return
    with Path(filename).open("wb") as file:
        _write_header(sandbox, file, tensors, metadata)


def _save_bytes(sandbox: Sandbox, function: Any, /, tensors: Any, metadata: Any = None) -> Any:
    if not any(map(_has_no_values, tensors.values())):
        return function(tensors, metadata)
    file = io.BytesIO()
    _write_header(sandbox, file, tensors, metadata)
    return file.getvalue()


def _load_bytes(sandbox: Sandbox, function: Any, /, data: bytes) -> Any:
    with torch._C.DisableTorchFunction():
        tensors = function(data)
    (length,) = struct.unpack_from("<Q", data)
    indices = _indices(json.loads(data[8 : 8 + length]).get("__metadata__"))
    return tensors | {name: _recall(index) for name, index in indices.items()}


def _indices(metadata: Any) -> dict[str, int]:
    indices: dict[str, int] = json.loads((metadata or {}).get(_KEY, "{}"))
    return indices


class _Opened:
    """What safe_open gives. The file's own tensors are read on the CPU, out of the mode's sight."""

    def __init__(
        self,
        sandbox: Sandbox,
        function: Any,
        /,
        filename: Any,
        framework: str,
        device: Any = "cpu",
        **kwargs: Any,
    ) -> None:
        path = files.redirected(sandbox, filename, files.READ)
        with torch._C.DisableTorchFunction():
            self._file = function(path, framework, "cpu", **kwargs)
        self._indices = _indices(self._file.metadata())
        if self._indices and framework not in ("pt", "torch", "pytorch"):
            sandbox.guess("what is read here was saved by the trace; taken to be 0")
            self._indices = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def __enter__(self) -> _Opened:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.__exit__(*exception)

    def metadata(self) -> Any:
        return {k: v for k, v in (self._file.metadata() or {}).items() if k != _KEY} or None

    def get_tensor(self, name: str) -> Any:
        if name in self._indices:
            return _recall(self._indices[name])
        with torch._C.DisableTorchFunction():
            return self._file.get_tensor(name)

    def get_tensors(self) -> dict[str, Any]:
        return {name: self.get_tensor(name) for name in self._file.offset_keys()}

    def get_slice(self, name: str) -> _Slice:
        return _Slice(self._file.get_slice(name), self._indices.get(name))


class _Slice:
    def __init__(self, real: Any, index: int | None) -> None:
        self._real = real
        self._saved = None if index is None else _recall(index)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __getitem__(self, key: Any) -> Any:
        if self._saved is not None:
            return self._saved[key]
        with torch._C.DisableTorchFunction():
            return self._real[key]


# ---- Hugging Face


def _from_pretrained(sandbox: Sandbox, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The model is loaded for real, on the CPU, and is then traced as any other is."""
    for placement in ("device_map", "max_memory", "offload_folder"):
        kwargs.pop(placement, None)
    missed: list[int] = []
    token = _missed.set(missed)
    try:
        with untraced():
            model = function(*args, **kwargs)
            if missed:  # the trace saved these weights, so an export must not give them values
                (model[0] if isinstance(model, tuple) else model).to("meta")
    finally:
        _missed.reset(token)
    return model


HOOKS: Table = {
    "transformers.modeling_utils:PreTrainedModel.from_pretrained": _from_pretrained,
    "diffusers.models.modeling_utils:ModelMixin.from_pretrained": _from_pretrained,
    "torch._tensor:Tensor.__reduce_ex__": _reduce,
    "torch.serialization:save": open_files.writing_to(1),
    "torch.serialization:load": _load,
    "torch:from_file": _map_file,
    "torch._C:PyTorchFileWriter": files.native(files.REPLACE),
    "torch._C:PyTorchFileReader": files.native(files.READ),
    "safetensors.torch:save_file": _save_file,
    "safetensors.torch:save": _save_bytes,
    "safetensors.torch:load": _load_bytes,
    "safetensors._safetensors_rust:safe_open": _Opened,
    **each("torch._C", "ScriptModule.save ScriptFunction.save", files.native(files.REPLACE, 1)),
    "torch._C:import_ir_module": files.native(files.READ, 1),
}
