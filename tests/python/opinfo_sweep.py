"""Runs the samples of PyTorch's operator database (OpInfo) on the back end of torch.compile.

    python tests/python/opinfo_sweep.py [--samples 3] [--dtypes f32,bf16] [--dynamic] [PATTERN]

Each sample is run eagerly, with its gradients, and traced. The graphs of many samples are joined
and compiled as one. A result must have eager's dtype, shape and values, and the strides that eager
or PyTorch's tracer gives it. The script also lists the ops whose 16-bit results are not eager's bit
for bit, and the ATen ops that were left to PyTorch. It needs `expecttest`, which OpInfo imports.

`--dynamo` gives each sample to torch.compile instead. That is several times slower, but includes
AOTAutograd's rewrites and our passes over its joint graph.
"""

import argparse
import itertools
import random
import re
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from compiled import Compiled, no_fallback, through_dynamo
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses import FakeTensorMode
from torch.fx import Graph, GraphModule
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from dtypec.aten.table import RULES, Cost
from dtypec.from_torch.table import torch_dtype
from dtypec.torch_compile.program import Program

DTYPES = ("f32", "bf16", "f16", "f64", "i64", "i32", "u8", "bool")
SAMPLES_READ, MOST_ELEMENTS, BATCH = 60, 20_000, 40
# A float's error may be this share of the largest element of its tensor.
TOLERANCES = {torch.float64: 1e-12, torch.float32: 2e-5, torch.float16: 2e-3, torch.bfloat16: 16e-3}
UNINITIALIZED = re.compile(r"empty|resize")


@dataclass
class Sample:
    op: str
    dtype: str
    text: str
    forward: Callable[..., list[Any]]
    function: Callable[..., list[Any]]  # from `tensors` to the results and gradients
    tensors: list[Any]
    expected: list[Any]


@dataclass
class Findings:
    samples: int = 0
    failures: list[str] = field(default_factory=list)
    left: Counter[str] = field(default_factory=Counter)
    # Of 16-bit results, by op and dtype:
    elements: Counter[str] = field(default_factory=Counter)
    differing: Counter[str] = field(default_factory=Counter)

    def fail(self, sample: Sample, what: str) -> None:
        self.failures.append(f"{sample.op} {sample.dtype} ({sample.text}): {what}")

    def note_left(self, compiled: Compiled) -> None:
        self.left.update(f"{op}: {why}" for op, why in compiled.reasons.items())


# ---- Samples


class OpsSeen(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.ops: set[Any] = set()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.ops.add(op)
        return op(*args, **kwargs or {})

    @property
    def are_worth_compiling(self) -> bool:
        """Whether the result can be repeated, and we have a kernel for a part of it."""
        tags = {tag for op in self.ops for tag in op.tags}
        rules = [RULES.get(op.__name__) or RULES.get(op.overloadpacket.__name__) for op in self.ops]
        has_kernel = any(rule and rule.cost is not Cost.VIEW for rule in rules)
        return has_kernel and torch.Tag.nondeterministic_seeded not in tags


def is_plain(x: Any) -> bool:
    return x.layout is torch.strided and not x.is_complex() and x.numel() <= MOST_ELEMENTS


def tensors_in(tree: Any) -> list[Any]:
    return [x for x in pytree.tree_leaves(tree) if torch.is_tensor(x)]


def summary(x: Any) -> str:
    return f"{list(x.shape)}{'' if x.is_contiguous() else x.stride()}"


def sample_of(op: Any, dtype: str, given: Any) -> Sample | None:
    """Its tensors are the op's, and then a gradient for each result that has one."""
    leaves, structure = pytree.tree_flatten((given.input, given.args, given.kwargs))
    inputs = tensors_in(leaves)

    def forward(*tensors: Any) -> list[Any]:
        remaining = iter(tensors)
        filled = [next(remaining) if torch.is_tensor(x) else x for x in leaves]
        first, args, kwargs = pytree.tree_unflatten(filled, structure)
        return tensors_in(op.op(first, *args, **kwargs))

    def function(*tensors: Any, forward: Any = forward) -> list[Any]:
        results, seeds = forward(*tensors[: len(inputs)]), tensors[len(inputs) :]
        if seeds:
            roots, wanted = ([x for x in each if x.requires_grad] for each in (results, tensors))
            results += tensors_in(torch.autograd.grad(roots, wanted, seeds, allow_unused=True))
        return results

    try:
        results = forward(*inputs)
        seeds = [torch.randn(x.shape).to(x.dtype) for x in results if x.requires_grad]
        versions = [x._version for x in inputs]
        with OpsSeen() as seen:
            expected = function(*inputs, *seeds)
    except Exception:  # noqa: BLE001  (eager refuses it)
        return None
    is_pure = versions == [x._version for x in inputs]
    if not (is_pure and seen.are_worth_compiling and all(map(is_plain, inputs + expected))):
        return None
    shown = pytree.tree_map_only(torch.Tensor, summary, (given.input, *given.args, given.kwargs))
    text = str(shown)[1:-1].replace("'", "")
    return Sample(name_of(op), dtype, text, forward, function, inputs + seeds, expected)


def name_of(op: Any) -> str:
    return f"{op.name}.{op.variant_test_name}".rstrip(".")


def samples_of(op: Any, dtype: str, count: int, seed: int) -> Iterator[Sample]:
    """A third of them have gaps between their elements."""
    own = torch_dtype(dtype)
    if own not in op.supported_dtypes("cpu") or UNINITIALIZED.search(op.name):
        return
    chooser = random.Random(f"{name_of(op)} {dtype} {seed}")
    torch.manual_seed(seed)
    has_gradient = op.supports_autograd and own in op.supported_backward_dtypes("cpu")
    every = op.sample_inputs("cpu", own, requires_grad=has_gradient and own.is_floating_point)
    read = list(itertools.islice(every, SAMPLES_READ))
    if op.name == "nn.functional.batch_norm":
        read = [x for x in read if x.input.ndim > 1]  # PyTorch reads a missing size, and may crash
    for given in chooser.sample(read, min(count, len(read))):
        tensors = tensors_in((given.input, given.args, given.kwargs))
        has_gaps = chooser.random() < 1 / 3 and all(map(is_plain, tensors))
        if sample := sample_of(op, dtype, given.noncontiguous() if has_gaps else given):
            yield sample


# ---- Compiling


def traced(sample: Sample, mode: FakeTensorMode) -> GraphModule | None:
    """Without writes, as AOTAutograd's graphs are. None if PyTorch cannot trace it."""
    kind = "symbolic" if mode.shape_env else "fake"
    try:
        leaves = [x.detach().requires_grad_(x.requires_grad) for x in sample.tensors]
        fakes = list(map(mode.from_tensor, leaves))
        with enable_python_dispatcher():
            module = make_fx(sample.function, tracing_mode=kind)(*fakes)
        if any(is_write(node.target) for node in module.graph.nodes):
            pure = torch.func.functionalize(module)
            module = make_fx(pure, tracing_mode=kind)(*(x.detach() for x in fakes))
    except Exception:  # noqa: BLE001
        return None
    return module


def is_write(target: Any) -> bool:
    return isinstance(target, torch._ops.OpOverload) and target._schema.is_mutable


def joined(modules: Sequence[GraphModule]) -> GraphModule:
    """It takes all their inputs, and returns all their results."""
    graph, constants, copies, results = Graph(), {}, {}, []
    for module in modules:
        copies |= {x: graph.node_copy(x) for x in module.graph.find_nodes(op="placeholder")}
    for number, node in enumerate(graph.nodes):
        node.target = f"input_{number}"
    for number, module in enumerate(modules):
        results += graph.graph_copy(module.graph, copies)
        for node in module.graph.find_nodes(op="get_attr"):
            copies[node].target = f"{node.target}_{number}"
            constants[copies[node].target] = getattr(module, node.target)
    graph.output(results)
    return GraphModule(constants, graph)


def run_batch(batch: Sequence[tuple[Sample, GraphModule]], findings: Findings) -> None:
    """If it raises, its halves are tried, to find the sample that is to blame."""
    try:
        with no_fallback(), torch.no_grad():
            program = Program(joined([module for _, module in batch]))
            results = iter(program.function([x.detach() for s, _ in batch for x in s.tensors]))
    except Exception as error:  # noqa: BLE001
        if len(batch) == 1:
            findings.fail(batch[0][0], f"{type(error).__name__}: {error}"[:300])
        else:
            run_batch(batch[: len(batch) // 2], findings)
            run_batch(batch[len(batch) // 2 :], findings)
        return
    findings.note_left(Compiled(None, [program]))
    for sample, module in batch:
        findings.samples += 1
        for index, node in enumerate(module.graph.output_node().args[0]):
            judge(sample, index, next(results), node.meta.get("val"), findings)


def run_through_dynamo(sample: Sample, dynamic: bool, findings: Findings) -> None:
    """The strides are not judged, since what PyTorch's tracer gives them is not seen here."""
    findings.samples += 1
    compiled = through_dynamo(sample.forward, dynamic=dynamic)
    try:
        with no_fallback():
            results = sample.function(*sample.tensors, forward=compiled)
    except Exception as error:  # noqa: BLE001
        findings.fail(sample, f"{type(error).__name__}: {error}"[:300])
        return
    findings.note_left(compiled)
    if len(results) != len(sample.expected):
        findings.fail(sample, f"it has {len(results)} results and gradients")
        return
    for index, result in enumerate(results):
        judge(sample, index, result.detach(), result, findings)


# ---- Comparing


def layout(x: Any) -> list[int]:
    return [int(step) for step, size in zip(x.stride(), x.shape, strict=True) if int(size) > 1]


def judge(sample: Sample, index: int, actual: Any, fake: Any, findings: Findings) -> None:
    wanted = sample.expected[index].detach()
    if (actual.dtype, actual.shape) != (wanted.dtype, wanted.shape):
        findings.fail(sample, f"result {index} is {actual.dtype} {list(actual.shape)}")
        return
    if wanted.numel() and layout(actual) != layout(wanted) and layout(actual) != layout(fake):
        findings.fail(sample, f"result {index} has strides {actual.stride()}")
    differs = (actual != wanted) & ~(actual.isnan() & wanted.isnan())
    if wanted.dtype in (torch.bfloat16, torch.float16):
        findings.elements[f"{sample.op} {sample.dtype}"] += wanted.numel()
        findings.differing[f"{sample.op} {sample.dtype}"] += int(differs.sum())
    if differs.any() and wanted.dtype in TOLERANCES:
        scale = max(1.0, float(wanted.double().nan_to_num(0, 0, 0).abs().max()))
        allowed = scale * max(
            TOLERANCES[wanted.dtype], TOLERANCES.get(torch_dtype(sample.dtype), 0)
        )
        differs &= ~((actual.double() - wanted.double()).abs() <= allowed)
    if differs.any():
        pair = f"{actual[differs][0].item()} for {wanted[differs][0].item()}"
        findings.fail(sample, f"result {index} has {int(differs.sum())} wrong, such as {pair}")


def sweep(
    ops: Iterable[Any],
    dtypes: Sequence[str],
    count: int,
    seed: int = 0,
    dynamic: bool = False,
    dynamo: bool = False,
) -> Findings:
    findings = Findings()
    samples = (x for op in ops for dtype in dtypes for x in samples_of(op, dtype, count, seed))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for sample in samples if dynamo else ():
            run_through_dynamo(sample, dynamic, findings)
        while batch := list(itertools.islice(samples, BATCH)):
            mode = FakeTensorMode(shape_env=ShapeEnv() if dynamic else None)
            pairs = [(sample, module) for sample in batch if (module := traced(sample, mode))]
            run_batch(pairs, findings)
    return findings


def database(pattern: str = "") -> list[Any]:
    # Importing it would freeze torch.backends' flags for the rest of the process.
    with torch.backends.__allow_nonbracketed_mutation():
        from torch.testing._internal.common_methods_invocations import op_db

    return [op for op in op_db if re.search(pattern, name_of(op))]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("pattern", nargs="?", default="", help="of the ops' names")
    parser.add_argument("--samples", type=int, default=3, help="for each op and dtype")
    parser.add_argument("--dtypes", default=",".join(DTYPES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dynamic", action="store_true", help="trace with symbolic sizes")
    parser.add_argument("--dynamo", action="store_true", help="call torch.compile on each sample")
    given = parser.parse_args()
    ops, dtypes = database(given.pattern), given.dtypes.split(",")
    findings = sweep(ops, dtypes, given.samples, given.seed, given.dynamic, given.dynamo)
    print("Left to PyTorch:", *sorted(findings.left), sep="\n  ")
    print("Elements that differ from eager's:")
    for case, count in (+findings.differing).items():
        print(f"  {case}: {count} of {findings.elements[case]}")
    print(*findings.failures, sep="\n")
    print(f"{findings.samples} samples, {len(findings.failures)} failures")
    return 1 if findings.failures else 0


if __name__ == "__main__":
    sys.exit(main())
