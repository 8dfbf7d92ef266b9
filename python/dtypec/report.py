"""What a check gives back: the library's findings, and how much of the code the trace covered."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from .binding.report import Format
from .findings import Finding, Note, to_library
from .progress import Progress
from .source import Location

__all__ = ["Finding", "Guess", "Note", "Report"]

_FORMATS = {each.name.removeprefix("DTYPEC_FORMAT_").lower(): each for each in Format}
_NO_OPS = "No op was traced: the code must compute with PyTorch tensors or JAX arrays."
_MAX_LISTED = 4


@dataclass(frozen=True)
class Guess:
    """A place where Python looked at a tensor's values, and so fixed the path of the trace.

    With `from_example` the values followed from the arguments given; else they were made up.
    """

    location: Location
    message: str
    from_example: bool = False


@dataclass
class Report:
    """The verdict on some code. Ops are counted over all configurations and ranks."""

    findings: list[Finding] = field(default_factory=list)
    checked: int = 0
    trusted_ops: Counter[str] = field(default_factory=Counter)
    guesses: list[Guess] = field(default_factory=list)
    ignored: int = 0
    # Warnings whose place and cause are both in installed libraries. They are not in `findings`.
    library_warnings: list[Finding] = field(default_factory=list)
    # Names the framework's version, if it is not among those that the package is tested with.
    untested: str = ""
    # Why tracing stopped, in the report of a TraceError.
    failure: str = ""
    # Those of the checked ops that were typed as a similar op, and so cannot run in an export.
    approximated_ops: Counter[str] = field(default_factory=Counter)
    # How far a script got, in the report of `check_script`.
    progress: Progress | None = None
    # The names among `signatures` that no called kernel has. One may be misspelt.
    unused_signatures: list[str] = field(default_factory=list)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A report that an earlier release pickled lacks the newer fields."""
        vars(self).update(vars(Report()) | state)

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def warnings(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "warning"]

    @property
    def ok(self) -> bool:
        """Whether there is no error. There may be warnings."""
        return not self.errors

    @property
    def trusted(self) -> int:
        return self.trusted_ops.total()

    @property
    def approximated(self) -> int:
        return self.approximated_ops.total()

    @property
    def why_incomplete(self) -> str:
        """Why the code cannot be called clean even if it has no finding, or nothing."""
        return self.failure or ("" if self.checked or self.trusted or self.findings else _NO_OPS)

    def render(self, format: str = "text") -> str:
        """As `dtypec check --format` prints it: "text", "json", "sarif" or "github".

        "color" is the text for a terminal.
        """
        if format not in _FORMATS:
            raise ValueError(f"the format must be one of {', '.join(_FORMATS)}, not {format!r}")
        report = to_library(self.findings, self.library_warnings)
        if self.why_incomplete:
            report.add_failure(self.why_incomplete)
        text = report.render(_FORMATS[format])
        if format not in ("text", "color"):
            return text
        return (f"{text}\n" if text else "") + "".join(f"{line}\n" for line in self._summary())

    def __str__(self) -> str:
        return self.render().removesuffix("\n")

    def _summary(self) -> Iterable[str]:
        counts = [_count(len(self.errors), "error"), _count(len(self.warnings), "warning")]
        counts += [f"{len(self.library_warnings)} in libraries"] if self.library_warnings else []
        counts += [f"{self.ignored} ignored"] if self.ignored else []
        return self._coverage(f"{', '.join(counts)}. ")

    def _coverage(self, counts: str = "") -> Iterable[str]:
        """The command prints these lines without `counts`, since its options change those."""
        for guess in self.guesses:
            if not guess.from_example:
                yield f"{guess.location}: guess: {guess.message}"
        trusted = f" ({_list(self.trusted_ops)})" if self.trusted else ""
        similar = f"{self.approximated} as a similar op: {_list(self.approximated_ops)}"
        checked = f"{_count(self.checked, 'op')} checked" + (
            f" ({similar})" if self.approximated else ""
        )
        yield f"{counts}{checked}, {self.trusted} taken on trust{trusted}."
        if self.progress:
            yield str(self.progress)
        elif not self.checked and not self.trusted:
            yield _NO_OPS
        if self.unused_signatures:
            yield f"Signatures that matched no call: {_list(self.unused_signatures)}."
        if self.untested:
            yield self.untested
        followed = sum(guess.from_example for guess in self.guesses)
        if followed:
            yield f"The example's values chose the path at {_count(followed, 'place')}."


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _list(words: Iterable[str]) -> str:
    listed = list(dict.fromkeys(words))
    rest = len(listed) - _MAX_LISTED
    return ", ".join(listed[:_MAX_LISTED]) + (f" and {rest} more" if rest > 0 else "")
