"""The wheel, in a new environment that does not have the checkout."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import simulated_gpu

ROOT = Path(__file__).parents[2]
PIP = sys.executable, "-m", "pip", "--disable-pip-version-check"

WITHOUT_A_FRAMEWORK = """
import dtypec.command, pathlib, sys
assert dtypec.command.locate().startswith(sys.prefix)
assert (pathlib.Path(dtypec.__file__).parent / "py.typed").exists()
try:
    dtypec.check(abs, 1)
except dtypec.DtypecError as error:
    print(error)
"""

WITH_PYTORCH = """
import pathlib, sys, torch, dtypec
report = dtypec.check(torch.nn.Linear(4, 4).bfloat16(), torch.ones(4))
pathlib.Path("report.sarif").write_text(report.render("sarif"))
loaded = pathlib.Path("/proc/self/maps").read_text()
assert f"{pathlib.Path(dtypec.__file__).parent}/lib/libdtypec" in loaded
assert dtypec.__file__.startswith(sys.prefix)
assert "libclang" not in loaded
"""

COMPILED = """
import pathlib, sys, torch, warnings
function = torch.compile(lambda x: (x * 2 + 1).relu(), backend="dtypec")
import dtypec
warnings.simplefilter("error", dtypec.FallbackWarning)
if torch.cuda.is_available():
    import simulated_gpu
    simulated_gpu.start()
x = torch.tensor([-1.0, 2.0]).to("cuda" if torch.cuda.is_available() else "cpu")
assert function(x).tolist() == [0, 5]
if x.is_cuda:
    print(simulated_gpu.counters().launches, "launch")
print(*{x for x in pathlib.Path("/proc/self/maps").read_text().split() if x.startswith("/")})
"""


def run(folder, *command, status=0, **settings):
    ours = "DTYPEC_COMMAND", "DTYPEC_LIBRARY", "DTYPEC_PYTHON", "PYTHONPATH"
    environment = {key: value for key, value in os.environ.items() if key not in ours}
    environment |= settings
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    """Builds a wheel and installs it. All builds share their object files."""
    settings = [
        f"build-dir={tmp_path_factory.mktemp('build')}",
        "cmake.build-type=RelWithDebInfo",  # as the main build, whose objects ccache has
        "cmake.define.CMAKE_DISABLE_FIND_PACKAGE_NvidiaHeaders=ON",  # as with no toolkit
    ]

    def install(folder, cmake_option):
        options = [f"--config-settings={x}" for x in (*settings, f"cmake.args={cmake_option}")]
        run(
            folder, *PIP, "wheel", "--no-build-isolation", "--no-deps", "--no-index", *options, ROOT
        )
        (wheel,) = folder.glob("dtypec-*-py3-none-linux_*.whl")
        run(folder, sys.executable, "-m", "venv", "--without-pip", "environment")
        python, command = (folder / "environment" / "bin" / name for name in ("python", "dtypec"))
        run(folder, *PIP, "--python", python, "install", "--no-index", wheel)
        return wheel, python, command

    return install


@pytest.fixture(scope="module")
def beside_pytorch(install, tmp_path_factory):
    """A wheel that was built without libclang."""
    folder = tmp_path_factory.mktemp("installed")
    _, python, command = install(folder, "-DLIBCLANG_INCLUDE_DIR=OFF")
    (packages,) = folder.glob("environment/lib/*/site-packages")
    (packages / "pytorch.pth").write_text(sysconfig.get_path("purelib"))
    return python, command, packages


def test_torch_compile_finds_the_back_end_with_no_import(beside_pytorch, tmp_path):
    python, _, packages = beside_pytorch
    loaded = run(tmp_path, python, "-c", COMPILED, CUDA_VISIBLE_DEVICES="")
    assert f"{packages}/dtypec/lib/libdtypec" in loaded


def test_a_cuda_build_of_pytorch_brings_all_that_the_cuda_path_needs(beside_pytorch, tmp_path):
    newest = (ROOT / ".deps" / "newest").resolve()
    if not any(newest.glob("lib/*/site-packages/nvidia/cu13")) or not simulated_gpu.is_for(13):
        pytest.skip("it needs the newest PyTorch, and a simulator for its version of CUDA")
    packages = beside_pytorch[2]
    settings = {
        "PYTHONPATH": f"{packages}:{Path(__file__).parent}",
        "LD_PRELOAD": str(simulated_gpu.RUNTIME),
        "LD_LIBRARY_PATH": "",
        "DTYPEC_CACHE_DIR": "",
        "DTYPEC_CLANG": "missing",
    }
    output = run(tmp_path, newest / "bin" / "python", "-c", COMPILED, **settings)
    assert "1 launch" in output
    assert f"{packages}/dtypec/lib/libdtypec" in output
    compiler = [x for x in output.split() if "/libnvrtc" in x]
    assert len(compiler) == 2  # with its builtins
    assert all(x.startswith(str(newest)) for x in compiler)


def test_a_wheel_built_without_libclang_checks_a_model_and_writes_sarif(beside_pytorch, tmp_path):
    python, command, _ = beside_pytorch
    (tmp_path / "train.py").write_text(WITH_PYTORCH)
    run(tmp_path, python, "train.py")

    (result,) = json.loads((tmp_path / "report.sarif").read_text())["runs"][0]["results"]
    place = result["locations"][0]["physicalLocation"]
    assert result["ruleId"] == "operand-mismatch"
    assert (place["artifactLocation"]["uri"], place["region"]["startLine"]) == ("train.py", 3)

    (tmp_path / "plain.py").write_text("import torch\ntorch.ones(2, 2) @ torch.ones(2, 2).half()\n")
    seed = ROOT / "examples" / "seeds" / "linear_after_noise.c"
    assert "plain.py:2:1: error: " in run(tmp_path, command, "check", "plain.py", status=1)
    assert "built without libclang's headers" in run(tmp_path, command, "check", seed, status=2)
    assert "--dtypec-baseline" in run(tmp_path, python, "-m", "pytest", "--help")


def test_the_wheel_gives_the_module_and_the_command(install, tmp_path):
    wheel, python, command = install(tmp_path, "-ULIBCLANG_INCLUDE_DIR")
    assert "neither torch nor jax" in run(tmp_path, python, "-c", WITHOUT_A_FRAMEWORK)
    assert wheel.name.split("-")[1] in run(tmp_path, command, "--version").split()
    seed = ROOT / "examples" / "seeds" / "linear_after_noise.c"
    assert "[operand-mismatch]" in run(tmp_path, command, "check", seed, status=1)
