"""What a tensor of unknown values is best taken to hold, where zero would derail the code.

`if not torch.isfinite(loss): continue` would skip all training, and NumPy refuses to sample from
probabilities that do not sum to 1.
"""

from __future__ import annotations

import itertools

from ..language import Term
from ..trace import Trace

_KEEP_VALUES = set(
    """all any and bitwise_and logical_and to type float double half bfloat16 cpu clone detach
    contiguous cat concat stack view reshape flatten squeeze unsqueeze getitem select
    mean""".split()
)
_MAX_STATEMENTS = 4096  # to look back over


def value(trace: Trace, term: Term) -> float | None:
    """For each of its elements."""
    name = term.name
    for statement in itertools.islice(reversed(trace.statements), _MAX_STATEMENTS):
        if not statement.target or statement.target.name != name:
            continue
        op = statement.op.strip("_")
        if op == "isfinite":
            return 1
        if op == "softmax" and term.shape and term.dtype.startswith("f"):
            return 1 / max(term.shape[-1], 1)
        if op not in _KEEP_VALUES or not statement.operands:
            break
        name = statement.operands[0].name
    return None
