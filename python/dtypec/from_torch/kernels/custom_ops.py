"""Calls of `torch.ops.namespace.op`, whether it was defined in Python or by a compiled library.

An op that has a signature is held to that. Any other is tried first (trials.py), and is then taken
on trust. Its results have the shapes that its fake kernel gives.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import torch

from ... import evaluation, language
from .. import autocast, signatures
from ..complaints import complain
from ..execution import Invocation
from ..handlers.tensors import convert
from ..nesting import mapped, tensors_in
from ..table import RULES, torch_dtype
from . import dispatcher, trials, trust

if TYPE_CHECKING:
    from ..mode import Mode

_PYTORCHS_OWN = frozenset(
    """prim prims profiler quantized _quantized quantization mkldnn mkl onednn inductor c10d fsdp
    _c10d_functional _c10d_functional_autograd c10d_functional _dtensor symm_mem streams""".split()
)


def is_custom(name: str) -> bool:
    namespace, separator, _ = name.partition("::")
    return bool(separator) and namespace not in _PYTORCHS_OWN and name not in RULES


def call(mode: Mode, name: str, function: Any, args: Any, kwargs: Any) -> Any:
    args, kwargs = mapped(mode.tracer.fake, (args, kwargs))
    op = dispatcher.overload_of(function, args, kwargs)
    definition = dispatcher.definition_of(op)
    needs_gradient = torch.is_grad_enabled() and any(x.requires_grad for x in tensors_in(args))
    has_lists = any(tensors_in(x) for x in args if isinstance(x, list | tuple))
    has_formula = definition and definition._backward_fn
    if not needs_gradient or not has_formula or has_lists or "[]" in str(op._schema.returns):
        return _forward(mode, name, op, args, kwargs)
    return _with_own_backward(mode, name, op, args, kwargs)


def _with_own_backward(mode: Mode, name: str, op: Any, args: Any, kwargs: Any) -> Any:
    """The formula that was given to `register_autograd` is traced, as a Function's is."""
    definition = dispatcher.definition_of(op)
    args, kwargs = _autocast(
        mode, op, *torch._library.utils.fill_defaults(op._schema, args, kwargs)
    )
    keywords = {"keyword_only_inputs": kwargs} if kwargs else {}

    class Formula(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *inputs: Any) -> Any:
            output = op(*inputs, **kwargs)
            if definition._setup_context_fn:
                definition._setup_context_fn(ctx=ctx, inputs=inputs, output=output, **keywords)
            return output

        @staticmethod
        def backward(ctx: Any, *incoming: Any) -> Any:
            result = definition._backward_fn(ctx, *incoming)
            gradients = result if isinstance(result, tuple) else (result,)
            return (*gradients, *[None] * len(args))[: len(args)]

    with mode:
        return Formula.apply(*args)


def _forward(mode: Mode, name: str, op: Any, args: Any, kwargs: Any) -> Any:
    tracer = mode.tracer
    rows = mode.kernels.rows_for(name)
    is_signed = bool(rows) or signatures.exists(tracer.trace, name)
    if rows:
        args, kwargs = _autocast(mode, op, args, kwargs)
    elif not is_signed:
        args, kwargs = _try(mode, name, op, args, kwargs)

    has_fake = dispatcher.has_fake_kernel(op)
    kernel = None if has_fake else dispatcher.python_kernel(op)
    if is_signed and (kernel or not op._schema.returns):
        mode.kernels.check(name, rows, args, kwargs)
    if kernel:
        with mode.from_the_top(), mode:
            return kernel(*args, **kwargs)
    if not op._schema.returns:
        operands, written = tensors_in((args, kwargs)), _written(op, args, kwargs)
        return trust.record(tracer, name, operands, written, is_counted=not is_signed)
    function = op
    if not has_fake and not dispatcher.runs_on_cpu(op):
        function = functools.partial(_made_up_results, op)
        tracer.guess(f"{name} is not run; its result is taken to be like its first tensor")
    first = len(tracer.trace.statements)
    result = tracer.apply(Invocation(name, function, args, kwargs, None, None, rows))
    if rows:
        mode.kernels.note_if_unfit(name, first)
    return result


def _by_name(op: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    return dict(zip((each.name for each in op._schema.arguments), args, strict=False), **kwargs)


def _written(op: Any, args: Any, kwargs: Any) -> list[Any]:
    given = _by_name(op, args, kwargs)
    names = [x.name for x in op._schema.arguments if x.alias_info and x.alias_info.is_write]
    return tensors_in([given.get(name) for name in names])


def _cast(mode: Mode, operands: Any, dtypes: Any) -> Any:
    remaining = iter(dtypes)

    def cast(meta: Any) -> Any:
        dtype = next(remaining)
        return meta if dtype == meta.dtype else mode.tracer.fake(convert(mode, meta, dtype))

    return mapped(cast, operands)


def _autocast(mode: Mode, op: Any, args: Any, kwargs: Any) -> Any:
    return _cast(mode, (args, kwargs), dispatcher.dtypes_after_autocast(op, args, kwargs))


def _try(mode: Mode, name: str, op: Any, args: Any, kwargs: Any) -> Any:
    """The arguments to go on with. If the op refuses these, they are those that it would take."""
    tracer = mode.tracer
    operands = tensors_in((args, kwargs))
    dtypes = tuple(dispatcher.dtypes_after_autocast(op, args, kwargs))
    options = tuple(x for x in (*args, *kwargs.values()) if isinstance(x, bool | str | torch.dtype))
    key = op, dtypes, options, autocast.current()
    known = mode.kernels.refusals
    if operands and key not in known:
        prevailing = autocast.current() or torch_dtype(
            evaluation.of(tracer.trace).model_dtype or "f32"
        )
        known[key] = trials.find_refusal(mode, op, args, kwargs, dtypes, prevailing)
    refusal = known.get(key)
    if not refusal:
        return args, kwargs

    roles = [role for role, x in _by_name(op, args, kwargs).items() for _ in tensors_in(x)]
    changes = [i for i, dtype in enumerate(refusal.dtypes) if dtype != dtypes[i]]
    wanted = refusal.dtypes[changes[0]]
    alike = [i for i, meta in enumerate(operands) if meta.dtype == wanted][:1]
    values: dict[str, Any] = {}
    for index in (*changes, *alike):
        values.setdefault(roles[index], operands[index])
    complain(
        tracer,
        name,
        "unsupported-dtype",
        values,
        wanted=language.dtype_name(wanted),
        framework_message=refusal.message,
    )
    return _cast(mode, (args, kwargs), refusal.dtypes)


def _made_up_results(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    operands = tensors_in((args, kwargs))

    def made_up(kind: str) -> Any:
        if "Tensor" not in kind:
            return {"int": 0, "float": 0.0, "bool": False}.get(kind)
        meta = torch.empty_like(operands[0]) if operands else torch.empty(0, device="meta")
        return [meta] if kind.startswith("List") else meta

    results = tuple(made_up(str(each.type)) for each in op._schema.returns)
    return results[0] if len(results) == 1 else results
