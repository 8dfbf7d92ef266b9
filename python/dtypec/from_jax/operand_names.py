"""Finds what the user's code calls the operands of an equation, so that a fix can name them.

By the time that a jaxpr is read, its frames are gone. So the operands in the source are matched
with the equation's by their order, which is known for operators and for some functions.
"""

from __future__ import annotations

import ast

from .. import expressions
from ..expressions import Line, Operand
from ..trace import Name, Trace

# The operators and functions that pass their tensors to a primitive in the order of the call.
_SPELLINGS = {
    "add": "Add add",
    "sub": "Sub sub subtract",
    "mul": "Mult mul multiply",
    "div": "Div div divide true_divide",
    "pow": "Pow pow power",
    "max": "max maximum",
    "min": "min minimum",
    "dot_general": "MatMult dot dot_general matmul tensordot",
    "conv_general_dilated": "conv conv_general_dilated conv_with_general_padding",
    "concatenate": "concat concatenate",
    "dynamic_update_slice": "dynamic_update_slice dynamic_update_slice_in_dim",
    "select_n": "select where",
}


def add(trace: Trace) -> None:
    """Gives names to the statements whose operands differ in dtype."""
    reader = expressions.Reader(trace.statements)
    for statement in trace.statements:
        if statement.op not in _SPELLINGS or len({x.dtype for x in statement.operands}) < 2:
            continue
        line = reader.line(statement.location)
        if line and _spelling(line) in _SPELLINGS[statement.op].split():
            pairs = zip(_in_order(line, statement.op), statement.operands, strict=False)
            statement.names = tuple(
                Name(statement.location, written.text, term.name)
                for written, term in pairs
                if written.text and term.name
            )


def _spelling(line: Line) -> str:
    if isinstance(line.node, ast.BinOp | ast.AugAssign):
        return type(line.node.op).__name__
    return line.callee.text.rpartition(".")[2] if line.callee else ""


def _in_order(line: Line, op: str) -> list[Operand]:
    """Nothing if the call has tensors that cannot be counted, or names its arguments."""
    node = line.node
    if not isinstance(node, ast.Call):
        return line.operands
    if any(isinstance(each, ast.Starred) for each in node.args):
        return []
    if op == "concatenate":
        items = getattr(node.args[0], "elts", []) if node.args else []
        return [] if any(isinstance(x, ast.Starred) for x in items) else line.operands[: len(items)]
    if op == "select_n":  # its cases go from false to true
        return [line.operands[i] for i in (0, 2, 1)] if len(node.args) == 3 else []
    return line.operands[:2] if len(node.args) >= 2 else []
