"""Seeded random graphs, in which each op is given the framework's own earlier results."""

import random
from dataclasses import dataclass
from typing import Any

from . import kinds, ops
from .framework import Framework
from .table import Table, comment

GRAPHS = 600
STEPS = 6
USUAL_DTYPES = ("bool", "i32", "i64", "f16", "bf16", "f32", "f32", "f64")
LEGEND = (
    "One graph a line, with steps of the form `op operands = result`. %N is the result of step N,"
    " counted from 0; any other operand is a new tensor or literal."
)


@dataclass
class Value:
    name: str
    kind: str
    tensor: Any


class Generator:
    def __init__(self, framework: Framework, avoided: Table) -> None:
        self.framework = framework
        self.avoided = avoided
        self.random = random.Random(0)
        self.ops = [op for op in ops.OPS if op in framework.functions]
        self.weights = [1 if len(ops.OPS[op]) == 1 else 3 for op in self.ops]
        self.choices = {op: framework.choices(op) for op in self.ops}

    def fresh_kind(self, op: str, index: int, neighbour: str) -> str:
        """Mostly a kind that a program would pass, so that most steps are accepted."""
        choices = self.choices[op][index]
        liked = ops.OPS[op][index].usual or self.random.choice(((neighbour,), USUAL_DTYPES))
        likely = [kind for kind in choices if kinds.dtype_of(kind) in liked]
        bare = [kind for kind in choices if kind in kinds.LITERALS or kind == kinds.ABSENT]
        pool = self.random.choices((likely, bare, choices), (6, 3, 1))[0]
        return self.random.choice(pool or choices)

    def fits(self, op: str, index: int, value: Value) -> bool:
        operand = ops.OPS[op][index]
        if operand.is_dtype or operand.delicate:
            return False
        if kinds.is_scalar(value.kind):
            return operand.scalar
        return tuple(value.tensor.shape) == ops.shape_of(op, index, value.kind)

    def operands(self, op: str, earlier: list[Value]) -> list[Value]:
        chosen: list[Value] = []
        for index in range(len(ops.OPS[op])):
            fitting = [value for value in earlier[-3:] if self.fits(op, index, value)]
            if fitting and self.random.random() < 0.6:
                chosen.append(self.random.choice(fitting))
            else:
                kind = self.fresh_kind(op, index, kinds.dtype_of(chosen[0].kind) if chosen else "")
                chosen.append(Value(kind, kind, self.framework.operand(op, index, kind)))
        return chosen

    def is_avoided(self, op: str, combination: tuple[str, ...]) -> bool:
        if op == "in_place" and kinds.has_axes(combination[0]) != kinds.has_axes(combination[1]):
            return True  # the call that stands for it does not broadcast
        # The table of a larger op is only a sample, so one avoided cell rules the op out.
        cells = self.avoided.get(op, {})
        sampled = len(combination) > ops.MAX_EXHAUSTED
        return ops.is_void(op, combination) or (bool(cells) if sampled else combination in cells)

    def step(self, name: str, autocast: str, earlier: list[Value]) -> tuple[str, Value]:
        """Tries ops until one uses an earlier result. Most refusals are passed over."""
        while True:
            op = self.random.choices(self.ops, self.weights)[0]
            operands = self.operands(op, earlier)
            joined = not earlier or any(value.name.startswith("%") for value in operands)
            if not joined or self.is_avoided(op, tuple(value.kind for value in operands)):
                continue
            with self.framework.graph_region(autocast):
                kind, tensor = self.framework.execute(op, [value.tensor for value in operands])
            if kind in kinds.POSITION or (kind == kinds.REFUSED and self.random.random() < 0.2):
                words = (ops.label(op, autocast), *(value.name for value in operands), "=", kind)
                return " ".join(words), Value(name, kind, tensor)

    def graph(self) -> str:
        steps: list[str] = []
        earlier: list[Value] = []
        region = self.random.choice(("", *self.framework.autocasts))
        for number in range(STEPS):
            autocast = region if self.random.random() < 0.8 else ""
            step, value = self.step(f"%{number}", autocast, earlier)
            steps.append(step)
            if value.kind != kinds.REFUSED and tuple(value.tensor.shape) in ((), ops.MATRIX.shape):
                earlier.append(value)
        return "; ".join(steps)


def record_graphs(framework: Framework, avoided: Table) -> str:
    """No step is one of the cells of `avoided`."""
    generator = Generator(framework, avoided)
    lines = (generator.graph() + "\n" for _ in range(GRAPHS))
    return comment(f"Recorded from {framework.title}.") + comment(LEGEND) + "".join(lines)
