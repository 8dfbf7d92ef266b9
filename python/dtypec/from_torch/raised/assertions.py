"""An `assert` or `raise` that tests dtypes, in PyTorch's Python, a library or the user's code.

A waived test is let pass by answering its reads of `.dtype` with a dtype that it accepts. Nothing
else is changed, so the ops that follow see the tensors as they are.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any

import torch

from ... import expressions, frameworks, source
from ...language import dtype_name
from ...patches import Patches
from ...source import Location, Stack
from ...trace import Remark
from ..complaints import complain
from ..guesses import Waiver
from ..mode import Mode
from . import preconditions, tracebacks
from .preconditions import Precondition, Subject, Verdict

if TYPE_CHECKING:
    from ..tracer import Tracer

# How many calls may lie between a test and the `raise`: `torch._check` takes two.
_MAX_DEPTH = 3
_ASSERTION, _CALL = "assertion", "call"  # kinds of waiver


def explain(tracer: Tracer, error: BaseException) -> bool:
    """Reports it at once, in case the waiver does not get the code past it."""
    places = [x for x in tracebacks.places(error) if not x[1].file.startswith(source.PACKAGE)]
    for depth, (frame, place) in enumerate(places[:_MAX_DEPTH]):
        for kind in (_CALL,) if depth else (_ASSERTION, _CALL):
            precondition = preconditions.at(place, is_call=kind == _CALL)
            if not precondition or _rests_on_a_guess(tracer, precondition, place):
                continue
            caller = places[depth + 1 : depth + 2]
            verdict = _judge(tracer, precondition, frame) or next(
                _judge_arguments(tracer, precondition, frame, caller), None
            )
            if verdict:
                waiver = Waiver(kind, place, _first_line(error))
                _report(tracer, waiver, verdict, frame, tracebacks.stack_of(tracer, error))
                tracer.guesser.sites.append(waiver)
                return True
    return False


def _rests_on_a_guess(tracer: Tracer, precondition: Precondition, place: Location) -> bool:
    """As `assert x.dtype != f16 or x.max() < 1e4` does. The other answer is then tried first."""
    lines = precondition.lines
    return any(
        isinstance(site, Location) and site.file == place.file and site.line in lines
        for site in set(tracer.guesser.sites) - tracer.guesser.reversed
    )


def _first_line(error: BaseException) -> str:
    text = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _judge(tracer: Tracer, precondition: Precondition, frame: FrameType) -> Verdict | None:
    variables = preconditions.variables_of(frame)
    with torch._C.DisableTorchFunction():
        return preconditions.judge(precondition, variables, lambda x: tracer.fake(x).dtype)


def _judge_arguments(
    tracer: Tracer,
    precondition: Precondition,
    frame: FrameType,
    callers: Sequence[tuple[FrameType, Location]],
) -> Iterator[Verdict]:
    """For a test of a plain dtype, which the caller took from a tensor: `check(x.dtype)`."""
    for caller, place in callers:
        line = expressions.read(place)
        for node, text in line.operands if line else ():
            if not isinstance(node, ast.Attribute) or node.attr != "dtype":
                continue
            tensor = expressions.value_of(node.value, preconditions.variables_of(caller))
            if not isinstance(tensor, torch.Tensor):
                continue
            dtype, holder = tracer.fake(tensor).dtype, text.removesuffix(".dtype") or "tensor"
            variables = dict(preconditions.variables_of(frame))
            read = ast.Attribute(ast.Name(holder), "dtype")
            aliases = {name: read for name, value in frame.f_locals.items() if value is dtype}
            verdict = preconditions.judge(
                Precondition(precondition.test, {**precondition.definitions, **aliases}),
                variables | {holder: tensor},
                lambda x: tracer.fake(x).dtype,
            )
            if verdict:
                yield verdict


def _report(
    tracer: Tracer, waiver: Waiver, verdict: Verdict, frame: FrameType, stack: Stack
) -> None:
    subjects = [*verdict.culprits, *([verdict.like] if verdict.like else [])]
    values = {_role(subject): subject.tensor for subject in subjects}
    details: dict[str, Any] = {"accepted": tuple(map(dtype_name, verdict.accepted))}
    if frameworks.is_internal(waiver.location.file):
        details["framework_message"] = waiver.message
    else:
        details["notes"] = (Remark("related", (waiver.location,), f"raises {waiver.message}"),)
    code = "operand-mismatch" if verdict.like else "unsupported-dtype"
    with torch._C.DisableTorchFunction():
        complain(tracer, _name_of(frame), code, values, stack=stack, **details)
    tracer.trace.is_exception_explained = True


def _name_of(frame: FrameType) -> str:
    """The module or the public function that a private helper tests for."""
    while frame.f_code.co_name[0] == "_" and frame.f_code.co_name[-1] != "_" and frame.f_back:
        frame = frame.f_back
    owner = frame.f_locals.get("self")
    return type(owner).__name__ if isinstance(owner, torch.nn.Module) else frame.f_code.co_name


def _role(subject: Subject) -> str:
    is_weight = isinstance(subject.tensor, torch.nn.Parameter) and not subject.text.isidentifier()
    return "weight" if is_weight else subject.text


def install(patches: Patches, tracer: Tracer, waivers: Sequence[Waiver]) -> None:
    by_line: dict[tuple[str, int], tuple[Waiver, Precondition]] = {}
    for waiver in waivers:
        if waiver.kind not in (_ASSERTION, _CALL):
            continue
        if found := preconditions.at(waiver.location, is_call=waiver.kind == _CALL):
            by_line |= {(waiver.location.file, line): (waiver, found) for line in found.lines}
    if not by_line:
        return
    dispatch = Mode.__torch_function__

    def answer(mode: Mode, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = dispatch(mode, function, types, args, kwargs)
        frame = sys._getframe(1)
        while frame.f_back and frame.f_code.co_name == "<genexpr>":
            frame = frame.f_back
        waived = by_line.get((frame.f_code.co_filename, frame.f_lineno))
        question = _question(function) if waived else ""
        dtype = _pass(tracer, *waived, frame, args[0]) if waived and question else None
        if dtype is None:
            return result
        return dtype if question == "dtype" else getattr(dtype, question)

    patches.attribute(Mode, "__torch_function__", answer)


def _question(function: Any) -> str:
    """ "dtype", the name of a predicate on it, or nothing if the call asks something else."""
    asked = function.__self__ if function.__name__ == "__get__" else function
    name: str = getattr(asked, "__name__", "")
    return name if name in ("dtype", "is_floating_point", "is_complex") else ""


def _pass(
    tracer: Tracer, waiver: Waiver, precondition: Precondition, frame: FrameType, tensor: Any
) -> Any:
    """The dtype that the tensor must claim to have, or None if its own will do."""
    verdict = _judge(tracer, precondition, frame)
    if not verdict or all(tensor is not culprit.tensor for culprit in verdict.culprits):
        return None
    last, stack = tracer.trace.statements[-1], _statement_of(tracer, waiver, frame)
    if not last.complaint or last.stack != stack:  # one test may read several dtypes
        _report(tracer, waiver, verdict, frame, stack)
    return verdict.accepted[0]


def _statement_of(tracer: Tracer, waiver: Waiver, frame: FrameType) -> Stack:
    """The stack as the exception had it: at the `raise`, and not at the read."""
    frames = tracer.frames()
    if frame not in frames:
        return tracer.stack()
    return waiver.location, *map(source.locate_frame, frames[frames.index(frame) + 1 :])
