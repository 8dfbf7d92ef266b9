"""The calls that are no plain ops: casts, devices, indexing, autograd, and reading values.

A handler takes the mode and then the call's own arguments.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from .. import language
from . import guesses
from .nesting import mapped, tensors_in
from .values import shadow_of, slot_of

if TYPE_CHECKING:
    from .mode import Mode

Handler = Callable[..., Any]
HANDLERS: dict[str, Handler] = {}


def handles(names: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(names.split(), handler))
        return handler

    return register


def _answer(value: Any) -> Handler:
    return lambda mode, *args, **kwargs: value


def _ask_twin(name: str) -> Handler:
    return lambda mode, x, *args, **kwargs: getattr(mode.tracer.twin(x), name)(*args, **kwargs)


# ---- Devices and casts

HANDLERS["device.__get__"] = _answer(torch.device("cuda", 0))
HANDLERS["is_cuda.__get__"] = _answer(True)
HANDLERS["get_device"] = _answer(0)
handles("is_meta.__get__ is_cpu.__get__ is_pinned")(_answer(False))
for _name in "dim size numel stride is_floating_point is_contiguous __len__".split():
    HANDLERS[_name] = _ask_twin(_name)


@handles("dtype.__get__")
def _dtype(mode: Mode, x: Any) -> Any:
    meta = mode.tracer.twin(x)
    mode.tracer.dtype_reads[meta.dtype] = slot_of(meta).term
    return meta.dtype


@handles("cuda cpu pin_memory share_memory_")
def _moved(mode: Mode, x: Any, *args: Any, **kwargs: Any) -> Any:
    return x


@handles("_parse_to")
def _parse_to(mode: Mode, *args: Any, **kwargs: Any) -> Any:
    return torch._C._nn._parse_to(*mapped(mode.tracer.twin, args), **kwargs)


@handles("to type_as")
def _to(mode: Mode, x: Any, *args: Any, copy: bool = False, **kwargs: Any) -> Any:
    given = mapped(mode.tracer.twin, [*args, *kwargs.values()])
    dtypes = [_dtype(mode, each) if isinstance(each, torch.Tensor) else each for each in given]
    dtypes = [
        torch.empty(0, dtype=each).dtype if isinstance(each, type) else each for each in dtypes
    ]
    dtype = next((each for each in dtypes if isinstance(each, torch.dtype)), None)
    if dtype is None:
        return mode.apply("clone", torch.clone, x) if copy else x
    return mode.apply("to", _copy_as if copy else _cast, x, dtype)


def _cast(x: Any, dtype: Any) -> Any:
    return x.detach().to(dtype)


def _copy_as(x: Any, dtype: Any) -> Any:
    return x.to(dtype, copy=True)


def _cast_to(dtype: Any) -> Handler:
    return lambda mode, x, **kwargs: _to(mode, x, dtype)


for _name in "float double half bfloat16 long int short bool cfloat cdouble".split():
    HANDLERS[_name] = _cast_to(getattr(torch, _name))
HANDLERS["byte"] = _cast_to(torch.uint8)
HANDLERS["char"] = _cast_to(torch.int8)


@handles("type")
def _type(mode: Mode, x: Any, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
    if dtype is None:
        return mode.tracer.twin(x).type().replace(".meta.", ".cuda.")
    if isinstance(dtype, str):
        dtype = getattr(torch, dtype.rpartition(".")[2])
    return _to(mode, x, getattr(dtype, "dtype", dtype))


# ---- Making tensors


@handles("tensor as_tensor asarray")
def _tensor(mode: Mode, data: Any, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
    if isinstance(data, torch.Tensor):
        return _to(mode, data, dtype) if dtype else data
    parts = tensors_in(data)
    if not parts:
        made = torch.as_tensor(data, dtype=dtype, device="cpu").clone()
    else:
        numbers = mapped(lambda part: _values(mode, part, "its value"), data)
        made = torch.tensor(numbers, dtype=dtype, device="cpu")
    meta = mode.tracer.twin(made)
    mode.tracer.trace.statements[-1].dtype_of = mode.tracer.dtype_source(dtype)
    slot_of(meta).original = None
    slot_of(meta).requires_grad = bool(kwargs.get("requires_grad"))
    slot_of(meta).memory.is_invented = bool(parts)
    return meta


@handles("new_tensor")
def _new_tensor(mode: Mode, x: Any, data: Any, dtype: Any = None, **kwargs: Any) -> Any:
    return _tensor(mode, data, dtype or _dtype(mode, x), **kwargs)


@handles("new")
def _new(mode: Mode, x: Any, *args: Any, **kwargs: Any) -> Any:
    if args and not isinstance(args[0], int | torch.Size):
        return _new_tensor(mode, x, args[0])
    size = args[0] if args and isinstance(args[0], torch.Size) else args or (0,)
    return mode.apply("new_empty", torch.Tensor.new_empty, x, size)


@handles("__deepcopy__")
def _deepcopy(mode: Mode, x: Any, memo: Any) -> Any:
    return mode.apply("clone", torch.clone, x)


def _attribute(name: str) -> Handler:
    return lambda mode, x: mode.apply(name, lambda meta: getattr(meta, name), x)


for _name in "T mT H mH real imag".split():
    HANDLERS[f"{_name}.__get__"] = _attribute(_name)


@handles("data.__get__")
def _data(mode: Mode, x: Any) -> Any:
    return mode.apply("detach", torch.detach, x)


@handles("data.__set__")
def set_data(mode: Mode, x: Any, value: Any) -> None:
    tracer = mode.tracer
    old, new = tracer.twin(x), _data(mode, value)
    slot_of(new).original = x
    slot_of(new).requires_grad, slot_of(new).grad = slot_of(old).requires_grad, slot_of(old).grad
    tracer.twins[id(x)] = x, new


def for_each(mode: Mode, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    def nth(value: Any, index: int) -> Any:
        return value[index] if isinstance(value, list | tuple) else value

    method = getattr(torch.Tensor, name)
    return [
        mode.apply(name, method, *(nth(each, index) for each in args), **kwargs)
        for index in range(len(args[0]))
    ]


# ---- Indexing


def _is_mask(index: Any) -> bool:
    return isinstance(index, torch.Tensor) and index.dtype in (torch.bool, torch.uint8)


def _plain_indices(mode: Mode, indices: Any) -> tuple[Any, ...]:
    """With numbers for the bounds of slices, and a meta tensor for each other kind of array."""
    plain = []
    for index in indices if isinstance(indices, tuple) else _legacy_tuple(indices):
        if isinstance(index, slice):
            bounds = (index.start, index.stop, index.step)
            index = slice(*(_item(mode, x) if isinstance(x, torch.Tensor) else x for x in bounds))
        elif isinstance(index, list | tuple | range) or getattr(index, "ndim", 0):
            is_empty = isinstance(index, list | tuple | range) and not index
            index = _tensor(mode, index, torch.int64 if is_empty else None)
        elif hasattr(index, "__index__") and not isinstance(index, bool | torch.Tensor):
            index = index.__index__()
        plain.append(mapped(mode.tracer.twin, index))
    return tuple(plain)


def _legacy_tuple(index: Any) -> tuple[Any, ...]:
    is_tuple = isinstance(index, list) and any(
        isinstance(x, slice | list) or x is None for x in index
    )
    return tuple(index) if is_tuple else (index,)


def _without_masks(mode: Mode, indices: tuple[Any, ...]) -> tuple[Any, ...]:
    expanded: list[Any] = []
    for index in indices:
        if _is_mask(index):
            positions = mode.apply("nonzero", torch.nonzero, index)
            expanded += mode.apply("unbind", torch.unbind, positions, 1)
        else:
            expanded.append(index)
    return tuple(expanded)


def _select(x: Any, indices: tuple[Any, ...]) -> Any:
    """PyTorch reads the value of a 0-d index, which a meta tensor has not."""
    for index in tensors_in(indices):
        if index.is_floating_point():
            raise IndexError("tensors used as indices must be long, int, byte or bool tensors")
    if not x.is_meta or all(index.dim() for index in tensors_in(indices)):
        return x[indices]
    return x[mapped(lambda index: index if index.dim() else 0, indices)].clone()


def _assign(x: Any, indices: tuple[Any, ...], value: Any) -> Any:
    if not x.is_meta:
        x[indices] = value
    return x


@handles("__getitem__")
def _getitem(mode: Mode, x: Any, indices: Any) -> Any:
    return mode.apply("getitem", _select, x, _without_masks(mode, _plain_indices(mode, indices)))


@handles("__setitem__")
def _setitem(mode: Mode, x: Any, indices: Any, value: Any) -> None:
    indices = _plain_indices(mode, indices)
    if not isinstance(value, torch.Tensor | int | float):
        value = _tensor(mode, value, mode.tracer.twin(x).dtype)
    if not tensors_in(indices):
        view = mode.apply("getitem", _select, x, indices)
        if not isinstance(value, torch.Tensor):
            mode.apply("fill_", torch.Tensor.fill_, view, value)
            return
        shape = mode.tracer.twin(value).shape
        if len(shape) > view.dim():
            value = mode.apply("reshape", torch.reshape, value, shape[len(shape) - view.dim() :])
        mode.apply("copy_", torch.Tensor.copy_, view, value)
    elif len(indices) == 1 and _is_mask(indices[0]):
        mode.apply("setitem_", _assign, x, indices, value)
    else:
        mode.apply("setitem_", _assign, x, _without_masks(mode, indices), value)


@handles("index_put_")
def _index_put(mode: Mode, x: Any, indices: Any, values: Any, accumulate: bool = False) -> Any:
    if accumulate:
        return mode.apply("index_put_", torch.Tensor.index_put_, x, indices, values, True)
    _setitem(mode, x, tuple(indices), values)
    return x


@handles("where")
def _where(mode: Mode, *args: Any, **kwargs: Any) -> Any:
    if len(args) + len(kwargs) == 1:
        return _nonzero(mode, *args, *kwargs.values(), as_tuple=True)
    return mode.apply("where", torch.where, *args, **kwargs)


@handles("Tensor.where")
def _where_method(mode: Mode, x: Any, condition: Any, other: Any) -> Any:
    return _where(mode, condition, x, other)


@handles("nonzero")
def _nonzero(mode: Mode, x: Any, as_tuple: bool = False) -> Any:
    positions = mode.apply("nonzero", torch.nonzero, x)
    return mode.apply("unbind", torch.unbind, positions, 1) if as_tuple else positions


@handles("_grouped_mm")
def _grouped_mm(
    mode: Mode, a: Any, b: Any, offs: Any = None, bias: Any = None, out_dtype: Any = None
) -> Any:
    def result(a: Any, b: Any, offs: Any, bias: Any, out_dtype: Any) -> Any:
        """The meta kernel takes only what the fastest CUDA kernel takes."""
        groups = {(2, 2): (len(offs) if offs is not None else 1,), (3, 3): (len(a),)}
        shape = (*groups.get((a.dim(), b.dim()), ()), a.shape[-2], b.shape[-1])
        return torch.empty(shape, dtype=out_dtype or a.dtype, device="meta")

    return mode.apply("grouped_mm", result, a, b, offs, bias, out_dtype)


# ---- Values


def _values(mode: Mode, x: Any, what: str) -> Any:
    """A tensor's values on the CPU. Where they come from is reported."""
    tracer = mode.tracer
    meta = tracer.twin(x)
    shadow = shadow_of(meta)
    if shadow is None:
        value = tracer.guesser.truth(tracer.stack(), tracer.scope)
        tracer.guess(f"{what} depends on data; taken to be {int(value)}")
        return torch.full(meta.shape, value, device="cpu").to(meta.dtype)
    if slot_of(meta).memory.is_invented:
        tracer.guess(f"{what} depends on data; made up, with indices spread evenly")
    else:
        tracer.guess(f"{what} is that of the example", from_example=True)
    return shadow


@handles("__bool__ is_nonzero")
def _truth(mode: Mode, x: Any) -> bool:
    tracer = mode.tracer
    meta = tracer.twin(x)
    shadow = shadow_of(meta)
    if meta.numel() != 1:
        raise RuntimeError(f"Boolean value of Tensor with {meta.numel()} values is ambiguous")
    if shadow is not None and not slot_of(meta).memory.is_invented:
        tracer.guess(f"this condition is {bool(shadow)} for the example", from_example=True)
        return bool(shadow)
    suggested = None if shadow is None else bool(shadow)
    answer = tracer.guesser.truth(tracer.stack(), tracer.scope, suggested)
    if not any(site == tracer.stack()[0] for site, _ in tracer.trace.guesses):
        is_loop = guesses.decides_a_loop(tracer.stack())
        ending = f", until the loop has run {guesses.TRIPS} or {guesses.TRIPS + 1} times"
        tracer.guess(f"this condition depends on data; taken to be {answer}{ending * is_loop}")
    return answer


@handles("item")
def _item(mode: Mode, x: Any) -> Any:
    return _values(mode, x, "this number").item()


def _reader(name: str) -> Handler:
    def read(mode: Mode, x: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(_values(mode, x, "this value").clone(), name)(*args, **kwargs)

    return read


for _name in "__int__ __float__ __complex__ __index__ __array__ tolist numpy".split():
    HANDLERS[_name] = _reader(_name)


def _comparer(function: Any) -> Handler:
    def compare(mode: Mode, a: Any, b: Any, *args: Any, **kwargs: Any) -> bool:
        if mode.tracer.twin(a).shape != mode.tracer.twin(b).shape and function is torch.eq:
            return False
        each = mode.apply(function.__name__, function, a, b, *args, **kwargs)
        return _truth(mode, mode.apply("all", torch.all, each))

    return compare


HANDLERS["equal"] = _comparer(torch.eq)
HANDLERS["allclose"] = _comparer(torch.isclose)


@handles("__repr__")
def _describe(mode: Mode, x: Any, **kwargs: Any) -> str:
    meta = mode.tracer.twin(x)
    return f"tensor(..., size={tuple(meta.shape)}, dtype={meta.dtype})"


@handles("__format__")
def _format(mode: Mode, x: Any, specification: str) -> str:
    return format(0, specification) if specification else _describe(mode, x)


# ---- Autograd, of which only the dtypes of gradients are modelled

handles("retain_grad record_stream _assert_async _assert_tensor_metadata")(_answer(None))


@handles("register_hook register_post_accumulate_grad_hook")
def _register_hook(mode: Mode, x: Any, hook: Any) -> Any:
    return torch.utils.hooks.RemovableHandle(torch.utils.hooks.OrderedDict())


@handles("requires_grad.__get__")
def _requires_grad(mode: Mode, x: Any) -> bool:
    return slot_of(mode.tracer.twin(x)).requires_grad


@handles("requires_grad.__set__ requires_grad_")
def _set_requires_grad(mode: Mode, x: Any, requires_grad: bool = True) -> Any:
    slot_of(mode.tracer.twin(x)).requires_grad = requires_grad
    return x


@handles("grad.__get__ _grad.__get__")
def _grad(mode: Mode, x: Any) -> Any:
    return slot_of(mode.tracer.twin(x)).grad


@handles("grad.__set__ _grad.__set__ grad.__delete__")
def _set_grad(mode: Mode, x: Any, value: Any = None) -> None:
    slot_of(mode.tracer.twin(x)).grad = value


def _gradient(mode: Mode, x: Any) -> Any:
    tracer = mode.tracer
    meta = torch.empty_like(tracer.twin(x))
    value = language.opaque("gradient", [], language.dtype_name(meta.dtype), tuple(meta.shape))
    tracer.bind(meta, tracer.define("gradient", meta, value, op="gradient"))
    return meta


@handles("backward")
def _backward(mode: Mode, *args: Any, **kwargs: Any) -> None:
    for _, meta in list(mode.tracer.twins.values()):
        if slot_of(meta).requires_grad and slot_of(meta).grad is None:
            slot_of(meta).grad = _gradient(mode, meta)


@handles("grad")
def _autograd_grad(mode: Mode, outputs: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
    return tuple(_gradient(mode, x) for x in tensors_in(inputs))
