"""The demo's tensors, with nothing but the standard library.

usage: demo_tensors.py write WEIGHTS INPUTS
       demo_tensors.py verify WEIGHTS INPUTS OUTPUTS
"""

import json
import math
import random
import struct
import sys
from pathlib import Path

TOKENS, DEPTH, WIDTH = 1024, 64, 4096
WEIGHT, BIAS = "patch_embed.proj.weight", "patch_embed.proj.bias"

# The first sample gets no noise, so its result can be worked out here.
SIGMAS = (0.0, 0.5)

Tensor = tuple[str, list[int], bytes]


def random_bf16(generator: random.Random, *shape: int) -> Tensor:
    values = (generator.uniform(-1, 1) for _ in range(math.prod(shape)))
    return "BF16", list(shape), b"".join(struct.pack("<f", value)[2:] for value in values)


def save(path: Path, tensors: dict[str, Tensor]) -> None:
    entries, data = {}, b""
    for name, (dtype, shape, content) in tensors.items():
        offsets = [len(data), len(data) + len(content)]
        entries[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
        data += content
    header = json.dumps(entries).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + data)


def load_bf16(path: Path, name: str, count: int) -> list[float]:
    """The first `count` elements."""
    with path.open("rb") as file:
        (length,) = struct.unpack("<Q", file.read(8))
        file.seek(8 + length + json.loads(file.read(length))[name]["data_offsets"][0])
        return [struct.unpack("<f", b"\0\0" + file.read(2))[0] for _ in range(count)]


def write(weights: Path, inputs: Path) -> None:
    generator = random.Random(0)
    weight, bias = random_bf16(generator, WIDTH, DEPTH), random_bf16(generator, WIDTH)
    save(weights, {WEIGHT: weight, BIAS: bias})
    sigma = "F32", [len(SIGMAS), 1, 1], b"".join(struct.pack("<f", value) for value in SIGMAS)
    save(inputs, {"sigma": sigma, "latent": random_bf16(generator, len(SIGMAS), TOKENS, DEPTH)})


def verify(weights: Path, inputs: Path, outputs: Path) -> None:
    latent = load_bf16(inputs, "latent", DEPTH)
    weight = load_bf16(weights, WEIGHT, WIDTH * DEPTH)
    expected = [
        bias + math.fsum(x * weight[row * DEPTH + i] for i, x in enumerate(latent))
        for row, bias in enumerate(load_bf16(weights, BIAS, WIDTH))
    ]
    actual = load_bf16(outputs, "hidden", WIDTH)
    for label, values in (("hidden[0, 0]", actual), ("in Python", expected)):
        print(f"{label:14}", *(f"{value:8.4f}" for value in values[:6]), "...")

    pairs = zip(actual, expected, strict=True)
    if not all(math.isclose(a, b, rel_tol=2**-8, abs_tol=1e-4) for a, b in pairs):
        sys.exit("They differ by more than a rounding to bf16.")
    print(f"All {WIDTH} agree, to the rounding of bf16.")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write", weights, inputs]:
            write(Path(weights), Path(inputs))
        case ["verify", weights, inputs, outputs]:
            verify(Path(weights), Path(inputs), Path(outputs))
        case _:
            sys.exit(__doc__)
