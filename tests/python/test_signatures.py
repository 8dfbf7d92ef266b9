"""PyTorch's own ops have rules or signatures, which agree with recordings of its CUDA build."""

import inspect
import re
import sys
import types

import pytest
import torch
import torch.nn.functional as F
from conftest import ROOT
from support import mark, marks
from torch import nn

import dtypec
from dtypec import versions
from dtypec.binding import signature
from dtypec.from_torch import mode
from dtypec.from_torch.handlers import HANDLERS
from dtypec.from_torch.handlers.batched import _PLAIN_OPS
from dtypec.from_torch.table import RULES

OPERATORS = ROOT / "tests" / "operators"
sys.path.append(str(OPERATORS))

import differences  # noqa: E402
import recording  # noqa: E402
import verify  # noqa: E402

F16, BF16, FP8 = torch.float16, torch.bfloat16, torch.float8_e4m3fn
IS_NEWER = versions.torch_rules() == "DT_TORCH_2_16"
# These have no kernel for CUDA.
OF_OTHER_DEVICES = re.compile(r"(miopen|mkldnn|fbgemm|quantized)_|to_mkldnn")


def public_ops():
    """ATen's ops that give tensors, if PyTorch's public functions are them or call them."""
    spaces = torch, torch.Tensor, F, torch.linalg, torch.fft, torch.special, torch.sparse
    kinds = types.BuiltinFunctionType, types.MethodDescriptorType
    public = [
        getattr(space, name, None) for space in spaces for name in dir(space) if name[0] != "_"
    ]
    names = {each.__name__ for each in public if isinstance(each, kinds)}
    for module in (F, torch.functional, torch.sparse, nn.utils.rnn):
        names |= set(re.findall(r"(?:torch|_VF|_nn)\.(\w+)\(", inspect.getsource(module)))
    names |= {"_scaled_mm", "_int_mm", "_grouped_mm", "_weight_norm"}
    for name in sorted(names):
        packet = getattr(torch.ops.aten, name, None)
        overloads = packet.overloads() if isinstance(packet, torch._ops.OpOverloadPacket) else ()
        results = [str(x.type) for each in overloads for x in getattr(packet, each)._schema.returns]
        if "Tensor" in " ".join(results) and not OF_OTHER_DEVICES.match(name):
            yield name.removeprefix("special_")


def is_known(name):
    plain = name.rstrip("_")
    has_rows = signature.find(versions.torch_rules(), plain).has_rows
    return has_rows or name in HANDLERS or name in RULES or plain in RULES


def test_no_public_op_lacks_a_rule_or_a_signature():
    names = list(public_ops())
    assert len(names) > 700
    assert [name for name in names if not is_known(name)] == []


def test_every_foreach_op_is_a_known_op_on_each_tensor():
    names = [name.removeprefix("_foreach_") for name in dir(torch) if name.startswith("_foreach_")]
    plain = [_PLAIN_OPS.get(name) or (name, getattr(torch.Tensor, name)) for name in names]
    assert [name for name, function in plain if not is_known(mode._name_of(function))] == []


def test_the_rows_are_well_formed():
    signature.validate((ROOT / "analyzer" / "rules" / "torch.signatures").read_text())


def test_a_sample_of_the_operator_database_agrees():
    text = (OPERATORS / "known_gaps.txt").read_text()
    gaps = {op for ops in re.findall(r"^([^#\s].*):$", text, re.M) for op in ops.split()}
    _, lines = recording.read(recording.of_cuda(torch.__version__))
    cases = verify.select([line for line in lines if line["op"] not in gaps], None, 600, seed=0)
    answers = verify.replay(cases, batch=60)
    pairs = zip(cases, answers, strict=True)
    assert [f"{case}\n{x}" for case, x in pairs if verify.judge(case, x) != "agree"] == []
    assert sum(answer.is_trusted for answer in answers) < len(cases) // 100


def test_the_listed_differences_of_the_cpu_are_those_of_the_recordings():
    listed = (OPERATORS / "cpu_differences.txt").read_text()
    assert listed == "\n".join([*differences.compare(recording.FOLDER / "cpu.jsonl.gz"), ""])


def test_a_refusal_has_its_cause_and_the_trace_goes_on():
    def step(layer, x):
        with torch.autocast("cuda", F16):
            points = layer(x)  # cause
        torch.cdist(points, points)  # few
        torch.cdist(points.repeat(10, 1), points)  # a matrix product, which takes f16
        return torch.linalg.inv(torch.eye(3, dtype=BF16))  # later

    report = dtypec.check(step, nn.Linear(4, 4), torch.ones(3, 4))
    assert marks(report) == [("unsupported-dtype", "few"), ("unsupported-dtype", "later")]
    assert mark(report.errors[0].notes[0].location) == "cause"
    assert "points.to(torch.float32)" in report.errors[0].fixes[0]
    assert (report.trusted, report.approximated) == (0, 0)


@pytest.mark.parametrize(
    ("transform", "shape", "is_accepted"),
    [
        (torch.fft.rfft, (3, 8), True),
        (torch.fft.rfft, (4, 6), False),
        (lambda x: torch.fft.rfft(x, n=8), (4, 6), True),
        (lambda x: torch.fft.rfft(input=x, dim=0), (6, 8), False),
        (torch.fft.fft2, (3, 4, 8), True),
        (torch.fft.fftn, (3, 4, 8), False),
        (lambda x: torch.fft.rfftn(x, s=(4, -1)), (3, 3, 8), True),
        (torch.fft.irfft, (3, 5), True),
        (torch.fft.irfft, (3, 8), False),
    ],
)
def test_a_transform_in_f16_needs_powers_of_two(transform, shape, is_accepted):
    assert dtypec.check(lambda x: transform(x), torch.ones(shape, dtype=F16)).ok == is_accepted
    assert dtypec.check(lambda x: transform(x), torch.ones(shape, dtype=BF16)).ok == IS_NEWER


def test_a_backward_clause_holds_only_for_the_gradients_that_it_names():
    def step(bags, ids, weights):
        bags(ids, per_sample_weights=weights).sum().backward()

    bags, ids = nn.EmbeddingBag(4, 4, mode="sum").to(BF16), torch.zeros(2, 3, dtype=torch.int64)
    weights = torch.ones(2, 3, dtype=BF16)
    assert dtypec.check(step, bags, ids, weights).ok
    assert dtypec.check(step, bags, ids, weights.requires_grad_()).ok == IS_NEWER


def test_products_of_fp8():
    def step(x, weight, scale, bias):
        a, b = x.to(FP8), weight.to(FP8).t()
        assert torch._scaled_mm(a, b, scale, scale, bias.to(BF16), out_dtype=BF16).dtype == BF16
        torch._scaled_mm(a, b, scale, scale, bias, out_dtype=BF16)  # bias
        torch._scaled_mm(x, b, scale, scale, out_dtype=BF16)  # unquantized

    x = torch.ones(16, 16, dtype=BF16)
    report = dtypec.check(step, x, x.clone(), torch.ones(()), torch.ones(16))
    assert [place for _, place in marks(report)] == ["bias", "unquantized"]


def test_sync_batch_norm_and_sparse_tensors_are_traced():
    def step(model, x, edges):
        with torch.autocast("cuda"):
            features = model(x)
        features.float().sum().backward()
        graph = torch.sparse_coo_tensor(edges, torch.ones(3), (2, 2)).coalesce()
        return torch.sparse.mm(graph, features)  # spread

    model = nn.Sequential(nn.Linear(3, 4), nn.SyncBatchNorm(4))
    edges = torch.zeros(2, 3, dtype=torch.int64)
    report = dtypec.check(step, model, torch.ones(2, 3), edges, world_size=2)
    assert (marks(report), report.trusted) == ([("operand-mismatch", "spread")], 0)


@pytest.mark.parametrize("bounds", [(0, 300), (-300, 5), (None, 300), (300, 400), (-400, -300)])
def test_a_bound_that_the_dtype_cannot_hold_is_judged_as_this_release_judges_it(bounds):
    x = torch.ones(2, dtype=torch.int8)
    try:
        is_accepted = x.clamp(*bounds) is not None
    except RuntimeError:
        is_accepted = False
    assert dtypec.check(lambda x: x.clamp(*bounds), x).ok == is_accepted
