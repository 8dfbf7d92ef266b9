"""`dtypec check` on real scripts. tests/cli/scripts.c has the rest, with a mock interpreter."""

import json
import os
import subprocess
import sys

import pytest
from conftest import ROOT

from dtypec.command import locate

LIBRARY = """\
import torch

class Block(torch.nn.Linear):
    def forward(self, x):
        float(self.weight.sum())
        return super().forward(x)
"""

# Each has an error after a character that is not ASCII, in column 17 as characters count.
MODULE = '{head}import torch\ndef run(x):\n    return "é", torch.mm(x, x.half())\n'
MODULES = {
    "bom": MODULE.format(head="\n").encode("utf-8-sig"),
    "crlf": MODULE.format(head="\n").replace("\n", "\r\n").encode(),
    "latin": MODULE.format(head="# -*- coding: latin-1 -*-\n").encode("latin-1"),
}

TRAIN = """\
import sys, torch, layers, bom, crlf, latin
assert sys.argv[1:] == ["--name", "a b"] and torch.cuda.get_device_name() == "Tesla T4"
print('{"not": "the document"}')
layers.Block(4, 4).cuda().half()(torch.ones(4, device="cuda"))
bom.run(torch.ones(2, 2, device="cuda"))
crlf.run(torch.ones(2, 2, device="cuda"))
latin.run(torch.ones(2, 2, device="cuda"))
"""


@pytest.fixture
def check(tmp_path):
    def check(*words, status):
        paths = os.pathsep.join([str(ROOT / "python"), str(tmp_path / "site-packages")])
        done = subprocess.run(
            [locate(), "check", f"--python={sys.executable}", *words],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": paths},
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == status, done.stderr
        return done

    return check


def test_a_listed_script_in_a_folder_whose_name_is_not_utf8(check, tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "layers.py").write_text(LIBRARY)
    (folder / "train.py").write_text(TRAIN)
    for name, text in MODULES.items():
        (folder / f"{name}.py").write_bytes(text)
    listed = {"file": "train.py", "args": ["--name", "a b"], "gpu": "t4"}
    (folder / "dtypec.json").write_text(json.dumps({"version": 1, "scripts": [listed]}))

    done = check(".", "--format=sarif", status=1)
    (run,) = json.loads(done.stdout)["runs"]
    places = [result["locations"][0]["physicalLocation"] for result in run["results"]]
    assert [(x["artifactLocation"]["uri"], x["region"]["startLine"]) for x in places] == [
        (f"caf%E9/{name}.py", 4) for name in ("train", *MODULES)
    ]
    if sys.version_info >= (3, 11):
        assert [x["region"]["startColumn"] for x in places[1:]] == [17, 17, 17]
    note = run["results"][0]["relatedLocations"][0]["physicalLocation"]
    assert note["artifactLocation"]["uri"] == "site-packages/layers.py"
    assert run["invocations"][0]["executionSuccessful"]
    assert "The script ran to its end" in done.stderr
    assert "Values guessed inside libraries: 1." in done.stderr
    assert "guess:" not in done.stderr


def test_a_missing_framework_names_the_interpreter(check, tmp_path):
    (tmp_path / "needy.py").write_text("import a_framework_that_is_missing\n")
    (script,) = json.loads(check("needy.py", "--format=json", status=2).stdout)["scripts"]
    assert not script["complete"]
    assert f"install it for {sys.executable}" in script["failure"]
