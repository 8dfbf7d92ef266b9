"""Stands for the functions of torch._C that would call CUDA, cuDNN or NCCL."""

from __future__ import annotations

import sys
import uuid
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
import torch.cuda.nccl

from ...cards import CARDS, Card
from ...patches import Patches
from . import memory
from .generators import CudaGenerator
from .streams import Stream

# For a build that has none. They are those of PyTorch 2.10's wheels for CUDA.
_CUDA_VERSION = "12.8"
_CUDNN_VERSION = 91002
_NCCL_VERSION = (2, 27, 5)

_DO_NOTHING = """
    _cuda_init _cuda_synchronize _cuda_ipc_collect _cuda_sleep _cuda_set_sync_debug_mode
    _cuda_emptyCache _cuda_resetPeakMemoryStats _cuda_resetAccumulatedMemoryStats
    _cuda_resetPeakHostMemoryStats _cuda_resetAccumulatedHostMemoryStats _cuda_setMemoryFraction
    _cuda_record_memory_history _cuda_record_memory_history_legacy
    _cuda_attach_out_of_memory_observer
    _cuda_cudaCachingAllocator_set_allocator_settings _cuda_cudaCachingAllocator_enable
    _cuda_clearCublasWorkspaces _cuda_set_cudnn_benchmark_limit _host_emptyCache
    _set_blas_preferred_backend _set_linalg_preferred_backend
    _accelerator_synchronizeDevice _accelerator_emptyCache _accelerator_emptyHostCache
    _accelerator_resetPeakStats _accelerator_resetAccumulatedStats _accelerator_setAllocatorSettings
""".split()
_IMPORTED_BY_COMPILERS = """
    _cuda_getCurrentRawStream _cuda_CUDAAllocator_AllocatorState _set_cached_tensors_enabled
""".split()
_PLAN_CACHE = """
    _cufft_clear_plan_cache _cufft_get_plan_cache_size
    _cufft_get_plan_cache_max_size _cufft_set_plan_cache_max_size
""".split()
_NVTX = "rangePushA rangePop rangeStartA rangeEnd markA deviceRangeStart deviceRangeEnd".split()
_RUNTIME = "cudaProfilerStart cudaProfilerStop cudaHostRegister cudaHostUnregister".split()
_SENSORS = "utilization memory_usage device_memory_used temperature power_draw clock_rate".split()


class Driver:
    """The state of the pretended GPUs during one trace."""

    def __init__(self, card: Card, count: int) -> None:
        self.card = card
        self.count = count
        self.device = 0
        self.hides_a_real_gpu = torch.cuda.is_available()
        self.generators = tuple(map(CudaGenerator, range(count)))
        self._streams: dict[int, int] = {}  # the id of each device's current one

    def set_device(self, index: int) -> int:
        """Gives the one that was current. A negative index changes nothing."""
        if index < 0:
            return -1
        before, self.device = self.device, index
        return before

    def stream(self, index: int) -> dict[str, int]:
        index = self.device if index < 0 else index
        return Stream.ids(self._streams.get(index, 0), index)

    def set_stream(self, stream_id: int, device_index: int, device_type: int = 0) -> None:
        self.device = device_index
        self._streams[device_index] = stream_id

    def properties(self, index: int) -> SimpleNamespace:
        card = self.card
        shared = {(8, 0): 163, (9, 0): 227, (10, 0): 227, (7, 0): 96, (7, 5): 64, (6, 0): 48}
        shared_bytes = shared.get(card.capability, 99) << 10
        return SimpleNamespace(
            name=card.name,
            major=card.capability[0],
            minor=card.capability[1],
            total_memory=card.memory_gib << 30,
            multi_processor_count=card.multiprocessors,
            shared_memory_per_block=48 << 10,
            shared_memory_per_block_optin=shared_bytes,
            shared_memory_per_multiprocessor=shared_bytes + (card.capability >= (8, 0)) * 1024,
            uuid=uuid.UUID(int=index),
            gcnArchName=card.name,
            pci_bus_id=index,
            pci_device_id=0,
            pci_domain_id=0,
            is_integrated=0,
            is_multi_gpu_board=0,
            warp_size=32,
            max_threads_per_block=1024,
            regs_per_multiprocessor=1 << 16,
            # The rest are an H100's, whatever the card. They only tune kernels.
            max_threads_per_multi_processor=2048,
            L2_cache_size=50 << 20,
            clock_rate=1_980_000,
            memory_clock_rate=2_619_000,
            memory_bus_width=5120,
        )

    def free_and_total(self, index: int = 0) -> tuple[int, int]:
        return self.card.memory_gib << 30, self.card.memory_gib << 30

    def can_use_flash_attention(self, params: Any, debug: bool = False) -> bool:
        is_half = params.query.dtype in (torch.float16, torch.bfloat16)
        return self.card.capability >= (8, 0) and is_half and params.attn_mask is None

    def can_use_efficient_attention(self, params: Any, debug: bool = False) -> bool:
        dtypes = [torch.float16, torch.float32] + [torch.bfloat16] * (self.card.capability[0] >= 8)
        return params.query.dtype in dtypes


_active: list[Driver] = []


def is_pretending() -> bool:
    return bool(_active)


def current() -> Driver:
    return _active[-1]


def install(patches: Patches, card: Card, count: int) -> None:
    driver = Driver(card, count)
    _active.append(driver)
    patches.callback(_active.pop)
    for name, function in _natives().items():
        _replace(patches, torch._C, name, function)
    for name in _IMPORTED_BY_COMPILERS:
        if not hasattr(torch._C, name):
            patches.attribute(torch._C, name, _answer(0))
    _install_cuda(patches, driver)
    _install_libraries(patches)


def _answer(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


def _replace(patches: Patches, owner: Any, name: str, function: Callable[..., Any]) -> None:
    """A module that is first imported during the trace may keep the replacement for good."""
    original = getattr(owner, name, function)

    def either(*args: Any, **kwargs: Any) -> Any:
        return (function if _active else original)(*args, **kwargs)

    either.__name__ = either.__qualname__ = name
    patches.attribute(owner, name, either)


def _set_device(index: int) -> int:
    return current().set_device(index)


def _natives() -> dict[str, Callable[..., Any]]:
    major, minor, patch = _NCCL_VERSION
    capabilities = sorted({card.capability for card in CARDS.values()})
    return {
        **dict.fromkeys(_DO_NOTHING, _answer(None)),
        "_cuda_getDeviceCount": lambda: current().count,
        "_cuda_getDevice": lambda: current().device,
        "_cuda_setDevice": _set_device,
        "_cuda_exchangeDevice": _set_device,
        "_cuda_maybeExchangeDevice": _set_device,
        "_cuda_hasPrimaryContext": lambda index: index == current().device,
        "_cuda_canDeviceAccessPeer": lambda device, peer: device != peer,
        "_cuda_getArchFlags": _answer(" ".join(f"sm_{a}{b}" for a, b in capabilities)),
        "_cuda_getCurrentStream": lambda index: tuple(current().stream(index).values()),
        "_cuda_getDefaultStream": lambda index: tuple(Stream.ids(0, index).values()),
        "_cuda_setStream": lambda **ids: current().set_stream(**ids),
        "_cuda_getCurrentBlasHandle": _answer(0),
        "_cuda_get_sync_debug_mode": _answer(0),
        "_cuda_get_cudnn_benchmark_limit": _answer(10),
        "_cuda_getAllocatorBackend": _answer("native"),
        "_cuda_getMemoryFraction": _answer(1.0),
        "_cuda_memoryStats": memory.statistics,
        "_cuda_hostMemoryStats": memory.host_statistics,
        "_cuda_memorySnapshot": memory.snapshot,
        "_get_accelerator": _answer(torch.device("cuda")),
        "_accelerator_getAccelerator": _answer(torch.device("cuda")),
        "_accelerator_getDeviceIndex": lambda: current().device,
        "_accelerator_setDeviceIndex": _set_device,
        "_accelerator_exchangeDevice": _set_device,
        "_accelerator_maybeExchangeDevice": _set_device,
        "_accelerator_getStream": lambda index: Stream(**current().stream(index)),
        "_accelerator_setStream": lambda s: current().set_stream(s.stream_id, s.device_index),
        "_accelerator_getDefaultGenerator": lambda index: current().generators[index],
        "_accelerator_isAllocatorInitialized": _answer(True),
        "_accelerator_getDeviceStats": memory.statistics,
        "_accelerator_getMemoryInfo": lambda index: current().free_and_total(),
        "_is_flash_attention_available": _answer(True),
        "_can_use_flash_attention": lambda *a: current().can_use_flash_attention(*a),
        "_can_use_cudnn_attention": lambda *a: current().can_use_flash_attention(*a),
        "_can_use_mem_efficient_attention": lambda *a: current().can_use_efficient_attention(*a),
        "_nccl_version": getattr(
            torch._C, "_nccl_version", _answer(major << 32 | minor << 16 | patch)
        ),
        "_nccl_version_suffix": _answer(b""),
    }


def _install_cuda(patches: Patches, driver: Driver) -> None:
    """What torch.cuda binds when it is imported or initialised."""
    runtime = SimpleNamespace(
        cudaError=SimpleNamespace(success=0),
        cudaMemGetInfo=driver.free_and_total,
        **dict.fromkeys(_RUNTIME, _answer(0)),
    )
    patches.attribute(torch.cuda, "_initialized", True)
    patches.attribute(torch.cuda, "_cached_device_count", driver.count)
    patches.attribute(torch.cuda, "_cudart", runtime)
    patches.attribute(torch.cuda, "default_generators", driver.generators)
    patches.attribute(torch.cuda, "_get_device_properties", driver.properties)
    patches.attribute(torch.cuda.nvtx, "_nvtx", SimpleNamespace(**dict.fromkeys(_NVTX, _answer(0))))
    for name in ("_exchange_device", "_maybe_exchange_device"):
        _replace(patches, torch.cuda, name, _set_device)
    for name in _SENSORS:
        _replace(patches, torch.cuda, name, _answer(0))
    _replace(patches, torch.cuda, "_is_in_bad_fork", _answer(False))
    # Every card can hold bf16 tensors. Asking would put one in the trace.
    _replace(patches, torch.cuda, "_check_bf16_tensor_supported", _answer(True))


def _install_libraries(patches: Patches) -> None:
    patches.attribute(torch.version, "cuda", torch.version.cuda or _CUDA_VERSION)
    patches.attribute(torch.version, "hip", None)
    patches.attribute(torch._C, "_has_cuda", True)
    patches.attribute(torch._C, "_has_cudnn", True)
    for name in _PLAN_CACHE:
        _replace(patches, torch, name, _answer(0))
    cudnn = sys.modules["torch.backends.cudnn"].m
    patches.attribute(cudnn, "_init", _answer(True))
    patches.attribute(cudnn, "__cudnn_version", _CUDNN_VERSION)
    # It only moves the weights into one buffer, for cuDNN.
    patches.attribute(torch.nn.RNNBase, "flatten_parameters", _answer(None))
    if torch.distributed.is_available():
        patches.attribute(torch.distributed.distributed_c10d, "_NCCL_AVAILABLE", True)
