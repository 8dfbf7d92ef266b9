"""Finds what the user's code calls an op's operands, so that a fix can name them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..language import Term
from .values import slot_of

if TYPE_CHECKING:
    from .tracer import Tracer


def find(tracer: Tracer, operands: list[Any], terms: dict[int, Term]) -> dict[str, str]:
    """What the operands are called in the innermost frame of the user's."""
    frames = tracer.frames()
    variables = frames[0].f_locals if frames else {}
    local = {id(value): name for name, value in reversed(list(variables.items()))}
    modules = {
        tracer.inventory.paths[id(value)]: name
        for name, value in variables.items()
        if id(value) in tracer.inventory.paths
    }
    names = {}
    for meta in operands:
        original = slot_of(meta).original
        identity = id(meta if original is None else original)
        entry = tracer.inventory.entries.get(identity)
        if identity in local:
            names[terms[id(meta)].name] = local[identity]
        elif entry:
            names[terms[id(meta)].name] = _attribute_path(entry.name, modules)
    return names


def _attribute_path(name: str, modules: dict[str, str]) -> str:
    """`self.layers[0].weight`, from a tensor's name and the local variables that hold modules."""
    owners = [path for path in modules if not path or name.startswith(f"{path}.")]
    if not owners:
        return name.rpartition(".")[2]
    owner = max(owners, key=len)
    steps = name[len(owner) :].strip(".").split(".")
    return modules[owner] + "".join(f"[{s}]" if s.isdigit() else f".{s}" for s in steps)
