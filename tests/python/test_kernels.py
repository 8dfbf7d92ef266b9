"""Triton kernels and compiled extensions, which are taken on trust and never run."""

import importlib
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import torch
from support import mark
from torch import nn
from torch.utils import cpp_extension

import dtypec

BF16 = torch.bfloat16

try:
    import triton
    import triton.language as tl
except ImportError:
    triton = None
else:

    @triton.jit
    def scale(x_ptr, lengths, out_ptr, BLOCK: tl.constexpr):
        columns = tl.arange(0, BLOCK)
        row = out_ptr + tl.load(lengths)
        tl.store(row + columns, tl.load(x_ptr + columns) * 2)

    configs = [triton.Config({"BLOCK": 32}), triton.Config({"BLOCK": 64})]
    tuned = triton.autotune(configs, key=[])(scale)
    guided = triton.heuristics({"BLOCK": lambda arguments: arguments["x_ptr"].numel()})(scale)

    @torch.library.triton_op("dtypec_test::scaled", mutates_args=())
    def scaled(x: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        out = torch.empty_like(x, dtype=torch.float32)
        torch.library.wrap_triton(tuned)[(1,)](x, lengths, out)
        return out


needs_triton = pytest.mark.skipif(not triton, reason="Triton is not installed")


@needs_triton
@pytest.mark.parametrize("kind", ["plain", "tuned", "guided"])
def test_a_launch_is_counted_and_the_buffer_is_the_cause(kind):
    def forward(linear, x):
        y = torch.empty_like(x, dtype=torch.float32)  # buffer
        kernel, options = {"plain": (scale, {"BLOCK": 32}), "tuned": (tuned, {})}.get(
            kind, (guided, {})
        )
        kernel[lambda meta: (x.numel() // meta["BLOCK"],)](x, torch.tensor([0]), y, **options)
        return linear(y)

    report = dtypec.check(forward, nn.Linear(8, 8).to(BF16), torch.ones(4, 8, dtype=BF16))
    assert report.trusted_ops == {"scale": 1}
    assert [mark(error.cause.location) for error in report.errors] == ["buffer"]


@needs_triton
def test_only_what_a_kernel_stores_to_loses_its_values():
    def forward(x):
        lengths, out = torch.tensor([3]), torch.zeros(1)
        scale[(1,)](x, lengths, out_ptr=out, BLOCK=1)
        lengths.item()  # read
        out.item()  # written

    guesses = dtypec.check(forward, torch.ones(1)).guesses
    assert {mark(x.location): x.from_example for x in guesses} == {"read": True, "written": False}


@needs_triton
def test_a_benchmark_is_traced_once():
    def main(x):
        median, _, _ = triton.testing.do_bench(lambda: x @ x, quantiles=[0.5, 0.2, 0.8])
        assert median > 0

    assert dtypec.check(main, torch.ones(2, 2)).checked == 1


@needs_triton
def test_a_triton_op():
    def forward(linear, x):
        return linear(scaled(x, torch.tensor([0])))

    report = dtypec.check(forward, nn.Linear(8, 8).to(BF16), torch.ones(4, 8, dtype=BF16))
    assert (len(report.errors), report.trusted) == (1, 1)


@needs_triton
def test_tritons_driver_knows_the_card():
    seen = []
    dtypec.check(
        lambda x: seen.append(triton.runtime.driver.active.get_current_target().arch),
        torch.ones(1),
        gpu="A100",
    )
    assert seen == [80]


# PyTorch's headers take a minute to compile, so this has only the docstrings that pybind11 writes.
EXTENSION = r"""
#include <Python.h>
static PyObject *run(PyObject *self, PyObject *args) { return PyUnicode_FromString("ran"); }
static PyMethodDef methods[] = {
    {"fill", run, METH_VARARGS, "fill(arg0: torch.Tensor, arg1: float) -> None\n"},
    {"norm", run, METH_VARARGS, "norm(arg0: torch.Tensor) -> torch.Tensor\n"},
    {"split", run, METH_VARARGS, "split(arg0: torch.Tensor) -> list[torch.Tensor]\n"},
    {"poke", run, METH_VARARGS, "poke(arg0: int) -> None\n"},
    {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "fused", NULL, 0, methods};
PyMODINIT_FUNC PyInit_fused(void) { return PyModuleDef_Init(&module); }
"""


@pytest.mark.parametrize("is_imported_first", [False, True])
def test_an_extension_is_never_handed_a_traced_tensor(tmp_path, monkeypatch, is_imported_first):
    include = Path(sysconfig.get_path("include"))
    if not (include / "Python.h").exists():
        pytest.skip("Python's headers are not installed")
    command = ["cc", "-shared", "-fPIC", f"-I{include}", "-xc", "-", "-o", tmp_path / "fused.so"]
    subprocess.run(command, input=EXTENSION, text=True, check=True)
    monkeypatch.syspath_prepend(tmp_path)
    if is_imported_first:
        importlib.import_module("fused")
    seen = []

    def forward(linear, x):
        fused = importlib.import_module("fused")
        seen.extend([fused.fill(x, 1.0), fused.poke(x.data_ptr()), fused.poke(1)])
        _, _, last = fused.split(fused.norm(x))
        return linear(last)

    report = dtypec.check(forward, nn.Linear(8, 8).to(BF16), torch.ones(4, 8))
    assert sys.modules.pop("fused").norm(torch.ones(1)) == "ran"
    assert seen == [None, None, "ran"]
    assert report.trusted_ops == {"fill": 1, "poke": 1, "norm": 1, "split": 1}
    assert len(report.errors) == 1
    assert any("like its first tensor" in guess.message for guess in report.guesses)


def test_cuda_sources_are_not_compiled():
    def forward(x):
        kernels = cpp_extension.load("wkv", ["wkv_op.cpp", "wkv_cuda.cu"])
        kernels.forward(4, x, y := torch.empty_like(x))
        return y + kernels.norm(x)

    report = dtypec.check(forward, torch.ones(4))
    assert (report.ok, report.trusted_ops) == (True, {"forward": 1, "norm": 1})
