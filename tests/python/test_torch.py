"""What a check of PyTorch code finds, and how it says so."""

import runpy
import sys

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
import zoo
from support import mark, marks
from torch import nn

import dtypec

BF16 = torch.bfloat16


def test_the_report_has_the_line_the_module_and_a_fix_in_python():
    def step(model, x):
        return model(x)  # call

    model = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 4)).to(BF16)
    lines = str(dtypec.check(step, model, torch.ones(4))).splitlines()
    line = step.__code__.co_firstlineno + 1
    assert lines[0].endswith(
        f"test_torch.py:{line}:16: error: linear needs one dtype, "
        "but its input is f32 and its weight is bf16 [operand-mismatch]"
    )
    assert lines[1:4] == [
        f"{line:5} |         return model(x)  # call",
        "      |                ^~~~~~~~",
        "in module 0",
    ]
    assert "help: cast the input: x.to(model[0].weight.dtype)" in lines
    assert lines[-1] == "1 error, 0 warnings. 3 ops checked, 0 taken on trust."


def test_one_run_finds_errors_that_lie_downstream_of_each_other():
    def step(layer, x, labels):
        y = layer(x)  # first
        y = y @ torch.ones(4, 4, dtype=torch.float16)  # second
        y = 1 - (y > 0)  # third
        return F.cross_entropy(y.float(), labels)  # fourth

    report = dtypec.check(step, nn.Linear(4, 4).to(BF16), torch.ones(2, 4), torch.zeros(2).int())
    assert marks(report) == [
        ("operand-mismatch", "first"),
        ("operand-mismatch", "second"),
        ("unsupported-dtype", "third"),
        ("index-dtype", "fourth"),
    ]
    assert report.findings[3].fixes[0].endswith("labels.to(torch.int64)")


def test_forty_errors_in_a_row_are_forty_findings(tmp_path):
    path = tmp_path / "chain.py"
    path.write_text("def forward(x, w):\n" + "    x = x.float() @ w\n" * 40)
    x = torch.ones(4, 4, dtype=BF16)
    report = dtypec.check(runpy.run_path(str(path))["forward"], x, x.clone())
    assert [error.line for error in report.errors] == list(range(2, 42))


def test_an_error_deep_in_a_recursion_is_found():
    def descend(x, depth):
        return descend(x, depth - 1) if depth else x @ x.half()  # bottom

    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(3000)
    try:
        report = dtypec.check(descend, torch.ones(4), 1200)
    finally:
        sys.setrecursionlimit(limit)
    assert marks(report) == [("operand-mismatch", "bottom")]


def test_after_an_error_under_autocast_the_trace_goes_on_in_the_regions_dtype():
    model = nn.Sequential(nn.Linear(4, 4), nn.ReLU())
    dtypes = dtypec.module_dtypes(model, torch.ones(4, dtype=torch.int64), autocast=BF16)
    assert dtypes == [("0", ["bf16"]), ("1", ["bf16"]), ("", ["bf16"])]


def test_autocast_reaches_the_ops_that_a_formula_is_made_of():
    """`square` has no rule of its own, but calls `pow`, which autocast runs in f32."""

    def step(layer, x):
        y = x.square()
        seen.append(y.dtype)
        with torch.autocast("cuda", enabled=False):
            return layer(y)  # widened

    seen = []
    report = dtypec.check(step, nn.Linear(4, 4).to(BF16), torch.ones(4, dtype=BF16), autocast=BF16)
    assert seen == [torch.float32]
    assert marks(report) == [("operand-mismatch", "widened")]


def test_an_f32_input_to_llama_is_one_finding():
    model, _ = zoo.build("Llama", BF16)
    (error,) = dtypec.check(model, inputs_embeds=torch.ones(1, 4, 32)).findings
    assert error.module == "model.layers.0.self_attn.q_proj"
    assert error.sites.total() >= 2 * 6


def test_writes_in_place_are_typed_as_pytorch_types_them():
    def step(counts, cache, x):
        counts /= 2  # divides
        cache[1:] = x
        cache.copy_(x)
        cache[torch.tensor([0])] = x  # puts

    arguments = torch.zeros(3, dtype=torch.int64), torch.zeros(2, 4, dtype=BF16), torch.ones(1, 4)
    report = dtypec.check(step, *arguments)
    assert marks(report) == [("in-place-cast", "divides"), ("operand-mismatch", "puts")]


def test_cuda_autocast_is_seen_without_cuda():
    seen = []

    def step(layer, x):
        with torch.autocast("cuda", BF16):
            y = layer(x)
            seen.extend([y.dtype, y.softmax(-1).dtype, (1 / y).dtype, x.device.type])
            F.binary_cross_entropy(y.sigmoid(), x)  # unsafe
            with torch.autocast(x.device.type, enabled=False):
                layer(y)  # off

    report = dtypec.check(step, nn.Linear(4, 4), torch.ones(2, 4))
    assert seen == [BF16, torch.float32, torch.float32, "cuda"]
    assert marks(report) == [("autocast-unsafe", "unsafe"), ("operand-mismatch", "off")]


@pytest.mark.filterwarnings("ignore:CUDA is not available")
def test_a_region_that_disabled_itself_before_the_trace_is_a_reported_guess():
    @torch.autocast("cuda", BF16)
    def step(layer, x):
        return layer(x)

    report = dtypec.check(step, nn.Linear(4, 4), torch.ones(4, dtype=BF16))
    assert report.ok
    assert torch.cuda.is_available() or "taken to be on" in report.guesses[0].message


def test_configurations_have_names_and_their_own_arguments():
    configurations = {
        "plain": dtypec.Configuration(),
        "half": dtypec.Configuration(torch.float16),
        "all half": dtypec.Configuration(torch.float16, inputs=torch.float16),
        "mixed": dtypec.Configuration(torch.float16, autocast=torch.float16),
        "double": dtypec.Configuration(args=[torch.ones(4, dtype=torch.float64)]),
    }
    (error,) = dtypec.check(nn.Linear(4, 4), torch.ones(4), configurations=configurations).errors
    assert error.when == ["half", "double"]


def test_silent_faults_are_warnings():
    def step(x, scale):
        positions = torch.arange(4096).to(BF16)  # inexact
        variance = x.pow(2).mean()  # square
        return positions, variance + 1e-8, x * scale  # tiny, and widened

    report = dtypec.check(step, torch.ones(4, dtype=torch.float16), torch.ones(4))
    assert report.ok
    assert marks(report) == [
        ("inexact-integer", "inexact"),
        ("square-overflow", "square"),
        ("constant-underflow", "tiny, and widened"),
        ("implicit-widening", "tiny, and widened"),
    ]


def test_a_comment_silences_its_own_code_on_its_line():
    def step(x, y):
        x @ y  # dtypec: ignore[index-dtype, operand-mismatch]
        torch.arange(4096).to(BF16)  # dtypec: ignore
        return x @ y  # dtypec: ignore[index-dtype]

    report = dtypec.check(step, torch.ones(4), torch.ones(4, dtype=BF16))
    assert marks(report) == [("operand-mismatch", "dtypec: ignore[index-dtype]")]
    assert report.ignored == 2


def test_the_branches_of_torch_cond_must_agree():
    def step(x):
        torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
        return torch.cond(x.sum() > 0, lambda x: (x, x.half()), lambda x: (x, x + 1), (x,))  # cond

    report = dtypec.check(step, torch.ones(4))
    assert marks(report) == [("branch-mismatch", "cond")]
    assert "`result.1` is f16 if the condition holds, but f32 if not" in report.errors[0].message


def test_assert_clean_fails_with_the_report():
    layer = nn.Linear(4, 4)
    dtypec.assert_clean(layer, torch.ones(4))
    with pytest.raises(AssertionError, match="linear needs one dtype"):
        dtypec.assert_clean(layer, torch.ones(4, dtype=BF16))
    widened = torch.mul, torch.ones(4), torch.ones(4, dtype=BF16)
    with pytest.raises(AssertionError, match="implicit-widening"):
        dtypec.assert_clean(*widened)
    dtypec.assert_clean(*widened, allow_warnings=True)


# ---- Ranks


def test_ranks_that_disagree_on_a_dtype():
    def step(x):
        total = x.sum() if dist.get_rank() else torch.tensor(0)  # rank
        dist.all_reduce(total)  # reduce

    report = dtypec.check(step, torch.ones(4))
    assert marks(report) == [("collective-mismatch", "reduce")]
    assert "rank" in [mark(note.location) for note in report.errors[0].notes]


def test_a_collective_on_one_rank_only():
    def step(x):
        if dist.get_rank() == 0:
            dist.barrier()  # alone

    assert marks(dtypec.check(step, torch.ones(4), world_size=3)) == [
        ("collective-mismatch", "alone")
    ]


def test_every_collective_is_clean_when_ranks_agree():
    def step(x):
        dist.init_process_group("nccl")
        rank, size = dist.get_rank(), dist.get_world_size()
        pairs = [dist.new_group([0, 1]), dist.new_group([2, 3])]
        dist.all_reduce(x, dist.ReduceOp.MAX, group=pairs[rank // 2], async_op=True).wait()
        dist.barrier(pairs[rank // 2])
        dist.broadcast(x, 1)
        dist.reduce(x, 0)
        dist.gather(x, [torch.empty_like(x) for _ in range(size)] if rank == 0 else None)
        dist.scatter(x, [x] * size if rank == 0 else None)
        whole = x.new_empty(size * 4)
        dist.all_gather_into_tensor(whole, x)
        dist.reduce_scatter_tensor(x, whole)
        dist.reduce_scatter(x, list(whole.chunk(size)))
        dist.all_to_all_single(torch.empty_like(whole), whole)
        dist.all_to_all([torch.empty_like(x) for _ in range(size)], list(whole.chunk(size)))
        dist.broadcast_object_list([rank])
        (dist.send if rank % 2 else dist.recv)(x, rank ^ 1)
        return nn.parallel.DistributedDataParallel(nn.Linear(4, 4))(x)

    report = dtypec.check(step, torch.ones(4), world_size=4)
    assert not report.findings
    assert not report.trusted


def test_a_gather_into_another_dtype():
    def step(x):
        dist.all_gather_into_tensor(torch.empty(8), x)  # gather

    assert marks(dtypec.check(step, torch.ones(4, dtype=BF16))) == [("unexpected-dtype", "gather")]
