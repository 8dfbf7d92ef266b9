"""Finds the user's lines: those that a node came from, and those that are running."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from traceback import FrameSummary
from types import FrameType

from torch.fx import Node

from .. import frameworks, source
from ..source import Location

_FRAME = re.compile(r'^\s*File "(.+)", line (\d+), in (.+)$', re.MULTILINE)


def of_node(node: Node) -> Location | None:
    """A backward op has the line of its forward op."""
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    return _innermost(Location(file, int(line), function=name) for file, line, name in frames)


def of_stack(frames: Iterable[FrameSummary]) -> Location | None:
    return _innermost(Location(x.filename, x.lineno or 0, function=x.name) for x in frames)


def running(frame: FrameType | None = None) -> Location | None:
    """The innermost of the user's expressions that led to this frame, or to the caller."""
    frame = frame or sys._getframe(1)
    while frame and _is_hidden(frame.f_code.co_filename):
        frame = frame.f_back
    return source.locate_frame(frame) if frame else None


def _innermost(stack: Iterable[Location]) -> Location | None:
    """A bare torch.nn module has only PyTorch's own lines."""
    places = list(stack)
    own = [place for place in places if not _is_hidden(place.file)]
    return (own or places)[-1] if places else None


def _is_hidden(file: str) -> bool:
    return frameworks.is_internal(file) or file.startswith("<eval_with_key>")
