"""The functions that users call."""

from __future__ import annotations

import functools
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, Protocol

from . import (
    cards,
    evaluation,
    exporting,
    foreign,
    frameworks,
    tensor_file,
    unsupported,
    user_signatures,
    writer,
)
from .dims import Dims
from .errors import DtypecError, TraceError
from .isolation.turns import one_at_a_time
from .language import dtype_name
from .options import Configuration, Job, Route
from .report import Report
from .reporting import WarningOptions, make_report
from .trace import Trace
from .unsupported import Unsupported
from .user_signatures import Source

_NOT_GIVEN: Any = object()
_DEVICES = re.compile(r"True|False|cpu|cuda(:\d+)?|[-\d, ()\[\]]+")


class Importer(Protocol):
    def trace(self, job: Job) -> list[Trace]:
        """One trace for each rank. It holds the exception, if the code raised one."""

    def has_values(self, tensor: Any) -> bool: ...

    def bytes_of(self, tensor: Any) -> bytes: ...


@dataclass(frozen=True)
class Export:
    """The files that `export` wrote. There is none of tensors that have no values."""

    model: Path
    weights: Path | None
    inputs: Path | None
    report: Report
    # The model runs only if this is empty.
    unsupported: tuple[Unsupported, ...] = ()


def check(
    function: Callable[..., Any],
    /,
    *args: Any,
    dtypes: Sequence[Any] = (),
    autocast: Any = None,
    configurations: Mapping[str, Configuration] | None = None,
    world_size: int | None = None,
    axes: Mapping[str, int] | None = None,
    gpu: str | None = _NOT_GIVEN,
    signatures: Source | Sequence[Source] = _NOT_GIVEN,
    silence: Sequence[str] = _NOT_GIVEN,
    warnings_as_errors: bool = _NOT_GIVEN,
    **kwargs: Any,
) -> Report:
    """Traces `function(*args, **kwargs)`, which is PyTorch or JAX code, and checks its dtypes.

    `dtypes` checks the model in each of these, with the arguments as they are. `autocast` puts the
    call under CUDA autocast to that dtype. `configurations` names any other ways to run it.
    `world_size` traces once for each rank of torch.distributed, and `axes` gives the sizes of
    JAX's named axes. `gpu` names the card that PyTorch sees, such as "T4". `signatures` has those
    of your own kernels, as text or as paths. `silence` drops the warnings with these codes, and
    `warnings_as_errors` makes errors of the rest. A function that has a parameter with one of those
    last four names is given that argument instead.
    Raises TraceError if the code itself raises.
    """
    if world_size is not None and world_size < 1:
        raise ValueError(f"world_size must be at least 1, not {world_size}")
    own: dict[str, Any] = {"gpu": gpu, "signatures": signatures}
    own |= {"silence": silence, "warnings_as_errors": warnings_as_errors}
    own = {name: value for name, value in own.items() if value is not _NOT_GIVEN}
    kwargs |= {name: own.pop(name) for name in own.keys() & frameworks.keyword_names(function)}
    if _DEVICES.fullmatch(str(own.get("gpu"))):  # no card, so for a function that takes **kwargs
        kwargs["gpu"] = own.pop("gpu")
    gpu = own.pop("gpu", None) or cards.DEFAULT
    cards.find(gpu)
    rows = user_signatures.read(own.pop("signatures", ()))
    options = WarningOptions(**own)
    named = {dtype_name(dtype) or str(dtype): Configuration(dtype) for dtype in dtypes}
    named |= configurations or {}
    job = Job(
        function, args, kwargs, world_size=world_size, axes=axes or {}, gpu=gpu, signatures=rows
    )
    with one_at_a_time():
        importer = _importer_for(job)
        traces = {}
        for name, chosen in (named or {"": Configuration()}).items():
            configured = replace(
                job,
                name=name,
                args=args if chosen.args is None else chosen.args,
                kwargs={**kwargs, **chosen.kwargs},
                configuration=replace(chosen, autocast=chosen.autocast or autocast),
            )
            traces[name] = importer.trace(configured)
    return _report(job, traces, options)


def assert_clean(
    function: Callable[..., Any], /, *args: Any, allow_warnings: bool = False, **kwargs: Any
) -> Report:
    """As `check`, but raises AssertionError with the report on any finding, or on no op at all."""
    __tracebackhide__ = True
    report = check(function, *args, **kwargs)
    if report.errors or (report.warnings and not allow_warnings):
        raise AssertionError(f"dtypec found faults:\n{report}")
    if not report.checked and not report.trusted:
        raise AssertionError(f"dtypec saw nothing to check:\n{report}")
    return report


def module_dtypes(
    function: Callable[..., Any], /, *args: Any, autocast: Any = None, **kwargs: Any
) -> list[tuple[str, list[str]]]:
    """Each PyTorch module's path, as its call returns, with the inferred dtypes of its result."""
    job = Job(function, args, kwargs, Configuration(autocast=autocast))
    with one_at_a_time():
        traces = _importer_for(job).trace(job)
    if traces[0].exception:
        _report(job, {"": traces})
    evaluator = evaluation.of(traces[0])
    evaluator.finish()
    return [
        (path, list(map(evaluator.dtype_of, terms))) for path, terms in traces[0].module_outputs
    ]


def export(
    function: Callable[..., Any],
    args: Sequence[Any],
    path: str | os.PathLike[str],
    kwargs: Mapping[str, Any] | None = None,
    *,
    autocast: Any = None,
    world_size: int | None = None,
    tensors: bool = True,
    dynamic_shapes: Any = None,
) -> Export:
    """Writes the call as a model file, or as a graph if the path ends in .dtg.

    It is for the arguments' shapes, but for the axes that `dynamic_shapes` names, as in
    torch.export or with strings: {"ids": {0: "batch"}}. Buffers that the call writes become states.
    A run fails, at the Python line, if its inputs would have made the code decide otherwise.
    With `tensors`, NAME.weights.safetensors and NAME.inputs.safetensors are written beside NAME.c.
    The first has every tensor that the model reads, also those that no state dict holds.
    """
    if not isinstance(args, tuple | list):
        raise TypeError(f"args must be a tuple of arguments, not {type(args).__name__}")
    job = Job(function, args, kwargs or {}, Configuration(autocast=autocast), world_size)
    model = Path(path)
    is_graph = model.suffix == ".dtg"
    with one_at_a_time():
        importer = _importer_for(job)
        dims = None if dynamic_shapes is None else Dims(job, dynamic_shapes)
        trace_job = _symbolic(job, dims) if dims else importer.trace
        traces, route = exporting.follow(
            importer.trace, job, Route(declares_unused_inputs=is_graph)
        )
        report = _report(job, {"": traces})
        if report.errors and (is_graph or dims):
            raise TraceError(f"the model has errors, so it cannot be exported:\n{report}", report)
        if dims:
            traces, route = exporting.follow(trace_job, job, route)
            _require_finished(traces[0], report)
        traces = exporting.explore(trace_job, job, route, traces)
    if dims:
        exporting.require_example_to_run(traces[0], dims)

    def save(kind: str, named: dict[str, Any]) -> Path | None:
        if not tensors or not all(map(importer.has_values, named.values())):
            return None
        beside = model.with_suffix(f".{kind}.safetensors")
        with _replacing(beside) as file:
            tensor_file.write(file, named, importer.bytes_of)
        return beside

    with _replacing(model) as file:
        file.write(exporting.serialize(traces) if is_graph else _source_of(function, traces))
    weights = save("weights", traces[0].parameters)
    inputs = save("inputs", traces[0].inputs)
    return Export(model, weights, inputs, report, unsupported.find(traces))


def _source_of(function: Callable[..., Any], traces: list[Trace]) -> bytes:
    title = getattr(function, "__qualname__", type(function).__name__)
    heading = [f"{title}, as traced by dtypec."]
    asserted = dict.fromkeys(
        each.location for trace in traces for each in trace.statements if each.op == "assert"
    )
    if asserted:
        heading += ["", "A run fails unless its inputs take the same path at:"]
        heading += [f"  {location}" for location in asserted]
    return writer.write(traces, "forward", heading).encode()


def _symbolic(job: Job, dims: Dims) -> exporting.TraceJob:
    if job.world_size:
        raise DtypecError("dynamic_shapes is only for code that runs on one rank")
    if frameworks.is_jax(job):
        from . import from_jax

        return functools.partial(from_jax.trace, dims=dims)
    from .from_torch import symbolic

    return functools.partial(symbolic.trace, dims=dims)


def _require_finished(trace: Trace, report: Report) -> None:
    if trace.exception:
        message = f"tracing with dynamic shapes stopped{_place_of(trace.exception)}: "
        message += f"{type(trace.exception).__name__}: {trace.exception}"
        raise TraceError(message, report) from trace.exception


def _place_of(exception: Exception) -> str:
    frames = traceback.extract_tb(exception.__traceback__)
    outside = [frame for frame in frames if not frameworks.is_internal(frame.filename)]
    return f" at {outside[-1].filename}:{outside[-1].lineno}" if outside else ""


def _importer_for(job: Job) -> Importer:
    if not callable(job.function):
        raise TypeError(f"a module or function is needed, not {type(job.function).__name__}")
    foreign.refuse(job)
    if "torch" not in sys.modules and "jax" not in sys.modules:
        raise DtypecError("there is nothing to trace: neither torch nor jax has been imported")
    if frameworks.is_jax(job):
        from . import from_jax

        return from_jax
    from .from_torch import tracing

    return tracing


def _report(
    job: Job, configurations: Mapping[str, list[Trace]], options: WarningOptions | None = None
) -> Report:
    report = make_report(job, [x for traces in configurations.values() for x in traces], options)
    for name, traces in configurations.items():
        for rank, trace in enumerate(traces):
            if not report.errors and not report.ignored:
                trace.exception = trace.exception or trace.suppressed
            if not trace.exception:
                continue
            where = _place_of(trace.exception)
            where += f" in configuration {name}" if name else ""
            where += f" on rank {rank}" if len(traces) > 1 else ""
            message = f"tracing stopped{where}: {type(trace.exception).__name__}: {trace.exception}"
            report.failure = message
            if trace.is_exception_explained and report.errors:
                continue
            if report.findings or report.guesses or report.untested:
                message += f"\n\nUp to there:\n{report}"
            raise TraceError(message, report) from trace.exception
    return report


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """The file is written whole or not at all."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
