"""Reads the traced code's call stack, which every op needs.

Equal stacks are one tuple, so `id` tells them apart. While a frame is running, its callers stay
where they are, so a walk stops at the first frame that the last one met.
"""

from __future__ import annotations

import inspect
import sys
from types import CodeType, FrameType

from .. import frameworks, source
from ..source import Stack

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class _Node:
    """A stack, with those that are one call deeper."""

    __slots__ = ("code", "deeper", "stack")

    def __init__(self, stack: Stack, code: CodeType | None) -> None:
        self.stack = stack
        self.code = code  # held, so that its id stays its own
        self.deeper: dict[tuple[int, int], _Node] = {}


class _InternalFiles(dict[str, bool]):
    def __missing__(self, file: str) -> bool:
        return self.setdefault(file, frameworks.is_internal(file))


class Stacks:
    def __init__(self, outermost: CodeType) -> None:
        """Stacks end before a frame of this code."""
        self._outermost = outermost
        self.latest: Stack = ()  # what `current` last found
        self._root = _Node((), None)
        self._is_internal = _InternalFiles()
        self._callers: dict[FrameType, _Node] = {}  # of the last stack's frames, outermost first

    def frames(self) -> list[FrameType]:
        """Those of the traced code, innermost first, without PyTorch's own."""
        frames, last = self._walk({})
        return frames if last else []

    def current(self) -> Stack:
        """It is empty outside the traced code."""
        callers = self._callers
        frames, last = self._walk(callers)
        if not last:
            return ()
        node = callers.get(last)
        while callers and next(reversed(callers)) is not last:
            callers.popitem()
        node = self._deeper(node, last) if node else self._root
        for frame in reversed(frames):
            if not frame.f_code.co_flags & _RESUMABLE:
                callers[frame] = node
            node = self._deeper(node, frame)
        self.latest = node.stack
        return node.stack

    def forget_frames(self) -> None:
        self._callers.clear()

    def _walk(self, known: dict[FrameType, _Node]) -> tuple[list[FrameType], FrameType | None]:
        """The new frames, and where they end: at a known frame, the outermost one, or None."""
        is_internal, outermost = self._is_internal, self._outermost
        frames = []
        frame: FrameType | None = sys._getframe(2)
        while frame and (code := frame.f_code) is not outermost:
            if not is_internal[code.co_filename]:
                if frame in known:
                    break
                frames.append(frame)
            frame = frame.f_back
        return frames, frame

    def _deeper(self, node: _Node, frame: FrameType) -> _Node:
        key = id(frame.f_code), frame.f_lasti
        found = node.deeper.get(key)
        if not found:
            stack = (source.locate_frame(frame), *node.stack)
            found = node.deeper[key] = _Node(stack, frame.f_code)
        return found
