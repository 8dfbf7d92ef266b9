"""Helpers for the passes that rewrite a graph of ATen ops before it is lowered."""

from __future__ import annotations

from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensor, unset_fake_temporarily
from torch.fx import Node, map_arg


def operands(node: Any, *ops: Any) -> tuple[Any, ...]:
    """Its arguments, if it is one of these ops with no keywords. Otherwise, none."""
    return node.args if isinstance(node, Node) and node.target in ops and not node.kwargs else ()


def fake(argument: Any) -> Any:
    """The tensor that it stands for, or None."""
    value = argument.meta.get("val") if isinstance(argument, Node) else None
    return value if isinstance(value, torch.Tensor) else None


def is_number(argument: Any) -> bool:
    return type(argument) in (int, float)


def is_scalar(argument: Any) -> bool:
    """Whether it is a 0-d tensor of floats."""
    tensor = fake(argument)
    return tensor is not None and not tensor.ndim and tensor.is_floating_point()


def is_view_op(node: Node) -> bool:
    return bool(getattr(node.target, "is_view", False))


def insert_with_fake(before: Node, value: Any, op: Any, *args: Any, **kwargs: Any) -> Node:
    """A new node with the source line and the checkpoint of `before`, which it helps to replace."""
    with before.graph.inserting_before(before):
        node = before.graph.call_function(op, args, kwargs)
    node.meta = before.meta | {"val": value}
    node.meta.pop("tensor_meta", None)
    return node


def insert_traced(before: Node, op: Any, *args: Any, **kwargs: Any) -> Node:
    """Its fake is the op's own. The first argument is a tensor."""
    with fake(args[0]).fake_mode, enable_python_dispatcher():
        value = op(*map_arg(args, lambda x: x.meta["val"]), **kwargs)
    return insert_with_fake(before, value, op, *args, **kwargs)


def insert(before: Node, like: Node, op: Any, *args: Any, **kwargs: Any) -> Node:
    """A new node with the type and the source line of `like`, and a storage of its own."""
    with before.graph.inserting_before(before):
        node = before.graph.call_function(op, args, kwargs)
    node.meta = like.meta | {"val": empty_like(fake(like), kwargs.get("dtype"))}
    return node


def empty_like(tensor: Any, dtype: Any = None) -> Any:
    """Several times cheaper than an op on a fake tensor."""
    with unset_fake_temporarily():
        shape, strides = tensor.shape, tensor.stride()
        meta = torch.empty_strided(shape, strides, dtype=dtype or tensor.dtype, device="meta")
        return FakeTensor(tensor.fake_mode, meta, tensor.device)


def replace(node: Node, op: Any, *args: Any, **kwargs: Any) -> None:
    """Computes the same value in another way, and erases what only the old way needed."""
    unused = node.all_input_nodes
    node.target, node.args, node.kwargs = op, args, kwargs
    erase_unused(unused)


def erase_unused(unused: list[Node]) -> None:
    """Erases those of these nodes that nothing uses, and then likewise their inputs."""
    while unused:
        each = unused.pop()
        if not each.users and not each._erased and not each.is_impure():
            unused += each.all_input_nodes
            each.graph.erase_node(each)


def source_line(node: Node) -> tuple[str, str]:
    """The file and the text of the innermost line that it was traced from, where known."""
    frame = (node.meta.get("stack_trace") or "").rpartition('File "')[2].split("\n")
    return frame[0].partition('"')[0], "".join(frame[1:2])


def traced_function(node: Node) -> Any:
    """The function, or the name of the method, that Dynamo saw called. None if it is not known."""
    stack = node.meta.get("source_fn_stack")
    return stack[-1][1] if stack else None
