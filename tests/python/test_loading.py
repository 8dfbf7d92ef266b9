"""dtypec.load, on the arrays of each library."""

import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import ml_dtypes
import numpy as np
import pytest
import torch
from jax import numpy as jnp
from safetensors.numpy import save_file

import dtypec
from dtypec.command import locate

SOURCE = """
#include <dtypec/model.h>
DT_GRAPH(forward, DT_TORCH) {
    dt_dtype dtype = dt_choice("dtype", DT_F32, DT_BF16);
    dt_tensor x = dt_input("x", dtype, dt_shape(dt_dim("rows"), 3));
    dt_tensor ids = dt_input("ids", DT_I32, dt_shape(dt_dim("rows")));
    dt_tensor table = dt_param("table", DT_F32, dt_shape(4, 3));
    dt_tensor y = dt_add(x, dt_cast(dt_embedding(table, ids), dtype));
    if (dt_flag("branches") && dt_when(dt_lt(dt_sum(x, DT_ALL_AXES, false), dt_int(0))))
        y = dt_neg(y);
    dt_tensor calls = dt_add(dt_state("calls", DT_I32, DT_SCALAR), dt_int(1));
    dt_set_state("calls", calls);
    dt_output("y", y);
    dt_output("calls", calls);
}
"""
TABLE = np.arange(12, dtype=np.float32).reshape(4, 3)
X = np.arange(6, dtype=np.float32).reshape(2, 3)
IDS = np.array([3, 1], np.int32)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loading")
    (folder / "model.c").write_text(SOURCE)
    for name, dtype, branches in (("plain", "f32", 0), ("bf16", "bf16", 0), ("branches", "f32", 1)):
        choices = ["--set", f"dtype={dtype}", "--set", f"branches={str(bool(branches)).lower()}"]
        command = [locate(), "build", "model.c", *choices, "-o", f"{name}.dtg"]
        subprocess.run(command, cwd=folder, check=True)
        save_file({"table": TABLE}, folder / f"{name}.weights.safetensors")
    return folder


class OnlyDlpack:
    """An array of a library that dtypec does not know, which has the first version of DLPack."""

    def __init__(self, array):
        self.__dlpack_device__ = array.__dlpack_device__
        self.__dlpack__ = lambda stream=None: array.__dlpack__()


@pytest.mark.parametrize("name", ["plain", "branches"])
def test_results_are_the_callers_kind_of_array_and_outlive_the_model(folder, name):
    model = dtypec.load(folder / f"{name}.dtg", threads=1)
    frozen = np.broadcast_to(X[:1], X.shape)
    cases = [
        (X, X, np.ndarray),
        (X[::-1], X[::-1], np.ndarray),
        (frozen, frozen, np.ndarray),
        (torch.tensor(X.T.copy(), requires_grad=True).T, X, torch.Tensor),
        (jnp.asarray(X), X, jax.Array),
        (OnlyDlpack(np.repeat(X, 2, 1)[:, ::2]), X, np.ndarray),
    ]
    results = [model(given, ids=IDS) for given, _, _ in cases]
    del model
    gc.collect()
    for calls, (result, (_, x, kind)) in enumerate(zip(results, cases, strict=True), 1):
        assert isinstance(result["y"], kind)
        np.testing.assert_array_equal(result["y"], x + TABLE[IDS])
        assert result["calls"] == calls


def test_bf16_comes_from_every_library(folder):
    model = dtypec.load(folder / "bf16.dtg", {"table": torch.tensor(TABLE)}, device="cpu")
    for x in (X.astype(ml_dtypes.bfloat16), torch.tensor(X).bfloat16(), jnp.asarray(X, "bfloat16")):
        y = model(x, IDS)["y"]
        assert (type(y), y.dtype) == (type(x), x.dtype)
        assert y.tolist() == (X + TABLE[IDS]).tolist()


@pytest.mark.parametrize("name", ["plain", "branches"])
def test_threads_share_the_states_until_a_reset(folder, name):
    model = dtypec.load(folder / f"{name}.dtg", threads=1)

    def call(rows):
        result = model(np.full((rows, 3), -1, np.float32), np.zeros(rows, np.int32))
        assert (result["y"] == (TABLE[0] - 1) * (-1 if name == "branches" else 1)).all()
        return int(result["calls"])

    with ThreadPoolExecutor(4) as threads:
        assert sorted(threads.map(call, range(1, 41))) == list(range(1, 41))
    model.reset()
    assert call(2) == 1


@pytest.mark.parametrize(
    ("args", "kwargs", "error", "message"),
    [
        ((X,), {}, TypeError, 'the input "ids" is missing: the model takes x, ids'),
        ((X, IDS, X), {}, TypeError, "too many inputs"),
        ((X, IDS), {"x": X}, TypeError, '"x" was given twice'),
        ((X, IDS), {"mask": X}, TypeError, 'there is no input "mask"'),
        ((X, [3, 1]), {}, TypeError, '"ids" must be an array that supports DLPack, not list'),
        ((X.astype(">f4"), IDS), {}, TypeError, '"x" is of >f4'),
        ((torch.empty(2, 3, device="meta"), IDS), {}, TypeError, '"x" is on meta'),
        ((X.astype("f8"), IDS), {}, dtypec.DtypecError, r'"x" is f64\[2, 3\], but must be f32'),
        ((X, IDS[:1]), {}, dtypec.DtypecError, "where rows is 2"),
        ((X, IDS + 1), {}, dtypec.DtypecError, r"model\.c:\d+.*index"),
    ],
)
def test_a_wrong_call_is_explained_and_harms_nothing(folder, args, kwargs, error, message):
    model = dtypec.load(folder / "plain.dtg", threads=1)
    with pytest.raises(error, match=message):
        model(*args, **kwargs)
    np.testing.assert_array_equal(model(X, IDS)["y"], X + TABLE[IDS])


def test_jax_code_is_exported_for_any_length(tmp_path):
    def f(params, ids):
        x = params["table"][ids] + jnp.arange(ids.shape[0])[:, None]
        weights = jax.nn.softmax(jnp.tril(x @ x.T) / ids.shape[0])
        total, running = jax.lax.scan(lambda a, row: (a + row, a), jnp.zeros(3), x)
        return (
            (weights @ x).mean(0),
            jnp.pad(x[1:], ((2, 0), (0, 0))).reshape(-1),
            total,
            running[::-1],
        )

    params = {"table": jnp.asarray(TABLE / 10)}
    example, shapes = (params, jnp.asarray(IDS)), {"ids": ["length"]}
    files = dtypec.export(f, example, tmp_path / "f.dtg", dynamic_shapes=shapes)
    model = dtypec.load(files.model, threads=1)
    for length in (1, 5):
        ids = jnp.arange(length) % 4
        for actual, expected in zip(model(params, ids), jax.jit(f)(params, ids), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-5)
    with pytest.raises(dtypec.TraceError, match="inconclusive"):
        dtypec.export(
            lambda ids: ids * (ids.shape[0] > 4), example[1:], files.model, dynamic_shapes=shapes
        )


def test_wrong_files_are_explained(folder, tmp_path):
    (tmp_path / "alone.dtg").write_bytes((folder / "plain.dtg").read_bytes())
    with pytest.raises(FileNotFoundError, match=r"give them as weights=.*alone\.weights"):
        dtypec.load(tmp_path / "alone.dtg")
    with pytest.raises(FileNotFoundError, match="no such model"):
        dtypec.load(tmp_path / "absent.dtg")
    with pytest.raises(dtypec.DtypecError, match=r"model\.c"):
        dtypec.load(folder / "model.c")
    with pytest.raises(dtypec.DtypecError, match="the weights lack table"):
        dtypec.load(folder / "plain.dtg", {})
    with pytest.raises(dtypec.DtypecError, match="table"):
        dtypec.load(folder / "plain.dtg", {"table": X}, device="cpu")


def test_on_cuda_with_no_framework_imported(folder):
    """The arrays are those of a small library in cuda_arrays.py, and the GPU is the simulator."""
    simulator = Path(locate()).parent / "gpusim"
    if not (simulator / "libcuda.so.1").exists():
        pytest.skip("the CUDA simulator is not built")
    script = Path(__file__).with_name("cuda_arrays.py")
    environment = os.environ | {"LD_LIBRARY_PATH": str(simulator), "DTYPEC_NO_PROBES": "1"}
    environment["PYTHONPATH"] = str(Path(dtypec.__file__).parents[1])
    subprocess.run([sys.executable, script, folder], env=environment, check=True)
