"""Lets arithmetic between a CUDA tensor and a 0-d tensor on the CPU be fused.

Eager PyTorch passes such a scalar to its kernel as a number, in f32 or f64, and so never rounds it
to 16 bits. This pass gives the same bits. With x in bf16:

    y = mul(x, sigma)    ->    s = dtypec.upload(sigma, dtype=f32, device=x.device)
                               y = mul(x.float(), s).bfloat16()

The upload is a fill with the number, and no copy. So it does not wait for the device, and a CUDA
graph keeps the value that it captured, as it does in eager.
"""

from __future__ import annotations

from typing import Any

import torch
from torch.fx import Graph, Node

from ..aten.rewrite import insert_traced

aten = torch.ops.aten
_ARITHMETIC = aten.add.Tensor, aten.sub.Tensor, aten.rsub.Tensor, aten.mul.Tensor, aten.div.Tensor
_OPMATH = dict.fromkeys((torch.float16, torch.bfloat16, torch.float32), torch.float32)
_OPMATH[torch.float64] = torch.float64

_library = torch.library.Library("dtypec", "FRAGMENT")
_library.define("upload(Tensor x, bool inverts, *, ScalarType dtype, Device device) -> Tensor")


def _upload(x: Any, inverts: bool, **options: Any) -> Any:
    number = x.double().reciprocal() if inverts else x
    return torch.full((), number.to(options["dtype"]).item(), **options)


def _fake_upload(x: Any, inverts: bool, **options: Any) -> Any:
    return torch.empty((), **options)


_library.impl("upload", _upload, "CompositeExplicitAutograd")
torch.library.register_fake("dtypec::upload", _fake_upload, lib=_library)


def upload_host_scalars(graph: Graph) -> None:
    uploads: dict[tuple[Any, ...], Node] = {}
    for node in list(graph.nodes):
        if node.target in _ARITHMETIC and (position := _scalar_position(node)) is not None:
            node.replace_all_uses_with(_rewritten(node, position, uploads))
            graph.erase_node(node)


def _scalar_position(node: Node) -> int | None:
    result = node.meta.get("val")
    if result is None or not result.is_cuda or result.dtype not in _OPMATH or node.kwargs:
        return None
    fakes = [x.meta.get("val") if isinstance(x, Node) else x for x in node.args]
    if len(fakes) != 2 or not all(isinstance(x, torch.Tensor) for x in fakes):
        return None
    position = 0 if fakes[0].is_cpu else 1
    scalar, other = fakes[position], fakes[1 - position]
    if node.target is aten.div.Tensor and position == 0 and result.itemsize == 2:
        return None  # a dividend is rounded to 16 bits
    return position if scalar.is_cpu and not scalar.ndim and other.dtype == result.dtype else None


def _rewritten(node: Node, position: int, uploads: dict[tuple[Any, ...], Node]) -> Node:
    """Dividing by the scalar multiplies by its reciprocal, as in CUDA's kernel."""
    result, operands = node.meta["val"], list(node.args)
    opmath, inverts = _OPMATH[result.dtype], node.target is aten.div.Tensor and position == 1
    key = operands[position], inverts, opmath, result.device
    if key not in uploads:
        upload = torch.ops.dtypec.upload.default
        uploads[key] = insert_traced(node, upload, *key[:2], dtype=opmath, device=result.device)
    operands[position] = uploads[key]
    target = aten.mul.Tensor if inverts else node.target
    if opmath == result.dtype:
        return insert_traced(node, target, *operands)
    operands[1 - position] = insert_traced(
        node, aten._to_copy.default, operands[1 - position], dtype=opmath
    )
    wide = insert_traced(node, target, *operands)
    return insert_traced(node, aten._to_copy.default, wide, dtype=result.dtype)
