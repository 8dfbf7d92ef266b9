"""Real Neovim, headless, with the configuration in editors/neovim."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from client import Json
from session import DTYPEC, MOCK_PYTHON, ROOT, ServerTest


def find_neovim() -> str | None:
    for path in ROOT / ".deps/neovim/bin/nvim", "nvim":
        if found := shutil.which(path):
            version = re.search(r"(\d+)\.(\d+)", subprocess.getoutput(f"'{found}' --version"))
            if version and (int(version[1]), int(version[2])) >= (0, 11):
                return found
    return None


class Neovim(ServerTest):
    def run_neovim(self, script: str) -> Json:
        neovim = find_neovim()
        if not neovim:
            print("[SKIP] lsp: there is no Neovim 0.11 or later", file=sys.stderr)
            self.skipTest("no Neovim")
        shutil.copytree(ROOT / "editors/neovim", self.folder / "nvim")
        homes = {f"XDG_{name}_HOME": str(self.folder) for name in ("CONFIG", "STATE", "CACHE")}
        path = f"{Path(DTYPEC).parent}:{os.environ['PATH']}"
        run = subprocess.run(
            [neovim, "--headless", "-n", "-l", Path(__file__).with_name(script)],
            cwd=self.folder / "a é",
            env={**os.environ, **homes, "PATH": path, "DTYPEC_PYTHON": MOCK_PYTHON},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        self.assertEqual(run.returncode, 0, run.stderr)
        return json.loads(run.stdout)

    def test_opt_in_and_save_a_script(self) -> None:
        self.write("a é/dtypec.json", '{"version": 1, "scripts": ["train.py"]}')
        self.write("a é/train.py", "import model  # also model.py\n")
        self.write("a é/model.py", "\nlayer(x)  # error operand-mismatch\n")
        self.assertEqual(self.run_neovim("neovim_scripts.lua"), ["model.py", 1, "operand-mismatch"])

    def test_see_the_error_hover_and_fix_it(self) -> None:
        seed = (ROOT / "examples/seeds/linear_after_noise.c").read_text()
        seed = seed.replace("return dt_linear", "return /* é😀 */ dt_linear").replace("\n", "\r\n")
        self.write("a é/model.c", seed)
        seen = self.run_neovim("neovim.lua")
        self.assertEqual(seen["error"], ["operand-mismatch", "dt_linear(x, weight, bias)"])
        self.assertIn("bf16 was widened to f32", seen["cause"])
        self.assertIn("x: f32[batch, 1024, 64]", seen["hover"])
        self.assertIn(": bf16[4096, 64]", seen["hints"])
        self.assertEqual(
            seen["fixed"],
            "return /* é😀 */ dt_linear(dt_cast(x, dt_dtype_of(weight)), weight, bias); // error",
        )
        self.assertEqual(seen["undone"], "operand-mismatch")
        self.assertEqual((self.folder / "a é/model.c").read_bytes(), seed.encode())
