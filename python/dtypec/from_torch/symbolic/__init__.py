"""Traces an export whose sizes are known only at run time.

The tracer proper works on meta tensors, whose sizes are numbers. This one has PyTorch's fake
tensors follow each size as a formula, and gives a Trace of the same kind.

    dims.py        reads `dynamic_shapes`
    symbols.py     answers the questions that are asked about sizes, and asserts the answers
    recorder.py    sees each ATen op, and records it by way of ops.py and speller.py
    kernels.py     finds the shapes of its results
    aliases.py     follows writes through views
    reading.py     answers questions about values, from example.py
    control.py     torch.cond and torch.while_loop
"""

from __future__ import annotations

import builtins
import functools
import sys
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._export.non_strict_utils import _NonStrictTorchFunctionHandler
from torch._export.utils import _compiling_state_context
from torch._subclasses.fake_tensor import DynamicOutputShapeException, FakeTensor
from torch.fx.experimental import _config as symbolic_config

from ... import frameworks, isolation, versions
from ...errors import DtypecError
from ...options import Job, Route
from ...patches import Patches
from ...trace import Trace
from .. import environment, saving, settings
from ..inventory import Inventory
from ..nesting import mapped
from ..states import States, named_outputs
from ..tracing import with_distinct_arguments
from . import control
from .dims import Dims
from .recorder import Recorder
from .symbols import Asker, FixedSizeError, RetraceError


def tracer(job: Job, dynamic_shapes: Any) -> Callable[[Job], list[Trace]]:
    """What traces this call, on any route. Raises at once if `dynamic_shapes` does not fit it."""
    dims = Dims(job, dynamic_shapes)

    def trace(routed: Job) -> list[Trace]:
        route = routed.route or Route()
        while True:
            recorded = _trace_once(with_distinct_arguments(routed), route, dims)
            if route.answers or not isinstance(recorded.exception, RetraceError | FixedSizeError):
                return [recorded]
            if isinstance(recorded.exception, FixedSizeError):
                raise recorded.exception

    return trace


def _trace_once(job: Job, route: Route, dims: Dims) -> Trace:
    roots, trace = [job.function, *job.args, *job.kwargs.values()], Trace(versions.torch_rules())
    with isolation.preserved(roots, _is_fake, job.records) as snapshot, Patches() as patches:
        settings.preserve(patches)
        inventory = Inventory(snapshot, job.configuration)
        inventory.take(job.function, job.args, job.kwargs)
        trace.inventory, trace.modules = inventory.tensors, inventory.paths
        states = States(trace, job, route.states)
        states.install(patches)
        _make_symbolic(patches, job)
        recorder = Recorder(trace, inventory, route, dims, states)
        _follow_modules(patches, recorder)
        _keep_sizes_symbolic(patches, job.function)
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
                _Substitution(recorder),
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
    patches.enter_context(symbolic_config.patch(backed_size_oblivious=True))  # type: ignore[attr-defined]
    patches.enter_context(_compiling_state_context())
    patches.enter_context(enable_python_dispatcher())
    patches.enter_context(torch.inference_mode())
    if job.configuration.autocast:
        patches.enter_context(torch.autocast("cpu", job.configuration.autocast))
    attend = functools.partial(_attend, torch.nn.functional.scaled_dot_product_attention)
    patches.attribute(torch.nn.functional, "scaled_dot_product_attention", attend)
    environment.collect_less_often(patches)
    environment.see_through_scripts(patches)


def _follow_modules(patches: Patches, recorder: Recorder) -> None:
    call, paths = torch.nn.Module._call_impl, recorder.inventory.paths

    def call_in_scope(module: Any, /, *args: Any, **kwargs: Any) -> Any:
        _keep_sizes_symbolic(patches, type(module))
        outer, path = recorder.scope, paths.get(id(module))
        recorder.scope += (path,) if path else ()
        try:
            return call(module, *args, **kwargs)
        finally:
            recorder.scope = outer

    patches.attribute(torch.nn.Module, "_call_impl", call_in_scope)


def _keep_sizes_symbolic(patches: Patches, defined: Any) -> None:
    """Python's own `len` would fix a size, so the file that defines this gets another."""
    module = sys.modules.get(getattr(defined, "__module__", ""))
    if module and not frameworks.is_internal(getattr(module, "__file__", None) or ""):
        for name, function in _BUILTINS.items():
            if name not in vars(module):
                patches.attribute(module, name, function)


def _len(value: Any) -> Any:
    return value.shape[0] if isinstance(value, torch.Tensor) and value.dim() else len(value)


def _extreme(plain: Any, symbolic: Any) -> Any:
    def extreme(*args: Any, **kwargs: Any) -> Any:
        kinds = {type(each) for each in args}
        is_of_sizes = len(args) == 2 and torch.SymInt in kinds and kinds <= {int, torch.SymInt}
        return symbolic(*args) if is_of_sizes and not kwargs else plain(*args, **kwargs)

    return extreme


_BUILTINS = {
    "len": _len,
    "min": _extreme(builtins.min, torch.sym_min),
    "max": _extreme(builtins.max, torch.sym_max),
}


def _attend(attention: Any, /, *args: Any, **kwargs: Any) -> Any:
    """PyTorch takes only a plain bool, which `length > 1 and is_causal` need not be."""
    if "is_causal" in kwargs:
        kwargs["is_causal"] = bool(kwargs["is_causal"])
    return attention(*args, **kwargs)


class _Substitution(torch.overrides.TorchFunctionMode):
    """Gives PyTorch a fake for each tensor of the caller's, which is itself never touched."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self.recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = mapped(self.recorder.fake, (args, kwargs or {}))
        if func == torch.Tensor.data.__set__:  # type: ignore[attr-defined]
            func = torch.Tensor.copy_
        with self.recorder.symbols.asked_by(Asker.OP):
            return func(*args, **kwargs)
