"""The manual's Python examples, cut from its pages and run."""

import linecache
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from conftest import ROOT
from safetensors.torch import load_file

from dtypec.command import locate


def example(page, words):
    """The first block of the page that holds the words."""
    blocks = re.findall(r"^```\w*\n(.*?)^```$", (ROOT / page).read_text(), re.M | re.S)
    return next(block for block in blocks if words in block)


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = [Path(locate()).parent, Path(sys.executable).parent, os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))


def run_python(text):
    Path("train.py").write_text(text)
    linecache.checkcache("train.py")  # another example had that name
    return runpy.run_path("train.py")


def run_shell(text):
    return subprocess.check_output(["bash", "-eo", "pipefail", "-c", text], text=True)


def test_the_check_prints_what_is_shown(capsys):
    run_python(example("docs/python.md", "dtypec.check("))
    assert capsys.readouterr().out == example("docs/python.md", "[operand-mismatch]")


def test_the_readmes_script_gets_what_is_shown(warm_python):
    Path("train.py").write_text(example("README.md", "import torch"))
    words = [locate(), "check", f"--python={warm_python}", "train.py"]
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 1
    assert done.stdout.startswith(example("README.md", "train.py:"))


def test_the_export_runs_to_the_models_result():
    names = run_python(example("docs/export.md", "dtypec.export("))
    run_shell(example("docs/export.md", "dtypec run model.dtg"))
    expected = names["model"](names["x"])
    torch.testing.assert_close(load_file("outputs.safetensors")["output"], expected)


def test_a_pickle_with_tied_weights_is_converted():
    weight = torch.randn(2, 3)
    torch.save({"a": weight, "b": weight.T}, "pytorch_model.bin")
    run_python(example("docs/formats.md", "torch.load("))
    torch.testing.assert_close(load_file("model.safetensors"), {"a": weight, "b": weight.T})


def run_on_checkpoint(words, checkpoint):
    if not (ROOT / ".deps" / "models" / checkpoint / "tokenizer.json").exists():
        pytest.skip(f"{checkpoint} is missing: run scripts/checkpoints.sh")
    for name in ".deps", "examples":
        Path(name).symlink_to(ROOT / name)
    Path("build").symlink_to(Path(locate()).parent)
    lines = example("examples/README.md", words).splitlines()
    setting_up = ("./dev", "scripts/", "pip ")
    return run_shell("\n".join(line for line in lines if not line.startswith(setting_up)))


def test_minilm_finds_two_sentences_alike():
    printed = run_on_checkpoint("tokenize_text.py", "all-MiniLM-L6-v2")
    assert 0.5 < float(printed.removeprefix("similarity:")) < 0.9


def test_llama_continues_a_sentence():
    """Which words it takes in bf16 depends on the processor; tests/models pins them in f32."""
    assert re.match(r"( \w+){3}", run_on_checkpoint("examples/generate", "SmolLM2-135M"))


def test_the_export_is_loaded_for_numpy():
    model = run_python(example("docs/export.md", "dtypec.export("))["model"]
    y = run_python(example("docs/loading.md", "dtypec.load("))["y"]
    torch.testing.assert_close(torch.from_numpy(y), model(torch.ones(3, 8)))
