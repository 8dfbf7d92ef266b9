"""Writes data/ with the official libraries: safetensors, huggingface_hub, PyTorch and NumPy."""

from itertools import product
from pathlib import Path

import ml_dtypes
import numpy as np
import torch
from huggingface_hub import save_torch_state_dict
from safetensors.torch import save_file

DATA = Path(__file__).with_name("data")
DTYPES = """bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float8_e4m3fn float8_e5m2
            float16 bfloat16 float32 float64 complex64""".split()


def record_arrays() -> None:
    arrays, refused = DATA / "arrays", DATA / "refused"
    arrays.mkdir(exist_ok=True)
    refused.mkdir(exist_ok=True)
    for version, order, end in product([1, 2, 3], "CF", ["little", "big"]):
        array = np.arange(12).reshape(2, 3, 2).astype(np.dtype("i4").newbyteorder(end), order)
        with (arrays / f"v{version}-{order}-{end}.npy").open("wb") as file:
            np.lib.format.write_array(file, array, (version, 0))

    counting = np.arange(6).reshape(2, 3)
    for name in DTYPES:
        if name in ("bfloat16", "float8_e5m2"):
            np.save(arrays / name, counting.astype(getattr(ml_dtypes, name)))
        elif not name.startswith("float8"):
            np.save(arrays / name, counting.astype(np.dtype(name).newbyteorder("big"), "F"))
    np.save(arrays / "complex128", np.array([1.5 - 2j], ">c16"))
    np.save(arrays / "scalar", np.float32(2.5))
    np.save(arrays / "empty", np.zeros((3, 0), "f4"))
    np.save(arrays / "words", np.array(["a"]))
    np.save(arrays / "deep", np.ones([1] * 9))

    np.save(refused / "objects", np.array([None]))
    np.save(refused / "records", np.zeros(1, [("a", "f4")]))
    with (refused / "two.npy").open("wb") as file:
        np.save(file, counting)
        np.save(file, counting)


def main() -> None:
    (DATA / "sharded").mkdir(parents=True, exist_ok=True)
    counting = torch.arange(6).reshape(2, 3)

    tensors = {name: counting.to(getattr(torch, name), copy=True) for name in DTYPES}
    tensors["scalar"] = torch.tensor(2.5)
    tensors["empty"] = torch.zeros(3, 0)
    tensors['größe "x"\\\n/'] = torch.ones(1)
    save_file(tensors, DATA / "every_dtype.safetensors")

    beyond_dtypec = {
        "scales": torch.ones(4, 4).to(torch.float8_e8m0fnu),
        "deep": torch.ones([1] * 9),
        "plain": torch.ones(2),
    }
    save_file(beyond_dtypec, DATA / "unusual.safetensors", metadata={"format": "pt"})

    layers = {f"layer.{i}.weight": (counting + 10 * i).float() for i in range(3)}
    save_torch_state_dict(layers, DATA / "sharded", max_shard_size=48)
    torch.save(layers, DATA / "legacy.pt", _use_new_zipfile_serialization=False)
    torch.save(layers, DATA / "zipped.pt")
    record_arrays()


if __name__ == "__main__":
    main()
