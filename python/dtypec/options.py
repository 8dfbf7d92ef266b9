"""What a caller can vary between traces."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from . import cards


@dataclass(frozen=True)
class Configuration:
    """One way to run the code. The caller's own modules and tensors are never changed.

    `dtype` is what the floats of PyTorch modules are cast to, as by `Module.to`, and `inputs` what
    the floats among the arguments are cast to. `autocast` puts the whole call under CUDA autocast.
    `args` replaces the positional arguments, and `kwargs` adds to the named ones.
    """

    dtype: Any = None
    inputs: Any = None
    autocast: Any = None
    args: Sequence[Any] | None = None
    kwargs: Mapping[str, Any] = field(default_factory=dict)


class PerRank:
    """An argument that differs between ranks: a sequence of values, or a function of the rank."""

    def __init__(self, values: Sequence[Any] | Callable[[int], Any]) -> None:
        self.values = values

    def on(self, rank: int) -> Any:
        return self.values(rank) if callable(self.values) else self.values[rank]


@dataclass(frozen=True)
class StatePlan:
    """The tensors that an export keeps between runs. See from_torch/states.py."""

    names: frozenset[str] = frozenset()
    # The dtypes and shapes of the keys and values that each empty layer of a cache will make.
    caches: Mapping[str, tuple[tuple[str, tuple[int, ...]], ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class Route:
    """Where the trace of an export gets the answers to Python's questions about values."""

    # Every op also runs on the CPU, with the real weights, so that nothing is guessed.
    computes_values: bool = False
    # For these conditions, by value number, in place of the example's.
    answers: Mapping[str, bool] = field(default_factory=dict)
    states: StatePlan = field(default_factory=StatePlan)
    declares_unused_inputs: bool = False


@dataclass(frozen=True)
class Job:
    """A call to trace."""

    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    configuration: Configuration = field(default_factory=Configuration)
    world_size: int | None = None
    axes: Mapping[str, int] = field(default_factory=dict)
    route: Route | None = None  # set for an export, which asserts each answer
    name: str = ""  # of the configuration
    records: dict[int, int] = field(default_factory=dict)  # shared by its traces: see Snapshot
    gpu: str = cards.DEFAULT  # the name of the card that PyTorch sees
    signatures: Mapping[str, str] = field(default_factory=dict)  # see user_signatures.py
    is_script: bool = False  # the function runs a whole script, in a process of its own
