"""Tells which diagnostics have one cause.

The analyzer follows a dtype back to the nearest cast. Python code mostly casts to `x.dtype`, which
only hands a dtype on, so here the trail is followed further.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence

from .language import Term, is_float, label
from .trace import Statement, Trace
from .verdict import Diagnostic, Verdict
from .versions import package_of
from .weights import Weight, Weights

_ORIGIN = re.compile(r"(\w+) comes from ")


class Causes:
    def __init__(self, traces: Sequence[Trace], verdict: Verdict) -> None:
        self._prevailing = traces[0].prevailing
        declared = {key: value for each in traces for key, value in _weights_of(each).items()}
        self._weights = Weights(declared.values())
        self._odd_weights = {
            statement: weight
            for statement, weight in declared.items()
            if weight.dtype != self._prevailing and self._prevailing in self._weights.dtypes
        }
        self._definitions = {
            statement.target: statement
            for trace in traces
            for statement in trace.statements
            if statement.target
        }
        self._roots: dict[Statement, Statement] = {}
        errors = [each for each in verdict.diagnostics if each.severity == "error"]
        self._failed = {error.statement for error in errors}
        self._error_keys: dict[Statement, Hashable] = {}
        for error in errors:
            self._blame_odd_weight(error)
            self._error_keys[error.statement] = self.key(error)
        self._blamed = {
            note.statement.location
            for error in errors
            for note in error.notes
            if note.kind == "cause" and note.statement
        }

    def key(self, diagnostic: Diagnostic) -> Hashable:
        """Equal for diagnostics of one cause."""
        statement = diagnostic.statement
        # A join or a collective has no target. Each says something of its own, such as its leaves.
        is_op = diagnostic.severity == "error" and statement.target
        root = self._suspect(diagnostic) if is_op else None
        if root:
            return self._key_of(root)
        return diagnostic.code, statement.location

    def follows_an_error(self, diagnostic: Diagnostic) -> bool:
        """Whether the dtype at fault was only assumed, for the result of an op that failed."""
        return self._suspect(diagnostic) in self._failed

    def is_told_by_an_error(self, diagnostic: Diagnostic) -> bool:
        if diagnostic.code != "implicit-widening":
            return False
        root = self._suspect(diagnostic)
        return diagnostic.statement.location in self._blamed or bool(
            root and self._key_of(root) in self._error_keys.values()
        )

    def odd_submodule(self, diagnostic: Diagnostic) -> str:
        """Says which submodule's weights are at fault, if that is the cause."""
        root = self._suspect(diagnostic)
        weight = self._odd_weights.get(root) if root else None
        if not weight or (path := self._weights.submodule(weight)) == weight.name:
            return ""
        return f"the weights of {path} are {weight.dtype}, and others are {self._prevailing}"

    def _blame_odd_weight(self, error: Diagnostic) -> None:
        """The analyzer suspects an op's input before its weight, as it sees no other weights."""
        notes = error.notes
        if not notes or not notes[0].message.startswith(f"{self._prevailing} comes from "):
            return
        for index, note in enumerate(notes):
            if note.statement in self._odd_weights:
                notes[0].kind, note.kind = "origin", "cause"
                notes.insert(0, notes.pop(index))
                return

    def _key_of(self, root: Statement) -> Hashable:
        if root in self._odd_weights:
            return self._weights.group(self._odd_weights[root])
        # The items of a list differ only in the numbers in their names.
        name = label(root.value, "input", "param", "opaque") if not root.op else ""
        own = root.location, re.sub(r"\.\d+\b", "", name) if name else root.op
        return self._error_keys.get(root, own)

    def _suspect(self, diagnostic: Diagnostic) -> Statement | None:
        """Where the dtype that is out of place began."""
        for note in diagnostic.notes:
            found = _ORIGIN.match(note.message)
            if found and found[1] != self._prevailing:
                start = self._defining(diagnostic.statement.operands, found[1]) or note.statement
                return start and self._root(start)
        return None

    def _defining(self, terms: Sequence[Term | None], dtype: str) -> Statement | None:
        alike = [term for term in terms if term and term.dtype == dtype]
        # A 0-d tensor seldom decides a dtype.
        return self._definitions.get(min(alike, key=lambda term: not term.rank)) if alike else None

    def _root(self, statement: Statement) -> Statement:
        trail = []
        while statement not in self._roots and statement not in self._failed and statement.target:
            earlier = self._defining([statement.dtype_of], statement.target.dtype)
            earlier = earlier or self._defining(statement.operands, statement.target.dtype)
            if not earlier:
                break
            trail.append(statement)
            statement = earlier
        root = self._roots.get(statement, statement)
        self._roots.update(dict.fromkeys(trail, root))
        return root


def _weights_of(trace: Trace) -> dict[Statement, Weight]:
    """The floats that have a name of the user's. In JAX, weights are inputs."""
    kind = "param" if package_of(trace.rules) == "torch" else "input"
    weights = {}
    for statement in trace.statements:
        name, term = label(statement.value, kind), statement.target
        if name and not name.startswith("captured.") and term and is_float(term.dtype):
            weights[statement] = Weight(name, term.dtype, term.shape, trace.aliases.get(name, ()))
    return weights
