"""Records the ATen ops that a call runs on fake tensors whose sizes are symbolic.

In inference mode a dispatch mode sees ops before PyTorch decomposes them, so `linear` and
`scaled_dot_product_attention` arrive whole. An op that has no translation is decomposed here, and
its parts arrive in turn. One that has no decomposition either cannot run.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from ... import language, source
from ...aten.table import AtenCall
from ...dims import Dims
from ...errors import DtypecError, UntranslatableError
from ...language import Expression, Shape, Term, dtype_name
from ...options import Route
from ...source import Stack
from ...trace import Kind, Trace
from ..inventory import Inventory
from ..nesting import mapped, tensors_in
from ..stacks import Stacks
from ..states import States
from ..tracer import can_be_spelled
from . import ops, reading
from .aliases import Value, View
from .example import Example
from .kernels import FakeKernels
from .speller import Speller
from .symbols import Asker, Symbols

aten = torch.ops.aten
_IRRELEVANT = {"device", "layout", "memory_format", "non_blocking", "pin_memory", "generator"}
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_TAKE_ANY_NUMBER = {"full", "full_like", "new_full", "scalar_tensor", "fill", "arange"}


class Recorder(TorchDispatchMode):
    def __init__(
        self, trace: Trace, inventory: Inventory, route: Route, dims: Dims, states: States
    ) -> None:
        super().__init__()
        self.trace, self.inventory, self.route, self.states = trace, inventory, route, states
        self.entry = source.caller()
        self.scope: tuple[str, ...] = ()
        self.guards = reading.SymbolicGuards(self, route)
        self.symbols = Symbols(self, dims)
        self.fake_mode = FakeTensorMode(shape_env=self.symbols)
        self.fake_mode.cache_enabled = False
        self.example = Example(self.symbols.hinted)
        self.declared: dict[int, Term] = {}  # the first value of each tensor of the caller's
        self.on_write: Callable[[Value], None] | None = None
        self._dims = dims
        self._speller = Speller(trace.rules, self.symbols.types)
        self._kernels = FakeKernels(self.symbols)
        self._stacks = Stacks(Recorder.enter.__code__)
        # Both are by id, and hold the tensor so that its id stays its own.
        self._fakes: dict[int, tuple[Any, Any]] = {}
        self._values: dict[int, tuple[Any, Value]] = {}

    def enter(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Stacks end at this frame."""
        try:
            return function(*args, **kwargs)
        finally:
            self._stacks.forget_frames()

    def stack(self) -> Stack:
        return self._stacks.current() or (self.entry,)

    @staticmethod
    @contextlib.contextmanager
    def untraced() -> Iterator[None]:
        with torch._C.DisableTorchFunction(), _disable_current_modes():
            yield

    # ---- Tensors

    def fake(self, tensor: Any) -> Any:
        if isinstance(tensor, FakeTensor) or torch._C._functorch.is_functorch_wrapped_tensor(
            tensor
        ):
            return tensor
        if id(tensor) not in self._fakes:
            with self.untraced(), self.symbols.asked_by(Asker.KERNEL):
                self._fakes[id(tensor)] = tensor, self._adopt(tensor)
        return self._fakes[id(tensor)][1]

    def _adopt(self, tensor: Any) -> Any:
        entry = self.inventory.entries.get(id(tensor))
        axes = self._dims.axes.get(entry.name, {}) if entry and entry.is_input else {}
        shape = [
            self.symbols.size_along(axes[i]) if i in axes else n for i, n in enumerate(tensor.shape)
        ]
        order = tensor.dim_order()
        with self.fake_mode:
            fake = torch.empty_permuted(shape, order, dtype=tensor.dtype, device="cpu")
        dtype, sizes = self.type_of(fake)
        name = entry.name if entry and entry.name else f"captured.{len(self._fakes)}"
        if state := self.states.declare(tensor, dtype, sizes):
            value = state
        elif not entry and not tensor.is_meta and can_be_spelled(tensor):
            name, value = "constant", language.constant(dtype, sizes, tensor.flatten().tolist())
        else:
            role = "input" if entry and entry.is_input else "param"
            (self.trace.inputs if role == "input" else self.trace.parameters)[name] = tensor
            value = language.declaration(name, dtype, sizes, role)
        self.declared[id(tensor)] = self.define(name.rpartition(".")[2], value, dtype, sizes)
        self.bind(fake, Value(self.declared[id(tensor)]))
        self.example.add_source(fake, tensor)
        return fake

    def type_of(self, fake: Any) -> tuple[str, Shape]:
        with torch._C.DisableTorchFunction():
            dtype, shape = fake.dtype, fake.shape
        if not dtype_name(dtype) or len(shape) > language.MAX_RANK:
            raise DtypecError(f"dtypec has no tensors of {dtype} with {len(shape)} axes")
        return dtype_name(dtype), tuple(map(self.symbols.size_of, shape))

    def bind(self, fake: Any, value: Value) -> None:
        self._values[id(fake)] = fake, value

    def value(self, tensor: Any) -> Value:
        known = self._values.get(id(self.fake(tensor)))
        if not known:
            raise DtypecError("a tensor was made by something other than PyTorch's ops")
        return known[1]

    def term(self, tensor: Any) -> Term:
        return self.value(tensor).term

    def define(self, name: str, value: Expression, dtype: str, shape: Shape) -> Term:
        term = self.trace.variable(name, dtype, shape)
        return self.trace.define(term, value, self.stack(), scope=self.scope)

    def write(self, fake: Any, term: Term) -> None:
        if self.on_write:
            self.on_write(self.value(fake).base)
        self.value(fake).write(term, functools.partial(self.define, "written"))

    # ---- Ops

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = mapped(self.fake, (args, kwargs or {}))
        name = func.overloadpacket.__name__
        if func.namespace == "prim" or name.startswith(("sym_", "is_contiguous", "is_strides")):
            return func(*args, **kwargs)
        if kwargs.get("device") is not None:
            kwargs["device"] = torch.device("cpu")
        with torch._C.DisableTorchFunction(), self.symbols.asked_by(Asker.OP):
            if name in reading.READERS:
                return reading.READERS[name](self, *args, **kwargs)
            if torch.Tag.inplace_view in func.tags:
                return self._view_in_place(func, args, kwargs)
            if any(each.is_out for each in func._schema.arguments):
                return self._store(func, args, kwargs)
            if func is aten.slice.Tensor:
                return self._slice(*args, **kwargs)
            if func is aten.select.int:
                return self._select(*args, **kwargs)
            if func.overloadpacket is aten.squeeze:
                return self._squeeze(*args, **kwargs)
            return self._apply(func, args, kwargs)

    def _apply(self, func: Any, args: Any, kwargs: Any) -> Any:
        name, is_in_place = _name_of(func)
        has_translation = any(ops.translations(name, func._overloadname, is_in_place))
        if not has_translation and (parts := self._decomposed(func, args, kwargs)) is not None:
            return parts
        result = self._kernels.run(func, args, kwargs, is_exact=name in ops.EXACT)
        if self._record(func, args, kwargs, result):
            return result
        if has_translation and (parts := self._decomposed(func, args, kwargs)) is not None:
            return parts
        with self.symbols.assuming():
            if not self._record(func, args, kwargs, result):
                self._record_unknown(func, args, kwargs, result)
        return result

    def _decomposed(self, func: Any, args: Any, kwargs: Any) -> Any:
        name, is_in_place = _name_of(func)
        with self:
            if func.has_kernel_for_dispatch_key(_COMPOSITE) or _COMPOSITE in func.py_kernels:
                return func.decompose(*args, **kwargs)
            plain = getattr(aten, name, None)
            if is_in_place and plain and func.namespace == "aten":
                return args[0].copy_(plain(*args, **kwargs))
            if not func.is_view and func in _decompositions():
                result = _decompositions()[func](*args, **kwargs)
                return None if result is NotImplemented else result
        return None

    def _record(self, func: Any, args: Any, kwargs: Any, result: Any) -> bool:
        name, is_in_place = _name_of(func)
        fakes = [args[0]] if is_in_place else tensors_in(result)
        if not is_in_place and all(id(fake) in self._values for fake in fakes):
            return not func._schema.is_mutable
        types = list(map(self.type_of, fakes))
        options = {key: value for key, value in kwargs.items() if key not in _IRRELEVANT}
        given, named = (
            self._converted(args, func),
            dict(self._converted(tuple(options.items()), func)),
        )
        terms = self._translate(func, given, named, types)
        if terms is None:
            return False
        self.example.add_op(func, args, kwargs, result)

        def read(index: int, x: Term) -> Term:
            retyped = [(x.dtype if d == given[0].dtype else d, shape) for d, shape in types]
            with self.symbols.assuming():
                again = self._translate(func, (x, *given[1:]), named, retyped)
            return again[index] if again else self._unknown(name, [x], *retyped[index])

        for index, (fake, term) in enumerate(zip(fakes, terms, strict=True)):
            if is_in_place:
                self.write(fake, term)
            elif (
                args and isinstance(args[0], torch.Tensor) and torch._C._is_alias_of(fake, args[0])
            ):
                view = View(
                    self.value(args[0]), functools.partial(read, index), ops.inverse(name, given)
                )
                self.bind(fake, Value.of_view(term, view))
            elif id(fake) not in self._values:
                self.bind(fake, Value(term))
        return True

    def _translate(
        self, func: Any, args: Any, kwargs: Any, types: list[tuple[str, Shape]]
    ) -> list[Term] | None:
        name, is_in_place = _name_of(func)
        if func._schema.is_mutable and not is_in_place:
            return None
        results = [self.trace.variable(name, *each) for each in types]
        for translate in ops.translations(name, func._overloadname, is_in_place):
            call = AtenCall(
                name, results, func._overloadname, "cpu", (True,) * len(results), is_exported=True
            )
            if steps := self._speller.spell(translate, call, args, kwargs):
                for condition, claim in call.assumptions:
                    self.guards.assume_always(condition, claim)
                for term, value in steps:
                    details: dict[str, Any] = {"op": name, "kind": Kind.CHECKED, "is_formula": True}
                    self.trace.define(term, value, self.stack(), scope=self.scope, **details)
                return results
        return None

    def _converted(self, value: Any, func: Any) -> Any:
        if isinstance(value, tuple | list):
            return tuple(self._converted(each, func) for each in value)
        if isinstance(value, torch.Tensor):
            return self.term(value)
        if isinstance(value, torch.SymInt):
            return self.symbols.size_of(value)
        if not isinstance(value, torch.SymFloat):
            return bool(value) if isinstance(value, torch.SymBool) else value
        if torch.Tag.pointwise in func.tags or _name_of(func)[0] in _TAKE_ANY_NUMBER:
            with contextlib.suppress(UntranslatableError):
                return self.define("number", self._speller.real_number(value.node.expr), "f64", ())
        return float(value)

    def _record_unknown(self, func: Any, args: Any, kwargs: Any, result: Any) -> None:
        name, operands = _name_of(func)[0], list(map(self.term, tensors_in((args, kwargs))))
        self.example.add_op(func, args, kwargs, result)
        for fake in tensors_in(result):
            if id(fake) not in self._values:
                self.bind(fake, Value(self._unknown(name, operands, *self.type_of(fake))))
        for parameter, argument in zip(func._schema.arguments, args, strict=False):
            for fake in tensors_in(argument) if parameter.is_write else ():
                self.write(fake, self._unknown(name, operands, *self.type_of(fake)))

    def _unknown(self, name: str, operands: list[Term], dtype: str, shape: Shape) -> Term:
        return self.define(name, language.opaque(name, operands, dtype, shape), dtype, shape)

    # ---- Ops that PyTorch's fake kernels cannot be left to

    def _slice(
        self, x: Any, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1
    ) -> Any:
        with self.symbols.asked_by(Asker.EXACT_OP):
            step = int(step)
            start, end = ops.slice_bounds(x.shape[dim], start, end)
        shape, strides = list(x.shape), list(x.stride())
        shape[dim] = (end - start + step - 1) // step
        offset = x.storage_offset() + start * strides[dim]
        strides[dim] *= step
        return self._as_view(aten.slice.Tensor, (x, dim, start, end, step), shape, strides, offset)

    def _select(self, x: Any, dim: int, index: Any) -> Any:
        shape, strides = list(x.shape), list(x.stride())
        with self.symbols.asked_by(Asker.EXACT_OP):
            place = index + shape[dim] if index < 0 else index
            if not 0 <= place < shape.pop(dim):
                raise IndexError(f"index {index} is out of bounds for axis {dim} of {x.shape}")
        offset = x.storage_offset() + place * strides.pop(dim)
        return self._as_view(aten.select.int, (x, dim, place), shape, strides, offset)

    def _squeeze(self, x: Any, dim: Any = None) -> Any:
        with self.symbols.asked_by(Asker.EXACT_OP):
            shape = ops.squeezed_shape(x.shape, dim)
        return self._apply(aten.view.default, (x, shape), {})

    def _as_view(self, func: Any, args: Any, *layout: Any) -> Any:
        with self.symbols.asked_by(Asker.KERNEL):
            result = aten.as_strided.default(args[0], *layout)
        if not self._record(func, args, {}, result):
            self._record_unknown(func, args, {}, result)
        return result

    def _view_in_place(self, func: Any, args: Any, kwargs: Any) -> Any:
        plain = getattr(aten, _name_of(func)[0])
        if not any(getattr(plain, overload).is_view for overload in plain.overloads()):
            raise DtypecError(f"{func} cannot be exported with dynamic shapes")
        with self:
            view = plain(*args, **kwargs)
        self.bind(args[0], self.value(view))
        self.example.add_op(lambda same: same, (view,), {}, args[0])
        with self.symbols.asked_by(Asker.KERNEL):
            return func(*args, **kwargs)

    def _store(self, func: Any, args: Any, kwargs: Any) -> Any:
        """For `out=`."""
        outs = [kwargs.pop(each.name) for each in func._schema.arguments if each.is_out]
        with self:
            results = tensors_in(func.overloadpacket(*args, **kwargs))
            stored = [out.copy_(result) for out, result in zip(outs, results, strict=True)]
        return stored[0] if len(stored) == 1 else tuple(stored)


def _name_of(func: Any) -> tuple[str, bool]:
    """Without the underscore of an op that works in place, and whether it does."""
    name: str = func.overloadpacket.__name__
    if func.namespace != "aten":
        return f"{func.namespace}::{name}", False
    is_in_place = name.endswith("_") and not name.endswith("__")
    return name[:-1] if is_in_place else name, is_in_place


@functools.cache
def _decompositions() -> dict[Any, Any]:
    """Those into other ATen ops. The rest of PyTorch's table is in terms of its primitives."""
    every = torch._decomp.decomposition_table.items()
    table = {op: each for op, each in every if each.__module__ == "torch._decomp.decompositions"}
    return table | dict(torch._decomp._core_aten_decompositions_post_autograd())
