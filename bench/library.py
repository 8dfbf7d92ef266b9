"""libdtypec on PyTorch's tensors."""

import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import torch

from dtypec.binding import runtime

from . import tensor_files
from .graphs import Graph
from .setting import Setting

Tensors = dict[str, Any]

DTYPES = {"bool": torch.bool, "i64": torch.int64, "bf16": torch.bfloat16, "f32": torch.float32}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}


class Described(NamedTuple):
    """An array of dtypec_tensor, and the tensors that must live as long as it does."""

    array: Any
    tensors: Tensors


def describe(tensors: Tensors) -> Described:
    dense = {name: x.contiguous() for name, x in tensors.items()}
    items = {
        name: runtime.Tensor(DTYPE_NAMES[x.dtype], x.shape, x.data_ptr())
        for name, x in dense.items()
    }
    return Described(runtime.tensor_array(items), dense)


def loaded(stored: tensor_files.Stored) -> Any:
    return torch.frombuffer(stored.data, dtype=DTYPES[stored.dtype]).view(stored.shape).clone()


def stored(x: Any) -> tensor_files.Stored:
    dtype = DTYPE_NAMES[x.dtype]
    return tensor_files.Stored(dtype, x.shape, x.cpu().flatten().view(torch.uint8).numpy().data)


def declared(setting: Setting, graph: Graph, role: runtime.Role, run_time_size: int = 0) -> Tensors:
    """A graph's inputs or parameters, each with its dtype and shape, and no data."""

    def empty(x: runtime.Tensor) -> Any:
        shape = [run_time_size if size < 0 else size for size in x.shape]
        return torch.empty(shape, dtype=DTYPES[x.dtype], device="meta")

    model = runtime.Model.load(graph.file(setting))
    return {name: empty(x) for name, x in model.tensors(role).items()}


class Session(runtime.Session):
    """It reads and writes the caller's tensors where they are, on either device.

    On the CPU its weights come from a file, as a user's do: only those may be packed once."""

    def __init__(self, setting: Setting, graph: Graph, params: Tensors, outputs: Tensors) -> None:
        settings: dict[str, Any] = {"threads": setting.threads}
        self.params, self.outputs = describe(params if setting.device == "cuda" else {}), outputs
        if setting.device == "cpu":
            self.folder = tempfile.TemporaryDirectory(dir=setting.scratch)
            path = Path(self.folder.name) / "weights.safetensors"
            widest_first = sorted(params, key=lambda name: -params[name].dtype.itemsize)
            tensor_files.write(path, {name: stored(params[name]) for name in widest_first})
            settings["weights"] = bytes(path)
        else:
            torch.cuda.synchronize()
            self.stream = torch.cuda.Stream()
            settings |= {"stream": self.stream.cuda_stream, "tensors_on_device": 1}
        model = runtime.Model.load(graph.file(setting))
        super().__init__(model, setting.device, self.params.array, **settings)
        for name, x in outputs.items():
            self.bind_output(name, x.data_ptr(), x.nbytes)
