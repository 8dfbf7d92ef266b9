"""Traces an export whose sizes are known only at run time.

The tracer proper works on meta tensors, whose sizes are numbers. This one has PyTorch's fake
tensors follow each size as a formula, and gives a Trace of the same kind.

    symbols.py     answers the questions that are asked about sizes, and asserts the answers
    substitutes.py stands in for Python's `len` and the like, which would fix a size
    recorder.py    sees each ATen op, and records it by way of ops.py and speller.py
    kernels.py     finds the shapes of its results
    aliases.py     follows writes through views
    reading.py     answers questions about values, from example.py
    control.py     torch.cond and torch.while_loop
"""

from __future__ import annotations

import warnings
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._export.non_strict_utils import _NonStrictTorchFunctionHandler
from torch._export.utils import _compiling_state_context
from torch._subclasses.fake_tensor import DynamicOutputShapeException, FakeTensor
from torch.fx.experimental import _config as symbolic_config

from ... import isolation, versions
from ...dims import Dims
from ...errors import DtypecError
from ...isolation.process import purge_caches
from ...options import Job, Route
from ...patches import Patches
from ...trace import Trace
from .. import environment, saving, settings
from ..inventory import Inventory
from ..states import States, named_outputs
from ..tracing import with_distinct_arguments
from . import control, substitutes
from .recorder import Recorder
from .symbols import FixedSizeError, RetraceError


def trace(job: Job, dims: Dims) -> list[Trace]:
    route = job.route or Route()
    while True:
        recorded = _trace_once(with_distinct_arguments(job), route, dims)
        if route.answers or not isinstance(recorded.exception, RetraceError | FixedSizeError):
            return [recorded]
        if isinstance(recorded.exception, FixedSizeError):
            raise recorded.exception


def _trace_once(job: Job, route: Route, dims: Dims) -> Trace:
    roots, trace = [job.function, *job.args, *job.kwargs.values()], Trace(versions.torch_rules())
    with (
        Patches() as afterwards,
        isolation.preserved(roots, _is_fake, job.records) as snapshot,
        Patches() as patches,
    ):
        afterwards.callback(purge_caches, trace, snapshot)
        settings.preserve(patches)
        inventory = Inventory(snapshot, job.configuration)
        inventory.take(job.function, job.args, job.kwargs)
        trace.inventory, trace.modules = inventory.tensors, inventory.paths
        states = States(trace, job, route.states)
        states.install(patches)
        _make_symbolic(patches, job)
        recorder = Recorder(trace, inventory, route, dims, states)
        _follow_modules(patches, recorder)
        substitutes.replace_builtins(patches, job.function)
        control.install(patches, recorder)
        try:
            for entry in inventory.entries.values():
                if entry.is_input:
                    recorder.fake(entry.tensor)
            with (
                isolation.sandboxed(snapshot, saving.HOOKS, trace, recorder.entry),
                recorder.fake_mode,
                recorder,
                _NonStrictTorchFunctionHandler(),
                substitutes.Substitution(recorder),
            ):
                result = recorder.enter(job.function, job.args, job.kwargs)
            for name, tensor in named_outputs(result, states):
                trace.output(name, recorder.term(tensor), (recorder.entry,))
            states.finish(recorder.declared, recorder.term, (recorder.entry,))
        except Exception as error:  # noqa: BLE001 - it is the user's, and is raised again later
            trace.exception = _explained(error, dims)
        trace.exception = recorder.symbols.interruption or trace.exception
    return trace


def _is_fake(value: Any) -> bool:
    return issubclass(type(value), FakeTensor | torch.SymInt)


def _explained(error: Exception, dims: Dims) -> Exception:
    stretched = [x.name for x in dims.roots.values() if x.same_as is None and x.hint != x.example]
    if isinstance(error, DynamicOutputShapeException):
        reason = f"the shape that {error.func} gives depends on values, so it needs fixed shapes"
    elif stretched:
        reason = f"{error} (traced with {' and '.join(stretched)} at 2: does the model need 1?)"
    else:
        return error
    return DtypecError(reason).with_traceback(error.__traceback__)


def _make_symbolic(patches: Patches, job: Job) -> None:
    """Libraries are told that this is torch.export, since they then avoid reading values."""
    patches.callback(torch.set_rng_state, torch.get_rng_state())
    patches.enter_context(warnings.catch_warnings())
    warnings.filterwarnings("ignore", module=r"torch\.|dtypec\.")
    patches.enter_context(torch.compiler.set_stance("force_eager"))
    patches.enter_context(symbolic_config.patch(backed_size_oblivious=True))
    patches.enter_context(_compiling_state_context())
    patches.enter_context(enable_python_dispatcher())
    patches.enter_context(torch.inference_mode())
    if job.configuration.autocast:
        patches.enter_context(torch.autocast("cpu", job.configuration.autocast))
    substitutes.install(patches)
    environment.collect_less_often(patches)
    environment.see_through_scripts(patches)


def _follow_modules(patches: Patches, recorder: Recorder) -> None:
    call, paths = torch.nn.Module._call_impl, recorder.inventory.paths

    def call_in_scope(module: Any, /, *args: Any, **kwargs: Any) -> Any:
        substitutes.replace_builtins(patches, type(module))
        outer, path = recorder.scope, paths.get(id(module))
        recorder.scope += (path,) if path else ()
        try:
            return call(module, *args, **kwargs)
        finally:
            recorder.scope = outer

    patches.attribute(torch.nn.Module, "_call_impl", call_in_scope)
