"""Triton's driver, which kernel libraries ask about the GPU, often as they are imported."""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType, SimpleNamespace
from typing import Any

import torch

from ...patches import Patches

_MODULE = "triton.runtime.driver"


def _target() -> Any:
    major, minor = torch.cuda.get_device_capability()
    return importlib.import_module("triton.backends.compiler").GPUTarget(
        "cuda", major * 10 + minor, 32
    )


def _properties(index: int) -> dict[str, int]:
    card = torch.cuda.get_device_properties(index)
    return {
        "max_shared_mem": card.shared_memory_per_block_optin,
        "max_num_regs": card.regs_per_multiprocessor,
        "multiprocessor_count": card.multi_processor_count,
        "warpSize": card.warp_size,
        "sm_clock_rate": card.clock_rate,
        "mem_clock_rate": card.memory_clock_rate,
        "mem_bus_width": card.memory_bus_width,
    }


_DRIVER = SimpleNamespace(
    get_current_target=_target,
    get_current_device=torch.cuda.current_device,
    get_current_stream=lambda index=None: torch.cuda.current_stream(index).cuda_stream,
    get_active_torch_device=lambda: torch.device("cuda", torch.cuda.current_device()),
    get_device_capability=torch.cuda.get_device_capability,
    get_device_interface=lambda: torch.cuda,
    utils=SimpleNamespace(get_device_properties=_properties),
)


def install(patches: Patches) -> None:
    if _MODULE in sys.modules:
        _replace_driver(patches, sys.modules[_MODULE])
        return
    finder = _Finder(patches)
    sys.meta_path.insert(0, finder)
    patches.callback(sys.meta_path.remove, finder)


def _replace_driver(patches: Patches, module: ModuleType) -> None:
    for name in ("active", "default"):
        patches.attribute(module.DriverConfig, name, property(lambda config: _DRIVER))


class _Finder:
    """Replaces the driver as soon as its module has been run."""

    def __init__(self, patches: Patches) -> None:
        self._patches = patches

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == _MODULE else None
        if spec and spec.loader:
            loader: Any = spec.loader

            def run_and_replace(module: ModuleType) -> None:
                del loader.exec_module
                loader.exec_module(module)
                _replace_driver(self._patches, module)

            loader.exec_module = run_and_replace
        return spec
