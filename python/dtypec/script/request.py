"""What is to be checked, as it goes to the child process."""

from __future__ import annotations

from dataclasses import dataclass, field

from .. import cards
from ..reporting import WarningOptions
from ..user_signatures import Signatures

DEFAULT_TIMEOUT = 600.0


@dataclass(frozen=True)
class Request:
    target: str  # a path, or a module's name
    args: tuple[str, ...] = ()
    is_module: bool = False
    world_size: int | None = None
    gpu: str = cards.DEFAULT
    steps: int | None = None  # that a loop runs at least, before it is cut
    timeout: float = DEFAULT_TIMEOUT  # in seconds
    warnings: WarningOptions = field(default_factory=WarningOptions)
    signatures: Signatures = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("world_size", "steps"):
            if (number := getattr(self, name)) is not None and number < 1:
                raise ValueError(f"{name} must be at least 1, not {number}")
        if not 0 < self.timeout < 1e9:
            raise ValueError(f"timeout must be a positive number of seconds, not {self.timeout}")
        cards.find(self.gpu)
