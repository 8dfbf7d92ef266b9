"""Compares torch.compile's back end with eager PyTorch, on CUDA tensors.

    python tests/python/compile_on_cuda.py [CHECK...]

It needs a CUDA build of PyTorch. It uses a real GPU if there is one, and otherwise the simulator,
on which it also counts launches, waits and traffic. With no arguments it runs every check.
"""

# ruff: noqa: ANN001, ANN002, ANN201, ANN202, ANN204
import copy
import gc
import subprocess
import sys
import threading
import time
import traceback
from functools import partial
from pathlib import Path

import simulated_gpu
import torch
import torch.nn.functional as F
from compiled import assert_same, compare, no_fallback, through_dynamo, through_fx, with_gradients

sys.path.append(str(Path(__file__).parents[2]))
from bench import workloads

CHECKS = {}
SIMULATED = simulated_gpu.is_simulated()


class SkipError(Exception):
    pass


def check(function):
    CHECKS[function.__name__] = function
    return function


def randn(*shape, dtype=torch.float32, device="cuda", grad=False):
    return torch.randn(shape).to(device, dtype).requires_grad_(grad)


class Spent:
    """What the simulator has counted since this was made. On a real GPU that is nothing."""

    def __init__(self):
        self._before = simulated_gpu.counters() if SIMULATED else None

    def __getattr__(self, name):
        if not SIMULATED:
            return 0
        return getattr(simulated_gpu.counters(), name) - getattr(self._before, name)


def lookup(table, ids):
    """It has an index check and a workspace."""
    rows = F.embedding(ids, table).sin()
    return (rows - rows.mean(0)).softmax(-1)


def lookup_arguments(count, device="cuda"):
    return randn(10, 24, device=device), torch.randint(10, (count,)).to(device)


# ---- Launching


@check
def gradients():
    """Autograd's thread for the GPU runs the backward pass, and also compiles it."""
    table, ids = lookup_arguments(6)
    run = compare(lookup, table.requires_grad_(), ids, dynamo=True)
    assert run.left == [], run.reasons
    spent = Spent()
    with_gradients(run)(table, ids)
    assert spent.waits == spent.allocations == spent.modules_loaded == 0
    assert spent.launches or not SIMULATED


@check
def side_stream():
    """On a real GPU, a launch on another stream would read the table before it is filled."""
    table, ids = lookup_arguments(6)
    run, expected = through_fx(lookup, table, ids), lookup(table, ids)
    late, stream = torch.zeros_like(table), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        if not SIMULATED:
            torch.cuda._sleep(200_000_000)
        actual = run(late.copy_(table), ids)
    stream.synchronize()
    assert_same(actual, expected)


@check
def capture():
    """Compiling, new sizes, a strided input and the end of the function all fall in the capture."""
    arguments = [lookup_arguments(count) for count in (6, 40)]
    arguments.append((randn(24, 10).t(), arguments[0][1]))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run = through_fx(lookup, *arguments[0], dynamic=True)
        results = [run(*each) for each in arguments]
        del run
        gc.collect()
    for _ in range(2):
        for table, _ in arguments:
            table.copy_(torch.randn(10, 24))
        graph.replay()
        assert_same(results, [lookup(*each) for each in arguments])


@check
def captured_training():
    """The backward pass is captured from autograd's thread."""
    x, seed = randn(5, 24, grad=True), randn(5, 24)
    graph = torch.cuda.CUDAGraph()

    def step(function):
        return torch.autograd.grad(function(x), x, seed)

    def function(x):
        return F.silu(x).softmax(-1)

    compiled = through_dynamo(function)
    compiled(x)  # Dynamo refuses to compile in a capture, but the backward pass is compiled there
    with torch.cuda.graph(graph):
        actual = step(compiled)
    x.detach().copy_(torch.randn(5, 24))
    graph.replay()
    assert_same(actual, step(function))


@check
def other_gpu():
    """From a new thread, whose current device is the first, and which has no context."""
    if torch.cuda.device_count() < 2:
        raise SkipError("there is one GPU")
    arguments = lookup_arguments(6, "cuda:1")
    run, results = through_fx(lookup, *arguments), []
    thread = threading.Thread(target=lambda: results.append(run(*arguments)))
    thread.start()
    thread.join()
    assert_same(results, [lookup(*arguments)])
    assert torch.cuda.current_device() == 0


@check
def mixed_devices():
    def function(x, sigma, table):
        scaled = (sigma * x + sigma) / (sigma * 3) - sigma
        return scaled, (table * 2).to(x.device) + x, (x * 2).cpu() + 1

    x, sigma, table = randn(4, 40, dtype=torch.bfloat16), torch.tensor(0.3), torch.randn(40)
    run = through_fx(function, x, sigma, table)
    assert run.left == ["_to_copy.default", "upload.default"], run.reasons
    expected = list(function(x, sigma, table))
    if SIMULATED:  # the CPU's kernels would round the scalars
        number, inverse = sigma.item(), 1 / (sigma * 3).item()
        total = ((x * number).float() + number).bfloat16()
        expected[0] = ((total * inverse).float() - number).bfloat16()
    assert_same(run(x, sigma, table), expected, exact=True)


@check
def new_sizes():
    """They take the kernel's variants for short, aligned and very long rows."""
    run = through_fx(lambda x: x.softmax(-1), randn(3, 7), dynamic=True)
    spent = Spent()
    for shape in ((5, 9), (2, 16384), (2, 70001), (16400, 3)):
        x = randn(*shape)
        assert_same(run(x), x.softmax(-1))
    assert spent.modules_loaded == 0


@check
def shared_kernels():
    """Another executable with the same kernels loads nothing, and runs no probe."""
    x = randn(3, 50)
    through_fx(lambda x: x.cumsum(-1).cos(), x)(x)
    spent = Spent()
    run = through_fx(lambda x: x.cumsum(-1).cos(), x)
    assert spent.launches == 0
    run(x)
    assert spent.modules_loaded == 0


@check
def division_by_zero():
    """As in eager, it is no error on CUDA."""
    a, b = torch.arange(6).cuda(), torch.tensor([0, 1, 2, 0, 3, 4]).cuda()
    run = through_fx(lambda a, b: torch.where(b != 0, a // b, -1), a, b)
    assert run.left == [], run.reasons
    assert run(a, b).tolist() == [-1, 1, 1, -1, 1, 1]


def bad_index():
    table, ids = lookup_arguments(6)
    run = through_fx(lookup, table, ids)
    for bad in (ids + 10, ids - 10):
        try:
            run(table, bad).cpu()
        except Exception as error:  # noqa: BLE001
            assert "device-side assert" in str(error), error
        else:
            raise AssertionError("a bad index went unnoticed")


@check
def failed_check():
    """A real GPU is of no more use to the process."""
    if SIMULATED:
        bad_index()
    else:
        subprocess.run([sys.executable, __file__, "--bad-index"], check=True, capture_output=True)


# ---- Kernels


def _cuda_only(x, weight):
    dropped = torch.ops.aten.native_dropout_backward(x, x > 0, 1.25)
    widened = x.softmax(-1, dtype=torch.float32), x.log_softmax(-1, dtype=torch.float32)
    return dropped, *widened, F.rms_norm(x, weight.shape, weight, 1e-5)


@check
def cuda_only_ops():
    x, weight = randn(6, 40, dtype=torch.half, grad=True), randn(40, dtype=torch.half, grad=True)
    run = compare(_cuda_only, x, weight, rtol=4e-3, atol=4e-3)
    assert run.left == [], run.reasons


def _backward_kernels(dtype):
    """Each has its arguments, and the most times that it may move their bytes and its results'."""
    aten, (rows, width) = torch.ops.aten, (2048, 256)
    x, grad, weight = (randn(*shape, dtype=dtype) for shape in [(rows, width)] * 2 + [(width,)])
    moments = randn(rows, 1), randn(rows, 1)
    ids = torch.randint(500, (rows,)).cuda()
    images = randn(8, 16, 32, 32, dtype=dtype)
    channels_last = images.contiguous(memory_format=torch.channels_last)

    def norm(grad, x, mean, scale, weight):
        return aten.native_layer_norm_backward(
            grad, x, [width], mean, scale, weight, weight, [True] * 3
        )

    def loss(logits, ids):
        logits = logits.detach().requires_grad_()
        return torch.autograd.grad(F.cross_entropy(logits, ids), logits)

    def batch_norm(grad, x, weight):
        return aten.native_batch_norm_backward(
            grad, x, weight, None, None, weight, weight, True, 1e-5, [True] * 3
        )

    def embedding(grad, ids):
        return aten.embedding_dense_backward(grad, ids, 500, -1, False)

    return {
        "column sum": (lambda x: x.sum(0), (x,), 1.5),
        "layer norm": (norm, (grad, x, *moments, weight), 3),
        "softmax": (lambda g, y: aten._softmax_backward_data(g, y, -1, dtype), (grad, x), 1.5),
        "loss": (loss, (randn(512, 1001, dtype=dtype), ids[:512]), 3),
        "embedding": (embedding, (grad, ids), 3),
        "batch norm": (batch_norm, (images, images.clone(), randn(16)), 4),
        "channels-last": (batch_norm, (channels_last, channels_last.clone(), randn(16)), 4),
    }


def traffic(dtype):
    """Backward kernels are coalesced, and no launch leaves much of the work to a few threads."""
    if not SIMULATED:
        raise SkipError("only the simulator counts")
    failures = []
    for name, (function, arguments, most_passes) in _backward_kernels(dtype).items():
        run = through_fx(function, *arguments)
        with simulated_gpu.reported_launches() as launches:
            results = run(*arguments)
        tensors = [*arguments, *(results if isinstance(results, tuple | list) else [results])]
        moved = 32 * sum(x.sectors for x in launches)
        passes = moved / sum(x.nbytes for x in tensors)
        fetched = max(32 * x.sectors / x.bytes for x in launches if x.bytes > moved / 10)
        per_thread = max(32 * x.sectors / x.threads for x in launches)
        print(
            f"    {name:14}{len(launches)} launches, {passes:.2f} passes, "
            f"{fetched:.2f} bytes fetched for each used, up to {per_thread:.0f} bytes a thread"
        )
        if run.left or passes > most_passes or fetched > 1.15 or per_thread > 2048:
            failures.append((name, run.left))
    assert not failures, failures


CHECKS["traffic-f32"] = partial(traffic, torch.float32)
CHECKS["traffic-bf16"] = partial(traffic, torch.bfloat16)

# ---- Models


def small_workload(name):
    """The benchmark's model, with one layer, on short texts."""
    try:
        module, inputs = workloads.build(name, is_tiny=True, device="cuda")
    except ImportError as error:
        raise SkipError(error) from None
    return module, shortened(inputs, 16)


def shortened(inputs, length):
    return (
        {key: x[:, :length].clone() for key, x in inputs.items()}
        if "input_ids" in inputs
        else inputs
    )


def loss_and_gradients(function, module, inputs, dtype):
    torch.manual_seed(1)
    loss = workloads.step(function, inputs, True, dtype)["loss"]
    gradients = [x.grad.flatten() for x in module.parameters() if x.grad is not None]
    return loss.cpu(), torch.cat(gradients).cpu()


def distance(actual, expected):
    return float((actual - expected).double().norm() / expected.double().norm())


def assert_trains_alike(compiled, twin, module, inputs, dtype):
    """Under autocast, the loss may be a unit of bf16 off. Gradients that are as near as eager's to
    those in f32 may be twice as far from eager's."""
    with no_fallback():
        actual = loss_and_gradients(compiled.function, twin, inputs, dtype)
    expected = loss_and_gradients(module, module, inputs, dtype)
    limits = [1e-5, 1e-4]
    if dtype != "f32":
        exact = loss_and_gradients(module, module, inputs, "f32")
        limits = [2**-7, 2 * distance(expected[1], exact[1])]
    errors = list(map(distance, actual, expected))
    print(f"    relative errors: {errors[0]:.1e} in the loss, {errors[1]:.1e} in the gradients")
    assert all(error <= limit for error, limit in zip(errors, limits, strict=True)), limits


def model(name, dtype):
    module, inputs = small_workload(name)
    twin = copy.deepcopy(module)
    compiled = through_dynamo(twin)
    assert_trains_alike(compiled, twin, module, inputs, dtype)
    print(f"    {len(compiled.regions)} regions; left to PyTorch: {' '.join(compiled.left)}")
    assert compiled.regions


for _name in workloads.WORKLOADS:
    for _dtype in ("f32", "bf16"):
        CHECKS[f"{_name}-{_dtype}"] = partial(model, _name, _dtype)


class Decoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.norm = torch.nn.Embedding(50, 32), torch.nn.LayerNorm(32)
        self.hidden, self.head = torch.nn.Linear(32, 32), torch.nn.Linear(32, 50)

    def forward(self, input_ids, labels):
        x = self.table(input_ids)
        logits = self.head(x + F.gelu(self.hidden(self.norm(x))))
        return {"loss": F.cross_entropy(logits.flatten(0, 1), labels.flatten())}


@check
def small_decoder():
    """It needs nothing but PyTorch."""
    module, (ids, labels) = Decoder().cuda(), torch.randint(50, (2, 3, 9)).cuda()
    twin = copy.deepcopy(module)
    compiled = through_dynamo(twin)
    assert_trains_alike(compiled, twin, module, {"input_ids": ids, "labels": labels}, "bf16")
    assert compiled.left == ["addmm.default", "mm.default"], compiled.reasons


@check
def symbolic_llama():
    module, inputs = small_workload("llama")
    twin = copy.deepcopy(module)
    compiled = through_dynamo(twin, dynamic=True)
    assert_trains_alike(compiled, twin, module, inputs, "f32")
    spent, programs = Spent(), len(compiled.programs)
    other = {key: x.cuda() for key, x in shortened(workloads.texts(3), 27).items()}
    assert_trains_alike(compiled, twin, module, other, "f32")
    assert (spent.modules_loaded, len(compiled.programs)) == (0, programs)


@check
def adamw():
    shapes = [(40, 24), (24,), (7, 3, 3), (1,), (5000,)]
    own = [randn(*shape, grad=True) for shape in shapes]
    eagers = copy.deepcopy(own)
    optimizers = torch.optim.AdamW(own, lr=0.01), torch.optim.AdamW(eagers, lr=0.01)
    step = through_dynamo(optimizers[0].step)
    for _ in range(3):
        for x, y in zip(own, eagers, strict=True):
            x.grad = y.grad = randn(*x.shape)
        spent = Spent()
        step()
        launches, waits = spent.launches, spent.waits
        optimizers[1].step()
    print(f"    {launches} launches; left to PyTorch: {' '.join(step.left)}")
    assert_same(own, eagers)
    assert step.regions and not waits and launches <= 4


def run_check(name):
    started = time.process_time()
    torch.manual_seed(0)
    try:
        CHECKS[name]()
    except SkipError as reason:
        print(f"skipped {name}: {reason}", flush=True)
    except Exception:  # noqa: BLE001
        print(f"FAILED  {name}\n{traceback.format_exc()}", flush=True)
        return False
    else:
        print(f"passed  {name}, in {time.process_time() - started:.1f} CPU seconds", flush=True)
    return True


def main(names):
    if SIMULATED:
        simulated_gpu.start()
    elif not torch.cuda.is_available():
        simulated_gpu.restart_on_the_simulator()
    torch.backends.cudnn.allow_tf32 = False  # it would magnify a difference in the last bit
    if names == ["--bad-index"]:
        return bad_index()
    if unknown := set(names) - CHECKS.keys():
        return f"there is no check {unknown.pop()}, but there are: {' '.join(CHECKS)}"
    failed = [name for name in names or CHECKS if not run_check(name)]
    print(f"{len(failed)} failed, on {torch.cuda.get_device_name()}", *failed)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
