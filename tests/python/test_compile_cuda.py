"""torch.compile on CUDA tensors. compile_on_cuda.py has the checks, and more than are run here."""

import subprocess
import sys
from pathlib import Path

import pytest
import simulated_gpu
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import dtypec
from dtypec.torch_compile import failure
from dtypec.torch_compile.program import Program

QUICK = """capture other_gpu mixed_devices new_sizes shared_kernels division_by_zero failed_check
    cuda_only_ops small_decoder""".split()


def test_regions_run_on_the_simulator():
    if reason := simulated_gpu.why_unavailable():
        pytest.skip(reason)
    command = sys.executable, Path(__file__).with_name("compile_on_cuda.py"), *QUICK
    environment = simulated_gpu.environment() | {"PYTHONPATH": str(Path(dtypec.__path__[0]).parent)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.stdout.count("passed  ") == len(QUICK), done.stdout + done.stderr


def two_regions_on(index):
    """A graph that was traced on the CPU, and whose tensors then claim to be on this GPU."""
    module = make_fx(lambda x: (x.sin() @ x).cos(), tracing_mode="fake")(torch.ones(3, 3))
    for node in list(module.graph.nodes)[:-1]:
        node.meta["val"].fake_device = torch.device("cuda", index)
    return module


def test_a_gpu_that_cannot_be_used_gives_one_warning():
    failure.forget_warnings()
    with pytest.warns(dtypec.FallbackWarning) as warnings:
        program = Program(two_regions_on(99))
    x = torch.randn(3, 3)
    assert (len(program.failures), len(warnings)) == (2, 1)
    assert torch.equal(program.function([x]), (x.sin() @ x).cos())


def test_rocm_is_left_to_pytorch(monkeypatch):
    monkeypatch.setattr(torch.version, "hip", "7.0")
    steps = Program(two_regions_on(0)).partition.steps
    assert ["ROCm" in step.declined.reason for step in steps] == [True] * 3
