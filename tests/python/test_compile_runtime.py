"""Launching compiled regions: unusual tensors, sizes, threads, forks and failed checks."""

import contextlib
import inspect
import os
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from compiled import assert_same, no_fallback, through_dynamo, through_fx
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

import dtypec
from dtypec.torch_compile import launch
from dtypec.torch_compile.failure import forget_warnings
from dtypec.torch_compile.program import Program

ROOT = Path(__file__).parents[2]


def scaled(x, y):
    return (x * y + 1).relu()


def matrix(rows=4, columns=6, dtype=torch.float32):
    return torch.randn(rows, columns).to(dtype)


def launchers(run):
    return {x for program in run.programs for x in program.launchers.values()}


def kernels_compiled(run):
    return sum(x.executable.kernels_compiled for x in launchers(run))


@pytest.fixture(scope="module")
def run():
    return through_fx(scaled, matrix(), matrix())


@contextlib.contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def entries(folder):
    return len(list(Path(folder).iterdir()))


# ---- Compiling


def test_the_package_imports_its_modules_only_when_they_are_used():
    code = "import sys, dtypec; print(*[x for x in sys.modules if x.startswith('dtypec.')])"
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    loaded = subprocess.check_output([sys.executable, "-c", code], env=environment).split()
    assert not {b"dtypec.api", b"dtypec.script", b"dtypec.isolation"} & set(loaded)
    assert all(getattr(dtypec, name) for name in dtypec.__all__)
    assert not hasattr(dtypec, "absent")


def test_a_graph_compiles_only_the_kernels_that_are_new(tmp_path, monkeypatch):
    monkeypatch.setenv("DTYPEC_CACHE_DIR", str(tmp_path))
    first = through_fx(lambda x, y: (x * 71.5, y * 72.5), matrix(), matrix(3, 3))
    second = through_fx(lambda x, y: (x * 71.5, y * 73.5), matrix(), matrix(3, 3))
    assert (kernels_compiled(first), kernels_compiled(second)) == (2, 1)


def test_a_region_that_clang_refuses_runs_in_pytorch(tmp_path, monkeypatch):
    def function(x):
        left = x.tanh().view(x.shape[1], -1), torch.ones_like(x).sum()
        return left[0].cummax(0).values * 74.5, left[1]

    clang = tmp_path / "clang"
    clang.write_text('#!/bin/sh\ncd $TMPDIR; cat > c; ! grep -q k_tanh c && clang "$@" < c')
    clang.chmod(0o755)
    monkeypatch.setenv("DTYPEC_CLANG", str(clang))
    module = make_fx(function, tracing_mode="symbolic")(matrix())
    forget_warnings()
    with pytest.warns(dtypec.FallbackWarning, match="could not compile"):
        program = Program(module)
    assert program.failures
    assert program.launchers
    x = matrix(8, 10)
    assert_same(program.function([x]), function(x))


# ---- Tensors that are not what was traced


UNUSUAL = {
    "transposed": lambda: matrix(6, 4).t(),
    "sliced": lambda: matrix(9, 20)[1::2, 3:9],
    "broadcast": lambda: matrix(1).expand(4, 6),
    "misaligned": lambda: (
        torch.frombuffer(bytearray(97), dtype=torch.float32, offset=1).view(4, 6).copy_(matrix())
    ),
    "zero": lambda: torch._efficientzerotensor(4, 6),
    "negated": lambda: matrix()._neg_view(),
    "parameter": lambda: torch.nn.Parameter(matrix()),
    "inference": torch.inference_mode()(matrix),
}


@pytest.mark.parametrize("kind", UNUSUAL)
def test_the_kernels_take_an_unusual_tensor_between_usual_ones(run, kind):
    for make in (matrix, UNUSUAL[kind], UNUSUAL[kind], matrix):
        x, y = make(), matrix()
        assert_same(run(x, y), scaled(x.clone(), y).detach(), exact=True, strides=False)


def test_one_tensor_may_be_given_twice(run):
    x, y = matrix(), matrix()
    for pair in ((x, x), (y, y), (x, y)):
        assert_same(run(*pair), scaled(*pair), exact=True)


class Subclass(torch.Tensor):
    pass


UNFIT = {
    "narrower": lambda: matrix(dtype=torch.bfloat16),
    "wider": lambda: matrix(dtype=torch.float64),
    "smaller": lambda: matrix(1),
    "of another rank": lambda: torch.randn(6),
    "of too many axes": lambda: matrix().view(*[1] * 9, 4, 6),
    "subclass": lambda: matrix().as_subclass(Subclass),
}


@pytest.mark.parametrize("kind", UNFIT)
def test_pytorch_takes_a_tensor_that_the_kernels_cannot(run, kind):
    x, y = UNFIT[kind](), matrix()
    run(y, matrix())
    with pytest.warns(dtypec.FallbackWarning, match="leaves a call"):
        assert_same(run.function(x, y), scaled(x, y), exact=True)


def test_a_batch_of_gradients_is_left_to_pytorch(run):
    xs, y = torch.randn(3, 4, 6), matrix()
    with pytest.warns(dtypec.FallbackWarning, match="not a plain strided tensor"):
        assert_same(torch.vmap(run.function, (0, None))(xs, y), scaled(xs, y), exact=True)


def test_a_broadcast_example_does_not_bind_later_calls():
    x, y = matrix(), matrix()
    run = through_fx(scaled, matrix(1).expand(4, 6), y)
    with pytest.warns(dtypec.FallbackWarning, match="broadcast"):
        assert_same(run.function(x, y), scaled(x, y), exact=True)


def test_a_call_keeps_no_tensor_alive(run):
    x = matrix(4, 7)[:, 1:]
    references = weakref.ref(x), weakref.ref(run(x, matrix()))
    del x
    assert [each() for each in references] == [None, None]


# ---- Views


def views(x):
    doubled = x * 2
    chain = doubled[1:, 2:].t().unsqueeze(0).expand(2, -1, -1)
    given = x.reshape(-1)[3:].cummax(0).values
    return chain, (x * 3).split(2, 1)[1], given, (x * 4).view(torch.int32), x[1:].t()


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_chain_of_views_is_one_step(dynamic):
    run = through_fx(views, matrix(), dynamic=dynamic)
    assert "expand" not in run.programs[0].module.code
    rows = 7 if dynamic else 4
    for x in (matrix(rows), matrix(rows + 2)[2:], matrix(6, rows).t()):
        results = run(x)
        assert_same(results, views(x), exact=True, strides=x.is_contiguous())
        assert results[-1]._base is not None


def test_a_write_to_a_result_that_backward_needs_is_noticed():
    result = through_dynamo(lambda x: x.exp())(matrix().requires_grad_())
    result.detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_results_that_share_memory_share_a_version():
    base, view = through_fx(lambda x: ((y := x * 2), y.t()), matrix())(matrix())
    base.add_(1)
    assert view._version == 1


# ---- Calls that skip AOTAutograd's wrapper


def test_only_a_pure_graph_is_called_directly():
    def callers(function, *args):
        run, names = through_dynamo(function), []
        run(*args)
        sys.setprofile(lambda frame, *_: names.append(Path(frame.f_code.co_filename).name))
        try:
            return run(*args), "runtime_wrappers.py" not in names
        finally:
            sys.setprofile(None)

    x, weight = matrix(), matrix().requires_grad_()
    result, is_direct = callers(lambda x, y: scaled(x, y.detach()), x, weight)
    assert is_direct
    assert not result.requires_grad
    assert result.equal(scaled(x, weight))

    (_, alias), is_direct = callers(lambda x: (x + 1, x.t()), x)
    assert not is_direct
    assert alias._base is x

    _, is_direct = callers(lambda x: x.add_(1) + 1, x)
    assert not is_direct
    assert x._version == 2


def test_a_direct_call_tells_the_next_graph_which_sizes_vary():
    def broken(x):
        y = scaled(x, x)
        torch._dynamo.graph_break()
        return scaled(y, y)

    run = through_dynamo(broken)
    for rows in (3, 5):
        x = matrix(rows)
        torch._dynamo.mark_dynamic(x, 0)
        assert run(x).equal(broken(x))
    assert len(run.programs) == 2


# ---- Sizes


def test_new_sizes_compile_nothing_and_take_bounded_memory(monkeypatch, tmp_path):
    def step(x, weight):
        return functional.layer_norm(x @ weight, [8]).softmax(1).sum(0) * 75.5

    monkeypatch.setenv("DTYPEC_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(launch, "MAX_SIZES", 4)
    run = through_dynamo(step, dynamic=True)
    weight = matrix(8, 8).requires_grad_()
    for count, sizes in enumerate([(3, 5), *((2 + i % 3, 7 + 13 * i) for i in range(9)), (3, 5)]):
        x = torch.randn(*sizes, 8)
        results = [(y := f(x, weight), torch.autograd.grad(y[0, 0], weight)) for f in (run, step)]
        assert_same(*results, rtol=1e-4, atol=1e-4)
        if not count:
            monkeypatch.setenv("DTYPEC_CLANG", "/absent")
            before = len(run.programs), entries(tmp_path / "cache")
    assert (len(run.programs), entries(tmp_path / "cache")) == before
    assert max(len(x._calls) for x in launchers(run)) <= 4


# ---- Threads and forks


def test_executables_have_no_thread_or_descriptor_of_their_own():
    x = matrix(512, 512)
    with threads(3):
        expected = scaled(x, x.t())
        before = entries("/proc/self/task"), entries("/proc/self/fd")
        runs = [through_fx(scaled, x, x.t()) for _ in range(4)]
        for run in runs:
            assert_same(run(x, x.t()), expected, exact=True)
        assert (entries("/proc/self/task"), entries("/proc/self/fd")) == before
        assert all(x.device.options["threads"] == 3 for x in launchers(runs[0]))


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_forked_child_runs_and_compiles():
    x = matrix(512, 512)
    with threads(2):
        run = through_fx(scaled, x, x.t())
        expected = run(x, x.t()).numpy().tobytes()
        child = os.fork()
        if not child:
            status = 1
            try:
                is_right = run(x, x.t()).numpy().tobytes() == expected
                torch.set_num_threads(1)  # as a DataLoader's worker does
                status = not (is_right and through_fx(torch.neg, x)(x).equal(-x))
            finally:
                os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


def test_threads_share_a_function_and_each_sees_its_own_failures():
    def lookup(ids, table):
        return functional.embedding(ids, table).relu()

    table = matrix(50, 64)
    run = through_fx(lookup, torch.zeros(3, dtype=torch.int64), table, dynamic=True).function

    def work(number):
        for count in range(2, 150):
            ids = (torch.arange(count * (number + 1)) + number) % 50
            if number % 2:
                with pytest.raises(IndexError):
                    run(ids + 50, table)
            assert run(ids, table).equal(lookup(ids, table))

    with no_fallback(), threads(2), ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


# ---- Failed checks


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: functional.embedding(i, x) + 1,
        lambda x, i: x[i].sum(),
        lambda x, i: x.gather(0, i[:, None]),
        lambda x, i: functional.cross_entropy(x, i),
        lambda x, i: i // (i - 9),
        lambda x, i: i % (i - 9),
    ],
)
def test_a_failed_check_raises_eagers_error_and_later_calls_work(function):
    x, good, bad = matrix(), torch.tensor([0, 1, 2, 3]), torch.tensor([0, 1, 9, 3])
    run = through_fx(function, x, good)
    assert any(each.executable.has_checks for each in launchers(run))
    with pytest.raises((IndexError, RuntimeError)) as eagers:
        function(x, bad)
    for _ in range(2):
        with pytest.raises(eagers.type) as ours:
            run(x, bad)
        assert str(ours.value).startswith(str(eagers.value))
        assert_same(run(x, good), function(x, good))


def test_the_error_names_the_line_of_the_layer_that_failed():
    def twice(table, first, second):
        table = table[first].cummax(0).values
        return table[second].cummax(0).values

    run = through_dynamo(twice)
    line = inspect.getsourcelines(twice)[1]
    good, bad = torch.arange(4), torch.arange(4) + 1
    for offset, indices in enumerate([(bad, good), (good.clone(), bad)], 1):
        with pytest.raises(IndexError, match=rf'{Path(__file__).name}", line {line + offset}\b'):
            run(matrix(), *indices)
    assert len(launchers(run)) == 1


def test_a_failed_write_leaves_the_cache_as_it_was():
    def store(cache, position, row):
        cache.index_copy_(0, position, row * 2)

    run, cache, row = through_dynamo(store), torch.zeros(4, 6), matrix(1)
    with pytest.raises(IndexError):
        run(cache, torch.tensor([4]), row)
    assert not cache.any()
    run(cache, torch.tensor([3]), row)
    assert cache[3:].equal(row * 2)
