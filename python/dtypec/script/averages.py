"""Tells libraries' averages of weights about the updates that a cut loop skipped.

Their decay grows with the number of updates, and is harmless in the few that run. With the true
number, a loop's last iteration has the decay that the script ends on, for the checker to judge.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

from ..isolation.hooks import Table
from ..isolation.sandbox import Sandbox


class Averages:
    def __init__(self) -> None:
        self.updates: Counter[int] = Counter()  # of each average, with the skipped ones
        self._skipped: Counter[int] = Counter()
        self._alive: dict[int, Any] = {}  # so that no id is used twice

    def skip(self, before: Counter[int], ran: int, skipped: int) -> None:
        """Rounds down, since the test around an occasional update may have been made to hold."""
        for key, count in (self.updates - before).items():
            more = count // max(ran, 1) * max(skipped, 0)
            self.updates[key] += more
            self._skipped[key] += more

    def hooks(self) -> Table:
        return {
            "diffusers.training_utils:EMAModel.get_decay": self._get_decay,
            "timm.utils.model_ema:ModelEmaV3.get_decay": self._get_decay,
            "torch.optim.swa_utils:AveragedModel.update_parameters": self._update,
        }

    def _count(self, average: Any) -> int:
        self._alive[id(average)] = average
        self.updates[id(average)] += 1
        return self.updates[id(average)]

    def _get_decay(
        self, sandbox: Sandbox, function: Any, average: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        """The step may be the loop's own index, which is true already."""
        if args and isinstance(args[0], int) and args[0] < self._count(average) - 1:
            args = (args[0] + self._skipped[id(average)], *args[1:])
        return function(average, *args, **kwargs)

    def _update(
        self, sandbox: Sandbox, function: Any, average: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        count = self._count(average)
        if self._skipped[id(average)]:
            average.n_averaged.fill_(min(count - 1, 1 << 62))
        return function(average, *args, **kwargs)
