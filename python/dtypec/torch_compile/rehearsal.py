"""Undoes a real call of a compiled function: its writes, its random draws, and what Dynamo learnt.

Python's objects are put back as after a check (isolation/snapshot.py). That walk also finds the
tensors, whose bytes are kept on the host meanwhile.
"""

from __future__ import annotations

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import CodeType, FunctionType
from typing import Any

import torch
from torch._dynamo import convert_frame, eval_frame, pgo

from .. import isolation
from ..patches import Patches


@contextmanager
def undone(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Iterator[None]:
    roots = [function, *args, *kwargs.values()]
    with Patches() as patches, isolation.preserved(roots, _is_tensor, {}) as snapshot:
        devices = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
        patches.enter_context(torch.random.fork_rng(devices))
        _preserve_tensors(patches, list(filter(_is_tensor, snapshot.seen.values())))
        _set_aside_compiled_code(patches)
        yield


def _is_tensor(value: Any) -> bool:
    return issubclass(type(value), torch.Tensor)


def _preserve_tensors(patches: Patches, tensors: list[Any]) -> None:
    tensors = [x for x in tensors if not torch.nn.parameter.is_lazy(x)]
    with_gradients = [x for x in tensors if x.is_leaf or x.retains_grad]
    for tensor in with_gradients:
        patches.callback(setattr, tensor, "grad", tensor.grad)
    tensors += [x.grad for x in with_gradients if x.grad is not None]
    # A backward pass that is still to come must not see that its saved tensors were written to.
    counted = tuple(x for x in tensors if not x.is_inference())
    versions = tuple(x._version for x in counted)
    patches.callback(torch._C._autograd._unsafe_set_version_counter, counted, versions)
    storages = (x.untyped_storage() for each in tensors for x in _plain_parts(each))
    for storage in {x._cdata: x for x in storages}.values():
        patches.callback(_write_back, storage, _bytes(storage).to("cpu", copy=True))


def _plain_parts(tensor: Any) -> Iterator[Any]:
    if hasattr(tensor, "__tensor_flatten__"):
        for name in tensor.__tensor_flatten__()[0]:
            if _is_tensor(inner := getattr(tensor, name)):
                yield from _plain_parts(inner)
    elif not torch._C._dispatch_isTensorSubclassLike(tensor) and torch._C._has_storage(tensor):
        yield tensor


def _bytes(storage: Any) -> Any:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


def _write_back(storage: Any, before: Any) -> None:
    """Memory that has not changed may be mapped read-only."""
    now = _bytes(storage)
    if now.shape == before.shape and not torch.equal(now.cpu(), before):
        now.copy_(before)


def _set_aside_compiled_code(patches: Patches) -> None:
    """Dynamo keeps what it has compiled on code objects. Their functions get copies for now."""
    compiled = _compiled_code()
    for holder in gc.get_referrers(*compiled.values()) if compiled else ():
        if type(holder) is FunctionType and id(holder.__code__) in compiled:
            patches.callback(setattr, holder, "__code__", holder.__code__)
            holder.__code__ = holder.__code__.replace()
    patches.callback(_forget_all_but, compiled)
    patches.attribute(pgo, "_CODE_STATE", None)  # the sizes that it has seen, and made dynamic


def _compiled_code() -> dict[int, CodeType]:
    seen = (reference() for reference in convert_frame.input_codes.seen)
    return {id(x): x for x in seen if x and eval_frame._debug_get_cache_entry_list(x)}


def _forget_all_but(kept: Mapping[int, CodeType]) -> None:
    for key, code in _compiled_code().items():
        if key not in kept:
            eval_frame.reset_code(code)
