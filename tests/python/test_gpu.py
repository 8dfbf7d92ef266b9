"""The pretended GPU: what code that asks about it is told, during a check and after it."""

import copy
import functools
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support import mark
from torch import nn
from torch.cuda import Event, Stream, is_available

import dtypec

BF16, F16, F32 = torch.bfloat16, torch.float16, torch.float32


def answer(question, **options):
    answers = []
    assert dtypec.check(lambda x: answers.append(question()), torch.ones(1), **options).ok
    return answers[-1]


def test_the_branch_for_a_gpu_is_the_one_checked():
    def main(model, x):
        return model.to(BF16 if is_available() else F32)(x)

    (error,) = dtypec.check(main, nn.Linear(8, 8), torch.ones(4, 8)).errors
    assert error.code == "operand-mismatch"


@pytest.mark.parametrize(
    ("gpu", "name", "capability", "has_bf16"),
    [
        (None, "NVIDIA H100 80GB HBM3", (9, 0), True),
        ("a100", "NVIDIA A100-SXM4-80GB", (8, 0), True),
        ("RTX 4090", "NVIDIA GeForce RTX 4090", (8, 9), True),
        ("Tesla T4", "Tesla T4", (7, 5), False),
        ("V100", "Tesla V100-SXM2-32GB", (7, 0), False),
    ],
)
def test_a_card_answers_as_itself(gpu, name, capability, has_bf16):
    def ask():
        cuda = torch.cuda
        native, emulated = cuda.is_bf16_supported(False), cuda.is_bf16_supported()
        return cuda.get_device_name(), cuda.get_device_capability(), native, emulated

    assert answer(ask, gpu=gpu) == (name, capability, has_bf16, True)


def test_an_unknown_card_is_refused():
    with pytest.raises(ValueError, match=r"unknown GPU 'H1000'.*H100"):
        dtypec.check(torch.sin, torch.ones(1), gpu="H1000")


def test_a_function_keeps_its_own_gpu_parameter():
    seen = []
    dtypec.check(lambda x, gpu: seen.append(gpu), torch.ones(1), gpu=3)
    for device in 0, "cuda:1", "0,1":
        dtypec.check(lambda x, **options: seen.append(options["gpu"]), torch.ones(1), gpu=device)
    assert seen == [3, 0, "cuda:1", "0,1"]


def test_the_build_has_cuda():
    def ask():
        return [
            torch.version.cuda,
            torch.backends.cuda.is_built(),
            torch.backends.cudnn.is_available(),
            torch.backends.cudnn.version() > 9000,
            torch.distributed.is_nccl_available(),
            torch.cuda.nccl.version() > (2, 10),
            torch.accelerator.is_available(),
            torch.accelerator.current_accelerator().type == "cuda",
            torch.get_device_module() is torch.cuda,
            "sm_90" in torch.cuda.get_arch_list(),
        ]

    assert all(answer(ask))


def test_each_rank_has_its_own_device():
    seen = []

    def main(x):
        torch.cuda.set_device(torch.distributed.get_rank())
        with torch.cuda.device(0):
            inner = torch.accelerator.current_device_index()
        seen.append((torch.cuda.device_count(), inner, str(x.cuda().device)))

    dtypec.check(main, torch.ones(1), world_size=2)
    assert seen == [(2, 0, "cuda:0"), (2, 0, "cuda:1")]


def test_streams_and_events():
    def main(x):
        side, start, end = Stream(priority=-1), Event(enable_timing=True), torch.Event("cuda")
        assert isinstance(side, torch.cuda.Stream) and isinstance(side, torch.Stream)
        side.wait_stream(torch.cuda.current_stream())
        start.record()
        with torch.cuda.stream(side):
            assert torch.cuda.current_stream() == side == torch.accelerator.current_stream()
            y = x.pin_memory().to("cuda", non_blocking=True).half()
        assert torch.cuda.current_stream() == torch.cuda.default_stream() != side
        y.record_stream(side)
        with torch.Stream(device="cuda") as other:
            other.record_event(end).synchronize()
        torch.accelerator.synchronize()
        assert start.elapsed_time(end) > 0
        return y @ x

    assert len(dtypec.check(main, torch.ones(2, 2)).errors) == 1


def test_memory_queries():
    def ask():
        cuda = torch.cuda
        cuda.empty_cache()
        cuda.reset_peak_memory_stats()
        cuda.set_per_process_memory_fraction(0.5)
        cuda.memory._record_memory_history(max_entries=10)
        assert "Allocated memory" in cuda.memory_summary()
        assert cuda.memory_stats()["active_bytes.all.peak"] == cuda.max_memory_allocated() == 0
        assert torch.accelerator.max_memory_reserved() == cuda.utilization() == 0
        return cuda.mem_get_info()[1], cuda.get_device_properties("cuda:0").total_memory

    assert answer(ask, gpu="T4") == (15 << 30, 15 << 30)


def test_random_state_is_saved_and_resumed(tmp_path):
    def ask():
        torch.manual_seed(7)
        torch.save(torch.cuda.get_rng_state_all(), tmp_path / "state.pt")
        with torch.random.fork_rng():
            torch.cuda.manual_seed_all(8)
            inner = torch.cuda.initial_seed()
        torch.cuda.set_rng_state_all(torch.load(tmp_path / "state.pt"))
        return inner, torch.cuda.initial_seed()

    assert answer(ask) == (8, 7)


def test_what_a_graph_captures_is_checked():
    def main(model, x):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=torch.cuda.graph_pool_handle()):
            assert torch.cuda.is_current_stream_capturing()
            model(x.half())
        assert not torch.cuda.is_current_stream_capturing()
        graph.replay()
        torch.cuda.make_graphed_callables(model, (x,))(x.bfloat16())

    assert len(dtypec.check(main, nn.Linear(8, 8), torch.ones(4, 8)).errors) == 2


def test_profilers_run_their_handlers(tmp_path):
    path, seen = tmp_path / "trace.json", []

    def ready(profile):
        profile.key_averages().table(sort_by="cuda_time_total")
        profile.export_chrome_trace(str(path))
        seen.append(json.loads(path.read_text()))

    def main(x):
        schedule = torch.profiler.schedule(wait=0, warmup=1, active=1, repeat=1)
        with torch.profiler.profile(schedule=schedule, on_trace_ready=ready) as profile:
            for _ in range(3):
                with torch.profiler.record_function("step"), torch.cuda.nvtx.range("step"):
                    x = x + 1
                profile.step()
        with torch.cuda.profiler.profile(), torch.autograd.profiler.emit_nvtx():
            return x + 1

    assert dtypec.check(main, torch.ones(1)).checked == 4
    assert seen == [{"traceEvents": []}] and not path.exists()


def test_legacy_tensor_types():
    def ask():
        x = torch.cuda.HalfTensor(2, 3)
        assert isinstance(x, torch.cuda.HalfTensor) and not isinstance(x, torch.cuda.FloatTensor)
        torch.set_default_tensor_type(torch.cuda.DoubleTensor)
        made = [x, x.type(torch.cuda.FloatTensor), torch.cuda.LongTensor([1, 2]), torch.ones(1)]
        return [(each.dtype, tuple(each.shape)) for each in made]

    assert answer(ask) == [(F16, (2, 3)), (F32, (2, 3)), (torch.int64, (2,)), (torch.float64, (1,))]
    assert torch.ones(1).type() == "torch.FloatTensor"


@functools.lru_cache
def card_name():
    return torch.cuda.get_device_name() if torch.cuda.is_available() else "none"


@functools.cache
def has_cuda():
    return torch.cuda.is_available()


@functools.cache
def cached_model():
    return nn.Identity().to("cuda" if torch.cuda.is_available() else "cpu")


def test_cached_conclusions_follow_the_check():
    def ask():
        return card_name(), has_cuda(), cached_model()

    before = ask()
    assert answer(ask, gpu="T4") == ("Tesla T4", True, before[2])
    assert answer(ask, gpu="L4")[0] == "NVIDIA L4"
    assert ask() == before


def test_nothing_is_left_pretended():
    def state():
        cuda = torch.cuda
        return cuda.is_available(), cuda.device_count(), cuda.is_initialized(), torch.version.cuda

    before = state(), dict(vars(torch._C)), dict(vars(Stream))
    assert answer(state)[:3] == (True, 1, True)
    assert (state(), vars(torch._C), vars(Stream)) == before


@pytest.mark.parametrize(("gpu", "count"), [("A100", 1), ("L4", 0)])
def test_fp8_products_need_a_recent_card(gpu, count):
    def multiply(a, b, scale):
        fp8 = torch.float8_e4m3fn
        return torch._scaled_mm(a.to(fp8), b.to(fp8).T, scale, scale, out_dtype=BF16)

    report = dtypec.check(multiply, torch.ones(16, 16), torch.ones(16, 16), torch.ones(()), gpu=gpu)
    assert ["capability 8.9" in error.message for error in report.errors] == [True] * count


def test_a_tensor_knows_its_device():
    def ask():
        made, model = torch.ones(2), nn.Linear(2, 2).to(0)
        moved = made.to(0)
        on_cpu = [made, made[0] + 1, torch.tensor([1]), torch.from_numpy(np.ones(2)), moved.cpu()]
        on_cpu += [moved.to(made), moved.type(torch.FloatTensor), made.new_tensor(1), made.half()]
        on_gpu = [moved, moved * made[0], model(moved), made.cuda().half(), made.type_as(moved)]
        on_gpu += [torch.tensor([1], device=0), torch.zeros_like(made, device="cuda")]
        with torch.device("cuda"):
            on_gpu.append(torch.ones(2))
        on_cpu.append(model.cpu().weight)
        return [{(str(x.device), x.is_cuda) for x in each} for each in (on_cpu, on_gpu)]

    assert answer(ask) == [{("cpu", False)}, {("cuda:0", True)}]


def test_a_gradient_crosses_devices():
    def ask():
        x = torch.ones(2, requires_grad=True)
        x.cuda().half().cpu().sum().backward()
        return x.grad.dtype

    assert answer(ask) == F32


def test_torchvisions_transforms_give_their_real_types():
    from PIL import Image
    from torchvision import transforms

    pipeline = transforms.Compose(
        [
            transforms.RandomAffine(10, scale=(0.9, 1.1)),
            transforms.RandomResizedCrop(8),
            transforms.ToTensor(),
            transforms.GaussianBlur(3),
            transforms.Normalize([0.5], [0.5]),
        ]
    )

    def ask():
        image = pipeline(Image.new("RGB", (16, 16)))
        return image.dtype, image.shape, isinstance(image, torch.FloatTensor)

    assert answer(ask) == ask()


def test_from_numpy_is_the_cause_of_its_dtype():
    def main(linear):
        features = torch.from_numpy(np.ones((1000, 8)))  # loaded
        return linear(features.cuda())

    (error,) = dtypec.check(main, nn.Linear(8, 8)).errors
    assert mark(error.cause.location) == "loaded"
    assert error.cause.message == "f64 comes from this from_numpy"


def test_generators_know_their_device_and_resume(tmp_path):
    def ask():
        host, gpu = torch.Generator(), torch.Generator("cuda").manual_seed(3)
        torch.save([host.get_state(), gpu.get_state()], tmp_path / "state.pt")
        for generator, state in zip((host, gpu), torch.load(tmp_path / "state.pt"), strict=True):
            generator.set_state(state)
        torch.randn(2, generator=gpu, device="cuda")
        return host.device.type, gpu.device.type, copy.deepcopy(gpu).initial_seed()

    assert answer(ask) == ("cpu", "cuda", 3)


def test_another_thread_can_move_tensors():
    def main(model, x):
        with ThreadPoolExecutor(1) as pool:
            halved = x.half()
            first = pool.submit(lambda: halved.to("cuda", non_blocking=True)).result()
            second = pool.submit(lambda: torch.ones(4, 8).pin_memory().cuda()).result()
        return model(first), model(second)

    assert len(dtypec.check(main, nn.Linear(8, 8), torch.ones(4, 8)).errors) == 1


def test_rows_of_a_batch_are_filled_without_overflow():
    def collate(images, rows):
        batch = torch.zeros(images.shape, dtype=torch.uint8)
        for row, image in zip(rows, images, strict=True):
            batch[row] += image.clamp(max=255)
        return batch

    images = torch.ones(3, 2000, dtype=torch.uint8)
    assert not dtypec.check(collate, images, [0, 1, 2]).findings
    assert [x.code for x in dtypec.check(collate, images, [0, 1, 1]).findings] == [
        "integer-overflow"
    ]
