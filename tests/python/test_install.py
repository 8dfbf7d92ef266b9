"""The wheel, in an environment that has neither framework, nor the checkout."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]

USE = """
import dtypec.command, pathlib, sys
assert dtypec.command.locate().startswith(sys.prefix)
assert (pathlib.Path(dtypec.__file__).parent / "py.typed").exists()
try:
    dtypec.check(abs, 1)
except dtypec.DtypecError as error:
    print(error)
"""


def test_the_wheel_gives_the_module_and_the_command(tmp_path):
    environment = {
        key: value
        for key, value in os.environ.items()
        if key not in ("DTYPEC_COMMAND", "PYTHONPATH")
    }

    def run(*command, status=0):
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    pip = sys.executable, "-m", "pip", "--disable-pip-version-check"
    unoptimised = "--config-settings=cmake.define.CMAKE_C_FLAGS_RELEASE=-O0"  # a third of the time
    run(*pip, "wheel", "--no-build-isolation", "--no-deps", "--no-index", unoptimised, ROOT)
    (wheel,) = tmp_path.glob("dtypec-*-py3-none-linux_*.whl")
    run(sys.executable, "-m", "venv", "--without-pip", "environment")
    python, command = (tmp_path / "environment" / "bin" / name for name in ("python", "dtypec"))
    run(*pip, "--python", python, "install", "--no-index", wheel)

    assert "neither torch nor jax" in run(python, "-c", USE)
    assert wheel.name.split("-")[1] in run(command, "--version").split()
    seed = ROOT / "examples" / "seeds" / "linear_after_noise.c"
    assert "[operand-mismatch]" in run(command, "check", seed, status=1)
