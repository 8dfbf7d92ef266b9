"""For hooks, which may be called in or out of the mode's sight."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from .mode import Mode
from .tracer import Tracer


def current_tracer() -> Tracer | None:
    """The trace's other threads have none. They see real tensors as real, and traced as meta."""
    modes = torch.overrides._get_current_function_mode_stack()
    return next((mode.tracer for mode in modes if isinstance(mode, Mode) and mode.is_on()), None)


@contextmanager
def untraced() -> Iterator[None]:
    """Unlike DisableTorchFunction, it leaves `with torch.device("meta")` working."""
    with ExitStack() as stack:
        while current_tracer():
            stack.enter_context(torch.overrides._pop_mode_temporarily())
        yield
