"""Turns a dtype error that Python code raises into a finding with a cause.

Code may catch such an error and do something else, as in `try: x.numpy() except TypeError: ...`. So
the first trace lets it be raised, as a real run would. If it ends the trace:

1. `explain` works out from the traceback whether a dtype was at fault, and offers a Waiver.
2. The code is traced again with that waiver, as it is with another answer to a guess.
3. `install` has then patched the place that raised, which reports a finding and lets the code pass.

refusals.py has the errors of PyTorch's C++, and assertions.py those of any `assert` or `raise`.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...patches import Patches
from ..guesses import Waiver
from . import assertions, refusals

if TYPE_CHECKING:
    from ..tracer import Tracer

_MAX_CHAINED = 8


def install(patches: Patches, tracer: Tracer) -> None:
    waivers = [each for each in tracer.guesser.reversed if isinstance(each, Waiver)]
    if waivers:
        refusals.install(patches, tracer, waivers)
        assertions.install(patches, tracer, waivers)


def explain(tracer: Tracer, error: BaseException) -> None:
    """Looks for a dtype behind the exception that has ended the trace."""
    for each in _chain(error):
        if refusals.explain(tracer, each) or assertions.explain(tracer, each):
            return


def _chain(error: BaseException) -> Iterator[BaseException]:
    """The exception, and those that it only passes on."""
    for _ in range(_MAX_CHAINED):
        yield error
        handled = error.__context__
        is_quoted = handled and str(handled) and str(handled) in str(error)
        inner = error.__cause__ or (handled if is_quoted else None)
        if inner is None:
            return
        error = inner
