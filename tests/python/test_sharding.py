"""DTensor, FSDP and DDP in a trace, held to real runs of the same code on gloo."""

import functools

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import torch.nn.functional as F
from gloo import on_gloo
from support import mark, marks
from torch import nn
from torch.distributed import fsdp, pipelining
from torch.distributed import tensor as dtensor
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.distributed.checkpoint import state_dict as states
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.distributed.fsdp import MixedPrecision, MixedPrecisionPolicy, fully_shard
from torch.distributed.fsdp.wrap import ModuleWrapPolicy
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor, parallel
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import dtypec
from dtypec.from_torch.distributed.collectives import Collectives

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")

BF16, F16, F32 = torch.bfloat16, torch.float16, torch.float32


def device():
    return "cuda" if dist.get_backend() == "nccl" else "cpu"


def mesh_of(*shape, names=None):
    return init_device_mesh(device(), shape or (dist.get_world_size(),), mesh_dim_names=names)


def describe(x):
    """All that the trace should get right about a tensor."""
    if not isinstance(x, DTensor):
        return str(x.dtype), tuple(x.shape)
    kinds = ["P" if p.is_partial() else getattr(p, "dim", "R") for p in x.placements]
    return str(x.dtype), tuple(x.shape), kinds, tuple(x.to_local().shape)


class Block(nn.Module):
    def __init__(self, seen=None):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(8), nn.Linear(8, 16), nn.Linear(16, 8)
        self.register_buffer("gain", torch.ones(8))
        self.seen = [] if seen is None else seen

    def forward(self, x):
        self.seen.append([describe(each) for each in (x, self.up.weight, self.gain)])
        return x + self.down(F.gelu(self.up(self.norm(x.to(self.up.weight.dtype)))))


def blocks(seen=None):
    return nn.Sequential(Block(seen), Block(seen), nn.LayerNorm(8, elementwise_affine=False)).to(
        device()
    )


def batch(*shape):
    return torch.ones(shape or (2, 4, 8), device=device())


def train(model, seen, x=None, *, shapes=True):
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(2):
        y = model(batch() if x is None else x)
        y.float().sum().backward()
        clip = getattr(model, "clip_grad_norm_", None)
        norm = clip(1.0) if clip else nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        first = next(model.parameters())
        state = [first, optimizer.state[first]["exp_avg"]]
        seen.append([describe(y), *[(x.dtype, isinstance(x, DTensor)) for x in (norm, first.grad)]])
        seen.append([describe(each) if shapes else each.dtype for each in state])
        optimizer.zero_grad()
    return optimizer


# ---- Cases. Each returns what it saw, which must be the same in a trace as in a real run.


def fsdp2(*, outer=True, **policy):
    seen = []
    model, options = blocks(seen), {"mesh": mesh_of(), "mp_policy": MixedPrecisionPolicy(**policy)}
    for block in model[:2]:
        fully_shard(block, **options)
    train(fully_shard(model, **options) if outer else model, seen)
    return seen


def fsdp2_from_meta_with_checkpoints():
    seen = []
    with torch.device("meta"):
        model = nn.Sequential(Block(seen), nn.Linear(8, 5))
    for module in (model[0], model):
        fully_shard(module, mesh=mesh_of(), mp_policy=MixedPrecisionPolicy(BF16))
    model.to_empty(device=device())
    model[1].reset_parameters()
    optimizer = train(model, seen)
    weights, moments = states.get_state_dict(model, optimizer)
    dcp.save({"weights": weights, "moments": moments}, checkpoint_id="saved")
    dcp.load({"weights": weights, "moments": moments}, checkpoint_id="saved")
    states.set_state_dict(model, optimizer, model_state_dict=weights, optim_state_dict=moments)
    whole = states.get_model_state_dict(
        model, options=states.StateDictOptions(full_state_dict=True)
    )
    seen.append([describe(each["1.weight"]) for each in (weights, whole)])
    model.load_state_dict({name: x.bfloat16() for name, x in weights.items()}, assign=True)
    return [*seen, describe(model[1].weight)]


def fsdp2_recomputing(reentrant):
    class Recomputed(Block):
        def forward(self, x):
            return checkpoint(super().forward, x, use_reentrant=reentrant)

    seen = []
    model = nn.Sequential(nn.Linear(8, 8), Recomputed(seen)).to(device())
    for module in (model[1], model):
        fully_shard(module, mesh=mesh_of(), mp_policy=MixedPrecisionPolicy(BF16))
    train(model, seen)
    return seen


def fsdp1(*, use_orig_params=False, **policy):
    seen = []
    model = FSDP(
        blocks(seen),
        auto_wrap_policy=ModuleWrapPolicy({Block}),
        mixed_precision=MixedPrecision(**policy),
        device_id=torch.device(device()),
        use_orig_params=use_orig_params,
        sync_module_states=device() == "cuda",
    )
    optimizer = train(model, seen, shapes=False)
    with FSDP.state_dict_type(model, fsdp.StateDictType.FULL_STATE_DICT):
        weights = model.state_dict()
        moments = FSDP.optim_state_dict(model, optimizer)
        model.load_state_dict(weights)
        optimizer.load_state_dict(FSDP.optim_state_dict_to_load(model, optimizer, moments))
    seen.append(list(optimizer.state_dict()["state"])[:1])
    return [*seen, {name: describe(x) for name, x in weights.items()}, sorted(moments["state"])]


def tensor_parallel(mesh, seen):
    model = blocks(seen)
    plan = {
        "norm": parallel.SequenceParallel(),
        "up": parallel.ColwiseParallel(input_layouts=Shard(1)),
        "down": parallel.RowwiseParallel(output_layouts=Shard(1)),
    }
    for block in model[:2]:
        parallel.parallelize_module(block, mesh, plan)
    return model


def sequence_parallel():
    seen = []
    train(tensor_parallel(mesh_of(), seen), seen)
    return seen


def two_dimensional():
    seen, mesh = [], mesh_of(2, 2, names=("data", "tensor"))
    model = tensor_parallel(mesh["tensor"], seen)
    for module in (*model[:2], model):
        fully_shard(module, mesh=mesh["data"], mp_policy=MixedPrecisionPolicy(BF16, F32))
    train(model, seen)
    return [
        *seen,
        mesh["data", "tensor"]._flatten("all").mesh.tolist(),
        list(mesh.get_coordinate()),
    ]


def hybrid():
    seen, mesh = [], mesh_of(2, 2, names=("replicate", "shard"))
    train(fully_shard(blocks(seen), mesh=mesh, mp_policy=MixedPrecisionPolicy(BF16)), seen)
    return seen


def parallel_loss():
    model = nn.Sequential(nn.Embedding(6, 8), nn.Linear(8, 6)).to(device(), BF16)
    plan = {
        "0": parallel.RowwiseParallel(input_layouts=Replicate()),
        "1": parallel.ColwiseParallel(use_local_output=False),
    }
    parallel.parallelize_module(model, mesh_of(), plan)
    tokens = batch(4).long()
    logits = model(tokens)
    with parallel.loss_parallel():
        loss = F.cross_entropy(logits.float(), tokens)
        loss.backward()
    return [describe(x) for x in (logits, loss, model[0].weight, model[1].weight.grad)]


def dtensor_ops():
    mesh = mesh_of()
    rows = distribute_tensor(batch(5, 4).half(), mesh, [Shard(0)])
    columns = DTensor.from_local(batch(4, 2).half(), mesh, [Shard(-1)])
    whole = dtensor.ones(4, 4, dtype=F16, device_mesh=mesh)
    partial = DTensor.from_local(batch(4, 4), mesh, [Partial()])
    results = [rows, columns, whole, rows @ whole, rows.t(), rows.sum(0), rows.sum(1), rows * 2.0]
    results += [rows.long(), columns @ whole, columns.view(2, 2, 4), *columns.chunk(2)]
    results += [rows.full_tensor(), rows.redistribute(placements=[Shard(1)]), whole + partial]
    results += [partial.redistribute(placements=[Shard(0)], forward_dtype=BF16), columns[1]]
    return [describe(x) for x in results]


def data_parallel():
    seen = []
    model = DDP(blocks(seen))
    model.register_comm_hook(None, default_hooks.fp16_compress_hook)
    with model.no_sync():
        model(batch()).sum().backward()
    train(model, seen)
    return seen


CASES = {
    "FSDP2": fsdp2,
    "FSDP2 in bf16": functools.partial(fsdp2, param_dtype=BF16),
    "FSDP2 without a root": functools.partial(fsdp2, outer=False, param_dtype=BF16),
    "FSDP2 with every dtype": functools.partial(
        fsdp2, param_dtype=BF16, reduce_dtype=F16, output_dtype=F32
    ),
    "FSDP2 without input casts": functools.partial(
        fsdp2, param_dtype=BF16, cast_forward_inputs=False
    ),
    "FSDP2 from meta": fsdp2_from_meta_with_checkpoints,
    "FSDP2 recomputing": functools.partial(fsdp2_recomputing, reentrant=False),
    "FSDP2 recomputing, reentrant": functools.partial(fsdp2_recomputing, reentrant=True),
    "FSDP1 in bf16": functools.partial(fsdp1, param_dtype=BF16),
    "FSDP1 with every dtype": functools.partial(
        fsdp1, param_dtype=BF16, reduce_dtype=F32, buffer_dtype=F16, cast_root_forward_inputs=False
    ),
    "sequence parallel": sequence_parallel,
    "parallel loss": parallel_loss,
    "DTensor ops": dtensor_ops,
    "DDP": data_parallel,
}
CASES_OF_FOUR = {"FSDP2 over tensor parallel": two_dimensional, "hybrid sharding": hybrid}


def mixed(wrap):
    adapter = nn.Linear(8, 2, bias=False)  # cause
    model = wrap(nn.Sequential(nn.Linear(8, 8, dtype=BF16), adapter).to(device()))
    with torch.autocast(device(), BF16):
        model(batch())  # calling


REFUSED = {
    "FSDP2, mixed": (lambda x: fully_shard(x, mesh=mesh_of()), "calling"),
    "FSDP1, mixed": (
        lambda x: FSDP(x, device_id=torch.device(device())),  # flattening
        "flattening",
    ),
}


def recomputed_unit():
    class Scaled(nn.Linear):
        def forward(self, x, gain):
            return super().forward(x).sin() * gain

    class Model(nn.Sequential):
        def forward(self, x):
            gain = torch.ones(8, device=x.device)
            return checkpoint(self[1], self[0](x), gain, use_reentrant=False)

    model = Model(nn.Linear(8, 8), Scaled(8, 8)).to(device())
    for module in (model[1], model):
        fully_shard(module, mesh=mesh_of(), mp_policy=MixedPrecisionPolicy(BF16))
    model(batch()).sum().backward()


class ReducedDtypes(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.dtypes = set()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if DTensor in types:
            return NotImplemented
        if op.namespace == "c10d" and "reduce_scatter" in str(op):
            self.dtypes.add(dtypec.language.dtype_name(args[0].dtype))
        return op(*args, **(kwargs or {}))


def with_reductions(case):
    with ReducedDtypes() as mode:
        case()
    return mode.dtypes


REDUCING = [name for name in CASES if name.endswith(("in bf16", "every dtype"))]


@pytest.fixture(scope="module")
def real():
    dtypec.check(fsdp2, world_size=2)  # so that the forks inherit PyTorch's lazy imports
    cases = CASES | {name: functools.partial(mixed, wrap) for name, (wrap, _) in REFUSED.items()}
    cases |= {f"{x} reduces": functools.partial(with_reductions, CASES[x]) for x in REDUCING}
    cases["recomputed unit"] = recomputed_unit
    return on_gloo(cases, 2) | on_gloo(CASES_OF_FOUR, 4)


@pytest.mark.parametrize("name", CASES | CASES_OF_FOUR)
def test_a_trace_sees_what_a_real_run_does(name, real, monkeypatch):
    def run():
        seen.append(list((CASES | CASES_OF_FOUR)[name]()))

    def issue(self, kind, x, *args, **named):
        if kind == "reduce_scatter":
            reduced.add(x.dtype)
        return record(self, kind, x, *args, **named)

    seen, reduced, record = [], set(), Collectives._issue
    monkeypatch.setattr(Collectives, "_issue", issue)
    report = dtypec.check(run, world_size=len(real[name]))
    assert not report.findings, report
    assert not report.trusted
    for traced, expected in zip(seen[-len(real[name]) :], real[name], strict=True):
        assert not isinstance(expected, str), expected
        assert traced == expected
    if name in REDUCING:
        assert reduced == real[f"{name} reduces"][0]


@pytest.mark.parametrize("name", REFUSED)
def test_a_unit_needs_one_dtype(name, real):
    wrap, line = REFUSED[name]
    report = dtypec.check(mixed, wrap, world_size=2)
    assert marks(report) == [("operand-mismatch", line)]
    assert mark(report.errors[0].cause.location) == "cause"
    said = report.errors[0].remarks[0].partition(": ")[2]
    assert said and said in real[name][0]


def test_older_releases_skip_the_input_casts_when_they_recompute(real):
    raised = real["recomputed unit"][0] or ""
    report = dtypec.check(recomputed_unit, world_size=2)
    assert bool(raised) == ("different metadata" in raised) == bool(report.errors), report


# ---- Causes


@pytest.mark.parametrize("version", [1, 2])
def test_a_policy_is_the_cause_of_its_casts(version):
    def step(model, x):
        policy = (MixedPrecision if version == 1 else MixedPrecisionPolicy)(BF16)  # policy
        if version == 1:
            model = FSDP(model, mixed_precision=policy, device_id=0)
        else:
            fully_shard(model, mp_policy=policy)
        return model(x) @ x.T  # product

    model = nn.Linear(8, 8)
    before = dict(vars(model)), dict(vars(model.weight)), model.weight
    report = dtypec.check(step, model, torch.ones(4, 8))
    assert marks(report) == [("operand-mismatch", "product")]
    assert "policy" in [mark(note.location) for note in report.errors[0].notes]
    assert (type(model), type(model.weight)) == (nn.Linear, nn.Parameter)
    assert (vars(model), vars(model.weight)) == before[:2]
    assert model.weight is before[2]
    assert model(torch.ones(8)).dtype == F32


def test_the_help_leaves_a_gathered_weight_as_it_is():
    def step(model, x):
        return fully_shard(model, mp_policy=MixedPrecisionPolicy(BF16, cast_forward_inputs=False))(
            x
        )

    (error,) = dtypec.check(step, nn.Linear(8, 8), torch.ones(8)).errors
    assert error.fixes[0].startswith("cast the input")


def test_a_weight_that_a_policy_narrowed_may_be_widened():
    class Norm(nn.RMSNorm):
        def forward(self, x):
            return x * (1 + self.weight.float()).to(x.dtype)

    def step(x):
        return fully_shard(Norm(8).cuda(), mp_policy=MixedPrecisionPolicy(BF16))(x)

    dtypec.assert_clean(step, torch.ones(8, dtype=BF16))


# ---- Ranks that fall out of step

WRAPPERS = {"DDP": DDP, "FSDP1": FSDP, "FSDP2": fully_shard}


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_rank_with_a_step_more(name):
    def run():
        model = WRAPPERS[name](nn.Linear(8, 8).cuda())
        for _ in range(1 + dist.get_rank()):
            model(batch()).sum().backward()  # step

    assert marks(dtypec.check(run)) == [("collective-mismatch", "step")]


@pytest.mark.parametrize("name", WRAPPERS)
def test_ranks_whose_parameters_differ_in_dtype(name):
    def run():
        layer = nn.Linear(8, 8).cuda()
        layer = layer if dist.get_rank() else layer.half()  # cause
        WRAPPERS[name](layer)(batch().to(layer.weight.dtype))  # wrapping

    report = dtypec.check(run)
    assert marks(report) == [("collective-mismatch", "wrapping")]
    assert mark(report.errors[0].cause.location) == "cause"


def test_uneven_steps_inside_join_and_no_sync():
    def run():
        model = DDP(blocks())
        optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=0.1)
        with Join([model, optimizer]):
            for _ in range(1 + dist.get_rank()):
                model(batch()).sum().backward()
                optimizer.step()
        model(batch()).sum().backward()
        with model.no_sync():
            for _ in range(1 + dist.get_rank()):
                model(batch()).sum().backward()

    from torch.distributed.algorithms.join import Join
    from torch.distributed.optim import ZeroRedundancyOptimizer

    dtypec.assert_clean(run)


@pytest.mark.parametrize(
    ("wrap", "alone"),
    [
        (DDP, lambda model: model(batch())),  # alone
        (FSDP, lambda model: model.state_dict()),  # alone
        (DDP, lambda model: dcp.save(model.state_dict(), checkpoint_id="saved")),  # alone
        (fully_shard, lambda model: model[0].up.weight.full_tensor()),  # alone
    ],
)
def test_a_collective_that_is_hidden_in_a_call_on_one_rank(wrap, alone):
    def run():
        model = wrap(blocks())
        if dist.get_rank() == 0:
            alone(model)

    assert marks(dtypec.check(run)) == [("collective-mismatch", "alone")]


def test_pipeline_stages_in_two_dtypes():
    def run(dtype):
        rank = dist.get_rank()
        layer = nn.Linear(8, 8, dtype=dtype if rank else BF16).cuda()
        stage = pipelining.PipelineStage(layer, rank, 2, torch.device("cuda"))
        schedule, x = pipelining.Schedule1F1B(stage, 2, F.mse_loss), batch(4, 8).bfloat16()
        schedule.step(target=x.to(dtype)) if rank else schedule.step(x)

    dtypec.assert_clean(run, BF16, world_size=2)
    assert [error.code for error in dtypec.check(run, F32).errors] == ["operand-mismatch"]


# ---- Modules that were wrapped before the check


def test_two_dimensions_wrapped_before_the_check():
    def step(model, x):
        dist.all_reduce(x, group=mesh.get_group("tensor"))
        train(model, seen, x)
        return model(x) @ x.mT  # product

    dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=4)
    try:
        seen, expected, mesh = [], [], mesh_of(2, 2, names=("data", "tensor"))
        model, x = tensor_parallel(mesh["tensor"], None), batch()
        for module in (*model[:2], model):
            fully_shard(module, mesh=mesh["data"], mp_policy=MixedPrecisionPolicy(BF16))
        assert marks(dtypec.check(step, model, x)) == [("operand-mismatch", "product")]
        train(model, expected, x)
        assert seen[: len(expected)] == expected
    finally:
        dist.destroy_process_group()
