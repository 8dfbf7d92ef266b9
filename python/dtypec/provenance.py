"""What an expression of a trace depends on, and which expressions are sure to be equal.

Both are read off the statements' expressions. Those are all that the graph will hold, so no way of
making a tensor (a write through a view, a collective) can be missed.
"""

from __future__ import annotations

import hashlib
import re
from enum import Flag, auto
from typing import NamedTuple

from . import language, writer
from .language import Apply, Expression, Term, Variable
from .trace import Trace

_WORD = re.compile(r'"[^"]*"|\w+')
# Two calls of one of these may give different values.
_UNREPEATABLE = set(
    "randn rand dropout opaque all_reduce all_gather all_to_all reduce_scatter broadcast".split()
)
# These give the same bits in every implementation.
_EXACT = set(
    "input param state constant full dtype_of cast reshape expand permute transpose slice concat "
    "index_select gather max min abs neg".split()
)


class Source(Flag):
    CONSTANT = 0
    MASK = auto()  # an input or a state of integers or bools, or one that is called a mask
    DATA = auto()  # any other input, a parameter, a random number or another rank


class Facts(NamedTuple):
    source: Source
    value_number: str  # equal for expressions that compute the same thing
    is_rounded: bool  # a float whose last bits depend on who computes it


class Provenance:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._facts: dict[str, Facts] = {}
        self._read = 0

    def of(self, expression: Expression) -> Facts:
        for statement in self._trace.statements[self._read :]:
            if statement.target and statement.value:
                self._facts[statement.target.name] = self._derive(statement.value, statement.target)
            for result in statement.bracket.results if statement.bracket else ():
                is_float = language.is_float(result.dtype)
                self._facts[result.name] = Facts(Source.DATA, result.name, is_float)
        self._read = len(self._trace.statements)
        root = language.node(expression)
        known = self._facts.get(root.name) if isinstance(root, Variable) else None
        return known or self._derive(expression, None)

    def _derive(self, expression: Expression, target: Term | None) -> Facts:
        is_float = bool(target and language.is_float(target.dtype))
        source, is_rounded, salt = Source.CONSTANT, False, ""
        for node in language.walk(expression):
            if isinstance(node, Variable) and node.name in self._facts:
                source |= self._facts[node.name].source
                is_rounded |= self._facts[node.name].is_rounded
            if not isinstance(node, Apply):
                continue
            is_given = node.name in ("input", "state")
            if is_given and (not is_float or "mask" in language.label(node, "input")):
                source |= Source.MASK
            elif is_given or node.name == "param":
                source |= Source.DATA
            elif node.name in _UNREPEATABLE:
                source |= Source.DATA
                salt = target.name if target else ""
            is_rounded |= node.name not in _EXACT

        def number(word: re.Match[str]) -> str:
            return self._facts[word[0]].value_number if word[0] in self._facts else word[0]

        text = writer.spell(expression)
        digest = hashlib.sha256((salt + _WORD.sub(number, text)).encode()).hexdigest()
        return Facts(source, digest, is_rounded and is_float)
