"""Where an exception was raised, read after its frames have returned."""

from __future__ import annotations

from types import FrameType
from typing import TYPE_CHECKING

from ... import frameworks, source
from ...source import Location, Stack

if TYPE_CHECKING:
    from ..tracer import Tracer


def places(error: BaseException) -> list[tuple[FrameType, Location]]:
    """Innermost first, and with the framework's own frames."""
    found = []
    step = error.__traceback__
    while step:
        frame = step.tb_frame
        found.append((frame, source.locate(frame.f_code, step.tb_lasti, step.tb_lineno)))
        step = step.tb_next
    return found[::-1]


def stack_of(tracer: Tracer, error: BaseException) -> Stack:
    """As `Tracer.stack` was when the exception was raised."""
    outside = (place for _, place in places(error) if not frameworks.is_internal(place.file))
    return tuple(outside) or (tracer.entry,)
