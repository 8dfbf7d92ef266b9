"""Real architectures. survey.py holds the whole zoo against real runs; these are a few of them."""

import subprocess

import pytest
import survey
import torch
import zoo
from support import run_exported

import dtypec
from dtypec.command import locate


@pytest.mark.parametrize("name", ["Mixtral", "CogView4", "EfficientNet"])
def test_verdicts_and_dtypes_are_those_of_real_runs(name):
    result = survey.survey(name)
    assert result.disagreements == []
    assert result.raised
    assert result.outputs


@pytest.mark.parametrize("name", ["BERT", "GPT-2", "Llama", "ResNet"])
def test_an_export_runs_and_matches_pytorch(name, tmp_path):
    model, inputs = zoo.build(name)
    outputs = run_exported(model, (), tmp_path, inputs)
    with torch.no_grad():
        expected = model(**inputs)
    for key in {"logits", "loss"} & set(expected):
        assert (outputs[key] - expected[key]).norm() <= 1e-5 * expected[key].norm()


def test_the_command_reports_an_export_at_the_python_line(tmp_path):
    model, _ = zoo.build("Llama", torch.bfloat16)
    files = dtypec.export(model, (), tmp_path / "llama.c", {"inputs_embeds": torch.ones(1, 4, 32)})
    assert 'dt_scope_begin("q_proj");' in files.model.read_text()
    done = subprocess.run(
        [locate(), "check", files.model], capture_output=True, text=True, check=False
    )
    (error,) = files.report.errors
    assert done.returncode == 1
    assert f"{error.file}:{error.line}:" in done.stderr


def test_tensors_without_values_are_not_saved(tmp_path):
    layer = torch.nn.Linear(4, 4, device="meta")
    files = dtypec.export(layer, (torch.ones(4),), tmp_path / "layer.c")
    assert files.weights is None
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "layer.c",
        "layer.inputs.safetensors",
    ]
