"""Splits dropout on the CPU into the drawing of its mask, which PyTorch does, and a product.

While tracing, PyTorch turns dropout into `native_dropout`. Eager calls that op only on CUDA. On the
CPU it draws a tensor of zeros and ones, divides that by 1 - p in the input's dtype, and multiplies.
This pass gives the same bits, and leaves the generator in the same state:

    y, mask = native_dropout(x, 0.1)       mask = dtypec.draw_mask(x.shape, keep=0.9)
                                     ->    y = native_dropout_backward(x, mask, 1.109375)

The second op is `x * mask * scale`, and the scale is 1 / 0.9 in x's dtype, here bf16. The draw does
not depend on x, so the product fuses with the ops on both sides of it.

The pass runs before the joint graph is partitioned, so that the backward pass keeps only the mask.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils.checkpoint import CheckpointPolicy

from ..aten.rewrite import insert_with_fake

aten = torch.ops.aten
_EMPTY = aten.empty.memory_format, aten.empty_like.default, aten.new_empty.default

# `serial` tells draws apart, since PyTorch merges calls of an unknown op that look alike.
_library = torch.library.Library("dtypec", "FRAGMENT")
_library.define(
    "draw_mask(SymInt[] size, int[] order, float? keep, int serial, *, Device device) -> Tensor",
    tags=[torch.Tag.nondeterministic_seeded],
)


def _empty_mask(size: Sequence[int], order: Sequence[int], *unused: Any, device: Any) -> Any:
    return torch.empty_permuted(size, order, dtype=torch.bool, device=device)


def _draw_mask(size: Any, order: Any, keep: float | None, serial: int, *, device: Any) -> Any:
    """The draws depend on the order of the axes in memory, but not on the dtype."""
    mask = _empty_mask(size, order, device=device)
    return mask.zero_() if keep is None else mask.bernoulli_(keep)


_library.impl("draw_mask", _draw_mask, "CompositeExplicitAutograd")
torch.library.register_fake("dtypec::draw_mask", _empty_mask, lib=_library)


def split_dropouts(graph: Graph) -> None:
    """Also takes the draws of other kinds of dropout, which fill an empty tensor."""
    for serial, node in enumerate(list(graph.nodes)):
        if node.target is aten.native_dropout.default and _is_eager_dropout(node):
            _split_dropout(node, serial)
        elif node.target is aten.bernoulli.p and _fills_empty(node):
            _split_bernoulli(node, serial)


def _can_draw(like: Node, probability: Any) -> bool:
    fake = like.meta.get("val")
    if not isinstance(fake, torch.Tensor) or not isinstance(probability, int | float):
        return False
    is_plain = fake.device.type == "cpu" and fake.layout is torch.strided and not fake.is_nested
    return is_plain and fake.is_floating_point() and not free_unbacked_symbols(fake)


def _is_eager_dropout(node: Node) -> bool:
    """A program that calls `native_dropout` itself gets that op's own rounding."""
    x, p, is_training = node.args
    callers = [
        getattr(caller, "__name__", "") for _, caller in node.meta.get("source_fn_stack", ())
    ]
    is_direct = any(name.startswith("native_dropout") for name in callers)
    return bool(is_training) and not is_direct and _can_draw(x, p)


def _fills_empty(node: Node) -> bool:
    empty, keep = node.args
    return empty.target in _EMPTY and not node.kwargs and _can_draw(empty, keep)


def _split_dropout(node: Node, serial: int) -> None:
    x, p, _ = node.args
    mask = _draw(node, x, 1.0 - p if p < 1 else None, serial)
    scale = _scale(p, x.meta["val"].dtype)
    product = insert_with_fake(
        node, node.meta["val"][0], aten.native_dropout_backward.default, x, mask, scale
    )
    for item in list(node.users):
        assert item.target is operator.getitem
        item.replace_all_uses_with((product, mask)[item.args[1]])
        node.graph.erase_node(item)
    for gradient in list(_products_with(mask)):
        gradient.update_arg(2, scale)
    node.graph.erase_node(node)


def _split_bernoulli(node: Node, serial: int) -> None:
    empty, keep = node.args
    fake, mask = node.meta["val"], _draw(node, empty, float(keep), serial)
    options = {"dtype": fake.dtype, "memory_format": torch.contiguous_format}
    node.replace_all_uses_with(insert_with_fake(node, fake, aten._to_copy.default, mask, **options))
    node.graph.erase_node(node)


def _scale(p: float, dtype: Any) -> float:
    with unset_fake_temporarily():
        return float(torch.ones(1, dtype=dtype, device="cpu").div_(1 - p)) if p < 1 else 0.0


def _draw(node: Node, like: Node, keep: float | None, serial: int) -> Node:
    """A mask with the shape of `like`, and its axes in the same order."""
    fake = like.meta["val"]
    with fake.fake_mode:
        empty = torch.empty_like(fake, dtype=torch.bool)
    sizes = [
        size
        if isinstance(size, int)
        else insert_with_fake(node, size, aten.sym_size.int, like, axis)
        for axis, size in enumerate(fake.shape)
    ]
    arguments = sizes, list(empty.dim_order()), keep, serial
    draw = insert_with_fake(
        node, empty, torch.ops.dtypec.draw_mask.default, *arguments, device=fake.device
    )
    if "recompute" in draw.meta:
        # A checkpoint draws again from the saved generator, in a node that may have no type.
        return insert_with_fake(node, empty, aten.alias.default, draw)
    draw.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    return draw


def _products_with(mask: Node) -> Iterator[Node]:
    for user in mask.users:
        if user.target in (aten.detach.default, aten.alias.default):
            yield from _products_with(user)
        elif user.target is aten.native_dropout_backward.default:
            yield user
