"""Leaves in $GPUSIM_REPORT the launches of one steady run: none of start-up's, and no probe's.

usage: python3 -m bench.steady_run BUILD FILE.dtg [NAME=SIZE...]

Every size of an input that is known only at run time is taken to be the first SIZE.
"""

import ctypes
import math
import os
import random
import sys
from array import array
from pathlib import Path
from typing import Any

from dtypec.binding import runtime

from .setting import use_library

INDICES = 16  # every table and row has at least this many places


def made_up(dtype: str, count: int) -> bytes:
    if dtype == "bool":
        return b"\1" * count
    if dtype == "i64":
        return array("q", random.choices(range(INDICES), k=count)).tobytes()
    floats = array("f", (random.random() for _ in range(count))).tobytes()
    return floats if dtype == "f32" else memoryview(floats).cast("H")[1::2].tobytes()


def main(build: str, file: str, *assignments: str) -> None:
    sizes = {name: int(size) for name, size in (each.split("=") for each in assignments)}
    use_library(Path(build))
    model, buffers = runtime.Model.load(Path(file)), []
    random.seed(0)

    def tensors(role: runtime.Role) -> Any:
        items = {}
        for name, x in model.tensors(role).items():
            shape = [next(iter(sizes.values()), 0) if size < 0 else size for size in x.shape]
            buffers.append(ctypes.create_string_buffer(made_up(x.dtype, math.prod(shape))))
            items[name] = runtime.Tensor(x.dtype, shape, ctypes.addressof(buffers[-1]))
        return runtime.tensor_array(items)

    session = runtime.Session(model, "cuda", tensors(runtime.Role.DTYPEC_PARAMS))
    inputs = tensors(runtime.Role.DTYPEC_INPUTS)
    for name, size in sizes.items():
        session.set_size(name, size)
    session.run(inputs)
    Path(os.environ["GPUSIM_REPORT"]).write_bytes(b"")
    session.run(inputs)


if __name__ == "__main__":
    main(*sys.argv[1:])
