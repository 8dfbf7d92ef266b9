"""Saving and loading traced tensors, which have no values to write.

A saved file holds, in place of each, its index in the sandbox's `saved`. Loading the file gives a
copy of that tensor, so the trace follows dtypes and values through a checkpoint.
"""

from __future__ import annotations

import io
import json
import os
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import torch

from .. import tensor_file
from ..isolation import files, open_files
from ..isolation.hooks import Hook, Table, each
from ..isolation.sandbox import Sandbox, current
from ..patches import Patches
from .unloaded import mapped_storage
from .untraced import current_tracer, untraced
from .values import is_traced

_KEY = "dtypec.saved"  # in a safetensors file's metadata


# While a library loads real weights, the tensors that it was given no values for.
_missed: ContextVar[list[int] | None] = ContextVar("dtypec_missed", default=None)


@contextmanager
def standing_in() -> Iterator[list[int]]:
    """Traced tensors are loaded as real zeros, and listed."""
    missed: list[int] = []
    token = _missed.set(missed)
    try:
        yield missed
    finally:
        _missed.reset(token)


def _has_no_values(tensor: Any) -> bool:
    return bool(current_tracer()) or is_traced(tensor)


def _remember(sandbox: Sandbox, tensor: Any) -> int:
    return sandbox.remember(tensor.detach().clone() if current_tracer() else tensor)


def _recall(index: int) -> Any:
    sandbox = current()
    if not sandbox:
        raise RuntimeError("this tensor was saved during a dtypec check, and has no values")
    saved, missed = sandbox.saved[index], _missed.get()
    if missed is not None:
        missed.append(index)
        return torch.zeros(saved.shape, dtype=saved.dtype, device="cpu")
    with torch._C._EnableTorchFunction():
        return saved.clone() if current_tracer() else saved


# ---- Pickle, and so torch.save


def _reduce(sandbox: Sandbox, function: Any, tensor: Any, protocol: int) -> Any:
    if not _has_no_values(tensor):
        return function(tensor, protocol)
    return _recall, (_remember(sandbox, tensor),)


def _load(sandbox: Sandbox, function: Any, /, f: Any, *args: Any, **kwargs: Any) -> Any:
    """A real checkpoint gives real tensors, which the trace then takes as it takes any others."""
    kwargs.pop("map_location", None)
    f = files.redirected(sandbox, f, files.READ)
    if path := _mappable(f):
        f, kwargs["mmap"] = path, True
    with torch.serialization.safe_globals([_recall]), torch._C.DisableTorchFunction():
        return function(f, "cpu", *args[1:], **kwargs)


def _mappable(f: Any) -> str | None:
    """A path of the file, if it is large and has the format whose tensors can be left on disk."""
    with suppress(OSError, AttributeError, TypeError, zipfile.BadZipFile):
        is_path = isinstance(f, str | os.PathLike)
        if is_path or not f.tell():
            path = os.fspath(f) if is_path else f"/proc/self/fd/{f.fileno()}"
            with zipfile.ZipFile(path) as archive:
                parts = archive.infolist()
            is_stored = all(part.compress_type == zipfile.ZIP_STORED for part in parts)
            is_large = sum(part.file_size for part in parts if "/data/" in part.filename) > 1 << 20
            return path if is_stored and is_large else None
    return None


def _map_storage(
    sandbox: Sandbox, function: Any, /, filename: Any, shared: bool = False, nbytes: int = 0
) -> Any:
    """torch.load and safetensors map a whole file with this."""
    path = files.redirected(sandbox, filename, files.CHANGE if shared else files.READ)
    if shared or not nbytes:
        return function(path, shared, nbytes)
    with Path(path).open("rb") as file:
        return mapped_storage(file.fileno(), nbytes)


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


def install(patches: Patches) -> None:
    """The class only inherits this function, so a table of hooks cannot name it."""
    hook = Hook(torch.UntypedStorage.from_file, _map_storage)
    patches.attribute(torch.UntypedStorage, "from_file", staticmethod(hook))


HOOKS: Table = {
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
