"""Executables on PyTorch's own tensors, through the binding."""

import os
import subprocess

import pytest
import torch

from dtypec.binding.executable import Executable, View
from dtypec.binding.library import LibraryError
from dtypec.binding.runtime import Model

DTYPES = {torch.float32: "f32", torch.bfloat16: "bf16", torch.int64: "i64"}

SOURCE = """
#include <dtypec/model.h>
DT_GRAPH(lookup, DT_TORCH) {
    int64_t n = dt_dim("n"), m = dt_dim("m");
    dt_tensor x = dt_input("x", DT_BF16, dt_shape(n, m, 8));
    dt_tensor ids = dt_input("ids", DT_I64, dt_shape(n, m));
    dt_tensor table = dt_param("table", DT_BF16, dt_shape(5, 8));
    dt_output("y", dt_mul(dt_add(x, dt_embedding(table, ids)), x));
}
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("executable")
    (folder / "model.c").write_text(SOURCE)
    command = [os.environ["DTYPEC_COMMAND"], "build", "model.c", "-o", "model.dtg"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return Model.load(folder / "model.dtg")


def view_of(tensor):
    return View(DTYPES[tensor.dtype], tensor.shape, tensor.stride(), tensor.data_ptr())


def run(executable, *tensors):
    """The output, and the bytes of workspace that it took."""
    call = executable.call([view_of(each) for each in tensors])
    wanted = View.of(call.outputs[0])
    y = torch.empty_strided(wanted.shape, wanted.strides, dtype=torch.bfloat16)
    call.outputs[0].data = y.data_ptr()
    workspace = torch.empty(executable.prepare(call), dtype=torch.uint8)
    call.workspace, call.workspace_bytes = workspace.data_ptr(), len(workspace)
    executable.run(call)
    return y, len(workspace)


def random(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).bfloat16()


LAYOUTS = {
    "dense": lambda n, m: random(n, m, 8),
    "permuted": lambda n, m: random(8, n, m).permute(1, 2, 0),
    "sliced": lambda n, m: random(n, m + 2, 11)[:, 1:-1, 3:],
    "stepped": lambda n, m: random(n, m, 15)[..., ::2],
    "expanded": lambda n, m: random(n, 1, 8).expand(n, m, 8),
    "unfolded": lambda n, m: random(n, m + 7).unfold(1, 8, 1),
}


def case(layout, n, m):
    x, table = LAYOUTS[layout](n, m), random(8, 5).T
    ids = torch.arange(n * m).view(m, n).T % 5
    return (x, ids, table), (x + table[ids]) * x


def test_any_strides_give_eagers_result(model):
    executable = Executable(model, "cpu", threads=1)
    assert [name for name, _ in executable.arguments] == ["x", "ids", "table"]
    for layout in LAYOUTS:
        for sizes in (3, 4), (1, 1), (0, 2):
            tensors, expected = case(layout, *sizes)
            assert torch.equal(run(executable, *tensors)[0], expected), (layout, sizes)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_layouts_of_examples_are_not_copied_at_other_sizes(model, layout):
    tensors, expected = case(layout, 3, 4)
    examples = [view_of(each) for each in tensors]
    executable = Executable(model, "cpu", (), examples, [view_of(expected)], threads=1)
    tensors, expected = case(layout, 6, 3)
    y, workspace = run(executable, *tensors)
    assert torch.equal(y, expected)
    assert y.stride() == expected.stride()
    assert workspace == 0


def test_a_bad_index_is_raised_by_the_check(model):
    executable = Executable(model, "cpu", threads=1)
    (x, ids, table), _ = case("dense", 2, 2)
    run(executable, x, ids + 4, table)
    assert executable.has_checks
    with pytest.raises(LibraryError, match=r"model\.c:8:.*embedding.*out of range for 5"):
        executable.check()
    executable.check()
