"""Just enough of safetensors, since a GPU's machine may not have that package."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


class Stored(NamedTuple):
    dtype: str  # in dtypec's spelling
    shape: Sequence[int]
    data: bytes | memoryview


def write(path: Path, tensors: dict[str, Stored]) -> None:
    header, offset = {}, 0
    for name, tensor in tensors.items():
        header[name] = {
            "dtype": tensor.dtype.upper(),
            "shape": list(tensor.shape),
            "data_offsets": [offset, offset + len(tensor.data)],
        }
        offset += len(tensor.data)
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.writelines(tensor.data for tensor in tensors.values())


def read(path: Path) -> dict[str, Stored]:
    content = memoryview(bytearray(path.read_bytes()))
    start = 8 + int.from_bytes(content[:8], "little")
    header, data = json.loads(bytes(content[8:start])), content[start:]
    header.pop("__metadata__", None)
    return {
        name: Stored(entry["dtype"].lower(), entry["shape"], data[slice(*entry["data_offsets"])])
        for name, entry in header.items()
    }
