"""Reads `dynamic_shapes`, in the forms that torch.export takes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from . import frameworks
from .options import Job
from .sizes import UNBOUNDED


@dataclass(eq=False)
class Root:
    """A size that each run chooses."""

    name: str
    example: int
    low: int = 1
    high: int = UNBOUNDED
    may_be_fixed: bool = False  # as Dim.AUTO may
    # What a trace has found out: the number or the other root that the model needs it to be.
    same_as: int | Root | None = None

    @property
    def hint(self) -> int:
        """Its value in the trace. At 1, code would take the paths that suit only 1."""
        return max(self.example, min(2, self.high))


class Axis(NamedTuple):
    """Its size is `scale * root + offset`."""

    root: Root
    scale: int = 1
    offset: int = 0


class Dims:
    def __init__(self, job: Job, dynamic_shapes: Any) -> None:
        self.roots: dict[str, Root] = {}
        self.axes: dict[str, dict[int, Axis]] = {}  # by the input's name
        arguments = frameworks.named_arguments(job)
        if hasattr(dynamic_shapes, "dynamic_shapes"):  # a ShapesCollection or AdditionalInputs
            dynamic_shapes = dynamic_shapes.dynamic_shapes(job.function, job.args, job.kwargs)
        for name, tensor, spec in _tensors(arguments, dynamic_shapes, ""):
            found = {
                axis: self._axis(name, tensor, axis, each)
                for axis, each in _axes(name, tensor, spec)
            }
            self.axes[name] = {axis: each for axis, each in found.items() if each}

    def _axis(self, name: str, tensor: Any, axis: int, spec: Any) -> Axis | None:
        size, where = tensor.shape[axis], f"axis {axis} of {name}"
        kind = getattr(getattr(spec, "type", None), "name", "")
        if isinstance(spec, int) and spec != size:
            raise ValueError(f"dynamic_shapes says that {where} is {spec}, but it is {size}")
        if (
            spec is None
            or isinstance(spec, int)
            or kind == "STATIC"
            or (kind == "AUTO" and size < 2)
        ):
            return None
        if kind:
            own = "".join(x if x.isalnum() else "_" for x in f"{name}_{axis}")
            return Axis(self._root(own, size, spec, where, may_be_fixed=kind == "AUTO"))
        if isinstance(spec, str):
            return Axis(self._root(spec, size, None, where))
        if not hasattr(spec, "min") or not hasattr(spec, "__name__"):
            raise TypeError(f"dynamic_shapes has {spec!r} for {where}: give a name, a Dim or None")
        root, formula = getattr(spec, "root", spec), getattr(spec, "fn", int)
        offset, scale = formula(0), formula(1) - formula(0)
        if (size - offset) % scale:
            raise ValueError(f"{where} is {size}, which {spec.__name__} cannot be")
        return Axis(self._root(root.__name__, (size - offset) // scale, root, where), scale, offset)

    def _root(self, name: str, example: int, bounds: Any, where: str, **traits: bool) -> Root:
        if not name.isidentifier():
            raise ValueError(f"the name of a size must be an identifier, and {name!r} is not")
        root = self.roots.setdefault(name, Root(name, example, **traits))
        low, high = getattr(bounds, "min", None), getattr(bounds, "max", None)
        root.low = max(root.low, low or 0)
        root.high = min(root.high, high) if isinstance(high, int) else root.high
        if root.example != example:
            raise ValueError(f"{name} is {example} at {where}, but {root.example} elsewhere")
        if not root.low <= example <= root.high:
            limit = f"at least {root.low}" if example < root.low else f"at most {root.high}"
            raise ValueError(f"{name} is {example} at {where}, but must be {limit}")
        return root


def _tensors(value: Any, spec: Any, name: str) -> Iterator[tuple[str, Any, Any]]:
    """Each tensor among the arguments that has a specification, with its dotted name."""
    if spec is None:
        return
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        yield name, value, spec
        return
    parts, where = dict(frameworks.parts(value)), name or "the call"
    if not isinstance(value, dict | tuple | list):
        parts = {key: part for key, part in parts.items() if part is not None}
    if not parts:
        raise ValueError(f"dynamic_shapes has sizes for {where}, which holds no tensor")
    if isinstance(spec, tuple | list):
        if len(spec) != len(parts):
            raise ValueError(
                f"dynamic_shapes has {len(spec)} entries for the {len(parts)} of {where}"
            )
        spec = dict(zip(parts, spec, strict=True))
    if not isinstance(spec, Mapping):
        raise TypeError(f"dynamic_shapes needs a dict or a tuple for {where}, not {spec!r}")
    for key, each in spec.items():
        if str(key) not in parts:
            raise ValueError(
                f"dynamic_shapes names {key!r}, but {where} has only {', '.join(parts)}"
            )
        yield from _tensors(parts[str(key)], each, f"{name}.{key}" if name else str(key))


def _axes(name: str, tensor: Any, spec: Any) -> Iterator[tuple[int, Any]]:
    rank = len(tensor.shape)
    if isinstance(spec, tuple | list) and len(spec) == rank:
        spec = dict(enumerate(spec))
    if not isinstance(spec, Mapping):
        raise ValueError(
            f"dynamic_shapes needs a dict of axes for {name}, or a tuple of {rank}, not {spec!r}"
        )
    for axis, each in spec.items():
        if not isinstance(axis, int) or not -rank <= axis < rank:
            raise ValueError(f"dynamic_shapes names axis {axis!r} of {name}, which has {rank}")
        yield axis % rank, each
