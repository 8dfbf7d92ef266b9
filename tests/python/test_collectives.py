"""Every collective of torch.distributed is clean if ranks agree, and an error if they do not."""

import inspect

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol
import torch.distributed.nn.functional as differentiable
from support import mark, marks
from torch.distributed.device_mesh import init_device_mesh

import dtypec

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def world():
    return dist.group.WORLD


def pair(x):
    return [torch.empty_like(x), torch.empty_like(x)]


def on_root(value):
    return None if dist.get_rank() else value


def coalesced(collective, *args):
    with dist._coalescing_manager(device=torch.device("cuda"), async_ops=True) as manager:
        collective(*args)
    manager.wait()


def into(name, rows):
    return lambda x: getattr(dist, name)(x.new_empty(rows), x)


def rows_of(x):
    """Rank 0 sends two rows to each rank, and rank 1 one and three."""
    received, sent = ([2, 3], [1, 3]) if dist.get_rank() else ([2, 1], [2, 2])
    return x.new_empty(sum(received)), x, received, sent


# There are two ranks, and x has four elements.
IN_PLACE = {
    "all_reduce": lambda x: dist.all_reduce(x, dist.ReduceOp.PRODUCT, async_op=True).get_future(),
    "all_reduce_coalesced": lambda x: dist.all_reduce_coalesced([x, x[:1]], async_op=True).wait(),
    "reduce": lambda x: dist.reduce(x, 1),
    "broadcast": lambda x: dist.broadcast(x, 1),
    "all_gather": lambda x: dist.all_gather(pair(x), x),
    "all_gather, uneven": lambda x: dist.all_gather(
        [x.new_empty(1), x.new_empty(2)], x[: 1 + dist.get_rank()]
    ),
    "all_gather_coalesced": lambda x: dist.all_gather_coalesced(
        [[x.new_empty(4), x.new_empty(1)] for _ in range(2)], [x, x[:1]]
    ),
    "all_gather_into_tensor": into("all_gather_into_tensor", 8),
    "all_gather_single": into("all_gather_single", 8),
    "gather": lambda x: dist.gather(x, on_root(pair(x))),
    "gather_single": lambda x: dist.gather_single(x, on_root(x.new_empty(8))),
    "gather_into_tensor": lambda x: dist.gather_into_tensor(x, on_root(x.new_empty(8))),
    "scatter": lambda x: dist.scatter(x, on_root(pair(x))),
    "reduce_scatter": lambda x: dist.reduce_scatter(x, pair(x)),
    "reduce_scatter, uneven": lambda x: dist.reduce_scatter(
        x.new_empty(1 + dist.get_rank()), [x[:1], x[:2]]
    ),
    "reduce_scatter_tensor": into("reduce_scatter_tensor", 2),
    "reduce_scatter_single": into("reduce_scatter_single", 2),
    "all_to_all": lambda x: dist.all_to_all(pair(x), [x, x]),
    "all_to_all, uneven on one rank": lambda x: dist.all_to_all(
        [x.new_empty(1), x.new_empty(1 + dist.get_rank())], [x[:1], x[: 1 + dist.get_rank()]]
    ),
    "all_to_all_single": into("all_to_all_single", 4),
    "all_to_all_single, uneven": lambda x: dist.all_to_all_single(*rows_of(x)),
    "_coalescing_manager, all_reduce": lambda x: coalesced(dist.all_reduce, x),
    "_coalescing_manager, all_gather": lambda x: coalesced(into("all_gather_into_tensor", 8), x),
    "_coalescing_manager, reduce_scatter": lambda x: coalesced(into("reduce_scatter_tensor", 2), x),
    "ProcessGroup, by its own method": lambda x: world().allreduce(x, dist.ReduceOp.MAX).wait(),
    "new_group": lambda x: dist.all_reduce(x, group=dist.new_group([0, 1], backend="gloo")),
    "split_group": lambda x: dist.all_reduce(x, group=dist.split_group(split_ranks=[[0, 1]])),
}

# The arguments between the tensor and the group, and the size of the result.
FUNCTIONAL = {
    "all_reduce": (["sum"], 4),
    "all_reduce_coalesced": (["avg"], 4),
    "broadcast": ([1], 4),
    "reduce": ([1, "max"], 4),
    "gather": ([0], 8),
    "scatter": ([0], 2),
    "all_gather_tensor": ([0], 8),
    "all_gather_tensor_autograd": ([0], 8),
    "all_gather_single": ([0], 8),
    "all_gather_into_tensor_coalesced": ([], 8),
    "reduce_scatter_tensor": (["sum", 0], 2),
    "reduce_scatter_tensor_autograd": (["sum", 0], 2),
    "reduce_scatter_single": (["sum", 0], 2),
    "reduce_scatter_tensor_coalesced": (["sum", [0]], 2),
    "all_to_all_single": ([None, None], 4),
    "all_to_all_single_autograd": ([[2, 2], [2, 2]], 4),
    "permute_tensor": ([[1, 0]], 4),
}

DIFFERENTIABLE = {
    "all_reduce": differentiable.all_reduce,
    "all_gather": differentiable.all_gather,
    "broadcast": lambda x: differentiable.broadcast(x, 0),
    "reduce": lambda x: differentiable.reduce(x, 0),
    "gather": differentiable.gather,
    "scatter": lambda x: differentiable.scatter([x, x]),
    "reduce_scatter": lambda x: differentiable.reduce_scatter(x.clone(), [x, x]),
    "all_to_all": lambda x: differentiable.all_to_all(pair(x), [x, x]),
    "all_to_all_single": lambda x: differentiable.all_to_all_single(x.clone(), x),
}

WITHOUT_TENSORS = {
    "barrier": lambda: dist.barrier(async_op=True).wait(),
    "monitored_barrier": lambda: dist.monitored_barrier(dist.new_group(backend="gloo")),
    "all_gather_object": lambda: dist.all_gather_object([None, None], {"a": 1}),
    "gather_object": lambda: dist.gather_object(1, on_root([None, None])),
    "broadcast_object_list": lambda: dist.broadcast_object_list([1, 2], group_src=1),
    "scatter_object_list": lambda: dist.scatter_object_list([None], on_root([1, 2])),
}


def functional(name):
    arguments, size = FUNCTIONAL[name]

    def call(x):
        operand = [x] if name.endswith("coalesced") else x
        result = getattr(funcol, name)(operand, *arguments, world())
        result = funcol.wait_tensor(result[0]) if isinstance(result, list) else result.wait()
        assert (result.shape, result.dtype) == ((size,), x.dtype)

    return call


def in_this_release(module, cases):
    return {
        f"{module.__name__}.{name}": case
        for name, case in cases.items()
        if hasattr(module, name.partition(",")[0])
    }


COLLECTIVES = {
    **in_this_release(dist, IN_PLACE),
    **in_this_release(funcol, {name: functional(name) for name in FUNCTIONAL}),
    **in_this_release(differentiable, DIFFERENTIABLE),
}


def test_every_public_collective_has_a_case():
    public = {
        name
        for name in dist.distributed_c10d.__all__
        if inspect.isfunction(function := getattr(dist, name))
        and "async_op" in inspect.signature(function).parameters
    }
    assert public <= {*IN_PLACE, *WITHOUT_TENSORS}


def test_ranks_that_agree_are_clean():
    def step(x):
        for collective in COLLECTIVES.values():
            collective(x.clone())
        for collective in WITHOUT_TENSORS.values():
            collective()

    report = dtypec.check(step, torch.ones(4), world_size=2)
    assert (report.findings, report.trusted) == ([], 0)


@pytest.mark.parametrize("name", COLLECTIVES)
def test_ranks_that_disagree_on_the_dtype(name):
    x = dtypec.PerRank([torch.ones(4), torch.ones(4, dtype=torch.bfloat16)])
    report = dtypec.check(COLLECTIVES[name], x)
    assert {error.code for error in report.errors} == {"collective-mismatch"}


@pytest.mark.parametrize("name", WITHOUT_TENSORS)
def test_a_rank_that_stays_away(name):
    report = dtypec.check(lambda: dist.get_rank() or WITHOUT_TENSORS[name](), world_size=2)
    assert {error.code for error in report.errors} == {"collective-mismatch"}


def test_ranks_that_disagree_on_the_root():
    def step(x):
        dist.reduce(x, dist.get_rank())  # root

    assert marks(dtypec.check(step, torch.ones(4))) == [("collective-mismatch", "root")]


def test_a_functional_collective_implies_ranks():
    report = dtypec.check(lambda x: funcol.all_reduce(x, "sum", world()), torch.ones(4))
    assert (report.checked, report.trusted) == (2, 0)


def test_counts_that_ranks_exchange_decide_shapes():
    def step(counts):
        received = funcol.all_to_all_single(counts, None, None, world())
        total = funcol.reduce_scatter_tensor(counts, "sum", 0, world())
        assert (received.tolist(), total.item()) in [([1, 3], 4), ([2, 4], 6)]

    assert dtypec.check(step, dtypec.PerRank([torch.tensor([1, 2]), torch.tensor([3, 4])])).ok


@pytest.mark.parametrize(
    "call",
    [
        lambda x, out: dist.all_to_all_single(out, x),  # call
        lambda x, out: dist.all_to_all_single(out, x, [1, 3], [1, 3]),  # call
        lambda x, out: dist.all_to_all(list(out.chunk(2)), list(x.chunk(2))),  # call
        lambda x, out: dist.all_to_all(list(out.chunk(2)), [x[:2], out[:2]]),  # call
        lambda x, out: dist.all_gather(list(out.chunk(2)), x[:2]),  # call
    ],
)
def test_a_buffer_in_another_dtype(call):
    def step(x):
        out = torch.empty(4)  # buffer
        call(x, out)

    error = dtypec.check(step, torch.ones(4).half()).errors[0]
    assert mark(error.location) == "call"
    assert "buffer" in [mark(note.location) for note in error.notes]


def test_an_output_of_the_wrong_size_stops_the_trace():
    with pytest.raises(dtypec.TraceError, match="gives 8 elements, but its output holds 6"):
        dtypec.check(into("all_gather_into_tensor", 6), torch.ones(4))


def test_messages_that_meet_are_clean():
    def step(x):
        other = 1 - dist.get_rank()
        batch = [dist.P2POp(dist.isend, x, other), dist.P2POp(dist.irecv, x.clone(), other)]
        for work in dist.batch_isend_irecv(batch):
            work.wait()
        if other:
            dist.send(x, other)
            dist.send_object_list([1], other)
        else:
            assert dist.recv(x) == other
            dist.recv_object_list([None], other)

    report = dtypec.check(step, torch.ones(4))
    assert not report.findings
    assert not report.trusted


def blocking(x, into, other):
    dist.recv(into, other) if other == 0 else dist.send(x, other)  # message


def at_once(x, into, other):
    works = [dist.irecv(into, other), dist.isend(x, other)]  # message
    return [work.wait() for work in works]


def batched(x, into, other):
    both = [dist.P2POp(dist.irecv, into, other), dist.P2POp(dist.isend, x, other)]
    dist.batch_isend_irecv(both)  # message


@pytest.mark.parametrize("pass_on", [blocking, at_once, batched])
def test_a_message_must_fit_its_buffer(pass_on):
    def step(x, size, dtype):
        into = torch.empty(size, dtype=dtype)  # buffer
        pass_on(x, into, 1 - dist.get_rank())

    x = torch.ones(4).half()
    assert not dtypec.check(step, x, (2, 2), x.dtype).findings
    assert marks(dtypec.check(step, x, 5, x.dtype)) == [("collective-mismatch", "message")]
    report = dtypec.check(step, x, 4, None)
    assert marks(report) == [("collective-mismatch", "message")]
    assert mark(report.errors[0].cause.location) == "buffer"


def test_two_ranks_that_both_receive_first_hang():
    def step(x):
        dist.recv(x, 1 - dist.get_rank())  # first
        dist.send(x, 1 - dist.get_rank())

    assert marks(dtypec.check(step, torch.ones(4))) == [("collective-mismatch", "first")]


def test_sizes_and_objects_reach_their_receiver():
    def step(x):
        size = torch.tensor([0 if dist.get_rank() else len(x)])
        blocking(size, size, 1 - dist.get_rank())
        blocking(x, x.new_empty(int(size)).view(2, 2), 1 - dist.get_rank())
        if dist.get_rank():
            dist.send_object_list([{"like": x.half()}], 0)
        else:
            objects = [None]
            dist.recv_object_list(objects, 1)
            assert (objects[0]["like"].dtype, len(objects[0]["like"])) == (torch.float16, 4)

    assert dtypec.check(step, torch.ones(4)).ok


def test_a_real_group_is_traced_and_left_as_it_was():
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        group, members = world(), dict(vars(dist.ProcessGroup))
        x = dtypec.PerRank([torch.ones(4), torch.ones(4).half()])
        report = dtypec.check(lambda x: dist.all_reduce(x, group=group), x)
        assert [error.code for error in report.errors] == ["collective-mismatch"]
        alone = dist.new_group([0])
        with pytest.raises(dtypec.DtypecError, match="cannot be used by rank 1 of 2"):
            dtypec.check(lambda x: dist.all_reduce(x, group=alone), x)
        assert (world(), group.size(), vars(dist.ProcessGroup)) == (group, 1, members)
        assert funcol.all_reduce(torch.ones(2), "sum", group).tolist() == [1, 1]
    finally:
        dist.destroy_process_group()


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda x: world().all_shuffle(x), r"ProcessGroup\.all_shuffle"),
        (lambda x: torch.ops.c10d.send([x], world().boxed(), 1, 0), r"torch\.ops\.c10d\.send"),
    ],
)
def test_an_unknown_collective_fails_the_check_even_if_the_code_goes_on(call, name, monkeypatch):
    monkeypatch.setattr(dist.ProcessGroup, "all_shuffle", lambda group, x: None, raising=False)

    def step(x):
        try:
            call(x)
        except Exception:  # noqa: BLE001
            return x + 1

    with pytest.raises(dtypec.DtypecError, match=rf"test_collectives.py:\d+.*does not know {name}"):
        dtypec.check(step, torch.ones(4), world_size=2)


def test_a_device_mesh_has_a_group_along_each_axis():
    def step(x):
        mesh = init_device_mesh("cuda", (2, 2), mesh_dim_names=("data", "tensor"))
        x = x.half() if mesh.get_local_rank("tensor") else x
        dist.all_reduce(x, group=mesh.get_group("data"))
        dist.all_reduce(x, group=mesh.get_group("tensor"))  # tensor

    report = dtypec.check(step, torch.ones(4), world_size=4)
    assert marks(report) == [("collective-mismatch", "tensor")]
