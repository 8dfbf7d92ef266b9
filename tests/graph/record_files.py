"""Writes data/ with the official libraries: safetensors, huggingface_hub and PyTorch."""

from pathlib import Path

import torch
from huggingface_hub import save_torch_state_dict
from safetensors.torch import save_file

DATA = Path(__file__).with_name("data")
DTYPES = """bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float8_e4m3fn float8_e5m2
            float16 bfloat16 float32 float64 complex64""".split()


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


if __name__ == "__main__":
    main()
